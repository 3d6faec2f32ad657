"""The effects of the user's own variables, through their transforms, the means and the gate."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate, Variations
from ..._formula.encoding.recipes import Recipes
from ..._formula.tables.frame import Frame, Rows
from ..._mixtures.horizon import AtHorizon, Which
from ..._model.links import OF_PROBABILITIES
from ..._model.sample import Sample
from ..._support.checks import check_limit, one_of
from ..._support.types import Data
from ...exceptions import DataError, FormulaError
from ..errors.bands import Range
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .averaging import (
    Population,
    constants_of,
    one_row_for_each_unit,
    some_rows,
)
from .contrasts import Contrast, averaged, ratios

# Standard deviations to each side of a row, across a step of the gate: far enough that many rows
# cross it, and near enough to follow a curve.
STATED_CHANGE = 0.25


METHODS = "dydx", "eyex", "dyex", "eydx"


@dataclass(frozen=True)
class EffectRequest:
    """The arguments of `get_margeff`."""

    which: Which = "mean"
    at: Any = "overall"
    data: Data | None = None
    method: str = "dydx"
    count: bool = False
    by: Any = None

    def __post_init__(self) -> None:
        one_of(self.method, "method", METHODS)
        if self.count and self.method.endswith("ex"):
            raise ValueError(
                "count=True gives the effect of one unit. Use method='dydx' or 'eydx'."
            )
        if not isinstance(self.at, Mapping):
            one_of(self.at, "at, unless it is a dict of values,", ("overall", "mean"))


def stepped_variables(estimate: Estimate, data: Data | None = None) -> list[str]:
    """The numeric ones in those of the gate's terms along which it is a step, or lacks errors."""
    uncertainty = estimate.uncertainty(quiet=True)
    covariates = estimate.covariates(data)
    marked = np.append(uncertainty.unidentified | uncertainty.runaway, False)
    gate = estimate.recipes.gate
    columns = set(np.flatnonzero(marked[estimate.density.layout.gate_positions].any(axis=0)))
    factors = [
        factor for code, factor in gate.factors.items() if columns & set(gate.columns_of([code]))
    ]
    names = {name for factor in factors for name in factor.expression.variables}
    return [
        name
        for name, covariate in covariates.items()
        if name in names and covariate.high > covariate.low
    ]


def _across(variations: Variations, name: str, covariate: Covariate, half: float) -> Contrast:
    """The change from `half` below to as far above. It stops at the ends of the range."""
    x = variations.rows.columns[name].to_numpy(float)
    below = np.maximum(x - half, np.minimum(covariate.low, x))
    above = np.minimum(x + half, np.maximum(covariate.high, x))
    return Contrast(variations.at({name: below}), variations.at({name: above}), above - below)


_JUMP = (
    "The effect of {name} leaves out the jumps of {code}. To see those, make that term a column, "
    "or compare predictions on each side."
)
_KINK = (
    "{code} has a corner in {rows} of the rows, where the effect of {name} is the mean of the "
    "slopes on both sides."
)
VERTICAL = (
    "{name} has no average effect, since the slope of {code} is infinite in {rows} of the rows. "
    "Give at= a value of {name} away from those, or compare predictions at two values."
)


@dataclass
class _Part:
    """What some rows give: by effect its sums, or else its contrast of mean rows."""

    weight: float
    effects: dict[str, Any] = field(default_factory=dict)
    flaws: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by note, name and code


