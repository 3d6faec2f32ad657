"""Laws on a few levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .distributions import Distributions


def level_values(levels: Sequence[Any]) -> np.ndarray:
    """The numbers that stand for levels: rising whole numbers themselves, or else 0, 1, ..."""
    whole = all(type(level) is int and 0 <= level < 2**53 for level in levels)
    as_they_are = whole and list(levels) == sorted(levels)
    return np.array(levels if as_they_are else range(len(levels)), dtype=float)


@dataclass(frozen=True)
class OnLevels(Distributions):
    """Its `means` are the levels' probabilities."""

    logs: np.ndarray  # (k, n, levels)
    levels: tuple[Any, ...]

    discrete = True

    @property
    def size(self) -> tuple[int, ...]:
        return self.logs.shape[:2]

    def take(self, rows: np.ndarray | slice) -> "OnLevels":
        return OnLevels(self.logs[:, rows], self.levels)

    @cached_property
    def values(self) -> np.ndarray:
        return level_values(self.levels)

    @cached_property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return np.exp(self.logs)

    @property
    def centres(self) -> np.ndarray:
        return self.means @ self.values

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.means @ self.values**2 - self.centres**2, 0.0))

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        weighted = weights[..., None] * self.means
        diagonal = weighted.sum(axis=0)[..., None] * np.eye(len(self.levels))
        return diagonal - np.einsum("knp,knq->npq", weighted, self.means)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y = y[..., 0]
        codes = np.searchsorted(self.values, y).clip(max=len(self.levels) - 1)
        logs = self.logs[:, np.arange(self.size[1]), codes]
        return logs + np.where(self.values[codes] == y, 0.0, np.where(np.isnan(y), y, -np.inf))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return (self.means * (self.values <= np.asarray(y)[..., None])).sum(axis=-1)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return (self.means * (self.values > np.asarray(y)[..., None])).sum(axis=-1)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        below = np.cumsum(self.means[..., :-1], axis=-1)
        return self.values[(below < np.asarray(q)[..., None]).sum(axis=-1)] + 0.0 * below[..., 0]

    def isf(self, q: np.ndarray) -> np.ndarray:
        above = np.cumsum(self.means[..., :0:-1], axis=-1)
        return self.values[(above > np.asarray(q)[..., None]).sum(axis=-1)] + 0.0 * above[..., 0]
