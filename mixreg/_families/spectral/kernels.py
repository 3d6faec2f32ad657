"""The density, scores and information of a Gaussian law in its own axes.

With y = D'r the residual along the axes and w their precisions, the log density is linear in
y'Wy. An angle turns D at the rate D S for a skew matrix S, and so moves y at the rate -S y.
"""

import math

import numpy as np

from ..._kernels.algebra import add_gram, symmetric
from ..._kernels.compiling import Kernel, helper, inlined
from ..._kernels.lanes import Lanes, load, repeat, store, total
from ..._kernels.special import LOG_ROOT_2PI
from ..._likelihood.buffers import BLOCK, MOMENTS, SCORES, Workspace

# The order of the blocks, for Shape.starts.
MEAN, VOLUME, SHAPE, ANGLES = range(4)

# A component's constants are p by p matrices: D; a first row of precisions; residual products along
# the axes; a spare; and for each angle, S and then S times those products.
AXES, PRECISIONS, PRODUCTS, SPARE, _TURNS = range(5)


def matrix_count(p: int) -> int:
    return _TURNS + p * (p - 1)


@inlined
def at(work: Workspace, matrix: int, i: int, j: int) -> int:
    """An entry's place among a component's constants."""
    return (matrix * work.shape.p + i) * work.shape.p + j


