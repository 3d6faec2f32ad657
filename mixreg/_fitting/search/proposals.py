"""The starts that the optima found suggest for one K: from its own optima and its neighbours'."""

import math
from collections.abc import Mapping

import numpy as np

from ..engine.candidates import Optimum
from ..starts import moves, persistence, starts
from ..starts.halving import Starts
from .optima import Optima
from .problem import Problem

_MANY_COMPONENTS, _PEELED_STARTS = 6, 3  # from so many, splits alone may miss a hyperplane
_ROWS_TO_PEEL = 20  # per component; with fewer, no hyperplane stands out
_PARENTS = 3  # optima that are split or varied at once
_NEAR_TIE = 3.0  # in llf

# The shares of a round's starts. Each kind finds optima that the others miss. Transplants and
# deletions win most often for their cost, but the list of optima offers only a few different ones.
# Fresh starts seldom get many components right, so their share is divided by K.
_FRESH = 0.3
_SPLITS = 0.4
_DELETED = 0.15
_REPLACED = 0.15
_BORROWED = 0.08


class Proposals:
    """Makes starts with k components."""

    def __init__(
        self, problem: Problem, optima: Mapping[int, Optima], k: int, rng: np.random.Generator
    ) -> None:
        self.problem = problem
        self.k = k
        self.rng = rng
        self.smaller, self.same, self.larger = (
            optima.get(k + step, Optima()) for step in (-1, 0, 1)
        )
        self.floor = problem.new_floor(self.smaller)
        self.above = problem.data.family.layout(k + 1)

    def _fresh(self, count: int, *, peeled: bool = True) -> list[Starts]:
        counts = {starts.clusters: count, starts.lines: count}
        if peeled and _MANY_COMPONENTS <= self.k <= len(self.problem.data.sample) / _ROWS_TO_PEEL:
            counts[starts.peeled] = round(_PEELED_STARTS * self.problem.settings.effort)
        engine = self.problem.engine(self.k)
        if engine.data.steps is not None:
            counts[starts.regimes] = count
        drawn = [
            draw(engine, min(share, count), self.floor, self.rng)
            for draw, share in counts.items()
            if share
        ]
        return [Starts.at(persistence.lasting(engine, theta), self.floor) for theta in drawn]

    def _split(self, parent: Optimum, count: float) -> Starts:
        engine = self.problem.engine(len(parent.theta))
        return moves.split(engine, parent, self.floor, math.ceil(count), self.rng)

    def _transplants(self, host: Optimum, donors: Optima, count: float) -> Starts:
        """About `count` starts that add to `host` a component of another optimum."""
        k = len(donors.best.theta)
        engine = self.problem.engine
        wanted = math.ceil(count / k)
        chosen = [donor for donor in donors.drawn(wanted + 1, self.rng) if donor is not host]
        return moves.transplants(
            engine(len(host.theta)), host, engine(k), chosen[:wanted] or [host]
        )

    def _added_to_smaller(self, donors: Optima, count: float) -> list[Starts]:
        if self.k < 3 or not self.smaller or not donors:
            return []
        return [self._transplants(self.smaller.best, donors, count)]

    def first(self, fresh: int, splits: int, *, peeled: bool) -> list[Starts]:
        """Fresh starts of each kind, and starts that grow from the fits with fewer components."""
        kinds = self._fresh(fresh, peeled=peeled)
        if self.smaller:
            kinds.append(self.splits(splits))
        if len(self.smaller.ranked) > 1:
            kinds += self._added_to_smaller(self.smaller, splits / 2)
        return kinds

    def splits(self, count: int) -> Starts:
        """Of the best fit with a component fewer, and of those that nearly tie with it."""
        rivals = self.smaller.sound_objectives > self.smaller.top - _NEAR_TIE
        parents = self.smaller.ranked[: min(rivals.sum(), _PARENTS, count)]
        return Starts.joined([self._split(parent, count / len(parents)) for parent in parents])

    def from_larger(self) -> list[Starts]:
        """Each component of the larger fit is deleted from it, and is added to the smaller."""
        deletions = moves.deletions(self.above, self.larger.best, self.k + 1)
        return [deletions, *self._added_to_smaller(self.larger, self.k)]

    def from_smaller(self, splits: int) -> list[Starts]:
        """For when the smaller fit has improved since it was last split."""
        return [self._split(self.smaller.best, splits), *self._added_to_smaller(self.same, self.k)]

    def of_every_kind(self, count: float) -> list[Starts]:
        rng = self.rng
        kinds = self._fresh(math.ceil(count * _FRESH / self.k))
        borrowed = count * _BORROWED
        if parents := self.smaller.drawn(_PARENTS, rng):
            each = count * _SPLITS / len(parents)
            kinds.append(Starts.joined([self._split(parent, each) for parent in parents]))
        if parents := self.same.drawn(_PARENTS, rng):
            each = count / _PARENTS
            replaced = [
                moves.replaced(self.above, self._split(p, each * _REPLACED), p, rng)
                for p in parents
            ]
            host = parents[rng.integers(len(parents[:2]))]
            exchanged = moves.replaced(
                self.above, self._transplants(host, self.same, borrowed), host, rng
            )
            kinds += [Starts.joined(replaced), exchanged]
            kinds += self._added_to_smaller(self.same, borrowed)
        if parents := self.larger.drawn(math.ceil(borrowed / self.k), rng):
            most = math.ceil(count * _DELETED)
            kinds.append(
                Starts.joined([moves.deletions(self.above, parent, most) for parent in parents])
            )
        return kinds
