"""Quantiles, modes and most probable sets of many mixtures on the whole numbers at once."""

from collections.abc import Callable, Iterator

import numpy as np

from .._support.checks import check_limit
from .mixtures import Mixtures
from .univariate import component_quantiles, packed, widened

_NEGLECTED = 1e-12  # the probability beyond each end of a listed support
_CELLS = 2_000_000  # probabilities that are held at once
_SLACK = 1e-12  # a cdf that misses its order by this share, through rounding, has reached it


def first_count(reached: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """The least whole number from 0 at which a rising test holds, searched from about `start`."""
    known = np.isfinite(start)
    low, high = np.full(start.shape, -1.0), np.ceil(np.where(known, start, 0.0))
    while (short := known & ~reached(high) & (high < 2.0**53)).any():
        low, high = np.where(short, high, low), np.where(short, 2 * high + 1, high)
    while (high - low > np.maximum(np.spacing(high), 1)).any():
        middle = np.ceil((low + high) / 2)
        holds = reached(middle)
        low, high = np.where(holds, low, middle), np.where(holds, middle, high)
    return np.where(known, high, start)


def tail_point(mixtures: Mixtures, tail: np.ndarray, upper: bool) -> np.ndarray:
    """The least count whose cdf is at least `tail`, or whose sf is at most that if `upper`."""
    start = mixtures.mean()[:, 0] + 0.0 * tail
    if not upper:
        return first_count(lambda y: mixtures.cdf(y) >= tail * (1 - _SLACK), start)
    found = first_count(lambda y: mixtures.sf(y) <= tail * (1 + _SLACK), start)
    return np.where(tail == 0, component_quantiles(mixtures, 0.0, True).max(axis=0), found)


def supports(
    mixtures: Mixtures, neglected: float = _NEGLECTED
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of rows, each with counts (values, rows) that hold nearly all their probability."""
    tails = np.full(len(mixtures), neglected)
    first, last = (tail_point(mixtures, tails, upper) for upper in (False, True))
    length = int(np.nanmax(last - first, initial=0)) + 1
    check_limit("possible counts", length, "This distribution", "Use its quantiles instead.")
    step = max(_CELLS // (length * mixtures.k), 1)
    for start in range(0, len(mixtures), step):
        rows = slice(start, start + step)
        yield rows, first[rows] + np.arange(np.nanmax((last - first)[rows], initial=0) + 1)[:, None]


def _tables(mixtures: Mixtures) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Counts and their probabilities, as (rows, values)."""
    for rows, counts in supports(mixtures):
        yield counts.T, np.exp(mixtures.take(rows).logpdf(counts[..., None])).T


def modes(mixtures: Mixtures, min_mass: float) -> np.ndarray:
    """(n, modes): counts more probable than the last and no less than the next."""
    found = []
    for counts, chances in _tables(mixtures):
        rising = np.diff(chances, prepend=0.0, append=0.0) > 0
        feet = rising[:, :-1] & ~np.hstack([np.zeros((len(counts), 1), bool), rising[:, :-2]])
        hills = np.cumsum(feet).reshape(feet.shape)
        masses = np.bincount(hills.ravel(), np.nan_to_num(chances).ravel())[hills]
        peaks = rising[:, :-1] & ~rising[:, 1:] & (masses >= min_mass)
        found.append(packed(np.nonzero(peaks)[0], counts[peaks], len(counts)))
    return widened(found)


def hdr(mixtures: Mixtures, confidence: np.ndarray) -> np.ndarray:
    """(n, runs, 2): the fewest counts that hold `confidence`, as runs from first to last."""
    found, done = [], 0
    for counts, chances in _tables(mixtures):
        order = np.argsort(-chances, axis=1, kind="stable")
        ranked, inside = np.take_along_axis(chances, order, 1), np.zeros(counts.shape, dtype=bool)
        wanted = confidence[done : (done := done + len(counts)), None] * (1 - _SLACK)
        np.put_along_axis(inside, order, np.cumsum(ranked, axis=1) - ranked < wanted, 1)
        edges = np.diff(inside.astype(int), prepend=0, append=0)
        opens, closes = edges[:, :-1] > 0, edges[:, 1:] < 0
        runs = np.column_stack([counts[opens], counts[closes]])
        found.append(packed(np.nonzero(opens)[0], runs, len(counts)))
    return widened(found)
