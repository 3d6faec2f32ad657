"""The kernels that run a law's tapes under one or two random effects of each group.

They follow the quadrature in NumPy step by step. One effect is two, of which the second is idle.
"""

import numpy as np

from ..._kernels.algebra import add_gram
from ..._kernels.compiling import Kernel, call, helper, inlined
from ..._kernels.lanes import Lanes, exp, if_less, load, log, repeat, sqrt, store, total
from ..._kernels.special import magnitude
from ..buffers import BLOCK, PRODUCTS, SCORES, Workspace
from . import kernels
from .kernels import (
    COMPONENT,
    NODE,
    ROW,
    add_products,
    first_weight,
    keep_rates,
    output,
    repeats_of,
    tape_for,
)
from .program import GUESS, MODE, VALUE

MOST_EFFECTS = 2
MOST_NODES = 400  # in all; a block of tiles keeps them for each component
MODE_STEPS, MODE_TOLERANCE = 40, 1e-5  # the nodes need a mode only roughly
LONGEST_STEP = 3.0  # of a mode, in the effects' standard deviations
FAR_OFF = 50.0  # a log density so low in each row means that a group's effects are far from zero
GUESS_RIDGE = 1e-4
LEAST_BEND = 0.5  # heavy tails make a log density convex

Point = tuple[Lanes, Lanes]
Symmetric = tuple[Lanes, Lanes, Lanes]  # the entries (0, 0), (1, 0) and (1, 1)

_SUMS = 6  # the outputs of MODE and GUESS
_SHARE = 2  # in program.points, after a node's two coordinates


@inlined
def _first_point(work: Workspace, k: int, unit: int) -> int:
    """Where program.points has the nodes of component k, for this tile of the block at hand."""
    return (k * BLOCK + unit) * len(work.program.nodes)


@inlined
def _place(work: Workspace, point: Point) -> None:
    store(work.program.registers, 0, 0, point[0])
    store(work.program.registers, 0, 1, point[1])


@helper
def _sum_outputs(work: Workspace, tape: int, k: int, t: int) -> None:
    """Over each unit's rows, into the last tile of the first row features."""
    sums = work.row_features
    for i in range(_SUMS):
        store(sums, i, BLOCK, repeat(0.0))
    call(work.kernels.terms, work, tape, COMPONENT, k, 0)
    for s in range(work.table.first_slice[t], work.table.first_slice[t + 1]):
        call(work.kernels.terms, work, tape, ROW, k, s)
        call(work.kernels.terms, work, tape, NODE, k, s)
        for i in range(_SUMS):
            term = repeats_of(work, s) * output(work, tape, i)
            store(sums, i, BLOCK, load(sums, i, BLOCK) + term)


@inlined
def _summed(work: Workspace, ridge: float) -> tuple[Lanes, Point, Symmetric]:
    sums = work.row_features
    slopes = load(sums, 1, BLOCK), load(sums, 2, BLOCK)
    bends = load(sums, 3, BLOCK) + ridge, load(sums, 4, BLOCK), load(sums, 5, BLOCK) + ridge
    return load(sums, 0, BLOCK), slopes, bends


@inlined
def _solved(matrix: Symmetric, side: Point) -> Point:
    inverse = 1.0 / (matrix[0] * matrix[2] - matrix[1] * matrix[1])
    return (
        (matrix[2] * side[0] - matrix[1] * side[1]) * inverse,
        (matrix[0] * side[1] - matrix[1] * side[0]) * inverse,
    )


@inlined
def _made_positive(bends: Symmetric) -> Symmetric:
    half_gap = 0.5 * (bends[0] - bends[2])
    largest = 0.5 * (bends[0] + bends[2]) + sqrt(half_gap * half_gap + bends[1] * bends[1])
    least = (bends[0] * bends[2] - bends[1] * bends[1]) / largest
    least = if_less(LEAST_BEND, largest, least, bends[0] + bends[2] - largest)
    lift = if_less(least, LEAST_BEND, LEAST_BEND - least, 0.0)
    return bends[0] + lift, bends[1], bends[2] + lift


