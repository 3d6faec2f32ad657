"""The search for unlike components. Which rows each one takes matters, so starts are labels."""

import math

import numpy as np

from ..engine.candidates import SAME_OPTIMUM
from ..engine.engine import Engine
from ..starts import starts
from ..starts.halving import Starts
from .optima import Optima
from .problem import Problem

_STARTS = 6  # of each kind in a round, for each component
_QUIET_ROUNDS = 2
_MOST_ROUNDS = 8


def _nearest(engine: Engine, count: int, rng: np.random.Generator) -> np.ndarray:
    """Labels by the nearest of hyperplanes, each through random rows in its component's columns."""
    flat = engine.data.flat
    conditioning = engine.data.conditioning
    x = flat.x @ conditioning.bases.mean
    y = flat.y + x @ conditioning.pilot @ np.linalg.inv(conditioning.spread)
    lanes = len(flat.z)
    distances = np.empty((count, engine.layout.k, lanes))
    for k, component in enumerate(engine.layout.specification.components):
        design = x[:, list(component[0].mean_columns or range(x.shape[1]))]
        for start in distances:
            rows = rng.choice(len(y), design.shape[1], p=flat.row_weights / flat.row_weights.sum())
            squares = ((y - design @ np.linalg.lstsq(design[rows], y[rows])[0]) ** 2).sum(axis=1)
            start[k] = np.bincount(flat.unit_of_row, squares * flat.row_weights, lanes)
    return distances.argmin(axis=1)


def unlike_optima(problem: Problem, k: int) -> Optima:
    engine = problem.engine(k)
    floor = problem.new_floor()
    known = Optima()
    quiet = 0
    count = math.ceil(_STARTS * k * problem.settings.effort)
    for number in range(_MOST_ROUNDS):
        rng = problem.rng(k, number)
        top = known.top
        kinds = [
            Starts.at(starts.clusters(engine, count, floor, rng), floor),
            Starts.at(starts.from_lanes(engine, _nearest(engine, count, rng), floor), floor),
        ]
        if known:  # the classes of good optima, handed to other components
            classes = [
                engine.posteriors(optimum.theta).argmax(axis=1) for optimum in known.drawn(3, rng)
            ]
            labels = np.array([rng.permutation(k)[classes[j % len(classes)]] for j in range(count)])
            theta = starts.from_lanes(engine, np.unique(labels, axis=0), floor)
            kinds.append(Starts.at(theta, floor, independent=False))
        known.run(problem.candidates(Starts.joined(kinds)), kinds, problem.starts_mode)
        quiet = 0 if known.top > top + SAME_OPTIMUM else quiet + 1
        if quiet >= _QUIET_ROUNDS or not problem.settings.budget:
            break
    problem.pool.advance()
    return known
