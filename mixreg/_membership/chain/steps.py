"""The steps of all series, end to end, and cut into one stretch for each lane.

A period without a row is a step too. Every lane has work, whether the rows are one long series or
many short ones, and the pass joins the stretches exactly.
"""

import threading
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import numpy as np

from ..._kernels.lanes import LANES, tiles
from ..._likelihood.buffers import BLOCK, Series
from ..._model.layout import Layout
from ..._model.sample import PERIOD, SERIES, Sample
from .gate import TRANSITION

# The columns of Series.steps. The conditioned design of the moves follows them.
STARTS, WEIGHT, DESIGN = range(3)


def in_time_order(sample: Sample, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows by series and time, and the periods since the row before; 0 at a series' first.

    `among` marks the rows that count.
    """
    order = np.lexsort((sample.columns[PERIOD], sample.columns[SERIES]))
    if among is not None:
        order = order[among[order]]
    gaps = np.diff(sample.columns[PERIOD][order], prepend=0).astype(np.int64)
    gaps[np.diff(sample.columns[SERIES][order], prepend=-1) != 0] = 0
    return order, gaps


@dataclass(frozen=True)
class Steps:
    """Arrays by lane, unless they say otherwise."""

    lane_of_row: np.ndarray
    lane_of_step: np.ndarray  # in the order of time
    owner: np.ndarray  # the step's row, or else the next one
    table: np.ndarray  # as Series.steps
    slots: np.ndarray  # as Series.slots
    is_stationary: bool
    _spaces: WeakValueDictionary[tuple[int, int], Series] = field(
        default_factory=WeakValueDictionary
    )

    @classmethod
    def of(cls, sample: Sample, basis: np.ndarray, *, is_stationary: bool) -> "Steps":
        """A stationary start is a step of its own, so that it has no response to allow for."""
        order, gaps = in_time_order(sample)
        is_first = gaps == 0
        gaps[is_first] = 1 + is_stationary
        ends = np.cumsum(gaps)
        tile_count = -(-ends[-1] // LANES)
        lane_of_step = np.arange(tile_count * LANES).reshape(tile_count, LANES).T.ravel()
        used = lane_of_step[: ends[-1]]
        owner = np.full(len(lane_of_step), order[-1])
        owner[used] = np.repeat(order, gaps)
        lane_of_row = np.empty(len(sample), dtype=int)
        lane_of_row[order] = lane_of_step[ends - 1]

        design = sample.columns[TRANSITION] @ np.linalg.inv(basis)
        table = tiles(tile_count, DESIGN + len(basis))
        tile, lane = np.divmod(lane_of_step[(ends - gaps)[is_first]], LANES)
        table[tile, STARTS, lane] = 1.0
        table[used // LANES, WEIGHT, used % LANES] = sample.counts[owner[used]]
        table[:, DESIGN:] = design[owner].reshape(tile_count, LANES, -1).swapaxes(1, 2)
        has_starts = table[:, STARTS].max(axis=1) > 0
        differs = (table[1:, DESIGN:] != table[:-1, DESIGN:]).any(axis=(1, 2))
        is_new = np.append(True, differs | has_starts[1:] | has_starts[:-1])
        return cls(lane_of_row, used, owner, table, np.cumsum(is_new) - 1, is_stationary)

    def by_lane(self, sample: Sample) -> Sample:
        """A row for each lane. One that was not seen repeats its owner, with a weight of zero."""
        weights = np.zeros(len(self.owner))
        weights[self.lane_of_row] = sample.counts
        columns = {n: c for n, c in sample.columns.items() if n not in (SERIES, PERIOD)}
        return replace(replace(sample, columns=columns).take(self.owner), weights=weights)

    def work(self, layout: Layout) -> tuple[float, float]:
        """What the chain adds to a lane's gradient, and to its Hessian, in multiplications."""
        count = layout.count
        size = count * layout.width
        of_moves = 40 * count**2 * (self.slots[-1] + 1) / len(self.slots)
        gradient = 3 * count**3 + 12 * count**2 + of_moves
        return gradient, gradient + 2 * (size + count) * (6 * count**2 + size)

    def space(self, layout: Layout) -> Series:
        """For this thread. Each pass fills it anew, so engines with as many states share one."""
        key = threading.get_ident(), layout.count
        if (space := self._spaces.get(key)) is None:
            space = self._spaces[key] = self._new_space(layout)
        return space

    def _new_space(self, layout: Layout) -> Series:
        """Pages that a pass never touches take no memory."""
        count = layout.count
        size = count * layout.width
        length = BLOCK + 1
        return Series(
            steps=self.table,
            slots=self.slots,
            gate_columns=layout.specification.q,
            is_stationary=self.is_stationary,
            moves=tiles(self.slots[-1] + 1, count * count),
            first_matrices=tiles(len(self.table) * self.is_stationary, count * count),
            states=tiles(len(self.table), 2 * count + 2),
            scratch=tiles(3, max(count * count, size)),
            filtered=tiles(2, count),
            pairs=tiles(count * count, length),
            designs=tiles(layout.specification.q + self.table.shape[1] - DESIGN, length),
            settling=tiles(count**3 * self.is_stationary, length),
            mean_scores=tiles(BLOCK, size),
            per_posterior=tiles(count, length),
            past_scores=tiles(size + count, count),
            bridges=tiles(count, size),
        )
