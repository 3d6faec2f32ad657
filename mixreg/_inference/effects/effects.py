"""The effects of the user's own variables, through their transforms, the means and the gate."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate, Variations
from ..._formula.tables.frame import Frame, Rows
from ..._likelihood.model.sample import Sample
from ..._support.checks import check_limit, listed, one_of
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from ..fitted.statistics import UNCURED
from .contrasts import Contrast, averaged, by_row
from .delta import errors_of

# Standard deviations to each side of a row, across a step of the gate: far enough that many rows
# cross it, and near enough to follow a curve.
_STATED_CHANGE = 0.25


METHODS = "dydx", "eyex", "dyex", "eydx"


@dataclass(frozen=True)
class EffectRequest:
    """The arguments of `get_margeff`."""

    which: str = "mean"
    at: Any = "overall"
    data: Any = None
    method: str = "dydx"
    count: bool = False
    by: Any = None

    def __post_init__(self) -> None:
        if self.which == "overall":
            raise ValueError("The first argument of get_margeff is which. Write at='overall'.")
        one_of(self.which, "which", ("mean", "var", "weights", "component_means"))
        one_of(self.method, "method", METHODS)
        if self.count and self.method.endswith("ex"):
            raise ValueError(
                "count=True gives the effect of one unit. Use method='dydx' or 'eydx'."
            )
        if not isinstance(self.at, Mapping):
            one_of(self.at, "at, unless it is a dict of values,", ("overall", "mean"))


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


def stepped_variables(estimate: Estimate, data: Any = None) -> list[str]:
    """The numeric ones in those of the gate's terms whose coefficients have no errors."""
    marked, covariates = estimate.uncertainty(quiet=True).unidentified, estimate.covariates(data)
    gate, layout = estimate.recipes.gate, estimate.density.layout
    columns = np.flatnonzero(np.append(marked, False)[layout.gate_positions].any(axis=0))
    factors = (own for code, own in gate.factors.items() if {*gate.columns_of([code])} & {*columns})
    names = {name for own in factors for name in own.expression.variables}
    return [name for name, own in covariates.items() if name in names and own.high > own.low]


def _across(variations: Variations, name: str, covariate: Covariate) -> Contrast:
    """The stated change, which stops at the ends of the range, where a spline does."""
    x, half = variations.rows.columns[name].to_numpy(float), _STATED_CHANGE * covariate.spread
    below = np.maximum(x - half, np.minimum(covariate.low, x))
    above = np.minimum(x + half, np.maximum(covariate.high, x))
    return Contrast(variations.at({name: below}), variations.at({name: above}), above - below)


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


def slopes_along(
    estimate: Estimate, variations: Variations, name: str, covariate: Covariate, which: str
) -> np.ndarray:
    """(quantities * rows, 2): the derivative in each row, with its error."""
    contrast = Contrast(variations.sample, variations.rates(name, covariate).designs, None)
    return _with_errors(estimate, by_row(estimate.density, contrast, which), which)


_JUMP = (
    "The effect of {name} leaves out the jumps of {code}. To see those, make that term a column, "
    "or compare predictions on each side."
)
_KINK = (
    "{code} has a corner in {rows} of the rows, where the effect of {name} is the mean of the "
    "slopes on both sides."
)
_VERTICAL = (
    "{name} has no average effect, since the slope of {code} is infinite in {rows} of the rows. "
    "Give at= a value of {name} away from those, or compare predictions at two values."
)


@dataclass
class _Part:
    """What some rows give: by effect its slopes, or else its contrast of mean rows."""

    weight: float
    effects: dict[str, Any] = field(default_factory=dict)
    flaws: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by note, name and code


