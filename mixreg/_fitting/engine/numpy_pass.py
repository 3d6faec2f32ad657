"""The pass for a law without kernels: NumPy evaluates the law, and the usual pass mixes it."""

import numpy as np

from ..._kernels.lanes import LANES, tiles
from ..._likelihood import passes
from ..._likelihood.buffers import MOMENTS, PRODUCTS, Workspace
from ..._likelihood.terms import Evaluator
from .rows import TiledRows

ROWS_AT_ONCE = 4096  # so that the points of all differences stay in the cache
OVERHEAD = 2e6  # of a pass through Python, in multiplications


def _mix(
    evaluator: Evaluator, work: Workspace, span: tuple[int, int], level: int, candidate: int
) -> None:
    k = work.shape.k
    experts = work.shape.experts
    count = span[1] - span[0]
    terms = evaluator(work.theta[:, :experts], level)
    work.given = tiles(k * (experts + 2), count)
    work.first_given = span[0]
    given = work.given.reshape(k, experts + 2, count * LANES)[..., : terms.logs.shape[1]]
    given[:, 0] = terms.logs
    if terms.scores is not None:
        given[:, 1:-1] = terms.scores
    passes.run_pass(work, *span, level, candidate)
    if level & MOMENTS and terms.curvatures is not None:
        work.sums.moments[:], work.sums.curvature[:] = terms.curvatures(given[:, -1])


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
        _mix(data.evaluator(*span, at_entry=True), work, span, level, candidate)
    finally:
        work.table, work.out, entered = table, out, work.out
    names = "llf", "gradient", "curvature", "own_products", "cross_products"
    earlier = [getattr(sums, name).copy() for name in names]
    gate = sums.posterior_gate.copy()
    _mix(data.evaluator(*span), work, span, level, candidate)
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
            _mix(data.evaluator(first, last), work, (first, last), level, candidate)
