"""The M-step of a spectral covariance: its axes and its scales in turn, each at its best."""

import math

from ..._kernels.compiling import Kernel, inlined
from ..._likelihood.buffers import Workspace
from ..least_squares import EMPTY, TINY, least_squares
from .kernels import (
    ANGLES,
    AXES,
    PRECISIONS,
    PRODUCTS,
    SHAPE,
    SPARE,
    VOLUME,
    along_axes,
    at,
    rotate,
    set_axes,
)

MOST_ELONGATION = 20.0  # a bound on each log scale against their mean
_ROUNDS = 4


@inlined
def _sharers(work: Workspace, k: int, entry: int) -> tuple[int, int]:
    """The range of components that have the same parameter as k in this entry."""
    tied = work.solver.free[0, entry] == work.solver.free[work.shape.k - 1, entry]
    return (0, work.shape.k) if tied else (k, k + 1)


@inlined
def _set_scales(work: Workspace) -> None:
    """The shapes given the volumes, and then the volumes."""
    p = work.shape.p
    theta = work.theta
    constants = work.constants
    volume = work.shape.starts[VOLUME]
    shape = work.shape.starts[SHAPE]
    for k in range(work.shape.k):
        first, last = _sharers(work, k, shape)
        logs = constants[k, at(work, SPARE, 0, 0) :]
        centre = 0.0
        for j in range(p):
            squares = TINY
            for other in range(first, last):
                squares += max(constants[other, at(work, PRODUCTS, j, j)], 0.0) * math.exp(
                    -2.0 * theta[other, volume]
                )
            logs[j] = 0.5 * math.log(squares)
        widest = logs[0]
        for j in range(p):
            widest = max(widest, logs[j])
        for j in range(p):
            logs[j] = max(logs[j], widest - MOST_ELONGATION)
            centre += logs[j] / p
        for j in range(p):
            logs[j] -= centre
            if j + 1 < p:
                theta[k, shape + j] = logs[j]
    for k in range(work.shape.k):
        first, last = _sharers(work, k, volume)
        squares = 0.0
        rows = 0.0
        for other in range(first, last):
            rows += work.sums.rows[other]
            for j in range(p):
                ratio = math.exp(-2.0 * constants[other, at(work, SPARE, 0, j)])
                squares += ratio * constants[other, at(work, PRODUCTS, j, j)]
        if rows > EMPTY:
            theta[k, volume] = 0.5 * math.log(max(squares, 1e-40) / (p * rows))
        for j in range(p):
            log_scale = theta[k, volume] + constants[k, at(work, SPARE, 0, j)]
            constants[k, at(work, PRECISIONS, 0, j)] = math.exp(-2.0 * log_scale)


@inlined
def _sweep(work: Workspace) -> None:
    """Jacobi's method: each pair of axes takes the turn that most shortens the distances."""
    p = work.shape.p
    constants = work.constants
    for k in range(work.shape.k):
        first, last = _sharers(work, k, work.shape.starts[ANGLES])
        for i in range(p if k == first else 0):
            for j in range(i + 1, p):
                cos = sin = 0.0
                for other in range(first, last):
                    theirs = constants[other]
                    gap = theirs[at(work, PRECISIONS, 0, j)] - theirs[at(work, PRECISIONS, 0, i)]
                    cos += gap * (
                        theirs[at(work, PRODUCTS, i, i)] - theirs[at(work, PRODUCTS, j, j)]
                    )
                    sin += gap * 2.0 * theirs[at(work, PRODUCTS, i, j)]
                angle = 0.5 * math.atan2(sin, cos)
                for other in range(first, last):
                    theirs = constants[other]
                    rotate(theirs, at(work, AXES, 0, i), at(work, AXES, 0, j), p, p, angle)
                    rotate(theirs, at(work, PRODUCTS, 0, i), at(work, PRODUCTS, 0, j), p, p, angle)
                    rotate(
                        theirs,
                        at(work, PRODUCTS, i, 0),
                        at(work, PRODUCTS, j, 0),
                        1,
                        p,
                        angle,
                    )


@inlined
def _set_angles(work: Workspace, k: int) -> None:
    """Those whose rotations undo D. An axis may be reversed, so each is within a quarter turn."""
    p = work.shape.p
    constants = work.constants[k]
    entry = work.shape.starts[ANGLES]
    for i in range(p):
        for j in range(i + 1, p):
            pivot = constants[at(work, AXES, i, i)]
            below = constants[at(work, AXES, j, i)]
            work.theta[k, entry] = math.atan2(below * math.copysign(1.0, pivot), abs(pivot))
            rotate(
                constants,
                at(work, AXES, i, 0),
                at(work, AXES, j, 0),
                1,
                p,
                work.theta[k, entry],
            )
            entry += 1


@Kernel
def m_step(work: Workspace) -> None:
    least_squares(work)
    turns = work.shape.experts > work.shape.starts[ANGLES]
    for k in range(work.shape.k):
        set_axes(work, k)
        along_axes(work, k, work.solver.pooled[k], 0)
    for _ in range(_ROUNDS):
        if turns:
            _sweep(work)
        _set_scales(work)
    for k in range(work.shape.k if turns else 0):
        _set_angles(work, k)
