"""Quantiles, modes and most probable sets of many mixtures on the whole numbers at once."""

from collections.abc import Callable, Iterator
from operator import attrgetter

import numpy as np

from .._support.checks import check_limit
from .mixtures import Mixtures
from .univariate import component_quantiles, packed, widened

_NEGLECTED = 1e-12  # the probability beyond each end of a listed support
_CELLS = 2_000_000  # probabilities that are held at once
_SMOOTH = 25.0  # from this standard deviation on, a sum over counts is an integral to five digits
_PROBE_SCORES = np.sinh(np.linspace(-2.8, 2.8, 29))
_SLACK = 1e-12  # a cdf that misses its order by this share, through rounding, has reached it


def first_count(reached: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """The least whole number from 0 at which a rising test holds, searched from about `start`."""
    known = np.isfinite(start)
    low = np.full(start.shape, -1.0)
    high = np.ceil(np.where(known, start, 0.0))
    while (short := known & ~reached(high) & (high < 2.0**53)).any():
        low = np.where(short, high, low)
        high = np.where(short, 2 * high + 1, high)
    while (high - low > np.maximum(np.spacing(high), 1)).any():
        middle = np.ceil((low + high) / 2)
        holds = reached(middle)
        low = np.where(holds, low, middle)
        high = np.where(holds, middle, high)
    return np.where(known, high, start)


def tail_point(mixtures: Mixtures, tail: np.ndarray, upper: bool) -> np.ndarray:
    """The least count whose cdf is at least `tail`, or whose sf is at most that if `upper`."""
    start = np.maximum(mixtures.centre(), 0.0) + 0.0 * tail
    if not upper:
        return first_count(lambda y: mixtures.cdf(y) >= tail * (1 - _SLACK), start)
    found = first_count(lambda y: mixtures.sf(y) <= tail * (1 + _SLACK), start)
    return np.where(tail == 0, component_quantiles(mixtures, 0.0, True).max(axis=0), found)


def landmarks(mixtures: Mixtures, scores: np.ndarray) -> np.ndarray:
    """(scores * k, n): counts near each component's quantiles at these normal scores.

    They are Wilson and Hilferty's, for the gamma law with its mean and spread.
    """
    centres, scales = (mixtures.stacked(attrgetter(name)) for name in ("centres", "scales"))
    third = scales / (3 * centres + 1e-300)
    cubes = np.maximum(1 - third**2 + third * scores[:, None, None], 0.0) ** 3
    return np.round(centres * cubes).reshape(-1, len(mixtures))


def is_wide(mixtures: Mixtures) -> np.ndarray:
    """The rows whose counts are too many to list, and every law is smooth from one to the next."""
    centres, scales = (mixtures.stacked(attrgetter(name)) for name in ("centres", "scales"))
    rough = (scales > 0) & ((scales < _SMOOTH) | (scales > centres / 1.5))
    plain = all(part.is_gamma_like for part in mixtures.parts)
    return plain & ~rough.any(axis=0) & (scales.max(axis=0) > 0)


def _modes_of_wide(mixtures: Mixtures, min_mass: float) -> np.ndarray:
    """Each turn lies between two probes, where bisection finds it."""

    def rises(taken: Mixtures, counts: np.ndarray) -> np.ndarray:
        return taken.logpdf(counts[..., None]) > taken.logpdf(counts[..., None] - 1)

    probes = landmarks(mixtures, _PROBE_SCORES)
    probes = np.sort(np.vstack([0 * probes[:1], 0 * probes[:1] + 1, probes]), axis=0)
    rising = (rises(mixtures, probes) | (probes == 0)).T
    rows, places = np.nonzero(rising[:, 1:] != rising[:, :-1])
    some = mixtures.take(rows)
    low = probes[places, rows]
    high = probes[places + 1, rows]
    peaks = rising[rows, places]
    while (high - low > 1).any():
        middle = np.ceil((low + high) / 2)
        before = rises(some, middle[None])[0] == peaks
        low = np.where(before, middle, low)
        high = np.where(before, high, middle)
    below = some.cdf(low)
    last = np.append(rows[1:] != rows[:-1], True)
    masses = np.where(last, 1.0, np.roll(below, -1)) - np.where(
        np.roll(last, 1), 0.0, np.roll(below, 1)
    )
    kept = peaks & (masses >= min_mass)
    return packed(rows[kept], low[kept], len(mixtures))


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
    if (wide := is_wide(mixtures)).any():
        parts = [_modes_of_wide(mixtures.take(wide), min_mass)]
        parts += [] if wide.all() else [modes(mixtures.take(~wide), min_mass)]
        return widened(parts)[np.argsort(np.argsort(~wide, kind="stable"))]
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
    found = []
    done = 0
    for counts, chances in _tables(mixtures):
        order = np.argsort(-chances, axis=1, kind="stable")
        ranked = np.take_along_axis(chances, order, 1)
        inside = np.zeros(counts.shape, dtype=bool)
        wanted = confidence[done : (done := done + len(counts)), None] * (1 - _SLACK)
        np.put_along_axis(inside, order, np.cumsum(ranked, axis=1) - ranked < wanted, 1)
        edges = np.diff(inside.astype(int), prepend=0, append=0)
        opens = edges[:, :-1] > 0
        closes = edges[:, 1:] < 0
        runs = np.column_stack([counts[opens], counts[closes]])
        found.append(packed(np.nonzero(opens)[0], runs, len(counts)))
    return widened(found)
