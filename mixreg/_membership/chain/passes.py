"""A chain's pass over the data. It fills the same sums as the logit's, for the same optimiser."""

from ..._kernels.compiling import Kernel, call, call_for_float, helper
from ..._kernels.lanes import load, repeat, store, total
from ..._likelihood.buffers import (
    BLOCK,
    DISTINCT_ROWS,
    LLF,
    MOMENTS,
    PRODUCTS,
    SCORES,
    Workspace,
    filled_size,
)
from .stationary import fill_settling
from .steps import DESIGN, STARTS, WEIGHT
from .sweeps import SEEN, fill_densities, fill_moves, go_backward, go_forward, join_lanes
from .variance import (
    WEIGHTED_PAIRS,
    add_scores,
    add_variance,
    finish_variance,
    settles,
    settling_score,
    start_variance,
)


@helper
def _add_components(work: Workspace, start: int, stop: int, level: int, keeps_scores: bool) -> None:
    """The family's sums under the posteriors. Scores that are kept go to work.features."""
    series = work.series
    shape = work.shape
    sums = work.sums
    scores = work.scores
    length = stop - start
    for k in range(shape.count):
        distinct = weighted = repeat(0.0)
        for at in range(length):
            share = load(work.shares, k, at) * load(series.states, start + at, SEEN)
            weight = share * load(series.steps, start + at, WEIGHT)
            store(scores, shape.experts, at, weight)
            weighted += weight
            rows = load(work.table.units, start + at, series.gate_columns + DISTINCT_ROWS)
            distinct += share * rows
        sums.support[k] += total(distinct)
        sums.units[k] += total(weighted)
        if k == shape.k:
            continue
        if level == SCORES and work.kernels.gradient and not keeps_scores:
            sums.rows[k] += call_for_float(work.kernels.gradient, work, k, start, stop)
            continue
        scored = shape.experts if level & SCORES else 0
        for e in range(scored):
            for at in range(length):
                store(scores, e, at, repeat(0.0))
        sums.rows[k] += call_for_float(work.kernels.accumulate, work, k, start, stop, level)
        for e in range(scored):
            gradient = repeat(0.0)
            for at in range(length):
                score = load(scores, e, at) * load(series.states, start + at, SEEN)
                gradient += score * load(scores, shape.experts, at)
                if keeps_scores:
                    store(work.features, k * shape.width + e, at, score)
            sums.gradient[k, e] += total(gradient)


@helper
def _fill_designs(work: Workspace, start: int, stop: int) -> int:
    """The gate's columns count where a series starts, and those of the moves elsewhere.

    Returns the first column that counts anywhere in the block.
    """
    series = work.series
    any_start = repeat(0.0)
    for t in range(start, stop):
        starts = load(series.steps, t, STARTS)
        any_start += starts
        for c in range(series.gate_columns):
            store(series.designs, c, t - start, starts * load(work.table.units, t, c))
        for c in range(series.steps.shape[1] - DESIGN):
            column = (1.0 - starts) * load(series.steps, t, DESIGN + c)
            store(series.designs, series.gate_columns + c, t - start, column)
    return 0 if total(any_start) else series.gate_columns


@helper
def _add_moves(work: Workspace, start: int, stop: int, level: int) -> None:
    """The gate's gradient, all of which goes to sums.posterior_gate; and its information."""
    series = work.series
    count = work.shape.count
    q = work.shape.q
    designs = series.designs
    columns = series.steps.shape[1] - DESIGN
    first_column = _fill_designs(work, start, stop)
    for j in range(count):
        for k in range(count):
            for a in range(first_column, len(designs)):
                of_moves = a >= series.gate_columns
                shift = j * columns * of_moves
                score = repeat(0.0)
                for t in range(start, stop):
                    at = t - start
                    z = load(designs, a, at) * load(series.steps, t, WEIGHT)
                    move = load(series.moves, series.slots[t], j * count + k)
                    expected = load(work.shares, count + j, at) * move
                    score += z * (load(series.pairs, j * count + k, at) - expected)
                    store(work.scores, 0, at, z * expected)
                work.sums.posterior_gate[k, shift + a] += total(score)
                first = series.gate_columns if of_moves else 0
                last = len(designs) if of_moves else series.gate_columns
                for other in range(k if level & MOMENTS else 0):
                    for b in range(first, last):
                        product = repeat(0.0)
                        for t in range(start, stop):
                            move = load(series.moves, series.slots[t], j * count + other)
                            z = load(designs, b, t - start)
                            product += load(work.scores, 0, t - start) * z * move
                        row, column = k * q + shift + a, other * q + shift + b
                        work.sums.gate_products[row, column] += total(product)


@helper
def _fill_mean_scores(work: Workspace, t: int, at: int) -> None:
    series = work.series
    for e in range(series.mean_scores.shape[1]):
        store(series.mean_scores, at, e, repeat(0.0))
    for move in range(work.shape.count**2):
        store(series.scratch, WEIGHTED_PAIRS, move, load(series.pairs, move, at))
    add_scores(work, t, at, series.mean_scores, at)


@helper
def _add_stationary_start(work: Workspace, t: int, at: int, keeps_scores: bool) -> None:
    series = work.series
    shape = work.shape
    columns = series.steps.shape[1] - DESIGN
    fill_settling(work, t, at)
    for move in range(shape.count**2):
        j, k = move // shape.count, move % shape.count
        of_logit = settling_score(work, at, move)
        for c in range(columns):
            score = of_logit * load(series.steps, t, DESIGN + c)
            weighted = score * load(series.steps, t, WEIGHT)
            work.sums.posterior_gate[k, j * columns + c] += total(weighted)
            if keeps_scores:
                e = k * shape.width + shape.experts + j * columns + c
                store(series.mean_scores, at, e, load(series.mean_scores, at, e) + score)


@Kernel
def run_pass(work: Workspace, first: int, last: int, level: int, candidate: int) -> None:
    """As the logit's, but always over all tiles. Those from first to last go to work.out.

    A step's scores there are its share of the series' score, given the whole series.
    """
    series = work.series
    shape = work.shape
    written = level == SCORES and work.out.shape[0] > 0
    keeps_scores = written or level & PRODUCTS != 0
    call(work.kernels.prepare, work)
    for i in range(filled_size(work.sums, level)):
        work.sums.everything[i] = 0.0
    fill_moves(work)
    fill_densities(work, candidate)
    join_lanes(work)
    go_backward(work)
    if level & PRODUCTS:
        start_variance(work)
    for start in range(0, len(series.steps), BLOCK):
        stop = min(start + BLOCK, len(series.steps))
        go_forward(work, start, stop, first, last)
        if level == LLF:
            continue
        _add_components(work, start, stop, level, keeps_scores)
        _add_moves(work, start, stop, level)
        for t in range(start, stop):
            if keeps_scores:
                _fill_mean_scores(work, t, t - start)
            if settles(work, t):
                _add_stationary_start(work, t, t - start, keeps_scores)
            for e in range(shape.k * shape.width if written and first <= t < last else 0):
                store(work.out, t - first, 1 + shape.k + e, load(series.mean_scores, t - start, e))
        if level & PRODUCTS:
            add_variance(work, start, stop)
    if level & PRODUCTS:
        finish_variance(work)
