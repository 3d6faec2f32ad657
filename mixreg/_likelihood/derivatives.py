"""From the sums of a pass to the gradient and the information over the free parameters.

By Louis' identity, the observed information is that of the complete data (the experts' curvature
and the gate's) less the variance of the complete-data score given the responses.
"""

import math

import numpy as np

from .algebra import clear, symmetric
from .buffers import DF_CURVATURE, HESSIAN, MOMENTS, ROWS, Solver, Sums
from .compiling import helper, inlined, kernel
from .layout import Shape


@inlined
def _add(matrix: np.ndarray, i: int, j: int, value: float) -> None:
    if i >= 0 and j >= 0:
        matrix[np.uintp(i), np.uintp(j)] += value


@inlined
def _add_both(matrix: np.ndarray, i: int, j: int, value: float) -> None:
    _add(matrix, i, j, value)
    _add(matrix, j, i, value)


@helper
def penalise(shape: Shape, theta: np.ndarray, ridge: np.ndarray, pull: np.ndarray) -> float:
    """The gate penalty. Its gradient is subtracted from the gate entries of `pull`."""
    value = 0.0
    for c in range(ridge.shape[0]):
        centre = 0.0
        for k in range(shape.k):
            centre += theta[k, shape.at_gate + c] / shape.k
        for k in range(shape.k):
            for other in range(shape.q):
                slope = ridge[other, c] * (theta[k, shape.at_gate + c] - centre)
                pull[k, shape.at_gate + other] -= slope
                value += 0.5 * slope * theta[k, shape.at_gate + other]
    return value


@kernel
def objective(shape: Shape, theta: np.ndarray, ridge: np.ndarray, sums: Sums) -> float:
    """llf less the gate penalty. Completes sums.gradient with the gate's part."""
    for k in range(shape.k):
        for c in range(shape.q):
            sums.gradient[k, shape.at_gate + c] = sums.gate[k, c] - sums.gate[k, shape.q + c]
    return sums.totals[0, 0] - penalise(shape, theta, ridge, sums.gradient)


@helper
def add_gate_information(
    shape: Shape, products: np.ndarray, ridge: np.ndarray, first: int, matrix: np.ndarray
) -> None:
    """Add the information of the gate rows 1 to k - 1, from matrix[first, first] on."""
    q = shape.q
    for k in range(shape.k):
        for other in range(k):
            mine, theirs = first + (k - 1) * q, first + (other - 1) * q
            for a in range(q):
                for b in range(q):
                    # Weights sum to one, so each pair's product also builds both diagonal blocks.
                    value = products[k * q + a, other * q + b]
                    if ridge.shape[0]:
                        value += ridge[a, b] / shape.k
                    matrix[mine + a, mine + b] += value
                    if other:
                        matrix[theirs + a, theirs + b] += value
                        matrix[mine + a, theirs + b] -= value
                        matrix[theirs + b, mine + a] -= value


@inlined
def _term(shape: Shape, theta: np.ndarray, j: int, n: int) -> tuple[int, float, int]:
    """The n-th parameter that moves e_j: its place in theta, and de_j = factor * (x, r)[column]."""
    d = shape.d
    if n < d:
        return j * d + n, -1.0, n
    earlier, c = (n - d) // (d + 1), (n - d) % (d + 1)
    shear = shape.at_shear + j * (j - 1) // 2 + earlier
    if c == d:
        return shear, 1.0, d + earlier
    return earlier * d + c, -theta[shear], c


