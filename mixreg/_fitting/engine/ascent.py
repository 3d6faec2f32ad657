"""Ascents driven from Python: the talk's EM, and one under constraints."""

import numpy as np

from ..._likelihood.buffers import MOMENTS, SCORES, Sums
from ..._likelihood.climbing import BACKTRACK, EM, NEWTON, Batch
from ..._likelihood.derivatives import objective
from ..._likelihood.steps import update_gate
from .engine import Engine

_GATE_STEPS = 5  # Newton steps on the gate within one M-step, as in the talk
_CONSTRAINT_ROUNDS = 50  # each adds every component's lowest row to the constraints
_INFEASIBLE = 1e300


def metric_root(metric: np.ndarray) -> np.ndarray:
    """An upper triangular root, kept regular where a direction sees no rows."""
    return np.linalg.cholesky(metric + np.diag(1e-8 * np.diag(metric) + 1e-2)).T


def _record(batch: Batch, b: int, value: float, sums: Sums) -> None:
    batch.objective[b] = value
    batch.llf[b] = sums.llf[0]
    batch.rows[b] = sums.rows
    batch.support[b] = sums.support[: len(sums.rows)]
    batch.shares[b] = sums.units[: len(sums.rows)] / (sums.units.sum() + 1e-300)


def _improved_gate(engine: Engine, theta: np.ndarray, sums: Sums) -> np.ndarray:
    """The gate after Newton steps at fixed posteriors, each kept only if it improves."""
    gate = engine.layout.gate
    work = engine.workspace()
    claimed = sums.posterior_gate.copy()

    def expected() -> float:
        sums.posterior_gate[:] = claimed
        penalty = sums.llf[0] - objective(work)
        return float(
            (engine.layout.logit_rows(work.theta) * claimed).sum()
            - sums.log_normaliser[0]
            - penalty
        )

    work.theta[:] = theta
    best = expected()
    gain = np.inf
    for _ in range(_GATE_STEPS):
        if gain > 0:
            update_gate(work)
        else:
            work.theta[:] = theta + BACKTRACK * (work.theta - theta)
        engine.sums(work.theta, MOMENTS)
        gain = expected() - best
        if gain > 0:
            theta = work.theta.copy()
            best = best + gain
        if abs(gain) < 1e-10:
            break
    return theta[:, gate]


def newton_em(engine: Engine, batch: Batch, b: int, steps: int, tolerance: float) -> np.ndarray:
    """The talk's algorithm on candidate b. Returns llf at the start and after each iteration."""
    layout = engine.layout
    theta = batch.theta[b]
    work = engine.workspace()
    only = np.array([b])
    m_step = engine.family.kernels().get("m_step")
    model = layout.specification
    if m_step is None or model.penalty.prior or model.membership.follows_time:
        # Fisher scoring stands in, also for an M-step that would ignore the prior or the moves.
        trace = engine.climb(batch, only, EM, steps + 1, tolerance, MOMENTS | SCORES)[b]
        batch.converged[b] = np.isnan(trace[-1])
        return trace[~np.isnan(trace)]
    # What has no M-step, such as df, takes Newton steps on llf itself.
    others = np.where(layout.has_m_step, -1, layout.free)
    history = []
    previous = -np.inf
    for step in range(steps + 1):
        sums = engine.sums(theta, MOMENTS)
        value = objective(work)
        _record(batch, b, value if np.isfinite(value) else -np.inf, sums)
        history.append(sums.llf[0])
        batch.converged[b] = value - previous < tolerance
        if step == steps or not value - previous >= tolerance:
            break
        previous = value
        m_step(work)
        experts = np.maximum(work.theta, batch.lower[b])[:, layout.experts]
        if layout.count > 1:
            theta[:, layout.gate] = _improved_gate(engine, theta, sums)
        theta[:, layout.experts] = np.where(
            layout.has_m_step[layout.experts], experts, theta[:, layout.experts]
        )
        if others.max() >= 0:
            with engine.changed(free=others):
                engine.climb(batch, only, NEWTON, 3)
    return np.array(history)


def within_floors(
    engine: Engine, batch: Batch, b: int, floors: np.ndarray, steps: int
) -> np.ndarray:
    """Climb with every row's log scales above the floors. Returns llf at the start and the end.

    These are linear constraints, one for each row. Only rows that have been lowest are imposed.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import LinearConstraint, minimize

    layout = engine.layout
    free = engine.layout.free
    start = batch.theta[b]
    slopes = layout["variance"]
    v = engine.data.flat.v[engine.data.lane_of_row]

    def lifted(theta: np.ndarray) -> np.ndarray:
        lowest = (
            theta[:, engine.layout.scales] + 0.5 * (v @ theta[:, slopes].T).min(axis=0)[:, None]
        )
        theta = np.where(free < 0, theta, np.clip(theta, batch.lower[b], engine.layout.upper))
        theta[:, engine.layout.scales] += np.maximum(floors - lowest, 0.0).max(
            axis=1, keepdims=True
        )
        return theta

    start = lifted(start)
    value, sums, solver = engine.derivatives(start, MOMENTS)
    history = [sums.llf[0]]
    if not np.isfinite(value) or not np.isfinite(solver.metric).all():
        _record(batch, b, -np.inf, sums)
        return np.array(history)
    root = metric_root(solver.metric)
    moves = np.vstack(
        [solve_triangular(root, np.eye(engine.layout.dim)), np.zeros(engine.layout.dim)]
    )[free]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        reached, _, solver = engine.derivatives(start + moves @ point, SCORES)
        if not np.isfinite(reached) or not np.isfinite(solver.gradient).all():
            return _INFEASIBLE, np.zeros(engine.layout.dim)
        return value - reached, -solve_triangular(root, solver.gradient, trans="T")

    bounded = np.isfinite(engine.layout.upper) & (free >= 0)
    room = (batch.lower[b] - start)[bounded], (engine.layout.upper - start)[bounded]
    constraints = [LinearConstraint(moves[bounded], *room)]
    point = np.zeros(engine.layout.dim)
    imposed: set[tuple[int, int]] = set()
    converged = False
    for _ in range(_CONSTRAINT_ROUNDS if steps else 0):
        lowest = (v @ (start + moves @ point)[:, slopes].T).argmin(axis=0)
        if not (new := set(enumerate(lowest)) - imposed):
            break
        imposed |= new
        for k, row in sorted(new):
            slack = start[k, engine.layout.scales] + 0.5 * v[row] @ start[k, slopes] - floors
            rises = moves[k, engine.layout.scales] + 0.5 * v[row] @ moves[k, slopes]
            constraints.append(LinearConstraint(rises, -slack, np.inf))
        options = {"maxiter": max(steps, 100), "ftol": 1e-9}
        found = minimize(
            loss, point, jac=True, method="SLSQP", constraints=constraints, options=options
        )
        point, converged = found.x, found.success
    end = lifted(start + moves @ point)
    batch.theta[b] = end if engine.derivatives(end, SCORES)[0] >= value else start
    value, sums, _ = engine.derivatives(batch.theta[b], MOMENTS)
    _record(batch, b, value, sums)
    batch.converged[b] = converged
    return np.array([*history, sums.llf[0]][: steps + 1])
