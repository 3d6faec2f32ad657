"""Quantiles, modes and regions of continuous mixtures with a mass at zero."""

import numpy as np

from . import univariate
from .confined import Confined
from .mixtures import Mixtures
from .univariate import packed


def _parts(mixtures: Mixtures) -> tuple[np.ndarray, np.ndarray, Mixtures]:
    """The mass at zero, the rest of the probability, and its own law."""
    mass = np.zeros(len(mixtures))
    parts = []
    log_weights = []
    for laws, logs in mixtures.split(mixtures.log_weights):
        if laws.has_atoms:
            mass += np.exp(logs + laws.log_density(np.zeros((len(mixtures), 1)))).sum(axis=0)
            if laws.discrete:
                continue
            laws = Confined(laws, np.zeros(len(mixtures)), np.full(len(mixtures), np.inf))
            logs = logs + laws.log_mass
        parts.append(laws)
        log_weights.append(logs)
    rest = Mixtures(np.concatenate(log_weights), tuple(parts))
    return mass, rest.weights.sum(axis=0), rest.rescaled()


def tail_point(mixtures: Mixtures, tail: np.ndarray, upper: bool) -> np.ndarray:
    mass, rest, law = _parts(mixtures)
    beyond = rest * (law.sf if upper else law.cdf)(np.zeros(len(law)))
    at_zero = (tail > beyond) & (tail <= beyond + mass)
    among_rest = np.where(
        at_zero, 0.5, np.where(tail > beyond, tail - mass, tail) / (rest + 1e-300)
    )
    return np.where(
        at_zero, 0.0, univariate.tail_point(law, np.minimum(among_rest, 1 - 1e-16), upper)
    )


def _with_zero(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Padded values (n, count, ...) with zeros put in their place, in the rows that want them."""
    zeros = np.where(wanted, 0.0, np.nan).reshape(-1, *[1] * (values.ndim - 1))
    values = np.concatenate([values, np.broadcast_to(zeros, values[:, :1].shape)], axis=1)
    keys = values.reshape(*values.shape[:2], -1)[..., 0]
    rows, places = np.nonzero(~np.isnan(keys))
    order = np.lexsort([keys[rows, places], rows])
    return packed(rows[order], values[rows, places][order], len(values))


def modes(mixtures: Mixtures, min_mass: float) -> np.ndarray:
    """Zero is one of them."""
    mass, _, law = _parts(mixtures)
    return _with_zero(univariate.modes(law, min_mass), mass >= min_mass)


def hdr(mixtures: Mixtures, confidence: np.ndarray) -> np.ndarray:
    """Zero has no length, so it is always in the region, if need be as the interval [0, 0]."""
    mass, rest, law = _parts(mixtures)
    enough = ~(mass < confidence)
    regions = univariate.hdr(law, np.where(enough, 0.5, (confidence - mass) / rest))
    regions[enough] = np.nan
    holds_zero = ((regions[..., 0] <= 0) & (regions[..., 1] >= 0)).any(axis=1)
    return _with_zero(regions, ~holds_zero & ~np.isnan(mass))
