"""Profile-likelihood intervals.

A quadratic pull on one parameter moves the fit along that parameter's profile: wherever the climb
ends is a point of the profile, and the pull that is left there is the profile's slope.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._fitting.engine.degeneracy import DegeneracyRule
from ..._fitting.engine.engine import Engine
from ..._fitting.search.concluding import Fit, mode_beside
from ..._fitting.search.regularity import curvature_at
from ..._likelihood.buffers import LLF
from ..._likelihood.climbing import NEWTON
from ..._model.blocks import Label
from ..._penalties.kernel import Restraints, terms_of

_SOFT, _STIFF = 4.0, 40.0  # a pull over the step that it asks for: to find the fall, and to pin it
_GROWTH, _FARTHEST = 6.0, 30.0  # of the steps outwards; and of the first, past which none goes
_FIRST_SHARE = 0.3  # of the size of the entries of theta, as a first step where there is no error
_CLOSE = 0.05  # in the root of twice the fall, from which Newton's correction finishes an end
_MOST_POINTS = 25
_CLIMB_STEPS = 60
_TOLERANCE = 1e-3
_LOGITS = "gate", "transition"
_LINEAR = ("mean", "shared", "variance", *_LOGITS)  # parameters that are linear in theta


class _Point(NamedTuple):
    """On a profile."""

    theta: np.ndarray
    place: float  # the parameter, with the sign that makes it grow outwards
    fall: float = 0.0  # of the objective
    slope: float = 0.0

    @property
    def root(self) -> float:
        """Of twice the fall, which is linear in the parameter where the profile is quadratic."""
        return float(np.sqrt(2 * self.fall))

    def aim_for(self, z: float) -> float:
        """By Newton's method, the place at which the root is z."""
        return self.place + (z - self.root) * self.root / self.slope if self.slope > 0 else np.inf


