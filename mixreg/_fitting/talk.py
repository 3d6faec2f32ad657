"""The starts of Le Pennec and Montuelle, each kind on its own."""

import math
from collections.abc import Sequence

import numpy as np

from .._likelihood.climbing import EM
from . import moves, starts
from .candidates import ROUGH, TALK_EM
from .halving import Starts
from .leaderboard import Leaderboard
from .problem import Problem

_CANDIDATES, _FIRST_STEPS = 50, 3  # as in the talk
_SPLIT_SHARE = 0.25  # more starts, made from the fit with one component fewer
_RUNNERS_UP = 5  # who climb in turn, for as long as the winner collapses
_TOLERANCE = ROUGH / 100


def _first_starts(problem: Problem, k: int, smaller: Leaderboard | None) -> Starts:
    engine, rng, floor = problem.engine(k), problem.rng(k), problem.new_floor(smaller)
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


def _search(problem: Problem, k: int, smaller: Leaderboard | None) -> Leaderboard:
    candidates = problem.candidates(_first_starts(problem, k, smaller))
    everyone, budget, mode = candidates.everyone, problem.settings.budget, problem.mode
    if problem.settings.init == "random":
        candidates.settle(everyone, mode, budget, _TOLERANCE)
        return Leaderboard(candidates.optima(everyone), candidates.batch.objective)
    candidates.climb(everyone, TALK_EM if mode == TALK_EM else EM, _FIRST_STEPS, 0.0)
    sound = candidates.batch.objective - candidates.judge(everyone).spike_gain
    ranked = np.argsort(-sound, kind="stable")[:_RUNNERS_UP]
    for place in range(len(ranked)):
        candidates.settle(ranked[place : place + 1], mode, budget, _TOLERANCE)
        optima = candidates.optima(ranked[: place + 1])
        if optima and not optima[0].collapsed.any():
            break
    return Leaderboard(optima, candidates.batch.objective)


def as_in_talk(problem: Problem, ks: Sequence[int]) -> dict[int, Leaderboard]:
    boards: dict[int, Leaderboard] = {}
    for k in ks:
        boards[k] = problem.single() if k == 1 else _search(problem, k, boards.get(k - 1))
        problem.pool.advance()
    return boards