@dataclass(frozen=True)
class _Averager:
    """Averages the effects over a part of the rows. It holds none, so it runs anywhere."""

    recipes: Recipes
    covariates: Mapping[str, Covariate]
    stepped: Collection[str]  # the variables along which the gate is a step
    counted: Collection[str]  # and those that move by whole units
    bounded: Collection[str]  # those among them whose terms do not reach past their range
    given: Mapping[str, Any]
    request: EffectRequest

    def _contrasts(self, variations: Variations, part: _Part) -> Iterator[tuple[str, Contrast]]:
        for name, covariate in self.covariates.items():
            if covariate.levels is not None:
                reference = variations.at({name: covariate.levels[0]})
                for level in covariate.levels[1:]:
                    yield f"{name}[T.{level}]", Contrast(reference, variations.at({name: level}))
                continue
            x = variations.rows.columns[name].to_numpy(float)
            factor = x if self.request.method.endswith("ex") else np.ones(len(x))
            if name in self.bounded:
                yield name, _across(variations, name, covariate, 1.0)
            elif name in self.counted:
                yield (
                    name,
                    Contrast(variations.at({name: x - 1}), variations.at({name: x + 1}), 2.0),
                )
            elif name in self.stepped:
                half = STATED_CHANGE * covariate.spread
                yield name, _across(variations, name, covariate, half).times(factor)
            elif covariate.high > covariate.low:
                rates = variations.rates(name, covariate)
                flaws = dict.fromkeys(rates.jumps, 1), rates.kinks, rates.vertical
                for note, rows in zip((_JUMP, _KINK, VERTICAL), flaws, strict=True):
                    part.flaws += Counter({(note, name, code): n for code, n in rows.items()})
                yield name, Contrast(variations.sample, rates.designs, None).times(factor)

    def _sums(
        self,
        densities: Sequence[Density],
        directions: np.ndarray | None,
        contrast: Contrast,
        observed: Sample,
    ) -> np.ndarray:
        which = self.request.which
        return np.array(
            [averaged(density, directions, contrast, which, observed) for density in densities]
        )

    def on_part(
        self,
        densities: Sequence[Density],
        directions: np.ndarray | None,
        rows: Rows,
        sample: Sample,
    ) -> _Part:
        if self.request.which == "weights":
            rows, sample = one_row_for_each_unit(rows, sample, surveyed=self.recipes.surveyed)
        variations = Variations(self.recipes, rows, sample).moved(self.given)
        part = _Part(sample.row_weights.sum())
        for name, contrast in self._contrasts(variations, part):
            contrast = contrast._replace(relative=self.request.method.startswith("ey"))
            if self.request.at == "mean":
                part.effects[name] = contrast.at_mean()
            else:
                part.effects[name] = self._sums(densities, directions, contrast, variations.sample)
        return part

    def joined(
        self, densities: Sequence[Density], directions: np.ndarray | None, parts: Sequence[_Part]
    ) -> np.ndarray:
        """(densities, effects times quantities, 1 + directions), over all parts."""
        weights = np.array([part.weight for part in parts])
        found = []
        for name in parts[0].effects:
            effects = [part.effects[name] for part in parts]
            if self.request.at == "mean":
                contrast = Contrast.joined(effects, weights)
                effects = [self._sums(densities, directions, contrast, contrast.start)]
            found.append([ratios(sums) for sums in np.sum(effects, axis=0)])
        return np.concatenate(found, axis=1)


def _given_values(covariates: Mapping[str, Covariate], request: EffectRequest) -> dict[str, Any]:
    given = dict(request.at) if isinstance(request.at, Mapping) else {}
    for name, covariate in covariates.items():
        if request.at == "mean" and covariate.levels is None:
            of_units = request.which == "weights" and covariate.unit_mean is not None
            given[name] = covariate.unit_mean if of_units else covariate.mean
    return given | constants_of(covariates)


def _whole_numbers(rows: Rows, covariates: Mapping[str, Covariate]) -> list[str]:
    """As in statsmodels, those that are neither 0 or 1 nor ever a fraction."""
    numbers = [
        n
        for n, covariate in covariates.items()
        if covariate.levels is None
        and covariate.high > covariate.low
        and (covariate.low, covariate.high) != (0, 1)
    ]
    return [name for name in numbers if (rows.columns[name] % 1 == 0).all()]


def _is_bounded(estimate: Estimate, name: str, data: Data | None) -> bool:
    """Whether some term has no value one unit beyond the variable's range, as a logarithm may."""
    variations = Variations(estimate.recipes, *estimate.columns(data))
    x = variations.rows.columns[name].to_numpy(float)
    try:
        for moved in x - 1, x + 1:
            variations.at({name: moved})
    except (DataError, FormulaError):
        return True
    return False


def _subgroups(estimate: Estimate, request: EffectRequest) -> dict[Any, Population]:
    """The rows of each level of `by`."""
    if request.data is None:
        setup = estimate.with_rows("by").setup
        setup.all_rows("by")
        values = setup.designs.training.per_row(request.by, "by")
    else:
        frame = Frame.of(request.data)
        values = frame.aligned(request.by, "by")[~np.isnan(estimate.recipes.encode(frame).x[:, 0])]
    rows, sample = estimate.columns(request.data)
    codes, levels = pd.factorize(values, sort=True)
    check_limit("levels", len(levels), "by", "Cut it into classes with pd.qcut.")
    return {
        level: Population(*some_rows(rows, sample, np.flatnonzero(codes == j)))
        for j, level in enumerate(levels)
    }


def _own_means(
    population: Population, covariates: Mapping[str, Covariate], which: Which, recipes: Recipes
) -> dict[str, float]:
    rows = population.rows
    sample = population.sample
    of_rows = sample.row_weights
    means = {
        name: np.average(rows.columns[name], weights=of_rows)
        for name, covariate in covariates.items()
        if covariate.levels is None
    }
    if which == "weights":
        rows, sample = one_row_for_each_unit(rows, sample, surveyed=recipes.surveyed)
        for name in set(means) & set(recipes.gate.variables):
            means[name] = np.average(rows.columns[name], weights=sample.row_weights)
    return means


