"""Gates that separate the components, where the likelihood rises for ever along a steeper step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._likelihood.compiled.buffers import LLF, MOMENTS
from ..._likelihood.compiled.climbing import NEWTON
from ..._likelihood.compiled.penalties import terms_of
from ..._likelihood.model.penalty import Quadratic
from .candidates import Optimum
from .engine import Engine

MOST_LOSS = 0.05  # of llf, given up for a gentler step
_STEEP = 3.0  # no gate with smaller conditioned coefficients separates
_RIDGE_STEP = 3.0
_FINE_RIDGE_STEP = 1.5
_PLAUSIBLE_LOSS = 1.5  # of llf; the first rung past it costs about the 1.92 of a test at 5%
_FAR_GENTLER = 0.72


def flat_directions(engine: Engine, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes of the gate's free parameters, and along which of them llf is flat."""
    gate = engine.layout.positions(engine.layout.gate)
    metric = engine.derivatives(theta, MOMENTS)[2].metric
    sizes, axes = np.linalg.eigh(metric[np.ix_(gate, gate)])
    slopes = engine.layout.flatten(engine.layout.referenced(theta))[gate]
    return axes, (sizes < 1e-3) & (sizes * (slopes @ axes) ** 2 < 0.5)


def _centred(engine: Engine, theta: np.ndarray) -> np.ndarray:
    gates = engine.layout.logit_rows(theta)
    return gates - gates.mean(axis=0)


def ridge_smoothed(engine: Engine, steep: Optimum, loss: float) -> Optimum:
    """Where the gate separates, the gentlest gate that costs at most `loss` in llf.

    The data say that a step lies between two rows, not where. A step as steep as the optimiser
    can make it stakes everything on one place, and gives new rows in the gap almost no density.
    """
    if loss < 1e-3 or np.abs(_centred(engine, steep.theta)).max(initial=0) < _STEEP:
        return steep
    if not flat_directions(engine, steep.theta)[1].any():
        return steep
    gentle = steep
    for theta, llf in _ridge_path(engine, steep.theta, steep.floors, loss):
        if abs(llf - steep.llf) > loss:
            break
        history = np.append(steep.history[:-1][steep.history[:-1] < llf], llf)
        gentle = replace(steep, theta=theta, llf=llf, history=history)
    return gentle


def _ridge_path(
    engine: Engine, theta: np.ndarray, floors: np.ndarray, loss: float, factor: float = _RIDGE_STEP
) -> Iterator[tuple[np.ndarray, float]]:
    """Theta and llf under ever stronger ridges on the gate, from one that costs about `loss`."""
    # Strengths come from a fixed grid, so that the answer does not depend on how steep it began.
    rung = np.floor(np.log(2 * loss / (_centred(engine, theta) ** 2).sum()) / np.log(factor))
    batch, first = engine.new_batch(theta[None], floors), np.zeros(1, dtype=int)
    for ridge in factor ** (rung + np.arange(1, 60)):
        batch.damping[0] = 1e-3
        gentler = Quadratic(engine.layout.gate.start, ridge * np.eye(engine.layout.q), True)
        with engine.changed(penalty=terms_of([gentler])):
            engine.climb(batch, first, NEWTON, 60, 1e-9)
        if not batch.converged[0]:
            return
        yield batch.theta[0].copy(), batch.llf[0]


def gentlest_plausible(engine: Engine, theta: np.ndarray, floors: np.ndarray) -> np.ndarray | None:
    """Theta with the gentlest gate that a likelihood ratio test at 5% would hardly reject.

    None unless the gate is steep and that one far gentler: then the likelihood is too far from
    quadratic for the delta method.
    """

    def steepness(theta: np.ndarray) -> float:
        return float(np.linalg.norm(_centred(engine, theta)))

    if steepness(theta) < _STEEP or engine.layout.specification.penalty:
        return None
    top, gentle = engine.sums(theta, LLF).llf[0], theta
    for gentle, llf in _ridge_path(engine, theta, floors, MOST_LOSS, _FINE_RIDGE_STEP):
        if llf < top - _PLAUSIBLE_LOSS or steepness(gentle) < 1:
            break
    return gentle if steepness(gentle) < _FAR_GENTLER * steepness(theta) else None
