"""Ascents driven from Python: the talk's EM, L-BFGS for large models, and one under constraints."""

import numpy as np

from .._likelihood.buffers import GRADIENT, MOMENTS, ROWS, SUPPORT, Sums
from .._likelihood.climbing import CONVERGED, LOGLIKE, NEWTON, OBJECTIVE, Batch
from .._likelihood.derivatives import objective
from .._likelihood.steps import update_experts, update_gate
from .engine import Engine

_GATE_STEPS = 5
_CONSTRAINT_ROUNDS = 50


def _record(batch: Batch, b: int, value: float, sums: Sums) -> None:
    batch.state[b, OBJECTIVE], batch.state[b, LOGLIKE] = value, sums.totals[0, 0]
    batch.rows[b], batch.support[b] = sums.counts[:, ROWS], sums.counts[:, SUPPORT]


def _improve_gate(engine: Engine, theta: np.ndarray, sums: Sums) -> np.ndarray:
    """Newton steps on the gate at fixed posteriors, each kept only if it improves."""
    shape, ridge, solver = engine.shape, engine.rules.ridge, engine.workspace()[2]
    claimed = sums.gate[:, : shape.q].copy()

    def expected(trial: np.ndarray, sums: Sums) -> float:
        sums.gate[:, : shape.q] = claimed
        penalty = sums.totals[0, 0] - objective(shape, trial, ridge, sums)
        return float((trial[:, shape.at_gate :] * claimed).sum() - sums.totals[0, 1] - penalty)

    best, gain = expected(theta, sums), np.inf
    for _ in range(_GATE_STEPS):
        if gain > 0:
            solver.trial[:] = theta
            update_gate(shape, sums, ridge, solver)
        else:
            solver.trial[:] = theta + 0.25 * (solver.trial - theta)
        sums = engine.sums(solver.trial, MOMENTS)
        gain = expected(solver.trial, sums) - best
        if gain > 0:
            theta, best = solver.trial.copy(), best + gain
        if abs(gain) < 1e-10:
            break
    return theta[:, shape.at_gate :]


def newton_em(engine: Engine, batch: Batch, b: int, steps: int, tolerance: float) -> np.ndarray:
    """The talk's algorithm on candidate b. Returns llf at the start and after each iteration."""
    shape, theta, solver = engine.shape, batch.theta[b], engine.workspace()[2]
    # Variance slopes and degrees of freedom have no M-step: they take Newton steps on llf itself.
    free = engine.rules.free.copy()
    free[:, : shape.at_slope] = free[:, shape.at_gate :] = -1
    history, previous = [], -np.inf
    for step in range(steps + 1):
        sums = engine.sums(theta, MOMENTS)
        value = objective(shape, theta, engine.rules.ridge, sums)
        _record(batch, b, value if np.isfinite(value) else -np.inf, sums)
        history.append(sums.totals[0, 0])
        batch.state[b, CONVERGED] = value - previous < tolerance
        if step == steps or not value - previous >= tolerance:
            break
        previous = value
        solver.trial[:] = theta
        update_experts(shape, sums, batch.lower[b], solver)
        experts = solver.trial[:, : shape.at_gate].copy()
        if shape.k > 1:
            theta[:, shape.at_gate :] = _improve_gate(engine, theta, sums)
        theta[:, : shape.at_gate] = experts
        if free.max() >= 0:
            engine.climb(batch, np.array([b]), NEWTON, 3, rules=engine.rules._replace(free=free))
    return np.array(history)


