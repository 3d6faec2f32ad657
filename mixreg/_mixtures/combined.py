"""Laws that are made of others: of several responses, or of unlike components."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from .distributions import Distributions


class Multivariate(Distributions):
    """Of several responses."""

    @property
    def centres(self) -> np.ndarray:
        return self.marginal(0).centres

    @property
    def scales(self) -> np.ndarray:
        return self.marginal(0).scales

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ValueError("This needs one response. Take its marginal first.")

    cdf = sf = ppf = isf = _refuse


@dataclass(frozen=True)
class Joint(Multivariate):
    """Responses that are independent, given the component, from one law to the next."""

    laws: tuple[Distributions, ...]
    columns: tuple[tuple[int, ...], ...]  # each law's responses

    @property
    def discrete(self) -> bool:
        return all(part.discrete for part in self.laws)

    @property
    def size(self) -> tuple[int, ...]:
        return self.laws[0].size

    @property
    def p(self) -> int:
        return sum(map(len, self.columns))

    @property
    def has_variance(self) -> bool:
        return all(part.has_variance for part in self.laws)

    def _each(self) -> list[tuple[Distributions, list[int]]]:
        return list(zip(self.laws, map(list, self.columns), strict=True))

    @cached_property
    def _order(self) -> np.ndarray:
        """Takes the laws' outputs to the order of the responses."""
        owners = [np.resize(columns, part.means.shape[2]) for part, columns in self._each()]
        return np.argsort(np.concatenate(owners), kind="stable")

    @cached_property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return np.concatenate([part.means for part in self.laws], axis=2)[..., self._order]

    def expected(self, y: np.ndarray) -> np.ndarray:
        found = [part.expected(y[:, columns]) for part, columns in self._each()]
        return np.concatenate(found, axis=2)[..., self._order]

    def take(self, rows: np.ndarray | slice) -> "Joint":
        return replace(self, laws=tuple(part.take(rows) for part in self.laws))

    def marginal(self, j: int) -> Distributions:
        return next(part.marginal(at.index(j)) for part, at in self._each() if j in at)

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        total = np.zeros((self.size[1], *[len(self._order)] * 2))
        first = 0
        for part in self.laws:
            block = slice(first, first := first + part.means.shape[2])
            total[:, block, block] = part.covariance_sum(weights)
        return total[:, self._order][:, :, self._order]

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return sum(part.logpdf(y[..., columns]) for part, columns in self._each())  # type: ignore[return-value]

    def log_density(self, y: np.ndarray) -> np.ndarray:
        gaps = np.isnan(y)
        logs = np.where(gaps.all(axis=1), np.nan, np.zeros(self.size))
        for part, at in self._each():
            logs += np.where(gaps[:, at].all(axis=1), 0.0, part.log_density(y[:, at]))
        return logs

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = np.empty((*components.shape, self.p))
        for part, columns in self._each():
            drawn[..., columns] = part.draw(components, rng)
        return drawn


@dataclass(frozen=True)
class Unlike:
    """A law for each component, which a mixture holds as its parts."""

    parts: tuple[Distributions, ...]
