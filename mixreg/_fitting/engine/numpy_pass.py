"""The pass for a law without kernels: NumPy evaluates the law, and the usual pass mixes it."""

from itertools import pairwise

import numpy as np

from ..._kernels.lanes import LANES, tiles
from ..._likelihood.buffers import MOMENTS, PRODUCTS, Workspace
from .rows import TiledRows

ROWS_AT_ONCE = 4096  # so that the points of all differences stay in the cache
OVERHEAD = 2e6  # of a pass through Python, in multiplications


def _mix(
    data: TiledRows,
    work: Workspace,
    span: tuple[int, int],
    level: int,
    candidate: int,
    at_entry: bool = False,
) -> None:
    """A chain's pass needs the law in all tiles, whichever it reports on."""
    k = work.shape.k
    experts = work.shape.experts
    cuts = list(span)
    if data.steps is not None:
        count = len(data.table.units)
        cuts = [*range(0, count, ROWS_AT_ONCE // LANES), count]
    work.given = tiles(k * (experts + 2), cuts[-1] - cuts[0])
    work.first_given = cuts[0]
    by_lane = work.given.reshape(k, experts + 2, -1)
    parts = []
    for first, last in pairwise(cuts):
        terms = data.evaluator(first, last, at_entry)(work.theta[:, :experts], level)
        given = by_lane[..., (first - cuts[0]) * LANES :][..., : terms.logs.shape[1]]
        given[:, 0] = terms.logs
        if terms.scores is not None:
            given[:, 1:-1] = terms.scores
        if level & MOMENTS and terms.curvatures is not None:
            parts.append((terms.curvatures, given[:, -1]))
    data.specification.membership.kernels[0](work, *span, level, candidate)
    if parts:
        sums = sum(curvatures(weights) for curvatures, weights in parts)
        work.sums.moments[:], work.sums.curvature[:] = sums  # type: ignore[misc]


def _given_entry(
    data: TiledRows, work: Workspace, span: tuple[int, int], level: int, candidate: int
) -> None:
    """The pass less that of surviving to the entry, which is a mixture with the same gate."""
    sums = work.sums
    table = work.table
    out = work.out
    sums.everything[:] = 0.0
    work.table = data.table_at_entry
    work.out = np.zeros_like(out)
    try:
        _mix(data, work, span, level, candidate, at_entry=True)
    finally:
        work.table, work.out, entered = table, out, work.out
    names = "llf", "gradient", "curvature", "own_products", "cross_products"
    earlier = [getattr(sums, name).copy() for name in names]
    gate = sums.posterior_gate.copy()
    _mix(data, work, span, level, candidate)
    for name, selected in zip(names, earlier, strict=True):
        getattr(sums, name)[...] -= selected
    sums.prior_gate[:] = gate
    entered[:, 1 : 1 + work.shape.k] = 0.0  # the posteriors stay
    out -= entered
    if level & PRODUCTS:  # the gate's own information cancels, though the metric keeps it
        shape = work.shape
        selected = (
            np.arange(shape.count)[:, None] * shape.width + shape.experts + np.arange(shape.q)
        ).ravel()
        sums.cross_products[np.ix_(selected, selected)] += sums.gate_products[
            : len(selected), : len(selected)
        ]


def run_pass(
    data: TiledRows, work: Workspace, first: int, last: int, level: int, candidate: int
) -> None:
    """As `passes.run_pass`."""
    with np.errstate(all="ignore"):
        if data.specification.observation.is_conditional:
            _given_entry(data, work, (first, last), level, candidate)
        else:
            _mix(data, work, (first, last), level, candidate)
