"""An outcome, or covariates of membership, from a frame that the fit has not seen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._families import ModelOptions, family_of, response_families, takes
from ..._formula.language.syntax import Formulas, one_sided
from ..._formula.tables.frame import Frame
from ..._formula.training.designs import Designs
from ..._formula.training.options import RowOptions
from ..._formula.training.training import Training
from ..._model.conditioning import Bases, triangular_factor
from ..._model.sample import Sample
from ..._rows.setup import Setup
from ..._support.caller import warn
from ..._support.checks import listed, one_of
from ..._support.notes import Kind, Note, ranked, remark
from ..._support.types import Data
from ...exceptions import DataError, DataWarning
from ..errors.bands import Band, Range
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .three_step import METHODS, LastStep, Outcome, solved
from .units import TrainingUnits

_STEP = 1e-5  # in conditioned units
_LOADING = 1e-2  # of a direction that nothing fixes: a value that moves more has no error
_LOW_ENTROPY = 0.5  # under it, the corrections lose their accuracy


@dataclass(frozen=True)
class Relation:
    """Estimates with their covariance. `equal` has the contrasts that `test_equal` tests."""

    title: str
    about: Mapping[str, str]
    values: pd.Series
    covariance: np.ndarray
    equal: Mapping[str, np.ndarray]  # by term
    notes: list[Note]
    nobs: int
    n_dropped: int
    ratio: str = ""  # what the exponential of a value is, if anything
    range: Range = Range()

    def band(self) -> Band:
        return Band(self.values.to_numpy(), np.sqrt(np.diag(self.covariance)), self.range)


def _check_same_rows(table: pd.DataFrame, training: Training) -> None:
    """A frame that was sorted and numbered anew has the fit's labels on other rows."""
    for name, column in training.rows.columns.items():
        if (
            name in table
            and column.ndim == 1
            and column.dtype.kind == "f" == table[name].dtype.kind
        ):
            ours = column.to_numpy()
            theirs = table[name].to_numpy(float)
            if not np.allclose(ours, theirs, equal_nan=True) and np.allclose(
                np.sort(ours), np.sort(theirs), equal_nan=True
            ):
                raise DataError(
                    f"data has the fit's row labels, but its values of {name!r} in another order. "
                    "Keep the index when you sort or merge."
                )


