"""Effects with their intervals, and the notes that a reader of them needs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._support.notes import Kind, Note, remark
from ..errors.bands import Band
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from ..fitted.statistics import UNCURED
from .averaging import (
    along,
    check_values,
)
from .choice import of_rivals
from .contrasts import Contrast, InEachRow
from .effects import STATED_CHANGE, VERTICAL, EffectRequest, Effects, stepped_variables

_NOT_FINITE = Note(
    Kind.MOMENT,
    "An effect is blank where the prediction is not finite: a mean or a variance may be infinite, "
    "and a negative prediction has no logarithm.",
)


def _gate_notes(estimate: Estimate, request: EffectRequest) -> tuple[list[str], list[Note]]:
    """The numeric variables along which the gate is a step, and what a reader must know."""
    if request.which == "component_means":
        return [], []
    if not estimate.density.parameters.holds_gate:
        return [], [remark("The effects of the coordinates leave out the jumps between cells.")]
    stepped = stepped_variables(estimate, request.data)
    covariates = estimate.covariates(request.data)
    notes = [
        remark(
            f"The gate is a step along {name}, where the prediction jumps and has no derivative. "
            f"Its effect is the change from {STATED_CHANGE * covariates[name].spread:.3g} below "
            f"each row to as far above it (within the range of {name}), per unit."
        )
        for name in stepped
    ]
    return stepped, notes


def _remarks(estimate: Estimate, effects: Effects) -> list[Note]:
    request = effects.request
    texts = [
        text.format(name=name, code=code, rows=rows)
        for (text, name, code), rows in effects.flaws.items()
    ]
    if request.method != "dydx" and any(
        covariate.levels for covariate in estimate.covariates(request.data).values()
    ):
        scale = " in the logarithm" if request.method.startswith("ey") else ""
        texts.append(
            f"The effect of a level is the discrete change{scale} from the reference level."
        )
    if effects.counted:
        texts.append(
            f"For {', '.join(effects.counted)}, the effect is half the change from one unit less "
            "to one more."
        )
    if effects.bounded:
        texts.append(
            f"At the ends of the range of {', '.join(effects.bounded)}, it is the change over one "
            "unit within the range."
        )
    if request.which == "component_means":
        texts.append(
            "Each component's effects are averaged over its own rows, weighted by the gate."
        )
    elif estimate.recipes.transition is not None and request.which != "transition":
        texts.append("Effects are on one step, given the states that the earlier rows suggest.")
    notes = [remark(text) for text in texts]
    if estimate.density.layout.specification.cure and request.which in (
        "mean",
        "var",
        "component_means",
    ):
        notes.append(UNCURED)
    return notes


class EffectTable(NamedTuple):
    index: pd.Index
    band: Band
    notes: list[Note]  # on what the effects are
    responses: Sequence[str]


def _checked(estimate: Estimate, request: EffectRequest, stepped: Collection[str]) -> Effects:
    if isinstance(request.at, Mapping):
        check_values(request.at, estimate.recipes.inputs)
    effects = Effects(estimate, request, stepped)
    if effects.index.empty:
        raise ValueError("The model has no covariate that varies, so there is no effect to give.")
    return effects


def marginal_effects(estimate: Estimate, request: EffectRequest) -> EffectTable:
    stepped, notes = _gate_notes(estimate, request)
    effects = _checked(estimate, request, stepped)

    def band_of(rival: Estimate) -> Band:
        """A variable that the rival lacks has no effect there."""
        theirs = Effects(rival, request, stepped)
        band = rival.approximation(quiet=True).band(theirs)
        places = theirs.index.get_indexer(effects.index)
        df = np.append(np.broadcast_to(band.df, len(band.value)), np.inf)[places]
        value = np.append(band.value, 0.0)[places]
        error = np.append(band.error, 1e-300)[places]
        return Band(value, error, effects.range, df)

    band = estimate.approximation(quiet=True).band(effects)
    band = band.holding(*of_rivals(estimate, request.which, band_of))
    if not np.isfinite(band.value).all() and VERTICAL not in {text for text, _, _ in effects.flaws}:
        notes.append(_NOT_FINITE)
    return EffectTable(effects.index, band, notes + _remarks(estimate, effects), estimate.responses)


def slopes_along(estimate: Estimate, name: str, grid: np.ndarray, request: EffectRequest) -> Band:
    """The derivatives at each of these values of a variable in turn, with the others held."""

    def band_of(fit: Estimate) -> Band:
        if (covariate := fit.covariates(request.data).get(name)) is None:
            zeros = np.zeros(len(grid) * len(fit.outputs))
            return Band(zeros, zeros)
        at = {held: value for held, value in request.at.items() if held in fit.recipes.inputs}
        variations = along(fit, name, grid, at, request.data)
        contrast = Contrast(variations.sample, variations.rates(name, covariate).designs, None)
        return fit.approximation(quiet=True).band(InEachRow(contrast, request.which))

    return band_of(estimate).holding(*of_rivals(estimate, request.which, band_of))


def ensemble_effects(described: Estimate, request: EffectRequest, ensemble: Any) -> EffectTable:
    """They have no errors. `described` only describes the ensemble's rows."""
    effects = _checked(described, request, ())
    (values,) = effects.exact_values([ensemble])
    return EffectTable(
        effects.index,
        Band(values, np.nan * values),
        _remarks(described, effects),
        described.responses,
    )


def effects_under(
    best: Estimate, request: EffectRequest, fits: Sequence[Any], densities: Sequence[Density]
) -> pd.DataFrame:
    """A row of effects for each density, on the rows of its fit."""
    if request.by is not None:
        raise ValueError("After a bootstrap, pass each subgroup as data= in place of by=.")
    stepped = _gate_notes(best, request)[0]
    tables = []
    for fit in {id(fit.recipes): fit for fit in fits}.values():
        effects = Effects(fit, request, stepped)
        values = effects.exact_values(
            [moved for moved in densities if moved.recipes is fit.recipes]
        )
        tables.append(pd.DataFrame(values, columns=effects.index))
    return pd.concat(tables)
