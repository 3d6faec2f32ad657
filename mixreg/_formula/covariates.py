"""The user's own variables behind the designs: what they are like, and designs as one varies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._likelihood.cells import POSITION
from .._likelihood.sample import Sample
from .coding import plain_level
from .frame import Rows, tidy
from .recipes import Recipes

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
    values, ranks = column.iloc[firsts[:_MOST_LEVELS]].tolist(), np.arange(len(firsts))
    if coded:
        ranks = coded[0].values(rows.some(firsts[:_MOST_LEVELS], [name]))
        for design in recipes.designs:
            for code, contrast in (part for block in design.blocks for part in block):
                if contrast is not None and code == coded[0].expression.code:
                    ranks = np.where((ranks >= 0) & contrast[ranks].any(axis=1), ranks, -1)
    return [plain_level(values[i]) for i in np.argsort(ranks[: len(values)], kind="stable")]


def described(recipes: Recipes, rows: Rows, weights: np.ndarray) -> dict[str, Covariate]:
    """Each covariate that is a single column."""
    found = {}
    for name in recipes.covariates:
        if (column := rows.columns[name]).ndim > 1:
            continue
        if levels := _levels(recipes, name, rows):
            codes, values = pd.factorize(column, use_na_sentinel=False)
            typical = values[np.bincount(codes, weights).argmax()]
            found[name] = Covariate(plain_level(typical), levels)
            continue
        values, own = column.to_numpy(float)[column.notna()], weights[column.notna()]
        median = np.quantile(values, 0.5, weights=own, method="inverted_cdf")
        numbers = values.min(), values.max(), np.average(values, weights=own), values.std()
        found[name] = Covariate(float(median), None, *map(float, numbers))
    return found


class Variations:
    """Designs on some rows. Only the factors that use a changed variable are evaluated again."""

    def __init__(self, recipes: Recipes, rows: Rows, sample: Sample) -> None:
        self.recipes, self.rows, self.sample = recipes, rows, sample
        self._values = {code: factor.values(rows) for code, factor in recipes.factors.items()}

    def _changed(self, changes: Mapping[str, Any]) -> Rows:
        columns = {n: tidy(pd.Series(v, range(len(self.rows))).array) for n, v in changes.items()}
        return Rows(self.rows.columns | columns, self.rows.index)

    def at(self, changes: Mapping[str, Any], *, within_levels: bool = False) -> Sample:
        """`within_levels` holds each row in its level and cell, so a derivative meets no jump."""
        rows, values, recipes = self._changed(changes), dict(self._values), self.recipes
        for code, factor in recipes.factors.items():
            held = within_levels and factor.levels is not None
            if set(changes) & set(factor.expression.variables) and not held:
                values[code] = factor.values(rows)
        x = recipes.mean.assemble(values, len(rows))
        z = x if recipes.gate is recipes.mean else recipes.gate.assemble(values, len(rows))
        changed = {
            o: rows.columns[n].to_numpy(float) for o, n in recipes.columns.items() if n in changes
        }
        v, columns = (
            recipes.variance.assemble(values, len(rows)),
            {**self.sample.columns, **changed},
        )
        if recipes.partition and not within_levels:
            columns[POSITION] = np.column_stack([rows.columns[n] for n in recipes.partition]) * 1.0
        if recipes.random is not None:
            columns["random"] = recipes.random.assemble(values, len(rows))
        return replace(self.sample, x=x, z=z, v=v, columns=columns)

    def moved(self, changes: Mapping[str, Any]) -> "Variations":
        """Of the rows in which these variables have these values."""
        if not changes:
            return self
        return Variations(self.recipes, self._changed(changes), self.at(changes))
