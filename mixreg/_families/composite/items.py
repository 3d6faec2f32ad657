"""The fast path of latent class analysis: multinomial responses without covariates in the means.

The working response of a level is positive where it was chosen, and negative for all levels of an
item where the first was. For a gap, all are zero.
"""

import math
from collections.abc import Mapping

import numpy as np

from ..._kernels.compiling import Kernel, call, inlined
from ..._kernels.lanes import Lanes, if_less, load, repeat, store, total
from ..._likelihood.buffers import BLOCK, SCORES, FamilySizes, Workspace
from .family import Composite

# work.constants has, for each predictor: where its item ends, its probability, and the log
# probability of its item's first level. The moments have the weight of its level and of its item.
_END, _CHANCE, _FIRST_LOG = range(3)
_LEAST_COUNT = 1e-4  # keeps an M-step from a probability of zero, which no later step could leave


@Kernel
def prepare(work: Workspace) -> None:
    p = work.shape.p
    for k in range(work.shape.k):
        theta = work.theta[k]
        constants = work.constants[k]
        first = 0
        while first < p:
            end = int(constants[_END * p + first])
            top = 0.0
            for j in range(first, end):
                top = max(top, theta[j])
            mass = math.exp(-top)
            for j in range(first, end):
                mass += math.exp(theta[j] - top)
            for j in range(first, end):
                constants[_CHANCE * p + j] = math.exp(theta[j] - top) / mass
                constants[_FIRST_LOG * p + j] = -top - math.log(mass)
            first = end


@inlined
def _answered(rows: np.ndarray, s: int, first: int, end: int) -> Lanes:
    """1 where the item has a response, and else 0."""
    size = repeat(0.0)
    for j in range(first, end):
        size += load(rows, s, 1 + j) * load(rows, s, 1 + j)
    return if_less(1.0, size, 1.0, 0.0)


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    rows = work.table.rows
    first_slice = work.table.first_slice
    p = work.shape.p
    shares = work.shares
    for t in range(start, stop):
        for k in range(work.shape.k):
            store(shares, k, t - start, repeat(0.0))
        for s in range(first_slice[t], first_slice[t + 1]):
            repeats = load(rows, s, rows.shape[1] - 1)
            first = 0
            while first < p:
                end = int(work.constants[0, _END * p + first])
                answered = _answered(rows, s, first, end)
                for k in range(work.shape.k):
                    logs = answered * work.constants[k, _FIRST_LOG * p + first]
                    for j in range(first, end):
                        logs += if_less(1.0, load(rows, s, 1 + j), work.theta[k, j], 0.0)
                    store(shares, k, t - start, load(shares, k, t - start) + repeats * logs)
                first = end


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    rows = work.table.rows
    first_slice = work.table.first_slice
    p = work.shape.p
    scores = work.scores
    sums = work.row_features
    count = repeat(0.0)
    for j in range(2 * p):
        store(sums, j, BLOCK, repeat(0.0))
    for t in range(start, stop):
        for s in range(first_slice[t], first_slice[t + 1]):
            repeats = load(rows, s, rows.shape[1] - 1)
            first = 0
            weight = repeats * load(scores, p, t - start)
            count += weight
            while first < p:
                end = int(work.constants[0, _END * p + first])
                answered = _answered(rows, s, first, end)
                store(sums, p + first, BLOCK, load(sums, p + first, BLOCK) + weight * answered)
                for j in range(first, end):
                    chosen = if_less(1.0, load(rows, s, 1 + j), 1.0, 0.0)
                    store(sums, j, BLOCK, load(sums, j, BLOCK) + weight * chosen)
                    if level & SCORES:
                        score = chosen - answered * work.constants[k, _CHANCE * p + j]
                        store(scores, j, t - start, load(scores, j, t - start) + repeats * score)
                first = end
    for j in range(p):
        work.sums.moments[k, j, 0] += total(load(sums, j, BLOCK))
        work.sums.moments[k, j, 1] += total(load(sums, p + j, BLOCK))
    return total(count)


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    p = work.shape.p
    constants = work.constants[k]
    first = 0
    call(work.kernels.prepare, work)
    while first < p:
        end = int(constants[_END * p + first])
        for a in range(first, end):
            weight = work.sums.moments[k, first, 1] * constants[_CHANCE * p + a]
            for b in range(first, a + 1):
                value = weight * ((a == b) - constants[_CHANCE * p + b])
                work.solver.own_metric[a, b] = work.solver.own_information[a, b] = value
        first = end


@Kernel
def m_step(work: Workspace) -> None:
    p = work.shape.p
    for k in range(work.shape.k):
        moments = work.sums.moments[k]
        first = 0
        while first < p:
            end = int(work.constants[k, _END * p + first])
            rest = moments[first, 1]
            for j in range(first, end):
                rest -= moments[j, 0]
            for j in range(first, end):
                work.theta[k, j] = math.log(
                    max(moments[j, 0], _LEAST_COUNT) / max(rest, _LEAST_COUNT)
                )
            first = end


class Items(Composite):
    has_fast_em = True

    def kernels(self) -> Mapping[str, Kernel]:
        kernels = prepare, log_density, accumulate, information, m_step
        return {kernel.function.__name__: kernel for kernel in kernels}

    def sizes(self) -> FamilySizes:
        p = self.specification.p
        ends = tuple(part.predictors[-1] + 1 for part in self.parts for _ in part.predictors)
        return FamilySizes(3 * p, 2 * p, p, 0, ends)
