"""Inverse Gaussian components: positive amounts with the variance phi * mean**3."""

from dataclasses import replace

import numpy as np
from scipy.special import erfcx, ndtr

from .._model.blocks import RelativeDispersion
from .._model.conditioning import Bases, Conditioning
from .._model.sample import Sample
from .amounts import Amounts
from .law import Predictors
from .scalar import Moments, Values

_POSITIVE = 1e-200, 1e200  # beyond them each tail is 0 or 1, and the formula would be NaN


class Phi(RelativeDispersion):
    name = "phi"
    power = 2.0


class InverseGaussian(Amounts):
    title = "Inverse Gaussian"
    parameters = (Phi,)
    dispersion = "phi"

    @property
    def is_traceable(self) -> bool:
        return self.observation.is_exact  # its far tails need mending

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return self.means(predictors), np.exp(2 * predictors["phi"])

    def logpdf(self, y: np.ndarray, mean: np.ndarray, phi: np.ndarray) -> np.ndarray:
        distance = (y / mean - 1) ** 2 / (phi * y)
        logs = -(distance + np.log(2 * np.pi * phi) + 3 * np.log(y)) / 2
        return np.where((y <= 0) | np.isinf(y), -np.inf, logs)

    def tail(self, y: np.ndarray, upper: bool, mean: np.ndarray, phi: np.ndarray) -> np.ndarray:
        """Two normal tails, of which the second is scaled so that its factor stays finite."""
        y = np.clip(y, *_POSITIVE)
        near = (y / mean - 1) / np.sqrt(phi * y)
        far = (y / mean + 1) / np.sqrt(phi * y)
        reflected = np.exp(-near * near / 2) * erfcx(far / np.sqrt(2)) / 2
        return np.clip(ndtr(-near) - reflected if upper else ndtr(near) + reflected, 0.0, 1.0)

    def moments(self, mean: np.ndarray, phi: np.ndarray) -> Moments:
        return mean, phi * mean**3

    def draw(self, rng: np.random.Generator, mean: np.ndarray, phi: np.ndarray) -> np.ndarray:
        return rng.wald(mean, 1 / phi)

    def variation(self, predictors: Predictors) -> np.ndarray:
        return super().variation(predictors) * np.sqrt(self.means(predictors))

    def units_of(self, sample: Sample, bases: Bases) -> Conditioning:
        found = super().units_of(sample, bases)
        typical = np.median(sample.y[sample.y > 0])
        relative = found.relative_spread or found.spread[0, 0]
        return replace(found, relative_spread=relative / np.sqrt(typical))
