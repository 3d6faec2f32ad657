"""From the sums of a pass to the gradient and the information over the free parameters.

By Louis' identity, the observed information is that of the complete data (the experts' curvature
and the gate's) less the variance of the complete-data score given the responses.
"""

import numpy as np

from .._kernels.algebra import add_free, clear, symmetric
from .._kernels.compiling import Kernel, call, call_for_float, helper, inlined
from .buffers import CURVATURE, MOMENTS, PRODUCTS, VALUE, Workspace


@inlined
def _add_both(matrix: np.ndarray, i: int, j: int, value: float) -> None:
    add_free(matrix, i, j, value)
    add_free(matrix, j, i, value)


@inlined
def _penalise(work: Workspace, task: int) -> float:
    kernel = work.solver.penalty.kernel
    return call_for_float(kernel, work, task) if kernel else 0.0


@Kernel
def objective(work: Workspace) -> float:
    """llf less the penalty. Completes sums.gradient with the gate's part and the penalty's."""
    shape = work.shape
    sums = work.sums
    for k in range(shape.k):
        for c in range(shape.q):
            sums.gradient[k, shape.experts + c] = sums.posterior_gate[k, c] - sums.prior_gate[k, c]
    return sums.llf[0] - _penalise(work, VALUE)


@helper
def start_metric(work: Workspace) -> None:
    """Fill solver.metric with the gate's information and the penalty's curvature."""
    shape = work.shape
    free = work.solver.free
    matrix = work.solver.metric
    q = work.shape.q
    clear(matrix)
    for k in range(shape.count):
        mine = free[k, shape.experts :] if k < shape.k else work.solver.none_free[:q]
        for other in range(k):
            theirs = free[other, shape.experts :]
            for a in range(q):
                for b in range(q):
                    # Weights sum to one, so each pair's product also builds both diagonal blocks.
                    value = work.sums.gate_products[k * q + a, other * q + b]
                    add_free(matrix, mine[a], mine[b], value)
                    add_free(matrix, theirs[a], theirs[b], value)
                    _add_both(matrix, mine[a], theirs[b], -value)
    _penalise(work, CURVATURE)


@inlined
def _add_cross_products(work: Workspace) -> None:
    """Add the terms of Louis' identity that join two components."""
    free = work.solver.free
    information = work.solver.information
    width = work.shape.width
    experts = work.shape.experts
    cross = work.sums.cross_products
    for k in range(work.shape.count):
        mine = free[k] if k < work.shape.k else work.solver.none_free
        for other in range(k):
            theirs = free[other]
            for a in range(width):
                for b in range(width):
                    value = cross[k * width + a, other * width + b]
                    _add_both(information, mine[a], theirs[b], value)
                    # Posteriors sum to one, so these also give a component's own gate terms.
                    if b >= experts and a >= experts:
                        add_free(information, mine[a], mine[b], -value)
                        add_free(information, theirs[b], theirs[a], -value)
                    elif b >= experts:
                        _add_both(information, mine[a], mine[b], -value)
                    elif a >= experts:
                        _add_both(information, theirs[a], theirs[b], -value)


@Kernel
def assemble(work: Workspace, level: int) -> None:
    """Fill the solver's gradient, and its metric and information where `level` allows.

    `objective` must have seen these sums first. Without PRODUCTS, the information is the metric.
    """
    shape = work.shape
    sums = work.sums
    solver = work.solver
    free = work.solver.free
    gradient = solver.gradient
    metric = solver.metric
    information = solver.information
    for i in range(gradient.size):
        gradient[i] = 0.0
    for k in range(shape.k):
        for e in range(shape.width):
            if free[k, e] >= 0:
                gradient[free[k, e]] += sums.gradient[k, e]
    if not level & MOMENTS:
        return
    start_metric(work)
    for i in range(gradient.size):
        for j in range(gradient.size):
            information[i, j] = metric[i, j]
    for k in range(shape.k):
        clear(solver.own_metric)
        clear(solver.own_information)
        call(work.kernels.information, work, k, level & PRODUCTS)
        first = k * shape.width
        for a in range(shape.experts):
            for b in range(shape.experts):
                value = symmetric(solver.own_metric, a, b)
                add_free(metric, free[k, a], free[k, b], value)
                if level & PRODUCTS:
                    value = symmetric(solver.own_information, a, b)
                    value += symmetric(sums.cross_products, first + a, first + b)
                    value -= symmetric(sums.own_products[k], a, b)
                add_free(information, free[k, a], free[k, b], value)
    if level & PRODUCTS:
        _add_cross_products(work)
