"""Beta components, for shares strictly between 0 and 1."""

import numpy as np
from scipy.special import betainc, betainccinv, betaincinv, expit, gammaln

from .._model.blocks import Dispersion
from .._model.links import LOGIT
from .._model.sample import Sample
from .law import OF_A_SPREAD, Law, Predictors
from .scalar import Moments, ScalarLaw, Values
from .tails import beta_upper_tail

_WIDEST = 4.0  # in ln(spread), over that of the log odds; keeps a wild step from a precision of 0
_INSIDE = np.finfo(float).tiny, 1 - np.finfo(float).epsneg


class Precision(Dispersion):
    """The sum of the two shapes."""

    name = "precision"
    power = -2.0
    bounds = (-np.inf, _WIDEST)


class Beta(ScalarLaw):
    """Its values are the two shapes."""

    title = "Beta"
    links = (LOGIT,)
    support = (0, 1)
    has_linked_mean = True
    parameters = (Precision,)
    dispersion = "precision"
    options = Law.options | OF_A_SPREAD
    density_work = 600.0
    has_boundaries = False

    def check_values(self, sample: Sample, name: str) -> None:
        y = self.regressed(sample)
        sample.refuse(
            y,
            (y <= 0) | (y >= 1),
            f"The beta response {name!r} must lie strictly between 0 and 1",
            "Divide percentages by 100. For exact zeros, pass zero_inflated=True; for values that "
            f"were rounded to 0 or 1, write censored({name}, left=0.005, right=0.995).",
        )

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        precision = np.exp(-2 * predictors["precision"])
        return expit(predictors["mean"]) * precision, expit(-predictors["mean"]) * precision

    def logpdf(self, y: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        logs = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)
        logs += gammaln(a + b) - gammaln(a) - gammaln(b)
        return np.where((y <= 0) | (y >= 1), -np.inf, logs)

    def log_slope(self, y: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a - 1) / y - (b - 1) / (1 - y)

    def tail(self, y: np.ndarray, upper: bool, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (beta_upper_tail if upper else betainc)(a, b, np.clip(y, 0.0, 1.0))

    def quantile(self, q: np.ndarray, upper: bool, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        points = (betainccinv if upper else betaincinv)(a, b, q)
        if (np.isnan(points) & ~np.isnan(q + a)).any():  # SciPy gives up far in a tail
            return super().quantile(q, upper, a, b)
        return points

    def moments(self, a: np.ndarray, b: np.ndarray) -> Moments:
        return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))

    def draw(self, rng: np.random.Generator, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.clip(rng.beta(a, b), *_INSIDE)