@dataclass(frozen=True)
class _Averager:
    """Averages the effects over a part of the rows. It holds none, so it runs anywhere."""

    densities: Sequence[Density]  # which share their recipes
    root: np.ndarray | None  # of their covariance; None if no errors are wanted
    covariates: Mapping[str, Covariate]
    stepped: Collection[str]  # the variables along which the gate is a step
    given: Mapping[str, Any]
    request: EffectRequest
    counted: Collection[str] = ()  # the variables that move by whole units

    def _contrasts(self, variations: Variations, part: _Part) -> Iterator[tuple[str, Contrast]]:
        for name, covariate in self.covariates.items():
            if covariate.levels is not None:
                reference = variations.at({name: covariate.levels[0]})
                for level in covariate.levels[1:]:
                    yield f"{name}[T.{level}]", Contrast(reference, variations.at({name: level}))
                continue
            x = variations.rows.columns[name].to_numpy(float)
            factor = x if self.request.method.endswith("ex") else np.ones(len(x))
            if name in self.counted:
                yield (
                    name,
                    Contrast(variations.at({name: x - 1}), variations.at({name: x + 1}), 2.0),
                )
            elif name in self.stepped:
                yield name, _across(variations, name, covariate).times(factor)
            elif covariate.high > covariate.low:
                rates = variations.rates(name, covariate)
                flaws = dict.fromkeys(rates.jumps, 1), rates.kinks, rates.vertical
                for note, rows in zip((_JUMP, _KINK, _VERTICAL), flaws, strict=True):
                    part.flaws += Counter({(note, name, code): n for code, n in rows.items()})
                yield name, Contrast(variations.sample, rates.designs, None).times(factor)

    def __call__(self, rows: Rows, sample: Sample) -> _Part:
        if self.request.which == "weights" and sample.groups is not None:  # membership is a group's
            rows, units = (
                rows.some(np.asarray(sample.leaders), rows.columns),
                sample.take(sample.leaders),
            )
            weights = sample.unit_counts
            if self.densities[0].lead.recipes.surveyed and sample.group_weights is None:
                weights = units.counts
            sample = replace(units, weights=weights, groups=None, group_weights=None)
        variations = Variations(self.densities[0].lead.recipes, rows, sample).moved(self.given)
        part = _Part(sample.row_weights.sum())
        for name, contrast in self._contrasts(variations, part):
            own = contrast._replace(relative=self.request.method.startswith("ey"))
            part.effects[name] = own.at_mean() if self.request.at == "mean" else self._slopes(own)
        return part

    def _slopes(self, contrast: Contrast) -> np.ndarray:
        return np.array(
            [averaged(own, self.root, contrast, self.request.which) for own in self.densities]
        )

    def joined(self, parts: Collection[_Part], name: str) -> np.ndarray:
        """One effect with its slopes over all parts, under each density."""
        effects, weights = [p.effects[name] for p in parts], np.array([p.weight for p in parts])
        if self.request.at == "mean":
            return self._slopes(Contrast.joined(effects, weights))
        return np.average(effects, axis=0, weights=weights)


def _held(estimate: Estimate, which: str, at: Any, data: Any) -> tuple[dict[str, Any], Any]:
    """The values that are set, and the data. One made-up row serves where all is given."""
    recipes, covariates = estimate.density.recipes, estimate.covariates(data)
    given = dict(at) if isinstance(at, Mapping) else {}
    _check_values(given, recipes.inputs)
    if at == "mean":
        given = {
            name: own.mean if which != "weights" or own.group_mean is None else own.group_mean
            for name, own in covariates.items()
            if own.levels is None
        }
    given |= {n: c.low for n, c in covariates.items() if c.levels is None and c.low == c.high}
    if data is None and set(given) >= set(recipes.inputs):
        data = Frame(pd.DataFrame(given, range(1)), made_up=True)
    elif data is None and estimate.source is None:
        raise ValueError(
            "These effects are averages over rows, which a saved file does not hold. Pass data=, "
            f"or give at= a value for each of {listed(recipes.inputs)}."
        )
    return given, data


