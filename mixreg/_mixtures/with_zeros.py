"""Laws on the numbers from zero up, each with a further mass at zero."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from .distributions import Distributions


@dataclass(frozen=True)
class WithZeros(Distributions):
    laws: Distributions
    log_odds: np.ndarray  # (k, n): of that zero

    has_atoms = True

    @property
    def discrete(self) -> bool:
        return self.laws.discrete

    @property
    def size(self) -> tuple[int, ...]:
        return self.laws.size

    @property
    def has_variance(self) -> bool:
        return self.laws.has_variance

    @property
    def _rest(self) -> np.ndarray:
        return expit(-self.log_odds)

    def take(self, rows: np.ndarray | slice) -> "WithZeros":
        return WithZeros(self.laws.take(rows), self.log_odds[:, rows])

    @property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return self._rest[..., None] * self.laws.means

    @property
    def _variance_between(self) -> np.ndarray:
        return self._rest * expit(self.log_odds) * self.laws.centres**2

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(self._rest * self.laws.scales**2 + self._variance_between)

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        between = (weights * np.where(weights == 0, 0.0, self._variance_between)).sum(axis=0)
        return self.laws.covariance_sum(weights * self._rest) + between[:, None, None]

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        log_odds = self.log_odds[:, None]
        logs = log_expit(-log_odds) + self.laws.logpdf(y)
        with np.errstate(invalid="ignore"):  # in an incomplete row
            by_chance = logs if self.discrete else -np.inf
            return np.where(y[..., 0] == 0, np.logaddexp(log_expit(log_odds), by_chance), logs)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        of_zero = np.where(y < 0, -np.inf, log_expit(self.log_odds))
        with np.errstate(invalid="ignore"):
            return np.logaddexp(of_zero, log_expit(-self.log_odds) + self.laws.logcdf(y))

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return np.where(y < 0, 0.0, log_expit(-self.log_odds)) + self.laws.logsf(y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logcdf(y))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logsf(y))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        among_rest = (q - expit(self.log_odds)) / self._rest
        return np.where(among_rest <= 0, 0.0, self.laws.ppf(among_rest.clip(1e-300, 1)))

    def isf(self, q: np.ndarray) -> np.ndarray:
        among_rest = q / self._rest
        return np.where(among_rest >= 1, 0.0, self.laws.isf(np.minimum(among_rest, 1 - 1e-16)))

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rest = self._rest[components, np.arange(components.shape[1])]
        return self.laws.draw(components, rng) * (rng.random(rest.shape) < rest)[..., None]
