"""A penalty's value, gradient and curvature. A model without one never compiles this."""

from collections.abc import Sequence

import numpy as np

from ..._kernels.algebra import add_free
from ..._kernels.compiling import Kernel, inlined
from ..model.penalty import Quadratic
from .buffers import NO_PENALTY, VALUE, PenaltyTerms, Workspace

_FIRST, _SIZE, _PAIRWISE = range(3)  # the columns of PenaltyTerms.spans


def terms_of(quadratics: Sequence[Quadratic]) -> PenaltyTerms:
    """As the kernel reads them."""
    if not quadratics:
        return NO_PENALTY
    spans = np.array([[own.first, len(own.matrix), own.pairwise] for own in quadratics], np.int64)
    matrices = np.zeros((len(spans), *[spans[:, _SIZE].max()] * 2))
    for matrix, own in zip(matrices, quadratics, strict=True):
        matrix[: len(own.matrix), : len(own.matrix)] = own.matrix
    return PenaltyTerms(penalise.address, spans, matrices)


@inlined
def _gap(work: Workspace, k: int, other: int, entry: int) -> float:
    """A row past theta's is one of zeros."""
    return work.theta[k, entry] - (work.theta[other, entry] if other < work.shape.k else 0.0)


@inlined
def _add_term(work: Workspace, term: int, k: int, other: int, weight: float, task: int) -> float:
    """For the difference between rows k and `other`."""
    solver, penalty, gradient = work.solver, work.solver.penalty, work.sums.gradient
    first, size = penalty.spans[term, _FIRST], penalty.spans[term, _SIZE]
    matrix, mine = penalty.matrices[term], solver.free[k]
    theirs = solver.free[other] if other < work.shape.k else solver.none_free
    square = 0.0
    for a in range(first, first + size):
        pull = 0.0
        for b in range(first, first + size):
            value = weight * matrix[a - first, b - first]
            pull += value * _gap(work, k, other, b)
            if task != VALUE:
                add_free(solver.metric, mine[a], mine[b], value)
                add_free(solver.metric, theirs[a], theirs[b], value)
                add_free(solver.metric, mine[a], theirs[b], -value)
                add_free(solver.metric, theirs[a], mine[b], -value)
        square += pull * _gap(work, k, other, a)
        if task == VALUE:
            gradient[k, a] -= pull
            if other < work.shape.k:
                gradient[other, a] += pull
    return 0.5 * square


@Kernel
def penalise(work: Workspace, task: int) -> float:
    """The value. VALUE takes its gradient from sums.gradient; CURVATURE adds to solver.metric."""
    spans, count, value = work.solver.penalty.spans, work.shape.count, 0.0
    for term in range(len(spans)):
        pairwise = spans[term, _PAIRWISE]
        for k in range(work.shape.k):
            for other in range(k + 1 if pairwise else count, count if pairwise else count + 1):
                value += _add_term(work, term, k, other, 1.0 / count if pairwise else 1.0, task)
    return value
