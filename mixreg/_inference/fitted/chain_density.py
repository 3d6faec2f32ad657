"""The density of a chain, in which each row is read given the earlier rows of its series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..._formula.encoding.recipes import Recipes
from ..._formula.encoding.timeline import AHEAD, CONTINUES, Timeline
from ..._formula.tables.frame import Frame
from ..._membership.chain.chain import (
    BEFORE,
    FILTERED,
    SINCE,
    SMOOTHED,
    Chain,
    is_seen,
    transition_matrices,
)
from ..._membership.chain.gate import TRANSITION
from ..._mixtures.mixtures import Mixtures
from ..._model.layout import Parameters
from ..._model.sample import PERIOD, SERIES, Sample
from ..._support.types import Data, PerRow
from ...exceptions import DataError
from .density import Density

_BLOCK_ROWS = 50_000  # whose matrices are held at once


def _mean_matrix(parameters: Parameters, sample: Sample) -> np.ndarray:
    design = sample.columns[TRANSITION]
    weights = sample.counts / sample.counts.sum()
    if (design == design[0]).all():
        return transition_matrices(parameters, design[:1])[0]
    blocks = [slice(first, first + _BLOCK_ROWS) for first in range(0, len(design), _BLOCK_ROWS)]
    sums = [np.tensordot(weights[b], transition_matrices(parameters, design[b]), 1) for b in blocks]
    return np.sum(sums, axis=0)


@dataclass(frozen=True, kw_only=True)
class ChainDensity(Density):
    last_states: np.ndarray  # (series, count): their probabilities where each fitted series ends
    mean_matrix: np.ndarray  # (from, to), over the fitted rows

    @property
    def chain(self) -> Chain:
        membership = self.layout.specification.membership
        assert isinstance(membership, Chain)
        return membership

    @property
    def timeline(self) -> Timeline:
        assert self.recipes.timeline is not None
        return self.recipes.timeline

    def reordered(self, order: np.ndarray, names: Sequence[str] | None) -> Self:
        every = [*order, *range(self.layout.k, self.layout.count)]
        return replace(
            super().reordered(order, names),
            last_states=self.last_states[:, every],
            mean_matrix=self.mean_matrix[np.ix_(every, every)],
        )

    def _anchored(self, rows: Sample) -> Sample:
        """Rows that continue a fitted series start from its last states."""
        if SERIES not in rows.columns:
            name = self.timeline.column or "time"
            raise DataError(
                f"These rows have no time, so their order is not known. Give them the column "
                f"{name!r}, or an index of dates."
            )
        if BEFORE in rows.columns or CONTINUES not in rows.columns:
            return rows
        anchors = {BEFORE: self.last_states[rows.columns[CONTINUES]], SINCE: rows.columns[AHEAD]}
        return replace(rows, columns={**rows.columns, **anchors})

    def filtered(self, rows: Sample) -> Sample:
        """With each row tied to its past, under these parameters."""
        return self.chain.after_their_past(self.family, self.parameters, self._anchored(rows))

    def encoded(self, data: Data | None, *, response: bool = False) -> Sample:
        """Any responses that the data have inform the later rows. Rows without a time have none."""
        rows = self.recipes.encode(data, response=response)
        if not (response or isinstance(data, Sample)):
            frame = self.recipes.frame(data)
            if all(name in frame for name in self.recipes.response.variables):
                seen = self.recipes.encode(frame, response=True)
                rows = replace(rows, y=seen.y, columns={**seen.columns, **rows.columns})
                response = not frame.made_up
        if BEFORE in rows.columns or not (response or SERIES in rows.columns):
            return rows
        return self.filtered(rows)

    def in_units(
        self, data: Data | None, groups: PerRow | None = None, *, response: bool
    ) -> Sample:
        if groups is not None:
            if not self.timeline.is_panel:
                raise ValueError("This chain was fitted to one series, so leave out groups.")
            data = self.recipes.frame(self.timeline.with_series(Frame.of(data), groups))
        return self._anchored(self.recipes.encode(data, response=response))

    def posteriors(
        self, data: Data | None, groups: PerRow | None = None, kind: str = SMOOTHED
    ) -> tuple[np.ndarray, Sample]:
        rows = self.in_units(data, groups, response=True)
        return self.chain.probabilities(self.family, self.parameters, rows, kind), rows

    def given(self, data: Data | None, history: Data | None) -> tuple[Mixtures, Sample]:
        """The history takes the place of the fitted series."""
        frame = self.recipes.frame(history)
        past = self.in_units(frame, response=True)
        if not (seen := is_seen(past)).any():
            raise DataError("The history has no row with its response and its covariates.")
        timeline = self.timeline.with_ends(frame, self.timeline.placed(frame), seen)
        recipes = replace(self.recipes, timeline=timeline)
        last_states = _last_states(self, past.take(seen))
        return replace(self, recipes=recipes, last_states=last_states).mixtures(data)


def _last_states(density: Density, rows: Sample) -> np.ndarray:
    chain = density.layout.specification.membership
    assert isinstance(chain, Chain)
    last = pd.Series(rows.columns[PERIOD]).groupby(rows.columns[SERIES]).idxmax()
    return chain.probabilities(density.family, density.parameters, rows, FILTERED)[last]


def fitted_density(
    recipes: Recipes, parameters: Parameters, sample: Sample, restrictions: int = 0
) -> Density:
    """That of a fit to this sample."""
    density = Density(recipes, parameters, None, restrictions)
    if recipes.transition is None:
        return density
    return ChainDensity(
        **vars(density),
        last_states=_last_states(density, sample),
        mean_matrix=_mean_matrix(parameters, sample),
    )


def chain_of(density: Density, purpose: str) -> ChainDensity:
    """The density, or an error that names what needed a chain."""
    if not isinstance(density, ChainDensity):
        raise ValueError(f"{purpose} needs a Markov chain. Fit with transition='~ 1' and time=.")
    return density
