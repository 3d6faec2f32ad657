"""One pass over the data: the log-likelihood, and the sums behind its derivatives.

A family supplies the components' log densities and scores, and a membership mixes them.
"""

from .._kernels.algebra import add_gram, column_sum
from .._kernels.compiling import Kernel, call, call_for_float, helper, inlined
from .._kernels.lanes import if_less, load, repeat, store, total
from .buffers import (
    BLOCK,
    DISTINCT_ROWS,
    LLF,
    MOMENTS,
    OWN_ONLY,
    PRODUCTS,
    SCORES,
    UNIT_WEIGHT,
    Workspace,
    filled_size,
)

# A component whose weights sum to less than this over a block adds nothing to the derivatives.
_NEGLIGIBLE = 1e-13
_NOWHERE = -1


@inlined
def _follow_labels(work: Workspace, candidate: int, start: int, stop: int) -> None:
    """In place of the E-step: each unit belongs to its label, and the weights are equal."""
    count = work.shape.count
    tile_count = work.labels.shape[1]
    for t in range(start, min(stop, tile_count)):
        for k in range(count):
            gap = load(work.labels, candidate, t) - k
            store(work.shares, k, t - start, if_less(gap * gap, 0.5, 1.0, 0.0))
            store(work.shares, count + k, t - start, repeat(1.0 / count))


@helper
def _weigh_gate_columns(work: Workspace, start: int, length: int, share: int, slot: int) -> bool:
    """Sum z times shares[share]; False if that is negligible.

    Unless slot is _NOWHERE, each unit's product is written from features[slot] on. Its weight times
    its share is left in the last row of work.scores.
    """
    units = work.table.units
    shares = work.shares
    q = work.shape.q
    count = work.shape.count
    scores = work.scores
    last = work.shape.experts
    mass = distinct = weighted = repeat(0.0)
    for at in range(length):
        value = load(shares, share, at)
        weight = value * load(units, start + at, q + UNIT_WEIGHT)
        store(scores, last, at, weight)
        mass = mass + value
        weighted = weighted + weight
        distinct += value * load(units, start + at, q + DISTINCT_ROWS)
    if total(mass) < _NEGLIGIBLE:
        return False
    summed = work.sums.prior_gate
    k = share - count
    if share < count:
        summed, k = work.sums.posterior_gate, share
        work.sums.support[k] += total(distinct)
        work.sums.units[k] += total(weighted)
    for c in range(q):
        column = repeat(0.0)
        for at in range(length):
            z = load(units, start + at, c)
            column += z * load(scores, last, at)
            if slot != _NOWHERE:
                store(work.features, slot + c, at, z * load(shares, share, at))
        summed[k, c] += total(column)
    return True


@inlined
def _add_gradient(work: Workspace, start: int, stop: int) -> None:
    """The short way, without any unit's scores. All of the gate's goes to sums.posterior_gate."""
    units = work.table.units
    shares = work.shares
    scores = work.scores
    shape = work.shape
    for k in range(shape.count):
        distinct = weighted = repeat(0.0)
        for at in range(stop - start):
            weight = load(units, start + at, shape.q + UNIT_WEIGHT)
            share = load(shares, k, at)
            store(scores, 0, at, weight * (share - load(shares, shape.count + k, at)))
            store(scores, shape.experts, at, weight * share)
            weighted += weight * share
            distinct += share * load(units, start + at, shape.q + DISTINCT_ROWS)
        work.sums.support[k] += total(distinct)
        work.sums.units[k] += total(weighted)
        for c in range(shape.q):
            work.sums.posterior_gate[k, c] += column_sum(units, c, start, stop, scores, 0)
        if k < shape.k:
            work.sums.rows[k] += call_for_float(work.kernels.gradient, work, k, start, stop)


@inlined
def _write_scores(
    work: Workspace, tile: int, length: int, slot: int, entry: int, sign: float
) -> None:
    """Add a feature to each unit's score for one entry of theta, in work.out."""
    column = 1 + work.shape.k + entry
    for at in range(length):
        so_far = load(work.out, tile + at, column)
        store(work.out, tile + at, column, so_far + sign * load(work.features, slot, at))


@Kernel
def run_pass(work: Workspace, first: int, last: int, level: int, candidate: int) -> None:
    """Fill work.sums at work.theta from the tiles first to last, as far as `level` asks.

    If work.labels is not empty, those of `candidate` replace the posteriors. If work.out is not,
    it receives each unit's log-likelihood and posteriors and, at the level SCORES, its scores.
    """
    shape = work.shape
    sums = work.sums
    units = work.table.units
    kernels = work.kernels
    count = shape.count
    q = shape.q
    width = shape.width
    experts = shape.experts
    shares = work.shares
    scores = work.scores
    features = work.features
    in_use = work.in_use
    weight_slot = count * width
    written = level == SCORES and work.out.shape[0] > 0
    gate_products = level & (MOMENTS | OWN_ONLY) == MOMENTS
    keeps_scores = written or level & PRODUCTS != 0
    call(kernels.prepare, work)
    for i in range(filled_size(sums, level)):
        sums.everything[i] = 0.0

    for start in range(first, last, BLOCK):
        stop = min(start + BLOCK, last)
        length = stop - start
        if work.labels.shape[0]:
            _follow_labels(work, candidate, start, stop)
        else:
            call(kernels.expect, work, start, stop, level, first)
        if level == LLF:
            continue
        if level == SCORES and kernels.gradient and not written:
            _add_gradient(work, start, stop)
            continue
        for at in range(length):
            store(features, weight_slot, at, load(units, start + at, q + UNIT_WEIGHT))

        used = 0
        for k in range(count):
            slot = k * q if gate_products or written else _NOWHERE
            if _weigh_gate_columns(work, start, length, count + k, slot):
                for c in range(q):
                    in_use[used] = k * q + c
                    used += 1
                    entry = k * width + experts + c
                    tile_count = length * written * (k < shape.k)
                    _write_scores(work, start - first, tile_count, k * q + c, entry, -1.0)
        if gate_products and used > q:
            add_gram(sums.gate_products, features, in_use, used, length, weight_slot)

        used = 0
        for k in range(count):
            slot = k * width + experts if keeps_scores else _NOWHERE
            if not _weigh_gate_columns(work, start, length, k, slot):
                continue
            if k == shape.k:
                for c in range(q):
                    in_use[used] = k * width + experts + c
                    used += 1
                continue
            for e in range(experts if level & SCORES else 0):
                for at in range(length):
                    store(scores, e, at, repeat(0.0))
            sums.rows[k] += call_for_float(kernels.accumulate, work, k, start, stop, level)
            if not level & SCORES:
                continue
            for e in range(experts):
                score = repeat(0.0)
                for at in range(length):
                    if keeps_scores:
                        store(
                            features, k * width + e, at, load(scores, e, at) * load(shares, k, at)
                        )
                    score += load(scores, e, at) * load(scores, experts, at)
                sums.gradient[k, e] += total(score)
            if level & PRODUCTS:
                add_gram(sums.own_products[k], scores, work.in_order, experts, length, experts)
            for slot in range(k * width, (k + 1) * width):
                in_use[used] = slot
                used += 1
                _write_scores(work, start - first, length * written, slot, slot, 1.0)
        if level & PRODUCTS:
            add_gram(sums.cross_products, features, in_use, used, length, weight_slot)
