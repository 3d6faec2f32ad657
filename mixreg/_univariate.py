"""Quantiles, modes and highest-density regions of many mixtures of one response at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ._mixtures import Mixtures, log_kernel, log_sum

_EPSILON = np.finfo(float).eps
# Where to look for turning points, in each component's standard units.
_PROBES = np.sinh(np.linspace(-2.8, 2.8, 40))


def solve(
    function: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    low: np.ndarray,
    high: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Where rising functions cross zero: Newton's method, with bisection when it strays or stalls.

    `function(which, x)` gives the values and slopes of the functions `which` at x.
    """
    roots, which, x = start.copy(), np.arange(len(start)), start
    earlier = last = 2 * (high - low)
    for _ in range(300):
        value, slope = function(which, x)
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        step = value / slope
        usable = (x - step >= low) & (x - step <= high) & (2 * np.abs(step) <= np.abs(earlier))
        step = np.where(usable & (slope > 0) & np.isfinite(slope), step, x - (low + high) / 2)
        going = (np.abs(value) > tolerance) & (np.abs(step) > _EPSILON / 2 * np.abs(x))
        roots[which] = x
        if not going.any():
            break
        which, x, low, high, earlier, last = (
            array[going] for array in (which, x - step, low, high, last, step)
        )
    return roots


