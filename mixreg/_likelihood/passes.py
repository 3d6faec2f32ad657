"""One pass over the data: the log-likelihood, and the sums behind its derivatives.

This is the only place where the likelihood of a sample is computed, for every model.
"""

import math

import numpy as np

from .algebra import add_gram, clear
from .buffers import (
    BLOCK,
    DF_CURVATURE,
    GRADIENT,
    HESSIAN,
    LLF,
    MOMENTS,
    ROWS,
    SUPPORT,
    Scratch,
    Sums,
    Table,
)
from .compiling import helper, inlined, kernel
from .lanes import Lanes, exp, if_less, load, log, repeat, store, total
from .layout import Shape

# A component whose weights sum to less than this over a block adds nothing to the derivatives.
_NEGLIGIBLE = 1e-13


@helper
def _digamma_and_trigamma(x: float) -> tuple[float, float]:
    first = second = 0.0
    while x < 15.0:
        first -= 1.0 / x
        second += 1.0 / (x * x)
        x += 1.0
    u = 1.0 / (x * x)
    first += math.log(x) - 0.5 / x - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
    second += (1.0 + 0.5 / x + u * (1 / 6 - u * (1 / 30 - u * (1 / 42 - u / 30)))) / x
    return first, second


@helper
def _prepare(shape: Shape, theta: np.ndarray, constants: np.ndarray) -> None:
    """Compute what is the same for every row."""
    p = shape.p
    for k in range(shape.k):
        normaliser = -0.5 * p * math.log(2.0 * math.pi)
        for j in range(p):
            constants[k, j] = math.exp(-theta[k, shape.at_scale + j])
            normaliser -= theta[k, shape.at_scale + j]
        if shape.student:
            df = math.exp(theta[k, shape.at_df])
            half = 0.5 * df
            normaliser += math.lgamma(half + 0.5 * p) - math.lgamma(half) - 0.5 * p * math.log(half)
            upper, lower = _digamma_and_trigamma(half + 0.5 * p), _digamma_and_trigamma(half)
            constants[k, p + 1] = df
            constants[k, p + 2] = half * (upper[0] - lower[0]) - 0.5 * p
            constants[k, p + 3] = half * (upper[0] - lower[0] + half * (upper[1] - lower[1]))
        constants[k, p] = normaliser


@inlined
def _distance(
    shape: Shape,
    rows: np.ndarray,
    s: int,
    theta: np.ndarray,
    k: int,
    constants: np.ndarray,
    row: np.ndarray,
    at: int,
) -> tuple[Lanes, Lanes, Lanes]:
    """Slice s under component k: squared distance, log variance factor, and 1 / that factor.

    The residuals and their standardised form are left in row[:, at].
    """
    d, p = shape.d, shape.p
    distance = repeat(0.0)
    shear = shape.at_shear
    for j in range(p):
        residual = load(rows, s, d + j)
        for c in range(d):
            residual -= theta[np.uintp(k), np.uintp(j * d + c)] * load(rows, s, c)
        store(row, d + j, at, residual)
        for earlier in range(j * shape.full):
            residual += theta[k, shear] * load(row, d + earlier, at)
            shear += 1
        standard = residual * constants[np.uintp(k), np.uintp(j)]
        store(row, d + p + 1 + j, at, standard)
        distance += standard * standard
    log_factor = repeat(0.0)
    if not shape.r:
        return distance, log_factor, repeat(1.0)
    for c in range(shape.r):
        log_factor += theta[k, shape.at_slope + c] * load(rows, s, d + p + c)
    shrink = exp(if_less(log_factor, -300.0, 300.0, 0.0 - log_factor))
    # Past the range of `exp` the row is impossible, rather than perfectly fitted.
    return if_less(log_factor, -300.0, 1e150, distance * shrink), log_factor, shrink


@inlined
def _exponentiate(shares: np.ndarray, first: int, count: int, at: int, top: Lanes) -> Lanes:
    """Replace logarithms by exp(logarithm - top), and return their sum."""
    mass = repeat(0.0)
    for k in range(first, first + count):
        share = exp(load(shares, k, at) - top)
        store(shares, k, at, share)
        mass += share
    return mass


