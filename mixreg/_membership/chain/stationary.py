"""A series' start from the stationary weights of its first matrix, and their derivatives.

States are eliminated in the way of Grassmann, Taksar and Heyman (1985). That never subtracts, so
it keeps its digits where some moves all but never happen.
"""

import numpy as np

from ..._kernels.compiling import helper
from ..._kernels.lanes import if_less, load, repeat, store
from ..._likelihood.buffers import Workspace
from .steps import STARTS

_ELIMINATED, _WEIGHTS, _VALUES = range(3)  # rows of Series.scratch


def stationary_weights(matrices: np.ndarray) -> np.ndarray:
    """(n, count), of matrices (n, from, to)."""
    left = matrices.copy()
    count = left.shape[1]
    for n in range(count - 1, 0, -1):
        left[:, :n, n] /= left[:, n, :n].sum(axis=1, keepdims=True)
        left[:, :n, :n] += left[:, :n, n, None] * left[:, None, n, :n]
    weights = np.ones((len(left), count))
    for n in range(1, count):
        weights[:, n] = (weights[:, :n] * left[:, :n, n]).sum(axis=1)
    return weights / weights.sum(axis=1, keepdims=True)


@helper
def _eliminate(work: Workspace, t: int) -> None:
    """As `stationary_weights`, in tile t. The diagonal receives the chances of leaving."""
    scratch = work.series.scratch
    count = work.shape.count
    for entry in range(count * count):
        store(scratch, _ELIMINATED, entry, load(work.series.first_matrices, t, entry))
    for n in range(count - 1, 0, -1):
        leaving = repeat(0.0)
        for j in range(n):
            leaving += load(scratch, _ELIMINATED, n * count + j)
        store(scratch, _ELIMINATED, n * count + n, leaving)
        for i in range(n):
            visits = load(scratch, _ELIMINATED, i * count + n) / leaving
            store(scratch, _ELIMINATED, i * count + n, visits)
            for j in range(n):
                through = visits * load(scratch, _ELIMINATED, n * count + j)
                direct = load(scratch, _ELIMINATED, i * count + j)
                store(scratch, _ELIMINATED, i * count + j, direct + through)
    mass = repeat(0.0)
    for n in range(count):
        weight = repeat(0.0 if n else 1.0)
        for i in range(n):
            weight += load(scratch, _WEIGHTS, i) * load(scratch, _ELIMINATED, i * count + n)
        store(scratch, _WEIGHTS, n, weight)
        mass += weight
    for n in range(count):
        store(scratch, _WEIGHTS, n, load(scratch, _WEIGHTS, n) / mass)


@helper
def start_from_stationary(work: Workspace, t: int) -> None:
    """In the lanes where a series starts."""
    series = work.series
    count = work.shape.count
    slot = series.slots[t]
    for entry in range(count * count):
        store(series.first_matrices, t, entry, load(series.moves, slot, entry))
    _eliminate(work, t)
    starts = load(series.steps, t, STARTS)
    for entry in range(count * count):
        weight = load(series.scratch, _WEIGHTS, entry % count)
        move = load(series.moves, slot, entry)
        store(series.moves, slot, entry, if_less(0.0, starts, weight, move))


@helper
def _solve_poisson(work: Workspace, state: int) -> None:
    """From each state, the visits to `state` beyond those from the first, over its weight."""
    scratch = work.series.scratch
    count = work.shape.count
    for n in range(count):
        visit = (1.0 if n == state else 0.0) / load(scratch, _WEIGHTS, state)
        store(scratch, _VALUES, n, visit - 1.0)
    for n in range(count - 1, 0, -1):
        for i in range(n):
            through = load(scratch, _ELIMINATED, i * count + n) * load(scratch, _VALUES, n)
            store(scratch, _VALUES, i, load(scratch, _VALUES, i) + through)
    store(scratch, _VALUES, 0, repeat(0.0))
    for n in range(1, count):
        value = load(scratch, _VALUES, n)
        for j in range(n):
            value += load(scratch, _ELIMINATED, n * count + j) * load(scratch, _VALUES, j)
        store(scratch, _VALUES, n, value / load(scratch, _ELIMINATED, n * count + n))


@helper
def fill_settling(work: Workspace, t: int, at: int) -> None:
    """The slope of each log stationary weight in each move's logit; zero where no series starts."""
    series = work.series
    scratch = series.scratch
    count = work.shape.count
    _eliminate(work, t)
    starts = load(series.steps, t, STARTS)
    for state in range(count):
        _solve_poisson(work, state)
        for j in range(count):
            average = repeat(0.0)
            for k in range(count):
                average += load(work.series.first_matrices, t, j * count + k) * load(
                    scratch, _VALUES, k
                )
            for k in range(count):
                flow = load(scratch, _WEIGHTS, j) * load(
                    work.series.first_matrices, t, j * count + k
                )
                slope = if_less(0.0, starts, flow * (load(scratch, _VALUES, k) - average), 0.0)
                store(series.settling, (state * count + j) * count + k, at, slope)
