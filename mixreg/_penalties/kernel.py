"""A penalty's value, gradient and curvature. A model without one never compiles this."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.algebra import add_free
from .._kernels.compiling import Kernel, inlined
from .._likelihood.buffers import NO_PENALTY, VALUE, PenaltyTerms, Workspace
from .._model.layout import Layout
from .penalty import Quadratic

_FIRST, _SIZE, _PAIRWISE, _COMPONENT = range(4)  # the columns of PenaltyTerms.spans


class Restraints(NamedTuple):
    """Each adds half the square of (slopes * theta).sum() - target to the penalty."""

    slopes: np.ndarray  # (count, k, width)
    targets: np.ndarray

    @classmethod
    def over(
        cls, layout: Layout, theta: np.ndarray, slopes: np.ndarray, gaps: np.ndarray
    ) -> "Restraints":
        """That draw the rows of `slopes`, times the free parameters, over `gaps` from theta."""
        return cls(
            np.array([layout.placed(row) for row in slopes]), slopes @ layout.flatten(theta) + gaps
        )


NO_RESTRAINTS = Restraints(NO_PENALTY.restraints, NO_PENALTY.targets)


def _span(term: Quadratic) -> list[int]:
    component = -1 if term.component is None else term.component
    return [term.first, len(term.matrix), term.pairwise, component]


def terms_of(
    quadratics: Sequence[Quadratic], restraints: Restraints = NO_RESTRAINTS
) -> PenaltyTerms:
    """As the kernel reads them."""
    if not quadratics and not len(restraints.targets):
        return NO_PENALTY
    spans = np.array([_span(term) for term in quadratics], np.int64)
    size = max((len(term.matrix) for term in quadratics), default=0)
    matrices = np.zeros((len(spans), size, size))
    centres = np.zeros((len(spans), size))
    for matrix, centre, quadratic in zip(matrices, centres, quadratics, strict=True):
        matrix[: len(quadratic.matrix), : len(quadratic.matrix)] = quadratic.matrix
        centre[: len(quadratic.matrix)] = quadratic.centre
    tails = np.array([term.tail for term in quadratics])
    return PenaltyTerms(
        penalise.address, spans.reshape(-1, 4), matrices, centres, tails, *restraints
    )


@inlined
def _gap(work: Workspace, term: int, k: int, other: int, at: int) -> float:
    """A row past theta's is the term's centre."""
    entry = work.solver.penalty.spans[term, _FIRST] + at
    if other < work.shape.k:
        return work.theta[k, entry] - work.theta[other, entry]
    return work.theta[k, entry] - work.solver.penalty.centres[term, at]


@inlined
def _add_term(work: Workspace, term: int, k: int, other: int, weight: float, task: int) -> float:
    """For the difference between rows k and `other`."""
    solver = work.solver
    penalty = work.solver.penalty
    gradient = work.sums.gradient
    first = penalty.spans[term, _FIRST]
    size = penalty.spans[term, _SIZE]
    matrix = penalty.matrices[term]
    tail = penalty.tails[term]
    mine = solver.free[k, first:]
    theirs = solver.free[other, first:] if other < work.shape.k else solver.none_free[first:]
    square = 0.0
    for a in range(size):
        for b in range(size):
            square += _gap(work, term, k, other, a) * matrix[a, b] * _gap(work, term, k, other, b)
    value = 0.5 * weight * (tail * math.log(1.0 + square / tail) if tail else square)
    # Under a tail the curvature is that of the quadratic which touches it, and so stays positive.
    weight /= 1.0 + square / tail if tail else 1.0
    for a in range(size):
        for b in range(size):
            bend = weight * matrix[a, b]
            if task == VALUE:
                slope = bend * _gap(work, term, k, other, b)
                gradient[k, first + a] -= slope
                if other < work.shape.k:
                    gradient[other, first + a] += slope
            elif bend:
                add_free(solver.metric, mine[a], mine[b], bend)
                add_free(solver.metric, theirs[a], theirs[b], bend)
                add_free(solver.metric, mine[a], theirs[b], -bend)
                add_free(solver.metric, theirs[a], mine[b], -bend)
    return value


@inlined
def _add_restraint(work: Workspace, slopes: np.ndarray, target: float, task: int) -> float:
    free = work.solver.free
    gap = -target
    for k in range(slopes.shape[0]):
        for e in range(slopes.shape[1]):
            gap += slopes[k, e] * work.theta[k, e]
    for k in range(slopes.shape[0]):
        for e in range(slopes.shape[1]):
            if task == VALUE:
                work.sums.gradient[k, e] -= gap * slopes[k, e]
            for j in range(slopes.shape[0] if task != VALUE and slopes[k, e] else 0):
                for f in range(slopes.shape[1]):
                    add_free(
                        work.solver.metric, free[k, e], free[j, f], slopes[k, e] * slopes[j, f]
                    )
    return 0.5 * gap * gap


@Kernel
def penalise(work: Workspace, task: int) -> float:
    """The value. VALUE takes its gradient from sums.gradient; CURVATURE adds to solver.metric."""
    penalty = work.solver.penalty
    count = work.shape.count
    value = 0.0
    for term in range(len(penalty.targets)):
        value += _add_restraint(work, penalty.restraints[term], penalty.targets[term], task)
    for term in range(len(penalty.spans)):
        pairwise = penalty.spans[term, _PAIRWISE]
        only = penalty.spans[term, _COMPONENT]
        for k in range(max(only, 0), work.shape.k if only < 0 else only + 1):
            for other in range(k + 1 if pairwise else count, count if pairwise else count + 1):
                value += _add_term(work, term, k, other, 1.0 / count if pairwise else 1.0, task)
    return value
