"""The best fit under linear restrictions on `params`."""

from dataclasses import replace
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from ..._likelihood.compiled.buffers import MOMENTS, SCORES
from ...exceptions import FitError
from ..engine.ascent import metric_root
from ..engine.candidates import Optimum
from ..engine.engine import Engine
from ..starts.halving import Starts
from .problem import Problem
from .search import Outcome

_OPTIMA, _ORDERS = 4, 120  # unrestricted optima, and orders of their components, that are ranked
_CLIMBS = 8  # from those that are nearest to the restrictions
_RESTARTS, _STEPS = 8, 60  # of a climb, each in the metric of where the last one ended
_MET = 1e-7  # in standard errors
_TIE = 1e-4  # in llf


class Restrictions(NamedTuple):
    """matrix @ params = values, with independent rows."""

    matrix: np.ndarray
    values: np.ndarray

    def linearised(self, engine: Engine, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each is from holding, and its derivatives in the engine's free parameters."""
        layout, conditioning = engine.layout, engine.data.conditioning
        gaps = self.matrix @ layout.to_parameters(theta, conditioning).flat() - self.values
        return gaps, self.matrix @ layout.jacobian(theta, conditioning)


def _steps(engine: Engine, theta: np.ndarray) -> np.ndarray:
    """Columns that move the free parameters by about a standard error each."""
    return np.linalg.inv(metric_root(engine.derivatives(theta, MOMENTS)[2].metric))


def _distance(engine: Engine, restrictions: Restrictions, theta: np.ndarray) -> float:
    """To the restrictions, in standard errors."""
    gaps, slopes = restrictions.linearised(engine, theta)
    slopes = slopes @ _steps(engine, theta)
    sizes = np.linalg.norm(slopes, axis=1)
    return float(np.linalg.norm(np.linalg.lstsq(slopes / sizes[:, None], gaps / sizes)[0]))


def _climbed(
    engine: Engine, restrictions: Restrictions, start: np.ndarray, floors: np.ndarray, steps: int
) -> tuple[np.ndarray, bool]:
    """By sequential quadratic programming. Returns theta, and whether it has converged."""
    from scipy.optimize import LinearConstraint, minimize

    layout, scaled, lower = engine.layout, _steps(engine, start), engine.lower_bounds(floors)[0]
    moves = np.vstack([scaled, np.zeros(layout.dim)])[layout.free]
    sizes = np.linalg.norm(restrictions.linearised(engine, start)[1] @ scaled, axis=1)
    top = engine.derivatives(start, SCORES)[0]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, _, solver = engine.derivatives(start + moves @ point, SCORES)
        finite = np.isfinite(value) and np.isfinite(solver.gradient).all()
        return (top - value, -solver.gradient @ scaled) if finite else (1e300, 0.0 * point)

    def gaps(point: np.ndarray) -> np.ndarray:
        parameters = layout.to_parameters(start + moves @ point, engine.data.conditioning)
        return (restrictions.matrix @ parameters.flat() - restrictions.values) / sizes

    def slopes(point: np.ndarray) -> np.ndarray:
        return restrictions.linearised(engine, start + moves @ point)[1] @ scaled / sizes[:, None]

    bounded = np.isfinite(lower) & (layout.free >= 0)
    room = (lower - start)[bounded], (layout.upper - start)[bounded]
    constraints = [{"type": "eq", "fun": gaps, "jac": slopes}]
    constraints += [LinearConstraint(moves[bounded], *room)] if bounded.any() else []
    options = {"maxiter": steps, "ftol": 1e-10}
    with np.errstate(all="ignore"):
        found = minimize(
            loss,
            np.zeros(layout.dim),
            jac=True,
            method="SLSQP",
            constraints=constraints,
            options=options,
        )
    if not found.fun < 1e300:
        return start, False
    return start + moves @ found.x, bool(abs(found.fun) < 1e-6 and found.status != 9)


def restricted(
    problem: Problem, restrictions: Restrictions, theta: np.ndarray, floors: np.ndarray
) -> Optimum | None:
    """The optimum nearest to theta, or None if the climb never met the restrictions."""
    engine, converged, distance = problem.engine(len(theta)), False, np.inf
    try:
        for _ in range(_RESTARTS):
            theta = engine.layout.referenced(theta)
            steps = min(problem.settings.budget, _STEPS)
            theta, converged = _climbed(engine, restrictions, theta, floors, steps)
            before, distance = distance, _distance(engine, restrictions, theta)
            if converged or not distance < max(before / 2, _MET):
                break
        if not distance < _MET:
            return None
    except np.linalg.LinAlgError:
        return None
    candidates = problem.candidates(Starts.at(theta[None], floors))
    candidates.climb(candidates.everyone, problem.starts_mode, 0, 0.0)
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
    engine, starts = problem.engine(k), list[tuple[float, int, np.ndarray, np.ndarray]]()
    for optimum in [free.best, *free.others[1:_OPTIMA]]:
        for order in map(list, orders):
            theta = engine.layout.referenced(optimum.theta[order])
            cost = _distance(engine, restrictions, theta) ** 2 / 2 - optimum.sound_objective
            starts.append(
                (round(cost, 3) if starts else -np.inf, len(starts), theta, optimum.floors[order])
            )
    found = [restricted(problem, restrictions, *start[2:]) for start in sorted(starts)[:_CLIMBS]]
    if not (optima := [optimum for optimum in found if optimum is not None]):
        raise FitError(
            "No fit meets the constraints. Check that they allow variances above any floor."
        )
    top = max(optimum.sound_objective for optimum in optima)
    best = next(optimum for optimum in optima if optimum.sound_objective > top - _TIE)
    return Outcome(best, best.theta, [], free.starts, free.starts_at_best)
