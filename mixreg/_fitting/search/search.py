"""From rows to the best sound optimum for each K: rough optima first, then the winners' finish."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._likelihood.climbing import EM
from ...exceptions import FitError
from ..engine.candidates import CLASSIC_EM, FINE, ROUGH, Candidates, Optimum
from ..starts import starts
from ..starts.halving import Starts
from .exploration import Exploration
from .optima import Optima
from .problem import Problem
from .published import as_published
from .unlike import unlike_optima

_UNDECIDED = 10.0  # in llf: a subsample cannot rank optima that are closer
_CARRIED, _CARRIED_STEPS = 3, 4  # such optima that are tried on all rows, and their steps there


@dataclass(frozen=True)
class Outcome:
    """What a search found."""

    best: Optimum
    others: list[Optimum]
    starts: int
    starts_at_best: int
    light: bool = False


def search(problem: Problem, ks: Sequence[int]) -> list[Outcome | FitError]:
    """The best fit for each K, in increasing order, or why there is none."""
    optima = rough_optima(problem, ks)
    sizes = [k for k in ks if optima[k]]
    below = optima.get(ks[0] - 1)
    rough = dict[int, Optimum]()
    smaller = below.best if below else None
    for k in sizes:
        smaller = rough[k] = winner(problem, optima[k], smaller)
    tops = problem.together([partial(finished, problem, rough[k], optima[k]) for k in sizes])
    outcomes = {}
    smaller = below.best if below else None
    for k, best in zip(sizes, tops, strict=True):
        known = optima[k]
        if smaller and rough[k].llf < smaller.llf:  # the smaller one has passed it
            rough[k] = winner(problem, known, smaller)
            best = finished(problem, rough[k], known)
        starts_at_best = max(known.starts_at(rough[k]), 1)
        outcomes[k] = Outcome(best, known.ranked, len(known.heights), starts_at_best, known.light)
        smaller = best
    return [outcomes.get(k) or _no_optimum(k) for k in ks]


def _no_optimum(k: int) -> FitError:
    return FitError(
        f"Every start with {k} components ended in a non-finite likelihood. Look for extreme "
        "values in the data, or fit fewer components."
    )


def resume(problem: Problem, theta: np.ndarray) -> Outcome:
    """The optimum nearest to theta."""
    rule = problem.rule
    floors = problem.new_floor()
    if len(theta) == 1:
        floors = rule.single_floor()
    elif rule.chosen is None:
        scales = theta[:, problem.engine(len(theta)).layout.scales]
        floors = np.maximum(np.minimum(floors, scales), rule.deep)
    candidates = problem.candidates(Starts.at(theta[None], floors))
    optima = _converged(problem, candidates, problem.settings.budget)
    if not optima:
        raise FitError("The likelihood is not finite at the starting parameters.")
    return Outcome(optima[0], optima, 1, 1)


def from_labels(problem: Problem, k: int, labels: np.ndarray) -> Outcome:
    """The optimum nearest to the regressions on these classes of the units."""
    return resume(problem, starts.from_labels(problem.engine(k), labels, problem.new_floor())[0])


def rough_optima(problem: Problem, ks: Sequence[int]) -> dict[int, Optima]:
    """Those of each K, on all rows."""

    def explored(searched: Problem | None) -> dict[int, Optima]:
        if searched is None:
            return {k: Optima() for k in ks}
        if problem.data.specification.unlike:
            found = {k: unlike_optima(searched, k) for k in ks}
        elif problem.settings.init == "auto":
            found = Exploration(searched, ks).run()
        else:
            found = as_published(searched, ks)
        if problem.subsample_size is None:
            return found
        jobs = [partial(on_all_rows, problem, found[k]) for k in ks]
        return dict(zip(ks, problem.together(jobs), strict=True))

    optima = explored(problem.to_search())
    if (
        problem.subsample_size
        and optima[ks[-1]]
        and ks[-1] > 1
        and not problem.data.family.heavy_tailed
    ):
        with problem.pool.unreported():
            again = explored(problem.to_search(optima[ks[-1]].best))
        optima = {k: max(optima[k], again[k], key=lambda known: known.top) for k in ks}
    return optima


def on_all_rows(problem: Problem, known: Optima) -> Optima:
    """The best, on all rows, of the optima that a subsample cannot tell apart."""
    if not known:
        return known
    close = [found for found in known.ranked if found.sound_objective > known.top - _UNDECIDED]
    close = close[: math.ceil(_CARRIED * max(problem.settings.effort, 1))]
    engine = problem.engine(len(known.best.theta))
    budget = problem.settings.budget
    candidates = Candidates.resuming(engine, problem.rule, close, budget)
    candidates.locked[:] = False
    candidates.climb(candidates.everyone, problem.starts_mode, _CARRIED_STEPS, ROUGH)
    running = candidates.leaders(candidates.everyone, 1)
    if not known.light:
        candidates.settle(running, problem.mode, budget, ROUGH)
    carried = Optima(candidates.optima(running))
    if carried:
        carried.light = known.light
        carried.heights = known.heights + (carried.best.objective - known.best.objective)
    return carried


def winner(problem: Problem, known: Optima, smaller: Optimum | None) -> Optimum:
    """The best among those that are no worse than the fit with fewer components."""
    if problem.settings.min_share and not known.best.collapsed.any():
        return known.best
    enough = [o for o in known.ranked if smaller is None or o.llf >= smaller.llf]
    if enough or smaller is None:
        return enough[0]
    if not problem.data.specification.q:  # with equal weights, models are not nested
        return known.best
    # The smaller fit is a member of this model too.
    k = len(known.best.theta)
    theta = smaller.theta
    floors = smaller.floors
    source = int(np.where(smaller.collapsed, 0.0, smaller.support).argmax())
    while len(theta) < k:
        theta = starts.duplicated(problem.engine(len(theta)), theta, source)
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


def finished(problem: Problem, rough: Optimum, known: Optima | None = None) -> Optimum:
    """The winner at its very top, unless it is a light fit."""
    if known and known.light:
        return rough
    steps = max(problem.settings.budget - len(rough.history) + 1, 0)
    engine = problem.engine(len(rough.theta))
    found = _converged(problem, Candidates.resuming(engine, problem.rule, [rough], steps), steps)
    if not found:
        return rough
    best = found[0]
    if np.array_equal(best.locked, rough.locked):
        best = replace(best, history=np.concatenate([rough.history[:-1], best.history]))
    return best