@helper
def _add_expert_curvature(
    shape: Shape,
    theta: np.ndarray,
    free: np.ndarray,
    moments: np.ndarray,
    rows: float,
    metric: np.ndarray,
    information: np.ndarray,
    exact: bool,
) -> None:
    """One component's complete-data information: its expectation, and the rest if `exact`."""
    d = shape.d
    for j in range(shape.p):
        precision = math.exp(-2.0 * theta[shape.at_scale + j])
        scale, shear = free[shape.at_scale + j], shape.at_shear + j * (j - 1) // 2
        earlier_ones = j * shape.full
        terms = d + earlier_ones * (d + 1)
        squares = moments[d + j, d + j]
        for n in range(terms):
            place, factor, column = _term(shape, theta, j, n)
            for m in range(terms):
                other, other_factor, other_column = _term(shape, theta, j, m)
                value = precision * factor * other_factor * symmetric(moments, column, other_column)
                _add(metric, free[place], free[other], value)
            if exact:
                with_e = symmetric(moments, column, d + j)
                for earlier in range(earlier_ones):
                    with_e += theta[shear + earlier] * symmetric(moments, column, d + earlier)
                _add_both(information, scale, free[place], -2.0 * precision * factor * with_e)
                if column >= d:
                    squares += theta[place] * (with_e + moments[d + j, column])
                elif n >= d:
                    its_shear = free[shear + place // d]
                    _add_both(information, its_shear, free[place], -precision * with_e)
        _add(metric, scale, scale, 2.0 * rows)
        if exact:
            _add(information, scale, scale, 2.0 * (precision * squares - rows))
    # A rough size is enough for these, since the metric only damps and preconditions.
    for e in range(shape.at_slope, shape.at_gate):
        size = rows * (0.5 * shape.p if e < shape.at_df else 0.5 / (1.0 + math.exp(theta[e])))
        _add(metric, free[e], free[e], size)
        if exact:
            _add(information, free[e], free[e], -size)


@helper
def _add_extra_curvature(
    shape: Shape,
    theta: np.ndarray,
    free: np.ndarray,
    products: np.ndarray,
    df_curvature: float,
    information: np.ndarray,
) -> None:
    """The terms that variance slopes and Student tails add to one component's information."""
    for e in range(shape.at_df):
        for c in range(shape.r):
            value = products[shape.at_gate + c, e]
            _add(information, free[e], free[shape.at_slope + c], value)
            if e < shape.at_slope:
                _add(information, free[shape.at_slope + c], free[e], value)
        if shape.student:
            _add_both(information, free[e], free[shape.at_df], -products[shape.at_df, e])
            factor = -2.0 / (math.exp(theta[shape.at_df]) + shape.p)
            for other in range(shape.at_df):
                _add(information, free[e], free[other], factor * symmetric(products, e, other))
    if shape.student:
        _add(information, free[shape.at_df], free[shape.at_df], -df_curvature)


@helper
def _subtract_missing(
    shape: Shape, free: np.ndarray, own: np.ndarray, cross: np.ndarray, information: np.ndarray
) -> None:
    """Subtract the variance of the complete-data score."""
    width, experts = shape.width, shape.at_gate
    for k in range(shape.k):
        for a in range(experts):
            for b in range(experts):
                value = symmetric(cross, k * width + a, k * width + b) - symmetric(own[k], a, b)
                _add(information, free[k, a], free[k, b], value)
        for other in range(k):
            for a in range(width):
                for b in range(width):
                    value = cross[np.uintp(k * width + a), np.uintp(other * width + b)]
                    _add_both(information, free[k, a], free[other, b], value)
                    # Posteriors sum to one, so these also give a component's own gate terms.
                    if b >= experts and a >= experts:
                        _add(information, free[k, a], free[k, b], -value)
                        _add(information, free[other, a], free[other, b], -value)
                    elif b >= experts:
                        _add_both(information, free[k, a], free[k, b], -value)
                    elif a >= experts:
                        _add_both(information, free[other, a], free[other, b], -value)


@kernel
def assemble(
    shape: Shape,
    theta: np.ndarray,
    free: np.ndarray,
    ridge: np.ndarray,
    level: int,
    sums: Sums,
    solver: Solver,
) -> None:
    """Fill the solver's gradient, and its metric and information where `level` allows.

    `objective` must have seen these sums first.
    """
    gradient, metric, information = solver.vectors[0], solver.metric, solver.information
    dim = gradient.shape[0]
    for i in range(dim):
        gradient[i] = 0.0
    for k in range(shape.k):
        for e in range(shape.width):
            if free[k, e] >= 0:
                gradient[free[k, e]] += sums.gradient[k, e]
    if level < MOMENTS:
        return
    exact = level == HESSIAN
    clear(metric)
    if exact:
        clear(information)
    add_gate_information(shape, sums.gate_products, ridge, shape.k * shape.at_shear, metric)
    for k in range(shape.k):
        rows = sums.counts[k, ROWS]
        _add_expert_curvature(
            shape, theta[k], free[k], sums.moments[k], rows, metric, information, exact
        )
        if exact and shape.at_gate > shape.at_slope:
            curvature = sums.counts[k, DF_CURVATURE]
            _add_extra_curvature(
                shape, theta[k], free[k], sums.extra_products[k], curvature, information
            )
    if exact:
        _subtract_missing(shape, free, sums.own_products, sums.cross_products, information)
        for i in range(dim):
            for j in range(dim):
                information[i, j] += metric[i, j]
