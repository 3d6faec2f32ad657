"""Tails that SciPy gives slowly; and those too small for a double, from the density alone."""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, betaincc, expit, logit

from .._kernels.tracing.expression import is_traced
from .._mixtures.mixtures import log_sum

LogDensity = Callable[[np.ndarray], np.ndarray]

UNDERFLOW = -640.0  # a log probability under it has lost digits, or all
_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(16)
_SLOPE_STEP = 1e-8  # relative; the slope only sets the rule's unit
_LISTED_COUNTS = 200  # beyond them the probabilities fall as a geometric series
_SMALL = 1e-4  # 1 - x keeps twelve digits of a larger x


def beta_upper_tail(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """SciPy's `betaincc`, which takes ten times as long as `betainc`, only where it is needed."""
    if any(map(is_traced, (a, b, x))):  # on a tape it shares its work with the lower tail
        return betaincc(a, b, x)
    a, b, x = np.broadcast_arrays(a, b, x)
    near = x < _SMALL
    tails = np.empty(x.shape)
    tails[~near] = betainc(b[~near], a[~near], 1 - x[~near])
    tails[near] = 1 - betainc(a[near], b[near], x[near])
    lost = near & (tails < _SMALL)
    tails[lost] = betaincc(a[lost], b[lost], x[lost])
    return tails


def _on_the_line(
    logpdf: LogDensity, y: np.ndarray, support: tuple[float, float]
) -> tuple[LogDensity, np.ndarray]:
    """The log density of y's logarithm or log odds, where the support has ends; and that value."""
    if support == (0, np.inf):
        return (lambda u: logpdf(np.exp(u)) + u), np.log(y)
    if support == (0, 1):
        return (lambda u: logpdf(expit(u)) - np.logaddexp(0, u) - np.logaddexp(0, -u)), logit(y)
    return logpdf, y


def far_log_tail(
    logpdf: LogDensity, y: np.ndarray, upper: bool, support: tuple[float, float]
) -> np.ndarray:
    """So far out a density falls about exponentially, which suits Gauss and Laguerre's rule."""
    logpdf, start = _on_the_line(logpdf, y, support)
    step = (1.0 if upper else -1.0) * _SLOPE_STEP * np.maximum(np.abs(start), 1.0)
    unit = step / (logpdf(start) - logpdf(start + step))
    terms = logpdf(start + _NODES[:, None] * unit) + (_NODES + np.log(_WEIGHTS))[:, None]
    logs = log_sum(terms) + np.log(np.abs(unit))
    return np.where(unit * step > 0, logs, -np.inf)


def far_log_tail_of_counts(logpmf: LogDensity, y: np.ndarray, upper: bool) -> np.ndarray:
    """Of the counts above y, or of those up to it."""
    steps = np.arange(_LISTED_COUNTS)[:, None]
    logs = logpmf(np.floor(y) + (1 + steps if upper else -steps))
    falling = logs[-1] < logs[-2]
    logs[-1] -= np.where(falling, np.log(-np.expm1(logs[-1] - logs[-2])), 0.0)
    return log_sum(logs)
