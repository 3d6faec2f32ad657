"""A conditional density as the package holds it: recipes and parameters, without rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._families import family_of
from ..._families.family import Family
from ..._formula.encoding.recipes import Recipes
from ..._membership import membership_of
from ..._membership.by_group import check_gate_is_constant, complete_groups
from ..._membership.chain.gate import TRANSITION
from ..._mixtures.horizon import AtHorizon, Which, with_horizon
from ..._mixtures.mixtures import Deferred, Mixtures
from ..._model.blocks import Label
from ..._model.layout import Layout, Parameters
from ..._model.sample import Sample
from ..._support.caller import warn
from ..._support.types import Data, PerRow
from ...exceptions import DataWarning


def _item_index(pairs: Sequence[tuple[str, Any]]) -> pd.MultiIndex:
    arrays = [np.array(values, dtype=object) for values in zip(*pairs, strict=True)]
    return pd.MultiIndex.from_arrays(arrays, names=["response", "level"])


class MixtureSource(ABC):
    """Anything that gives a mixture for each row: a density, a fit, or an average of fits."""

    has_one_density = True

    @property
    def responses(self) -> Sequence[str]:
        return self.lead.recipes.responses

    @property
    @abstractmethod
    def lead(self) -> "Density":
        """A density whose responses are those of this source."""

    @property
    def outputs(self) -> pd.Index:
        """What has a mean: each response, or each level of a categorical one."""
        model = self.lead.layout.specification
        if model.response_count == 1 and model.categorical:
            return pd.Index(model.response.levels, name="level")
        return pd.Index(model.outputs(self.responses), name="response")

    @property
    def moves(self) -> list[pd.Index]:
        """The levels of an index of a chain's moves."""
        return [self.components.rename("from"), self.components.rename("to")]

    @property
    def binary_items(self) -> dict[str, list[Any]]:
        """The two levels of each binomial response, where there are several without trials."""
        recipes = self.lead.recipes
        if len(self.responses) == 1 or "trials" in recipes.columns:
            return {}
        names = [
            self.responses[response.columns[0]]
            for response in self.lead.layout.specification.components[0]
            if response.family == "binomial"
        ]
        return {name: list(recipes.levels.get(name, {0: 0, 1: 1}).values()) for name in names}

    def by_level(self) -> tuple[pd.MultiIndex, np.ndarray, np.ndarray]:
        """`items` with both levels of the binary ones, the item of each, and which are its rest."""
        pairs, places, rests = [], [], []
        for place, (response, level) in enumerate(self.items):
            levels = self.binary_items.get(response, [level])
            pairs += [(response, each) for each in levels]
            places += [place] * len(levels)
            rests += [True, False][-len(levels) :]
        return _item_index(pairs), np.array(places), np.array(rests)

    def quantity(self, which: Any, horizon: Any, names: tuple[str, ...]) -> Which:
        """From the user's arguments. The probabilities of a categorical response are its means."""
        which = with_horizon(which, horizon, (*names, "prob", TRANSITION))
        if which == TRANSITION and not (self.has_one_density and self.lead.recipes.transition):
            raise ValueError("which='transition' needs one fit that was given transition=.")
        if isinstance(which, AtHorizon) and len(self.outputs) > 1:
            raise ValueError(
                f"which={which.name!r} is for one numeric response. For one of several, use "
                "get_distribution().marginal."
            )
        if which == "prob" and not (
            self.lead.layout.specification.categorical or self.binary_items
        ):
            raise ValueError(
                "which='prob' is for ordinal and multinomial responses. For counts, use "
                "get_distribution().pmf; for a binomial response, the mean."
            )
        return "mean" if which == "prob" else which

    @property
    def items(self) -> pd.MultiIndex:
        """The same as (response, level), where the level of a number is "mean"."""
        laws = self.lead.layout.specification.components[0]
        levels = {law.columns[0]: law.levels for law in laws}
        pairs = [
            (y, level) for j, y in enumerate(self.responses) for level in levels.get(j) or ["mean"]
        ]
        return _item_index(pairs)

    @property
    @abstractmethod
    def components(self) -> pd.Index: ...

    @abstractmethod
    def mixtures(self, data: Data | None, *, response: bool = False) -> tuple[Mixtures, Sample]:
        """The mixture in every row of the data, and the rows. Noise needs `response`."""

    @property
    @abstractmethod
    def column_names(self) -> list[str | None]:
        """The names of all columns that it may read of new rows."""

    def lazy_rows(self) -> Any:
        """The frame of its training rows, if those are not in memory."""
        return None

    def plotted_rows(self) -> tuple[Any, str]:
        """Where a plot cannot show all training rows: those that it shows, and a line on them."""
        return None, ""

    def without_rows(self) -> "MixtureSource":
        """What is needed for other rows, and may be sent to where they are."""
        return self

    def deferred(
        self, data: Data | None, *, response: bool = False
    ) -> tuple[Mixtures | Deferred, Sample]:
        """The same, for a caller that goes through the rows in blocks."""
        return self.mixtures(data, response=response)

    @abstractmethod
    def given(self, data: Data | None, history: Data | None) -> tuple[Mixtures, Sample]:
        """Likewise, with each weight multiplied by the density of its group's history."""


