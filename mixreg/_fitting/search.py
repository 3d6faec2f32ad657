"""The search for the best sound optimum: which starts run, and how they are thinned out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._likelihood.climbing import EM, NEWTON, OBJECTIVE, SEED
from .._parallel import Crew
from ..exceptions import FitError
from . import starts
from .contest import Contest, Plan, Spares, Starts, split
from .degeneracy import Rule
from .engine import Engine
from .levels import Level, rare_levels, redrawn
from .problem import SMALL_ROWS, Problem
from .race import FINE, ROUGH, SAME_SUMMIT, TALK_EM, Optimum, Race
from .separation import MOST_LOSS, eased
from .settings import Settings
from .subsampling import informative_subsample

_TALK_CANDIDATES, _TALK_STEPS = 50, 3
_SEARCH_ROWS = 16_000  # a component with 0.5% of the rows still has 80
_LEVEL_ROUNDS = 6
_MISFIT = 15.0  # in log density under the typical row's: 5.5 standard deviations
_MOST_MISFITS = 2000


@dataclass(frozen=True)
class Outcome:
    """What a search found."""

    best: Optimum
    steepest: np.ndarray  # its theta before a separating gate was eased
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
        self._spares: Spares | None = None

    def engine(self, k: int) -> Engine:
        if k not in self._engines:
            self._engines = {near: e for near, e in self._engines.items() if abs(near - k) == 1}
            self._engines[k] = Engine(self.problem, k, self.crew)
        return self._engines[k]

    def _rng(self, k: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.entropy, k])

    @cached_property
    def _scout(self) -> "Search | None":
        """The same search on a subsample, if the rows are too many."""
        return self._subsample_search(self.problem.strays)

    def _subsample_search(self, certain: np.ndarray) -> "Search | None":
        sample, structure = self.problem.sample, self.problem.structure
        rows = max(_SEARCH_ROWS * max(self.settings.effort, 1), 100 * (structure.d + structure.q))
        if len(sample) <= max(SMALL_ROWS, 2 * rows):
            return None
        bases, self._certain = self.problem.conditioning.bases, certain
        subsample = informative_subsample(sample, bases, int(rows), certain, self._rng(0))
        scout = Search(self.problem.like(subsample, self.crew), self.settings, self.crew)
        scout._scout = None
        return scout

    def _misfits(self, best: Optimum) -> np.ndarray:
        """The units that the fit explains far worse than the rest, the worst first."""
        sample = self.problem.sample
        loglikes = self.engine(len(best.theta)).unit_loglikes(best.theta, sample)
        rows = 1.0 if sample.groups is None else np.bincount(sample.groups, sample.counts)
        shortfall = np.average(loglikes / rows) * rows - loglikes
        far = np.flatnonzero(shortfall > _MISFIT + 4 * np.sqrt(rows - 1))
        return far[np.argsort(-(shortfall * sample.unit_counts)[far])][:_MOST_MISFITS]

    def _from_subsample(
        self, k: int, effort: float, alone: bool
    ) -> tuple[list[Optimum], np.ndarray]:
        """Rows that the result leaves unexplained join the subsample, for a second search."""
        scout = self._scout
        assert scout is not None
        smaller = scout._last
        found, values = self._carry_over(scout, k, effort, alone)
        misfits = self._misfits(found[0]) if found else self._certain
        if len(np.setdiff1d(misfits, self._certain)) < 3 or self.problem.structure.family == "t":
            return found, values
        self._scout = scout = self._subsample_search(np.union1d(misfits, self._certain))
        assert scout is not None
        if smaller is not None:
            scout._last = scout.resume(smaller.theta).best
        again = self._carry_over(scout, k, effort, alone)
        return again if again[0] and again[0][0].merit > found[0].merit else (found, values)

    @cached_property
    def _levels(self) -> list[list[Level]]:
        return rare_levels(self.problem)

    def _with_better_levels(self, optima: list[Optimum], rng: np.random.Generator) -> list[Optimum]:
        for _ in range(_LEVEL_ROUNDS if optima else 0):
            before = optima[0].merit
            for levels in self._levels:
                best = optima[0]
                engine = self.engine(len(best.theta))
                if (theta := redrawn(engine, best.theta, best.floors, levels, rng)) is not None:
                    race = self._race(engine, theta[None], best.floors)
                    race.settle(race.everyone, self._racing_mode, 60, ROUGH)
                    optima = sorted(optima + race.optima(race.everyone), key=lambda o: -o.merit)
            if optima[0].merit < before + SAME_SUMMIT:
                break
        return optima

    def _race(self, engine: Engine, theta: np.ndarray, floors: np.ndarray) -> Race:
        return Race(engine, self.rule, theta, floors, self.settings.budget)

    @property
    def _racing_mode(self) -> int:
        return EM if self.settings.method == "em" else NEWTON

    def run(self, k: int, *, alone: bool = True) -> Outcome:
        """The best fit with k components. Calls must come in increasing order of k."""
        optima, values = self._explore(k, self.settings.effort, alone)
        if not optima:
            raise FitError(
                f"Every start with {k} components ended in a non-finite likelihood. Look for "
                "extreme values in the data, or fit fewer components."
            )
        smaller = self._last.llf if self._last else -math.inf
        rough = self._choose(k, optima)
        at_best = int(np.count_nonzero(np.abs(values - rough.objective) < SAME_SUMMIT))
        self._last = best = self._finish(rough)
        return Outcome(self._eased(best, smaller), best.theta, optima, len(values), max(at_best, 1))

    def resume(self, theta: np.ndarray, floors: np.ndarray | None = None) -> Outcome:
        """The optimum nearest to theta."""
        engine = self.engine(len(theta))
        if len(theta) == 1:
            floors = self.rule.single_floor()
        elif floors is None:
            floors = self._floor()
            if self.rule.chosen is None:
                floors = np.maximum(np.minimum(floors, theta[:, engine.scales]), self.rule.deep)
        race = self._race(engine, theta[None], floors)
        self._converge(race, self.settings.budget)
        optima = race.optima(race.everyone)
        if not optima:
            raise FitError("The likelihood is not finite at the starting parameters.")
        best = optima[0]
        return Outcome(self._eased(best, best.history[0]), best.theta, optima, 1, 1)

    def _eased(self, best: Optimum, lowest_llf: float) -> Optimum:
        penalised = self.problem.specification.gate_penalty > 0
        if penalised or self._mode == TALK_EM or not best.converged:
            return best
        return eased(self.engine(len(best.theta)), best, min(MOST_LOSS, best.llf - lowest_llf))

    @property
    def _mode(self) -> int:
        return TALK_EM if self.settings.method == "em" else NEWTON

    def _steps(self, wanted: int) -> int:
        return min(wanted, self.settings.budget)

    def _floor(self) -> np.ndarray:
        """The floor of a new component."""
        last, p = self._last, self.problem.structure.p
        if last is None:
            return self.rule.thin_floor(np.zeros((1, p)), np.zeros(1))
        shape = self.problem.structure.shape(len(last.theta))
        scales = last.theta[:, shape.at_scale : shape.at_slope]
        return self.rule.thin_floor(scales, last.support * ~last.collapsed)

    def _explore(self, k: int, effort: float, alone: bool) -> tuple[list[Optimum], np.ndarray]:
        """Roughly converged optima, the best first, and the objective of every start."""
        if k == 1:
            return self._single()
        if self._scout is not None:
            return self._from_subsample(k, effort, alone)
        if self.settings.init != "auto":
            return self._as_in_talk(k)
        # Rough fits with fewer components cost little, and are the strongest source of starts.
        done = len(self._last.theta) if self._last else max(k - 5, 0)
        for smaller in range(done + 1, k):
            optima = (self._contest(smaller, effort, False) if smaller > 1 else self._single())[0]
            self._last = self._choose(smaller, optima) if optima else None
        optima, values = self._contest(k, effort, alone)
        return self._with_better_levels(optima, self._rng(k)), values

    def _single(self) -> tuple[list[Optimum], np.ndarray]:
        engine = self.engine(1)
        race = self._race(engine, starts.blank(engine, 1), self.rule.single_floor())
        engine.climb(race.batch, race.everyone, SEED, 1)
        race.settle(race.everyone, self._mode, 100, ROUGH)
        return race.optima(race.everyone), race.batch.state[:, OBJECTIVE]

    def _as_in_talk(self, k: int) -> tuple[list[Optimum], np.ndarray]:
        engine, rng, floor, init = self.engine(k), self._rng(k), self._floor(), self.settings.init
        count = math.ceil(self.settings.effort * (1 if init == "random" else _TALK_CANDIDATES))
        if init == "lines":
            theta = starts.lines(engine, count, floor, rng)
        elif init == "cluster":
            theta = starts.clusters(engine, count, floor, rng, varied=False)
        else:
            theta = starts.at_random(engine, count, rng)
        families, last = [Starts.at(theta, floor)], self._last
        if last is not None and len(last.theta) == k - 1:
            families.append(split(last, self.engine(k - 1), floor, math.ceil(count / 4), rng))
        race, budget = self._race(engine, *Starts.joined(families)), self.settings.budget
        if init == "random":
            race.settle(race.everyone, self._mode, budget, ROUGH / 100)
            return race.optima(race.everyone), race.batch.state[:, OBJECTIVE]
        race.climb(
            race.everyone, TALK_EM if self._mode == TALK_EM else EM, self._steps(_TALK_STEPS), 0.0
        )
        merit = race.batch.state[:, OBJECTIVE] - race.judge(race.everyone).handicap
        ranked, left = np.argsort(-merit, kind="stable")[:5], max(budget - _TALK_STEPS, 0)
        for place in range(len(ranked)):  # the runners-up run only if the winner collapses
            race.settle(ranked[place : place + 1], self._mode, left, ROUGH / 100)
            optima = race.optima(ranked[: place + 1])
            if optima and not optima[0].collapsed.any():
                break
        return optima, race.batch.state[:, OBJECTIVE]

    def _contest(self, k: int, effort: float, alone: bool) -> tuple[list[Optimum], np.ndarray]:
        rng, floor, parent, heirs = self._rng(k), self._floor(), self._last, []
        engine = self.engine(k)
        plan = Plan.of(engine, effort, alone=alone)
        if parent:
            heirs.append(split(parent, self.engine(k - 1), floor, plan.splits, rng))
            if self._spares and len(self._spares.parent) == k - 2:
                heirs.append(self._spares.added_to(parent, slice(engine.shape.at_gate, None)))
        contest = Contest(engine, self.rule, floor, self.settings.budget, self._racing_mode, rng)
        runners_up = contest.run(plan, heirs)
        self._spares = Spares(parent.theta, runners_up) if parent else None
        # Even a needless component gains about one unit of llf per parameter, so less is a miss.
        added = engine.dim - self.problem.structure.dim(k - 1)
        for _ in range(plan.retries):
            if parent and contest.optima and contest.optima[0].merit < parent.merit + added:
                contest.retry(plan, split(parent, self.engine(k - 1), floor, plan.splits, rng))
        return contest.optima, contest.values

    def _carry_over(
        self, scout: "Search", k: int, effort: float, alone: bool
    ) -> tuple[list[Optimum], np.ndarray]:
        """Search a subsample, and take the optima that it cannot tell apart to all rows."""
        optima, values = scout._explore(k, effort / 2 if alone else effort, alone)
        if not optima:
            return optima, values
        scout._last = leader = scout._choose(k, optima)
        close = [leader]
        for optimum in optima:
            distinct = all(abs(optimum.merit - other.merit) > 0.1 for other in close)
            if distinct and optimum.merit > leader.merit - 10 and len(close) < 3 * max(effort, 1):
                close.append(optimum)
        race = Race.resuming(self.engine(k), self.rule, close, self.settings.budget)
        race.barred[:] = False
        race.climb(race.everyone, self._racing_mode, 4, ROUGH)
        running = race.leaders(race.everyone, 1)
        race.settle(running, self._mode, self.settings.budget, ROUGH)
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
        race = self._race(engine, theta[None], floors)
        race.climb(race.everyone, EM, 0, 0.0)
        twin = race.optima(race.everyone)
        return twin[0] if twin and twin[0].objective > optima[0].objective else optima[0]

    def _converge(self, race: Race, steps: int) -> None:
        if self._mode == TALK_EM:
            race.settle(race.everyone, TALK_EM, steps, FINE / 10)
        else:
            race.converge(steps)

    def _finish(self, rough: Optimum) -> Optimum:
        """Take the winner to the top."""
        steps = max(self.settings.budget - len(rough.history) + 1, 0)
        race = Race.resuming(self.engine(len(rough.theta)), self.rule, [rough], steps)
        self._converge(race, steps)
        found = race.optima(race.everyone)
        if not found:
            return rough
        best = found[0]
        if np.array_equal(best.barred, rough.barred):
            best = replace(best, history=np.concatenate([rough.history[:-1], best.history]))
        return best
