"""Quantiles, modes and highest-density regions of many continuous mixtures at once.

Arguments hold one value for each of the mixtures.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from .mixtures import Mixtures, log_sum

# Tail probabilities at which each component is probed for turning points, on both sides.
_PROBES = ndtr(-np.sinh(np.linspace(0.07, 2.8, 20)))[:, None, None]
MOST_PROBED = 100  # components; a larger mixture keeps only some probes, where its weight lies
_KEPT_PROBES = 400
_LARGEST = 1e300
_PROBIT_TOLERANCE = 1e-13
_LAST_STEP, _MOST_STEPS = 1e-7, 200  # from so near in the probit, one Newton step is exact
_NEGLECTED = 1e-12  # the mass beyond the outermost hills
_DEEPEST = 700.0  # log density under the highest mode's, at which a region holds everything


def roots(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ends: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Where functions cross zero; or the nearer end, if rounding hides the change of sign.

    `function(x, which)` gives the values of the functions `which` at x. `ends` is (2, functions).
    """
    from scipy.optimize.elementwise import find_root

    def finite(x: np.ndarray, which: np.ndarray) -> np.ndarray:
        return np.clip(function(x, which.astype(int)), -_LARGEST, _LARGEST)

    low, high = np.sort(ends, axis=0)
    if not len(low):
        return low
    found = find_root(
        finite, (low, high), args=(np.arange(len(low)),), tolerances={"fatol": tolerance}
    )
    nearer = np.where(np.abs(found.f_bracket[0]) <= np.abs(found.f_bracket[1]), *found.bracket)
    return np.where(np.isnan(found.x), nearer, found.x)


