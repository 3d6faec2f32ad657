"""The forward and backward recursions, in every lane at once. They see only log densities.

Each lane first multiplies the matrices of its own stretch. Those products tell every lane the
probabilities with which its stretch is entered and left. All vectors are rescaled at each step.
"""

import numpy as np

from ..._kernels.compiling import call, helper, inlined
from ..._kernels.lanes import LANES, Lanes, exp, if_less, load, log, repeat, store, total
from ..._likelihood.buffers import BLOCK, FIXED_DENSITY, OTHERS_DENSITY, UNIT_WEIGHT, Workspace
from .stationary import start_from_stationary
from .steps import DESIGN, STARTS, WEIGHT

# No move is less likely than this against the likeliest. Densities that round to zero beside
# another state's then stay negligible along every path.
LEAST_LOG_ODDS = -60.0
# The columns of Series.states. Each state's scaled density follows, and then its backward term.
SEEN, LOG_SCALE, DENSITIES = range(3)


@helper
def _moves_in_tile(work: Workspace, t: int) -> None:
    """Into a series' first step, every state moves with the weights of the gate."""
    series = work.series
    shape = work.shape
    moves = series.moves
    slot = series.slots[t]
    count = shape.count
    columns = series.steps.shape[1] - DESIGN
    starts = 0.0 * load(series.steps, t, STARTS)
    if not series.is_stationary:
        starts = load(series.steps, t, STARTS)
    for j in range(count):
        first = shape.experts + series.gate_columns + j * columns
        top = repeat(-np.inf)
        for k in range(count):
            of_move = of_start = repeat(0.0)
            for c in range(columns if k < shape.k else 0):
                of_move += work.theta[k, first + c] * load(series.steps, t, DESIGN + c)
            for c in range(series.gate_columns if k < shape.k else 0):
                of_start += work.theta[k, shape.experts + c] * load(work.table.units, t, c)
            logit = if_less(0.0, starts, of_start, of_move)
            store(moves, slot, j * count + k, logit)
            top = if_less(top, logit, logit, top)
        mass = repeat(0.0)
        for k in range(j * count, (j + 1) * count):
            gap = load(moves, slot, k) - top
            odds = exp(if_less(gap, LEAST_LOG_ODDS, LEAST_LOG_ODDS, gap))
            store(moves, slot, k, odds)
            mass += odds
        per_mass = 1.0 / mass
        for k in range(j * count, (j + 1) * count):
            store(moves, slot, k, load(moves, slot, k) * per_mass)


@helper
def fill_moves(work: Workspace) -> None:
    """Once for each run of tiles that have the same covariates."""
    series = work.series
    for t in range(len(series.slots)):
        if t == 0 or series.slots[t] != series.slots[t - 1]:
            _moves_in_tile(work, t)
            if series.is_stationary and total(load(series.steps, t, STARTS)):
                start_from_stationary(work, t)


@inlined
def _log_density(work: Workspace, candidate: int, t: int, at: int, k: int) -> Lanes:
    if work.labels.shape[0]:
        gap = load(work.labels, candidate, t) - k
        return if_less(gap * gap, 0.5, 0.0, -np.inf)
    if k == work.shape.k:
        return load(work.table.fixed, t, FIXED_DENSITY)
    if work.shape.count > work.shape.k:
        return load(work.shares, k, at) + load(work.table.fixed, t, OTHERS_DENSITY)
    return load(work.shares, k, at)


@helper
def fill_densities(work: Workspace, candidate: int) -> None:
    """Over the largest in each step. A step that was not seen, or has no label, has ones."""
    series = work.series
    states = series.states
    for start in range(0, len(states), BLOCK):
        stop = min(start + BLOCK, len(states))
        if not work.labels.shape[0]:
            call(work.kernels.log_density, work, start, stop)
        for t in range(start, stop):
            weight = load(work.table.units, t, series.gate_columns + UNIT_WEIGHT)
            seen = if_less(0.0, weight, 1.0, 0.0)
            if work.labels.shape[0]:
                seen = if_less(load(work.labels, candidate, t), 0.0, 0.0, seen)
            top = repeat(-np.inf)
            for k in range(work.shape.count):
                logs = if_less(0.0, seen, _log_density(work, candidate, t, t - start, k), 0.0)
                store(states, t, DENSITIES + k, logs)
                top = if_less(top, logs, logs, top)
            for k in range(work.shape.count):
                store(states, t, DENSITIES + k, exp(load(states, t, DENSITIES + k) - top))
            store(states, t, SEEN, seen)
            store(states, t, LOG_SCALE, top)