def _packed(rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Values that belong to sorted rows, as one array padded with NaN."""
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    packed = np.full((count, places.max(initial=0) + 1, *values.shape[1:]), np.nan)
    packed[rows, places] = values
    return packed


def widened(arrays: list[np.ndarray]) -> np.ndarray:
    """Padded arrays of different widths, one under the other."""
    widest = max(array.shape[1] for array in arrays)
    pads = [[(0, 0), (0, widest - a.shape[1])] + [(0, 0)] * (a.ndim - 2) for a in arrays]
    pairs = zip(arrays, pads, strict=True)
    return np.concatenate([np.pad(array, pad, constant_values=np.nan) for array, pad in pairs])


@dataclass(frozen=True)
class Univariate:
    """Arrays are (k, n), and arguments hold one value for each of the n mixtures."""

    weights: np.ndarray
    log_weights: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    df: np.ndarray

    @classmethod
    def of(cls, mixtures: Mixtures) -> "Univariate":
        logs, scales = mixtures.log_weights, mixtures.roots[:, 0] * mixtures.stretch
        return cls(np.exp(logs), logs, mixtures.means[..., 0], scales, mixtures.df)

    def __len__(self) -> int:
        return self.weights.shape[1]

    def take(self, rows: np.ndarray) -> "Univariate":
        arrays = self.weights, self.log_weights, self.centres, self.scales
        return Univariate(*(array.take(rows, axis=1) for array in arrays), self.df)  # type: ignore[call-arg]

    def mirrored(self, signs: np.ndarray | float) -> "Univariate":
        return Univariate(
            self.weights, self.log_weights, self.centres * signs, self.scales, self.df
        )

    def _by_family(self, values: np.ndarray, gaussian: np.ufunc, student: np.ufunc) -> np.ndarray:
        heavy = np.isfinite(self.df)
        if heavy.all():
            return student(self.df[:, None], values)
        result = gaussian(values)
        result[heavy] = student(self.df[heavy, None], values[heavy])
        return result

    def component_quantiles(self, q: np.ndarray | float) -> np.ndarray:
        q = np.broadcast_to(q, np.broadcast_shapes(np.shape(q), (len(self.df), 1)))
        standard = np.clip(self._by_family(np.minimum(q, 1.0), ndtri, stdtrit), -1e150, None)
        return self.centres + self.scales * standard

    def cdf(self, y: np.ndarray) -> np.ndarray:
        below = self._by_family((y - self.centres) / self.scales, ndtr, stdtr)
        return np.minimum((self.weights * below).sum(axis=0), 1.0)

    def _terms(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        standard = (y - self.centres) / self.scales
        return standard, self.log_weights + log_kernel(standard**2, self.df, 1) - np.log(
            self.scales
        )

    def log_density(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With its first two derivatives."""
        standard, terms = self._terms(y)
        value, tails = log_sum(terms), 1 / self.df[:, None]
        shares, damping = np.exp(terms - value), 1 + tails * standard**2
        precision = (1 + tails) / (damping * self.scales**2)
        pulls = -standard * self.scales * precision
        slope = (shares * pulls).sum(axis=0)
        bends = (pulls - slope) ** 2 - precision * (2 - damping) / damping
        return value, slope, (shares * bends).sum(axis=0)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        """Upper quantiles are lower ones of the mirror image, so both tails keep their digits."""
        signs, tail = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
        mixtures, target = self.mirrored(signs), ndtri(tail)
        # No component holds more than the whole tail, and one holds at least its share of it.
        shares = tail / self.weights
        low = mixtures.component_quantiles(shares / (len(self.df) + 1)).min(axis=0)
        high = mixtures.component_quantiles(shares * (1 + 1e-9)).min(axis=0)
        start = np.minimum(high, mixtures.component_quantiles(tail[None]).max(axis=0))

        def excess(which: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            some = mixtures if len(which) == len(mixtures) else mixtures.take(which)
            probit = ndtri(some.cdf(y))  # nearly a straight line in y
            slope = np.exp(some._terms(y)[1] + probit**2 / 2).sum(axis=0) * np.sqrt(2 * np.pi)
            return probit - target[which], slope

        roots = solve(excess, low, start, start, 1e-13)
        return signs * np.where((tail == 0) & ~np.isnan(self.weights[0]), -np.inf, roots)

    def _turning_points(self, neglected: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Monotone pieces of the densities, as their row, their lower end and their higher end.

        Each mode has two in a row. The outermost pieces stop where little mass is left.
        """
        count = len(self)
        probes = self.centres.T[:, :, None] + self.scales.T[:, :, None] * _PROBES
        probes = np.sort(probes.reshape(count, -1), axis=1)
        owners = np.repeat(np.arange(count), probes.shape[1])
        rising = self.take(owners).log_density(probes.ravel())[1].reshape(probes.shape) > 0
        rows, places = np.nonzero(rising[:, 1:] != rising[:, :-1])
        is_mode = rising[rows, places]
        low, high, signs = probes[rows, places], probes[rows, places + 1], 1.0 - 2.0 * is_mode

        def tilt(which: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _, slope, bend = self.take(rows[which]).log_density(y)
            scale = signs[which] * (high - low)[which]
            return slope * scale, bend * scale

        points = solve(tilt, low, high, (low + high) / 2, 1e-13)
        modes = np.flatnonzero(is_mode)
        owner, around = rows[modes], np.concatenate([[-1], rows, [-1]])
        first = self.component_quantiles(neglected).min(axis=0)
        last = -self.mirrored(-1.0).component_quantiles(neglected).min(axis=0)
        left = np.where(around[modes] == owner, points[modes - 1], first[owner])
        right = np.where(around[modes + 2] == owner, points[(modes + 1) % len(points)], last[owner])
        return (
            np.repeat(owner, 2),
            np.column_stack([left, right]).ravel(),
            np.repeat(points[modes], 2),
        )

    def modes(self, min_mass: float) -> np.ndarray:
        rows, feet, peaks = self._turning_points(1e-12)
        kept = np.diff(self.take(rows).cdf(feet).reshape(-1, 2))[:, 0] >= min_mass
        return _packed(rows[::2][kept], peaks[::2][kept], len(self))

    def hdr(self, confidence: float) -> np.ndarray:
        """(n, intervals, 2): the density is cut at the level that leaves `confidence` above."""
        count = len(self)
        rows, feet, peaks = self._turning_points(1e-9 * (1 - confidence))
        pieces, signs = self.take(rows), np.resize([1.0, -1.0], len(rows))
        bottom, top = pieces.log_density(feet)[0], pieces.log_density(peaks)[0]
        ends = (feet + peaks) / 2

        def cut(crossed: np.ndarray, level: np.ndarray) -> np.ndarray:
            def height(which: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                value, slope, _ = pieces.take(crossed[which]).log_density(y)
                sign = signs[crossed[which]]
                return sign * (value - level[which]), sign * slope

            low, high = np.sort([feet[crossed], peaks[crossed]], axis=0)
            return solve(height, low, high, ends[crossed], 1e-12)

        def shortfall(which: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            levels = np.full(count, np.nan)
            levels[which] = level
            levels = levels[rows]
            crossed = np.flatnonzero((bottom < levels) & (levels < top))
            ends[crossed] = cut(crossed, levels[crossed])
            ends[:] = np.where(levels >= top, peaks, np.where(levels <= bottom, feet, ends))
            open_ = np.flatnonzero(~np.isnan(levels))
            below = pieces.take(open_).cdf(ends[open_])
            mass = np.bincount(rows[open_], -signs[open_] * below, count)
            value, slope, _ = pieces.take(crossed).log_density(ends[crossed])
            rate = np.bincount(rows[crossed], np.exp(value) / np.abs(slope), count)
            return confidence - mass[which], rate[which]

        highest, lowest = np.full((2, count), np.nan)
        np.fmax.at(highest, rows, top)
        np.fmin.at(lowest, rows, bottom)
        lowest = np.maximum(lowest, highest - 700)
        start = np.maximum(highest - ndtri((1 - confidence) / 2) ** 2 / 2, lowest)
        solve(shortfall, lowest, highest, start, 1e-11)

        lower, upper, owner = ends[::2], ends[1::2], rows[::2]
        kept = upper > lower
        lower, upper, owner = lower[kept], upper[kept], owner[kept]
        apart = (lower[1:] > upper[:-1]) | (owner[1:] != owner[:-1])
        opens, closes = (
            np.concatenate(x)[: len(owner)] for x in ([[True], apart], [apart, [True]])
        )
        return _packed(owner[opens], np.column_stack([lower[opens], upper[closes]]), count)
