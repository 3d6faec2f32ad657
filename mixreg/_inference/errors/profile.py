"""Profile-likelihood intervals.

A quadratic pull on one parameter moves the fit along that parameter's profile: wherever the climb
ends is a point of the profile, and the pull that is left there is the profile's slope.
"""

from typing import NamedTuple

import numpy as np

from ..._fitting.engine.degeneracy import DegeneracyRule
from ..._fitting.engine.engine import Engine
from ..._fitting.search.fit import Fit
from ..._likelihood.compiled.buffers import LLF
from ..._likelihood.compiled.climbing import NEWTON
from ..._likelihood.compiled.penalties import Pulls, terms_of
from ..._likelihood.model.blocks import Label

_SOFT, _STIFF = 4.0, 40.0  # a pull over the step that it asks for: to find the fall, and to pin it
_GROWTH, _FARTHEST = 6.0, 30.0  # of the steps outwards; and of the first, past which none goes
_FIRST_SHARE = 0.3  # of the size of the entries of theta, as a first step where there is no error
_CLOSE = 0.05  # in the root of twice the fall, from which Newton's correction finishes an end
_MOST_POINTS, _CLIMB_STEPS, _TOLERANCE = 25, 60, 1e-3
_LINEAR = ("mean", "shared", "gate", "variance")  # parameters that are linear in theta


class _Point(NamedTuple):
    theta: np.ndarray
    distance: float  # from the estimate
    fall: float  # of the objective
    slope: float


