"""Components for durations. The formula drives the logarithm of the scale, as in R's survreg."""

from typing import ClassVar

import numpy as np
from scipy.special import gammaln, log_expit, log_ndtr, logit, ndtri

from .._kernels.special import LOG_ROOT_2PI
from .._model.blocks import Dispersion
from .._model.links import LOG
from .._model.sample import Sample
from .law import OF_A_SPREAD, OF_DURATIONS, Predictors
from .location_scale import LogScale
from .scalar import Values

_EXPONENTIAL_TAIL = -40.0  # under it, the Weibull law's cdf is exp(z) to every digit


class Shape(Dispersion):
    """One over the scale of the logarithms, which is what survreg reports."""

    name = "shape"
    power = -1.0


class Sigma(Dispersion):
    """The standard deviation of the logarithms."""

    name = "sigma"


class Duration(LogScale):
    links = (LOG,)
    support = (0, np.inf)
    options = OF_DURATIONS | OF_A_SPREAD

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return predictors["mean"], np.exp(predictors[str(self.dispersion)])


class Weibull(Duration):
    title = "Weibull"
    parameters: ClassVar[tuple[type[Dispersion], ...]] = (Shape,)
    dispersion: str | None = "shape"

    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return z - np.exp(z)

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        if upper:
            return -np.exp(z)
        return np.where(z < _EXPONENTIAL_TAIL, z, np.log(-np.expm1(-np.exp(z))))

    def standard_quantile(self, q: np.ndarray, upper: bool) -> np.ndarray:
        return np.log(-np.log(q) if upper else -np.log1p(-q))

    def log_moment(self, order: np.ndarray) -> np.ndarray:
        return gammaln(1 + order)


class Exponential(Weibull):
    title = "Exponential"
    parameters = ()
    dispersion = None
    options = OF_DURATIONS
    has_linked_mean = True

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return predictors["mean"], np.ones((len(predictors["mean"]), 1))


class Lognormal(Duration):
    title = "Lognormal"
    parameters = (Sigma,)
    dispersion = "sigma"

    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return -z * z / 2 - LOG_ROOT_2PI

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        return log_ndtr(-z if upper else z)

    def standard_quantile(self, q: np.ndarray, upper: bool) -> np.ndarray:
        return -ndtri(q) if upper else ndtri(q)

    def log_moment(self, order: np.ndarray) -> np.ndarray:
        return order**2 / 2


class LogLogistic(Duration):
    title = "Log-Logistic"
    parameters = (Shape,)
    dispersion = "shape"

    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        return log_expit(-z if upper else z)

    def standard_quantile(self, q: np.ndarray, upper: bool) -> np.ndarray:
        return -logit(q) if upper else logit(q)

    def log_moment(self, order: np.ndarray) -> np.ndarray:
        return np.where(order < 1, -np.log(np.sinc(order)), np.inf)
