"""The variance of the complete-data score given the responses, for Louis' identity.

Given the responses, the states are still a Markov chain, and the score is a sum over its moves.
One forward recursion carries the expected score so far in each state, and meets it with each new
step's. A lane starts that recursion from zero. It also carries the state in which its stretch was
entered, as so many further columns, through which the earlier lanes' scores are added at the end.
"""

import numpy as np

from ..._kernels.compiling import helper, inlined
from ..._kernels.lanes import LANES, Lanes, load, repeat, store, total
from ..._likelihood.buffers import Workspace
from .steps import DESIGN, STARTS, WEIGHT

WEIGHTED_PAIRS, _PRODUCTS, _UPDATED = range(3)  # rows of Series.scratch
_TINY = 1e-300


@helper
def add_scores(work: Workspace, t: int, at: int, target: np.ndarray, row: int) -> None:
    """Add to target[row] the scores of one step's moves, weighted by the WEIGHTED_PAIRS."""
    series = work.series
    shape = work.shape
    count = shape.count
    scratch = series.scratch
    columns = series.steps.shape[1] - DESIGN
    for k in range(shape.k):
        entering = repeat(0.0)
        for j in range(count):
            entering += load(scratch, WEIGHTED_PAIRS, j * count + k)
        for e in range(k * shape.width, k * shape.width + shape.experts):
            store(target, row, e, load(target, row, e) + entering * load(work.features, e, at))
    for j in range(count):
        leaving = repeat(0.0)
        for k in range(count):
            leaving += load(scratch, WEIGHTED_PAIRS, j * count + k)
        for k in range(count):
            move = load(series.moves, series.slots[t], j * count + k)
            excess = load(scratch, WEIGHTED_PAIRS, j * count + k) - leaving * move
            for c in range(series.gate_columns + columns):
                e = k * shape.width + shape.experts + c
                if c >= series.gate_columns:
                    e += j * columns
                store(target, row, e, load(target, row, e) + excess * load(series.designs, c, at))


@inlined
def settles(work: Workspace, t: int) -> bool:
    """Whether a series starts from its stationary weights in this tile."""
    return work.series.is_stationary != 0 and total(load(work.series.steps, t, STARTS)) > 0


@inlined
def settling_score(work: Workspace, at: int, move: int) -> Lanes:
    """What a stationary start adds to the score of one move's logit."""
    count = work.shape.count
    score = repeat(0.0)
    for state in range(count):
        slope = load(work.series.settling, state * count * count + move, at)
        score += load(work.shares, state, at) * slope
    return score


@helper
def start_variance(work: Workspace) -> None:
    series = work.series
    count = work.shape.count
    size = count * work.shape.width
    for k in range(count):
        for column in range(size + count):
            store(series.past_scores, column, k, repeat(1.0 if column == size + k else 0.0))
        for e in range(size):
            store(series.bridges, k, e, repeat(0.0))


@helper
def _carry(work: Workspace, column: int, t: int, at: int) -> None:
    """Take one column of the past scores through one step, and leave the WEIGHTED_PAIRS for it."""
    series = work.series
    shape = work.shape
    count = shape.count
    scratch = series.scratch
    columns = series.steps.shape[1] - DESIGN
    owner = column // shape.width
    entry = column % shape.width - shape.experts
    is_real = owner < count  # and not a mark of the state in which the lane was entered
    origin = -1  # all states, for an entry of the first row's gate
    design = entry
    if entry >= series.gate_columns:
        origin = (entry - series.gate_columns) // columns
        design = entry - origin * columns
    mean = load(series.mean_scores, at, column) if is_real else repeat(0.0)
    weight = load(series.steps, t, WEIGHT)
    for k in range(count):
        carried = repeat(0.0)
        for j in range(count):
            score = 0.0 - mean
            if is_real and entry < 0 and k == owner and k < shape.k:
                score += load(work.features, column, at)
            if is_real and entry >= 0 and (origin < 0 or origin == j):
                move = load(series.moves, series.slots[t], j * count + owner)
                score += ((1.0 if k == owner else 0.0) - move) * load(series.designs, design, at)
            pair = load(series.pairs, j * count + k, at)
            past = load(series.past_scores, column, j)
            carried += pair * (past + score)
            # Half, since the sums are added to their transpose.
            store(scratch, WEIGHTED_PAIRS, j * count + k, weight * pair * (past + 0.5 * score))
        store(scratch, _UPDATED, k, carried * load(series.per_posterior, k, at))
    is_settled = is_real and origin >= 0 and settles(work, t)
    for k in range(count):
        updated = load(scratch, _UPDATED, k)
        if is_settled:
            slope = load(series.settling, (k * count + origin) * count + owner, at)
            updated += slope * load(series.steps, t, DESIGN + design - series.gate_columns)
        store(series.past_scores, column, k, updated)


