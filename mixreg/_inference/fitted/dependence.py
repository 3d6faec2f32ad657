"""Cautions for rows that are not independent: along time, or within groups."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..._families import allows
from ..._fitting.search.concluding import Fit
from ..._formula.encoding.timeline import is_dated
from ..._membership.chain.gate import TRANSITION
from ..._membership.chain.steps import in_time_order
from ..._mixtures.mixtures import Mixtures
from ..._observation.residuals import randomised_tails
from ..._rows.setup import Setup
from ..._support.notes import Kind, Note

_CLEAR = 3.5  # standard errors from zero: independent rows give so much in one sample of 4,000
_MATERIAL = 0.1  # a smaller correlation changes errors by a tenth or less, in a series


def _ranked(residuals: np.ndarray) -> np.ndarray:
    """Ranks with mean zero and variance one, so that no law and no outlier matters. A gap is 0."""
    ranks = pd.Series(residuals).rank()
    return np.nan_to_num(((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy())


def _in_time_order(setup: Setup) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows along time, and which of them follow the one before; None if there is no time."""
    sample = setup.sample
    if columns := setup.designs.training.time_columns:
        order, gaps = in_time_order(replace(sample, columns=columns))
        return order, gaps[1:] == 1
    if is_dated(sample.index) and sample.index.is_unique:
        return sample.index.argsort(), np.ones(len(sample) - 1, dtype=bool)
    return None


def _one_step_ranks(setup: Setup, fit: Fit) -> np.ndarray:
    """Of each first response in its law given the earlier rows, which makes them independent."""
    sample, family = setup.sample, setup.family
    log_weights = family.mix(fit.parameters, sample).log_weights
    mixtures = Mixtures(log_weights, family.all_laws(fit.parameters, sample))
    first = replace(sample, y=sample.y[:, :1])
    shares = np.random.default_rng(0).random(len(sample))
    below, _ = randomised_tails(
        mixtures.predictive().marginal(0), family.observation, first, shares
    )
    return _ranked(below)


def _along_time(setup: Setup, fit: Fit) -> list[Note]:
    if (found := _in_time_order(setup)) is None or not found[1].any():
        return []
    order, follows = found
    sample, family = setup.sample, setup.family
    is_chain = setup.specification.membership.follows_time
    if is_chain:
        residuals = _one_step_ranks(setup, fit)[order]
    else:
        centres = family.mixtures(fit.parameters, sample).predictive().marginal(0).centre()
        residuals = _ranked(sample.y[:, 0] - centres)[order]
    correlation = np.mean((residuals[1:] * residuals[:-1])[follows])
    if abs(correlation) < max(_MATERIAL, _CLEAR / np.sqrt(follows.sum())):
        return []
    rows = "rows that are independent given their states" if is_chain else "independent rows"
    finding = (
        f"The residuals are serially correlated ({correlation:.2f} from one row to the next). The "
        f"errors and criteria suppose {rows}, so they "
        "cannot be trusted."
    )
    remedies = "add earlier responses to the formula with lag(...), or model the changes."
    advice = remedies.capitalize()
    if not is_chain and allows(setup.specification, TRANSITION):
        advice = f"For regimes that last, pass transition='~ 1'. Or else {remedies}"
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
