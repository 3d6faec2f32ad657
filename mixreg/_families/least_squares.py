"""The M-step for the means of Gaussian and t components."""

from .._kernels.algebra import JITTER, solve, symmetric
from .._kernels.compiling import inlined
from .._likelihood.buffers import Workspace

EMPTY = 1e-8  # a component with fewer expected rows keeps its spread
TINY = 1e-300
_SHARED_JITTER = 1e-6  # of all columns' sums of squares, for a column that has none


@inlined
def least_squares(work: Workspace) -> float:
    """Move each mean to its weighted fit, from the moments of (x, residuals). Returns all rows.

    Shared coefficients stay. The products of the new residuals are left in solver.pooled.
    """
    shape = work.shape
    system = work.solver.system
    pooled = work.solver.pooled
    d = shape.d
    unshared = shape.unshared
    p = shape.p
    all_rows = 0.0
    for k in range(shape.k):
        moments = work.sums.moments[k]
        size = 0.0
        for a in range(unshared):
            size += moments[a, a]
        for a in range(unshared):
            for b in range(a, unshared + p):
                system[a, b] = moments[b + (d - unshared) * (b >= unshared), a]
            system[a, a] += JITTER * (moments[a, a] + _SHARED_JITTER * size) + TINY
        moved = unshared * solve(system, unshared, p)
        for j in range(p):
            for a in range(moved):
                work.theta[k, j * d + a] += system[a, unshared + j]
            for other in range(p):
                value = symmetric(moments, d + j, d + other)
                for a in range(moved):
                    value -= system[a, unshared + j] * moments[d + other, a]
                pooled[k, j, other] = value
                pooled[shape.k, j, other] = value + (pooled[shape.k, j, other] if k else 0.0)
        all_rows += work.sums.rows[k]
    return all_rows
