"""The optimiser's loop, for a batch of candidates.

`advance` sees only the sums of a pass, so the same optimiser serves `climb`, which loops in
compiled code, and a caller that gathers each pass from threads or from other machines.
"""

import math

from .._kernels.algebra import copy
from .._kernels.compiling import Kernel, call, call_for_float, call_for_int, inlined
from .._kernels.records import Cube, Matrix, Record, Vector
from .buffers import MOMENTS, SCORES, Workspace
from .steps import newton_step

# Modes: an M-step taken on trust, without and with the gate; safeguarded EM; damped Newton; L-BFGS.
SEED_EXPERTS, SEED, EM, NEWTON, QUASI_NEWTON = range(5)

BACKTRACK = 0.25  # of an EM step that overshot
_SCORING_REACH = 2.0  # conditioned units; a scoring step from far off is wild
_SCORING_DAMPING = 1e-3
_FASTEST_EASING = 0.2  # of the damping, after a step that gained what was expected
_REJECTION_RISE, _REJECTION_DAMPING = 4.0, 1e-4  # the factor, and the least, after a failed step
_DAMPING_DOUBT = 1e3  # a small damped step proves little
_LONG_CLIMB = 2  # steps; after fewer, the caller reads from the last pass whether it has converged
_ROUNDING = 1e-14  # of the objective: gains below it are noise


class Batch(Record):
    """Candidates, along the first axis of each array."""

    theta: Cube
    lower: Cube  # bounds on theta; variance floors differ from one candidate to the next
    objective: Vector
    llf: Vector
    damping: Vector
    converged: Vector
    expected_gain: Vector
    rows: Matrix  # expected rows of each component
    support: Matrix  # expected distinct rows
    shares: Matrix  # of the units
    trace: Matrix  # llf after each step, NaN where none was taken


@inlined
def _closed_form_step(work: Workspace, batch: Batch, b: int, mode: int) -> None:
    call(work.kernels.m_step, work)
    for k in range(work.shape.k):
        for e in range(work.shape.experts):
            if work.solver.free[k, e] >= 0:
                work.theta[k, e] = max(work.theta[k, e], batch.lower[b, k, e])
    if mode != SEED_EXPERTS:
        call(work.kernels.update_gate, work)


@inlined
def accept(work: Workspace, batch: Batch, b: int, step: int) -> tuple[bool, float]:
    """Whether work.theta is no lower than candidate b, which then moves there; and the gain."""
    shape = work.shape
    sums = work.sums
    value = call_for_float(work.kernels.objective, work)
    gain = value - batch.objective[b]
    accepted = math.isfinite(value) and (step == 0 or gain >= 0.0)
    if accepted:
        copy(work.theta, batch.theta[b])
        batch.objective[b] = value
        batch.trace[b, step] = batch.llf[b] = sums.llf[0]
        units = 0.0
        for k in range(shape.count):
            units += sums.units[k]
        for k in range(shape.k):
            batch.rows[b, k] = sums.rows[k]
            batch.support[b, k] = sums.support[k]
            batch.shares[b, k] = sums.units[k] / units
    elif step == 0:
        batch.objective[b] = batch.llf[b] = -math.inf
    return accepted, gain


@inlined
def is_noise(gain: float, objective: float) -> bool:
    return gain < _ROUNDING * (abs(objective) + 100.0)


@Kernel
def advance(
    work: Workspace, batch: Batch, b: int, mode: int, level: int, step: int, tolerance: float
) -> int:
    """Judge work.theta by its sums, then propose the next.

    Returns the level of the pass that it needs, or 0 once candidate b is done.
    """
    shape = work.shape
    sums = work.sums
    theta = batch.theta[b]
    trial = work.theta
    accepted, gain = accept(work, batch, b, step)
    if not accepted and step == 0:
        return 0
    last = step + 1 == batch.trace.shape[1]
    damping = batch.damping[b]
    reach = math.inf
    # No step follows the last pass, so that of a long climb can be a short one.
    wanted = SCORES if step + 2 == batch.trace.shape[1] and step >= _LONG_CLIMB else level

    if mode == NEWTON:
        if not accepted:
            damping = max(_REJECTION_RISE * damping, _REJECTION_DAMPING)
        elif step > 0:
            agreement = 2.0 * gain / batch.expected_gain[b] - 1.0
            damping *= max(_FASTEST_EASING, 1.0 - agreement * agreement * agreement)
        if level == SCORES:
            batch.damping[b] = damping
            return 0
    elif mode == EM and (last or (accepted and step > 0 and gain < tolerance)):
        return 0
    elif not accepted:  # a closed-form M-step cannot lower the likelihood, so it is kept
        for k in range(shape.k):
            for e in range(shape.experts if level == MOMENTS else 0, shape.width):
                trial[k, e] = theta[k, e] + BACKTRACK * (trial[k, e] - theta[k, e])
        return wanted
    elif level != MOMENTS:  # the family has no closed form, so the M-step is one of Fisher scoring
        damping = _SCORING_DAMPING
        reach = _SCORING_REACH * work.table.unit
        for k in range(shape.k if mode == SEED_EXPERTS else 0):
            for e in range(shape.experts, shape.width):
                sums.gradient[k, e] = 0.0

    expected = 0.0
    if level == MOMENTS:
        _closed_form_step(work, batch, b, mode)
    else:
        if accepted:
            call(work.kernels.assemble, work, level)
        damping, expected = newton_step(work, theta, batch.lower[b], damping, reach)
    if mode < EM:
        copy(trial, theta)
    if mode != NEWTON:
        return wanted if mode == EM else 0
    batch.damping[b] = damping
    batch.expected_gain[b] = expected
    small = expected * (1.0 + _DAMPING_DOUBT * damping) < tolerance
    batch.converged[b] = small or is_noise(expected, batch.objective[b])
    return 0 if last or batch.converged[b] or math.isnan(expected) else wanted


@Kernel
def climb(
    work: Workspace, batch: Batch, stepper: int, mode: int, level: int, tolerance: float
) -> None:
    """Take the candidates work.chosen as many steps as batch.trace has room for.

    `stepper` is the address of an `advance`.
    """
    for position in range(len(work.chosen)):
        b = work.chosen[position]
        wanted = level
        copy(batch.theta[b], work.theta)
        for step in range(batch.trace.shape[1]):
            call(work.kernels.run_pass, work, 0, work.table.units.shape[0], wanted, b)
            wanted = call_for_int(stepper, work, batch, b, mode, wanted, step, tolerance)
            if not wanted:
                break
