"""The effects of the user's own variables, through their transforms, the means and the gate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._formula.covariates import Covariate, Variations
from .._formula.frame import Rows
from .._likelihood.sample import Sample
from .._support.checks import listed, one_of
from .delta import errors_of, quantities
from .density import Density
from .estimate import Estimate

_STEP = 1e-5  # of a variable's spread, or of its size in a row near zero, where a logarithm bends
_SMALLEST_STEP = 1e-9  # of its spread
_PARAMETER_STEP = 1e-3  # in standard errors


@dataclass(frozen=True)
class Contrast:
    """(prediction at `after` - prediction at `before`) / `run`, in each row."""

    before: Sample
    after: Sample
    run: np.ndarray | float = 1.0


def _check_values(at: Mapping[str, Any], known: Mapping[str, Any] | list[str]) -> None:
    for name, value in at.items():
        one_of(name, "A variable in at", known)
        if np.ndim(value) or pd.isna(value):
            raise ValueError(f"at takes one value for each variable; {name!r} has {value!r:.60}.")


def numeric_covariate(covariates: Mapping[str, Covariate], name: str) -> Covariate:
    """The covariate, if it is a number that varies."""
    numbers = [each for each, own in covariates.items() if own.high > own.low]
    if not numbers:
        raise ValueError(f"The model has no numeric covariate, so it has none named {name!r}.")
    return covariates[one_of(name, "The numeric covariate", numbers)]


def jump_notes(estimate: Estimate, data: Any) -> list[str]:
    """One for each term that cuts a number into classes, whose jumps no derivative sees."""
    numbers = {name for name, own in estimate.covariates(data).items() if own.levels is None}
    cells = ["The effects of the coordinates leave out the jumps between cells."]
    return cells * estimate.density.parameters.divided + [
        f"The effect of {name} leaves out the jumps of {code}. To see those, make that term a "
        "column, or compare predictions on each side."
        for code, factor in estimate.density.recipes.factors.items()
        for name in factor.expression.variables
        if factor.levels is not None and name in numbers
    ]


def derivative(variations: Variations, name: str, covariate: Covariate) -> Contrast:
    """A central difference, which is one-sided at the ends of the range, where a spline stops."""
    x = variations.rows.columns[name].to_numpy(float)
    step = _STEP * np.where(x == 0, covariate.spread, np.minimum(np.abs(x), covariate.spread))
    if covariate.low < 0 < covariate.high:
        step = np.full(len(x), _STEP * covariate.spread)
    step = np.maximum(step, _SMALLEST_STEP * covariate.spread)
    below = np.where(x >= covariate.low, np.maximum(x - step, covariate.low), x - step)
    above = np.where(x <= covariate.high, np.minimum(x + step, covariate.high), x + step)
    before, after = (variations.at({name: end}, within_levels=True) for end in (below, above))
    return Contrast(before, after, above - below)


def _contrasts(
    variations: Variations, covariates: Mapping[str, Covariate]
) -> Iterator[tuple[str, Contrast]]:
    for name, covariate in covariates.items():
        if covariate.levels is not None:
            reference = variations.at({name: covariate.levels[0]})
            for level in covariate.levels[1:]:
                yield f"{name}[T.{level}]", Contrast(reference, variations.at({name: level}))
        elif covariate.high > covariate.low:
            yield name, derivative(variations, name, covariate)


def _mean_row(sample: Sample) -> Sample:
    def mean(values: np.ndarray) -> np.ndarray:
        return (np.average(values, axis=0, weights=sample.row_weights))[None]

    columns = {role: mean(own) for role, own in sample.columns.items() if np.isfinite(own).all()}
    return Sample(np.zeros((1, 0)), mean(sample.x), mean(sample.z), mean(sample.v), columns=columns)


def _of_variances(
    density: Density, root: np.ndarray, contrast: Contrast, shares: np.ndarray
) -> np.ndarray:
    """Every parameter may move a variance, so its slopes along `root` are found by differences."""

    def effect(shift: np.ndarray | float) -> np.ndarray:
        moved = density.layout.from_flat(density.parameters.flat() + _PARAMETER_STEP * shift)
        parameters = replace(density.parameters, matrix=moved.matrix)
        before, after = (
            density.family.mixtures(parameters, rows).predictive().covariance().diagonal(0, 1, 2)
            for rows in (contrast.before, contrast.after)
        )
        return (shares / contrast.run) @ (after - before)

    with np.errstate(invalid="ignore"):
        value = effect(0.0)
        return np.column_stack(
            [value, *((effect(own) - value) / _PARAMETER_STEP for own in root.T)]
        )


def _with_slopes(
    density: Density, contrast: Contrast, which: str, shares: np.ndarray | None
) -> np.ndarray:
    """(effects, 1 + dim): each with its gradient, averaged with the shares, or else row by row."""
    sides, found = (contrast.before, contrast.after), []
    before, after = (quantities(density, rows, density.mixtures(rows)[0], which) for rows in sides)
    rates = None if shares is None else shares / contrast.run
    for low, high in zip(before, after, strict=True):
        value, gradient = high.value - low.value, high.gradient(rates) - low.gradient(rates)
        if rates is None:
            found.append((np.column_stack([value, gradient]).T / contrast.run).T)
        else:
            found.append(np.column_stack([rates @ value, gradient]))
    return np.vstack(found)


def _with_errors(estimate: Estimate, slopes: np.ndarray, which: str) -> np.ndarray:
    """(effects, 2), from those with their slopes."""
    density, uncertainty = estimate.density, estimate.uncertainty(quiet=True)
    if which == "var":
        errors = np.linalg.norm(slopes[:, 1:], axis=1) + (
            np.nan if uncertainty.unidentified.any() else 0
        )
    else:
        errors = errors_of(slopes[:, 1:], density, uncertainty)
    if density.parameters.divided and which != "component_means":
        errors[:] = np.nan  # the cells' weights have none
    return np.column_stack([slopes[:, 0], errors])


def measured(estimate: Estimate, contrast: Contrast, which: str) -> np.ndarray:
    """(effects, 2): each row's, with its error."""
    return _with_errors(estimate, _with_slopes(estimate.density, contrast, which, None), which)


