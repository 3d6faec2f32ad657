"""Kernels for the density and scores of a Gaussian or t law with any covariance.

A row's features are x, its residuals, its weight, its standardised residuals, the precision times
its residuals, and then the terms whose products give the curvature that df and slopes add.
"""

import math

from ..._kernels.algebra import add_gram
from ..._kernels.compiling import Kernel, inlined
from ..._kernels.lanes import Lanes, exp, if_less, load, log, repeat, store, total
from ..._kernels.special import digamma_and_trigamma
from ..._likelihood.buffers import BLOCK, MOMENTS, PRODUCTS, SCORES, Shape, Workspace
from .blocks import COVARIANCE, DF, VARIANCE

# The columns of work.constants: then come the p inverse scales.
LOG_NORMALISER, DEGREES, DF_SCORE, DF_CURVATURE, INVERSE_SCALES = range(5)

_LEAST_LOG_FACTOR = -300.0  # past the range of `exp` a row is impossible, not perfectly fitted
_IMPOSSIBLE_DISTANCE = 1e150


@inlined
def is_student(shape: Shape) -> bool:
    return shape.experts > shape.starts[DF]


@Kernel
def prepare(work: Workspace) -> None:
    shape = work.shape
    theta = work.theta
    constants = work.constants
    p = work.shape.p
    for k in range(shape.k):
        normaliser = -0.5 * p * math.log(2.0 * math.pi)
        for j in range(p):
            log_scale = theta[k, shape.starts[VARIANCE] - p + j]
            constants[k, INVERSE_SCALES + j] = math.exp(-log_scale)
            normaliser -= log_scale
        if is_student(shape):
            half = 0.5 * math.exp(theta[k, shape.starts[DF]])
            normaliser += math.lgamma(half + 0.5 * p) - math.lgamma(half) - 0.5 * p * math.log(half)
            upper = digamma_and_trigamma(half + 0.5 * p)
            lower = digamma_and_trigamma(half)
            constants[k, DEGREES] = 2.0 * half
            constants[k, DF_SCORE] = half * (upper[0] - lower[0]) - 0.5 * p
            constants[k, DF_CURVATURE] = half * (upper[0] - lower[0] + half * (upper[1] - lower[1]))
        constants[k, LOG_NORMALISER] = normaliser