def packed(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Values that belong to sorted rows, as one array padded with NaN."""
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    result = np.full((count, places.max(initial=0) + 1, *values.shape[1:]), np.nan)
    result[rows, places] = values
    return result


def widened(arrays: list[np.ndarray]) -> np.ndarray:
    """Padded arrays of different widths, one under the other."""
    widest = max(array.shape[1] for array in arrays)
    pads = [[(0, 0), (0, widest - a.shape[1])] + [(0, 0)] * (a.ndim - 2) for a in arrays]
    pairs = zip(arrays, pads, strict=True)
    return np.concatenate([np.pad(array, pad, constant_values=np.nan) for array, pad in pairs])


def component_quantiles(mixtures: Mixtures, tails: np.ndarray | float, upper: bool) -> np.ndarray:
    """(k, n): where each component has this much probability below, or above if `upper`."""
    tails = np.minimum(tails, 1.0)
    tails = np.broadcast_to(tails, np.broadcast_shapes(tails.shape, (mixtures.k, 1)))
    return np.concatenate(
        [(p.isf if upper else p.ppf)(of_part) for p, of_part in mixtures.split(tails)]
    )


def tail_point(mixtures: Mixtures, tail: np.ndarray, upper: bool) -> np.ndarray:
    """The point with this probability below it, or above it if `upper`; at most a half.

    By Newton's steps on the probit of the tail, which is nearly a straight line. A step that leaves
    the bracket halves it instead. In the signed y used here, the tail always rises.
    """
    sign = -1.0 if upper else 1.0
    each = sign * mixtures.stacked(lambda laws: (laws.isf if upper else laws.ppf)(tail[None]))
    # No component holds more than the whole tail.
    alone = sign * component_quantiles(mixtures, tail / mixtures.weights * (1 + 1e-9), upper)
    low = each.min(axis=0)
    high = np.minimum(each.max(axis=0), alone.min(axis=0))
    points = low.copy()
    rows = np.flatnonzero((low < high) & (tail > 0))
    some = mixtures.take(rows)
    low = low[rows]
    high = high[rows]
    target = ndtri(tail[rows])
    usual = (some.weights * each[:, rows]).sum(axis=0)
    y = np.fmax(np.fmin(usual, high), low)
    stride = np.full(len(rows), np.inf)
    for _ in range(_MOST_STEPS):
        if not len(rows):
            break
        probit = ndtri(np.clip(some.sf(-y) if upper else some.cdf(y), 1e-320, 1 - 1e-16))
        logs = some.component_logpdf((sign * y)[None, :, None])[:, 0] + some.log_weights
        excess = probit - target
        step = excess / (np.sqrt(2 * np.pi) * np.exp(logs + probit**2 / 2).sum(axis=0))
        low = np.where(excess < 0, y, low)
        high = np.where(excess < 0, high, y)
        trusted = (y - step >= low) & (y - step <= high) & (np.abs(step) < stride)
        moved = np.where(trusted, y - step, _middle(low, high))
        going = ~(trusted & (np.abs(excess) < _LAST_STEP)) & (moved != y) & (np.abs(excess) > 1e-15)
        points[rows] = moved = np.where(going | trusted, moved, y)
        y = moved
        stride = np.where(trusted, 0.7 * np.abs(step), np.inf)
        if not going.all():
            some = some.take(np.flatnonzero(going))
            kept = (rows, y, low, high, target, stride)
            rows, y, low, high, target, stride = (array[going] for array in kept)
    return sign * points


def _middle(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """On the scale of the logarithm, where the ends lie orders of magnitude apart."""
    sizes = np.clip(np.abs([low, high]), 1e-308, _LARGEST)
    apart = (low * np.sign(high) >= 0) & (sizes.max(axis=0) > 4 * sizes.min(axis=0))
    geometric = np.sign(low + high) * np.sqrt(sizes).prod(axis=0)
    crossing = (low < 0) & (high > 0) & (sizes.max(axis=0) > 1e3 * sizes.min(axis=0))
    return np.where(apart, geometric, np.where(crossing, 0.0, low / 2 + high / 2))


def _log_density(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    return mixtures.logpdf(y[None, :, None])[0]


def _log_slope(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    terms = mixtures.log_weights + mixtures.component_logpdf(y[None, :, None])[:, 0]
    slopes = mixtures.stacked(lambda laws: laws.log_slope(y))
    return (np.exp(terms - log_sum(terms)) * slopes).sum(axis=0)


def _thinned(probes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(kept, n) of the probes (count, k, n): the outermost, and others by root weight."""
    masses = np.broadcast_to(np.sqrt(np.nan_to_num(weights, nan=1.0)), probes.shape)
    kept = []
    for points, mass in zip(*(a.reshape(-1, a.shape[-1]).T for a in (probes, masses)), strict=True):
        order = np.argsort(points)
        cumulated = np.cumsum(mass[order])
        places = np.searchsorted(cumulated, np.linspace(0, cumulated[-1], _KEPT_PROBES - 1))
        kept.append(points[order[np.append(places, -1)]])
    return np.array(kept).T


def _monotone_pieces(mixtures: Mixtures, neglected: float) -> tuple[np.ndarray, ...]:
    """Monotone pieces of the densities, as their row, their lower end and their higher end.

    Each mode has two in a row. The outermost pieces stop where little mass is left.
    """
    count = len(mixtures)
    first = component_quantiles(mixtures, neglected, False).min(axis=0)
    last = component_quantiles(mixtures, neglected, True).max(axis=0)
    probes = mixtures.stacked(lambda laws: np.vstack([laws.ppf(_PROBES), laws.isf(_PROBES)]), 1)
    if mixtures.k > MOST_PROBED:
        probes = _thinned(probes, mixtures.weights)
    probes = np.sort(np.vstack([first, probes.reshape(-1, count)]).T, axis=1)
    owners = np.repeat(np.arange(count), probes.shape[1])
    rising = _log_slope(mixtures.take(owners), probes.ravel()).reshape(probes.shape) > 0
    rising[:, 0] = ~np.isnan(first)  # a density that only falls has its mode at the start
    rows, places = np.nonzero(rising[:, 1:] != rising[:, :-1])
    low = probes[rows, places]
    high = probes[rows, places + 1]

    def slope(y: np.ndarray, which: np.ndarray) -> np.ndarray:
        return _log_slope(mixtures.take(rows[which]), y) * (high - low)[which]

    points = roots(slope, np.array([low, high]), _PROBIT_TOLERANCE)
    modes = np.flatnonzero(rising[rows, places])
    owner = rows[modes]
    around = np.concatenate([[-1], rows, [-1]])
    left = np.where(around[modes] == owner, points[modes - 1], first[owner])
    right = np.where(around[modes + 2] == owner, points[(modes + 1) % len(points)], last[owner])
    return np.repeat(owner, 2), np.column_stack([left, right]).ravel(), np.repeat(points[modes], 2)


def modes(mixtures: Mixtures, min_mass: float) -> np.ndarray:
    """(n, modes): those whose hill holds at least `min_mass`."""
    rows, feet, peaks = _monotone_pieces(mixtures, _NEGLECTED)
    kept = np.diff(mixtures.take(rows).cdf(feet).reshape(-1, 2))[:, 0] >= min_mass
    return packed(rows[::2][kept], peaks[::2][kept], len(mixtures))


def hdr(mixtures: Mixtures, confidence: np.ndarray) -> np.ndarray:
    """(n, intervals, 2): the density is cut at the level that leaves `confidence` above."""
    count = len(mixtures)
    rows, feet, peaks = _monotone_pieces(mixtures, 1e-9 * (1 - np.nanmax(confidence, initial=0.5)))
    pieces = mixtures.take(rows)
    signs = np.resize([-1.0, 1.0], len(rows))
    bottom = _log_density(pieces, feet)
    top = _log_density(pieces, peaks)

    def cut(levels: np.ndarray) -> np.ndarray:
        """Where each piece has its row's level. A NaN level leaves the piece at its foot."""
        piece_levels = levels[rows]
        ends = np.where(piece_levels >= top, peaks, feet)
        crossed = np.flatnonzero((bottom < piece_levels) & (piece_levels < top))

        def height(y: np.ndarray, which: np.ndarray) -> np.ndarray:
            return _log_density(pieces.take(crossed[which]), y) - piece_levels[crossed[which]]

        ends[crossed] = roots(height, np.array([feet, peaks])[:, crossed], 1e-12)
        return ends

    highest, lowest = np.full((2, count), np.nan)
    np.fmax.at(highest, rows, top)
    np.fmin.at(lowest, rows, bottom)

    def excess(depth: np.ndarray, which: np.ndarray) -> np.ndarray:
        """A Gaussian's level lies depth**2 / 2 under its top, where the probit is linear."""
        levels = np.full(count, np.nan)
        levels[which] = highest[which] - depth**2 / 2
        mass = np.bincount(rows, signs * pieces.cdf(cut(levels)), count)[which]
        return ndtri(np.minimum((1 + mass) / 2, 1 - 1e-16)) - ndtri((1 + confidence[which]) / 2)

    deepest = np.sqrt(2 * np.minimum(highest - lowest, _DEEPEST))
    ends = cut(highest - roots(excess, np.array([np.zeros(count), deepest]), 1e-11) ** 2 / 2)
    kept = ends[1::2] > ends[::2]
    lower = ends[::2][kept]
    upper = ends[1::2][kept]
    owner = rows[::2][kept]
    apart = (lower[1:] > upper[:-1]) | (owner[1:] != owner[:-1])
    opens, closes = (np.concatenate(x)[: len(owner)] for x in ([[True], apart], [apart, [True]]))
    return packed(owner[opens], np.column_stack([lower[opens], upper[closes]]), count)
