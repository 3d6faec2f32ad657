"""The user's own variables behind the designs: what they are like, and designs as one varies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._model.sample import Sample
from ..language.coding import plain_level
from ..tables.frame import Rows, tidy
from .design import Design
from .factors import Factor
from .recipes import Recipes
from .slopes import has_jump, slopes_of

_MOST_LEVELS = 1000  # as many as a design has columns


@dataclass(frozen=True)
class Covariate:
    """A number with its range, or else a variable with `levels`, the reference first."""

    typical: Any  # the median, or the most frequent level
    levels: list[Any] | None = None
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0
    spread: float = 0.0
    unit_mean: float | None = None  # of a trait of the groups, each counted once

    def grid(self, count: int) -> np.ndarray:
        """About so many values over its range. They crowd where the rows of a skewed one lie."""
        even = np.linspace(self.low, self.high, count // 2)
        if not self.low < self.typical < self.high:
            return np.linspace(self.low, self.high, count)
        unit = min(self.typical - self.low, self.high - self.typical) / 100
        first, last = np.arcsinh((even[[0, -1]] - self.typical) / unit)
        crowded = self.typical + unit * np.sinh(np.linspace(first, last, count // 2 + 2)[1:-1])
        return np.union1d(even, crowded)


class Rates(NamedTuple):
    """The derivatives of the designs in one variable, and what they leave out."""

    designs: Sample
    jumps: list[str]  # the code of the factors that jump
    kinks: dict[str, int]  # by code, the rows at a corner of that factor
    vertical: dict[str, int]  # and those where its slope is infinite


def _levels(recipes: Recipes, name: str, rows: Rows) -> list[Any] | None:
    """None for a number, even one that a term such as I(x > 1) cuts into classes."""
    column = rows.columns[name]
    coded = [f for f in recipes.factors.values() if f.levels and f.expression.variables == [name]]
    is_number = column.dtype.kind in "iuf"
    if is_number and not coded:
        return None
    firsts = np.flatnonzero(~column.duplicated() & column.notna())
    if is_number and all(len(firsts) > f.width for f in coded):
        return None
    values = column.iloc[firsts[:_MOST_LEVELS]].tolist()
    ranks = np.arange(len(firsts))
    if coded:
        ranks = coded[0].values(rows.some(firsts[:_MOST_LEVELS], [name]))
        for design in recipes.designs:
            for code, contrast in (part for block in design.blocks for part in block):
                if contrast is not None and code == coded[0].expression.code:
                    ranks = np.where((ranks >= 0) & contrast[ranks].any(axis=1), ranks, -1)
    return [plain_level(values[i]) for i in np.argsort(ranks[: len(values)], kind="stable")]


def described(recipes: Recipes, rows: Rows, sample: Sample) -> dict[str, Covariate]:
    """Each covariate that is a single column. A trait of the groups is typical among groups."""
    found = {}
    for name in recipes.covariates:
        if (column := rows.columns[name]).ndim > 1:
            continue
        weights = of_rows = sample.row_weights
        if not sample.rows_are_units and column.groupby(sample.unit_of_row).nunique().max() == 1:
            weights = sample.by_row(sample.unit_counts / np.bincount(sample.unit_of_row))
        if levels := _levels(recipes, name, rows):
            codes, values = pd.factorize(column, use_na_sentinel=False)
            typical = values[np.bincount(codes, weights).argmax()]
            found[name] = Covariate(plain_level(typical), levels)
            continue
        values = column.to_numpy(float)[column.notna()]
        known_weights = weights[column.notna()]
        median = np.quantile(values, 0.5, weights=known_weights, method="inverted_cdf")
        mean = np.average(values, weights=of_rows[column.notna()])
        spread = values.std() if np.isfinite(mean) else np.inf  # a bound may be infinite
        numbers = map(float, (values.min(), values.max(), mean, spread))
        found[name] = Covariate(float(median), None, *numbers)
        if not sample.rows_are_units and weights is not of_rows:
            found[name] = replace(
                found[name], unit_mean=float(np.average(values, weights=known_weights))
            )
    return found


class Variations:
    """Designs on some rows. Only the factors that use a changed variable are evaluated again."""

    def __init__(self, recipes: Recipes, rows: Rows, sample: Sample) -> None:
        self.recipes = recipes
        self.rows = rows
        self.sample = sample
        self._values = {code: factor.values(rows) for code, factor in recipes.factors.items()}

    def _changed(self, changes: Mapping[str, Any]) -> Rows:
        columns = {n: tidy(pd.Series(v, range(len(self.rows))).array) for n, v in changes.items()}
        return Rows(self.rows.columns | columns, self.rows.index)

    def _columns(self, changes: Mapping[str, Any]) -> dict[str, str]:
        """By option, such as exposure, the changed variable that it is."""
        named = self.recipes.columns.items()
        return {o: n for o, n in named if n in changes and o not in self.recipes.namesakes}

    def _assembled(self, assemble: Callable[[Design], np.ndarray], columns: dict) -> Sample:
        recipes = self.recipes
        x = assemble(recipes.mean)
        z = x if recipes.gate is recipes.mean else assemble(recipes.gate)
        columns |= {name: assemble(design) for name, design in recipes.further.items()}
        return replace(self.sample, x=x, z=z, v=assemble(recipes.variance), columns=columns)

    def at(self, changes: Mapping[str, Any]) -> Sample:
        """The designs where these variables have these values."""
        rows = self._changed(changes)
        values = dict(self._values)
        recipes = self.recipes
        for code, factor in recipes.factors.items():
            if set(changes) & set(factor.expression.variables):
                values[code] = factor.values(rows)
        columns = dict(self.sample.columns)
        columns |= {o: rows.columns[n].to_numpy(float) for o, n in self._columns(changes).items()}
        columns |= recipes.positions(rows)
        return self._assembled(lambda design: design.assemble(values, len(rows)), columns)

    def _evaluate(self, factor: Factor, name: str, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        some = self.rows.some(rows, factor.expression.variables)
        return factor.values(Rows(some.columns | {name: pd.Series(x)}, some.index))

    def rates(self, name: str, covariate: Covariate) -> Rates:
        """Each row stays in its level and its cell, so that a derivative meets no jump."""
        x = self.rows.columns[name].to_numpy(float)
        count = len(self.rows)
        slopes = {}
        jumps = []
        kinks = {}
        vertical = {}
        for code, factor in self.recipes.factors.items():
            if name not in factor.expression.variables:
                continue
            evaluate = partial(self._evaluate, factor, name)
            if factor.levels is not None:
                jumps.append(code)
            elif factor.expression.is_column:
                slopes[code] = np.ones((count, 1))
            else:
                ends = covariate.low, covariate.high
                found = slopes_of(evaluate, x, self._values[code], ends, covariate.spread)
                slopes[code] = found.values
                kinks[code] = int(found.kinks.sum())
                vertical[code] = int(np.isnan(found.values).any(axis=1).sum())
                jumps += [code] * has_jump(evaluate, x)

        def assemble(design: Design) -> np.ndarray:
            """By the product rule. A design is linear in each factor."""
            total = np.zeros((count, len(design.names)))
            for code in set(slopes) & set(design.factors):
                places = design.columns_of([code])
                total[:, places] += design.assemble(self._values | {code: slopes[code]}, count)[
                    :, places
                ]
            return total

        columns = dict.fromkeys(self._columns({name: x}), np.ones(count))
        return Rates(self._assembled(assemble, columns), jumps, kinks, vertical)

    def moved(self, changes: Mapping[str, Any]) -> "Variations":
        """Of the rows in which these variables have these values."""
        if not changes:
            return self
        return Variations(self.recipes, self._changed(changes), self.at(changes))
