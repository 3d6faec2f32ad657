"""Components without parameters."""

from dataclasses import dataclass

import numpy as np

from .mixtures import Laws


@dataclass(frozen=True)
class ZeroMass(Laws):
    """A point mass at zero. `means` is zero, or NaN in an incomplete row."""

    discrete = True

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
