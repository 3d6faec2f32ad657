"""The default search at one K: varied starts are raced, then the winner is varied."""

import math
from typing import NamedTuple

import numpy as np

from .._likelihood.climbing import EM, NEWTON
from . import starts
from .candidates import ROUGH, SAME_OPTIMUM, Candidates, Optimum
from .degeneracy import DegeneracyRule
from .engine import Engine

# The share of the starts that run in each stage, with its steps.
_STAGES = ((1.0, EM, 3), (0.5, NEWTON, 6), (0.25, NEWTON, 12))
_FINALISTS, _FINAL_STEPS = 0.08, 60
_PATIENCE = 2  # rounds of variations that may bring nothing


class Starts(NamedTuple):
    """A family of candidates."""

    theta: np.ndarray
    floors: np.ndarray

    @classmethod
    def at(cls, theta: np.ndarray, floors: np.ndarray) -> "Starts":
        """With floors that they share."""
        return cls(theta, np.broadcast_to(floors, (*theta.shape[:2], floors.shape[-1])))

    @classmethod
    def joined(cls, families: "list[Starts]") -> "Starts":
        return cls(*(np.concatenate(parts) for parts in zip(*families, strict=True)))


class RunnerUpSplits(NamedTuple):
    """Splits of `parent` that lost, but whose new component may suit the next K."""

    parent: np.ndarray
    children: Starts

    def added_to(self, winner: Optimum, gate: slice) -> Starts:
        theta, floors = self.children
        grown = Starts(*(np.concatenate([a[:, :1], a], axis=1) for a in (theta, floors)))
        grown.theta[:, :-1], grown.floors[:, :-1] = winner.theta, winner.floors
        grown.theta[:, :-2, gate] += theta[:, :-1, gate] - self.parent[:, gate]
        return grown


class Plan(NamedTuple):
    """How many starts of each kind."""

    fresh: int  # of each of two kinds
    splits: int
    runner_up_splits: int
    moves: int  # in each round of variations on the winner
    rounds: int
    retries: int  # of the splits, while they gain little

    @classmethod
    def of(cls, engine: Engine, effort: float, *, alone: bool) -> "Plan":
        """A K that is fitted alone does not inherit a sweep's searches, so it gets a wider one."""
        k, rows = engine.layout.k, len(engine.data.sample)
        # With few rows per parameter, optima are many and each pass costs little.
        crowding = min(max(6 * engine.layout.dim / rows, 1.0), 5.0)
        # With many rows they are shallow, and it takes several splits to tell which is highest.
        splits = max(3 * k * crowding, k * k / 6, min(rows / 50, k**3 / 3, 40))
        # With few components, starts are cheap and a miss is far below the best.
        splits, fresh = max(splits, 18), max(3 * crowding, 18 / k)
        moves, rounds = 1.5 * k * crowding, 5 * (crowding * effort >= 2)
        if alone:
            fresh, splits, moves, rounds = 12, max(splits, 24), max(moves, 24), 4
        counts = [
            math.ceil(effort * count) for count in (fresh, splits, max(2 * crowding + 2, k), moves)
        ]
        return cls._make([*counts, rounds, min(max(k - 4, 0), 3)])


def split(
    parent: Optimum, engine: Engine, floor: np.ndarray, count: int, rng: np.random.Generator
) -> Starts:
    """Starts with one component more than `parent`, whose engine this is."""
    theta = starts.splits(engine, parent.theta, count, rng)
    floors = np.empty((count, len(parent.theta) + 1, parent.floors.shape[1]))
    floors[:, :-1] = parent.floors if len(parent.theta) > 1 else floor
    floors[:, -1] = floors[:, 0] if engine.layout.tied else floor
    return Starts(theta, floors)


class Halving:
    """Afterwards `optima` holds rough optima, the best first, and `values` each start's height."""

    def __init__(
        self,
        engine: Engine,
        rule: DegeneracyRule,
        floor: np.ndarray,
        budget: int,
        mode: int,
        rng: np.random.Generator,
    ) -> None:
        self.engine, self.rule, self.floor = engine, rule, floor
        self.budget, self.mode, self.rng = budget, mode, rng
        self.optima: list[Optimum] = []
        self.values = np.zeros(0)

    def run(self, plan: Plan, splits: list[Starts]) -> Starts:
        """Returns the splits of the smaller fit that came closest to winning."""
        engine, floor = self.engine, self.floor
        fresh = [
            Starts.at(draw(engine, plan.fresh, floor, self.rng), floor)
            for draw in (starts.clusters, starts.lines)
        ]
        candidates, ranked = self._race([*splits, *fresh])
        close = ranked[ranked < sum(len(each.theta) for each in splits)][
            1 : 1 + plan.runner_up_splits
        ]
        self._vary(plan, _PATIENCE)
        return Starts(
            candidates.batch.theta[close], candidates.batch.lower[close][..., engine.layout.scales]
        )

    def retry(self, plan: Plan, children: Starts) -> None:
        """Try more splits of the smaller fit, and vary the winner in case that fit is a trap."""
        self._race([children])
        self._vary(plan, 1)

    def _vary(self, plan: Plan, patience: int) -> None:
        for _ in range(plan.rounds):
            if not patience or not self.optima or not self.budget:
                break
            best = self.optima[0]
            self._race(self._variations(best, plan.moves))
            patience -= self.optima[0].sound_objective < best.sound_objective + SAME_OPTIMUM

    def _variations(self, best: Optimum, count: int) -> list[Starts]:
        """Softened gates, and moves where one component is split and another gives up its rows."""
        softened = starts.softened(self.engine, best.theta, math.ceil(count / 3), self.rng)
        if len(best.theta) == 2:
            return [Starts.at(softened, best.floors)]
        theta, floors = split(best, self.engine, self.floor, count, self.rng)
        odds = (1 + 5 * best.collapsed) / np.sqrt(best.support + 1)
        dropped, every = self.rng.choice(len(odds), count, p=odds / odds.sum()), np.arange(count)
        theta[every, dropped], floors[every, dropped] = theta[:, -1], floors[:, -1]
        return [Starts.at(softened, best.floors), Starts(theta[:, :-1], floors[:, :-1])]

    def _race(self, families: list[Starts]) -> tuple[Candidates, np.ndarray]:
        """Families are thinned out apart at first, since some are slow to get going.

        Returns the candidates, and those who ran its last stage, the best first.
        """
        family = np.repeat(np.arange(len(families)), [len(each.theta) for each in families])
        candidates = Candidates(self.engine, self.rule, *Starts.joined(families), self.budget)
        running, count = candidates.everyone, len(family)
        for share, mode, steps in _STAGES:
            if share < 1:
                running = candidates.leaders(running, math.ceil(share * count), family)
            candidates.climb(running, EM if mode == EM else self.mode, steps, ROUGH)
        ranked = candidates.leaders(running, len(running))
        finalists = candidates.with_highest(ranked[: math.ceil(_FINALISTS * count)], running)
        candidates.settle(finalists, self.mode, _FINAL_STEPS, ROUGH)
        self.optima = sorted(
            self.optima + candidates.optima(finalists), key=lambda found: -found.sound_objective
        )
        self.values = np.concatenate([self.values, candidates.batch.objective])
        return candidates, ranked
