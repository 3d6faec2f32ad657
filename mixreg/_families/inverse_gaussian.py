"""Inverse Gaussian components: positive amounts with the variance phi * mean**3."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import invgauss

from .._laws.laws import MeanLaws
from .._likelihood.law import Predictors
from .._likelihood.model.blocks import RelativeDispersion
from .._likelihood.model.conditioning import Bases, Conditioning
from .._likelihood.model.sample import Sample
from .amounts import Amounts

_REACH, _HALVINGS = 16.0, 52  # a quantile's logarithm lies within twice that reach of the mean's


class Phi(RelativeDispersion):
    name, power = "phi", 2.0


@dataclass(frozen=True)
class InverseGaussianLaws(MeanLaws):
    phi: np.ndarray

    may_vary = ("phi",)

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(self.phi * self.centres**3)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y = y[:, None, :, 0]
        with np.errstate(all="ignore"):
            distance = (y / self.centres - 1) ** 2 / (self.phi * y)
            logs = -(distance + np.log(2 * np.pi * self.phi) + 3 * np.log(y)) / 2
        return np.where((y <= 0) | np.isinf(y), -np.inf, logs).swapaxes(0, 1)

    def _of(self, function: Any, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return function(values, self.centres * self.phi, scale=1 / self.phi)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        return self._of(invgauss.logcdf, y)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        # Where the tail is far too thin for a double, SciPy's two terms can cancel to NaN.
        logs = self._of(invgauss.logsf, y)
        return np.where(np.isnan(logs) & (y > self.centres), -np.inf, logs)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logcdf(y))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logsf(y))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return inverted(self, q, False)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return inverted(self, q, True)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, phi = self.drawn(self.centres, components), self.drawn(self.phi, components)
        return rng.wald(means, 1 / phi)[..., None]


def inverted(laws: InverseGaussianLaws, q: np.ndarray, upper: bool) -> np.ndarray:
    """By bisection on the logarithm. SciPy's own quantiles fail far in the tails."""
    centre = np.log(laws.centres) + 0.0 * q
    for halving in range(_HALVINGS):
        point = np.exp(centre)
        beyond = laws.sf(point) < q if upper else laws.cdf(point) > q
        centre = centre + np.where(beyond, -_REACH, _REACH) / 2**halving
    ends = (np.inf, 0.0) if upper else (0.0, np.inf)
    return np.where(q <= 0, ends[0], np.where(q >= 1, ends[1], np.exp(centre)))


class InverseGaussian(Amounts):
    title, parameters, dispersion = "Inverse Gaussian", (Phi,), "phi"

    def at(self, predictors: Predictors, sample: Sample) -> InverseGaussianLaws:
        return InverseGaussianLaws(self.means(predictors), np.exp(2 * predictors["phi"]))

    def variation(self, predictors: Predictors) -> np.ndarray:
        return super().variation(predictors) * np.sqrt(self.means(predictors)[..., 0])

    def conditioning(self, sample: Sample, bases: Bases) -> Conditioning:
        found, typical = super().conditioning(sample, bases), np.median(sample.y[sample.y > 0])
        relative = found.relative_spread or found.spread[0, 0]
        return replace(found, relative_spread=relative / np.sqrt(typical))