def _gate_notes(estimate: Estimate, which: str, data: Any) -> tuple[list[str], list[str]]:
    """The numeric variables along which the gate is a step, and what a reader must know."""
    uncertainty, covariates = estimate.uncertainty(quiet=True), estimate.covariates(data)
    if which == "component_means":
        return [], []
    if estimate.density.parameters.divided:
        return [], ["The effects of the coordinates leave out the jumps between cells."]
    stepped = stepped_variables(estimate, data)
    notes = [
        f"The gate is a step along {name}, where the prediction jumps and has no derivative. Its "
        f"effect is the change from {_STATED_CHANGE * covariates[name].spread:.3g} below each row "
        f"to as far above it (within the range of {name}), per unit."
        for name in stepped
    ]
    if uncertainty.gentle_gate is not None and not stepped:
        notes.append(
            "The gate is close to a jump, and the data hardly fix its steepness. An effect through "
            "it rests on the few rows nearby: see boundaries, or compare predictions."
        )
    return stepped, notes


def _whole_numbers(rows: Rows, covariates: Mapping[str, Covariate]) -> list[str]:
    """As in statsmodels, those that are neither 0 or 1 nor ever a fraction."""
    numbers = [
        n
        for n, own in covariates.items()
        if own.levels is None and own.high > own.low and (own.low, own.high) != (0, 1)
    ]
    return [name for name in numbers if (rows.columns[name] % 1 == 0).all()]


def _subgroups(estimate: Estimate, request: EffectRequest) -> dict[Any, tuple[Rows, Sample] | None]:
    """The rows of each level of `by`. Without it, None stands for all."""
    if request.by is None:
        return {None: None}
    if request.data is None:
        estimate.with_rows("by").setup.all_rows("by")
        values = estimate.with_rows("by").setup.designs.training.per_row(request.by, "by")
    else:
        frame = Frame.of(request.data)
        values = frame.aligned(request.by, "by")[~np.isnan(estimate.recipes.encode(frame).x[:, 0])]
    (rows, sample), (codes, levels) = (
        estimate.columns(request.data),
        pd.factorize(values, sort=True),
    )
    check_limit("levels", len(levels), "by", "Cut it into classes with pd.qcut.")
    chosen = {level: np.flatnonzero(codes == j) for j, level in enumerate(levels)}
    return {
        level: (rows.some(own, rows.columns), sample.take(own)) for level, own in chosen.items()
    }


def _averaged(
    estimate: Estimate,
    request: EffectRequest,
    stepped: Collection[str],
    densities: Sequence[Any],
    part: tuple[Rows, Sample] | None = None,
) -> tuple[_Averager, list[_Part]]:
    covariates = estimate.covariates(request.data)
    given, data = _held(estimate, request.which, request.at, request.data)
    if matrices := [name for name in estimate.recipes.covariates if name not in covariates]:
        raise ValueError(f"The covariate {matrices[0]!r} is a matrix. Fit with its columns.")
    root = None if densities else estimate.uncertainty(quiet=True).root
    averager = _Averager(densities or [estimate.density], root, covariates, stepped, given, request)
    if request.count:
        averager = replace(
            averager, counted=_whole_numbers(estimate.columns(request.data)[0], covariates)
        )
    if part is not None:
        numbers = [
            name for name, own in covariates.items() if own.levels is None and request.at == "mean"
        ]
        means = {n: np.average(part[0].columns[n], weights=part[1].row_weights) for n in numbers}
        return averager, [replace(averager, given=given | means)(*part)]
    if data is None:
        return averager, estimate.with_rows("Effects").setup.map_rows(averager)
    return averager, [averager(*estimate.columns(data))]


