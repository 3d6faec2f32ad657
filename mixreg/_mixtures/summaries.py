"""Quantiles, modes and regions of mixtures of one response, whatever values they take."""

from types import ModuleType

import numpy as np

from . import discrete, two_part, univariate
from .mixtures import Mixtures


def _methods(mixtures: Mixtures) -> ModuleType:
    return discrete if mixtures.discrete else two_part if mixtures.two_part else univariate


def quantile(mixtures: Mixtures, q: np.ndarray, *, upper: bool = False) -> np.ndarray:
    """The inverse of the cdf, or of the sf if `upper`. The nearer tail keeps its digits."""
    if not mixtures.finite:
        cured = mixtures.weights[-1]
        among_uncured = (q - cured * upper) / (1 - cured)
        points = quantile(mixtures.uncured(), np.clip(among_uncured, 0.0, 1.0), upper=upper)
        return np.where((among_uncured < 0) | (among_uncured > 1), np.inf, points)
    points = np.empty(len(q))
    far = q > 0.5
    for rows, tails, side in ((~far, q, upper), (far, 1 - q, not upper)):
        if rows.any():
            some = mixtures if rows.all() else mixtures.take(rows)
            points[rows] = _methods(mixtures).tail_point(some, tails[rows], side)
    return np.where(np.isnan(mixtures.log_weights[0]), np.nan, points)


def modes(mixtures: Mixtures, min_mass: float) -> np.ndarray:
    """(n, modes), padded with NaN."""
    return _methods(mixtures).modes(mixtures.uncured(), min_mass)


def hdr(mixtures: Mixtures, confidence: float) -> np.ndarray:
    """(n, intervals, 2), padded with NaN."""
    return _methods(mixtures).hdr(mixtures.uncured(), np.full(len(mixtures), confidence))
