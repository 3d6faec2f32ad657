"""The best fit under linear restrictions on `params`."""

from dataclasses import replace
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from ..._likelihood.buffers import MOMENTS
from ..._likelihood.climbing import NEWTON
from ..._penalties.kernel import Restraints, terms_of
from ...exceptions import FitError
from ..engine.ascent import metric_root
from ..engine.candidates import FINE, Candidates, Optimum
from ..engine.degeneracy import DegeneracyRule
from ..engine.engine import Engine
from .problem import Problem
from .search import Outcome

_OPTIMA, _ORDERS = 4, 120  # unrestricted optima, and orders of their components, that are ranked
_CLIMBS = 8  # from those that are nearest to the restrictions
_ROUNDS, _STEPS = 50, 60  # of a climb: each round is under the restrictions' latest tangents
_FIRST_STIFFNESS, _STIFFENING, _STIFFEST = 1.0, 10.0, 1e6  # of the restraints, over the metric
_LONGEST, _HALVINGS = 100.0, 20  # of a step in theta to a curved restriction
_NEAR, _MET = 1e-3, 1e-7  # in standard errors: to end a climb, and to count as holding
_SETTLED, _TIE = 1e-6, 1e-4  # in llf: between rounds, and between climbs


class Restrictions(NamedTuple):
    """matrix @ params = values, with independent rows."""

    matrix: np.ndarray
    values: np.ndarray

    def gaps(self, engine: Engine, theta: np.ndarray) -> np.ndarray:
        """How far each is from holding."""
        parameters = engine.layout.to_parameters(theta, engine.data.conditioning)
        return self.matrix @ parameters.flat() - self.values


class _Tangents:
    """The restrictions near theta, recombined to be uncorrelated and in standard errors."""

    def __init__(self, engine: Engine, restrictions: Restrictions, theta: np.ndarray) -> None:
        self.engine = engine
        self.restrictions = restrictions
        self.theta = theta
        steps = np.linalg.inv(metric_root(engine.derivatives(theta, MOMENTS)[2].metric))
        slopes = restrictions.matrix @ engine.layout.jacobian(theta, engine.data.conditioning)
        axes, root = np.linalg.qr((slopes @ steps).T)
        self._whiten = np.linalg.inv(root.T)
        self.slopes = self._whiten @ slopes
        self.gaps = self._whiten @ restrictions.gaps(engine, theta)
        self.distance = float(np.linalg.norm(self.gaps))
        self._shortest = np.append(-steps @ axes @ self.gaps, 0.0)[engine.layout.free]

    def _gaps_after(self, share: float) -> np.ndarray:
        theta = self.theta + share * self._shortest
        return self._whiten @ self.restrictions.gaps(self.engine, theta)

    def nearer(self) -> tuple[np.ndarray, float]:
        """Theta after the multiple of the shortest step that brings it nearer, and that multiple.

        A variance is exponential in theta, so the tangent's step can be far too long or too short.
        """
        share = min(_LONGEST / np.abs(self._shortest).max(), 1.0)
        for _ in range(_HALVINGS):
            if (left := np.linalg.norm(self._gaps_after(share))) <= max(self.distance, _MET):
                break
            share /= 2
        while (gaps := self._gaps_after(2 * share)) @ self.gaps > 0 and np.linalg.norm(gaps) < left:
            share = 2 * share
            left = np.linalg.norm(gaps)
        return self.theta + share * self._shortest, share


def _climbed(
    engine: Engine, restrictions: Restrictions, start: np.ndarray, floors: np.ndarray, steps: int
) -> tuple[np.ndarray, bool]:
    """Under ever stiffer restraints. Returns theta, and whether it has converged."""
    batch = engine.new_batch(engine.layout.referenced(start)[None], floors)
    stiffness = 0.0
    theta = batch.theta[0]
    converged = False
    for _ in range(_ROUNDS):
        here = _Tangents(engine, restrictions, theta.copy())
        before = batch.llf[0]
        stiffness = np.clip(_STIFFENING * stiffness, _FIRST_STIFFNESS, _STIFFEST)
        slopes = stiffness**0.5 * here.slopes
        gaps = stiffness**0.5 * here.gaps
        restraints = Restraints.over(engine.layout, theta, slopes, -here.nearer()[1] * gaps)
        batch.damping[0] = 1e-3
        with engine.changed(penalty=terms_of(engine.quadratics, restraints)):
            engine.climb(batch, np.zeros(1, dtype=int), NEWTON, steps + 1, FINE)
        if converged := here.distance < _NEAR and abs(batch.llf[0] - before) < _SETTLED:
            break
    for _ in range(_ROUNDS):
        if not (here := _Tangents(engine, restrictions, theta)).distance > _MET / 100:
            break
        theta = here.nearer()[0]
    return engine.new_batch(theta[None], floors).theta[0], bool(converged)


def restricted(
    engine: Engine,
    rule: DegeneracyRule,
    restrictions: Restrictions,
    theta: np.ndarray,
    floors: np.ndarray,
    steps: int = _STEPS,
) -> Optimum | None:
    """The optimum nearest to theta, or None if the climb never met the restrictions."""
    try:
        with np.errstate(all="ignore"):
            theta, converged = _climbed(engine, restrictions, theta, floors, steps)
            if not _Tangents(engine, restrictions, theta).distance < _MET:
                return None
    except np.linalg.LinAlgError:
        return None
    candidates = Candidates(engine, rule, theta[None], floors[None], 0)
    candidates.climb(candidates.everyone, NEWTON, 0, 0.0)
    found = candidates.optima(candidates.everyone)
    return replace(found[0], converged=converged) if found else None


def constrained(
    problem: Problem, restrictions: Restrictions, free: Outcome, usual_order: np.ndarray | None
) -> Outcome:
    """Restrictions name components, so every way to number those of the free optima is a start.

    A tie goes to the usual order. Without one, the numbers are the user's, and stay.
    """
    k = len(free.best.theta)
    orders = [range(k)] if usual_order is None else list(islice(permutations(usual_order), _ORDERS))
    engine = problem.engine(k)
    starts = list[tuple[float, int, np.ndarray, np.ndarray]]()
    for optimum in [free.best, *free.others[1:_OPTIMA]]:
        for order in map(list, orders):
            theta = engine.layout.referenced(engine.layout.rearranged(optimum.theta, order))
            cost = (
                _Tangents(engine, restrictions, theta).distance ** 2 / 2 - optimum.sound_objective
            )
            starts.append(
                (round(cost, 3) if starts else -np.inf, len(starts), theta, optimum.floors[order])
            )
    steps = min(problem.settings.budget, _STEPS)
    found = [
        restricted(engine, problem.rule, restrictions, theta, floors, steps)
        for _, _, theta, floors in sorted(starts)[:_CLIMBS]
    ]
    if not (optima := [optimum for optimum in found if optimum is not None]):
        raise FitError(
            "No fit meets the constraints. Check that they allow variances above any floor."
        )
    top = max(optimum.sound_objective for optimum in optima)
    best = next(optimum for optimum in optima if optimum.sound_objective > top - _TIE)
    return Outcome(best, [], free.starts, free.starts_at_best)