def _matched(units: TrainingUnits, data: Data | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of the data that belong to the fit, and the unit of each."""
    table = Frame.of(data).table
    sample = units.sample
    training = units.source.setup.designs.training
    column = units.estimate.recipes.group_column
    labels = sample.group_labels
    if labels is not None and column is not None and column in (*table, table.index.name):
        of_rows = labels.get_indexer(table.get(column, table.index))
        if len(np.unique(of_rows[of_rows >= 0])) == len(labels):
            return table[of_rows >= 0], of_rows[of_rows >= 0]
    else:
        rows = None
        if table.index.equals(training.source.index):
            rows = table[training.keep]
        elif (
            table.index.is_unique
            and sample.index.is_unique
            and sample.index.isin(table.index).all()
        ):
            rows = table.loc[sample.index]
        if rows is not None:
            _check_same_rows(rows, training)
            return rows, sample.by_row(np.arange(sample.unit_count))
    groups = f", nor all of its {len(labels)} groups in {column!r}" if labels is not None else ""
    raise DataError(
        f"data has not all of the fit's {len(sample)} rows by their index{groups}. Merge its "
        "columns into the frame of the fit, with NaN where a value is unknown."
    )


def _one_row_each(sample: Sample, codes: np.ndarray, text: str) -> tuple[Sample, np.ndarray]:
    seen, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    values = np.column_stack([sample.y, sample.x])
    if len(odd := np.flatnonzero(~np.isclose(values, values[firsts][places]).all(axis=1))):
        raise DataError(
            f"In {text}, the values vary within the group of row {listed(sample.index[odd[:1]])}. "
            "A group has one component, so give it one value, such as its last."
        )
    return sample.take(firsts), seen


def _delta(
    values_at: Callable[[np.ndarray], np.ndarray], found: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, np.ndarray]:
    point, covariance, flat = found
    slopes = np.array(
        [values_at(point + h) - values_at(point - h) for h in _STEP * np.eye(len(point))]
    ).T
    lost = np.linalg.norm(slopes @ flat, axis=1) > _LOADING * np.linalg.norm(slopes, axis=1)
    slopes = np.where(lost[:, None], np.nan, slopes / (2 * _STEP))
    return values_at(point), slopes @ covariance @ slopes.T


def _counts(
    units: TrainingUnits, seen: np.ndarray, covariance: np.ndarray
) -> tuple[list[Note], int, int]:
    copies = units.sample.unit_copies
    estimate = units.estimate
    used = round(copies[seen].sum())
    statistics = estimate.statistics
    notes = [
        remark("The errors allow for the uncertainty of the components and of the classification.")
    ]
    if dropped := round(copies.sum()) - used:
        kind = statistics.unit_name
        notes.append(
            remark(f"{dropped} {kind} with a missing value are left out of this step only.")
        )
    if np.isnan(covariance).any():
        finding = "A value without an error has run off to a boundary, or the data do not fix it."
        notes.append(Note(Kind.NO_ERROR, finding))
    if statistics.entropy < _LOW_ENTROPY:
        finding = f"With an entropy of {statistics.entropy:.2f}, the correction itself is unsteady."
        notes.append(Note(Kind.BLURRED, finding))
    if statistics.status != "ok":
        finding = f"The fit is {statistics.status}, and so nothing here can be trusted."
        notes.append(Note(Kind.DEGENERATE, finding))
    return ranked([*notes, *estimate.carried_cautions()]), used, dropped


def _units(estimate: Estimate, method: str, purpose: str) -> TrainingUnits:
    one_of(method, "method", METHODS)
    if len(estimate.components) < 2:
        raise ValueError(f"{purpose} compares components, and the fit has one. Fit at least two.")
    return TrainingUnits(estimate, purpose)


def distal(
    estimate: Estimate,
    formula: Any,
    data: Data | None,
    method: str,
    options: ModelOptions,
    scope: Mapping[str, Any],
) -> Relation:
    units = _units(estimate, method, "distal")
    table, codes = _matched(units, data)
    count = len(estimate.components)
    means_only = isinstance(formula, str) and (formula in table or "~" not in formula)
    name = (
        f"Q({formula!r})"
        if means_only and formula in table and not formula.isidentifier()
        else formula
    )
    formulas = Formulas.of(f"{name} ~ 1" if means_only else formula)
    training = Training(table, formulas.sides, scope, RowOptions())
    model = options.specification()
    designs = Designs.of_formulas(training, formulas, 1, response_families([model]))
    if len(designs.recipes.responses) > 1 or "entry" in designs.recipes.options:
        raise ValueError("distal takes one outcome at a time, without delayed entry.")
    if inside := set(designs.recipes.response.variables) & set(estimate.recipes.response.variables):
        raise DataError(f"{listed(inside)} is a response of the model. See item_table or params.")
    # Negative weights can make one component's spread negative, so under BCH they share one.
    model = Setup(
        designs,
        model.with_responses(
            covariance="tied" if method == "bch" and takes(model.family, "covariance") else "full"
        ),
    ).specification.with_gate(0)
    sample, seen = _one_row_each(designs.sample, codes[training.keep], formulas.texts["formula"])
    warn(DataWarning, *training.finish())
    family = family_of(model)
    bases = Bases.of(replace(sample, z=sample.z[:, :0]))
    conditioning = family.conditioning(sample, bases)
    layout = family.layout(count)
    z = np.linalg.solve(triangular_factor(sample.z).T, sample.z.T)[: None if method != "bch" else 0]
    step = LastStep(
        method,
        count,
        Outcome(layout, family.evaluator(sample, conditioning)),
        z,
        units.weights[seen],
    )
    density = Density(designs.recipes, layout.from_flat(np.ones(layout.dim)))
    reported = layout.free[0] >= 0
    reported[layout.means.stop :] &= model.categorical
    labels = [density.labels[j].caption for j in layout.free[0, reported]]
    terms = density.outputs if means_only else pd.Index(labels, name="term")

    def values_at(point: np.ndarray) -> np.ndarray:
        parameters = layout.to_parameters(step.theta(point), conditioning)
        if means_only:
            return family.distributions(parameters, sample.take(slice(1))).means.ravel()
        return parameters.matrix[:, reported].ravel()

    with np.errstate(all="ignore"):
        values, covariance = _delta(values_at, solved(units, step, seen))
    single = means_only and len(terms) == 1
    index = (
        estimate.components if single else pd.MultiIndex.from_product([estimate.components, terms])
    )
    unit = np.eye(len(values)).reshape(count, len(terms), -1)
    equal = {str(term): unit[1:, j] - unit[0, j] for j, term in enumerate(terms)}
    about = {"Outcome": formula, "Family": model.family, "Method": method}
    title = "Outcome by Component" if not means_only else "Mean Outcome by Component"
    ratio = "" if means_only else family.ratio
    return Relation(
        title,
        about,
        pd.Series(values, index),
        covariance,
        equal,
        *_counts(units, seen, covariance),
        ratio,
        Range(family.range_links) if means_only else Range(),
    )


def predictors(
    estimate: Estimate, formula: Any, data: Data | None, method: str, scope: Mapping[str, Any]
) -> Relation:
    units = _units(estimate, method, "predictors")
    side = one_sided(formula, "The formula of predictors")
    table, codes = _matched(units, data)
    count = len(estimate.components)
    training = Training(table, [side], scope, RowOptions())
    design, z = training.independent(*training.design(side), "The predictors")
    warn(DataWarning, *training.finish())
    sample, seen = _one_row_each(
        training.sample(z[:, :0], z, z, z[:, :0]), codes[training.keep], formula
    )
    basis = triangular_factor(sample.z)
    step = LastStep(method, count, None, np.linalg.solve(basis.T, sample.z.T), units.weights[seen])
    with np.errstate(all="ignore"):
        values, covariance = _delta(
            lambda point: np.linalg.solve(basis, step.gate(point).T).T.ravel(),
            solved(units, step, seen),
        )
    index = pd.Index(
        [f"gate[{k}].{name}" for k in range(1, count) for name in design.names], name="parameter"
    )
    unit = np.eye(len(values)).reshape(count - 1, len(design.names), -1)
    equal = {
        t: unit[:, columns].reshape(-1, len(values))
        for t, columns in design.terms.items()
        if t != "Intercept"
    }
    about = {"Gate": formula, "Reference": f"component {estimate.components[0]}", "Method": method}
    return Relation(
        "Predictors of Membership",
        about,
        pd.Series(values, index),
        covariance,
        equal,
        *_counts(units, seen, covariance),
        "odds ratio",
    )