@helper
def _expect(
    shape: Shape,
    table: Table,
    theta: np.ndarray,
    start: int,
    stop: int,
    normalise: bool,
    scratch: Scratch,
    totals: np.ndarray,
    out: np.ndarray,
    origin: int,
) -> None:
    """The E-step on one block: add to llf, and leave posteriors and weights in the scratch."""
    units, rows, first_slice = table
    shares, constants, count, p = scratch.shares, scratch.constants, shape.k, shape.p
    llf = normalisers = repeat(0.0)
    for t in range(start, stop):
        at = t - start
        top_gate = top_joint = repeat(-np.inf)
        for k in range(count):
            logit = repeat(0.0)
            for c in range(shape.q):
                logit += theta[np.uintp(k), np.uintp(shape.at_gate + c)] * load(units, t, c)
            joint = logit
            for s in range(first_slice[np.uintp(t)], first_slice[np.uintp(t + 1)]):
                distance, log_factor, _ = _distance(
                    shape, rows, s, theta, k, constants, scratch.row, 0
                )
                if shape.student:
                    df = constants[k, p + 1]
                    distance = (df + p) * log(1.0 + distance * (1.0 / df))
                density = constants[np.uintp(k), np.uintp(p)] - 0.5 * (distance + p * log_factor)
                joint += load(rows, s, shape.d + p + shape.r) * density
            store(shares, k, at, joint)
            store(shares, count + k, at, logit)
            top_joint = if_less(top_joint, joint, joint, top_joint)
            top_gate = if_less(top_gate, logit, logit, top_gate)
        joint_mass = _exponentiate(shares, 0, count, at, top_joint)
        gate_mass = _exponentiate(shares, count, count, at, top_gate)
        per_gate = 1.0 / gate_mass
        weight = load(units, t, shape.q)
        unit_llf = top_joint - top_gate + log(joint_mass * per_gate)
        llf += weight * unit_llf
        if normalise:
            per_joint = 1.0 / joint_mass
            for k in range(count):
                store(shares, k, at, load(shares, k, at) * per_joint)
                store(shares, count + k, at, load(shares, count + k, at) * per_gate)
            normalisers += weight * (top_gate + log(gate_mass))
        if out.shape[0]:
            store(out, t - origin, 0, unit_llf)
            for k in range(count):
                store(out, t - origin, 1 + k, load(shares, k, at))
    totals[0, 0] += total(llf)
    totals[0, 1] += total(normalisers)


@inlined
def _add_scores(
    shape: Shape,
    rows: np.ndarray,
    s: int,
    theta: np.ndarray,
    k: int,
    scratch: Scratch,
    at: int,
    unit: int,
    distance: Lanes,
    robustness: Lanes,
    precision: Lanes,
) -> Lanes:
    """Add slice s's score under component k to its units'. Returns the curvature in log df."""
    d, p = shape.d, shape.p
    row, pulls, own, constants = scratch.row, scratch.pulls, scratch.own, scratch.constants
    at_standard, at_force = d + p + 1, d + 2 * p + 1
    shear = shape.at_shear
    for j in range(p):
        standard = load(row, at_standard + j, at)
        force = precision * standard * constants[k, j]
        store(row, at_force + j, at, force)
        store(pulls, shape.at_scale + j, at, precision * standard * standard)
        for earlier in range(j * shape.full):
            so_far = load(row, at_force + earlier, at)
            store(row, at_force + earlier, at, so_far + theta[k, shear] * force)
            store(pulls, shear, at, 0.0 - force * load(row, d + earlier, at))
            shear += 1
    weight = load(rows, s, d + p + shape.r)
    for j in range(p):
        for c in range(d):
            pull = load(row, at_force + j, at) * load(rows, s, c)
            store(pulls, j * d + c, at, pull)
            store(own, j * d + c, unit, load(own, j * d + c, unit) + weight * pull)
    for e in range(shape.at_shear, shape.at_slope):
        score = load(pulls, e, at) - (1.0 if e >= shape.at_scale else 0.0)
        store(own, e, unit, load(own, e, unit) + weight * score)
    for c in range(shape.r):
        e, z = shape.at_slope + c, load(rows, s, d + p + c)
        pull = 0.5 * robustness * distance * z
        store(pulls, e, at, pull)
        store(pulls, shape.at_gate + c, at, z)
        store(own, e, unit, load(own, e, unit) + weight * (pull - 0.5 * p * z))
    if not shape.student:
        return repeat(0.0)
    df = constants[k, p + 1]
    tail = 0.5 * df * log(1.0 + distance * (1.0 / df))
    score = constants[k, p + 2] - tail + 0.5 * robustness * distance
    store(own, shape.at_df, unit, load(own, shape.at_df, unit) + weight * score)
    drift = (distance - p) * robustness * (df / ((df + p) * (df + p)))  # d ln(robustness)/d ln df
    store(pulls, shape.at_df, at, drift)
    return constants[k, p + 3] - tail + 0.5 * robustness * distance * (df / (df + p) + drift)


