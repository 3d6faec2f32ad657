"""The starts of Le Pennec and Montuelle, each kind on its own."""

import math
from collections.abc import Sequence

import numpy as np

from ..._likelihood.climbing import EM
from ..engine.candidates import CLASSIC_EM, ROUGH
from ..starts import moves, starts
from ..starts.halving import Starts
from .optima import Optima
from .problem import Problem

_CANDIDATES, _FIRST_STEPS = 50, 3  # as in the talk
_SPLIT_SHARE = 0.25  # more starts, made from the fit with one component fewer
_RUNNERS_UP = 5  # who climb in turn, for as long as the winner collapses
_TOLERANCE = ROUGH / 100


def _first_starts(problem: Problem, k: int, smaller: Optima | None) -> Starts:
    engine = problem.engine(k)
    rng = problem.rng(k)
    floor = problem.new_floor(smaller)
    init = problem.settings.init
    count = math.ceil(problem.settings.effort * (1 if init == "random" else _CANDIDATES))
    if init == "lines":
        theta = starts.lines(engine, count, floor, rng)
    elif init == "cluster":
        theta = starts.clusters(engine, count, floor, rng, varied=False)
    else:
        theta = starts.at_random(engine, count, rng)
    kinds = [Starts.at(theta, floor)]
    if smaller:
        count = math.ceil(count * _SPLIT_SHARE)
        kinds.append(moves.split(problem.engine(k - 1), smaller.best, floor, count, rng))
    return Starts.joined(kinds)


def _search(problem: Problem, k: int, smaller: Optima | None) -> Optima:
    candidates = problem.candidates(_first_starts(problem, k, smaller))
    everyone = candidates.everyone
    budget = problem.settings.budget
    mode = problem.mode
    if problem.settings.init == "random":
        candidates.settle(everyone, mode, budget, _TOLERANCE)
        return Optima(candidates.optima(everyone), candidates.batch.objective)
    candidates.climb(everyone, CLASSIC_EM if mode == CLASSIC_EM else EM, _FIRST_STEPS, 0.0)
    sound = candidates.batch.objective - candidates.judge(everyone).spike_gain
    ranked = np.argsort(-sound, kind="stable")[:_RUNNERS_UP]
    for place in range(len(ranked)):
        candidates.settle(ranked[place : place + 1], mode, budget, _TOLERANCE)
        optima = candidates.optima(ranked[: place + 1])
        if optima and not optima[0].collapsed.any():
            break
    return Optima(optima, candidates.batch.objective)


def as_published(problem: Problem, ks: Sequence[int]) -> dict[int, Optima]:
    optima: dict[int, Optima] = {}
    for k in ks:
        optima[k] = problem.single() if k == 1 else _search(problem, k, optima.get(k - 1))
        problem.pool.advance()
    return optima
