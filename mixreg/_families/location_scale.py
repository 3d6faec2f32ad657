"""Laws of a response, or of its logarithm, that is a location plus a scale times a standard z."""

from abc import abstractmethod
from typing import Any

import numpy as np

from .._mixtures.distributions import QUARTILE_SPAN
from .scalar import Moments, ScalarLaw


class LocationScale(ScalarLaw):
    """Its values are the location, the scale and any shapes. A subclass gives the standard law."""

    @abstractmethod
    def standard_logpdf(self, z: np.ndarray, *shapes: Any, **_: Any) -> np.ndarray: ...

    @abstractmethod
    def standard_log_tail(self, z: np.ndarray, upper: bool, *shapes: Any, **_: Any) -> np.ndarray:
        """The log probability under z, or above it."""

    @abstractmethod
    def standard_quantile(self, q: np.ndarray, upper: bool, *shapes: Any, **_: Any) -> np.ndarray:
        """The z with this probability under it, or above it."""

    def standard_moments(self, *shapes: Any, **_: Any) -> Moments:
        raise NotImplementedError

    def standard_draw(
        self, rng: np.random.Generator, size: tuple[int, ...], *shapes: Any, **_: Any
    ) -> np.ndarray:
        return self.standard_quantile(rng.random(size), False, *shapes)

    def standardised(self, y: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return (y - location) / scale

    def response(self, z: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return location + scale * z

    def log_jacobian(self, y: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return np.log(scale)

    def logpdf(
        self, y: np.ndarray, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        z = self.standardised(y, location, scale)
        logs = self.standard_logpdf(z, *shapes) - self.log_jacobian(y, scale)
        endless = np.isinf(z)
        return np.where(endless, -np.inf, logs) if endless.any() else logs

    def log_tail(
        self,
        y: np.ndarray,
        upper: bool,
        location: np.ndarray,
        scale: np.ndarray,
        *shapes: np.ndarray,
    ) -> np.ndarray:
        logs = self.standard_log_tail(self.standardised(y, location, scale), upper, *shapes)
        if np.isfinite(logs).all():
            return logs
        return np.where(
            np.isfinite(logs), logs, self.mended(logs, y, upper, (location, scale, *shapes))
        )

    def quantile(
        self,
        q: np.ndarray,
        upper: bool,
        location: np.ndarray,
        scale: np.ndarray,
        *shapes: np.ndarray,
    ) -> np.ndarray:
        return self.response(self.standard_quantile(q, upper, *shapes), location, scale)

    def moments(self, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray) -> Moments:
        mean, variance = self.standard_moments(*shapes)
        return location + scale * mean, scale**2 * variance + 0.0 * location

    def draw(
        self, rng: np.random.Generator, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        return self.response(self.standard_draw(rng, location.shape, *shapes), location, scale)

    def spread(self, *values: np.ndarray) -> np.ndarray:
        """From the quartiles, which always exist."""
        first, third = (self.quantile(np.array(0.25), upper, *values) for upper in (False, True))
        return (third - first) / QUARTILE_SPAN


class LogScale(LocationScale):
    """The location and the scale are those of the response's logarithm."""

    @abstractmethod
    def log_moment(self, order: np.ndarray) -> np.ndarray:
        """ln E exp(order z)."""

    def moments(self, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray) -> Moments:
        first = self.log_moment(scale)
        second = self.log_moment(2 * scale)
        mean = np.exp(location + first)
        return mean, np.where(second < np.inf, mean**2 * np.expm1(second - 2 * first), np.inf)

    def standardised(self, y: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return (np.log(np.maximum(y, 0.0)) - location) / scale

    def response(self, z: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return np.exp(location + scale * z)

    def log_jacobian(self, y: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return np.log(scale) + np.log(y)