@helper
def _sum_rows(
    shape: Shape,
    table: Table,
    theta: np.ndarray,
    k: int,
    start: int,
    stop: int,
    level: int,
    scratch: Scratch,
    sums: Sums,
) -> None:
    """Component k over a block's rows: its moments, and each unit's score in scratch.own."""
    units, rows, first_slice = table
    d, p, row, in_order = shape.d, shape.p, scratch.row, scratch.slots[0]
    extras = shape.at_gate + shape.r
    count = curvature = repeat(0.0)
    at = 0
    for t in range(start, stop):
        claim = load(units, t, shape.q) * load(scratch.shares, k, t - start)
        if level != MOMENTS:
            for e in range(shape.at_gate):
                store(scratch.own, e, t - start, repeat(0.0))
            store(scratch.own, shape.at_gate, t - start, claim)
        for s in range(first_slice[t], first_slice[t + 1]):
            distance, _, shrink = _distance(shape, rows, s, theta, k, scratch.constants, row, at)
            robustness = repeat(1.0)
            if shape.student:
                df = scratch.constants[k, p + 1]
                robustness = (df + p) / (df + distance)
            weight = claim * load(rows, s, d + p + shape.r)
            count += weight
            precision = robustness * shrink
            for c in range(d):
                store(row, c, at, load(rows, s, c))
            store(row, d + p, at, weight * precision)
            if level != MOMENTS:
                curvature += weight * _add_scores(
                    shape,
                    rows,
                    s,
                    theta,
                    k,
                    scratch,
                    at,
                    t - start,
                    distance,
                    robustness,
                    precision,
                )
                store(scratch.pulls, extras, at, weight)
            at += 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                if level >= MOMENTS:
                    add_gram(sums.moments[k], row, in_order, d + p, at, d + p)
                if level == HESSIAN and shape.at_gate > shape.at_slope:
                    add_gram(sums.extra_products[k], scratch.pulls, in_order, extras, at, extras)
                at = 0
    sums.counts[k, ROWS] += total(count)
    sums.counts[k, DF_CURVATURE] += total(curvature)


@helper
def _mass(shares: np.ndarray, k: int, length: int) -> float:
    mass = repeat(0.0)
    for at in range(length):
        mass += load(shares, k, at)
    return total(mass)


@helper
def _weigh_gate_columns(
    units: np.ndarray,
    start: int,
    length: int,
    shares: np.ndarray,
    k: int,
    features: np.ndarray,
    slot: int,
    summed: np.ndarray,
) -> float:
    """Write z times shares[k] from features[slot] on, and sum them. Returns the distinct rows."""
    q = units.shape[1] - 2
    for c in range(q):
        column = repeat(0.0)
        for at in range(length):
            value = load(shares, k, at) * load(units, start + at, c)
            store(features, slot + c, at, value)
            column += value * load(units, start + at, q)
        summed[c] += total(column)
    distinct = repeat(0.0)
    for at in range(length):
        distinct += load(shares, k, at) * load(units, start + at, q + 1)
    return total(distinct)


