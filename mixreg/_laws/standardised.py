"""Laws of a response, or of its logarithm, that is a location plus a scale times a standard z."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .laws import Laws


@dataclass(frozen=True)
class LocationScaleLaws(Laws):
    """A subclass gives the standard law. Its z and q broadcast against (k, n)."""

    location: np.ndarray  # (k, n)
    scale: np.ndarray

    per_row: ClassVar[tuple[str, ...]] = ("location",)
    may_vary: ClassVar[tuple[str, ...]] = ("scale",)

    @abstractmethod
    def standard_logpdf(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        """The log probability under z, or above it."""

    @abstractmethod
    def standard_point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        """The z with this probability under it, or above it."""

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The response's mean and variance, which broadcast against (k, n) and may be infinite."""

    def standardised(self, y: np.ndarray) -> np.ndarray:
        return (y - self.location) / self.scale

    def response(self, z: np.ndarray) -> np.ndarray:
        return self.location + self.scale * z

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        return np.log(self.scale)

    @cached_property
    def means(self) -> np.ndarray:  # type: ignore[override]
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.moments()[0], self.size)[..., None]

    @property
    def scales(self) -> np.ndarray:
        """From the quartiles, which always exist."""
        return (self.isf(np.array(0.25)) - self.ppf(np.array(0.25))) / 1.349

    @property
    def has_variance(self) -> bool:
        with np.errstate(all="ignore"):
            return not np.isinf(self.moments()[1]).any()

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(weights == 0, 0.0, weights * self.moments()[1]).sum(axis=0)[
                :, None, None
            ]

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y = y[:, None, :, 0]
        with np.errstate(all="ignore"):
            z = self.standardised(y)
            logs = self.standard_logpdf(z) - self.log_jacobian(y)
        if not np.isfinite(z).all():
            logs = np.where(np.isinf(z), -np.inf, logs)
        return logs.swapaxes(0, 1)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.standard_log_tail(self.standardised(y), False)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.standard_log_tail(self.standardised(y), True)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logcdf(y))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logsf(y))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.response(self.standard_point(q, False))

    def isf(self, q: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.response(self.standard_point(q, True))


@dataclass(frozen=True)
class LogScaleLaws(LocationScaleLaws):
    """The location and the scale are those of the response's logarithm."""

    @abstractmethod
    def log_moment(self, order: np.ndarray) -> np.ndarray:
        """ln E exp(order z)."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = self.log_moment(self.scale), self.log_moment(2 * self.scale)
        mean = np.exp(self.location + first)
        return mean, np.where(second < np.inf, mean**2 * np.expm1(second - 2 * first), np.inf)

    def standardised(self, y: np.ndarray) -> np.ndarray:
        return super().standardised(np.log(np.maximum(y, 0.0)))

    def response(self, z: np.ndarray) -> np.ndarray:
        return np.exp(super().response(z))

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        return np.log(self.scale) + np.log(y)
