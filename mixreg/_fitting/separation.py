"""Gates that separate the components, where the likelihood rises for ever along a steeper step."""

from dataclasses import replace

import numpy as np

from .._likelihood.buffers import MOMENTS
from .._likelihood.climbing import CONVERGED, DAMPING, LOGLIKE, NEWTON
from .engine import Engine
from .race import Optimum

MOST_LOSS = 0.05  # of llf, given up for a gentler step
_STEEP = 3.0  # no gate with smaller conditioned coefficients separates
_RIDGE_STEP = 3.0


def flat_directions(engine: Engine, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes of the gate's free parameters, and along which of them llf is flat."""
    gate = engine.rules.free[1:, engine.shape.at_gate :].ravel()
    metric = engine.derivatives(theta, MOMENTS)[2].metric
    sizes, axes = np.linalg.eigh(metric[np.ix_(gate, gate)])
    slopes = theta[1:, engine.shape.at_gate :] - theta[0, engine.shape.at_gate :]
    return axes, (sizes < 1e-3) & (sizes * (slopes.ravel() @ axes) ** 2 < 0.5)


def eased(engine: Engine, steep: Optimum, loss: float) -> Optimum:
    """Where the gate separates, the gentlest gate that costs at most `loss` in llf.

    The data say that a step lies between two rows, not where. A step as steep as the optimiser
    can make it stakes everything on one place, and gives new rows in the gap almost no density.
    """
    gates = steep.theta[:, engine.shape.at_gate :]
    centred = gates - gates.mean(axis=0)
    if loss < 1e-3 or np.abs(centred).max() < _STEEP:
        return steep
    if not flat_directions(engine, steep.theta)[1].any():
        return steep
    # Strengths come from a fixed ladder, so that the answer does not depend on how steep it began.
    rung = np.floor(np.log(2 * loss / (centred**2).sum()) / np.log(_RIDGE_STEP))
    batch, first = engine.new_batch(steep.theta[None], steep.floors), np.zeros(1, dtype=int)
    gentle = steep
    for ridge in _RIDGE_STEP ** (rung + np.arange(1, 40)):
        rules = engine.rules._replace(ridge=ridge * np.eye(engine.shape.q))
        batch.state[0, DAMPING] = 1e-3
        engine.climb(batch, first, NEWTON, 60, 1e-9, rules=rules)
        llf = batch.state[0, LOGLIKE]
        if not (batch.state[0, CONVERGED] and steep.llf - loss <= llf <= steep.llf + loss):
            break
        history = np.append(steep.history[steep.history < llf], llf)
        gentle = replace(steep, theta=batch.theta[0].copy(), llf=llf, history=history)
    return gentle