@helper
def _add_settling(work: Workspace, t: int, at: int) -> None:
    """Half the Hessian of the log likelihood of a stationary start, in the moves' parameters."""
    series = work.series
    shape = work.shape
    count = shape.count
    columns = series.steps.shape[1] - DESIGN
    scores = series.scratch
    for move in range(count * count):
        store(scores, _UPDATED, move, settling_score(work, at, move))
    for first in range(count * count):
        j, k = first // count, first % count
        for second in range(count * count):
            i, m = second // count, second % count
            mine = load(scores, _UPDATED, first)
            theirs = load(scores, _UPDATED, second)
            bend = (load(series.settling, i * count * count + first, at) - 0.5 * mine) * theirs
            if i == j:
                bend += ((0.5 if k == m else 0.0) - load(series.first_matrices, t, second)) * mine
            bend *= load(series.steps, t, WEIGHT)
            row = k * shape.width + shape.experts + j * columns
            column = m * shape.width + shape.experts + i * columns
            for a in range(columns):
                for b in range(columns):
                    z = load(series.steps, t, DESIGN + a) * load(series.steps, t, DESIGN + b)
                    work.sums.cross_products[row + a, column + b] += total(bend * z)


@helper
def add_variance(work: Workspace, start: int, stop: int) -> None:
    """For one block, once series.mean_scores has its steps' expected scores."""
    series = work.series
    count = work.shape.count
    size = count * work.shape.width
    for t in range(start, stop):
        for k in range(count):
            posterior = load(work.shares, k, t - start)
            store(series.per_posterior, k, t - start, 1.0 / (posterior + _TINY))
        if settles(work, t):
            _add_settling(work, t, t - start)
    for column in range(size + count):
        for e in range(size):
            store(series.scratch, _PRODUCTS, e, repeat(0.0))
        for t in range(start, stop):
            _carry(work, column, t, t - start)
            add_scores(work, t, t - start, series.scratch, _PRODUCTS)
        for e in range(size):
            products = load(series.scratch, _PRODUCTS, e)
            if column < size:
                work.sums.cross_products[column, e] += total(products)
            else:
                so_far = load(series.bridges, column - size, e)
                store(series.bridges, column - size, e, so_far + products)


@helper
def finish_variance(work: Workspace) -> None:
    """Add the products between lanes, and leave minus the variance in sums.cross_products."""
    series = work.series
    count = work.shape.count
    size = count * work.shape.width
    cross = work.sums.cross_products
    past = series.past_scores
    entering = series.filtered
    for column in range(size):
        for k in range(count):
            entering[0, k, 0] = 0.0
        for lane in range(LANES - 1):
            for k in range(count):
                value = past[column, k, lane]
                for j in range(count):
                    value += past[size + j, k, lane] * entering[0, j, lane]
                entering[0, k, lane + 1] = value
        for e in range(size):
            products = repeat(0.0)
            for j in range(count):
                products += load(entering, 0, j) * load(series.bridges, j, e)
            cross[column, e] += total(products)
    for a in range(size):
        for b in range(a + 1):
            cross[a, b] = -cross[a, b] - cross[b, a]
