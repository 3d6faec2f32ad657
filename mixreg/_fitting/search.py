"""The search for the best sound optimum: which starts run, and how they are thinned out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import check_limit, entropy_of, one_of, real_number, whole_number
from .._likelihood.climbing import EM, NEWTON, OBJECTIVE, SEED
from .._parallel import Crew
from ..exceptions import FitError
from . import starts
from .degeneracy import Rule
from .engine import Engine
from .problem import SMALL_ROWS, Problem
from .race import TALK_EM, Optimum, Race

METHODS = ("newton", "em")
INITS = ("auto", "lines", "random", "small-em", "cluster")

SWEEP_BREADTH = 0.5  # in a sweep each K inherits the whole search for K - 1

_TALK_CANDIDATES, _TALK_STEPS = 50, 3
_DEFAULT_STEPS = {"newton": 1000, "em": 20_000}
_SEARCH_ROWS = 16_000  # a component with 0.5% of the rows still has 80
_SAME_SUMMIT = 0.01
_ROUGH, _FINE = 1e-3, 1e-7  # expected gains at which a candidate, and the winner, stop


@dataclass(frozen=True)
class Settings:
    """How to search."""

    entropy: int
    method: str = "newton"
    init: str = "auto"
    effort: float = 1.0
    maxiter: int | None = None

    @classmethod
    def checked(cls, seed: Any, method: str, init: str, effort: Any, maxiter: Any) -> "Settings":
        effort = real_number(effort, "effort")
        check_limit("units of effort", effort, "effort", "Ten is already a very wide search.")
        if maxiter is not None:
            maxiter = whole_number(maxiter, "maxiter", 0)
            check_limit("iterations", maxiter, "maxiter", "Leave it out for the default.")
        method, init = one_of(method, "method", METHODS), one_of(init, "init", INITS)
        return cls(entropy_of(seed), method, init, effort, maxiter)


@dataclass(frozen=True)
class Outcome:
    """What a search found."""

    best: Optimum
    others: list[Optimum]
    starts: int
    starts_at_best: int


class Search:
    """Searches on one problem. Each K also starts from the best fit found with fewer."""

    def __init__(self, problem: Problem, settings: Settings, crew: Crew) -> None:
        self.problem, self.settings, self.crew = problem, settings, crew
        self.rule = Rule(problem)
        self._engines: dict[int, Engine] = {}
        self._last: Optimum | None = None

    def engine(self, k: int) -> Engine:
        if k not in self._engines:
            self._engines = {near: e for near, e in self._engines.items() if near == k - 1}
            self._engines[k] = Engine(self.problem, k, self.crew)
        return self._engines[k]

    def _rng(self, k: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.entropy, k])

    @cached_property
    def _scout(self) -> "Search | None":
        """The same search on a subsample, if the rows are too many."""
        sample, structure = self.problem.sample, self.problem.structure
        rows = max(_SEARCH_ROWS * max(self.settings.effort, 1), 100 * (structure.d + structure.q))
        if len(sample) <= max(SMALL_ROWS, 2 * rows):
            return None
        subsample = sample.subsample(int(rows), self._rng(0), self.problem.strays)
        if len(subsample) > len(sample) / 2:
            return None
        scout = Search(self.problem.like(subsample, self.crew), self.settings, self.crew)
        scout._scout = None
        return scout

    def run(self, k: int, breadth: float = 1.0) -> Outcome:
        """The best fit with k components. Calls must come in increasing order of k."""
        optima, values = self._explore(k, breadth * self.settings.effort)
        if not optima:
            raise FitError(
                f"Every start with {k} components ended in a non-finite likelihood. Look for "
                "extreme values in the data, or fit fewer components."
            )
        best = self._choose(k, optima)
        reached = [best.objective, *(o.objective for o in optima[:1])]
        near = np.abs(values[:, None] - reached[-1 if self._scout is None else 0]) < _SAME_SUMMIT
        self._last = best = self._finish(best)
        return Outcome(best, optima, len(values), max(int(near.sum()), 1))

    def resume(self, theta: np.ndarray, floors: np.ndarray | None = None) -> Outcome:
        """The optimum nearest to theta."""
        engine = self.engine(len(theta))
        if len(theta) == 1:
            floors = self.rule.single_floor()
        elif floors is None:
            floors = self._floor()
            if self.rule.chosen is None:
                floors = np.maximum(np.minimum(floors, theta[:, engine.scales]), self.rule.deep)
        race = Race(engine, self.rule, theta[None], floors)
        self._converge(race, race.everyone, self.settings.maxiter)
        optima = race.optima(race.everyone)
        if not optima:
            raise FitError("The likelihood is not finite at the starting parameters.")
        return Outcome(optima[0], optima, 1, 1)

    @property
    def _mode(self) -> int:
        return TALK_EM if self.settings.method == "em" else NEWTON

    def _steps(self, wanted: int) -> int:
        return wanted if self.settings.maxiter is None else min(wanted, self.settings.maxiter)

    def _floor(self) -> np.ndarray:
        """The floor of a new component."""
        last, p = self._last, self.problem.structure.p
        if last is None:
            return self.rule.thin_floor(np.zeros((1, p)), np.zeros(1, dtype=bool))
        shape = self.problem.structure.shape(len(last.theta))
        trusted = (last.support >= self.rule.many) & ~last.collapsed
        return self.rule.thin_floor(last.theta[:, shape.at_scale : shape.at_slope], trusted)

    def _explore(self, k: int, breadth: float) -> tuple[list[Optimum], np.ndarray]:
        """Roughly converged optima, the best first, and the objective of every start."""
        if self._scout is not None and k > 1:
            return self._carry_over(self._scout, k, breadth)
        if k == 1:
            return self._single()
        if self.settings.init != "auto":
            return self._as_in_talk(k, breadth)
        # Rough fits with fewer components cost little, and are the strongest source of starts.
        done = len(self._last.theta) if self._last else max(k - 5, 0)
        for smaller in range(done + 1, k):
            optima = self._contest(smaller, breadth / 4)[0] if smaller > 1 else self._single()[0]
            self._last = self._choose(smaller, optima) if optima else None
        return self._contest(k, breadth)

    def _single(self) -> tuple[list[Optimum], np.ndarray]:
        engine = self.engine(1)
        race = Race(engine, self.rule, starts.blank(engine, 1), self.rule.single_floor())
        engine.climb(race.batch, race.everyone, SEED, 1)
        race.climb(race.everyone, NEWTON, self._steps(100), _ROUGH)
        return race.optima(race.everyone), race.batch.state[:, OBJECTIVE]

    def _as_in_talk(self, k: int, breadth: float) -> tuple[list[Optimum], np.ndarray]:
        engine, rng, floor, init = self.engine(k), self._rng(k), self._floor(), self.settings.init
        count = math.ceil(self.settings.effort * (1 if init == "random" else _TALK_CANDIDATES))
        if init == "lines":
            theta = starts.lines(engine, count, floor, rng)
        elif init == "cluster":
            theta = starts.clusters(engine, count, floor, rng, varied=False)
        else:
            theta = starts.at_random(engine, count, rng)
        floors = np.repeat(np.broadcast_to(floor, (1, k, engine.shape.p)), count, axis=0)
        if self._last is not None and len(self._last.theta) == k - 1:
            more, more_floors = self._splits(self._last, math.ceil(count / 4), rng)
            theta, floors = np.concatenate([theta, more]), np.concatenate([floors, more_floors])
        race = Race(engine, self.rule, theta, floors)
        if init == "random":
            race.settle(race.everyone, self._mode, self._budget(), _ROUGH / 100)
            return race.optima(race.everyone), race.batch.state[:, OBJECTIVE]
        race.climb(
            race.everyone, TALK_EM if self._mode == TALK_EM else EM, self._steps(_TALK_STEPS), 0
        )
        merit = race.batch.state[:, OBJECTIVE] - race.judge(race.everyone).handicap
        ranked = np.argsort(-merit, kind="stable")[:5]
        for place in range(len(ranked)):  # the runners-up run only if the winner collapses
            race.settle(ranked[place : place + 1], self._mode, self._budget(), _ROUGH / 100)
            optima = race.optima(ranked[: place + 1])
            if optima and not optima[0].collapsed.any():
                break
        return optima, race.batch.state[:, OBJECTIVE]

    def _budget(self) -> int:
        maxiter = self.settings.maxiter
        return _DEFAULT_STEPS[self.settings.method] if maxiter is None else maxiter

    def _splits(
        self, parent: Optimum, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        theta, source = starts.splits(self.engine(len(parent.theta)), parent.theta, count, rng)
        floors = np.empty((count, len(parent.theta) + 1, parent.floors.shape[1]))
        floors[:, :-1] = parent.floors if len(parent.theta) > 1 else self._floor()
        floors[:, -1] = floors[:, 0] if self.problem.structure.tied else self._floor()
        return theta, floors

    def _contest(self, k: int, breadth: float) -> tuple[list[Optimum], np.ndarray]:
        """Race fresh starts and splits, then variations on the winner while they pay."""
        rng, floor, parent = self._rng(k), self._floor(), self._last
        size = max(math.ceil(breadth * P["size"]), 2)
        children = self._splits(parent, P["split"] * size, rng) if parent else None
        engine = self.engine(k)
        fresh = [starts.clusters(engine, size, floor, rng), starts.lines(engine, size, floor, rng)]
        entries = [
            (theta, np.broadcast_to(floor, theta[..., engine.scales].shape)) for theta in fresh
        ]
        optima, values = self._race(engine, entries + ([children] if children else []))
        for _ in range(math.ceil(P["rounds"] * breadth) if optima and breadth >= P["minb"] else 0):
            best = optima[0]
            shaken = starts.shaken(engine, best.theta, size // 2 + 1, rng)
            entries = [(shaken, np.repeat(best.floors[None], len(shaken), axis=0))]
            if k > 2:
                entries.append(self._reseated(best, P["reseat"] * size, rng))
            found, more = self._race(engine, entries)
            optima = sorted(optima + found, key=lambda optimum: -optimum.merit)
            values = np.concatenate([values, more])
            if optima[0].merit < best.merit + _SAME_SUMMIT:
                break
        return optima, values

    def _reseated(
        self, best: Optimum, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Merge-and-split moves: one component is split, and another leaves its rows to the rest."""
        theta, floors = self._splits(best, count, rng)
        odds = (1 + 5 * best.collapsed) / np.sqrt(best.support + 1)
        dropped = rng.choice(len(odds), count, p=odds / odds.sum())
        every = np.arange(count)
        theta[every, dropped], floors[every, dropped] = theta[:, -1], floors[:, -1]
        return theta[:, :-1], floors[:, :-1]

    def _race(
        self, engine: Engine, entries: list[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[list[Optimum], np.ndarray]:
        """Families of starts are thinned out apart at first, since some are slow to get going."""
        theta, floors = (np.concatenate(parts) for parts in zip(*entries, strict=True))
        family = np.repeat(np.arange(len(entries)), [len(entry[0]) for entry in entries])
        race = Race(engine, self.rule, theta, floors)
        running, count = race.everyone, len(theta)
        race.climb(running, EM, self._steps(P["em"]), _ROUGH)
        for share, steps in P["stages"]:
            running = race.leaders(running, math.ceil(share * count), family)
            if not len(running):
                return [], race.batch.state[:, OBJECTIVE]
            race.climb(running, NEWTON, self._steps(steps), _ROUGH)
        running = race.leaders(running, math.ceil(P["final"] * count), 0 * family)
        race.settle(running, NEWTON, self._steps(P["last"]), _ROUGH)
        return race.optima(running), race.batch.state[:, OBJECTIVE]

    def _carry_over(
        self, scout: "Search", k: int, breadth: float
    ) -> tuple[list[Optimum], np.ndarray]:
        """Search a subsample, and take the optima that it cannot tell apart to all rows."""
        optima, values = scout._explore(k, breadth / 2)
        if not optima:
            return optima, values
        scout._last = leader = scout._choose(k, optima)
        close = [leader]
        for optimum in optima:
            distinct = all(abs(optimum.merit - other.merit) > 0.1 for other in close)
            if distinct and optimum.merit > leader.merit - 10 and len(close) < 3 * max(breadth, 1):
                close.append(optimum)
        race = Race.resuming(self.engine(k), self.rule, close)
        race.barred[:] = False
        race.climb(race.everyone, NEWTON, self._steps(4), _ROUGH)
        running = race.leaders(race.everyone, 1, 0 * race.everyone)
        race.settle(running, self._mode, self._budget(), _ROUGH)
        found = race.optima(running)
        return found, values + (found[0].objective - leader.objective if found else 0.0)

    def _choose(self, k: int, optima: list[Optimum]) -> Optimum:
        """The best by merit among those that are no worse than the fit with fewer components."""
        last = self._last
        enough = [o for o in optima if last is None or o.objective >= last.objective]
        if enough or last is None:
            return enough[0]
        # The smaller fit is a member of this model too.
        engine, theta, floors = self.engine(k), last.theta, last.floors
        source = int(np.where(last.collapsed, 0.0, last.support).argmax())
        while len(theta) < k:
            theta, floors = (
                starts.twinned(engine, theta, source),
                np.vstack([floors, floors[source]]),
            )
        race = Race(engine, self.rule, theta[None], floors)
        race.climb(race.everyone, EM, 0, 0.0)
        twin = race.optima(race.everyone)
        return twin[0] if twin and twin[0].objective > optima[0].objective else optima[0]

    def _converge(self, race: Race, chosen: np.ndarray, steps: int | None) -> None:
        steps = self._budget() if steps is None else steps
        if self._mode == TALK_EM:
            race.settle(chosen, TALK_EM, steps, _FINE / 10)
            return
        if race.batch.theta[0].size > 200:
            race.climb(chosen, NEWTON, steps // 10, _FINE)
        race.settle(chosen, NEWTON, steps, _FINE, finish=True)
        race.polish(chosen)

    def _finish(self, rough: Optimum) -> Optimum:
        """Take the winner to the top."""
        race = Race.resuming(self.engine(len(rough.theta)), self.rule, [rough])
        steps = max(self._budget() - len(rough.history) + 1, 0)
        self._converge(race, race.everyone, steps)
        found = race.optima(race.everyone)
        if not found:
            return rough
        best = found[0]
        if np.array_equal(best.barred, rough.barred):
            best = replace(best, history=np.concatenate([rough.history[:-1], best.history]))
        return best


P = dict(
    size=12,
    split=2,
    reseat=2,
    rounds=3,
    minb=0.3,
    em=3,
    stages=((0.5, 6), (0.25, 12)),
    final=0.08,
    last=60,
)
