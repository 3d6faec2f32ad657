"""The expectation of a function of the response, in many mixtures at once.

A continuous component is integrated over the normal scores of its quantiles, so that one rule
serves every law, and is Gauss and Hermite's for the Gaussian.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from . import discrete
from .distributions import Distributions
from .mixtures import Mixtures

Function = Callable[[np.ndarray], np.ndarray]

# An odd rule beside an even one, so that a step at the centre sets them apart.
_HERMITE = [np.polynomial.hermite_e.hermegauss(order) for order in (16, 25)]
_TOLERANCE = 1e-9
_PANELS = np.array([-24.0, -12.0, -6.0, -3.0, 0.0, 3.0, 6.0, 12.0, 24.0])  # in normal scores
_HALVINGS = 30


def _chebyshev_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Clenshaw and Curtis's. It has nodes at its ends, so no step can hide there."""
    nodes = -np.cos(np.linspace(0, np.pi, count))
    degrees = np.arange(0, count, 2)
    integrals = np.zeros(count)
    integrals[degrees] = 2 / (1 - degrees**2)
    return nodes, np.linalg.solve(np.polynomial.chebyshev.chebvander(nodes, count - 1).T, integrals)


_NODES, _FINE = _chebyshev_rule(17)
_, _ROUGH = _chebyshev_rule(9)


def _at_scores(mixtures: Mixtures, function: Function, scores: np.ndarray) -> np.ndarray:
    """(nodes, n): the function at each component's quantiles, summed with the weights."""
    tails = ndtr(-np.abs(scores))[:, None]
    upper = scores[:, None] > 0

    def quantiles(laws: Distributions) -> np.ndarray:
        if scores.shape[1] == 1:  # the same in all rows, and in increasing order
            lower = np.count_nonzero(~upper)
            return np.vstack([laws.ppf(tails[:lower]), laws.isf(tails[lower:])])
        return np.where(upper, laws.isf(tails), laws.ppf(tails))

    y = mixtures.stacked(quantiles, 1)
    values = np.broadcast_to(np.asarray(function(y), dtype=float), y.shape)
    return np.where(mixtures.weights > 0, values * mixtures.weights, 0.0).sum(axis=1)


def _adaptive(mixtures: Mixtures, function: Function, size: np.ndarray) -> np.ndarray:
    """On panels that are halved until two rules agree. NaN where the tails do not die out."""
    count = len(mixtures)
    low = np.repeat(_PANELS[:-1], count)
    high = np.repeat(_PANELS[1:], count)
    rows = np.tile(np.arange(count), len(_PANELS) - 1)
    total = np.zeros(count)
    for halvings_left in range(_HALVINGS, -1, -1):
        half = (high - low) / 2
        scores = low + half * (1 + _NODES[:, None])
        values = _at_scores(mixtures.take(rows), function, scores) * np.exp(-(scores**2) / 2) * half
        fine = _FINE @ values
        allowed = _TOLERANCE * size[rows]
        endless = (np.abs(values) > allowed) & (np.abs(scores) == _PANELS[-1])
        fine[endless.any(axis=0)] = np.nan
        unsettled = np.abs(fine - _ROUGH @ values[::2]) > allowed + _TOLERANCE * np.abs(fine)
        unsettled &= bool(halvings_left)
        total += np.bincount(rows[~unsettled], fine[~unsettled], count)
        if not unsettled.any():
            break
        low, high, middle = low[unsettled], high[unsettled], (low + half)[unsettled]
        low = np.concatenate([low, middle])
        high = np.concatenate([middle, high])
        rows = np.tile(rows[unsettled], 2)
    return total / np.sqrt(2 * np.pi)


def expectation(mixtures: Mixtures, function: Function) -> np.ndarray:
    """(n,), for one response."""
    if not mixtures.finite:
        cured = mixtures.sf(np.full(len(mixtures), np.inf))
        of_cured = cured * function(np.full(len(mixtures), np.inf))
        return (1 - cured) * expectation(mixtures.uncured(), function) + of_cured
    if mixtures.discrete:
        found = np.empty(len(mixtures))
        for rows, counts in discrete.supports(mixtures, 1e-30):
            chances = np.exp(mixtures.take(rows).logpdf(counts[..., None]))
            found[rows] = np.where(chances == 0, 0.0, chances * function(counts)).sum(axis=0)
        return found
    values = [_at_scores(mixtures, function, nodes[:, None]) for nodes, _ in _HERMITE]
    rough, fine = (
        w @ at_nodes / w.sum() for (_, w), at_nodes in zip(_HERMITE, values, strict=True)
    )
    size = _HERMITE[1][1] @ np.abs(values[1])
    if len(unsettled := np.flatnonzero(np.abs(fine - rough) > _TOLERANCE * size)):
        fine[unsettled] = _adaptive(mixtures.take(unsettled), function, size[unsettled])
    return np.where(np.isnan(mixtures.log_weights[0]), np.nan, fine)
