"""The default search at one K: varied starts are raced, then the winner is varied."""

import math
from typing import NamedTuple

import numpy as np

from .._likelihood.climbing import EM, NEWTON, OBJECTIVE
from . import starts
from .degeneracy import Rule
from .engine import Engine
from .race import ROUGH, SAME_SUMMIT, Optimum, Race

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


class Spares(NamedTuple):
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
    spares: int
    moves: int  # in each round of variations on the winner
    rounds: int
    retries: int  # of the splits, while they gain little

    @classmethod
    def of(cls, engine: Engine, effort: float, *, alone: bool) -> "Plan":
        """A K that is fitted alone does not inherit a sweep's searches, so it gets a wider one."""
        k, rows = engine.shape.k, len(engine.problem.sample)
        # With few rows per parameter, optima are many and each pass costs little.
        crowding = min(max(6 * engine.dim / rows, 1.0), 5.0)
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
    floors[:, -1] = floors[:, 0] if engine.shape.tied else floor
    return Starts(theta, floors)


class Contest:
    """Afterwards `optima` holds rough optima, the best first, and `values` each start's height."""

    def __init__(
        self,
        engine: Engine,
        rule: Rule,
        floor: np.ndarray,
        budget: int,
        mode: int,
        rng: np.random.Generator,
    ) -> None:
        self.engine, self.rule, self.floor = engine, rule, floor
        self.budget, self.mode, self.rng = budget, mode, rng
        self.optima: list[Optimum] = []
        self.values = np.zeros(0)

    def run(self, plan: Plan, heirs: list[Starts]) -> Starts:
        """Returns the heirs of the smaller fit that came closest to winning."""
        engine, floor = self.engine, self.floor
        fresh = [
            Starts.at(draw(engine, plan.fresh, floor, self.rng), floor)
            for draw in (starts.clusters, starts.lines)
        ]
        race, ranked = self._race([*heirs, *fresh])
        close = ranked[ranked < sum(len(each.theta) for each in heirs)][1 : 1 + plan.spares]
        self._vary(plan, _PATIENCE)
        return Starts(race.batch.theta[close], race.batch.lower[close][..., engine.scales])

    def retry(self, plan: Plan, children: Starts) -> None:
        """Race more splits of the smaller fit, and vary the winner in case that fit is a trap."""
        self._race([children])
        self._vary(plan, 1)

    def _vary(self, plan: Plan, patience: int) -> None:
        for _ in range(plan.rounds):
            if not patience or not self.optima or not self.budget:
                break
            best = self.optima[0]
            self._race(self._variations(best, plan.moves))
            patience -= self.optima[0].merit < best.merit + SAME_SUMMIT

    def _variations(self, best: Optimum, count: int) -> list[Starts]:
        """Softened gates, and moves where one component is split and another gives up its rows."""
        shaken = starts.shaken(self.engine, best.theta, math.ceil(count / 3), self.rng)
        if len(best.theta) == 2:
            return [Starts.at(shaken, best.floors)]
        theta, floors = split(best, self.engine, self.floor, count, self.rng)
        odds = (1 + 5 * best.collapsed) / np.sqrt(best.support + 1)
        dropped, every = self.rng.choice(len(odds), count, p=odds / odds.sum()), np.arange(count)
        theta[every, dropped], floors[every, dropped] = theta[:, -1], floors[:, -1]
        return [Starts.at(shaken, best.floors), Starts(theta[:, :-1], floors[:, :-1])]

    def _race(self, families: list[Starts]) -> tuple[Race, np.ndarray]:
        """Families are thinned out apart at first, since some are slow to get going.

        Returns the race, and those who ran its last stage, the best first.
        """
        family = np.repeat(np.arange(len(families)), [len(each.theta) for each in families])
        race = Race(self.engine, self.rule, *Starts.joined(families), self.budget)
        running, count = race.everyone, len(family)
        for share, mode, steps in _STAGES:
            if share < 1:
                running = race.leaders(running, math.ceil(share * count), family)
            race.climb(running, EM if mode == EM else self.mode, steps, ROUGH)
        ranked = race.leaders(running, len(running))
        finalists = race.with_highest(ranked[: math.ceil(_FINALISTS * count)], running)
        race.settle(finalists, self.mode, _FINAL_STEPS, ROUGH)
        self.optima = sorted(self.optima + race.optima(finalists), key=lambda found: -found.merit)
        self.values = np.concatenate([self.values, race.batch.state[:, OBJECTIVE]])
        return race, ranked
