"""Tensorised divergences between conditional densities: means over the rows of some data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._mixtures import discrete
from ._mixtures.mixtures import Mixtures
from ._mixtures.univariate import component_quantiles
from ._predictor import Predictor
from ._support.checks import entropy_of, listed, probability, resample_count
from ._support.facade import unwrap
from ._support.types import Data, Seed
from .exceptions import DataError

__all__ = ["Divergence", "hellinger2", "jkl", "kl"]

# Takes ln s and ln t, and gives the integrand divided by s.
_Ratio = Callable[[np.ndarray, np.ndarray], np.ndarray]

_RULES = [np.polynomial.legendre.leggauss(order) for order in (7, 10)]
_NODES = np.concatenate([nodes for nodes, _ in _RULES])
_BREAKS = np.array([-9.0, -5.0, -2.5, 0.0, 2.5, 5.0, 9.0])
_BLOCK = 100_000


class Divergence(float):
    """A number, with the standard error `se` of its Monte Carlo estimate; 0 after quadrature."""

    se: float

    def __new__(cls, value: float, se: float = 0.0) -> "Divergence":
        self = super().__new__(cls, value)
        self.se = float(se)
        return self


def _quadrature(s: Mixtures, t: Mixtures, ratio: _Ratio) -> float:
    """The sum over rows of the integrals, on panels that are halved until two rules agree."""
    both = Mixtures.pooled([s, t], np.ones(2))
    rows = np.arange(len(s))
    centres = both.means[..., 0]
    scales = both.stacked(lambda laws: laws.scales)
    main = s.weights.argmax(axis=0)
    centre = centres[main, rows]
    width = scales[main, rows]
    # Each component, however narrow, has panels of its own. Only the range of s matters.
    first = component_quantiles(s, 1e-100, False).min(axis=0)
    last = component_quantiles(s, 1e-100, True).max(axis=0)
    breaks = centres + scales * _BREAKS[:, None, None]
    breaks = np.where(both.weights > 1e-14, breaks, centre).reshape(-1, len(s))
    breaks = np.sort(np.vstack([first, np.clip(breaks, first, last), last]), axis=0)
    breaks = np.arcsinh((breaks - centre) / width)  # this scale tames Student tails
    used = breaks[1:] > breaks[:-1]
    low = breaks[:-1][used]
    high = breaks[1:][used]
    rows = np.nonzero(used)[1]
    total = 0.0
    for halvings_left in range(30, -1, -1):
        half = (high - low) / 2
        u = low + half * (1 + _NODES[:, None])
        y = (centre[rows] + width[rows] * np.sinh(u))[..., None]
        log_s = s.take(rows).logpdf(y)
        log_t = t.take(rows).logpdf(y)
        mass = np.exp(log_s) * np.cosh(u) * width[rows] * half
        values = np.where(mass > 0, mass * ratio(log_s, log_t), 0.0)
        rough = _RULES[0][1] @ values[:7]
        fine = _RULES[1][1] @ values[7:]
        unsettled = (np.abs(fine - rough) > 1e-9 * (1 + np.abs(fine))) & bool(halvings_left)
        total += fine[~unsettled].sum()
        if not unsettled.any():
            break
        low, high, middle = low[unsettled], high[unsettled], (low + half)[unsettled]
        low = np.concatenate([low, middle])
        high = np.concatenate([middle, high])
        rows = np.tile(rows[unsettled], 2)
    return total


def _in_two_parts(s: Mixtures, t: Mixtures, ratio: _Ratio) -> float:
    log_s, log_t = (each.logpdf(np.zeros((1, len(s), 1))) for each in (s, t))
    first, second = (each.only(lambda laws: not laws.discrete) for each in (s, t))
    return (np.exp(log_s) * ratio(log_s, log_t)).sum() + _quadrature(first, second, ratio)


def _summation(s: Mixtures, t: Mixtures, ratio: _Ratio) -> float:
    """The sum over rows and over all the counts that s gives."""
    total = 0.0
    for rows, counts in discrete.supports(s):
        log_s, log_t = (each.take(rows).logpdf(counts[..., None]) for each in (s, t))
        total += np.where(log_s > -np.inf, np.exp(log_s) * ratio(log_s, log_t), 0.0).sum()
    return total


def _expectation(
    s: Mixtures, t: Mixtures, ratio: _Ratio, draws: int, rng: Any
) -> tuple[float, float]:
    """The mean over rows of the expectation of `ratio` under s, and the variance of its error."""
    components = s.k + t.k
    total = 0.0
    variance = 0.0
    step = max(_BLOCK // (components * (30 if s.p == 1 else draws)), 1)
    for first in range(0, len(s), step):
        some_s, some_t = (each.take(slice(first, first + step)) for each in (s, t))
        with np.errstate(all="ignore"):
            if s.p == 1:
                integral = (
                    _summation if s.discrete else _in_two_parts if s.two_part else _quadrature
                )
                total += integral(some_s, some_t, ratio)
                continue
            y = some_s.draw(some_s.draw_components(rng, draws), rng)
            values = ratio(some_s.logpdf(y), some_t.logpdf(y))
        total += values.mean(axis=0).sum()
        variance += values.var(axis=0, ddof=1).sum() / draws
    return total / len(s), variance / len(s) ** 2


def _pair(
    s: Any, t: Any, data: Data | None, draws: Any, seed: Seed
) -> tuple[Mixtures, Mixtures, int, Any]:
    for name, density in (("s", s), ("t", t)):
        if not isinstance(density, Predictor):
            raise TypeError(f"{name} must be a density or a fit; got {type(density).__name__}.")
    s = unwrap(s)
    t = unwrap(t)
    if list(s.responses) != list(t.responses):
        raise ValueError(
            f"The densities must be of the same response; one is of {listed(s.responses)} and "
            f"the other of {listed(t.responses)}."
        )
    if data is None:
        raise TypeError("data must hold the covariates over which to average.")
    first, rows = s.mixtures(data)
    second, _ = t.mixtures(data)
    if (first.discrete, first.two_part) != (second.discrete, second.two_part):
        raise ValueError("One gives probabilities and the other a density, so they do not compare.")
    incomplete = np.isnan(first.log_weights[0] + second.log_weights[0])
    if incomplete.any() or not len(first):
        where = f"a covariate is missing in row {listed(rows.index[incomplete], 3)}"
        raise DataError(
            f"data must be complete rows, but {where if len(first) else 'it has none'}."
        )
    draws = max(-(-200_000 // len(first)), 2) if draws is None else resample_count(draws, "draws")
    return first, second, draws, np.random.default_rng(entropy_of(seed))


def _estimate(value: float, variance: float) -> Divergence:
    return Divergence(max(value, 0.0), variance**0.5)


def kl(
    s: Any, t: Any, data: Data | None, *, draws: int | None = None, seed: Seed = 0
) -> Divergence:
    """The Kullback-Leibler divergence, the integral of s ln(s / t), averaged over rows.

    Parameters
    ----------
    s, t : MixtureDensity, MixtureResults or AveragedDensity
        Densities of the same response.
    data : DataFrame or dict
        The covariates.
    draws : int, optional
        Monte Carlo draws per row, for several responses; 200,000 in all by default. One response
        is integrated by quadrature.
    seed : int, Generator or None
        Seeds those draws.

    Returns
    -------
    Divergence
    """
    first, second, *sampling = _pair(s, t, data, draws, seed)
    if not all(p.has_variance for p in first.parts) and all(p.is_gaussian for p in second.parts):
        return Divergence(np.inf)
    return _estimate(*_expectation(first, second, np.subtract, *sampling))  # type: ignore[arg-type]


def jkl(
    s: Any, t: Any, data: Data | None, rho: float = 0.5, *, draws: int | None = None, seed: Seed = 0
) -> Divergence:
    """The Jensen-Kullback-Leibler divergence, KL(s, (1 - rho) s + rho t) / rho, averaged over rows.

    Parameters
    ----------
    s, t, data, draws, seed
        As in `kl`.
    rho : float
        Strictly between 0 and 1.

    Returns
    -------
    Divergence
    """
    rho = probability(rho, "rho")

    def ratio(log_s: np.ndarray, log_t: np.ndarray) -> np.ndarray:
        mixed = np.logaddexp(np.log1p(-rho), np.log(rho) + log_t - log_s)
        return np.where(log_s == log_t, 0.0, -mixed / rho)

    first, second, *sampling = _pair(s, t, data, draws, seed)
    value, variance = _expectation(first, second, ratio, *sampling)  # type: ignore[arg-type]
    return _estimate(min(value, -np.log1p(-rho) / rho), variance)


def hellinger2(
    s: Any, t: Any, data: Data | None, *, draws: int | None = None, seed: Seed = 0
) -> Divergence:
    """The integral of (sqrt(s) - sqrt(t))**2, without a factor 1/2, averaged over rows.

    Parameters
    ----------
    s, t, data, draws, seed
        As in `kl`.

    Returns
    -------
    Divergence
    """

    def ratio(log_s: np.ndarray, log_t: np.ndarray) -> np.ndarray:
        """(sqrt(s) - sqrt(t))**2 / (s + t), which is bounded; it is averaged under both."""
        return 1 - 1 / np.cosh((log_s - log_t) / 2)

    first, second, *sampling = _pair(s, t, data, draws, seed)
    halves = [_expectation(a, b, ratio, *sampling) for a, b in ((first, second), (second, first))]  # type: ignore[arg-type]
    value, variance = np.sum(halves, axis=0)
    return _estimate(min(value, 2.0), variance)
