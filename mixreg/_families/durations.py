"""Components for durations. The formula drives the logarithm of the scale, as in R's survreg."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, log_expit, log_ndtr, logit, ndtri

from .._laws.standardised import LogScaleLaws
from .._likelihood.law import OF_A_SPREAD, OF_DURATIONS, Law, Predictors
from .._likelihood.model.blocks import Dispersion
from .._likelihood.model.layout import Parameters
from .._likelihood.model.links import LOG
from .._likelihood.model.sample import Sample
from .._support.notes import COMPONENTS, Kind, Note, on_components


class Shape(Dispersion):
    """One over the scale of the logarithms, which is what survreg reports."""

    name, power = "shape", -1.0


class Sigma(Dispersion):
    """The standard deviation of the logarithms."""

    name = "sigma"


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


@dataclass(frozen=True)
class LognormalLaws(LogScaleLaws):
    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return -(z * z + np.log(2 * np.pi)) / 2

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        return log_ndtr(-z if upper else z)

    def standard_point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        return -ndtri(q) if upper else ndtri(q)

    def log_moment(self, order: np.ndarray) -> np.ndarray:
        return order**2 / 2


@dataclass(frozen=True)
class LogLogisticLaws(LogScaleLaws):
    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return -(size := np.abs(z)) - 2 * np.log1p(np.exp(-size))

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        return log_expit(-z if upper else z)

    def standard_point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        return -logit(q) if upper else logit(q)

    def log_moment(self, order: np.ndarray) -> np.ndarray:
        return np.where(order < 1, -np.log(np.sinc(order)), np.inf)


class Weibull(Law):
    title, links, support = "Weibull", (LOG,), (0, np.inf)
    parameters: ClassVar[tuple[type[Dispersion], ...]] = (Shape,)
    dispersion = "shape"
    options = OF_DURATIONS | OF_A_SPREAD
    standard: type[LogScaleLaws] = WeibullLaws

    def at(self, predictors: Predictors, sample: Sample) -> LogScaleLaws:
        return self.standard(predictors["mean"], np.exp(predictors[str(self.dispersion)]))


class Lognormal(Weibull):
    title, standard, parameters, dispersion = "Lognormal", LognormalLaws, (Sigma,), "sigma"


class LogLogistic(Weibull):
    title, standard = "Log-Logistic", LogLogisticLaws

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        return super().remarks(parameters, sample) + on_components(
            Kind.MOMENT,
            np.flatnonzero(parameters["shape"] <= 1),
            f"With a shape of 1 or less, component {COMPONENTS} has an infinite mean.",
            "Use quantiles.",
        )


class Exponential(Law):
    title, links, support, options = "Exponential", (LOG,), (0, np.inf), OF_DURATIONS
    has_linked_mean = True

    def at(self, predictors: Predictors, sample: Sample) -> WeibullLaws:
        return WeibullLaws(predictors["mean"], np.ones((len(predictors["mean"]), 1)))