class Profiler:
    """The profiles of one fit, each followed outwards from it through sound fits."""

    def __init__(self, engine: Engine, fit: Fit) -> None:
        self.engine, self.fit, self.rule = engine, fit, DegeneracyRule(engine.data)
        self.top = max(engine.derivatives(own, LLF)[0] for own in (fit.theta, fit.steepest))
        self._jacobian = engine.layout.jacobian(fit.theta, fit.conditioning)

    def _linearised(
        self, theta: np.ndarray, position: int, label: Label
    ) -> tuple[float, np.ndarray]:
        """The parameter on a scale that is nearly linear in theta, and its gradient."""
        layout, fit = self.engine.layout, self.fit
        if label.kind in _LINEAR:
            slopes = self._jacobian[position]
            return fit.parameters.flat()[position] + slopes @ layout.flatten(
                theta - fit.theta
            ), slopes
        value = layout.to_parameters(theta, fit.conditioning).flat()[position]
        slopes = layout.jacobian(theta, fit.conditioning)[position]
        if not label.positive:
            return value, slopes
        if label.kind == "random":  # which may be zero
            return np.sqrt(value), slopes / (2 * np.sqrt(value) + 1e-300)
        return np.log(value), slopes / value

    def _pulled(
        self, start: np.ndarray, pull: np.ndarray, gap: float
    ) -> tuple[np.ndarray, float] | None:
        """Theta and its objective, where `pull` has drawn it over `gap`; None if unsound."""
        engine, layout, first = self.engine, self.engine.layout, np.zeros(1, dtype=int)
        pulls = Pulls.over(layout, start, pull[None], np.array([gap]))
        batch = engine.new_batch(start[None], self.fit.floors)
        batch.damping[0] = 1e-3
        with engine.changed(penalty=terms_of(engine.quadratics, pulls)):
            engine.climb(batch, first, NEWTON, _CLIMB_STEPS, _TOLERANCE)
        rows = batch.rows[0] if not self.rule.has_spikes else batch.support[0]
        thinned = (rows < self.rule.fewest) & (self.fit.support >= self.rule.fewest)
        if not np.isfinite(batch.objective[0]) or (thinned.any() and layout.k > 1):
            return None
        left = pull @ layout.flatten(batch.theta[0]) - pulls.targets[0]
        return batch.theta[0], batch.objective[0] + left**2 / 2

    def _is_a_step(self, inside: _Point, aim: float, at: float, z: float) -> bool:
        """Whether the same boundaries, with a gate so much steeper, are well within the interval.

        A climb that far would let a boundary slip past a row, and a step cannot move back.
        `at` is the parameter's estimate, with the sign of the way outwards.
        """
        gate, origin = self.engine.layout.gate, self.fit.theta
        for centre, offset in ((0.0 * origin, at), (origin, 0.0)):
            if inside.distance + offset > 0:
                theta, factor = inside.theta.copy(), (aim + offset) / (inside.distance + offset)
                theta[:, gate] = (centre + factor * (theta - centre))[:, gate]
                if self.top - self.engine.derivatives(theta, LLF)[0] < z * z / 4:
                    return True
        return False

    def _reach(self, position: int, label: Label, sign: int, z: float, first: float) -> float:
        """How far the parameter goes before the root of twice the fall is z."""
        estimate = self._linearised(self.fit.theta, position, label)[0]
        inside = last = _Point(self.fit.theta, 0.0, 0.0, 0.0)
        limit, aim, stiffness = np.inf, first, _SOFT / first
        for _ in range(_MOST_POINTS):
            if label.kind == "gate" and limit == np.inf:
                far = max(aim, _FARTHEST * first)
                if self._is_a_step(inside, far, sign * estimate, z):
                    return np.inf
            start = last if abs(last.distance - aim) < abs(inside.distance - aim) else inside
            slopes = self._linearised(start.theta, position, label)[1]
            found = self._pulled(
                start.theta, sign * stiffness * slopes, stiffness * (aim - start.distance)
            )
            if found is None:
                if aim - inside.distance < first / _FARTHEST:
                    return np.inf  # the sound fits end before the likelihood has fallen
                aim = (aim + inside.distance) / 2
                stiffness = max(stiffness, _SOFT / (aim - inside.distance))
                continue
            distance = sign * (self._linearised(found[0], position, label)[0] - estimate)
            left = stiffness * (
                aim - start.distance
            ) - sign * stiffness * slopes @ self.engine.layout.flatten(found[0] - start.theta)
            last = _Point(found[0], distance, max(self.top - found[1], 0.0), stiffness * left)
            root = np.sqrt(2 * last.fall)
            newton = distance + (z - root) * root / last.slope if last.slope > 0 else np.inf
            if abs(root - z) < _CLOSE and np.isfinite(newton):
                return newton
            if root > z:
                limit = min(limit, distance)
            elif distance <= inside.distance + 1e-6 * first and limit == np.inf:
                return distance if self._at_a_floor(found[0], position) else np.inf
            elif distance > inside.distance:
                inside = last
            if limit - inside.distance < 1e-3 * inside.distance:  # the profile jumps there
                return limit
            if limit < np.inf:
                within = inside.distance < newton < limit
                aim = newton if within else (inside.distance + limit) / 2
                stiffness = _STIFF / (limit - inside.distance)
            elif distance > _FARTHEST * first and newton > _GROWTH * distance:
                return np.inf
            else:
                aim = _GROWTH * max(distance, first / _GROWTH)
                aim, stiffness = (
                    (newton, _STIFF / (newton - distance))
                    if distance < newton < aim and root > z / 2
                    else (aim, _SOFT / (aim - distance))
                )
        return limit

    def _at_a_floor(self, theta: np.ndarray, position: int) -> bool:
        """The bounds of other parameters only stand for infinity."""
        scales = self.engine.layout.scales
        own = self.engine.layout.free[:, scales] == position
        return bool((theta[:, scales] <= self.fit.floors + 1e-9)[own].any())

    def ends(self, position: int, label: Label, error: float, z: float) -> np.ndarray:
        """The interval of one parameter. `error` is its standard error, or NaN."""
        value, slopes = self._linearised(self.fit.theta, position, label)
        size = np.linalg.norm(slopes)
        first = z * error * size / np.linalg.norm(self._jacobian[position])
        if not first > 0:
            entries = self.engine.layout.flatten(self.fit.theta)[np.abs(slopes) > 1e-9 * size]
            first = size * max(_FIRST_SHARE * np.abs(entries).max(initial=0.0), 1.0)
        if not first > 0:
            return np.array([0.0 if label.positive else -np.inf, np.inf])
        with np.errstate(all="ignore"):
            ends = np.array(
                [value + s * self._reach(position, label, s, z, first) for s in (-1, 1)]
            )
            if not label.positive:
                return ends
            return np.maximum(ends, 0.0) ** 2 if label.kind == "random" else np.exp(ends)
