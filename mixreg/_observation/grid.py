"""The even grid to which responses were rounded, as their intervals show it."""

from typing import NamedTuple, Self

import numpy as np

_SLACK = 1e-6  # of a step, for ends that were computed in floating point
_UNEVEN = (
    "New responses cannot be simulated, since these intervals do not lie on one even grid, and so "
    "do not say how other values would have been recorded. Use bootstrap(kind='rows'), or BIC."
)


class Grid(NamedTuple):
    """Intervals of one width. The lowest and the highest may be open or cut short."""

    origin: float  # the lower end of one of them
    width: float
    step: float  # for counts, whose intervals hold both ends, it is one more than the width
    lowest: tuple[float, float]  # the interval of all values under its upper end
    highest: tuple[float, float]
    exact_zeros: bool  # whether a zero is recorded as itself

    @classmethod
    def of(cls, lower: np.ndarray, upper: np.ndarray, *, discrete: bool) -> Self:
        """Raises a ValueError if the intervals lie on none."""
        zeros = (lower == 0) & (upper == 0)
        intervals = np.unique(np.column_stack([lower, upper])[~zeros], axis=0)
        inner = intervals[1:-1] if len(intervals) > 2 else intervals
        widths = np.diff(inner)[:, 0]
        if not (len(inner) and np.isfinite(widths).all() and widths.max() + discrete > 0):
            raise ValueError(_UNEVEN)
        origin = inner[widths.argmax(), 0]
        width = widths.max()
        step = width + discrete

        def on_grid(starts: np.ndarray) -> np.ndarray:
            steps = (starts - origin) / step
            return np.isclose(steps, np.round(steps), rtol=0, atol=_SLACK)

        if not (on_grid(intervals[1:, 0]).all() and on_grid(intervals[:-1, 1] - width).all()):
            raise ValueError(_UNEVEN)
        if np.ptp(widths) > _SLACK * step or intervals[0, 1] > intervals[1:, 1].min(initial=np.inf):
            raise ValueError(_UNEVEN)
        is_whole = np.isclose(np.diff(intervals)[:, 0], width, rtol=0, atol=_SLACK * step)
        lowest = (-np.inf, -np.inf) if is_whole[0] else tuple(intervals[0])
        highest = (np.inf, np.inf) if is_whole[-1] else tuple(intervals[-1])
        return cls(origin, width, step, lowest, highest, bool(zeros.any()))

    def ends(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the interval that holds each value."""
        lower = self.origin + self.step * np.floor((values - self.origin) / self.step)
        ends = np.column_stack([lower, lower + self.width])
        ends[values <= self.lowest[1]] = self.lowest
        ends[values >= self.highest[0]] = self.highest
        if self.exact_zeros:
            ends[values == 0] = 0.0
        return ends[:, 0], ends[:, 1]
