"""Weibull components, for durations. The formula drives the logarithm of the scale."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from .._laws.standardised import LogScaleLaws
from .._likelihood.law import Law, Predictors
from .._likelihood.model.blocks import Dispersion
from .._likelihood.model.links import LOG
from .._likelihood.model.sample import Sample


class WeibullShape(Dispersion):
    """One over the scale of the logarithms, which is what R's survreg reports."""

    name, power = "shape", -1.0


@dataclass(frozen=True)
class WeibullLaws(LogScaleLaws):
    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return z - np.exp(z)

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        return -np.exp(z) if upper else np.log(-np.expm1(-np.exp(z)))

    def standard_point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        return np.log(-np.log(q) if upper else -np.log1p(-q))

    def log_moment(self, order: np.ndarray) -> np.ndarray:
        return gammaln(1 + order)


class Weibull(Law):
    title, links, support = "Weibull", (LOG,), (0, np.inf)
    parameters, dispersion = (WeibullShape,), "shape"
    options = Law.options | {"exposure", "covariance"}

    def at(self, predictors: Predictors, sample: Sample) -> WeibullLaws:
        return WeibullLaws(predictors["mean"], np.exp(predictors["shape"]))