@helper
def rotate(
    constants: np.ndarray, first: int, second: int, stride: int, count: int, angle: float
) -> None:
    """Turn two rows or columns, which start at these places, towards each other."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    for step in range(0, count * stride, stride):
        a = constants[first + step]
        b = constants[second + step]
        constants[first + step], constants[second + step] = cos * a + sin * b, cos * b - sin * a


@inlined
def loading(work: Workspace, entry: int, j: int) -> float:
    """How the log scale along axis j moves with the volume (entry 0), or an entry of the shape."""
    return 1.0 if entry == 0 or entry == j + 1 else -1.0 if j + 1 == work.shape.p else 0.0


@helper
def set_axes(work: Workspace, k: int) -> None:
    """Fill D, the precisions and each S from work.theta."""
    p = work.shape.p
    starts = work.shape.starts
    constants = work.constants[k]
    theta = work.theta[k]
    for i in range(p):
        log_scale = 0.0
        for j in range(p):
            constants[at(work, AXES, i, j)] = i == j
            log_scale += loading(work, j, i) * theta[starts[VOLUME] + j]
        constants[at(work, PRECISIONS, 0, i)] = math.exp(-2.0 * log_scale)
    angle = work.shape.experts - starts[ANGLES]
    for i in range(p - 2 if angle else -1, -1, -1):  # D grows from its last factor
        for j in range(p - 1, i, -1):
            angle -= 1
            row_i = at(work, AXES, i, 0)
            row_j = at(work, AXES, j, 0)
            for a in range(p):
                for b in range(p):
                    turn = (
                        constants[row_j + a] * constants[row_i + b]
                        - constants[row_i + a] * constants[row_j + b]
                    )
                    constants[at(work, _TURNS + 2 * angle, a, b)] = turn
            rotate(constants, row_i, row_j, 1, p, -theta[starts[ANGLES] + angle])


@Kernel
def prepare(work: Workspace) -> None:
    for k in range(work.shape.k):
        set_axes(work, k)


@inlined
def _distance(work: Workspace, s: int, k: int, slot: int) -> Lanes:
    """Leaves in row_features[:, slot], behind x: the residuals, room for a weight, y and Wy."""
    d = work.shape.d
    p = work.shape.p
    rows = work.table.rows
    row = work.row_features
    constants = work.constants[k]
    for j in range(p):
        residual = load(rows, s, d + j)
        for c in range(d):
            residual -= work.theta[k, j * d + c] * load(rows, s, c)
        store(row, d + j, slot, residual)
    distance = repeat(0.0)
    for j in range(p):
        along = repeat(0.0)
        for i in range(p):
            along += constants[at(work, AXES, i, j)] * load(row, d + i, slot)
        weighted = along * constants[at(work, PRECISIONS, 0, j)]
        store(row, d + p + 1 + j, slot, along)
        store(row, d + 2 * p + 1 + j, slot, weighted)
        distance += along * weighted
    return distance


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    rows = work.table.rows
    first_slice = work.table.first_slice
    for k in range(work.shape.k):
        normaliser = -work.shape.p * (LOG_ROOT_2PI + work.theta[k, work.shape.starts[VOLUME]])
        for t in range(start, stop):
            joint = repeat(0.0)
            for s in range(first_slice[t], first_slice[t + 1]):
                density = normaliser - 0.5 * _distance(work, s, k, 0)
                joint += load(rows, s, rows.shape[1] - 1) * density
            store(work.shares, k, t - start, joint)


@inlined
def _add_scores(work: Workspace, s: int, k: int, slot: int, unit: int) -> None:
    d = work.shape.d
    p = work.shape.p
    starts = work.shape.starts
    rows = work.table.rows
    row = work.row_features
    scores = work.scores
    constants = work.constants[k]
    along = d + p + 1
    weighted = d + 2 * p + 1
    repeats = load(rows, s, rows.shape[1] - 1)
    for i in range(p):
        pull = stretch = repeat(0.0)
        for j in range(p):
            pull += constants[at(work, AXES, i, j)] * load(row, weighted + j, slot)
            stretch += loading(work, i, j) * (
                load(row, weighted + j, slot) * load(row, along + j, slot) - 1.0
            )
        for c in range(d):
            store(
                scores,
                i * d + c,
                unit,
                load(scores, i * d + c, unit) + repeats * pull * load(rows, s, c),
            )
        store(
            scores,
            starts[VOLUME] + i,
            unit,
            load(scores, starts[VOLUME] + i, unit) + repeats * stretch,
        )
    for e in range(starts[ANGLES], work.shape.experts):
        score = repeat(0.0)
        for i in range(p):
            for j in range(p):
                turn = constants[at(work, _TURNS + 2 * (e - starts[ANGLES]), i, j)]
                score += turn * load(row, weighted + i, slot) * load(row, along + j, slot)
        store(scores, e, unit, load(scores, e, unit) + repeats * score)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    d = work.shape.d
    p = work.shape.p
    rows = work.table.rows
    first_slice = work.table.first_slice
    row = work.row_features
    count = repeat(0.0)
    slot = 0
    for t in range(start, stop):
        for s in range(first_slice[t], first_slice[t + 1]):
            _distance(work, s, k, slot)
            store(
                row,
                d + p,
                slot,
                load(work.scores, work.shape.experts, t - start) * load(rows, s, rows.shape[1] - 1),
            )
            count += load(row, d + p, slot)
            for c in range(d):
                store(row, c, slot, load(rows, s, c))
            if level & SCORES:
                _add_scores(work, s, k, slot, t - start)
            slot += 1
            if slot == BLOCK or s + 1 == first_slice[stop]:
                if level & MOMENTS:
                    add_gram(work.sums.moments[k], row, work.in_order, d + p, slot, d + p)
                slot = 0
    return total(count)


@helper
def along_axes(work: Workspace, k: int, products: np.ndarray, first: int) -> None:
    """Turn the residual products, whose lower triangle starts at [first, first], into PRODUCTS."""
    p = work.shape.p
    constants = work.constants[k]
    for i in range(p):
        for j in range(p):
            value = 0.0
            for a in range(p):
                value += symmetric(products, first + i, first + a) * constants[at(work, AXES, a, j)]
            constants[at(work, SPARE, i, j)] = value
    for i in range(p):
        for j in range(p):
            value = 0.0
            for a in range(p):
                value += constants[at(work, AXES, a, i)] * constants[at(work, SPARE, a, j)]
            constants[at(work, PRODUCTS, i, j)] = value


@inlined
def _add_mean_terms(work: Workspace, k: int) -> None:
    d = work.shape.d
    p = work.shape.p
    starts = work.shape.starts
    constants = work.constants[k]
    moments = work.sums.moments[k]
    exact = work.solver.own_information
    precisions = constants[at(work, PRECISIONS, 0, 0) :]
    for c in range(d):
        with_x = constants[at(work, SPARE, 0, 0) :]  # the products of x[c] with each y
        for j in range(p):
            with_x[j] = 0.0
            for i in range(p):
                with_x[j] += constants[at(work, AXES, i, j)] * moments[d + i, c]
        for i in range(p):
            for j in range(p):
                axis = constants[at(work, AXES, i, j)]
                for other in range(i * d + c + 1):
                    value = axis * precisions[j] * constants[at(work, AXES, other // d, j)]
                    work.solver.own_metric[i * d + c, other] += value * symmetric(
                        moments, c, other % d
                    )
                for e in range(p):
                    exact[starts[VOLUME] + e, i * d + c] += (
                        2.0 * loading(work, e, j) * axis * precisions[j] * with_x[j]
                    )
                for e in range(starts[ANGLES], work.shape.experts):
                    for a in range(p):
                        turn = constants[at(work, _TURNS + 2 * (e - starts[ANGLES]), j, a)]
                        exact[e, i * d + c] += (
                            axis * turn * (precisions[j] - precisions[a]) * with_x[a]
                        )
            for other in range(i * d + c + 1):
                exact[i * d + c, other] = work.solver.own_metric[i * d + c, other]


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    set_axes(work, k)  # the pass may have run in another workspace
    along_axes(work, k, work.sums.moments[k], work.shape.d)
    _add_mean_terms(work, k)
    p = work.shape.p
    scales = work.shape.starts[VOLUME]
    angles = work.shape.starts[ANGLES]
    metric = work.solver.own_metric
    exact = work.solver.own_information
    rows = work.sums.rows[k]
    constants = work.constants[k]
    precisions = constants[at(work, PRECISIONS, 0, 0) :]
    for a in range(p):
        for b in range(a + 1):
            for j in range(p):
                both = 2.0 * loading(work, a, j) * loading(work, b, j)
                metric[scales + a, scales + b] += both * rows
                exact[scales + a, scales + b] += (
                    both * precisions[j] * constants[at(work, PRODUCTS, j, j)]
                )
    for b in range(work.shape.experts - angles):
        turn_b = _TURNS + 2 * b
        for i in range(p):
            for j in range(p):
                value = 0.0
                for inner in range(p):
                    value += (
                        constants[at(work, turn_b, i, inner)]
                        * constants[at(work, PRODUCTS, inner, j)]
                    )
                constants[at(work, turn_b + 1, i, j)] = value
            for a in range(p):
                moved = constants[at(work, turn_b + 1, i, i)]
                exact[angles + b, scales + a] += 2.0 * loading(work, a, i) * precisions[i] * moved
        for a in range(b + 1):
            for i in range(p):
                for j in range(p):
                    rate = constants[at(work, turn_b, i, j)]
                    gap = precisions[i] - precisions[j]
                    exact[angles + b, angles + a] += (
                        rate * gap * constants[at(work, _TURNS + 2 * a + 1, i, j)]
                    )
                    metric[angles + b, angles + a] += (
                        rate
                        * gap
                        * constants[at(work, _TURNS + 2 * a, i, j)]
                        * rows
                        / precisions[j]
                    )
