"""Components without parameters."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from .distributions import Distributions

NO_PLACE = (
    "The noise component has a density but no place, so it cannot be simulated. Use "
    "bootstrap(kind='rows'), or BIC."
)


@dataclass(frozen=True)
class Parameterless(Distributions):
    means: np.ndarray  # zero, or NaN in an incomplete row

    @property
    def size(self) -> tuple[int, ...]:
        return self.means.shape[:2]

    @property
    def p(self) -> int:
        return self.means.shape[2]

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, means=self.means[:, rows])


@dataclass(frozen=True)
class ZeroMass(Parameterless):
    """A point mass at zero."""

    discrete = is_gamma_like = True

    @property
    def scales(self) -> np.ndarray:
        return self.centres

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y = y[..., 0]
        return np.where(np.isnan(y), np.nan, np.where(y == 0, 0.0, -np.inf)) + self.centres[:, None]

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.centres + (y >= 0)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self.centres + (y < 0)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self.centres + 0.0 * q

    isf = ppf

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.zeros((*components.shape, 1))


@dataclass(frozen=True)
class Cured(Parameterless):
    """A time that never comes. It has no mean."""

    finite = False

    @property
    def scales(self) -> np.ndarray:
        return self.centres

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.centres[:, None] + np.where(np.isnan(y[..., 0]), np.nan, -np.inf)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.centres + np.where(np.isnan(y), np.nan, 0.0)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return 1 - self.cdf(y)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self.cdf(q) + np.inf

    isf = ppf


@dataclass(frozen=True)
class Noise(Parameterless):
    """The same density everywhere."""

    log_volume: np.ndarray  # (1, 1)

    predicts = False

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return (0.0 * y.sum(axis=-1) + self.centres - self.log_volume)[None]

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ValueError(NO_PLACE)

    cdf = sf = ppf = isf = draw = _refuse
    scales = property(_refuse)


def bounding_volume(y: np.ndarray, weights: np.ndarray) -> float:
    """That of the smaller box around the rows: along the axes, or along the principal axes."""
    axes = np.linalg.eigh(np.atleast_2d(np.cov(y.T, aweights=weights, ddof=0)))[1]
    return float(min(np.ptp(y, axis=0).prod(), np.ptp(y @ axes, axis=0).prod()))
