"""Predictions averaged over rows, with some variables set: Stata's margins."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Variations
from ..._formula.encoding.recipes import Recipes
from ..._formula.tables.frame import Rows
from ..._mixtures.horizon import Which
from ..._model.sample import Sample
from ..._support.checks import check_limit
from ..._support.types import Data
from ..errors.bands import Range
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .averaging import Population, check_values, one_row_for_each_unit
from .delta import quantities, range_of


def settings_of(estimate: Estimate, at: Any) -> pd.Index:
    """Every combination of the values in `at`."""
    if not isinstance(at, Mapping) or not at:
        raise TypeError(
            f"at must be a dict of columns and values, as in {{'x': [1, 2]}}; got {at!r:.60}."
        )
    lists = {name: list(values) if np.ndim(values) else [values] for name, values in at.items()}
    for name, values in lists.items():
        for value in values or [[]]:
            check_values({name: value}, estimate.recipes.inputs)
    check_limit("settings", math.prod(map(len, lists.values())), "at", "Give fewer values.")
    settings = pd.MultiIndex.from_product(list(lists.values()), names=list(lists))
    return settings if len(lists) > 1 else settings.get_level_values(0)


def _designs(
    recipes: Recipes, which: Which, given: Mapping[str, Any], rows: Rows, sample: Sample
) -> Sample:
    if which == "weights":
        rows, sample = one_row_for_each_unit(rows, sample, surveyed=recipes.surveyed)
    return Variations(recipes, rows, sample).moved(given).sample


def _totals(
    density: Density, which: Which, given: Mapping[str, Any], rows: Rows, sample: Sample
) -> tuple[float, np.ndarray]:
    """The rows' weight, and (quantities, 1 + dim) the sums with their gradients."""
    sample = _designs(density.recipes, which, given, rows, sample)
    weights = sample.row_weights
    found = quantities(density, sample, density.mixtures(sample)[0], which)
    return weights.sum(), np.array(
        [np.append(weights @ each.value, each.gradient(weights)) for each in found]
    )


@dataclass(frozen=True)
class Margins:
    """The averages of `quantities`, as a function of the parameters."""

    population: Population
    which: Which
    given: Mapping[str, Any]
    thinned: Sample  # the designs of some of the rows
    range: Range

    @classmethod
    def of(
        cls, estimate: Estimate, which: Which, at: Mapping[str, Any], data: Data | None
    ) -> "Margins":
        recipes = estimate.recipes
        given = {name: value for name, value in at.items() if name in recipes.inputs}
        population = Population.of(estimate, given, data, which)
        (whole,) = Population(population.rows, population.sample).map(
            partial(_designs, recipes, which, given)
        )
        (thinned,) = population.thinned().map(partial(_designs, recipes, which, given))
        return cls(
            population,
            which,
            given,
            thinned,
            range_of(estimate.density, whole, which, averaged=True),
        )

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = self.population.map(partial(_totals, density, self.which, self.given))
        weights, totals = zip(*parts, strict=True)
        averages = np.sum(totals, axis=0) / sum(weights)
        slopes = averages[:, 1:] @ directions
        if not density.parameters.holds_gate and self.which != "component_means":
            slopes[:] = np.nan  # the cells' weights have no errors
        return averages[:, 0], slopes

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        rows = self.thinned
        found = []
        for density in densities:
            each = quantities(density, rows, density.mixtures(rows)[0], self.which, slopes=False)
            found.append(
                [np.average(quantity.value, weights=rows.row_weights) for quantity in each]
            )
        return np.array(found)
