"""One mixture for each row: the arrays behind predictions, distributions and simulation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np

from .distributions import Distributions

_BLOCK_CELLS = 500_000  # components times rows that are held at once


def log_sum(terms: np.ndarray) -> np.ndarray:
    """ln of the sum of exp(terms) over the first axis."""
    top = terms.max(axis=0)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(terms - top).sum(axis=0))


def normalised(logits: np.ndarray) -> np.ndarray:
    """Log probabilities over the first axis."""
    shifted = logits - logits.max(axis=0)
    return shifted - log_sum(shifted)


@dataclass(frozen=True)
class Mixtures:
    """Weights, and the components' laws in one part or, where their families differ, in several."""

    log_weights: np.ndarray  # (k, n)
    parts: tuple[Distributions, ...]

    @classmethod
    def pooled(cls, members: Sequence["Mixtures"], weights: np.ndarray) -> "Mixtures":
        """The weighted average of several densities, as one larger mixture."""
        scaled = [m.log_weights + np.log(w) for m, w in zip(members, weights, strict=True)]
        parts = (part for member in members for part in member.parts)
        runs = groupby(parts, lambda part: part.form)
        joined = tuple(first.joined(others) for _, (first, *others) in runs)
        return cls(np.concatenate(scaled), joined)

    def __len__(self) -> int:
        return self.log_weights.shape[1]

    @property
    def k(self) -> int:
        return len(self.log_weights)

    @property
    def p(self) -> int:
        return self.parts[0].p

    @property
    def discrete(self) -> bool:
        return all(part.discrete for part in self.parts)

    @property
    def two_part(self) -> bool:
        """Whether a mass at zero stands beside densities."""
        return not self.discrete and any(part.has_atoms for part in self.parts)

    def only(self, wanted: Callable[[Distributions], bool]) -> "Mixtures":
        """Some of the parts, with their weights as they are."""
        kept = [(part, logs) for part, logs in self.split(self.log_weights) if wanted(part)]
        return Mixtures(np.concatenate([logs for _, logs in kept]), tuple(part for part, _ in kept))

    def predictive(self) -> "Mixtures":
        """Without noise."""
        if all(part.predicts for part in self.parts):
            return self
        return self.only(lambda laws: laws.predicts).rescaled()

    @property
    def finite(self) -> bool:
        return all(part.finite for part in self.parts)

    def uncured(self) -> "Mixtures":
        """Of those whose time comes. Means, modes and regions describe these."""
        return self if self.finite else self.only(lambda laws: laws.finite).rescaled()

    def rescaled(self) -> "Mixtures":
        """With weights that sum to one."""
        return Mixtures(normalised(self.log_weights), self.parts)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)

    @property
    def means(self) -> np.ndarray:
        """(k, n, outputs): one for each response, or for each level of a categorical one."""
        return self.stacked(lambda laws: laws.means if laws.finite else np.nan * laws.means)

    def stacked(self, function: Callable[[Distributions], np.ndarray], axis: int = 0) -> np.ndarray:
        """The function's values for all components, which it must give along `axis`."""
        values = [function(part) for part in self.parts]
        return values[0] if len(values) == 1 else np.concatenate(values, axis)

    def split(self, by_component: np.ndarray) -> list[tuple[Distributions, np.ndarray]]:
        """Each part with its own rows of an array (k, ...)."""
        ends = np.cumsum([part.size[0] for part in self.parts[:-1]], dtype=int)
        return list(zip(self.parts, np.split(by_component, ends), strict=True))

    def take(self, rows: np.ndarray | slice) -> "Mixtures":
        return Mixtures(self.log_weights[:, rows], tuple(part.take(rows) for part in self.parts))

    def marginal(self, j: int) -> "Mixtures":
        return Mixtures(self.log_weights, tuple(part.marginal(j) for part in self.parts))

    def component_logpdf(self, y: np.ndarray) -> np.ndarray:
        """(k, draws, n) for y of shape (draws, n, p)."""
        if not self.two_part:
            return self.stacked(lambda laws: laws.logpdf(y))
        zero = y[..., 0] == 0  # there a density counts for nothing beside the mass
        return self.stacked(lambda laws: np.where(zero > laws.has_atoms, -np.inf, laws.logpdf(y)))

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return log_sum(self.log_weights + self.stacked(lambda laws: laws.logsf(y)))

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """(draws, n) for y of shape (draws, n, p)."""
        return log_sum(self.log_weights[:, None] + self.component_logpdf(y))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        """For one response, with one value in each row."""
        return np.minimum((self.weights * self.stacked(lambda laws: laws.cdf(y))).sum(axis=0), 1.0)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.minimum((self.weights * self.stacked(lambda laws: laws.sf(y))).sum(axis=0), 1.0)

    def mean(self) -> np.ndarray:
        """(n, outputs)."""
        uncured = self.uncured()
        return uncured.weighted(uncured.means)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """The average of values (k, n, outputs) over the components."""
        weights = self.weights[..., None]
        with np.errstate(invalid="ignore"):  # an infinite value may have no weight
            return np.where(weights == 0, 0.0, weights * values).sum(axis=0)

    def centre(self) -> np.ndarray:
        """(n,): the mean of the first response, or of its levels' values."""
        uncured = self.uncured()
        return (uncured.weights * uncured.stacked(lambda laws: laws.centres)).sum(axis=0)

    def covariance(self) -> np.ndarray:
        """(n, outputs, outputs)."""
        if not self.finite:
            return self.uncured().covariance()
        with np.errstate(invalid="ignore"):  # where a mean is infinite, so is its variance below
            gaps = self.means - self.mean()
        gaps = np.where(np.isinf(self.means) | np.isinf(self.mean()), 0.0, gaps)
        between = np.einsum("knp,knq->npq", gaps * self.weights[..., None], gaps)
        return between + sum(
            part.covariance_sum(weights) for part, weights in self.split(self.weights)
        )

    def draw_components(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """(draws, n)."""
        levels = rng.random((draws, len(self)))
        components = np.zeros((draws, len(self)), dtype=int)
        for threshold in np.cumsum(self.weights[:-1], axis=0):
            components += levels >= threshold
        return components

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(draws, n, p) from the given components (draws, n). An incomplete row gives NaN."""
        missing = np.isnan(self.log_weights[0])
        known = np.flatnonzero(~missing) if missing.any() else slice(None)  # a slice copies nothing
        drawn = np.full((*components.shape, self.p), np.nan)
        components = components[:, known]
        for part, numbers in self.take(known).split(np.arange(self.k)):
            values = part.draw(np.clip(components - numbers[0], 0, len(numbers) - 1), rng)
            drawn[:, known] = np.where(
                (components >= numbers[0])[..., None], values, drawn[:, known]
            )
        return drawn


@dataclass(frozen=True)
class Deferred:
    """Mixtures too large to hold for all rows at once. `take` makes those of some rows."""

    take: Callable[[np.ndarray | slice], Mixtures]
    rows: int
    k: int
    p: int
    discrete: bool

    @classmethod
    def of(cls, take: Callable[[np.ndarray | slice], Mixtures], rows: int) -> Self:
        first = take(slice(1))
        return cls(take, rows, first.k, first.p, first.discrete)

    def __len__(self) -> int:
        return self.rows

    def marginal(self, j: int) -> Self:
        return replace(self, take=lambda rows: self.take(rows).marginal(j), p=1)


def in_blocks(mixtures: Mixtures | Deferred) -> Iterator[tuple[slice, Mixtures]]:
    """All rows, a part at a time. There is one part even without rows."""
    step = max(_BLOCK_CELLS // mixtures.k, 1)
    for first in range(0, max(len(mixtures), 1), step):
        yield slice(first, first + step), mixtures.take(slice(first, first + step))
