"""What a plot of a fit shows: rows, a covariate for the axis, and a grid along it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate
from ..._formula.encoding.factors import Factor
from ..._formula.tables.frame import Frame
from ..._mixtures.mixtures import Mixtures
from ..._mixtures.summaries import quantile
from ..._mixtures.univariate import MOST_PROBED
from ..._observation.exact import Exact
from ..._observation.residuals import randomised_tails
from ..._support.checks import listed, one_of
from ..._support.types import Data
from ...distribution import ConditionalDistribution

_FARTHEST_TAIL = 1e-100
_GRID = 600, 150  # points; fewer for an ensemble, which is smooth and slow


def _is_level(factor: Factor) -> bool:
    """Whether the factor's values are levels, and not a test such as I(x > 1)."""
    return factor.levels is not None and not isinstance(factor.levels[0], bool)


def held_caption(held: Mapping[str, Any]) -> str:
    values = [f"{n} = {v:.4g}" if isinstance(v, float) else f"{n} = {v}" for n, v in held.items()]
    return "Other covariates held at " + ", ".join(values) if values else ""


class PlotData:
    """The complete rows of the data, with their responses `y` by name."""

    def __init__(
        self,
        estimate: Any,  # a fit; an ensemble has all that the density and diagnostics need
        data: Data | None,
        x: str | None,
        at: Mapping[str, Any] | None,
        response: str | None,
        factors: bool = False,  # whether one may be on the axis
    ) -> None:
        self.estimate = estimate
        self.data = data
        self._x = x
        self._at = dict(at or {})
        recipes = estimate.recipes
        names = list(estimate.responses)
        self.rows = rows = recipes.encode(estimate.rows(data), response=True)
        self.complete = ~np.isnan(rows.y).any(axis=1)
        if not self.complete.any():
            raise ValueError("The data have no complete row to plot.")
        self.responses = names if response is None else [one_of(response, "response", names)]
        self.y = dict(zip(names, rows.y[self.complete].T, strict=True))
        self.weights = rows.row_weights[self.complete]
        self.sample = rows.in_units(None).take(self.complete)
        self.observation = estimate.lead.family.observation
        mixtures = estimate.mixtures(rows)[0].take(self.complete)
        self.fitted = mixtures
        self.law = ConditionalDistribution(mixtures, rows.index[self.complete], names)
        if data is None:
            columns = estimate.training_rows("A plot").columns
        else:
            columns = recipes.frame(data).take(recipes.covariates, self.complete).columns
        self.columns = {name: columns[name] for name in recipes.covariates}
        for name in [*self._at, *([] if x is None else [x])]:
            one_of(name, "A covariate", recipes.inputs)
        numeric = [n for n, c in self.columns.items() if c.ndim == 1 and c.dtype.kind in "iuf"]
        self._factors = list(recipes.factors.values())
        # Numbers that only name levels, as in C(g), go on the axis only when asked for.
        measured = {n for f in self._factors if not _is_level(f) for n in f.expression.variables}
        if not measured:  # then the covariates that are in no formula
            measured = set(recipes.covariates) - {
                n for f in self._factors for n in f.expression.variables
            }
        self.numeric = [
            name
            for name in numeric
            if self.columns[name].min() < self.columns[name].max() and name in {*measured, x}
        ]

        self.on_levels = factors and x in self.columns and x not in numeric
        if self.on_levels:
            self.numeric.append(str(x))

    @property
    def level_codes(self) -> np.ndarray:
        """Each row's place among the levels on the axis."""
        return pd.Index(self.grid).get_indexer(self.columns[self.x_name])

    @property
    def has_axis(self) -> bool:
        """Whether the user named a covariate, or there is just one to take."""
        return self._x is not None or len(self.numeric) == 1

    @property
    def x_name(self) -> str:
        name = self._x or self.numeric[0]
        if self._x is not None and name not in self.numeric:
            raise ValueError(
                f"{name!r} is a factor or a constant, and the axis needs a number that varies: "
                f"{listed(self.numeric) or 'the model has none'}. Hold a level with at=."
            )
        if not self.has_axis:
            raise ValueError(
                f"Name the covariate for the axis as x=, one of {listed(self.numeric)}."
            )
        return name

    @property
    def x(self) -> np.ndarray:
        return self.columns[self.x_name].to_numpy(float)

    @cached_property
    def grid(self) -> np.ndarray:
        if self.on_levels:
            return np.asarray(pd.factorize(self.columns[self.x_name], sort=True)[1])
        if any(_is_level(f) and self.x_name in f.expression.variables for f in self._factors):
            return np.unique(self.columns[self.x_name])  # other values may be unknown levels
        spread = Covariate(np.median(self.x), None, self.x.min(), self.x.max())
        return spread.grid(_GRID[self.fitted.k > MOST_PROBED])

    @cached_property
    def held(self) -> dict[str, Any]:
        """The values of the covariates that are not on the axis."""
        held = {
            name: self._at.get(name, np.quantile(self.sample.columns[option], 0.5, method="lower"))
            for option, name in self.estimate.recipes.columns.items()
            if not (self.numeric and name == self.x_name)
        }
        for name, column in self.columns.items():
            if not (self.numeric and name == self.x_name):
                if column.ndim > 1:
                    raise ValueError(f"The covariate {name!r} is a matrix: plot from its columns.")
                ordered = name in self.numeric
                typical = column.quantile(0.5, "lower") if ordered else column.mode()[0]
                held[name] = self._at.get(name, typical)
        return held

    @cached_property
    def _moved(self) -> dict[str, Any]:
        """The held values that some rows lack. An exposure or the trials are rescaled instead."""
        per_row = {n: self.sample.columns[o] for o, n in self.estimate.recipes.columns.items()}
        offset = self.estimate.recipes.columns.get("offset")
        columns = {n: values for n, values in per_row.items() if n == offset} | self.columns
        return {n: v for n, v in self.held.items() if n in columns and (columns[n] != v).any()}

    def adjusted(self, name: str, *, by_component: bool) -> np.ndarray:
        """Each response at the same quantile of its law, had its row the values that are held.

        That law is the whole mixture, or else the row's likeliest component.
        """
        y = self.y[name]
        j = list(self.y).index(name)
        if not self._moved:
            return y
        columns = {n: self.sample.columns[o] for o, n in self.estimate.recipes.columns.items()}
        frame = pd.DataFrame(columns | self.columns | self._moved, pd.RangeIndex(len(y)))
        before = self.fitted.marginal(j)
        after = self.estimate.mixtures(Frame(frame, made_up=True))[0].marginal(j)
        with np.errstate(all="ignore"):
            if by_component:
                logs = np.log(self.labels.clip(0, before.k - 1) == np.arange(before.k)[:, None])
                before = Mixtures(logs, before.parts)
                after = Mixtures(logs, after.parts)
            shares = np.random.default_rng(0).random(len(y))
            below, above = randomised_tails(
                before, Exact(), replace(self.sample, y=y[:, None]), shares
            )
            lower = below < above
            moved = np.empty(len(y))
            moved[lower] = quantile(after.take(lower), below[lower])
            moved[~lower] = quantile(after.take(~lower), above[~lower], upper=True)
            # A gross outlier has no quantile to keep, so it moves with the mean.
            lost = (np.minimum(below, above) < _FARTHEST_TAIL) | ~np.isfinite(moved)
            return np.where(lost, y + np.nan_to_num(after.centre() - before.centre()), moved)

    def rescaled(self, name: str, *, by_component: bool = True) -> tuple[np.ndarray, str]:
        """The response as if each row had all the values that are held, and its label."""
        y = self.adjusted(name, by_component=by_component)
        label = name
        for option, column in self.estimate.recipes.columns.items():
            if option != "offset" and column in self.held:
                y = y * self.held[column] / np.maximum(self.sample.columns[option], 1e-300)
                label = f"{name} per {self.held[column]:.4g} {column}"
        return y, label + (", adjusted to the values held" if self._moved else "")

    @property
    def caption(self) -> str:
        varied = {
            name: value
            for name, value in self.held.items()
            if name in self._at or name not in self.columns or self.columns[name].nunique() > 1
        }
        return held_caption(varied)

    @cached_property
    def mixtures(self) -> Mixtures:
        """The fit along the grid; a single row if no covariate is a number."""
        along = {self.x_name: self.grid} if self.numeric else {}
        index = pd.RangeIndex(len(self.grid) if self.numeric else 1)
        return self.estimate.mixtures(Frame(pd.DataFrame(self.held | along, index), made_up=True))[
            0
        ]

    @property
    def section(self) -> ConditionalDistribution:
        """`mixtures` as a distribution."""
        index = pd.RangeIndex(len(self.mixtures))
        return ConditionalDistribution(self.mixtures, index, self.estimate.responses)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's most probable component."""
        posteriors = self.estimate.density.posteriors(self.estimate.rows(self.data))[0]
        return posteriors[self.complete].argmax(axis=1)
