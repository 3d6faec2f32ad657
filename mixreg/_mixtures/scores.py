"""The continuous ranked probability score: the integral of (cdf - step at y)**2."""

from functools import reduce

import numpy as np
from scipy.special import erf, ndtr

from . import discrete
from .mixtures import Mixtures

# Each component's quantiles at these normal scores end the panels of a quadrature.
_TAILS = ndtr(-np.arange(0.25, 12, 0.5))[:, None, None]
_WEIGHTLESS = 1e-12
# The cells in which an ensemble's components are merged. The score then moves by under 0.05%.
_MOST_PAIRED = 200
_PLACES = 96
_PLACES_PER_UNIT = 8.0
_WIDTHS = 24
_WIDTHS_PER_UNIT = 4.0
_APART = 5.0  # standard deviations, from which two components no longer overlap
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


_COUNT_SCORES = np.array([-7.0, -3.5, -1.5, 0.0, 1.5, 3.5, 7.0])
_FEW_NODES, _FEW_WEIGHTS = np.polynomial.legendre.leggauss(5)


def _mean_distance(gap: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """E|X| for a Gaussian X, which may be a point."""
    z = gap / (np.sqrt(2) * scale + 1e-300)
    return gap * erf(z) + np.sqrt(2 / np.pi) * scale * np.exp(-z * z)


def _log_overlap() -> list[float]:
    """A quartic in z for ln(E|X| - z), where X has mean z and variance 1. Good to 1e-6 of E|X|."""
    z = np.linspace(0, _APART, 200)
    distance = _mean_distance(z, np.ones(1))
    return np.polyfit(z, np.log(distance - z), 4, w=1 - z / distance).tolist()


_LOG_OVERLAP = _log_overlap()


def _quick_mean_distance(gap: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """As `_mean_distance`, but without erf, which NumPy cannot vectorise."""
    gap = np.abs(gap)
    z = np.fmin(gap / scale, _APART)
    return gap + scale * np.exp(reduce(lambda sum_, term: sum_ * z + term, _LOG_OVERLAP))


def _merged(weights: np.ndarray, gaps: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fewer Gaussians, in standardised rows: those of about one place and width become one."""
    places = np.arcsinh(3 * gaps) * _PLACES_PER_UNIT + _PLACES / 2
    widths = np.log(scales + 1e-300) * _WIDTHS_PER_UNIT + 0.7 * _WIDTHS
    cells = np.nan_to_num(places).clip(0, _PLACES - 1).astype(int) * _WIDTHS
    cells += np.nan_to_num(widths).clip(0, _WIDTHS - 1).astype(int)
    count = gaps.shape[1]
    used = np.zeros((_PLACES * _WIDTHS, gaps.shape[1]), dtype=bool)
    np.put_along_axis(used, cells, True, 0)
    numbers = np.take_along_axis(used.cumsum(axis=0, dtype=np.int32) - 1, cells, 0)
    cells = (numbers * count + np.arange(count)).ravel()
    size = (numbers.max() + 1) * count
    mass, *sums = (
        np.bincount(cells, (weights * term).ravel(), size).reshape(-1, count)
        for term in (1.0, gaps, scales, gaps**2 + scales**2 / 2)
    )
    mean, scale, square = sums / (mass + 1e-300)
    # A mean distance feels half the variance of the scales, where a variance would feel it all.
    return mass, mean, np.sqrt(np.maximum(square - mean**2 + scale**2 / 2, 0.0))


def _of_gaussians(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2."""
    means = mixtures.means[..., 0]
    scales = mixtures.stacked(lambda laws: laws.scales)
    weights = mixtures.weights
    distance = _mean_distance
    total = (weights * distance(means - y, scales)).sum(axis=0)
    gaps = means - (weights * means).sum(axis=0)
    spread = (weights * (np.abs(gaps) + scales)).sum(axis=0) + 1e-300
    parts = np.array([weights, gaps / spread, scales / spread])
    if mixtures.k > _MOST_PAIRED:
        parts = np.array(_merged(*parts), dtype=np.float32)
        distance = _quick_mean_distance
    # The pairs are many, so each row passes over those of its components that weigh nothing.
    heaviest = np.argsort(-parts[0], axis=0)[: (parts[0] > _WEIGHTLESS).sum(axis=0).max(initial=0)]
    weights, gaps, scales = np.take_along_axis(parts, heaviest[None], 1)
    variances = scales**2
    for k, weight in enumerate(weights):
        pairs = distance(gaps[k:] - gaps[k], np.sqrt(variances[k:] + variances[k])) * weights[k:]
        total -= spread * weight * (pairs.sum(axis=0) - pairs[0] / 2)
    return total


def _of_counts(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """The cdf is constant from each count to the next."""
    found = np.empty(len(y))
    for rows, counts in discrete.supports(mixtures):
        below = np.cumsum(np.exp(mixtures.take(rows).logpdf(counts[..., None])), axis=0)
        before = np.clip(y[rows] - counts, 0.0, 1.0)
        outside = np.maximum(counts[0] - y[rows], 0.0) + np.maximum(y[rows] - counts[-1] - 1, 0.0)
        found[rows] = (before * below**2 + (1 - before) * (1 - below) ** 2).sum(axis=0) + outside
    return found


def _of_large_counts(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """The sum is then the integral of a smooth cdf, through the middle of each step."""
    whole = np.floor(y)
    ends = np.sort(np.vstack([discrete.landmarks(mixtures, _COUNT_SCORES), whole]), axis=0) - 0.5
    half = np.diff(ends, axis=0) / 2
    total = np.zeros(len(y))
    for low, radius in zip(ends[:-1], half, strict=True):
        points = low + radius * (1 + _FEW_NODES[:, None])
        counts = points.round()
        chances = np.exp(mixtures.logpdf(counts[..., None]))
        each = mixtures.stacked(lambda laws, x=counts: laws.cdf(x[:, None]), 1)  # type: ignore[misc]
        below = (each * mixtures.weights).sum(axis=1) + (points - counts) * chances
        total += radius * (_FEW_WEIGHTS @ (below - (low + radius >= whole - 0.5)) ** 2)
    step = np.exp(mixtures.logpdf(whole[None, :, None])[0])  # Euler and Maclaurin's term, at y
    return total + (y - whole) * (2 * mixtures.cdf(whole) - 1) - step / 12


def _by_quadrature(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    ends = mixtures.stacked(lambda laws: np.vstack([laws.ppf(_TAILS), laws.isf(_TAILS)]), 1)
    ends = np.sort(np.vstack([ends.reshape(-1, len(y)), y]), axis=0)
    half = np.diff(ends, axis=0) / 2
    total = np.zeros(len(y))
    for low, radius in zip(ends[:-1], half, strict=True):
        points = (low + radius * (1 + _NODES[:, None]))[:, None]
        tails = mixtures.stacked(lambda laws, x=points: np.where(x < y, laws.cdf(x), laws.sf(x)), 1)  # type: ignore[misc]
        total += radius * (_WEIGHTS @ (tails * mixtures.weights).sum(axis=1) ** 2)
    return total


def crps(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """For one response, with one value in each row."""
    if not mixtures.finite:
        raise ValueError("With a cured class the CRPS is infinite. Compare logpdf instead.")
    if mixtures.discrete:
        found = np.empty(len(y))
        wide = discrete.is_wide(mixtures)
        for rows, method in ((wide, _of_large_counts), (~wide, _of_counts)):
            if rows.any():
                found[rows] = method(mixtures.take(rows), y[rows])
        return found
    gaussian = all(part.is_gaussian or part.discrete for part in mixtures.parts)
    return _of_gaussians(mixtures, y) if gaussian else _by_quadrature(mixtures, y)
