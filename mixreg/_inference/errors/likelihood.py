"""The log-likelihood's derivatives in `params`, from those in the engine's free parameters."""

import numpy as np

from ..._fitting.engine.engine import Optimiser
from ..._likelihood.buffers import HESSIAN, NO_PENALTY

_STEP = 1e-5  # of a central difference, in the engine's units


def natural_derivatives(engine: Optimiser, theta: np.ndarray, level: int) -> np.ndarray:
    """The gradient, or at the level HESSIAN the Hessian, without any penalty."""
    layout = engine.layout
    conditioning = engine.source.conditioning
    with engine.changed(penalty=NO_PENALTY):
        solver = engine.derivatives(theta, level)[2]
    inverse = np.linalg.inv(layout.jacobian(theta, conditioning))
    score = inverse.T @ solver.gradient
    if level != HESSIAN:
        return score
    # Away from a maximum the change of parameters bends too, though not for the means and the gate.
    curvature = np.zeros_like(inverse)
    for position in layout.positions(slice(layout.means.stop, layout.gate.start)):
        step = _STEP * (layout.free == position)
        above, below = (layout.jacobian(theta + side * step, conditioning) for side in (1, -1))
        curvature[position] = score @ (above - below) / (2 * _STEP)
    hessian = -inverse.T @ (solver.information + curvature) @ inverse
    return (hessian + hessian.T) / 2
