"""The kernels that run a law's tapes, where the rows of a unit are independent.

An output of a tape has the same place among the row features as among the outputs.
"""

import numpy as np

from ..._kernels.compiling import Kernel, call, helper, inlined
from ..._kernels.lanes import Lanes, load, repeat, store, total
from ..._kernels.tracing.machine import execute
from ..._kernels.tracing.operations import Stage
from .. import given
from ..buffers import BLOCK, MOMENTS, PRODUCTS, SCORES, Workspace
from .program import CURVED, SLOPED, VALUE

COMPONENT, ROW, NODE = map(int, Stage)
_WEIGHTED = 0  # a spare row feature, since the log density is not kept there


@Kernel
def terms(work: Workspace, tape: int, stage: int, k: int, s: int) -> None:
    """Run one stage of a tape, for component k and the slice s."""
    program = work.program
    span = program.stages[tape, stage], program.stages[tape, stage + 1]
    rows = work.table.rows
    execute(program.code, span, program.registers, program.constants, work.theta[k], rows, s)


@inlined
def output(work: Workspace, tape: int, position: int) -> Lanes:
    return load(work.program.registers, 0, work.program.outputs[tape, position])


@inlined
def repeats_of(work: Workspace, s: int) -> Lanes:
    """How often each row of a slice counts within its unit."""
    return load(work.table.rows, s, work.table.rows.shape[1] - 1)


@inlined
def tape_for(level: int) -> int:
    return CURVED if level & PRODUCTS else SLOPED


@inlined
def first_weight(work: Workspace) -> int:
    """The outputs before it are the log density, the scores and the rates."""
    return 1 + work.shape.experts + len(work.program.entries)


@inlined
def keep_rates(work: Workspace, tape: int, at: int) -> None:
    for position in range(1 + work.shape.experts, first_weight(work)):
        store(work.row_features, position, at, output(work, tape, position))


@helper
def _add_to(
    out: np.ndarray, work: Workspace, products: np.ndarray, weights: int, length: int
) -> None:
    row = work.row_features
    entries = work.program.entries
    rates = 1 + work.shape.experts
    for i in range(len(products)):
        left = products[i, 1]
        for at in range(length):
            weight = load(row, weights + products[i, 0], at)
            store(row, _WEIGHTED, at, weight * load(row, rates + left, at))
        for right in range(products[i, 2], products[i, 3]):
            summed = repeat(0.0)
            for at in range(length):
                summed += load(row, _WEIGHTED, at) * load(row, rates + right, at)
            a = entries[left]
            b = entries[right]
            mirrored = a == b and left != right  # two predictors share the entry
            out[max(a, b), min(a, b)] += (2.0 if mirrored else 1.0) * total(summed)


@helper
def add_products(work: Workspace, k: int, length: int, level: int) -> None:
    """From so many slices of row features, whose weights hold those of their rows."""
    program = work.program
    if level & MOMENTS:
        _add_to(work.sums.moments[k], work, program.metric_products, first_weight(work), length)
    if level & PRODUCTS:
        products = program.information_products
        _add_to(work.sums.curvature[k], work, products, program.counts[SLOPED], length)


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    first_slice = work.table.first_slice
    for k in range(work.shape.k):
        call(work.kernels.terms, work, VALUE, COMPONENT, k, 0)
        for t in range(start, stop):
            joint = repeat(0.0)
            for s in range(first_slice[t], first_slice[t + 1]):
                call(work.kernels.terms, work, VALUE, ROW, k, s)
                joint += repeats_of(work, s) * output(work, VALUE, 0)
            store(work.shares, k, t - start, joint)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    first_slice = work.table.first_slice
    scores = work.scores
    experts = work.shape.experts
    tape = tape_for(level)
    call(work.kernels.terms, work, tape, COMPONENT, k, 0)
    count = repeat(0.0)
    at = 0
    for t in range(start, stop):
        unit = t - start
        for s in range(first_slice[t], first_slice[t + 1]):
            call(work.kernels.terms, work, tape, ROW, k, s)
            repeats = repeats_of(work, s)
            weight = load(scores, experts, unit) * repeats
            count += weight
            for e in range(experts if level & SCORES else 0):
                store(scores, e, unit, load(scores, e, unit) + repeats * output(work, tape, 1 + e))
            keep_rates(work, tape, at)
            for position in range(first_weight(work), work.program.counts[tape]):
                store(work.row_features, position, at, weight * output(work, tape, position))
            at += 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                add_products(work, k, at, level)
                at = 0
    return total(count)


KERNELS = given.KERNELS | {"terms": terms, "log_density": log_density, "accumulate": accumulate}
