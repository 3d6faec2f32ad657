"""Steps uphill that serve every family: Newton's on the gate, and a damped one on everything."""

import math

import numpy as np

from .._kernels.algebra import JITTER, solve
from .._kernels.compiling import Kernel, inlined
from .buffers import Workspace
from .derivatives import start_metric

_LEAST_CURVATURE = 1e-6  # bounds the step along a direction that no row sees
_LEAST_DAMPING, _MOST_DAMPING = 1e-5, 1e12  # once a system has failed; and where to give up
_DAMPING_RISE = 3.0
_HELD = 1e200  # a curvature under which a parameter stays where it is


@Kernel
def update_gate(work: Workspace) -> None:
    """One Newton step of the multinomial regression on the posteriors, applied to work.theta."""
    shape = work.shape
    system = work.solver.system
    free = work.solver.free
    size = (shape.count - 1) * shape.q
    start_metric(work)
    for i in range(size):
        for j in range(size):
            system[i, j] = work.solver.metric[shape.first_gate + i, shape.first_gate + j]
    for k in range(shape.k):
        for e in range(shape.experts, shape.width):
            i = free[k, e] - shape.first_gate
            if i >= 0:
                system[i, size] = work.sums.gradient[k, e]
                system[i, i] += JITTER * system[i, i] + _LEAST_CURVATURE
    if solve(system, size, 1):
        for k in range(shape.k):
            for e in range(shape.experts, shape.width):
                i = free[k, e] - shape.first_gate
                if i >= 0:
                    work.theta[k, e] += system[i, size]


@inlined
def find_held(work: Workspace, theta: np.ndarray, lower: np.ndarray) -> None:
    """Mark in solver.held the parameters that the gradient presses against a bound."""
    solver = work.solver
    gradient = work.solver.gradient
    for k in range(theta.shape[0]):
        for e in range(theta.shape[1]):
            i = solver.free[k, e]
            if i >= 0:
                down = theta[k, e] <= lower[k, e] and gradient[i] <= 0.0
                solver.held[i] = down or (theta[k, e] >= solver.upper[e] and gradient[i] >= 0.0)


@inlined
def take_step(work: Workspace, theta: np.ndarray, lower: np.ndarray) -> None:
    """Put theta plus solver.step in work.theta, within the bounds."""
    solver = work.solver
    for k in range(theta.shape[0]):
        for e in range(theta.shape[1]):
            value = theta[k, e]
            i = solver.free[k, e]
            if i >= 0:
                value = min(max(value + solver.step[i], lower[k, e]), solver.upper[e])
            work.theta[k, e] = value


@inlined
def newton_step(
    work: Workspace, theta: np.ndarray, lower: np.ndarray, damping: float, reach: float
) -> tuple[float, float]:
    """Put a damped Newton step from theta in work.theta. Returns the damping and expected gain.

    Damping adds a multiple of the complete-data information, so a heavily damped step points the
    way EM does, whatever the scales of the components. No parameter moves much past `reach`.
    """
    solver = work.solver
    gradient = solver.gradient
    held = solver.held
    step = solver.step
    dim = solver.gradient.size
    system = solver.system
    information = solver.information
    metric = solver.metric
    find_held(work, theta, lower)
    while True:
        for a in range(dim):
            for b in range(a, dim):
                system[a, b] = information[a, b] + damping * metric[a, b]
            system[a, a] += JITTER * (metric[a, a] + 0.01) + _LEAST_CURVATURE * damping
            system[a, a] += abs(gradient[a]) / reach
            system[a, dim] = gradient[a]
            if held[a]:
                system[a, a] = _HELD
        if solve(system, dim, 1):
            break
        if not damping < _MOST_DAMPING:
            return damping, math.nan
        damping = max(_DAMPING_RISE * damping, _LEAST_DAMPING)
    gain = 0.0
    for a in range(dim):
        step[a] = system[a, dim]
        curved = 0.5 * metric[a, a] * step[a]
        for b in range(a):
            curved += metric[a, b] * step[b]
        gain += step[a] * (0.5 * gradient[a] + damping * curved)
    take_step(work, theta, lower)
    return damping, gain
