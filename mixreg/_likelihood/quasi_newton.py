"""L-BFGS steps, for models so wide that the information matrix costs many times the gradient.

Their first guess at it is the complete-data information, so the first step is about one of EM.
"""

import math

import numpy as np

from .._kernels.algebra import solve
from .._kernels.compiling import Kernel, call, helper, inlined
from .buffers import MOMENTS, SCORES, Memory, Workspace
from .climbing import Batch, accept, is_noise
from .steps import find_held, take_step

_REMEMBERED = 12  # steps; more hardly shorten a climb
_REFRESH, _REFRESH_PARAMETERS = 10, 20  # passes between metrics, or one for so many parameters
_JITTER, _LEAST_CURVATURE = 1e-8, 1e-2  # keep the metric regular where a direction sees no rows
_LEAST_BEND = 0.2  # of the expected; Powell's damping, which lengthens steps where llf is convex
_SHORTEST, _LONGEST = 0.1, 0.5  # of a step that failed, for the next try
_DOUBT = 10.0  # the gain that is left may be so many times that of the next step


def new_memory(dim: int) -> Memory:
    steps, changes = np.zeros((2, _REMEMBERED, dim))
    bends, weights = np.zeros((2, _REMEMBERED))
    return Memory(steps, changes, bends, weights, np.zeros(dim), np.zeros(dim), np.zeros(1))


@helper
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    value = 0.0
    for i in range(len(a)):
        value += a[i] * b[i]
    return value


@helper
def _combine(target: np.ndarray, kept: float, added: np.ndarray, times: float) -> None:
    for i in range(len(target)):
        target[i] = (kept * target[i] if kept else 0.0) + times * added[i]


@inlined
def _factor_metric(work: Workspace) -> bool:
    """Leaves its upper triangular root in solver.system."""
    system = work.solver.system
    metric = work.solver.metric
    for a in range(len(metric)):
        for b in range(a, len(metric)):
            system[a, b] = metric[a, b]
        system[a, a] += _JITTER * metric[a, a] + _LEAST_CURVATURE
    return solve(system, len(metric), 0)


@helper
def _whiten(root: np.ndarray, vector: np.ndarray) -> None:
    for a in range(len(vector)):
        value = vector[a] = vector[a] / root[a, a]
        for b in range(a + 1, len(vector)):
            vector[b] -= root[a, b] * value


@inlined
def _remember(work: Workspace, memory: Memory) -> None:
    """In the first slot: the step just taken, and the fall of the gradient along it."""
    solver = work.solver
    steps = memory.steps
    changes = memory.changes
    length = memory.length[0]
    expected = 0.0
    bend = 0.0
    for a in range(len(solver.step)):
        solver.step[a] *= not solver.held[a]
        expected += length * solver.step[a] * memory.gradient[a]
        bend += solver.step[a] * (memory.gradient[a] - solver.gradient[a])
    if not expected > 0.0:
        return
    for slot in range(len(steps) - 1, 0, -1):
        memory.bends[slot] = memory.bends[slot - 1]
        _combine(steps[slot], 0.0, steps[slot - 1], 1.0)
        _combine(changes[slot], 0.0, changes[slot - 1], 1.0)
    memory.bends[0] = max(bend, _LEAST_BEND * expected)
    seen = (expected - memory.bends[0]) / (expected - bend) if bend < memory.bends[0] else 1.0
    for a in range(len(solver.step)):
        change = (seen + (1.0 - seen) * length) * memory.gradient[a] - seen * solver.gradient[a]
        steps[0, a] = solver.step[a]
        changes[0, a] = 0.0 if solver.held[a] else change


@inlined
def _find_direction(work: Workspace, memory: Memory) -> None:
    """The two-loop recursion, from memory.gradient to solver.step."""
    step = work.solver.step
    root = work.solver.system
    bends = memory.bends
    count = 0
    _combine(step, 0.0, memory.gradient, 1.0)
    while count < len(bends) and bends[count]:
        memory.weights[count] = _dot(memory.steps[count], step) / bends[count]
        _combine(step, 1.0, memory.changes[count], -memory.weights[count])
        count += 1
    _whiten(root, step)
    if count:
        _combine(memory.spare, 0.0, memory.changes[0], 1.0)
        _whiten(root, memory.spare)
        _combine(step, 0.0, step, bends[0] / _dot(memory.spare, memory.spare))
    for a in range(len(step) - 1, -1, -1):
        step[a] = (step[a] - _dot(step[a + 1 :], root[a, a + 1 :])) / root[a, a]
    for slot in range(count - 1, -1, -1):
        weight = memory.weights[slot] - _dot(memory.changes[slot], step) / bends[slot]
        _combine(step, 1.0, memory.steps[slot], weight)
    for a in range(len(step)):
        step[a] *= not work.solver.held[a]


@Kernel
def advance(
    work: Workspace, batch: Batch, b: int, mode: int, level: int, step: int, tolerance: float
) -> int:
    """As `climbing.advance`. The first pass must have the MOMENTS."""
    solver = work.solver
    memory = work.solver.memory
    theta = batch.theta[b]
    accepted, gain = accept(work, batch, b, step)
    if accepted:
        call(work.kernels.assemble, work, level)
        if level & MOMENTS and not _factor_metric(work):
            return 0
        find_held(work, theta, batch.lower[b])
        if step:
            _remember(work, memory)
        for slot in range(0 if step else len(memory.bends)):
            memory.bends[slot] = 0.0
        for a in range(len(solver.step)):
            memory.gradient[a] = 0.0 if solver.held[a] else solver.gradient[a]
        _find_direction(work, memory)
        memory.length[0] = 1.0
    elif step:  # to the top of the parabola
        rise = _dot(solver.step, memory.gradient)
        share = 0.5 * rise / (rise - gain)
        share = min(share, _LONGEST) if share > _SHORTEST else _SHORTEST
        _combine(solver.step, 0.0, solver.step, share)
        memory.length[0] *= share
    else:
        return 0
    expected = 0.5 * _dot(solver.step, memory.gradient)
    batch.converged[b] = (accepted and _DOUBT * expected < tolerance) or is_noise(
        abs(expected), batch.objective[b]
    )
    if batch.converged[b] or step + 1 == batch.trace.shape[1] or math.isnan(expected):
        return 0
    take_step(work, theta, batch.lower[b])
    for k in range(theta.shape[0]):
        for e in range(theta.shape[1]):
            if solver.free[k, e] >= 0:
                solver.step[solver.free[k, e]] = work.theta[k, e] - theta[k, e]
    period = max(_REFRESH, len(solver.step) // _REFRESH_PARAMETERS)
    return SCORES if (step + 1) % period else SCORES | MOMENTS
