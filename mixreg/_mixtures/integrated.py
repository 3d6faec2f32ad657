"""Distributions that are marginal over random effects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .distributions import QUARTILE_SPAN, Distributions
from .mixtures import Mixtures, log_sum
from .summaries import quantile

FEWEST_NODES = 141  # enough for moments, which are smooth in the effect however narrow the law is
_BLOCK_CELLS = 1_000_000  # nodes times rows that are held at once

Nodes = tuple[Mixtures, ...]  # for each component, a mixture over the nodes of a quadrature


@dataclass(frozen=True)
class Integrated(Distributions):
    """Densities and tails need nodes closer than the law is wide, so they go by blocks of rows."""

    nodes_of: Callable[[np.ndarray, int], Nodes]  # in these rows, with so many nodes
    node_count: Callable[[], int]
    k: int
    rows: np.ndarray

    @cached_property
    def _coarse(self) -> Nodes:
        return self.nodes_of(self.rows, FEWEST_NODES)

    @cached_property
    def _first(self) -> Distributions:
        return self.nodes_of(self.rows[:1], FEWEST_NODES)[0].parts[0]

    def _blocks(self, values_per_row: int = 1) -> Iterator[tuple[slice, Nodes]]:
        count = self.node_count()
        step = max(_BLOCK_CELLS // (count * values_per_row), 1)
        for first in range(0, len(self.rows), step):
            block = slice(first, first + step)
            yield block, self.nodes_of(self.rows[block], count)

    @property
    def discrete(self) -> bool:
        return self._first.discrete

    @property
    def has_atoms(self) -> bool:
        return self._first.has_atoms

    @property
    def size(self) -> tuple[int, ...]:
        return self.k, len(self.rows)

    @property
    def has_variance(self) -> bool:
        return all(mixtures.parts[0].has_variance for mixtures in self._coarse)

    @cached_property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return np.array([mixtures.mean() for mixtures in self._coarse])

    @property
    def centres(self) -> np.ndarray:
        return np.array([mixtures.centre() for mixtures in self._coarse])

    @cached_property
    def scales(self) -> np.ndarray:  # type: ignore[override]
        if self.discrete:
            return np.sqrt([mixtures.covariance()[:, 0, 0] for mixtures in self._coarse])
        quarter = np.full(len(self.rows), 0.25)
        spans = [
            quantile(mixtures, quarter, upper=True) - quantile(mixtures, quarter)
            for mixtures in self._coarse
        ]
        return np.array(spans) / QUARTILE_SPAN

    def averaged(self, function: Callable[[Distributions], np.ndarray]) -> np.ndarray:
        """(k, n): over the effects, for a function that is smooth in them."""
        return np.array(
            [(nodes.weights * function(nodes.parts[0])).sum(axis=0) for nodes in self._coarse]
        )

    def take(self, rows: np.ndarray | slice) -> "Integrated":
        return replace(self, rows=self.rows[rows])

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        covariances = np.array([mixtures.covariance() for mixtures in self._coarse])
        weights = weights[..., None, None]
        return (weights * np.where(weights == 0, 0.0, covariances)).sum(axis=0)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y = np.broadcast_to(y, (len(y), len(self.rows), 1))
        logs = np.empty((self.k, *y.shape[:2]))
        for block, nodes in self._blocks(len(y)):
            logs[..., block] = [mixtures.logpdf(y[:, block]) for mixtures in nodes]
        return logs

    def log_between(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        logs = np.empty(self.size)
        for block, nodes in self._blocks():
            for k, mixtures in enumerate(nodes):
                at_nodes = mixtures.parts[0].log_between(lower[block], upper[block])
                logs[k, block] = log_sum(mixtures.log_weights + at_nodes)
        return logs

    def _applied(
        self, function: Callable[[Mixtures, np.ndarray], np.ndarray], values: np.ndarray
    ) -> np.ndarray:
        values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), self.size))
        found = np.empty(values.shape)
        for block, nodes in self._blocks():
            for place in np.ndindex(values.shape[:-1]):
                found[place][block] = function(nodes[place[-1]], values[place][block])
        return found

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._applied(Mixtures.cdf, y)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._applied(Mixtures.sf, y)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return self._applied(Mixtures.logsf, y)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self._applied(quantile, q)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return self._applied(lambda mixtures, tails: quantile(mixtures, tails, upper=True), q)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = np.empty((*components.shape, 1))
        for block, nodes in self._blocks():
            for k, mixtures in enumerate(nodes):
                values = mixtures.draw(mixtures.draw_components(rng, len(components)), rng)
                chosen = components[:, block] == k
                drawn[:, block][chosen] = values[chosen]
        return drawn
