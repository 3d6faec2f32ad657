"""The continuous ranked probability score: the integral of (cdf - step at y)**2."""

import numpy as np
from scipy.special import erf, ndtr

from . import discrete
from .mixtures import Mixtures

# Each component's quantiles at these normal scores end the panels of a quadrature.
_TAILS = ndtr(-np.arange(0.25, 12, 0.5))[:, None, None]
_WEIGHTLESS = 1e-12
# The cells in which an ensemble's components are merged. The score then moves by under 0.1%.
_MOST_PAIRED, _PLACES, _PER_UNIT, _WIDTHS = 200, 48, 4.0, 16
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


_COUNT_SCORES = np.array([-7.0, -3.5, -1.5, 0.0, 1.5, 3.5, 7.0])
_FEW_NODES, _FEW_WEIGHTS = np.polynomial.legendre.leggauss(5)


def _mean_distance(gap: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """E|X| for a Gaussian X, which may be a point."""
    z = gap / (np.sqrt(2) * scale + 1e-300)
    return gap * erf(z) + np.sqrt(2 / np.pi) * scale * np.exp(-z * z)


def _merged(weights: np.ndarray, means: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fewer Gaussians: those of about the same place and width become one."""
    centre = np.nan_to_num((weights * means).sum(axis=0))
    gaps, count = means - centre, means.shape[1]
    spread = (weights * (np.abs(gaps) + scales)).sum(axis=0) + 1e-300
    places = np.nan_to_num(np.arcsinh(gaps * (3 / spread)) * _PER_UNIT + _PLACES / 2).clip(
        0, _PLACES - 1
    )
    widths = np.nan_to_num(3 * np.log(scales / spread + 1e-300) + _WIDTHS - 7).clip(0, _WIDTHS - 1)
    cells = ((places.astype(int) * _WIDTHS + widths.astype(int)) * count + np.arange(count)).ravel()
    sums = np.array(
        [
            np.bincount(cells, own.ravel(), _PLACES * _WIDTHS * count).reshape(-1, count)
            for own in (
                weights,
                weights * gaps,
                weights * scales,
                weights * (gaps**2 + scales**2 / 2),
            )
        ]
    )
    sums = sums[:, (sums[0] > _WEIGHTLESS).any(axis=1)]
    mean, scale, square = sums[1:] / (sums[0] + 1e-300)
    # A mean distance feels half the variance of the scales, where a variance would feel it all.
    return sums[0], mean, np.sqrt(np.maximum(square - mean**2 + scale**2 / 2, 0.0))


def _of_gaussians(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2."""
    means, scales = mixtures.means[..., 0], mixtures.stacked(lambda laws: laws.scales)
    weights = mixtures.weights
    total = (weights * _mean_distance(means - y, scales)).sum(axis=0)
    if mixtures.k > _MOST_PAIRED:
        weights, means, scales = _merged(weights, means, scales)
    # The pairs are many, so each row passes over those of its components that weigh nothing.
    heaviest = np.argsort(-weights, axis=0)[: (weights > _WEIGHTLESS).sum(axis=0).max(initial=0)]
    weights, means, scales = (np.take_along_axis(a, heaviest, 0) for a in (weights, means, scales))
    for k, weight in enumerate(weights):
        pairs = _mean_distance(means[k:] - means[k], np.hypot(scales[k:], scales[k])) * weights[k:]
        total -= weight * (pairs.sum(axis=0) - pairs[0] / 2)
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
    half, total = np.diff(ends, axis=0) / 2, np.zeros(len(y))
    for low, own in zip(ends[:-1], half, strict=True):
        points = low + own * (1 + _FEW_NODES[:, None])
        counts = points.round()
        chances = np.exp(mixtures.logpdf(counts[..., None]))
        each = mixtures.stacked(lambda laws, x=counts: laws.cdf(x[:, None]), 1)  # type: ignore[misc]
        below = (each * mixtures.weights).sum(axis=1) + (points - counts) * chances
        total += own * (_FEW_WEIGHTS @ (below - (low + own >= whole - 0.5)) ** 2)
    step = np.exp(mixtures.logpdf(whole[None, :, None])[0])  # Euler and Maclaurin's term, at y
    return total + (y - whole) * (2 * mixtures.cdf(whole) - 1) - step / 12


def _by_quadrature(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    ends = mixtures.stacked(lambda laws: np.vstack([laws.ppf(_TAILS), laws.isf(_TAILS)]), 1)
    ends = np.sort(np.vstack([ends.reshape(-1, len(y)), y]), axis=0)
    half, total = np.diff(ends, axis=0) / 2, np.zeros(len(y))
    for low, own in zip(ends[:-1], half, strict=True):
        points = (low + own * (1 + _NODES[:, None]))[:, None]
        tails = mixtures.stacked(lambda laws, x=points: np.where(x < y, laws.cdf(x), laws.sf(x)), 1)  # type: ignore[misc]
        total += own * (_WEIGHTS @ (tails * mixtures.weights).sum(axis=1) ** 2)
    return total


def crps(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """For one response, with one value in each row."""
    if not mixtures.finite:
        raise ValueError("With a cured class the CRPS is infinite. Compare logpdf instead.")
    if mixtures.discrete:
        found, wide = np.empty(len(y)), discrete.is_wide(mixtures)
        for rows, method in ((wide, _of_large_counts), (~wide, _of_counts)):
            if rows.any():
                found[rows] = method(mixtures.take(rows), y[rows])
        return found
    gaussian = all(part.is_gaussian or part.discrete for part in mixtures.parts)
    return _of_gaussians(mixtures, y) if gaussian else _by_quadrature(mixtures, y)