@kernel
def run_pass(
    shape: Shape,
    table: Table,
    theta: np.ndarray,
    first: int,
    last: int,
    level: int,
    labels: np.ndarray,
    scratch: Scratch,
    sums: Sums,
    out: np.ndarray,
) -> None:
    """Fill `sums` from tiles first to last, as far as `level` asks.

    `labels`, (tiles, LANES) or empty, replaces the posteriors by given components. `out`,
    (last - first, columns, LANES) or empty, receives each unit's log-likelihood and posteriors
    and, at level GRADIENT, its score for every entry of theta.
    """
    count, q, width, experts = shape.k, shape.q, shape.width, shape.at_gate
    units, shares, own, features = table.units, scratch.shares, scratch.own, scratch.features
    in_use, weight_slot = scratch.slots[1], count * width
    _prepare(shape, theta, scratch.constants)
    clear(sums.totals)
    clear(sums.counts)
    clear(sums.gate)
    clear(sums.gradient)
    if level >= MOMENTS:
        clear(sums.gate_products)
        for k in range(count):
            clear(sums.moments[k])
            if level == HESSIAN:
                clear(sums.own_products[k])
                clear(sums.extra_products[k])
    if level == HESSIAN:
        clear(sums.cross_products)

    for start in range(first, last, BLOCK):
        stop = min(start + BLOCK, last)
        length = stop - start
        if labels.shape[0]:
            for at in range(length):
                for k in range(count):
                    gap = load(labels, start + at, 0) - k
                    store(shares, k, at, if_less(gap * gap, 0.5, 1.0, 0.0))
                    store(shares, count + k, at, repeat(1.0 / count))
        else:
            normalise = level > LLF or out.shape[0] > 0
            _expect(shape, table, theta, start, stop, normalise, scratch, sums.totals, out, first)
        if level == LLF:
            continue
        for at in range(length):
            store(features, weight_slot, at, load(units, start + at, q))
        write_scores = level == GRADIENT and out.shape[0] > 0

        used = 0
        for k in range(count):
            if _mass(shares, count + k, length) < _NEGLIGIBLE:
                continue
            _weigh_gate_columns(
                units, start, length, shares, count + k, features, k * q, sums.gate[k, q:]
            )
            for c in range(q):
                in_use[used] = k * q + c
                used += 1
                for at in range(length * write_scores):
                    column = 1 + count + k * width + experts + c
                    store(out, start - first + at, column, 0.0 - load(features, k * q + c, at))
        if level >= MOMENTS and used > q:
            add_gram(sums.gate_products, features, in_use, used, length, weight_slot)

        used = 0
        for k in range(count):
            if _mass(shares, k, length) < _NEGLIGIBLE:
                continue
            sums.counts[k, SUPPORT] += _weigh_gate_columns(
                units, start, length, shares, k, features, k * width + experts, sums.gate[k, 0:]
            )
            _sum_rows(shape, table, theta, k, start, stop, level, scratch, sums)
            if level == MOMENTS:
                continue
            for e in range(experts):
                score = repeat(0.0)
                for at in range(length):
                    store(features, k * width + e, at, load(own, e, at) * load(shares, k, at))
                    score += load(own, e, at) * load(own, experts, at)
                sums.gradient[k, e] += total(score)
            if level == HESSIAN:
                add_gram(sums.own_products[k], own, scratch.slots[0], experts, length, experts)
            for slot in range(k * width, (k + 1) * width):
                in_use[used] = slot
                used += 1
                for at in range(length * write_scores):
                    t, column = start - first + at, 1 + count + slot
                    store(out, t, column, load(out, t, column) + load(features, slot, at))
        if level == HESSIAN:
            add_gram(sums.cross_products, features, in_use, used, length, weight_slot)
