"""Simulation where a response's lags are covariates, so that each draw changes the next rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._families import family_of
from ..._formula.encoding.covariates import Variations
from ..._formula.encoding.recipes import Recipes
from ..._formula.language.lags import Lag
from ..._formula.tables.frame import Frame, Rows, tidy
from ..._membership.chain.chain import BEFORE, SINCE, is_complete
from ..._membership.chain.steps import in_time_order
from ..._model.layout import Parameters
from ..._model.sample import PERIOD, SERIES, Sample
from ...exceptions import DataError
from .density import Density


def lagged_responses(recipes: Recipes) -> dict[str, Lag]:
    lags = recipes.timeline.lags if recipes.timeline else {}
    return {code: lag for code, lag in lags.items() if lag.column in recipes.response.variables}


def _response_of(recipes: Recipes, lag: Lag) -> int:
    """Which of the responses is lagged."""
    factors = list(recipes.response.factors.values())
    for j, expression in enumerate(factor.expression for factor in factors):
        if expression.is_column and expression.variables == [lag.column]:
            return j
    raise ValueError(
        f"Draws of {recipes.response.text} cannot be turned back into {lag.column!r}, whose lag "
        "the next row needs. Make the response a column of the data, and lag that."
    )


def _rows_before(sample: Sample, periods: int) -> np.ndarray:
    """The row so many periods before each, or -1."""
    series, period = sample.columns[SERIES], sample.columns[PERIOD]
    places = pd.MultiIndex.from_arrays([series, period])
    return places.get_indexer(pd.MultiIndex.from_arrays([series, period - periods]))


def _turns(sample: Sample) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The first rows of all series, their second rows...; each row's last one, and their gap."""
    order, gaps = in_time_order(sample)
    places = np.arange(len(order))
    nth = places - np.maximum.accumulate(np.where(gaps == 0, places, 0))
    turns = np.split(order[np.argsort(nth, kind="stable")], np.cumsum(np.bincount(nth))[:-1])
    unsorted = np.argsort(order)
    return turns, np.roll(order, 1)[unsorted], gaps[unsorted]


@dataclass(frozen=True)
class Recursion:
    """Complete rows. A lag that reaches none of them keeps the value that it has."""

    recipes: Recipes
    rows: Rows
    sample: Sample

    @classmethod
    def of_frame(cls, density: Density, frame: Frame) -> tuple["Recursion", np.ndarray]:
        """With the frame's rows that can be drawn: those whose lags are known, or are drawn."""
        recipes = density.recipes
        lags = lagged_responses(recipes)
        unknown = {code: frame.missing(code) for code in lags}
        if absent := [code for code, gaps in unknown.items() if gaps.all()]:
            raise DataError(
                f"{absent[0]} is not known in any row, so there is nothing to start from. Give "
                "the response in the first rows of each series."
            )
        stand_ins = {code: frame.raw(code).ffill().bfill() for code in lags}
        frame = Frame(frame.table, frame.extra | stand_ins)
        sample = density.in_units(frame, response=False)
        complete = np.flatnonzero(is_complete(sample) & (sample.columns[SERIES] >= 0))
        candidates = sample.in_units(None).take(complete)
        sources = {code: _rows_before(candidates, lag.periods) for code, lag in lags.items()}
        alive = np.zeros(len(complete) + 1, dtype=bool)  # the last stands for no row
        for turn in _turns(candidates)[0]:
            known = [~unknown[code][complete[turn]] | alive[sources[code][turn]] for code in lags]
            alive[turn] = np.all(known, axis=0)
        drawn = np.isin(np.arange(len(frame)), complete[alive[:-1]])
        return cls(recipes, frame.take(recipes.covariates, drawn), sample.take(drawn)), drawn

    def repeated(self, copies: int) -> "Recursion":
        """With each series so many times over."""
        rows = np.tile(np.arange(len(self.sample)), copies)
        sample = self.sample.take(rows)
        series = sample.columns[SERIES] * copies + np.arange(len(rows)) // len(self.sample)
        sample = replace(sample, columns={**sample.columns, SERIES: series})
        return Recursion(self.recipes, self.rows.some(rows, self.rows.columns), sample)

    def _designs(self, rows: np.ndarray, lags: Mapping[str, np.ndarray], sample: Sample) -> Sample:
        some = self.rows.some(rows, self.rows.columns.keys() - lags.keys())
        columns = some.columns | {code: tidy(values[rows]) for code, values in lags.items()}
        return Variations(self.recipes, Rows(columns, some.index), sample.take(rows)).at({})

    def drawn(self, parameters: Parameters, rng: np.random.Generator) -> tuple[np.ndarray, Sample]:
        """A component for each row, and the rows with their responses and their new designs."""
        if self.recipes.grouped:
            raise ValueError(
                "Groups whose response is lagged can be simulated only with transition=. For "
                "intervals, use bootstrap(kind='rows')."
            )
        family = family_of(parameters.layout.specification)
        recipes, count = self.recipes, parameters.layout.count
        lags = lagged_responses(recipes)
        responses = {code: _response_of(recipes, lag) for code, lag in lags.items()}
        sources = {code: _rows_before(self.sample, lag.periods) for code, lag in lags.items()}
        levels: dict[str, Any] = {
            code: recipes.levels.get(recipes.responses[j]) for code, j in responses.items()
        }
        values = {
            code: self.rows.columns[code].to_numpy(object if levels[code] else float, copy=True)
            for code in lags
        }
        size = len(self.sample)
        before = np.array(self.sample.columns.get(BEFORE, np.full((size, count), 1 / count)))
        turns, previous, gaps = _turns(self.sample)
        since = np.where(gaps > 0, gaps, self.sample.columns.get(SINCE, 0))
        sample = replace(self.sample, columns={**self.sample.columns, BEFORE: before, SINCE: since})
        components = np.zeros(size, dtype=int)
        y = np.zeros((size, len(recipes.responses)))
        for number, turn in enumerate(turns):
            if number:
                before[turn] = np.eye(count)[components[previous[turn]]]
            for code, j in responses.items():
                rows = turn[sources[code][turn] >= 0]
                drawn = y[sources[code][rows], j]
                values[code][rows] = [levels[code][n] for n in drawn] if levels[code] else drawn
            mixtures = family.mixtures(parameters, self._designs(turn, values, sample)).predictive()
            chosen = mixtures.draw_components(rng, 1)
            components[turn], y[turn] = chosen[0], mixtures.draw(chosen, rng)[0]
        return components, replace(self._designs(np.arange(size), values, sample), y=y)


def simulate_lagged(
    density: Density, frame: Frame, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Components and responses of all the frame's rows, and which of them were drawn."""
    recursion, drawn = Recursion.of_frame(density, frame)
    components = np.zeros(len(frame), dtype=int)
    y = np.full((len(frame), len(density.responses)), np.nan)
    components[drawn], sample = recursion.drawn(density.parameters, rng)
    y[drawn] = sample.y
    return components, y, drawn
