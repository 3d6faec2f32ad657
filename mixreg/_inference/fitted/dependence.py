"""Cautions for rows that are not independent: along a dated index, or within groups."""

import numpy as np
import pandas as pd

from ..._families import allows
from ..._fitting.search.concluding import Fit
from ..._rows.setup import Setup
from ..._support.notes import Kind, Note

_CLEAR = 3.5  # standard errors from zero: independent rows give so much in one sample of 4,000
_MATERIAL = 0.1  # a smaller correlation changes errors by a tenth or less, in a series


def _ranked(residuals: np.ndarray) -> np.ndarray:
    """Ranks with mean zero and variance one, so that no law and no outlier matters. A gap is 0."""
    ranks = pd.Series(residuals).rank()
    return np.nan_to_num(((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy())


def _along_time(setup: Setup, fit: Fit) -> list[Note]:
    sample = setup.sample
    if (
        not isinstance(sample.index, pd.DatetimeIndex | pd.PeriodIndex)
        or not sample.index.is_unique
    ):
        return []
    centres = setup.family.mixtures(fit.parameters, sample).predictive().marginal(0).centre()
    residuals = _ranked(sample.y[:, 0] - centres)[sample.index.argsort()]
    correlation = np.mean(residuals[1:] * residuals[:-1])
    if abs(correlation) < max(_MATERIAL, _CLEAR / np.sqrt(len(residuals))):
        return []
    finding = (
        f"The residuals are serially correlated along the dated index ({correlation:.2f} from one "
        "row to the next). The errors and criteria suppose independent rows, so they cannot be "
        "trusted."
    )
    advice = "Add the previous response to the formula, or model the changes."
    return [Note(Kind.DEPENDENT_ROWS, finding, advice)]


def _within_units(setup: Setup, fit: Fit) -> list[Note]:
    sample = setup.sample
    model = setup.specification
    if (
        len(fit.theta) == 1
        or model.m
        or model.observation.joins_rows
        or not allows(model, "random")
    ):
        return []
    mixtures = setup.family.mixtures(fit.parameters, sample)
    components = sample.by_row(setup.family.mix(fit.parameters, sample).posteriors.argmax(axis=0))
    residuals = np.zeros(len(sample))
    means = mixtures.means[..., 0]
    for k in range(len(fit.theta)):
        rows = components == k
        residuals[rows] = _ranked(sample.y[rows, 0] - means[k, rows])
    sizes = np.bincount(sample.unit_of_row)
    pairs = (sizes * (sizes - 1)).sum()
    products = (np.bincount(sample.unit_of_row, residuals) ** 2).sum() - residuals @ residuals
    if not products > max(_MATERIAL * pairs, _CLEAR * np.sqrt(2 * pairs)):
        return []
    finding = (
        f"Within a component, the residuals of a group are correlated ({products / pairs:.2f}). "
        "The components need not be classes: they may only stand for levels that differ from "
        "group to group."
    )
    return [Note(Kind.DEPENDENT_ROWS, finding, "Compare random='~ 1'.")]


def dependence_notes(setup: Setup, fit: Fit) -> list[Note]:
    with np.errstate(all="ignore"):
        return _along_time(setup, fit) if setup.sample.rows_are_units else _within_units(setup, fit)
