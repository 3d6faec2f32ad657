"""The effects of the user's own variables, through their transforms, the means and the gate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._formula.covariates import Covariate, Variations
from .._likelihood.sample import Sample
from .._support.checks import listed, one_of
from .delta import errors_of, quantities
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


def _of_variances(estimate: Estimate, contrast: Contrast, shares: np.ndarray) -> np.ndarray:
    """Every parameter may move a variance, so its slopes are found by differences."""
    density, uncertainty = estimate.density, estimate.uncertainty(quiet=True)

    def effect(shift: np.ndarray | float) -> np.ndarray:
        moved = density.layout.from_flat(density.parameters.flat() + _PARAMETER_STEP * shift)
        parameters = replace(density.parameters, matrix=moved.matrix)
        before, after = (
            np.diagonal(
                density.family.mixtures(parameters, rows).predictive().covariance(),
                axis1=1,
                axis2=2,
            )
            for rows in (contrast.before, contrast.after)
        )
        return (shares / contrast.run) @ (after - before)

    with np.errstate(invalid="ignore"):
        value = effect(0.0)
        if uncertainty.unidentified.any() or density.parameters.divided:
            return np.column_stack([value, np.nan * value])
        slopes = [(effect(column) - value) / _PARAMETER_STEP for column in uncertainty.root.T]
    return np.column_stack([value, np.linalg.norm(slopes, axis=0)])


def measured(
    estimate: Estimate, contrast: Contrast, which: str, shares: np.ndarray | None
) -> np.ndarray:
    """(effects, 2): each with its error, averaged with the shares, or else row by row."""
    density, found = estimate.density, []
    sides = contrast.before, contrast.after
    before, after = (quantities(density, rows, density.mixtures(rows)[0], which) for rows in sides)
    rates = None if shares is None else shares / contrast.run
    for low, high in zip(before, after, strict=True):
        value, gradient = high.value - low.value, high.gradient(rates) - low.gradient(rates)
        if rates is None:
            value, gradient = value / contrast.run, (gradient.T / contrast.run).T
        else:
            value = rates @ value
        errors = errors_of(gradient, density, estimate.uncertainty(quiet=True))
        if density.parameters.divided and low.by_logit:  # the cells' weights have no errors
            errors[:] = np.nan
        found.append(np.column_stack([value, errors]))
    return np.vstack(found)


def _variations(estimate: Estimate, at: Any, data: Any) -> Variations:
    """The rows over which effects are averaged. One made-up row serves where all is given."""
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
    return Variations(recipes, *estimate.columns(data)).moved(given)


def marginal_effects(estimate: Estimate, which: str, at: Any, data: Any) -> pd.DataFrame:
    """The columns coef and std_err."""
    one_of(which, "which", ("mean", "var", "weights", "component_means"))
    if not isinstance(at, Mapping):
        one_of(at, "at, unless it is a dict of values,", ("overall", "mean"))
    variations, covariates = _variations(estimate, at, data), estimate.covariates(data)
    if matrices := [name for name in variations.recipes.covariates if name not in covariates]:
        raise ValueError(f"The covariate {matrices[0]!r} is a matrix. Fit with its columns.")
    names, found = [], []
    for name, contrast in _contrasts(variations, covariates):
        if at == "mean":  # each level counts by its share of the rows
            ends = _mean_row(contrast.before), _mean_row(contrast.after)
            contrast = Contrast(*ends, run=np.ravel(contrast.run)[0])
        shares = contrast.before.row_weights / contrast.before.row_weights.sum()
        names.append(name)
        found.append(
            _of_variances(estimate, contrast, shares)
            if which == "var"
            else measured(estimate, contrast, which, shares)
        )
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