def component_columns(components: pd.Index, responses: Any = ()) -> pd.Index:
    """The columns of a table with one for each component, or for each of its responses."""
    if len(responses) > 1:
        return pd.MultiIndex.from_product(
            [components, responses], names=["component", getattr(responses, "name", "response")]
        )
    return components


@dataclass(frozen=True)
class Density(MixtureSource):
    """How to encode rows, and the parameters of their laws."""

    recipes: Recipes
    parameters: Parameters
    names: Sequence[str] | None = None  # the user's, for the components
    restrictions: int = 0  # how many the parameters were fitted under

    @property
    def components(self) -> pd.Index:
        """Their names, or else their numbers."""
        names = self.names and [*self.names, *self.fixed_name]
        return pd.Index(names or range(self.layout.count), name="component")

    @property
    def predicted_count(self) -> int:
        """The components that predictions describe: all but noise."""
        return self.layout.count - bool(self.layout.specification.noise)

    @property
    def fixed_name(self) -> list[str]:
        """What the component without parameters is, if there is one."""
        model = self.layout.specification
        return [model.membership.fixed] if model.fixed else []

    @property
    def layout(self) -> Layout:
        return self.parameters.layout

    @property
    def dim(self) -> float:
        return self.parameters.dim - self.restrictions

    @property
    def family(self) -> Family:
        return family_of(self.layout.specification)

    @property
    def lead(self) -> "Density":
        return self

    @property
    def column_names(self) -> list[str | None]:
        recipes = self.recipes
        names = *recipes.inputs, *recipes.response.variables
        return [*names, *recipes.unit_columns]

    @property
    def labels(self) -> list[Label]:
        return self.layout.labels(self.recipes.names)

    @property
    def params(self) -> pd.Series:
        return pd.Series(self.parameters.flat(), list(map(str, self.labels)))

    def reordered(self, order: np.ndarray, names: Sequence[str] | None) -> Self:
        """In which component j is the old order[j]."""
        return replace(self, parameters=self.parameters.reordered(order), names=names)

    def encoded(self, data: Data | None, *, response: bool = False) -> Sample:
        """The designs on some data, with all that is needed to read each row on its own."""
        return self.recipes.encode(data, response=response)

    def at(self, params: np.ndarray) -> Self:
        """With other values of `params`."""
        matrix = self.layout.from_flat(params).matrix
        return replace(self, parameters=replace(self.parameters, matrix=matrix))

    def mixtures(self, data: Data | None, *, response: bool = False) -> tuple[Mixtures, Sample]:
        rows = self.encoded(data, response=response)
        mixtures = self.family.mixtures(self.parameters, rows)
        return mixtures if response else mixtures.predictive(), rows

    def given(self, data: Data | None, history: Data | None) -> tuple[Mixtures, Sample]:
        """The mixtures once each group's history is known, with weights that are not yet scaled."""
        if (column := self.recipes.group_column) is None:
            raise ValueError(
                "history needs a model that was fitted with groups= as a column's name."
            )
        rows = self.recipes.encode(data)
        seen = self.in_units(history, response=True)
        past, codes = complete_groups(seen)
        evidence = self.family.unit_log_densities(self.parameters, past)
        labels = (
            rows.group_labels[rows.groups] if data is rows else self.recipes.frame(data).raw(column)
        )
        groups = seen.group_labels[codes].get_indexer(labels)
        if len(rows) and (groups < 0).all():
            warn(
                DataWarning, f"No value of {column!r} in data is in history, so it changes nothing."
            )
        logits = (
            self.mixtures(rows)[0].log_weights
            + np.where(groups < 0, 0.0, evidence[:, groups])[: self.predicted_count]
        )
        continued = self.family.observation.continued(rows, past, groups)
        laws = self.family.given(self.parameters, continued, past, groups)
        fixed = [
            fixed_law for fixed_law in self.family.fixed_distributions(rows) if fixed_law.predicts
        ]
        return Mixtures(logits, (*laws.parts, *fixed)), rows

    def in_units(
        self, data: Data | None, groups: PerRow | None = None, *, response: bool
    ) -> Sample:
        """The rows, in their groups if the model or the caller has any."""
        rows = self.recipes.encode(data, response=response, by_group=True, groups=groups)
        if not rows.rows_are_units:
            check_gate_is_constant(rows, self.recipes.gate.names)
        return rows

    def posteriors(
        self, data: Data | None, groups: PerRow | None = None
    ) -> tuple[np.ndarray, Sample]:
        """(rows, k), given the responses of each row's whole group; and the rows."""
        rows = self.in_units(data, groups, response=True)
        membership = membership_of(self.layout.specification, rows)
        return membership.posteriors(self.family, self.parameters, rows).T, rows
