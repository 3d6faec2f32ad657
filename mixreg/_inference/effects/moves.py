"""The errors of what describes a chain as a whole: its matrix, durations and shares."""

from dataclasses import replace

import numpy as np

from ..._membership.chain.gate import TRANSITION
from ..._membership.chain.steps import in_time_order
from ..._model.links import LOGIT
from ..._model.sample import SERIES
from ..errors.bands import ALPHAS, Band, Range
from ..fitted.chain_density import chain_of
from ..fitted.estimate import Estimate
from .averaging import Population
from .margins import Margins

_AVERAGED_ROWS = 5000  # enough for the error of a share
_STEP = 1e-3  # in standard errors


def matrix_band(estimate: Estimate) -> Band:
    """Of the average transition matrix, row after row. A saved file keeps its reaches."""
    within = Range([LOGIT])
    value = chain_of(estimate.density, "The transition matrix").mean_matrix.ravel()
    if estimate.known_move_errors is None:
        sample = estimate.with_rows("The errors of the moves").setup.sample
        rows = Population(estimate.training_rows("The errors of the moves"), sample).thinned()
        averages = Margins(rows, TRANSITION, {}, rows.sample, within)
        band = estimate.approximation(quiet=True).band(averages)
        ends = np.array([within.to_line(band.interval(alpha).T) for alpha in ALPHAS])
        with np.errstate(invalid="ignore"):
            reaches = np.abs(ends - within.to_line(band.value)).swapaxes(0, 1)
        table = np.vstack([band.error, *reaches])
        estimate.known_move_errors = table.reshape(len(table), len(estimate.components), -1)
    error, *reaches = estimate.known_move_errors.reshape(-1, len(value))
    return Band(value, error, within, reaches=np.reshape(reaches, (2, len(ALPHAS), -1)))


def durations(matrix: np.ndarray) -> np.ndarray:
    """The expected stay in each state. The chance of leaving is summed, which keeps its digits."""
    with np.errstate(divide="ignore"):
        return 1 / (matrix * (1 - np.eye(len(matrix)))).sum(axis=1)


def duration_table(estimate: Estimate, alpha: float) -> np.ndarray:
    """(states, 4): each one's duration, its error and its interval."""
    band = matrix_band(estimate)
    count = len(estimate.components)
    stays = slice(None, None, count + 1)
    lengths = durations(band.value.reshape(count, count))
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = 1 / (1 - band.interval(alpha)[stays])
        return np.column_stack([lengths, band.error[stays] * lengths**2, ends])


def chain_share_errors(estimate: Estimate) -> np.ndarray:
    """Those of the states' mean weights before any response is seen, and of the series drawn."""
    density = chain_of(estimate.density, "The shares")
    sample = estimate.with_rows("The shares").setup.sample
    rows = sample.take(in_time_order(sample)[0][:_AVERAGED_ROWS])
    rows = replace(rows, y=rows.y[:, :0])

    def weights(shift: np.ndarray | float) -> np.ndarray:
        moved = density.at(density.parameters.flat() + _STEP * shift)
        return np.exp(moved.parameters.logits(moved.filtered(rows))) * rows.counts

    here = weights(0.0)
    root = estimate.uncertainty(quiet=True).root
    slopes = np.array([(weights(direction) - here).sum(axis=1) for direction in root.T]) / _STEP
    deviations = here - np.outer(here.sum(axis=1), rows.counts / rows.counts.sum())
    of_series = np.array([np.bincount(rows.columns[SERIES], each) for each in deviations])
    drawn = (of_series**2).sum(axis=1) * len(rows) / len(sample)
    return np.sqrt((slopes**2).sum(axis=0) + drawn) / rows.counts.sum()