def marginal_effects(
    estimate: Estimate, request: EffectRequest, ensemble: Any = None
) -> tuple[pd.DataFrame, list[str]]:
    """The columns coef and std_err, and notes on what the effects are.

    Those of an `ensemble` have no errors; `estimate` then only describes its rows.
    """
    which, tables, flaws = request.which, {}, Counter[tuple[str, str, str]]()
    stepped, notes = ([], []) if ensemble else _gate_notes(estimate, which, request.data)
    for level, part in _subgroups(estimate, request).items():
        averager, parts = _averaged(estimate, request, stepped, [ensemble] * bool(ensemble), part)
        if not (names := list(parts[0].effects)):
            raise ValueError(
                "The model has no covariate that varies, so there is no effect to give."
            )
        slopes = [averager.joined(parts, name)[0] for name in names]
        found = [
            np.add(own, [0, np.nan]) if ensemble else _with_errors(estimate, own, which)
            for own in slopes
        ]
        flaws += sum((own.flaws for own in parts), Counter())
        tables[level] = pd.DataFrame(
            np.vstack(found), _index(estimate, names, which, len(found[0])), ["coef", "std_err"]
        )
    notes += [note.format(name=n, code=code, rows=rows) for (note, n, code), rows in flaws.items()]
    notes += [UNCURED] * (estimate.density.layout.specification.cure and which != "weights")
    if request.method != "dydx" and any(own.levels for own in averager.covariates.values()):
        scale = " in the logarithm" * request.method.startswith("ey")
        notes.append(
            f"The effect of a level is the discrete change{scale} from the reference level."
        )
    if averager.counted:
        notes.append(
            f"For {', '.join(averager.counted)}, the effect is half the change from one "
            "unit less to one more."
        )
    if request.by is None:
        return tables[None], notes
    return pd.concat(tables, names=[request.by if isinstance(request.by, str) else "by"]), notes


def effects_under(
    best: Estimate, request: EffectRequest, fits: Sequence[Any], densities: Sequence[Density]
) -> pd.DataFrame:
    """A row of effects for each density, on the rows of its fit."""
    if request.by is not None:
        raise ValueError("After a bootstrap, pass each subgroup as data= in place of by=.")
    stepped, tables = _gate_notes(best, request.which, request.data)[0], []
    for fit in {id(own.recipes): own for own in fits}.values():
        alike = [own for own in densities if own.recipes is fit.recipes]
        known = (
            request.at
            if isinstance(request.at, str)
            else {n: v for n, v in request.at.items() if n in fit.recipes.inputs}
        )
        averager, parts = _averaged(fit, replace(request, at=known), stepped, alike)
        found = [averager.joined(parts, name)[..., 0] for name in parts[0].effects]
        index = _index(
            fit, list(parts[0].effects), request.which, found[0].shape[1] if found else 1
        )
        tables.append(pd.DataFrame(np.hstack([np.zeros((len(alike), 0)), *found]), columns=index))
    return pd.concat(tables)


def _index(estimate: Estimate, names: list[str], which: str, count: int) -> pd.Index:
    outputs = estimate.outputs
    several = len(outputs) > 1 and which != "weights"
    levels = [pd.Index(names, name="variable")]
    if which in ("weights", "component_means"):
        levels.append(estimate.components[: count // (len(outputs) if several else 1)])
    levels += [outputs] * several
    return pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]


def held_values(estimate: Estimate, at: Mapping[str, Any], data: Any) -> dict[str, Any]:
    """Those of `at`; or else typical covariates, one trial or unit of exposure, and no offset."""
    recipes = estimate.density.recipes
    _check_values(at, recipes.inputs)
    units = {name: float(option != "offset") for option, name in recipes.columns.items()}
    return units | {n: own.typical for n, own in estimate.covariates(data).items()} | dict(at)


def along(
    estimate: Estimate, name: str, values: Any, at: Mapping[str, Any], data: Any
) -> Variations:
    """Rows in which one variable has these values, and the others are held."""
    recipes = estimate.density.recipes
    frame = Frame(pd.DataFrame(held_values(estimate, at, data) | {name: values}), made_up=True)
    rows = recipes.frame(frame).take(recipes.covariates, np.ones(len(frame), dtype=bool))
    return Variations(recipes, rows, recipes.encode(frame))
