"""The continuous ranked probability score: the integral of (cdf - step at y)**2."""

import numpy as np
from scipy.special import erf, ndtr

from . import discrete
from .mixtures import Mixtures

# Each component's quantiles at these normal scores end the panels of a quadrature.
_TAILS = ndtr(-np.arange(0.25, 12, 0.5))[:, None, None]
_WEIGHTLESS = 1e-12
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def _mean_distance(gap: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """E|X| for a Gaussian X, which may be a point."""
    z = gap / (np.sqrt(2) * scale + 1e-300)
    return gap * erf(z) + np.sqrt(2 / np.pi) * scale * np.exp(-z * z)


def _of_gaussians(mixtures: Mixtures, y: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2."""
    means, scales = mixtures.means[..., 0], mixtures.stacked(lambda laws: laws.scales)
    weights = mixtures.weights
    total = (weights * _mean_distance(means - y, scales)).sum(axis=0)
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
    if mixtures.discrete:
        return _of_counts(mixtures, y)
    gaussian = all(part.is_gaussian or part.discrete for part in mixtures.parts)
    return _of_gaussians(mixtures, y) if gaussian else _by_quadrature(mixtures, y)