@inlined
def _shortened(step: Lanes) -> Lanes:
    """NaN gives no step."""
    longest = if_less(step, 0.0, -LONGEST_STEP, if_less(0.0, step, LONGEST_STEP, 0.0))
    return if_less(magnitude(step), LONGEST_STEP, step, longest)


@inlined
def _chosen(truth: Lanes, then: Point, otherwise: Point) -> Point:
    return if_less(0.0, truth, then[0], otherwise[0]), if_less(0.0, truth, then[1], otherwise[1])


@inlined
def _modes(work: Workspace, k: int, t: int) -> tuple[Point, Symmetric]:
    """With the curvature there. By Newton's method, with halving."""
    zero = repeat(0.0)
    mode = step = zero, zero
    best = repeat(-np.inf)
    curvature = zero + 1.0, zero, zero + 1.0
    for done in range(MODE_STEPS):
        trial = mode[0] + step[0], mode[1] + step[1]
        _place(work, trial)
        _sum_outputs(work, MODE, k, t)
        height, slopes, bends = _summed(work, 1.0)
        height -= 0.5 * (trial[0] * trial[0] + trial[1] * trial[1])
        bends = _made_positive(bends)
        newton = _solved(bends, (slopes[0] - trial[0], slopes[1] - trial[1]))
        slack = MODE_TOLERANCE**2 * (1.0 + magnitude(height))
        better = if_less(best - slack, height, 1.0, 0.0)
        mode = _chosen(better, trial, mode)
        best = if_less(0.0, better, height, best)
        upper = _chosen(better, (bends[0], bends[1]), (curvature[0], curvature[1]))
        curvature = upper[0], upper[1], if_less(0.0, better, bends[2], curvature[2])
        newton = _shortened(newton[0]), _shortened(newton[1])
        step = _chosen(better, newton, (0.5 * step[0], 0.5 * step[1]))
        if done == 0:
            rows = zero
            for s in range(work.table.first_slice[t], work.table.first_slice[t + 1]):
                rows += repeats_of(work, s)
            lost = if_less(height, -FAR_OFF * rows, 1.0, 0.0)
            if total(lost) > 0.0:  # down a steep tail, Newton's method would take too many steps
                _sum_outputs(work, GUESS, k, t)
                _, slopes, bends = _summed(work, GUESS_RIDGE)
                step = _chosen(lost, _solved(bends, slopes), step)
                best = if_less(0.0, lost, -np.inf, best)
        size = magnitude(step[0]) + magnitude(step[1])
        if total(if_less(MODE_TOLERANCE, size, 1.0, 0.0)) == 0.0:
            break
    return (mode[0] + step[0], mode[1] + step[1]), curvature


@Kernel
def integral(work: Workspace, k: int, t: int, unit: int) -> None:
    """Leaves the units' log densities in the last tile of the first row feature.

    The nodes, and their shares of the integral, go to program.points.
    """
    nodes = work.program.nodes
    points = work.program.points
    start = _first_point(work, k, unit)
    stop = start + len(nodes)
    mode, curvature = _modes(work, k, t)
    root = sqrt(curvature[0] * curvature[2] - curvature[1] * curvature[1])
    scale = 1.0 / (root * sqrt(curvature[0] + curvature[2] + 2.0 * root))
    for q in range(len(nodes)):  # by the symmetric root of the curvature's inverse
        first = (curvature[2] + root) * nodes[q, 0] - curvature[1] * nodes[q, 1]
        second = (curvature[0] + root) * nodes[q, 1] - curvature[1] * nodes[q, 0]
        first = mode[0] + scale * first
        second = mode[1] + scale * second
        store(points, 0, start + q, first)
        store(points, 1, start + q, second)
        store(points, _SHARE, start + q, nodes[q, 2] - 0.5 * (first * first + second * second))
    call(work.kernels.terms, work, VALUE, COMPONENT, k, 0)
    for s in range(work.table.first_slice[t], work.table.first_slice[t + 1]):
        call(work.kernels.terms, work, VALUE, ROW, k, s)
        for point in range(start, stop):
            _place(work, (load(points, 0, point), load(points, 1, point)))
            call(work.kernels.terms, work, VALUE, NODE, k, s)
            logs = repeats_of(work, s) * output(work, VALUE, 0)
            store(points, _SHARE, point, load(points, _SHARE, point) + logs)
    top = repeat(-np.inf)
    for point in range(start, stop):
        top = if_less(top, load(points, _SHARE, point), load(points, _SHARE, point), top)
    mass = repeat(0.0)
    for point in range(start, stop):
        store(points, _SHARE, point, exp(load(points, _SHARE, point) - top))
        mass += load(points, _SHARE, point)
    per_mass = 1.0 / mass
    for point in range(start, stop):
        store(points, _SHARE, point, load(points, _SHARE, point) * per_mass)
    store(work.row_features, 0, BLOCK, top + log(mass / root))


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    for k in range(work.shape.k):
        for t in range(start, stop):
            call(work.kernels.integral, work, k, t, t - start)
            store(work.shares, k, t - start, load(work.row_features, 0, BLOCK))