class Effects:
    """The effects that a request asks for, as a function of the parameters."""

    def __init__(
        self, estimate: Estimate, request: EffectRequest, stepped: Collection[str]
    ) -> None:
        recipes = estimate.recipes
        covariates = estimate.covariates(request.data)
        if matrices := [name for name in recipes.covariates if name not in covariates]:
            raise ValueError(f"The covariate {matrices[0]!r} is a matrix. Fit with its columns.")
        self.request = request
        self.flaws = Counter[tuple[str, str, str]]()
        given = {
            name: value
            for name, value in _given_values(covariates, request).items()
            if name in recipes.inputs
        }
        if request.which == "transition" and recipes.transition is not None:
            covariates = {name: covariates[name] for name in recipes.transition.variables}
        self.counted = (
            _whole_numbers(estimate.columns(request.data)[0], covariates) if request.count else []
        )
        self.bounded = [name for name in self.counted if _is_bounded(estimate, name, request.data)]
        if request.by is None:
            populations = {None: Population.of(estimate, given, request.data, request.which)}
        else:
            populations = _subgroups(estimate, request)
        self._tasks = []
        for population in populations.values():
            if request.at == "mean" and (request.by is not None or request.data is not None):
                given = _own_means(population, covariates, request.which, recipes)
            averager = _Averager(
                recipes, covariates, stepped, self.counted, self.bounded, given, request
            )
            self._tasks.append((averager, population))
        self.index, is_change = _index(estimate, covariates, request.which)
        if request.by is not None:
            by = request.by if isinstance(request.by, str) else "by"
            self.index = pd.concat(
                dict.fromkeys(populations, self.index.to_series()), names=[by]
            ).index
        is_change &= not request.method.startswith("ey")
        largest = _largest_change(estimate.density, request.which)
        limits = np.tile(np.where(is_change, largest, np.inf), len(populations))
        self.range = Range(lowest=-limits, highest=limits)

    def _computed(
        self, densities: Sequence[Density], directions: np.ndarray | None, *, thinned: bool
    ) -> np.ndarray:
        """(densities, effects, 1 + directions)."""
        if self.index.empty:
            return np.zeros(
                (len(densities), 0, 1 if directions is None else 1 + directions.shape[1])
            )
        found = []
        flaws = Counter[tuple[str, str, str]]()
        for averager, population in self._tasks:
            population = population.thinned() if thinned else population
            parts = population.map(partial(averager.on_part, densities, directions))
            flaws += sum((part.flaws for part in parts), Counter())
            found.append(averager.joined(densities, directions, parts))
        if not thinned:
            self.flaws = flaws
        return np.concatenate(found, axis=1)

    def exact_values(self, densities: Sequence[Density]) -> np.ndarray:
        return self._computed(densities, None, thinned=False)[..., 0]

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        return self._computed(densities, None, thinned=True)[..., 0]

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (found,) = self._computed([density], directions, thinned=False)
        if not density.parameters.holds_gate and self.request.which != "component_means":
            found[:, 1:] = np.nan  # the cells' weights have no errors
        return found[:, 0], found[:, 1:]


def _largest_change(density: Density, which: Which) -> float:
    """That of a probability is one."""
    if isinstance(which, AtHorizon):
        return which.highest
    is_bounded = set(density.family.range_links) <= OF_PROBABILITIES
    is_probability = which in ("weights", "transition") or (
        is_bounded and "trials" not in density.recipes.columns
    )
    return 1.0 if is_probability else np.inf


def _index(
    estimate: Estimate, covariates: Mapping[str, Covariate], which: Which
) -> tuple[pd.Index, np.ndarray]:
    """That of the effects, and which of them are changes from one level to another."""
    is_change: dict[str, bool] = {}
    for name, covariate in covariates.items():
        if covariate.levels is not None:
            is_change |= {f"{name}[T.{level}]": True for level in covariate.levels[1:]}
        elif covariate.high > covariate.low:
            is_change[name] = False
    levels = [pd.Index(list(is_change), name="variable")]
    if which in ("weights", "component_means"):
        levels.append(estimate.components[: estimate.density.predicted_count])
    if which == "transition":
        levels += estimate.moves
    elif len(estimate.outputs) > 1 and which != "weights":
        levels.append(estimate.outputs)
    index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
    return index, np.array([is_change[name] for name in index.get_level_values(0)], dtype=bool)
