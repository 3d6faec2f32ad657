"""From the sums of a pass to the gradient and the information over the free parameters.

By Louis' identity, the observed information is that of the complete data (the experts' curvature
and the gate's) less the variance of the complete-data score given the responses.
"""

import numpy as np

from ..._kernels.algebra import clear, symmetric
from ..._kernels.compiling import Kernel, call, helper, inlined, plain_int
from .buffers import MOMENTS, PRODUCTS, Workspace


@inlined
def _add(matrix: np.ndarray, i: int, j: int, value: float) -> None:
    """Add to an entry, unless i or j is negative and so stands for a fixed parameter."""
    if i >= 0 and j >= 0:
        matrix[np.uintp(i), np.uintp(j)] += value


@inlined
def _add_both(matrix: np.ndarray, i: int, j: int, value: float) -> None:
    _add(matrix, i, j, value)
    _add(matrix, j, i, value)


@Kernel
def objective(work: Workspace) -> float:
    """llf less the gate penalty. Completes sums.gradient with the gate's part."""
    shape, sums, theta, ridge = work.shape, work.sums, work.theta, work.solver.ridge
    gate, value = shape.experts, sums.llf[0]
    for k in range(shape.k):
        for c in range(shape.q):
            sums.gradient[k, gate + c] = sums.posterior_gate[k, c] - sums.prior_gate[k, c]
    for c in range(ridge.shape[0]):
        centre = 0.0
        for k in range(shape.k):
            centre += theta[k, gate + c] / shape.count
        for k in range(shape.k):
            for other in range(shape.q):
                slope = ridge[other, c] * (theta[k, gate + c] - centre)
                sums.gradient[k, gate + other] -= slope
                value -= 0.5 * slope * theta[k, gate + other]
    return value


@helper
def add_gate_information(work: Workspace, matrix: np.ndarray, skipped: int) -> None:
    """Add the gate's information to a matrix that leaves out the first `skipped` parameters."""
    shape, free, ridge, q = work.shape, work.solver.free, work.solver.ridge, work.shape.q
    for k in range(shape.count):
        mine = free[k, shape.experts :] if k < shape.k else work.solver.none_free[:q]
        for other in range(k):
            theirs = free[other, shape.experts :]
            for a in range(q):
                for b in range(q):
                    # Weights sum to one, so each pair's product also builds both diagonal blocks.
                    value = work.sums.gate_products[k * q + a, other * q + b]
                    if ridge.shape[0]:
                        value += ridge[a, b] / shape.count
                    _add(matrix, mine[a] - skipped, mine[b] - skipped, value)
                    _add(matrix, theirs[a] - skipped, theirs[b] - skipped, value)
                    _add_both(matrix, mine[a] - skipped, theirs[b] - skipped, -value)


@inlined
def _add_cross_products(work: Workspace) -> None:
    """Add the terms of Louis' identity that join two components."""
    free, information = work.solver.free, work.solver.information
    width, experts, cross = work.shape.width, work.shape.experts, work.sums.cross_products
    for k in range(work.shape.count):
        mine = free[k] if k < work.shape.k else work.solver.none_free
        for other in range(k):
            theirs = free[other]
            for a in range(np.uintp(width)):
                for b in range(np.uintp(width)):
                    value = cross[np.uintp(k * width) + a, np.uintp(other * width) + b]
                    _add_both(information, mine[a], theirs[b], value)
                    # Posteriors sum to one, so these also give a component's own gate terms.
                    if b >= experts and a >= experts:
                        _add(information, mine[a], mine[b], -value)
                        _add(information, theirs[a], theirs[b], -value)
                    elif b >= experts:
                        _add_both(information, mine[a], mine[b], -value)
                    elif a >= experts:
                        _add_both(information, theirs[a], theirs[b], -value)


@Kernel
def assemble(work: Workspace, level: int) -> None:
    """Fill the solver's gradient, and its metric and information where `level` allows.

    `objective` must have seen these sums first. Without PRODUCTS, the information is the metric.
    """
    shape, sums, solver, free = work.shape, work.sums, work.solver, work.solver.free
    gradient, metric, information = solver.gradient, solver.metric, solver.information
    for i in range(gradient.size):
        gradient[i] = 0.0
    for k in range(shape.k):
        for e in range(shape.width):
            if free[k, e] >= 0:
                gradient[free[k, e]] += sums.gradient[k, e]
    if not level & MOMENTS:
        return
    clear(metric)
    add_gate_information(work, metric, plain_int(0))
    for i in range(np.uintp(gradient.size)):
        for j in range(np.uintp(gradient.size)):
            information[i, j] = metric[i, j]
    for k in range(shape.k):
        clear(solver.own_metric)
        clear(solver.own_information)
        call(work.kernels.information, work, k, level & PRODUCTS)
        first = k * shape.width
        for a in range(shape.experts):
            for b in range(shape.experts):
                value = symmetric(solver.own_metric, a, b)
                _add(metric, free[k, a], free[k, b], value)
                if level & PRODUCTS:
                    value = symmetric(solver.own_information, a, b)
                    value += symmetric(sums.cross_products, first + a, first + b)
                    value -= symmetric(sums.own_products[k], a, b)
                _add(information, free[k, a], free[k, b], value)
    if level & PRODUCTS:
        _add_cross_products(work)
