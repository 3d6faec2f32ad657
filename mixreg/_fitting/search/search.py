"""From rows to the best sound optimum for each K: rough optima first, then the winners' finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._likelihood.compiled.buffers import MOMENTS
from ..._likelihood.compiled.climbing import EM
from ..._likelihood.model.specification import Specification
from ...exceptions import FitError
from ..engine.candidates import CLASSIC_EM, FINE, ROUGH, Candidates, Optimum
from ..engine.engine import Engine
from ..engine.rows import SMALL_ROWS
from ..engine.separation import MOST_LOSS, ridge_smoothed
from ..starts import starts
from ..starts.halving import Starts
from .exploration import Exploration
from .optima import Optima
from .problem import Problem
from .published import as_published

_SEARCH_ROWS = 16_000  # a component with 0.5% of the rows still has 80
_SEARCH_ROWS_PER_COLUMN = 100
_MISFIT = 15.0  # in log density under the typical row's: 5.5 standard deviations
_MISFIT_PER_ROOT_ROW = 4.0  # a group's log density spreads with the root of its rows
FEWEST_MISFITS, _MOST_MISFITS = 3, 2000  # for a second search, and that join its subsample
_UNDECIDED = 10.0  # in llf: a subsample cannot rank optima that are closer
_CARRIED, _CARRIED_STEPS = 3, 4  # such optima that are tried on all rows, and their steps there


@dataclass(frozen=True)
class Outcome:
    """What a search found."""

    best: Optimum
    steepest: np.ndarray  # its theta before a separating gate was smoothed
    others: list[Optimum]
    starts: int
    starts_at_best: int


def search(problem: Problem, ks: Sequence[int]) -> list[Outcome | FitError]:
    """The best fit for each K, in increasing order, or why there is none."""
    optima, smaller = rough_optima(problem, ks), None
    outcomes: list[Outcome | FitError] = []
    for k in ks:
        if not (known := optima[k]):
            outcomes.append(no_optimum(k))
            continue
        if smaller is None and optima.get(k - 1):
            smaller = optima[k - 1].best
        rough, lowest = winner(problem, known, smaller), smaller.llf if smaller else -math.inf
        smaller = best = finished(problem, rough)
        outcomes.append(outcome_of(problem, known, rough, best, lowest))
    return outcomes


def no_optimum(k: int) -> FitError:
    return FitError(
        f"Every start with {k} components ended in a non-finite likelihood. Look for extreme "
        "values in the data, or fit fewer components."
    )


def outcome_of(
    problem: Problem, known: Optima, rough: Optimum, best: Optimum, lowest_llf: float
) -> Outcome:
    """`best` is `rough` once it is finished."""
    counts = len(known.heights), max(known.starts_at(rough), 1)
    return Outcome(_smoothed(problem, best, lowest_llf), best.theta, known.ranked, *counts)


def subsample_size(model: Specification, effort: float, rows: int) -> int | None:
    """None where the rows are few enough to be searched whole."""
    size = int(max(_SEARCH_ROWS * max(effort, 1), _SEARCH_ROWS_PER_COLUMN * (model.d + model.q)))
    return size if rows > max(SMALL_ROWS, 2 * size) else None


def resume(problem: Problem, theta: np.ndarray) -> Outcome:
    """The optimum nearest to theta."""
    rule, floors = problem.rule, problem.new_floor()
    if len(theta) == 1:
        floors = rule.single_floor()
    elif rule.chosen is None:
        scales = theta[:, problem.engine(len(theta)).layout.scales]
        floors = np.maximum(np.minimum(floors, scales), rule.deep)
    candidates = problem.candidates(Starts.at(theta[None], floors))
    optima = _converged(problem, candidates, problem.settings.budget)
    if not optima:
        raise FitError("The likelihood is not finite at the starting parameters.")
    best = optima[0]
    return Outcome(_smoothed(problem, best, best.history[0]), best.theta, optima, 1, 1)


def from_labels(problem: Problem, k: int, labels: np.ndarray) -> Outcome:
    """The optimum nearest to the regressions on these classes of the units."""
    return resume(problem, starts.from_labels(problem.engine(k), labels, problem.new_floor())[0])


def _explored(problem: Problem, ks: Sequence[int]) -> dict[int, Optima]:
    if problem.settings.init == "auto":
        return Exploration(problem, ks).run()
    return as_published(problem, ks)


def rough_optima(problem: Problem, ks: Sequence[int]) -> dict[int, Optima]:
    """Many rows are searched through a subsample. Those left unexplained join a second one."""
    data = problem.data
    rows = subsample_size(data.specification, problem.settings.effort, len(data.sample))
    if rows is None or ks[-1] == 1:
        return _explored(problem, ks)

    def through_subsample(certain: np.ndarray, ks: Sequence[int]) -> dict[int, Optima]:
        drawn = data.subsample(rows, certain, problem.rng(0))
        found = _explored(Problem(drawn, problem.settings, problem.pool), ks)
        return {k: problem.single() if k == 1 else on_all_rows(problem, found[k]) for k in ks}

    optima = through_subsample(data.outliers, ks)
    if optima[ks[-1]] and not data.family.heavy_tailed:
        misfits = misfits_of(problem.engine(ks[-1]), optima[ks[-1]].best.theta)
        if len(np.setdiff1d(misfits, data.outliers)) >= FEWEST_MISFITS:
            with problem.pool.unreported():
                again = through_subsample(np.union1d(misfits, data.outliers), ks)
            optima = {k: max(optima[k], again[k], key=lambda known: known.top) for k in ks}
    return optima


def misfits_of(engine: Engine, theta: np.ndarray, typical: float | None = None) -> np.ndarray:
    """Units far under the `typical` log density of a row, by default theirs; the worst first."""
    sample = engine.data.sample
    loglikes = engine.unit_loglikes(theta, sample)
    rows = 1.0 if sample.groups is None else sample.by_unit(1.0)
    shortfall = (np.average(loglikes / rows) if typical is None else typical) * rows - loglikes
    far = np.flatnonzero(shortfall > _MISFIT + _MISFIT_PER_ROOT_ROW * np.sqrt(rows - 1))
    return far[np.argsort(-(shortfall * sample.unit_counts)[far])][:_MOST_MISFITS]


def on_all_rows(problem: Problem, known: Optima) -> Optima:
    """The best, on all rows, of the optima that a subsample cannot tell apart."""
    if not known:
        return known
    close = [found for found in known.ranked if found.sound_objective > known.top - _UNDECIDED]
    close = close[: math.ceil(_CARRIED * max(problem.settings.effort, 1))]
    engine, budget = problem.engine(len(known.best.theta)), problem.settings.budget
    candidates = Candidates.resuming(engine, problem.rule, close, budget)
    candidates.locked[:] = False
    candidates.climb(candidates.everyone, problem.starts_mode, _CARRIED_STEPS, ROUGH)
    running = candidates.leaders(candidates.everyone, 1)
    candidates.settle(running, problem.mode, budget, ROUGH)
    carried = Optima(candidates.optima(running))
    if carried:
        carried.heights = known.heights + (carried.best.objective - known.best.objective)
    return carried


def winner(problem: Problem, known: Optima, smaller: Optimum | None) -> Optimum:
    """The best among those that are no worse than the fit with fewer components."""
    enough = [o for o in known.ranked if smaller is None or o.objective >= smaller.objective]
    if enough or smaller is None:
        return enough[0]
    if not problem.data.specification.q:  # with equal weights, models are not nested
        return known.best
    # The smaller fit is a member of this model too.
    k, theta, floors = len(known.best.theta), smaller.theta, smaller.floors
    source = int(np.where(smaller.collapsed, 0.0, smaller.support).argmax())
    while len(theta) < k:
        theta = starts.duplicated(problem.engine(k), theta, source)
        floors = np.vstack([floors, floors[source]])
    candidates = problem.candidates(Starts.at(theta[None], floors))
    candidates.climb(candidates.everyone, EM, 0, 0.0)
    twin = candidates.optima(candidates.everyone)
    return twin[0] if twin and twin[0].objective > known.best.objective else known.best


def _converged(problem: Problem, candidates: Candidates, steps: int) -> list[Optimum]:
    if problem.mode == CLASSIC_EM:
        candidates.settle(candidates.everyone, CLASSIC_EM, steps, FINE / 10)
    else:
        candidates.converge(steps)
    return candidates.optima(candidates.everyone)


def finished(problem: Problem, rough: Optimum) -> Optimum:
    """The winner at its very top."""
    steps = max(problem.settings.budget - len(rough.history) + 1, 0)
    engine = problem.engine(len(rough.theta))
    found = _converged(problem, Candidates.resuming(engine, problem.rule, [rough], steps), steps)
    if not found:
        return rough
    best = found[0]
    if np.array_equal(best.locked, rough.locked):
        best = replace(best, history=np.concatenate([rough.history[:-1], best.history]))
    return best


def _is_unused(engine: Engine, best: Optimum) -> bool:
    """Whether the fixed component holds less than half a unit."""
    return bool(engine.sums(best.theta, MOMENTS).support[-1] < 0.5)


def _smoothed(problem: Problem, best: Optimum, lowest_llf: float) -> Optimum:
    engine = problem.engine(len(best.theta))
    if (
        engine.ridge.size
        or problem.mode == CLASSIC_EM
        or not best.converged
        or len(best.theta) == 1
    ):
        return best
    if engine.layout.count > engine.layout.k and _is_unused(engine, best):
        return best  # its weight has run off to zero, which is no step
    return ridge_smoothed(engine, best, min(MOST_LOSS, best.llf - lowest_llf))
