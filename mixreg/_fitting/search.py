"""The search for the best sound optimum: which starts run, and how they are thinned out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._likelihood.climbing import EM, NEWTON, SEED
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from . import starts
from .candidates import FINE, ROUGH, SAME_OPTIMUM, TALK_EM, Candidates, Optimum
from .degeneracy import DegeneracyRule
from .engine import Engine
from .halving import Halving, Plan, RunnerUpSplits, Starts, split
from .levels import Level, rare_levels, redrawn
from .rows import SMALL_ROWS, TiledRows
from .separation import MOST_LOSS, eased
from .settings import SearchSettings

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
    """Searches on one data. Each K also starts from the best fit found with fewer."""

    def __init__(
        self, data: TiledRows, settings: SearchSettings, pool: WorkerPool, *, whole: bool = False
    ) -> None:
        self.data, self.settings, self.pool = data, settings, pool
        self.rule, self._whole = DegeneracyRule(data), whole
        self._engines: dict[int, Engine] = {}
        self.last: Optimum | None = None
        self._runner_up_splits: RunnerUpSplits | None = None

    def engine(self, k: int) -> Engine:
        if k not in self._engines:
            self._engines = {near: e for near, e in self._engines.items() if abs(near - k) == 1}
            self._engines[k] = Engine(self.data, k, self.pool)
        return self._engines[k]

    def _rng(self, k: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.entropy, k])

    @cached_property
    def _on_subsample(self) -> "Search | None":
        """The same search on a subsample, if the rows are too many."""
        return None if self._whole else self._new_subsample_search(self.data.outliers)

    def _new_subsample_search(self, certain: np.ndarray) -> "Search | None":
        sample, specification = self.data.sample, self.data.specification
        rows = max(
            _SEARCH_ROWS * max(self.settings.effort, 1), 100 * (specification.d + specification.q)
        )
        if len(sample) <= max(SMALL_ROWS, 2 * rows):
            return None
        self._certain, subsample = certain, self.data.subsample(int(rows), certain, self._rng(0))
        return Search(subsample, self.settings, self.pool, whole=True)

    def _misfits(self, best: Optimum) -> np.ndarray:
        """The units that the fit explains far worse than the rest, the worst first."""
        sample = self.data.sample
        loglikes = self.engine(len(best.theta)).unit_loglikes(best.theta, sample)
        rows = 1.0 if sample.groups is None else sample.by_unit(1.0)
        shortfall = np.average(loglikes / rows) * rows - loglikes
        far = np.flatnonzero(shortfall > _MISFIT + 4 * np.sqrt(rows - 1))
        return far[np.argsort(-(shortfall * sample.unit_counts)[far])][:_MOST_MISFITS]

    def _from_subsample(
        self, k: int, effort: float, alone: bool
    ) -> tuple[list[Optimum], np.ndarray]:
        """Rows that the result leaves unexplained join the subsample, for a second search."""
        subsample_search = self._on_subsample
        assert subsample_search is not None
        smaller = subsample_search.last
        found, values = self._carry_over(subsample_search, k, effort, alone)
        misfits = self._misfits(found[0]) if found else self._certain
        if len(np.setdiff1d(misfits, self._certain)) < 3 or self.data.family.heavy_tailed:
            return found, values
        self._on_subsample = subsample_search = self._new_subsample_search(
            np.union1d(misfits, self._certain)
        )
        assert subsample_search is not None
        if smaller is not None:
            subsample_search.last = subsample_search.resume(smaller.theta).best
        again = self._carry_over(subsample_search, k, effort, alone)
        return (
            again
            if again[0] and again[0][0].sound_objective > found[0].sound_objective
            else (found, values)
        )

    @cached_property
    def _levels(self) -> list[list[Level]]:
        return rare_levels(self.data)

    def _with_better_levels(self, optima: list[Optimum], rng: np.random.Generator) -> list[Optimum]:
        for _ in range(_LEVEL_ROUNDS if optima else 0):
            before = optima[0].sound_objective
            for levels in self._levels:
                best = optima[0]
                engine = self.engine(len(best.theta))
                if (theta := redrawn(engine, best.theta, best.floors, levels, rng)) is not None:
                    candidates = self._race(engine, theta[None], best.floors)
                    candidates.settle(candidates.everyone, self._racing_mode, 60, ROUGH)
                    optima = sorted(
                        optima + candidates.optima(candidates.everyone),
                        key=lambda o: -o.sound_objective,
                    )
            if optima[0].sound_objective < before + SAME_OPTIMUM:
                break
        return optima

    def _race(self, engine: Engine, theta: np.ndarray, floors: np.ndarray) -> Candidates:
        return Candidates(engine, self.rule, theta, floors, self.settings.budget)

    @property
    def _racing_mode(self) -> int:
        return EM if self.settings.method == "em" else NEWTON

    def run(self, k: int, *, alone: bool = True) -> Outcome:
        """The best fit with k components. Calls must come in increasing order of k."""
        optima, values = self.explore(k, self.settings.effort, alone)
        if not optima:
            raise FitError(
                f"Every start with {k} components ended in a non-finite likelihood. Look for "
                "extreme values in the data, or fit fewer components."
            )
        smaller = self.last.llf if self.last else -math.inf
        rough = self.choose(k, optima)
        at_best = int(np.count_nonzero(np.abs(values - rough.objective) < SAME_OPTIMUM))
        self.last = best = self._finish(rough)
        return Outcome(self._eased(best, smaller), best.theta, optima, len(values), max(at_best, 1))

    def resume(self, theta: np.ndarray, floors: np.ndarray | None = None) -> Outcome:
        """The optimum nearest to theta."""
        engine = self.engine(len(theta))
        if len(theta) == 1:
            floors = self.rule.single_floor()
        elif floors is None:
            floors = self._floor()
            if self.rule.chosen is None:
                floors = np.maximum(
                    np.minimum(floors, theta[:, engine.layout.scales]), self.rule.deep
                )
        candidates = self._race(engine, theta[None], floors)
        self._converge(candidates, self.settings.budget)
        optima = candidates.optima(candidates.everyone)
        if not optima:
            raise FitError("The likelihood is not finite at the starting parameters.")
        best = optima[0]
        return Outcome(self._eased(best, best.history[0]), best.theta, optima, 1, 1)

    def _eased(self, best: Optimum, lowest_llf: float) -> Optimum:
        penalised = self.engine(len(best.theta)).ridge.size > 0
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
        last, p = self.last, len(self.rule.deep)
        if last is None:
            return self.rule.thin_floor(np.zeros((1, p)), np.zeros(1))
        layout = self.data.family.layout(len(last.theta))
        scales = last.theta[:, layout.scales]
        return self.rule.thin_floor(scales, last.support * ~last.collapsed)

    def explore(self, k: int, effort: float, alone: bool) -> tuple[list[Optimum], np.ndarray]:
        """Roughly converged optima, the best first, and the objective of every start."""
        if k == 1:
            return self._single()
        if self._on_subsample is not None:
            return self._from_subsample(k, effort, alone)
        if self.settings.init != "auto":
            return self._as_in_talk(k)
        # Rough fits with fewer components cost little, and are the strongest source of starts.
        done = len(self.last.theta) if self.last else max(k - 5, 0)
        for smaller in range(done + 1, k):
            optima = (self._halving(smaller, effort, False) if smaller > 1 else self._single())[0]
            self.last = self.choose(smaller, optima) if optima else None
        optima, values = self._halving(k, effort, alone)
        return self._with_better_levels(optima, self._rng(k)), values

    def _single(self) -> tuple[list[Optimum], np.ndarray]:
        engine = self.engine(1)
        candidates = self._race(engine, starts.blank(engine, 1), self.rule.single_floor())
        engine.climb(candidates.batch, candidates.everyone, SEED, 1)
        candidates.settle(candidates.everyone, self._mode, 100, ROUGH)
        return candidates.optima(candidates.everyone), candidates.batch.objective

    def _as_in_talk(self, k: int) -> tuple[list[Optimum], np.ndarray]:
        engine, rng, floor, init = self.engine(k), self._rng(k), self._floor(), self.settings.init
        count = math.ceil(self.settings.effort * (1 if init == "random" else _TALK_CANDIDATES))
        if init == "lines":
            theta = starts.lines(engine, count, floor, rng)
        elif init == "cluster":
            theta = starts.clusters(engine, count, floor, rng, varied=False)
        else:
            theta = starts.at_random(engine, count, rng)
        families, last = [Starts.at(theta, floor)], self.last
        if last is not None and len(last.theta) == k - 1:
            families.append(split(last, self.engine(k - 1), floor, math.ceil(count / 4), rng))
        candidates, budget = self._race(engine, *Starts.joined(families)), self.settings.budget
        if init == "random":
            candidates.settle(candidates.everyone, self._mode, budget, ROUGH / 100)
            return candidates.optima(candidates.everyone), candidates.batch.objective
        candidates.climb(
            candidates.everyone,
            TALK_EM if self._mode == TALK_EM else EM,
            self._steps(_TALK_STEPS),
            0.0,
        )
        sound_objective = (
            candidates.batch.objective - candidates.judge(candidates.everyone).spike_gain
        )
        ranked, left = np.argsort(-sound_objective, kind="stable")[:5], max(budget - _TALK_STEPS, 0)
        for place in range(len(ranked)):  # the runners-up run only if the winner collapses
            candidates.settle(ranked[place : place + 1], self._mode, left, ROUGH / 100)
            optima = candidates.optima(ranked[: place + 1])
            if optima and not optima[0].collapsed.any():
                break
        return optima, candidates.batch.objective

    def _halving(self, k: int, effort: float, alone: bool) -> tuple[list[Optimum], np.ndarray]:
        rng, floor, parent, splits = self._rng(k), self._floor(), self.last, []
        engine = self.engine(k)
        plan = Plan.of(engine, effort, alone=alone)
        if parent:
            splits.append(split(parent, self.engine(k - 1), floor, plan.splits, rng))
            if self._runner_up_splits and len(self._runner_up_splits.parent) == k - 2:
                splits.append(self._runner_up_splits.added_to(parent, engine.layout.gate))
        halving = Halving(engine, self.rule, floor, self.settings.budget, self._racing_mode, rng)
        runners_up = halving.run(plan, splits)
        self._runner_up_splits = RunnerUpSplits(parent.theta, runners_up) if parent else None
        # Even a needless component gains about one unit of llf per parameter, so less is a miss.
        added = engine.layout.dim - self.data.family.layout(k - 1).dim
        for _ in range(plan.retries):
            if (
                parent
                and halving.optima
                and halving.optima[0].sound_objective < parent.sound_objective + added
            ):
                halving.retry(plan, split(parent, self.engine(k - 1), floor, plan.splits, rng))
        return halving.optima, halving.values

    def _carry_over(
        self, subsample_search: "Search", k: int, effort: float, alone: bool
    ) -> tuple[list[Optimum], np.ndarray]:
        """Search a subsample, and take the optima that it cannot tell apart to all rows."""
        optima, values = subsample_search.explore(k, effort / 2 if alone else effort, alone)
        if not optima:
            return optima, values
        subsample_search.last = leader = subsample_search.choose(k, optima)
        close = [leader]
        for optimum in optima:
            distinct = all(
                abs(optimum.sound_objective - other.sound_objective) > 0.1 for other in close
            )
            if (
                distinct
                and optimum.sound_objective > leader.sound_objective - 10
                and len(close) < 3 * max(effort, 1)
            ):
                close.append(optimum)
        candidates = Candidates.resuming(self.engine(k), self.rule, close, self.settings.budget)
        candidates.locked[:] = False
        candidates.climb(candidates.everyone, self._racing_mode, 4, ROUGH)
        running = candidates.leaders(candidates.everyone, 1)
        candidates.settle(running, self._mode, self.settings.budget, ROUGH)
        found = candidates.optima(running)
        return found, values + (found[0].objective - leader.objective if found else 0.0)

    def choose(self, k: int, optima: list[Optimum]) -> Optimum:
        """The best among those that are no worse than the fit with fewer components."""
        last = self.last
        enough = [o for o in optima if last is None or o.objective >= last.objective]
        if enough or last is None:
            return enough[0]
        # The smaller fit is a member of this model too.
        engine, theta, floors = self.engine(k), last.theta, last.floors
        source = int(np.where(last.collapsed, 0.0, last.support).argmax())
        while len(theta) < k:
            theta, floors = (
                starts.duplicated(engine, theta, source),
                np.vstack([floors, floors[source]]),
            )
        candidates = self._race(engine, theta[None], floors)
        candidates.climb(candidates.everyone, EM, 0, 0.0)
        twin = candidates.optima(candidates.everyone)
        return twin[0] if twin and twin[0].objective > optima[0].objective else optima[0]

    def _converge(self, candidates: Candidates, steps: int) -> None:
        if self._mode == TALK_EM:
            candidates.settle(candidates.everyone, TALK_EM, steps, FINE / 10)
        else:
            candidates.converge(steps)

    def _finish(self, rough: Optimum) -> Optimum:
        """Take the winner to the top."""
        steps = max(self.settings.budget - len(rough.history) + 1, 0)
        candidates = Candidates.resuming(self.engine(len(rough.theta)), self.rule, [rough], steps)
        self._converge(candidates, steps)
        found = candidates.optima(candidates.everyone)
        if not found:
            return rough
        best = found[0]
        if np.array_equal(best.locked, rough.locked):
            best = replace(best, history=np.concatenate([rough.history[:-1], best.history]))
        return best
