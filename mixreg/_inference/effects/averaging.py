"""The rows over which predictions and effects are averaged, with some variables set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate, Variations
from ..._formula.tables.frame import Frame, Rows
from ..._mixtures.horizon import Which
from ..._model.sample import Sample
from ..._support.checks import listed, one_of
from ..._support.types import Data
from ..fitted.estimate import Estimate

Result = TypeVar("Result")
_THINNED_ROWS = 4000  # enough for how far an average departs from its tangent


def check_values(at: Mapping[str, Any], known: list[str]) -> None:
    for name, value in at.items():
        one_of(name, "A variable in at", known)
        if np.ndim(value) or pd.isna(value):
            raise ValueError(f"at takes one value for each variable; {name!r} has {value!r:.60}.")


def numeric_covariate(covariates: Mapping[str, Covariate], name: str) -> Covariate:
    """The covariate, if it is a number that varies."""
    numbers = [each for each, covariate in covariates.items() if covariate.high > covariate.low]
    if not numbers:
        raise ValueError(f"The model has no numeric covariate, so it has none named {name!r}.")
    return covariates[one_of(name, "The numeric covariate", numbers)]


def some_rows(rows: Rows, sample: Sample, positions: np.ndarray) -> tuple[Rows, Sample]:
    return rows.some(positions, rows.columns), sample.take(positions)


def one_row_for_each_unit(rows: Rows, sample: Sample, *, surveyed: bool) -> tuple[Rows, Sample]:
    """For averages of the weights, since membership is a group's."""
    if sample.rows_are_units:
        return rows, sample
    rows, leaders = some_rows(rows, sample, np.asarray(sample.leaders))
    weights = leaders.row_weights if surveyed else sample.unit_counts
    return rows, leaders.in_units(None).with_unit_counts(weights)


@dataclass(frozen=True)
class Population:
    """Rows in memory, and for the training rows of a fit, the way to all of them."""

    rows: Rows
    sample: Sample
    map_all: Callable[[Callable[[Rows, Sample], Any]], list[Any]] | None = None

    @classmethod
    def of(
        cls, estimate: Estimate, given: Mapping[str, Any], data: Data | None, which: Which
    ) -> "Population":
        """One made-up row serves where every variable is `given`, unless the past matters."""
        inputs = estimate.recipes.inputs
        is_chain = estimate.recipes.transition is not None
        needs_past = is_chain and which not in ("component_means", "transition")
        if data is None and set(given) >= set(inputs) and not needs_past:
            data = Frame(pd.DataFrame(given, range(1)), made_up=True)
        if data is not None:
            return cls(*estimate.columns(data))
        if estimate.source is None:
            other_way = "" if needs_past else f", or give at= a value for each of {listed(inputs)}"
            raise ValueError(
                f"These are averages over rows, which a saved file does not hold. Pass "
                f"data={other_way}."
            )
        return cls(*estimate.columns(None), None if is_chain else estimate.source.setup.map_rows)

    def map(self, function: Callable[[Rows, Sample], Result]) -> list[Result]:
        """The function's value on each part of the rows."""
        return self.map_all(function) if self.map_all else [function(self.rows, self.sample)]

    def thinned(self) -> "Population":
        if len(self.sample) <= _THINNED_ROWS:
            return Population(self.rows, self.sample)
        drawn = np.random.default_rng(0).choice(len(self.sample), _THINNED_ROWS, replace=False)
        return Population(*some_rows(self.rows, self.sample, np.sort(drawn)))


def constants_of(covariates: Mapping[str, Covariate]) -> dict[str, float]:
    """The numbers that never vary, with their values."""
    numbers = {
        name: covariate for name, covariate in covariates.items() if covariate.levels is None
    }
    return {name: number.low for name, number in numbers.items() if number.low == number.high}


def held_values(estimate: Estimate, at: Mapping[str, Any], data: Data | None) -> dict[str, Any]:
    """Those of `at`; or else typical covariates, one trial or unit of exposure, and no offset."""
    recipes = estimate.recipes
    check_values(at, recipes.inputs)
    units = {name: float(option != "offset") for option, name in recipes.columns.items()}
    typical = {name: covariate.typical for name, covariate in estimate.covariates(data).items()}
    return units | typical | dict(at)


def frame_along(
    estimate: Estimate, name: str, values: Any, at: Mapping[str, Any], data: Data | None
) -> Frame:
    """Rows in which one variable has these values, and the others are held."""
    return Frame(pd.DataFrame(held_values(estimate, at, data) | {name: values}), made_up=True)


def along(
    estimate: Estimate, name: str, values: Any, at: Mapping[str, Any], data: Data | None
) -> Variations:
    """The designs of `frame_along`."""
    recipes = estimate.recipes
    frame = frame_along(estimate, name, values, at, data)
    rows = recipes.frame(frame).take(recipes.covariates, np.ones(len(frame), dtype=bool))
    return Variations(recipes, rows, recipes.encode(frame))