@inlined
def _add_nodes(work: Workspace, tape: int, k: int, s: int, unit: int, at: int) -> None:
    """One slice's scores at each node, and the mean over nodes of its products' weights."""
    program = work.program
    points = program.points
    by_node = program.by_node
    row = work.row_features
    experts = work.shape.experts
    start = _first_point(work, k, unit)
    weight = load(work.scores, experts, unit) * repeats_of(work, s)
    call(work.kernels.terms, work, tape, ROW, k, s)
    keep_rates(work, tape, at)
    for position in range(first_weight(work), program.counts[tape]):
        store(row, position, at, repeat(0.0))
    for q in range(len(program.nodes)):
        _place(work, (load(points, 0, start + q), load(points, 1, start + q)))
        call(work.kernels.terms, work, tape, NODE, k, s)
        for e in range(experts):
            score = repeats_of(work, s) * output(work, tape, 1 + e)
            store(by_node, e, q, load(by_node, e, q) + score)
        share = weight * load(points, _SHARE, start + q)
        for position in range(first_weight(work), program.counts[tape]):
            store(row, position, at, load(row, position, at) + share * output(work, tape, position))


@inlined
def _average_scores(work: Workspace, k: int, unit: int, level: int) -> None:
    """By Louis' identity, their variance over the nodes comes off the information."""
    points = work.program.points
    by_node = work.program.by_node
    experts = work.shape.experts
    count = len(work.program.nodes)
    start = _first_point(work, k, unit)
    for e in range(experts if level & SCORES else 0):
        mean = repeat(0.0)
        for q in range(count):
            mean += load(points, _SHARE, start + q) * load(by_node, e, q)
        store(work.scores, e, unit, mean)
        for q in range(count):
            store(by_node, e, q, load(by_node, e, q) - mean)
    if level & PRODUCTS:
        for q in range(count):
            weight = load(work.scores, experts, unit) * load(points, _SHARE, start + q)
            store(by_node, experts, q, 0.0 - weight)
        add_gram(work.sums.curvature[k], by_node, work.in_order, experts, count, experts)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    first_slice = work.table.first_slice
    experts = work.shape.experts
    tape = tape_for(level)
    count = repeat(0.0)
    at = 0
    for t in range(start, stop):
        if work.labels.shape[0]:  # no E-step has placed the nodes
            call(work.kernels.integral, work, k, t, t - start)
        for e in range(experts):
            for q in range(len(work.program.nodes)):
                store(work.program.by_node, e, q, repeat(0.0))
        call(work.kernels.terms, work, tape, COMPONENT, k, 0)
        for s in range(first_slice[t], first_slice[t + 1]):
            count += load(work.scores, experts, t - start) * repeats_of(work, s)
            _add_nodes(work, tape, k, s, t - start, at)
            at += 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                add_products(work, k, at, level)
                at = 0
        _average_scores(work, k, t - start, level)
    return total(count)


KERNELS = kernels.KERNELS | {
    kernel.function.__name__: kernel for kernel in (integral, log_density, accumulate)
}
