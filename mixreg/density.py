"""A conditional density: recipes and parameters, without rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import FrozenInstanceError
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ._families import family_of
from ._families.registry import plain_model
from ._formula.training.given import given_recipes
from ._inference.fitted.chain_density import ChainDensity, chain_of
from ._inference.fitted.density import Density, component_columns
from ._inference.fitted.recursion import lagged_responses, simulate_lagged
from ._inference.latent.items import imputed
from ._membership.by_group import complete_groups
from ._membership.chain.chain import KINDS, SMOOTHED
from ._membership.in_cells import Piecewise
from ._model.specification import Response
from ._predictor import Predictor
from ._rows import on_parts, require_in_memory
from ._storage.files import save
from ._support.caller import caller_scope
from ._support.checks import entropy_of, listed, one_of
from ._support.facade import wrap
from ._support.types import Data, PerRow, Seed


def _coefficients(values: Any, names: Sequence[str], name: str) -> np.ndarray:
    """Design columns along the first axis. A labelled table is matched by name."""
    if isinstance(values, pd.DataFrame) and not isinstance(values.index, pd.RangeIndex):
        if sorted(values.index) != sorted(names):
            raise ValueError(
                f"The rows of {name} must be {listed(names)}; got {listed(values.index)}."
            )
        values = values.loc[list(names)]
    array = np.asarray(values, dtype=float)
    if array.ndim < 2 or len(array) != len(names):
        raise ValueError(
            f"{name} needs a row for each of {listed(names)} and a column for each component; "
            f"its shape is {array.shape}."
        )
    return array


def _shaped(array: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.asarray(array, dtype=float)
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"{name} must have the shape {shape}; it has {array.shape}.")
    return array.reshape(shape)


class MixtureDensity(Predictor[Density]):
    """A mixture of regressions with known parameters. It is immutable and holds no rows.

    A fit has one as ``results.density``, and `from_params` makes one from coefficients.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap, (type(self), self._core)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"A density is immutable, so {name!r} cannot be assigned.")

    @classmethod
    def from_params(
        cls,
        formula: str,
        mean_params: Any,
        covariances: Any,
        gate_params: Any = None,
        *,
        gate: str | None = None,
        variance: str | None = None,
        variance_params: Any = None,
        df: Any = None,
        data: Data | None = None,
        eval_env: int | Mapping[str, Any] = 0,
    ) -> "MixtureDensity":
        """A density from given coefficients, laid out as in a fit. Components keep their order.

        Parameters
        ----------
        formula, gate, variance : str
            As in `MixtureRegression.from_formula`.
        mean_params : array_like or DataFrame
            Design columns by components; (columns, components, responses) for several responses.
        covariances : array_like
            (components, responses, responses), or one variance per component.
        gate_params : array_like or DataFrame, optional
            Gate columns by components. Equal weights by default.
        variance_params : array_like or DataFrame, optional
            Variance columns by components.
        df : float or array_like, optional
            Degrees of freedom, which make the components Student's t.
        data : DataFrame, optional
            Covariates from which factors learn their levels and transforms their state. Formulas
            in plain numbers need none.
        eval_env : int or dict
            Where formulas find functions.

        Returns
        -------
        MixtureDensity

        Examples
        --------
        >>> density = MixtureDensity.from_params(
        ...     "y ~ x", mean_params=[[0, 1], [2, -1]], covariances=[0.1, 0.2]
        ... )
        >>> density.predict({"x": [1.0]}, "component_means").to_numpy()
        array([[2., 0.]])
        """
        recipes = given_recipes(formula, gate, variance, data, caller_scope(eval_env))
        designs = recipes.response, recipes.mean, recipes.gate, recipes.variance
        p, d, q, r = (len(design.names) for design in designs)
        mean = _coefficients(mean_params, recipes.mean.names, "mean_params")
        k = max(mean.size // (d * p), 1)
        if mean.shape != (d, k * p):
            mean = _shaped(mean, (d, k, p), "mean_params")
        if (variance_params is None) != (r == 0):
            raise ValueError("variance and variance_params must be given together.")
        logits = np.zeros((q, k))
        slopes = np.zeros((r, k))
        if gate_params is not None:
            logits = _coefficients(gate_params, recipes.gate.names, "gate_params")
        if r:
            slopes = _coefficients(variance_params, recipes.variance.names, "variance_params")
        logits = _shaped(logits, (q, k), "gate_params").T
        tails = np.full(k, np.inf if df is None else df) if np.ndim(df) == 0 else df
        blocks = {
            "mean": mean.reshape(d, k, p).transpose(1, 0, 2),
            "gate": logits - logits[0],
            "covariance": _shaped(covariances, (k, p, p), "covariances"),
            "variance": _shaped(slopes, (r, k), "variance_params").T,
            "df": _shaped(tails, (k,), "df"),
        }
        response = Response("gaussian" if df is None else "t", columns=tuple(range(p)))
        specification = plain_model(response, d=d, q=q, r=r)
        parameters = family_of(specification).layout(k).from_blocks(blocks)
        parameters.check("the given parameters")
        if not np.allclose(blocks["covariance"], parameters["covariance"], rtol=1e-9, atol=0):
            raise ValueError("In the given parameters, covariances must be symmetric.")
        return wrap(cls, Density(recipes, parameters))

    def __repr__(self) -> str:
        return f"<MixtureDensity {self._core.recipes.formula!r}, {self.k_components} components>"

    @property
    def k_components(self) -> int:
        """The number of components."""
        return self._core.layout.k

    @property
    def dim(self) -> float:
        """The number of free parameters. A smooth counts by its effective degrees of freedom."""
        return self._core.dim

    @property
    def params(self) -> pd.Series:
        """All free parameters, with labels such as ``mean[0].x``, ``gate[1].x``, ``sigma2[0]``."""
        return self._core.params

    def _table(self, values: np.ndarray, names: Sequence[str], *responses: str) -> pd.DataFrame:
        columns = component_columns(self._core.components[: values.shape[1]], responses)
        return pd.DataFrame(
            values.reshape(len(names), len(columns)), list(names), columns, copy=True
        )

    @property
    def mean_params(self) -> pd.DataFrame:
        """Design columns by components, or by (component, response) for several responses."""
        values = self._core.parameters["mean"].transpose(1, 0, 2)
        model, names = self._core.layout.specification, self._core.recipes.mean.names
        table = self._table(values, names, *model.outputs(self._core.responses, reference=False))
        return table.iloc[int(all(response.has_thresholds for response in model.responses)) :]

    @property
    def gate_params(self) -> pd.DataFrame:
        """Gate columns by components. Component 0 is the reference, all zeros.

        With several cells, the rows are (cell, column).
        """
        density = self._core
        return density.parameters.gate_table(density.recipes.gate.names, density.components)

    @property
    def cells(self) -> pd.DataFrame:
        """With `partition`: each cell's bounds, training rows and gate coefficients."""
        parameters, recipes = self._core.parameters, self._core.recipes
        if not isinstance(parameters, Piecewise):
            raise AttributeError("The model has no cells. Fit it with partition=.")
        return parameters.cell_table(recipes.partition, recipes.gate.names)

    @property
    def variance_params(self) -> pd.DataFrame:
        """Variance columns by components; empty without a variance formula."""
        slopes = self._core.parameters.get("variance", np.zeros((self.k_components, 0)))
        return self._table(slopes.T, self._core.recipes.variance.names)

    @property
    def covariances(self) -> np.ndarray:
        """(components, responses, responses), where the variance covariates are zero.

        For Student components these are the scale matrices.
        """
        if (matrices := self._core.family.covariances(self._core.parameters)) is None:
            raise AttributeError(
                f"{self._core.family.title} components have no covariances: their spread follows "
                "their mean. See params, or predict(which='var')."
            )
        return matrices

    @property
    def random_covariances(self) -> np.ndarray:
        """(components, terms, terms): those of the random effects; empty without any."""
        return self._core.parameters.get("random", np.zeros((self.k_components, 0, 0)))

    @property
    def df(self) -> np.ndarray:
        """Each component's degrees of freedom; infinite for Gaussians."""
        return self._core.parameters.get("df", np.full(self.k_components, np.inf))

    def posterior(
        self,
        data: Data | None,
        *,
        groups: PerRow | None = None,
        by_group: bool = False,
        kind: str = "smoothed",
    ) -> pd.DataFrame:
        """The probability that each row comes from each component, given its response too.

        Parameters
        ----------
        data : DataFrame or dict
            Covariates and response.
        groups : str or array_like, optional
            Groups whose rows share a component, and so a posterior. By default the column that
            the model was fitted with.
        by_group : bool
            One row for each group, in the order of their first rows.
        kind : {"smoothed", "filtered", "predicted"}
            Under a chain: given the whole series, given no later row, or given only earlier ones.

        Returns
        -------
        DataFrame
        """
        density = self._core
        if density.recipes.timeline is not None:
            require_in_memory(data, "A model with time")
        if one_of(kind, "kind", KINDS) != SMOOTHED or isinstance(density, ChainDensity):
            if by_group:
                raise ValueError("Under a chain, each row has a posterior. Leave out by_group.")
            posteriors, rows = chain_of(density, f"kind={kind!r}").posteriors(data, groups, kind)
            return pd.DataFrame(posteriors, rows.index, density.components)
        together = []
        if density.recipes.grouped or groups is not None:
            together = [density.recipes.group_column if groups is None else groups]
        function = partial(self._posterior, groups=groups, by_group=by_group)
        names = [*density.column_names, groups]
        return on_parts(data, function, names, together=together, same_index=not by_group)

    def _posterior(self, data: Data | None, groups: Any, by_group: bool) -> pd.DataFrame:
        posteriors, rows = self._core.posteriors(data, groups)
        if not by_group:
            return pd.DataFrame(posteriors, rows.index, self._core.components)
        if rows.groups is None:
            raise ValueError("by_group needs groups: fit the model with groups=, or pass them.")
        codes, firsts = np.unique(rows.groups, return_index=True)
        labels = rows.group_labels[codes[codes >= 0]]
        return pd.DataFrame(posteriors[firsts[codes >= 0]], labels, self._core.components)

    def random_effects(
        self, data: Data | None, *, groups: PerRow | None = None, by_component: bool = False
    ) -> pd.DataFrame:
        """Each group's predicted random effects: their mean, given its rows.

        Parameters
        ----------
        data, groups
            As in `posterior`.
        by_component : bool
            Give them under each component, in place of their average with the posteriors.

        Returns
        -------
        DataFrame
            A row for each group, and a column for each term of `random`.
        """
        density: Any = self._core
        if density.recipes.random is None:
            raise ValueError("The model has no random effects. Fit it with random= and groups=.")
        posteriors = self.posterior(data, groups=groups, by_group=True)
        rows = complete_groups(density.in_units(data, groups, response=True))[0]
        means = density.family.effects(density.parameters, rows).means
        names = density.recipes.random.names
        if by_component:
            columns = pd.MultiIndex.from_product([density.components[: len(means)], names])
            return pd.DataFrame(np.hstack(list(means)), posteriors.index, columns)
        average = np.einsum("gk,kgm->gm", posteriors.to_numpy()[:, : len(means)], means)
        return pd.DataFrame(average, posteriors.index, list(names))

    def simulate(
        self, data: Data | None, *, seed: Seed = 0, groups: PerRow | None = None
    ) -> pd.DataFrame:
        """Draw a response for each row.

        Parameters
        ----------
        data : DataFrame or dict
            The covariates. Where the response is lagged, its first values are needed too.
        seed : int, Generator or None
            Seeds the draws.
        groups : str or array_like, optional
            As in `posterior`.

        Returns
        -------
        DataFrame
            A copy of the data with the responses, and the `component` of each row. If the model
            uses a column of that name, it is `component_`.
        """
        rows = self._core.in_units(data, groups, response=False)
        rng = np.random.default_rng(entropy_of(seed))
        recipes = self._core.recipes
        if is_lagged := bool(lagged_responses(recipes)):
            components, values, known = simulate_lagged(self._core, recipes.frame(data), rng)
        else:
            components, values = self._core.family.simulate(self._core.parameters, rows, rng)
            known = ~np.isnan(rows.x[:, 0])
        drawn = dict(zip(self._core.responses, values.T, strict=True))
        table = (
            pd.DataFrame(index=rows.index) if data is rows else self._core.recipes.frame(data).table
        )
        labels = components if known.all() else np.where(known, components, np.nan)
        table = table.copy()
        for name, levels in self._core.recipes.levels.items():
            drawn[name] = pd.Series(drawn[name]).map(levels).array
            if isinstance(levels[min(levels)], str) and len(levels) > 2:
                drawn[name] = pd.Categorical(drawn[name], list(levels.values()), ordered=True)
        for name in drawn.keys() & set(table.columns) if is_lagged else ():
            # The rows that the draws start from keep their responses.
            drawn[name] = pd.Series(drawn[name]).where(known, table[name].to_numpy()).array
        heading = "component"
        while heading in (
            *drawn,
            *recipes.inputs,
            *recipes.unit_columns,
        ):
            heading += "_"
        for name, values in (drawn | {heading: labels}).items():
            table[name] = values
        return table

    def impute(self, data: Data | None) -> pd.DataFrame:
        """Fill each missing response with its mean, or its likeliest level, given the row's others.

        Parameters
        ----------
        data : DataFrame or dict
            Covariates and responses. A row that lacks a covariate keeps its gaps.

        Returns
        -------
        DataFrame
            A copy. Filled values vary less than real ones, so do not analyse them as data.
        """
        return imputed(self._core, data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the density as JSON, for `mixreg.load`. The file is written whole or not at all."""
        save(self._core, path)
