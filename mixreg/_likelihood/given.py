"""The kernels through which a law in NumPy joins the pass.

For each component, work.given holds every unit's log density, then its scores, and then room for
its weight in that component, with which the law sums its curvature afterwards.
"""

from .._kernels.compiling import Kernel
from .._kernels.lanes import load, repeat, store, total
from .buffers import SCORES, Workspace


@Kernel
def prepare(work: Workspace) -> None:
    """For a family that has no constants."""


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    for k in range(work.shape.k):
        for t in range(start, stop):
            logs = load(work.given, k * (work.shape.experts + 2), t - work.first_given)
            store(work.shares, k, t - start, logs)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    experts = work.shape.experts
    rows = work.table.rows
    count = repeat(0.0)
    first = k * (experts + 2) + 1
    for t in range(start, stop):
        weight = load(work.scores, experts, t - start)
        store(work.given, first + experts, t - work.first_given, weight)
        for e in range(experts if level & SCORES else 0):
            store(work.scores, e, t - start, load(work.given, first + e, t - work.first_given))
        for s in range(work.table.first_slice[t], work.table.first_slice[t + 1]):
            count += weight * load(rows, s, rows.shape[1] - 1)
    return total(count)


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    """For a family whose moments are its metric, and whose curvature is its information."""
    for a in range(work.shape.experts):
        for b in range(a + 1):
            work.solver.own_metric[a, b] = work.sums.moments[k, a, b]
            work.solver.own_information[a, b] = work.sums.curvature[k, a, b]


KERNELS = {
    kernel.function.__name__: kernel for kernel in (prepare, log_density, accumulate, information)
}
