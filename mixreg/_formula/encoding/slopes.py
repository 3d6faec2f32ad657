"""The derivative of a factor in one variable, row by row, and whether the factor has jumps.

A formula may call any function, so derivatives are differences. Each row finds its own step, and
looks to each side apart: a threshold or the end of a spline may lie on the other.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...exceptions import MixregError

# The factor's columns in the given rows, where the variable has the given values.
Evaluate = Callable[[np.ndarray, np.ndarray], np.ndarray]

_FIRST_STEP = 1e-7  # of a value's size, or of the variable's spread if that is smaller
_FINEST_STEP = 1e-11  # of a value's size, under which the step itself is rounded
_STEP_GROWTH = 10.0
_MOST_STEPS = 30
_FARTHER = 1.618  # no ratio of small integers, so that two rounded differences do not agree
_AGREEMENT = 1e-5  # between the slopes over both steps
_ROUNDING = 1e-10  # of the factor's value: a smaller difference has too few digits
_CLEAR = 1e-6  # and past this, a longer step would bring no further digit that matters
_CURVED = 1e-2  # slopes that differ more are those of a jump, or of a vertical tangent
_PANELS, _CUTS, _ZOOMS = 64, 16, 14  # the search for jumps ends at neighbouring floats


class Slopes(NamedTuple):
    """`values` is (rows, columns), with NaN where there is no finite derivative."""

    values: np.ndarray
    kinks: np.ndarray  # rows whose two sides differ, and get the mean of both


def _largest(columns: np.ndarray) -> np.ndarray:
    return np.abs(columns).max(axis=-1)


def _on_one_side(
    evaluate: Evaluate,
    x: np.ndarray,
    here: np.ndarray,
    steps: np.ndarray,
    end: np.ndarray,
    hidden: float,
) -> np.ndarray:
    """Steps grow until their difference stands clear of rounding. They never pass `end`."""
    slopes = np.full(here.shape, np.nan)
    flat = np.zeros(len(x), dtype=bool)
    size = _largest(here)
    rows = np.arange(len(x))
    for _ in range(_MOST_STEPS):
        rows = rows[np.abs(_FARTHER * steps[rows]) <= np.abs(end - x)[rows]]
        if not len(rows):
            break
        points = [x[rows] + share * steps[rows] for share in (1.0, _FARTHER)]
        try:
            rises = [evaluate(rows, point) - here[rows] for point in points]
        except MixregError:  # the factor does not exist on this side
            break
        runs = [(point - x[rows])[:, None] for point in points]
        near, far = (rise / run for rise, run in zip(rises, runs, strict=True))
        slope = near + (near - far) * runs[0] / (runs[1] - runs[0])
        gap = _largest(near - far)
        steepness = _largest(near)
        rise = _largest(rises[1])
        agreed = (gap <= _AGREEMENT * steepness) & (rise > _ROUNDING * size[rows])
        agreed &= _largest(slope - slopes[rows]) <= _AGREEMENT * steepness  # with the last steps
        clear = rise > _CLEAR * np.maximum(size[rows], hidden)
        vertical = (gap > _CURVED * steepness) & (steepness > _largest(far))
        slope[clear & vertical] = np.nan
        slope[clear & (flat[rows] | (steepness == 0))] = 0.0  # the step has passed a threshold
        slopes[rows] = slope
        flat[rows] = rise == 0
        rows = rows[~(agreed | clear)]
        steps = steps * _STEP_GROWTH
    return slopes


def slopes_of(
    evaluate: Evaluate, x: np.ndarray, here: np.ndarray, ends: tuple[float, float], spread: float
) -> Slopes:
    """`here` holds the factor's values at x. Steps from within `ends` stay within them."""
    size = np.abs(x)
    size = np.where(size > 0, size, size[size > 0].min(initial=spread))
    steps = np.maximum(_FIRST_STEP * np.minimum(size, spread), _FINEST_STEP * size)
    reach = np.maximum(size, spread)
    low = np.where(x >= ends[0], ends[0], x - reach)
    high = np.where(x <= ends[1], ends[1], x + reach)
    largest = np.abs(here).max()
    with suppress(MixregError):
        largest = max(largest, np.abs(evaluate(np.zeros(2, dtype=int), np.array(ends))).max())
    hidden = min(largest, 1.0)  # a term such as log(1 + x) rounds more than its value shows
    left = _on_one_side(evaluate, x, here, -steps, low, hidden)
    right = _on_one_side(evaluate, x, here, steps, high, hidden)
    both = (left + right) / 2
    kinks = _largest(left - right) > _CURVED * (
        _largest(both) + _largest(np.nan_to_num(both)).mean()
    )
    return Slopes(np.where(np.isnan(left), right, np.where(np.isnan(right), left, both)), kinks)


def has_jump(evaluate: Evaluate, x: np.ndarray) -> bool:
    """Between some rows, the search closes in on the largest change. A jump does not shrink."""
    order = np.argsort(x)
    rows = order[np.unique(np.linspace(0, len(x) - 1, _PANELS + 1).astype(int))]
    rows, low, high = rows[:-1], x[rows[:-1]], x[rows[1:]]
    changes: list[np.ndarray] = []
    for _ in range(_ZOOMS if len(rows) else 0):
        points = np.linspace(low, high, _CUTS + 1, axis=1)
        try:
            values = evaluate(np.repeat(rows, _CUTS + 1), points.ravel())
        except MixregError:  # it is not even finite between two rows
            return True
        rises = np.diff(values.reshape(len(rows), _CUTS + 1, -1), axis=1)
        # Less the usual rise, so that a small jump shows on a steep slope.
        odd = _largest(rises - np.median(rises, axis=1, keepdims=True))
        changes.append(odd.max(axis=1))
        if changes[-1].max() <= _CLEAR * np.abs(values).max():
            return False
        low, high = (points[np.arange(len(rows)), odd.argmax(axis=1) + side] for side in (0, 1))
    return bool(changes and changes[-1].max() > changes[-3].max() / 2)