class Profiler:
    """The profiles of one fit, each followed outwards from it through sound fits."""

    def __init__(self, engine: Engine, fit: Fit) -> None:
        self.engine = engine
        self.fit = fit
        self.rule = DegeneracyRule(engine.data)
        self.top = engine.derivatives(fit.theta, LLF)[0]
        self._jacobian = engine.layout.jacobian(fit.theta, fit.conditioning)

    @cached_property
    def _mode(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Theta under the weak prior, and a root of its covariance in the engine's units.

        Where a parameter has run off, the likelihood is too flat to show the way back. The mode
        lies on that way.
        """
        if self.fit.parameters.prior or (mode := mode_beside(self.engine, self.fit)) is None:
            return None
        engine = self.engine.with_prior(mode.parameters.prior)
        return mode.theta, curvature_at(engine, mode.theta, mode.floors, mode.held).steps

    @cached_property
    def _flat_axes(self) -> np.ndarray:
        return curvature_at(self.engine, self.fit.theta, self.fit.floors, self.fit.held).flat_axes

    def without_steps(self, theta: np.ndarray) -> np.ndarray:
        """Less its part along the directions in which the fit runs off."""
        layout, axes = self.engine.layout, self._flat_axes
        return theta - np.append(axes @ (axes.T @ layout.flatten(theta)), 0.0)[layout.free]

    def linearised(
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

    def pulled(
        self, start: np.ndarray, pull: np.ndarray, gap: float
    ) -> tuple[np.ndarray, float, float] | None:
        """Theta, the fall and the gap left, once `pull` has drawn over `gap`; None if unsound."""
        engine, layout = self.engine, self.engine.layout
        pulls = Restraints.over(layout, start, pull[None], np.array([gap]))
        batch = engine.new_batch(start[None], self.fit.floors)
        batch.damping[0] = 1e-3
        with engine.changed(penalty=terms_of(engine.quadratics, pulls)):
            engine.climb(batch, np.zeros(1, dtype=int), NEWTON, _CLIMB_STEPS, _TOLERANCE)
        rows = batch.support[0] if self.rule.has_spikes else batch.rows[0]
        thinned = (rows < self.rule.fewest) & (self.fit.support >= self.rule.fewest)
        if not np.isfinite(batch.objective[0]) or (thinned.any() and layout.k > 1):
            return None
        left = pulls.targets[0] - pull @ layout.flatten(batch.theta[0])
        return batch.theta[0], max(self.top - batch.objective[0] - left**2 / 2, 0.0), left

    def _first_step(self, slopes: np.ndarray, position: int, reach: float) -> float:
        """`reach` is that of the Wald interval, or NaN."""
        size = np.linalg.norm(slopes)
        if (first := reach * size / np.linalg.norm(self._jacobian[position])) > 0:
            return float(first)
        entries = self.engine.layout.flatten(self.fit.theta)[np.abs(slopes) > 1e-9 * size]
        return float(size * max(_FIRST_SHARE * np.abs(entries).max(initial=0.0), 1.0))

    def _end(self, side: "_Side", first: float, *, has_error: bool) -> float:
        start = estimate = side.at(self.fit.theta)
        if not has_error and self._mode is not None:
            theta, steps = self._mode
            mode = side.at(theta)
            slopes = self.linearised(theta, side.position, side.label)[1]
            reach = side.z * float(np.linalg.norm(slopes @ steps))
            if mode.place > estimate.place and reach > 0:
                start = side.drawn(mode, mode.place, _STIFF / reach) or estimate
                first = reach
        return side.sign * side.end(estimate, start, first)

    def ends(self, position: int, label: Label, error: float, alpha: float) -> np.ndarray:
        """The interval of one parameter. `error` is its standard error, or NaN."""
        z = -ndtri(alpha / 2)
        slopes = self.linearised(self.fit.theta, position, label)[1]
        if not (first := self._first_step(slopes, position, z * error)) > 0:
            return np.array([0.0 if label.positive else -np.inf, np.inf])
        sides = [_Side(self, position, label, sign, z) for sign in (-1, 1)]
        with np.errstate(all="ignore"):
            ends = np.array([self._end(side, first, has_error=error > 0) for side in sides])
            if not label.positive:
                return ends
            return np.maximum(ends, 0.0) ** 2 if label.kind == "random" else np.exp(ends)


class _Side(NamedTuple):
    """The search for one end of one parameter's interval."""

    profiler: Profiler
    position: int
    label: Label
    sign: int
    z: float

    def at(self, theta: np.ndarray, fall: float = 0.0, slope: float = 0.0) -> _Point:
        value = self.profiler.linearised(theta, self.position, self.label)[0]
        return _Point(theta, self.sign * value, fall, slope)

    def drawn(self, start: _Point, aim: float, stiffness: float) -> _Point | None:
        slopes = self.profiler.linearised(start.theta, self.position, self.label)[1]
        pull = self.sign * stiffness * slopes
        gap = stiffness * (aim - start.place)
        if (found := self.profiler.pulled(start.theta, pull, gap)) is None:
            return None
        theta, fall, left = found
        return self.at(theta, fall, stiffness * left)

    def _is_a_step(self, inside: _Point, estimate: _Point, aim: float) -> bool:
        """Whether the same boundaries, with a gate so much steeper, are well within the interval.

        A climb that far would let a boundary slip past a row, and a step cannot move back.
        """
        engine = self.profiler.engine
        for centre in 0.0 * inside.theta, self.profiler.without_steps(inside.theta), estimate.theta:
            if inside.place > (origin := self.at(centre).place):
                steeper = centre + (aim - origin) / (inside.place - origin) * (
                    inside.theta - centre
                )
                theta = inside.theta.copy()
                theta[:, engine.layout.gate] = steeper[:, engine.layout.gate]
                if self.profiler.top - engine.derivatives(theta, LLF)[0] < self.z**2 / 4:
                    return True
        return False

    def _is_at_a_floor(self, point: _Point) -> bool:
        """The bounds of other parameters only stand for infinity."""
        layout, floors = self.profiler.engine.layout, self.profiler.fit.floors
        is_this = layout.free[:, layout.scales] == self.position
        return bool((point.theta[:, layout.scales] <= floors + 1e-9)[is_this].any())

    def _between(self, inside: _Point, outside: _Point, first: float) -> float:
        """The end, once it is bracketed."""
        last = outside
        for _ in range(_MOST_POINTS):
            width = outside.place - inside.place
            aim = last.aim_for(self.z)
            if abs(last.root - self.z) < _CLOSE and np.isfinite(aim):
                return aim
            if width < 1e-3 * first:  # the profile jumps there
                break
            if not inside.place < aim < outside.place:
                aim = max(inside.place + width / 2, outside.place - _GROWTH * first)
            start = min(inside, outside, key=lambda point: abs(point.place - aim))
            found = self.drawn(start, aim, _STIFF / min(width, first))
            last = found or _Point(outside.theta, aim, np.inf)
            if last.root > self.z:
                outside = min(outside, last, key=lambda point: point.place)
            else:
                inside = max(inside, last, key=lambda point: point.place)
        return outside.place

    def end(self, estimate: _Point, start: _Point, first: float) -> float:
        """The place at which the root of twice the fall is z, by steps that begin with `first`."""
        if start.root > self.z:
            return self._between(estimate, start, first)
        inside = start
        step = first
        stiffness = _SOFT
        for _ in range(_MOST_POINTS):
            far = inside.place + max(step, _FARTHEST * first)
            if self.label.kind in _LOGITS and self._is_a_step(inside, estimate, far):
                break
            if (found := self.drawn(inside, inside.place + step, stiffness / step)) is None:
                if step < first / _FARTHEST:
                    break  # the sound fits end before the likelihood has fallen
                step /= 2
                continue
            aim = found.aim_for(self.z)
            travelled = found.place - start.place
            if abs(found.root - self.z) < _CLOSE and np.isfinite(aim):
                return aim
            if found.root > self.z:
                return self._between(inside, found, first)
            if found.place <= inside.place + 1e-6 * first and self._is_at_a_floor(found):
                return found.place
            if found.place <= inside.place + 1e-6 * first:
                break
            if travelled > _FARTHEST * first and aim - start.place > _GROWTH * travelled:
                break
            inside = found
            step = max((_GROWTH - 1) * travelled, first / _GROWTH)
            stiffness = _SOFT
            if found.root > self.z / 2 and aim - found.place < step:
                step = aim - found.place
                stiffness = _STIFF
        return np.inf