@dataclass(frozen=True)
class _Averager:
    """Averages the effects over a part of the rows. It holds none, so it runs anywhere."""

    density: Density
    root: np.ndarray
    covariates: Mapping[str, Covariate]
    given: Mapping[str, Any]
    which: str
    at_mean: bool

    def slopes(self, contrast: Contrast) -> np.ndarray:
        shares = contrast.before.row_weights / contrast.before.row_weights.sum()
        if self.which == "var":
            return _of_variances(self.density, self.root, contrast, shares)
        return _with_slopes(self.density, contrast, self.which, shares)

    def __call__(self, rows: Rows, sample: Sample) -> tuple[float, dict[str, Any]]:
        """The part's weight; and by effect, its slopes, or else its contrast of mean rows."""
        variations, found = (
            Variations(self.density.recipes, rows, sample).moved(self.given),
            dict[str, Any](),
        )
        for name, own in _contrasts(variations, self.covariates):
            if self.at_mean:  # each level counts by its share of the rows
                found[name] = Contrast(
                    _mean_row(own.before), _mean_row(own.after), np.ravel(own.run)[0]
                )
            else:
                found[name] = self.slopes(own)
        return sample.row_weights.sum(), found

    def joined(self, parts: Sequence[Any], weights: np.ndarray) -> np.ndarray:
        """One effect's slopes over all parts."""
        if not self.at_mean:
            return np.average(parts, axis=0, weights=weights)
        before, after = (
            _mean_row(replace(Sample.joined([getattr(own, end) for own in parts]), weights=weights))
            for end in ("before", "after")
        )
        return self.slopes(Contrast(before, after, parts[0].run))


def _held(estimate: Estimate, at: Any, data: Any) -> tuple[dict[str, Any], Any]:
    """The values that are set, and the data. One made-up row serves where all is given."""
    recipes, covariates = estimate.density.recipes, estimate.covariates(data)
    given = dict(at) if isinstance(at, Mapping) else {}
    _check_values(given, recipes.inputs)
    if at == "mean":
        given = {name: own.mean for name, own in covariates.items() if own.levels is None}
    given |= {n: c.low for n, c in covariates.items() if c.levels is None and c.low == c.high}
    if data is None and set(given) >= set(recipes.inputs):
        data = pd.DataFrame(given, range(1))
    elif data is None and estimate.source is None:
        raise ValueError(
            "These effects are averages over rows, which a saved file does not hold. Pass data=, "
            f"or give at= a value for each of {listed(recipes.inputs)}."
        )
    return given, data


def marginal_effects(estimate: Estimate, which: str, at: Any, data: Any) -> pd.DataFrame:
    """The columns coef and std_err."""
    one_of(which, "which", ("mean", "var", "weights", "component_means"))
    if not isinstance(at, Mapping):
        one_of(at, "at, unless it is a dict of values,", ("overall", "mean"))
    covariates, (given, data) = estimate.covariates(data), _held(estimate, at, data)
    if matrices := [name for name in estimate.recipes.covariates if name not in covariates]:
        raise ValueError(f"The covariate {matrices[0]!r} is a matrix. Fit with its columns.")
    root = estimate.uncertainty(quiet=True).root
    averager = _Averager(estimate.density, root, covariates, given, which, at == "mean")
    if data is None:
        weights, parts = zip(*estimate.with_rows("Effects").setup.map_rows(averager), strict=True)
    else:
        weights, parts = zip(averager(*estimate.columns(data)), strict=True)
    names = list(parts[0])
    found = [
        _with_errors(
            estimate, averager.joined([own[name] for own in parts], np.array(weights)), which
        )
        for name in names
    ]
    if not names:
        raise ValueError("The model has no covariate that varies, so there is no effect to give.")
    return pd.DataFrame(
        np.vstack(found), _index(estimate, names, which, len(found[0])), ["coef", "std_err"]
    )


def _index(estimate: Estimate, names: list[str], which: str, count: int) -> pd.Index:
    several = len(estimate.responses) > 1 and which != "weights"
    levels = [pd.Index(names, name="variable")]
    if which in ("weights", "component_means"):
        levels.append(estimate.components[: count // (len(estimate.responses) if several else 1)])
    levels += [pd.Index(estimate.responses, name="response")] * several
    return pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]


def held_values(estimate: Estimate, at: Mapping[str, Any], data: Any) -> dict[str, Any]:
    """Those of `at`; or else typical covariates, one trial or unit of exposure, and no offset."""
    recipes = estimate.density.recipes
    _check_values(at, recipes.inputs)
    units = {name: float(option != "offset") for option, name in recipes.columns.items()}
    return units | {n: own.typical for n, own in estimate.covariates(data).items()} | dict(at)


def along(
    estimate: Estimate, name: str, values: np.ndarray, at: Mapping[str, Any], data: Any
) -> Variations:
    """Rows in which one variable has these values, and the others are held."""
    recipes = estimate.density.recipes
    frame = pd.DataFrame(held_values(estimate, at, data) | {name: values})
    rows = recipes.frame(frame).take(recipes.covariates, np.ones(len(frame), dtype=bool))
    return Variations(recipes, rows, recipes.encode(frame))
