"""The directions of the parameters along which the delta method fails, as points to try instead.

A prediction is close to linear in its linear predictors only while those are known well. Where one
has a large error, as at a rare level or beside a step, the prediction is evaluated at the ends of
that predictor's interval.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ..._fitting.engine.engine import Engine
from ..._fitting.search.concluding import Fit
from ..._likelihood.buffers import INFORMATION, LLF
from .bands import CRITICAL_VALUES
from .covariance import Uncertainty
from .profile import Profiler

_BENT = 0.5  # the error of a log or a log odds, from which its inverse is markedly curved
_VAGUE = 2.5  # and from which the likelihood is far from quadratic, so that it is consulted too
_MOST_BENDS = 30  # each costs six or more evaluations of every prediction and effect
_PROFILE_WORK = 1e8  # of a pass for each bend: larger fits are near quadratic, and are not profiled
_PROFILE_POINTS, _STIFFNESS = 4, 20.0  # the climbs towards a profile's end, and the pull in each
_NEAR = 1.08  # ends within this ratio count as the same
_ROWS = 300  # that are searched for such predictors: so many extreme ones, and so many others


class Bends(NamedTuple):
    directions: np.ndarray  # (columns of the root, bends): orthonormal
    points: np.ndarray  # (bends, CRITICAL_VALUES, 4, dim): `params` at Wald and profile ends


def _telling_rows(design: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The distinct rows of highest leverage, which hold the rare levels, and a spread of others."""
    leverages = np.linalg.norm(design @ np.linalg.inv(basis), axis=1)
    _, distinct = np.unique(leverages.round(9), return_index=True)
    return design[
        np.union1d(distinct[-_ROWS:], np.arange(0, len(design), len(design) // _ROWS + 1))
    ]


def _predictor_slopes(engine: Engine, root: np.ndarray) -> np.ndarray:
    """(predictors in rows, columns of the root), for those on a link's scale."""
    layout = engine.layout
    sample = engine.data.sample
    conditioning = engine.data.conditioning
    root = np.vstack([root, np.zeros(root.shape[1])])  # for the entries that are fixed
    slopes = [root[:0]]
    if len(linked := np.flatnonzero(~np.isnan(engine.family.link_spreads(conditioning)))):
        x = _telling_rows(sample.x, conditioning.bases.mean)
        slopes += [
            x @ root[positions] for of_k in layout.mean_positions for positions in of_k[linked]
        ]
    for stretch in layout.gate_block.stretches(conditioning.bases):
        if layout.count == 1 or not len(stretch.basis):
            continue
        z = _telling_rows(stretch.design(sample), stretch.basis)
        gates = root[layout.gate_positions[:, stretch.columns]]
        # Each component's logit against the average of the others'.
        against_others = (gates - gates.mean(axis=0)) * layout.count / (layout.count - 1)
        slopes += [z @ gate for gate in against_others[layout.count == 2 :]]
    return np.vstack(slopes)


def _least_certain(slopes: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """In turn, the direction and error of the predictor with the most error left."""
    found: list[tuple[np.ndarray, float]] = []
    while len(found) < _MOST_BENDS and slopes.size:
        errors = np.linalg.norm(slopes, axis=1)
        if not (error := errors.max()) > _BENT:
            break
        direction = slopes[errors.argmax()] / error
        slopes = slopes - np.outer(slopes @ direction, direction)
        found.append((direction, error))
    return found


class _Line:
    """Theta along one direction, by so many standard errors."""

    def __init__(self, profiler: Profiler, step: np.ndarray, information: np.ndarray) -> None:
        self.profiler = profiler
        self.engine = profiler.engine
        self.fit = profiler.fit
        self.step = np.append(step, 0.0)[self.engine.layout.free]
        self.curvature = step @ information @ step  # 1, unless the errors are a sandwich's
        self.gradient = information @ step / self.curvature  # of the distance along the line

    def theta(self, distance: float) -> np.ndarray:
        theta = self.fit.theta + distance * self.step
        return self.engine.new_batch(theta[None], self.fit.floors).theta[0]

    def cut_short(self, critical: float) -> float:
        """The Wald end, or sooner if the likelihood ratio has by then fallen to its tail area.

        That ratio gives the exact limit of a chance that was never seen to occur.
        """
        from scipy.optimize import brentq

        def excess(distance: float) -> float:
            fall = self.profiler.top - self.engine.derivatives(self.theta(distance), LLF)[0]
            fall = np.clip(np.nan_to_num(fall / self.curvature, nan=np.inf), 0, 1e100)
            return np.log1p(fall) - np.log1p(-log_ndtr(-abs(critical)))

        if excess(critical) <= 0:
            return critical
        return brentq(excess, 0.0, critical, xtol=1e-4, rtol=2e-3)

    def profile_end(self, critical: float, start: float) -> np.ndarray | None:
        """With the other parameters refitted; None unless it is well past the distance `start`."""
        theta = self.theta(start)
        place = abs(start)
        step = 0.0
        pull = _STIFFNESS * np.sign(critical) * self.gradient
        for _ in range(_PROFILE_POINTS):
            if (found := self.profiler.pulled(theta, pull, _STIFFNESS * step)) is None:
                break
            moved, fall, left = found
            root = np.sqrt(2 * fall / self.curvature)
            if root > _NEAR * abs(critical):
                break
            theta = moved
            place = place + step - left / _STIFFNESS
            if root > abs(critical) / _NEAR:
                break
            slope = max(_STIFFNESS * left / self.curvature, 1e-9)
            step = min((abs(critical) - root) * root / slope, place / 2)
        return theta if place > _NEAR * abs(start) else None


def bends_of(engine: Engine, fit: Fit, uncertainty: Uncertainty) -> Bends | None:
    """None where every predictor is known well."""
    found = _least_certain(_predictor_slopes(engine, uncertainty.root))
    if not found:
        return None
    assert uncertainty.steps is not None
    profiler = Profiler(engine, fit)
    information = engine.derivatives(fit.theta, INFORMATION)[2].information.copy()
    profiled = len(found) * engine.whole_pass_work < _PROFILE_WORK
    points = []
    for direction, error in found:
        line = _Line(profiler, uncertainty.steps @ direction, information)
        for critical in np.outer(CRITICAL_VALUES, [-1, 1]).ravel():
            distance = line.cut_short(critical) if error > _VAGUE else critical
            farther = line.profile_end(critical, distance) if profiled else None
            straight = line.theta(distance)
            for theta in straight, straight if farther is None else farther:
                points.append(engine.layout.to_parameters(theta, fit.conditioning).flat())
    directions = np.column_stack([direction for direction, _ in found])
    return Bends(directions, np.reshape(points, (len(found), len(CRITICAL_VALUES), 4, -1)))