@inlined
def _distance(work: Workspace, s: int, k: int, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """Slice s under component k: squared distance, log variance factor, and 1 / that factor.

    The residuals and their standardised form are left in row_features[:, at].
    """
    shape = work.shape
    rows = work.table.rows
    theta = work.theta[k]
    row = work.row_features
    d = shape.d
    p = shape.p
    entry = shape.starts[COVARIANCE]
    distance = repeat(0.0)
    for j in range(p):
        residual = load(rows, s, d + j)
        for c in range(d):
            residual -= theta[j * d + c] * load(rows, s, c)
        store(row, d + j, at, residual)
        for earlier in range(j * shape.full):
            residual += theta[entry] * load(row, d + earlier, at)
            entry += 1
        standard = residual * work.constants[k, INVERSE_SCALES + j]
        store(row, d + p + 1 + j, at, standard)
        distance += standard * standard
    log_factor = repeat(0.0)
    if not shape.r:
        return distance, log_factor, repeat(1.0)
    for c in range(shape.r):
        log_factor += theta[shape.starts[VARIANCE] + c] * load(rows, s, d + p + c)
    shrink = exp(0.0 - if_less(log_factor, _LEAST_LOG_FACTOR, _LEAST_LOG_FACTOR, log_factor))
    distance = if_less(log_factor, _LEAST_LOG_FACTOR, _IMPOSSIBLE_DISTANCE, distance * shrink)
    return distance, log_factor, shrink


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    rows = work.table.rows
    first_slice = work.table.first_slice
    p = work.shape.p
    for k in range(work.shape.k):
        df = work.constants[k, DEGREES]
        normaliser = work.constants[k, LOG_NORMALISER]
        for t in range(start, stop):
            joint = repeat(0.0)
            for s in range(first_slice[t], first_slice[t + 1]):
                distance, log_factor, _ = _distance(work, s, k, 0)
                if is_student(work.shape):
                    distance = (df + p) * log(1.0 + distance * (1.0 / df))
                density = normaliser - 0.5 * (distance + p * log_factor)
                joint += load(rows, s, rows.shape[1] - 1) * density
            store(work.shares, k, t - start, joint)


@inlined
def _add_scores(
    work: Workspace,
    s: int,
    k: int,
    at: int,
    unit: int,
    distance: Lanes,
    robustness: Lanes,
    precision: Lanes,
) -> Lanes:
    """Add slice s's score under component k to its units'. Returns the curvature in log df."""
    shape = work.shape
    rows = work.table.rows
    row = work.row_features
    scores = work.scores
    d = shape.d
    p = shape.p
    constants = work.constants[k]
    entry = shape.starts[COVARIANCE]
    standardised = d + p + 1
    weighted = d + 2 * p + 1
    terms = d + 3 * p + 1
    scales = shape.starts[VARIANCE] - p
    for j in range(p):
        standard = load(row, standardised + j, at)
        scaled = precision * standard * constants[INVERSE_SCALES + j]
        store(row, weighted + j, at, scaled)
        store(row, terms + scales + j, at, precision * standard * standard)
        for earlier in range(j * shape.full):
            so_far = load(row, weighted + earlier, at)
            store(row, weighted + earlier, at, so_far + work.theta[k, entry] * scaled)
            store(row, terms + entry, at, 0.0 - scaled * load(row, d + earlier, at))
            entry += 1
    weight = load(rows, s, rows.shape[1] - 1)
    for j in range(p):
        for c in range(d):
            store(row, terms + j * d + c, at, load(row, weighted + j, at) * load(rows, s, c))
    for e in range(scales + p):
        score = load(row, terms + e, at) - (1.0 if e >= scales else 0.0)
        store(scores, e, unit, load(scores, e, unit) + weight * score)
    for c in range(shape.r):
        e = scales + p + c
        v = load(rows, s, d + p + c)
        term = 0.5 * robustness * distance * v
        store(row, terms + e, at, term)
        store(row, terms + shape.experts + c, at, v)
        store(scores, e, unit, load(scores, e, unit) + weight * (term - 0.5 * p * v))
    if not is_student(shape):
        return repeat(0.0)
    df = constants[DEGREES]
    e = shape.starts[DF]
    tail = 0.5 * df * log(1.0 + distance * (1.0 / df))
    score = constants[DF_SCORE] - tail + 0.5 * robustness * distance
    store(scores, e, unit, load(scores, e, unit) + weight * score)
    drift = (distance - p) * robustness * (df / ((df + p) * (df + p)))  # d ln(robustness)/d ln df
    store(row, terms + e, at, drift)
    return constants[DF_CURVATURE] - tail + 0.5 * robustness * distance * (df / (df + p) + drift)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    shape = work.shape
    rows = work.table.rows
    first_slice = work.table.first_slice
    d = shape.d
    p = shape.p
    row = work.row_features
    sums = work.sums
    terms = d + 3 * p + 1
    term_count = shape.experts + shape.r
    count = df_curvature = repeat(0.0)
    at = 0
    for t in range(start, stop):
        for s in range(first_slice[t], first_slice[t + 1]):
            distance, _, shrink = _distance(work, s, k, at)
            robustness = repeat(1.0)
            if is_student(shape):
                df = work.constants[k, DEGREES]
                robustness = (df + p) / (df + distance)
            weight = load(work.scores, shape.experts, t - start) * load(rows, s, rows.shape[1] - 1)
            count += weight
            precision = robustness * shrink
            for c in range(d):
                store(row, c, at, load(rows, s, c))
            store(row, d + p, at, weight * precision)
            if level & SCORES:
                bend = _add_scores(work, s, k, at, t - start, distance, robustness, precision)
                df_curvature += weight * bend
                store(row, terms + term_count, at, weight)
            at += 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                if level & MOMENTS:
                    add_gram(sums.moments[k], row, work.in_order, d + p, at, d + p)
                if level & PRODUCTS and shape.experts > shape.starts[VARIANCE]:
                    own_terms = row[terms:]
                    add_gram(
                        sums.curvature[k], own_terms, work.in_order, term_count, at, term_count
                    )
                at = 0
    sums.curvature[k, term_count, term_count] += total(df_curvature)
    return total(count)
