"""Derivatives carried from the engine's free parameters to those that the user sees."""

import numpy as np

from .._fitting.conditioning import Conditioning
from .._fitting.engine import Engine
from .._likelihood.buffers import HESSIAN
from .._likelihood.layout import free_index
from .._likelihood.parameters import covariance_entries

_IMAGINARY_STEP = 1e-30
_STEP = 1e-5


def _spread_layout(conditioning: Conditioning, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Covariances, variance slopes and df: each one's direction in a row of theta, and position.

    Tied parameters have the same position in every component.
    """
    shape, free = conditioning.structure.shape(k), free_index(conditioning.structure, k)
    own = np.unique(free[0, shape.at_shear : shape.at_gate])
    directions = free[0] == own[own >= 0, None]
    return directions.astype(float), free[:, directions.argmax(axis=1)]


def _spread_jacobians(conditioning: Conditioning, theta: np.ndarray) -> np.ndarray:
    """(k, reported, free) for each component's spread, by complex steps: exact to rounding."""
    structure, shape = conditioning.structure, conditioning.structure.shape(len(theta))
    directions = _spread_layout(conditioning, shape.k)[0]
    stepped = (theta[:, None] + 1j * _IMAGINARY_STEP * directions).reshape(-1, shape.width)
    covariances, slopes = conditioning.spreads(stepped)
    df = np.exp(stepped[:, shape.at_df : shape.at_df + structure.estimates_df])
    reported = np.hstack([covariances[:, *covariance_entries(structure)], slopes, df])
    return reported.imag.reshape(shape.k, len(directions), -1).swapaxes(1, 2) / _IMAGINARY_STEP


def jacobian(conditioning: Conditioning, theta: np.ndarray) -> np.ndarray:
    """The derivatives of `params` (rows) in the free parameters (columns)."""
    structure, k, bases = conditioning.structure, len(theta), conditioning.bases
    matrix, first = np.zeros((structure.dim(k),) * 2), 0
    mean = np.kron(conditioning.spread.T, np.linalg.inv(bases.mean))
    for block in [mean] * k + [np.linalg.inv(bases.gate)] * (k - 1):
        matrix[first : first + len(block), first : first + len(block)] = block
        first += len(block)
    places = _spread_layout(conditioning, k)[1]
    for place, block in zip(places, _spread_jacobians(conditioning, theta), strict=True):
        matrix[np.ix_(place, place)] = block
    return matrix


def natural_derivatives(engine: Engine, theta: np.ndarray, level: int) -> np.ndarray:
    """The gradient or the Hessian of the plain log-likelihood in `params`."""
    conditioning = engine.problem.conditioning
    engine.rules = engine.rules._replace(ridge=np.zeros((0, 0)))
    solver = engine.derivatives(theta, level)[2]
    inverse = np.linalg.inv(jacobian(conditioning, theta))
    score = inverse.T @ solver.vectors[0]
    if level != HESSIAN:
        return score
    # Away from a maximum, the curvature of the change of parameters counts too.
    curvature = np.zeros_like(inverse)
    directions, places = _spread_layout(conditioning, len(theta))
    for column, direction in enumerate(directions):
        above, below = (
            _spread_jacobians(conditioning, theta + step * direction) for step in (_STEP, -_STEP)
        )
        bends = (above - below) / (2 * _STEP)
        counted = np.zeros(len(score), dtype=bool)
        for place, bend in zip(places, bends, strict=True):
            curvature[place, place[column]] += (score[place] * ~counted[place]) @ bend
            counted[place] = True
    hessian = -inverse.T @ (solver.information + curvature) @ inverse
    return (hessian + hessian.T) / 2
