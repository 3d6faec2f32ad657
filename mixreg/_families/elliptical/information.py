"""Kernels that turn a Gaussian or t component's moments into its information and its M-step."""

import math

import numpy as np

from ..._kernels.algebra import symmetric
from ..._kernels.compiling import Kernel, inlined
from ..._likelihood.buffers import Shape, Workspace
from ..least_squares import EMPTY, TINY, least_squares
from .blocks import COVARIANCE, DF, VARIANCE
from .density import is_student

_LEAST_NEW_VARIANCE = 1e-11  # of a response, once the earlier responses have explained the rest


@inlined
def _add(lower: np.ndarray, i: int, j: int, value: float) -> None:
    lower[max(i, j), min(i, j)] += value


@inlined
def _term(shape: Shape, theta: np.ndarray, j: int, n: int) -> tuple[int, float, int]:
    """The n-th parameter that moves e_j: its place in theta, and de_j = factor * (x, r)[column]."""
    d = shape.d
    if n < d:
        return j * d + n, -1.0, n
    earlier = (n - d) // (d + 1)
    c = (n - d) % (d + 1)
    entry = shape.starts[COVARIANCE] + j * (j - 1) // 2 + earlier
    if c == d:
        return entry, 1.0, d + earlier
    return earlier * d + c, -theta[entry], c


@inlined
def _add_slopes_and_tails(work: Workspace, k: int) -> None:
    """The terms that variance slopes and Student tails add to the exact information."""
    shape = work.shape
    products = work.sums.curvature[k]
    exact = work.solver.own_information
    slopes = shape.starts[VARIANCE]
    df = shape.starts[DF]
    for e in range(df):
        for c in range(max(e - slopes, 0), shape.r):
            exact[slopes + c, e] += products[shape.experts + c, e]
        if is_student(shape):
            exact[df, e] -= products[df, e]
            factor = 2.0 / (math.exp(work.theta[k, df]) + shape.p)
            for other in range(e + 1):
                exact[e, other] -= factor * products[e, other]
    if is_student(shape):
        exact[df, df] -= products[shape.experts + shape.r, shape.experts + shape.r]


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    shape = work.shape
    theta = work.theta[k]
    moments = work.sums.moments[k]
    rows = work.sums.rows[k]
    metric = work.solver.own_metric
    exact = work.solver.own_information
    d = shape.d
    for j in range(shape.p):
        scale = shape.starts[VARIANCE] - shape.p + j
        earlier_ones = j * shape.full
        precision = math.exp(-2.0 * theta[scale])
        squares = moments[d + j, d + j]
        triangle = shape.starts[COVARIANCE] + j * (j - 1) // 2
        terms = d + earlier_ones * (d + 1)
        for n in range(terms):
            place, factor, column = _term(shape, theta, j, n)
            for m in range(n + 1):
                other, other_factor, other_column = _term(shape, theta, j, m)
                value = precision * factor * other_factor * symmetric(moments, column, other_column)
                _add(metric, place, other, value)
                _add(exact, place, other, value)
            with_e = symmetric(moments, column, d + j)
            for earlier in range(earlier_ones):
                with_e += theta[triangle + earlier] * symmetric(moments, column, d + earlier)
            exact[scale, place] -= 2.0 * precision * factor * with_e
            if column >= d:
                squares += theta[place] * (with_e + moments[d + j, column])
            elif n >= d:
                exact[triangle + place // d, place] -= precision * with_e
        metric[scale, scale] = 2.0 * rows
        exact[scale, scale] = 2.0 * precision * squares
    # A rough size is enough for these, since the metric only damps and preconditions.
    for e in range(shape.starts[VARIANCE], shape.experts):
        is_slope = e < shape.starts[DF]
        metric[e, e] = rows * (0.5 * shape.p if is_slope else 0.5 / (1.0 + math.exp(theta[e])))
    if is_exact:
        _add_slopes_and_tails(work, k)


@inlined
def _set_covariance(shape: Shape, products: np.ndarray, rows: float, theta: np.ndarray) -> None:
    """The best triangle and log scales, given products of residuals."""
    p = shape.p
    trace = 0.0
    for j in range(p):
        trace += products[j, j] / p
    for j in range(p):
        squares = trace if shape.spherical else products[j, j]
        mine = shape.starts[COVARIANCE] + j * (j - 1) // 2
        if shape.full:
            # Gram-Schmidt against the earlier independent terms; their squares fill the diagonal.
            for earlier in range(j):
                theta[mine + earlier] = 0.0
            for earlier in range(j):
                theirs = shape.starts[COVARIANCE] + earlier * (earlier - 1) // 2
                overlap = products[j, earlier]
                for c in range(earlier):
                    overlap += theta[theirs + c] * products[j, c]
                slope = overlap / (products[earlier, earlier] + TINY)
                squares -= slope * overlap
                theta[mine + earlier] -= slope
                for c in range(earlier):
                    theta[mine + c] -= slope * theta[theirs + c]
            products[j, j] = max(squares, _LEAST_NEW_VARIANCE * products[j, j])
        theta[shape.starts[VARIANCE] - p + j] = 0.5 * math.log(max(squares, TINY) / rows)


@Kernel
def m_step(work: Workspace) -> None:
    shape = work.shape
    theta = work.theta
    all_rows = least_squares(work)
    for k in range(shape.k):
        rows = all_rows if shape.tied else work.sums.rows[k]
        if shape.tied and k:
            for e in range(shape.starts[COVARIANCE], shape.starts[VARIANCE]):
                theta[k, e] = theta[0, e]
        elif rows > EMPTY:
            _set_covariance(shape, work.solver.pooled[shape.k if shape.tied else k], rows, theta[k])