def quasi_newton(engine: Engine, batch: Batch, b: int, steps: int, tolerance: float) -> np.ndarray:
    """L-BFGS on candidate b, in coordinates where a unit gradient step is about an EM step."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import Bounds, minimize

    free, start = engine.rules.free, batch.theta[b].copy()
    moving, place = free >= 0, free[free >= 0]
    value, sums, solver = engine.derivatives(start, MOMENTS)
    _record(batch, b, value if np.isfinite(value) else -np.inf, sums)
    history = [sums.totals[0, 0]]
    if not np.isfinite(value) or not np.isfinite(solver.metric).all():
        return np.array(history)
    # The metric is diagonal in the bounded parameters, so their bounds stay boxes.
    root = cholesky(solver.metric + np.diag(1e-8 * np.diag(solver.metric) + 1e-2))
    room = np.zeros((2, engine.dim))
    room[:, place] = (batch.lower[b] - start)[moving], (engine.rules.upper - start)[moving]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        theta = start.copy()
        theta[moving] += solve_triangular(root, point, check_finite=False)[place]
        theta = np.clip(theta, batch.lower[b], engine.rules.upper)
        reached, sums, solver = engine.derivatives(theta, GRADIENT)
        if not np.isfinite(reached):
            return 1e300, np.zeros(engine.dim)
        if reached > batch.state[b, OBJECTIVE]:
            batch.theta[b] = theta
            _record(batch, b, reached, sums)
        gradient = solve_triangular(root, solver.vectors[0], trans="T", check_finite=False)
        return value - reached, -gradient

    if not steps:
        return np.array(history)
    options = {
        "maxiter": steps,
        "maxfun": 2 * steps,
        "ftol": 0.0,
        "gtol": np.sqrt(tolerance / engine.dim),
        "maxcor": 20,
    }
    bounds = Bounds(*(room * np.diag(root)))
    found = minimize(
        loss,
        np.zeros(engine.dim),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=options,
        callback=lambda _: history.append(batch.state[b, LOGLIKE]),
    )
    batch.state[b, CONVERGED] = found.status == 0
    return np.array(history)


def within_floors(
    engine: Engine, batch: Batch, b: int, floors: np.ndarray, steps: int
) -> np.ndarray:
    """Climb with every row's log scales above the floors. Returns llf at the start and the end.

    These are linear constraints, one for each row. Only rows that have been lowest are imposed.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import LinearConstraint, minimize

    shape, free, start = engine.shape, engine.rules.free, batch.theta[b]
    slopes, v = (
        slice(shape.at_slope, shape.at_df),
        engine.problem.flat.v[engine.problem.lane_of_row],
    )

    def lifted(theta: np.ndarray) -> np.ndarray:
        lowest = theta[:, engine.scales] + 0.5 * (v @ theta[:, slopes].T).min(axis=0)[:, None]
        theta = np.clip(theta, batch.lower[b], engine.rules.upper)
        theta[:, engine.scales] += np.maximum(floors - lowest, 0.0).max(axis=1, keepdims=True)
        return theta

    start = lifted(start)
    value, sums, solver = engine.derivatives(start, MOMENTS)
    history = [sums.totals[0, 0]]
    if not np.isfinite(value) or not np.isfinite(solver.metric).all():
        _record(batch, b, -np.inf, sums)
        return np.array(history)
    root = cholesky(solver.metric + np.diag(1e-8 * np.diag(solver.metric) + 1e-2))
    moves = np.vstack([solve_triangular(root, np.eye(engine.dim)), np.zeros(engine.dim)])[free]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        reached, _, solver = engine.derivatives(start + moves @ point, GRADIENT)
        if not np.isfinite(reached):
            return 1e300, np.zeros(engine.dim)
        return value - reached, -solve_triangular(root, solver.vectors[0], trans="T")

    bounded = np.isfinite(engine.rules.upper) & (free >= 0)
    room = (batch.lower[b] - start)[bounded], (engine.rules.upper - start)[bounded]
    constraints, point = [LinearConstraint(moves[bounded], *room)], np.zeros(engine.dim)
    imposed: set[tuple[int, int]] = set()
    converged = False
    for _ in range(_CONSTRAINT_ROUNDS if steps else 0):
        lowest = (v @ (start + moves @ point)[:, slopes].T).argmin(axis=0)
        if not (new := set(enumerate(lowest)) - imposed):
            break
        imposed |= new
        for k, row in sorted(new):
            slack = start[k, engine.scales] + 0.5 * v[row] @ start[k, slopes] - floors
            rises = moves[k, engine.scales] + 0.5 * v[row] @ moves[k, slopes]
            constraints.append(LinearConstraint(rises, -slack, np.inf))
        options = {"maxiter": max(steps, 100), "ftol": 1e-9}
        found = minimize(
            loss, point, jac=True, method="SLSQP", constraints=constraints, options=options
        )
        point, converged = found.x, found.success
    end = lifted(start + moves @ point)
    batch.theta[b] = end if engine.derivatives(end, GRADIENT)[0] >= value else start
    value, sums, _ = engine.derivatives(batch.theta[b], MOMENTS)
    _record(batch, b, value, sums)
    batch.state[b, CONVERGED] = converged
    return np.array([*history, sums.totals[0, 0]][: steps + 1])
