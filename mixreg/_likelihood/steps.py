"""Steps uphill: the M-step, a Newton step on the gate, and a damped Newton step on everything."""

import math

import numpy as np

from .algebra import solve, symmetric
from .buffers import ROWS, Solver, Sums
from .compiling import helper, kernel, plain_int
from .derivatives import add_gate_information
from .layout import Shape

_JITTER = 1e-11  # keeps systems solvable where a component or a gate direction sees no rows


@helper
def _set_covariance(
    shape: Shape, products: np.ndarray, rows: float, lower: np.ndarray, theta: np.ndarray
) -> None:
    """The best shear and scales within the floors, given products of residuals."""
    p = shape.p
    trace = 0.0
    for j in range(p):
        trace += products[j, j] / p
    for j in range(p):
        squares = trace if shape.spherical else products[j, j]
        mine = shape.at_shear + j * (j - 1) // 2
        if shape.full:
            # Gram-Schmidt against the earlier independent terms; their squares fill the diagonal.
            for earlier in range(j):
                theta[mine + earlier] = 0.0
            for earlier in range(j):
                theirs = shape.at_shear + earlier * (earlier - 1) // 2
                overlap = products[j, earlier]
                for c in range(earlier):
                    overlap += theta[theirs + c] * products[j, c]
                slope = overlap / (products[earlier, earlier] + 1e-300)
                squares -= slope * overlap
                theta[mine + earlier] -= slope
                for c in range(earlier):
                    theta[mine + c] -= slope * theta[theirs + c]
            products[j, j] = max(squares, _JITTER * products[j, j])
        log_scale = 0.5 * math.log(max(squares, 1e-300) / rows)
        theta[shape.at_scale + j] = max(log_scale, lower[shape.at_scale + j])


@kernel
def update_experts(shape: Shape, sums: Sums, lower: np.ndarray, solver: Solver) -> None:
    """Weighted least squares for each component, applied to solver.trial."""
    d, p, system, pooled, theta = shape.d, shape.p, solver.system, solver.pooled, solver.trial
    all_rows = 0.0
    for k in range(shape.k):
        moments = sums.moments[k]
        size = 0.0
        for a in range(d):
            size += moments[a, a]
        for a in range(d):
            for b in range(a, d + p):
                system[a, b] = moments[b, a]
            system[a, a] += _JITTER * (moments[a, a] + 1e-6 * size) + 1e-300
        solved = solve(system, d, p)
        for j in range(p):
            for a in range(d * solved):
                theta[k, j * d + a] += system[a, d + j]
            for other in range(p):
                value = symmetric(moments, d + j, d + other)
                for a in range(d * solved):
                    value -= system[a, d + j] * moments[d + other, a]
                pooled[k, j, other] = value
                pooled[shape.k, j, other] = value + (pooled[shape.k, j, other] if k else 0.0)
        all_rows += sums.counts[k, ROWS]
    for k in range(shape.k):
        rows = all_rows if shape.tied else sums.counts[k, ROWS]
        if shape.tied and k:
            for e in range(shape.at_shear, shape.at_slope):
                theta[k, e] = theta[0, e]
        elif rows > 1e-8:
            _set_covariance(shape, pooled[shape.k if shape.tied else k], rows, lower[k], theta[k])


@kernel
def update_gate(shape: Shape, sums: Sums, ridge: np.ndarray, solver: Solver) -> None:
    """One Newton step of the multinomial regression on the posteriors, applied to solver.trial."""
    q, system = shape.q, solver.system
    size = (shape.k - 1) * q
    for i in range(size):
        for j in range(size):
            system[i, j] = 0.0
        system[i, size] = sums.gradient[1 + i // q, shape.at_gate + i % q]
    add_gate_information(shape, sums.gate_products, ridge, plain_int(0), system)
    for i in range(size):
        system[i, i] += _JITTER * system[i, i] + 1e-6
    if solve(system, size, plain_int(1)):
        for i in range(size):
            solver.trial[1 + i // q, shape.at_gate + i % q] += system[i, size]


@helper
def newton_step(
    theta: np.ndarray,
    free: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    damping: float,
    solver: Solver,
) -> tuple[float, float]:
    """Put a damped Newton step from theta in solver.trial. Returns the damping and expected gain.

    Damping adds a multiple of the complete-data information, so a heavily damped step points the
    way EM does, whatever the scales of the components.
    """
    gradient, held = solver.vectors[0], solver.vectors[1]
    system, information, metric = solver.system, solver.information, solver.metric
    dim = gradient.shape[0]
    for k in range(theta.shape[0]):
        for e in range(theta.shape[1]):
            i = free[k, e]
            if i >= 0:
                pushed_down = theta[k, e] <= lower[k, e] and gradient[i] <= 0.0
                held[i] = pushed_down or (theta[k, e] >= upper[k, e] and gradient[i] >= 0.0)
    while True:
        for i in range(dim):
            for j in range(i, dim):
                system[i, j] = information[i, j] + damping * metric[i, j]
            system[i, i] += _JITTER * (metric[i, i] + 0.01) + 1e-6 * damping
            system[i, dim] = gradient[i]
            if held[i]:
                system[i, i] = 1e200
        if solve(system, dim, plain_int(1)):
            break
        if not damping < 1e12:
            return damping, math.nan
        damping = max(3.0 * damping, 1e-5)
    gain = 0.0
    for i in range(dim):
        solver.vectors[2, i] = system[i, dim]
    step = solver.vectors[2]
    for i in range(dim):
        curved = 0.0
        for j in range(i):
            curved += metric[i, j] * step[j]
        gain += step[i] * (0.5 * gradient[i] + damping * (curved + 0.5 * metric[i, i] * step[i]))
    for k in range(theta.shape[0]):
        for e in range(theta.shape[1]):
            value = theta[k, e]
            if free[k, e] >= 0:
                value = min(max(value + step[free[k, e]], lower[k, e]), upper[k, e])
            solver.trial[k, e] = value
    return damping, gain
