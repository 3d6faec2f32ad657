"""The optimiser's loop, for a batch of candidates.

`advance` sees only the sums of a pass, so the same optimiser serves `climb`, which loops in
compiled code, and a caller that spreads each pass over threads.
"""

import math
from typing import NamedTuple

import numpy as np

from .algebra import copy
from .buffers import HESSIAN, MOMENTS, ROWS, SUPPORT, Scratch, Solver, Sums, Table
from .compiling import kernel, plain_int
from .derivatives import assemble, objective
from .layout import Shape
from .passes import run_pass
from .steps import newton_step, update_experts, update_gate

# Modes: an M-step taken on trust, without and with the gate; safeguarded EM; damped Newton.
SEED_EXPERTS, SEED, EM, NEWTON = range(4)

# Columns of Batch.state.
OBJECTIVE, LOGLIKE, DAMPING, CONVERGED, EXPECTED_GAIN = range(5)


class Batch(NamedTuple):
    """Candidates, along the first axis of each array."""

    theta: np.ndarray
    lower: np.ndarray  # bounds on theta; variance floors differ from one candidate to the next
    state: np.ndarray
    rows: np.ndarray  # expected rows of each component
    support: np.ndarray  # expected distinct rows
    trace: np.ndarray  # llf after each step, NaN where none was taken


class Rules(NamedTuple):
    """What all candidates share."""

    free: np.ndarray
    upper: np.ndarray
    ridge: np.ndarray  # the gate penalty's matrix, or empty


@kernel
def advance(
    shape: Shape,
    rules: Rules,
    batch: Batch,
    b: int,
    mode: int,
    step: int,
    tolerance: float,
    sums: Sums,
    solver: Solver,
) -> bool:
    """Judge solver.trial by its sums, then propose the next one. False when candidate b is done."""
    theta, state, trial = batch.theta[b], batch.state[b], solver.trial
    value = objective(shape, trial, rules.ridge, sums)
    gain = value - state[OBJECTIVE]
    accepted = math.isfinite(value) and (step == 0 or gain >= 0.0)
    if accepted:
        copy(trial, theta)
        state[OBJECTIVE], state[LOGLIKE] = value, sums.totals[0, 0]
        batch.trace[b, step] = state[LOGLIKE]
        for k in range(shape.k):
            batch.rows[b, k], batch.support[b, k] = sums.counts[k, ROWS], sums.counts[k, SUPPORT]
    elif step == 0:
        state[OBJECTIVE] = state[LOGLIKE] = -math.inf
        return False
    last = step + 1 == batch.trace.shape[1]

    if mode != NEWTON:
        if mode == EM and (last or (accepted and step > 0 and gain < tolerance)):
            return False
        if accepted:
            update_experts(shape, sums, batch.lower[b], solver)
            if mode != SEED_EXPERTS:
                update_gate(shape, sums, rules.ridge, solver)
        else:  # the M-step cannot lower the likelihood, so the gate overshot
            for k in range(shape.k):
                for e in range(shape.at_gate, shape.width):
                    trial[k, e] = theta[k, e] + 0.25 * (trial[k, e] - theta[k, e])
        if mode != EM:
            copy(trial, theta)
        return mode == EM

    damping = state[DAMPING]
    if accepted:
        assemble(shape, theta, rules.free, rules.ridge, plain_int(HESSIAN), sums, solver)
        if step > 0:
            agreement = 2.0 * gain / state[EXPECTED_GAIN] - 1.0
            damping *= max(0.2, 1.0 - agreement * agreement * agreement)
    else:
        damping = max(4.0 * damping, 1e-4)
    damping, expected = newton_step(theta, rules.free, batch.lower[b], rules.upper, damping, solver)
    state[DAMPING], state[EXPECTED_GAIN] = damping, expected
    # A small damped step proves little, unless gains have sunk into rounding error.
    noise = 1e-14 * (abs(state[OBJECTIVE]) + 100.0)
    state[CONVERGED] = expected * (1.0 + 1e3 * damping) < tolerance or expected < noise
    return not (last or state[CONVERGED] or math.isnan(expected))


@kernel
def climb(
    shape: Shape,
    table: Table,
    rules: Rules,
    batch: Batch,
    chosen: np.ndarray,
    mode: int,
    tolerance: float,
    labels: np.ndarray,
    scratch: Scratch,
    sums: Sums,
    solver: Solver,
) -> None:
    """Take the chosen candidates as many steps as batch.trace has room for."""
    level = HESSIAN if mode == NEWTON else MOMENTS
    first, last, nothing = plain_int(0), table.units.shape[0], table.units[:0]
    for b in chosen:
        copy(batch.theta[b], solver.trial)
        for step in range(batch.trace.shape[1]):
            run_pass(
                shape, table, solver.trial, first, last, level, labels[b], scratch, sums, nothing
            )
            if not advance(shape, rules, batch, b, mode, step, tolerance, sums, solver):
                break
