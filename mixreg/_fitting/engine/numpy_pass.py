"""The pass for a law without kernels: NumPy evaluates the law, and the usual pass mixes it."""

import numpy as np

from ..._kernels.lanes import LANES, tiles
from ..._likelihood.compiled import passes
from ..._likelihood.compiled.buffers import MOMENTS, Workspace
from .rows import TiledRows

ROWS_AT_ONCE = 4096  # so that the points of all differences stay in the cache
OVERHEAD = 2e6  # of a pass through Python, in multiplications


def run_pass(
    data: TiledRows, work: Workspace, first: int, last: int, level: int, candidate: int
) -> None:
    """As `passes.run_pass`."""
    k, experts = work.shape.k, work.shape.experts
    with np.errstate(all="ignore"):
        terms = data.evaluator(first, last)(work.theta[:, :experts], level)
        work.given, work.first_given = tiles(k * (experts + 2), last - first), first
        given = work.given.reshape(k, experts + 2, (last - first) * LANES)[
            ..., : terms.logs.shape[1]
        ]
        given[:, 0] = terms.logs
        if terms.scores is not None:
            given[:, 1:-1] = terms.scores
        passes.run_pass(work, first, last, level, candidate)
        if level & MOMENTS and terms.curvatures is not None:
            work.sums.moments[:], work.sums.curvature[:] = terms.curvatures(given[:, -1])