@helper
def _multiply_stretches(work: Workspace) -> int:
    """Returns the row of series.scratch that has each lane's product."""
    series = work.series
    products = series.scratch
    count = work.shape.count
    for i in range(count):
        for k in range(count):
            store(products, 0, i * count + k, repeat(1.0 if i == k else 0.0))
    scale = repeat(1.0)
    now = 0
    for t in range(len(series.states)):
        slot = series.slots[t]
        mass = repeat(0.0)
        for k in range(count):
            density = scale * load(series.states, t, DENSITIES + k)
            for i in range(count):
                value = repeat(0.0)
                for j in range(count):
                    move = load(series.moves, slot, j * count + k)
                    value += load(products, now, i * count + j) * move
                value *= density
                store(products, 1 - now, i * count + k, value)
                mass += value
        scale = 1.0 / mass
        now = 1 - now
    return now


@helper
def join_lanes(work: Workspace) -> None:
    """Leave in series.filtered the forward terms before each stretch, and the backward after it."""
    count = work.shape.count
    products = work.series.scratch[_multiply_stretches(work)]
    ends = work.series.filtered
    for k in range(count):
        ends[0, k, 0] = ends[1, k, LANES - 1] = 1.0 / count
    for lane in range(LANES - 1):
        mirrored = LANES - 1 - lane
        forward_mass = backward_mass = 0.0
        for k in range(count):
            forward = backward = 0.0
            for j in range(count):
                forward += ends[0, j, lane] * products[j * count + k, lane]
                backward += products[k * count + j, mirrored] * ends[1, j, mirrored]
            ends[0, k, lane + 1] = forward
            ends[1, k, mirrored - 1] = backward
            forward_mass += forward
            backward_mass += backward
        for k in range(count):
            ends[0, k, lane + 1] /= forward_mass
            ends[1, k, mirrored - 1] /= backward_mass


@helper
def go_backward(work: Workspace) -> None:
    series = work.series
    states = series.states
    count = work.shape.count
    backward = DENSITIES + count
    for k in range(count):
        store(states, len(states) - 1, backward + k, load(series.filtered, 1, k))
    for t in range(len(states) - 1, 0, -1):
        mass = repeat(0.0)
        for k in range(count):
            later = load(states, t, DENSITIES + k) * load(states, t, backward + k)
            store(series.scratch, 0, k, later)
            mass += later
        scale = 1.0 / mass
        for j in range(count):
            value = repeat(0.0)
            for k in range(count):
                move = load(series.moves, series.slots[t], j * count + k)
                value += move * load(series.scratch, 0, k)
            store(states, t - 1, backward + j, scale * value)


@helper
def go_forward(work: Workspace, start: int, stop: int, first: int, last: int) -> None:
    """Through one block. Adds to llf, and writes work.out for the tiles from first to last.

    It leaves the posteriors of the moves in series.pairs; and in work.shares those of the states,
    followed by those of the states that were left.
    """
    series = work.series
    states = series.states
    filtered = series.filtered
    count = work.shape.count
    llf = repeat(0.0)
    for t in range(start, stop):
        at = t - start
        mass = whole = repeat(0.0)
        for k in range(count):
            predicted = repeat(0.0)
            for j in range(count):
                pair = load(filtered, 0, j) * load(series.moves, series.slots[t], j * count + k)
                store(series.pairs, j * count + k, at, pair)
                predicted += pair
            joint = predicted * load(states, t, DENSITIES + k)
            store(filtered, 1, k, joint)
            mass += joint
            whole += joint * load(states, t, DENSITIES + count + k)
            store(work.shares, count + k, at, repeat(0.0))
        per_mass = 1.0 / mass
        per_whole = 1.0 / whole
        for k in range(count):
            backward = load(states, t, DENSITIES + count + k) * per_whole
            store(filtered, 0, k, load(filtered, 1, k) * per_mass)
            store(work.shares, k, at, load(filtered, 1, k) * backward)
            later = backward * load(states, t, DENSITIES + k)
            for j in range(count):
                pair = load(series.pairs, j * count + k, at) * later
                store(series.pairs, j * count + k, at, pair)
                store(work.shares, count + j, at, load(work.shares, count + j, at) + pair)
        of_step = log(mass) + load(states, t, LOG_SCALE)
        llf += load(series.steps, t, WEIGHT) * of_step
        if work.out.shape[0] and first <= t < last:
            store(work.out, t - first, 0, of_step)
            for k in range(work.shape.k):
                store(work.out, t - first, 1 + k, load(work.shares, k, at))
    work.sums.llf[0] += total(llf)
