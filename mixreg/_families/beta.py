"""Beta components, for shares strictly between 0 and 1."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincc, betainccinv, betaincinv, expit, gammaln

from .._laws.laws import MeanLaws
from .._likelihood.law import OF_A_SPREAD, Law, Predictors
from .._likelihood.model.blocks import Dispersion
from .._likelihood.model.links import LOGIT
from .._likelihood.model.sample import Sample

_WIDEST = 4.0  # in ln(spread), over that of the log odds; keeps a wild step from a precision of 0
_INSIDE = np.finfo(float).tiny, 1 - np.finfo(float).epsneg


class Precision(Dispersion):
    """The sum of the two shapes."""

    name, power, bounds = "precision", -2.0, (-np.inf, _WIDEST)


@dataclass(frozen=True)
class BetaLaws(MeanLaws):
    precision: np.ndarray
    rest: np.ndarray  # 1 less the mean, with all its digits

    per_row = ("means", "rest")
    may_vary = ("precision",)

    @property
    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.centres * self.precision, self.rest * self.precision

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(self.centres * self.rest / (1 + self.precision))

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y, (a, b) = y[:, None, :, 0], self._shapes
        with np.errstate(all="ignore"):
            logs = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)
            logs += gammaln(self.precision) - gammaln(a) - gammaln(b)
        return np.where((y <= 0) | (y >= 1), -np.inf, logs).swapaxes(0, 1)

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        a, b = self._shapes
        return (a - 1) / y - (b - 1) / (1 - y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return betainc(*self._shapes, np.clip(y, 0.0, 1.0))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return betaincc(*self._shapes, np.clip(y, 0.0, 1.0))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return betaincinv(*self._shapes, q)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return betainccinv(*self._shapes, q)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shapes = (self.drawn(own, components) for own in self._shapes)
        return np.clip(rng.beta(*shapes), *_INSIDE)[..., None]  # type: ignore[call-overload]


class Beta(Law):
    title, links, support, has_linked_mean = "Beta", (LOGIT,), (0, 1), True
    parameters, dispersion = (Precision,), "precision"
    options, density_work, has_boundaries = Law.options | OF_A_SPREAD, 600.0, False

    def check_response(self, sample: Sample, name: str) -> None:
        y = self.in_support(sample).y[:, 0]
        sample.refuse(
            y,
            (y <= 0) | (y >= 1),
            f"The beta response {name!r} must lie strictly between 0 and 1",
            "Divide percentages by 100. For exact zeros, pass zero_inflated=True; for values that "
            f"were rounded to 0 or 1, write censored({name}, left=0.005, right=0.995).",
        )

    def at(self, predictors: Predictors, sample: Sample) -> BetaLaws:
        logits = predictors["mean"]
        precision = np.exp(-2 * predictors["precision"])
        return BetaLaws(expit(logits)[..., None], precision, expit(-logits))
