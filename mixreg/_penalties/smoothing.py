"""The penalty on the roughness of smooths, with a strength for each term and component."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._model.conditioning import Conditioning
from .._model.layout import Layout
from .penalty import Penalty, Quadratic

SMOOTH = "A smooth"
# The strength in the search, before any is learnt. As a prior, it lets a curve stray from its line
# by three spreads of one regression, or by three in log odds.
_FIRST_STRENGTH = 0.1


class Smooth(NamedTuple):
    """Some entries of a block. Their squares, times `roughness`, sum to that of their curve."""

    name: str
    code: str  # of the factor that has its basis
    block: str
    entries: tuple[int, ...]
    functions: tuple[int, ...]  # of that basis
    roughness: tuple[float, ...]

    @property
    def is_in_logits(self) -> bool:
        """Whether it sets the components against each other, and so has a copy for all but one."""
        return self.block in ("gate", "transition")


class Curve(NamedTuple):
    """A smooth in one component; or with None, in all that share it, or in the whole gate.

    In a chain's moves, `component` is the state that is left.
    """

    smooth: Smooth
    component: int | None
    strength: float = _FIRST_STRENGTH
    edf: float = 0.0  # its effective degrees of freedom, once they are known
    test_df: float = 0.0  # a little more, which allows for the bias of smoothing

    def _span(self, layout: Layout) -> slice:
        """The entries of a row that belong to its design."""
        if self.smooth.block == "transition":
            leaving = layout.gate_block.leaving(self.component)
            return slice(layout.gate.start + leaving.start, layout.gate.start + leaving.stop)
        return layout.of_gate_design if self.smooth.block == "gate" else layout[self.smooth.block]

    def positions(self, layout: Layout) -> np.ndarray:
        """(copies, entries): where its coefficients are in `params`."""
        entries = self._span(layout).start + np.array(self.smooth.entries)
        if self.smooth.is_in_logits:
            return layout.gate_positions[1:, entries - layout.gate.start]
        return layout.free[self.component or 0, entries][None]

    def quadratic(self, layout: Layout, conditioning: Conditioning) -> Quadratic:
        """At a strength of one. The user's coefficients are affine in the engine's."""
        span = self._span(layout)
        component = None if self.smooth.is_in_logits else self.component or 0
        rows = np.tile(layout.start, (span.stop - span.start + 1, 1))
        rows[:, span] = np.eye(len(rows))[:, 1:]
        user = layout.rows_to_user(rows, conditioning, component or 0)[:, span]
        user = user[:, self.smooth.entries] * np.sqrt(self.smooth.roughness)
        slopes = (user[1:] - user[0]).T
        if self.smooth.block == "mean":  # in the spreads of its own predictor
            spread = np.diag(conditioning.spread)[self.smooth.entries[0] // layout.d]
        else:
            spread = 1.0
        centre = -np.linalg.lstsq(slopes, user[0])[0]
        matrix = slopes.T @ slopes / spread**2
        return Quadratic(span.start, matrix, self.smooth.is_in_logits, centre, component=component)


class Lift(NamedTuple):
    """Draws a log scale upwards, as dividing by n - edf does. That is REML's part in the spread."""

    component: int
    entry: int
    target: float  # in the engine's units: edf above the estimate

    def quadratic(self) -> Quadratic:
        return Quadratic(self.entry, np.eye(1), centre=self.target, component=self.component)


@dataclass(frozen=True)
class Smoothing(Penalty):
    smooths: tuple[Smooth, ...]
    learnt: tuple[Curve, ...] = ()
    lifts: tuple[Lift, ...] = ()

    def _first_curves(self, layout: Layout) -> Iterator[Curve]:
        for smooth in self.smooths:
            if smooth.is_in_logits:
                origins = [None] if smooth.block == "gate" else range(layout.count)
                yield from (Curve(smooth, origin) for origin in origins if layout.count > 1)
                continue
            places = layout.free[:, layout[smooth.block].start + smooth.entries[-1]]
            owners = np.flatnonzero(places >= 0).tolist()
            if len(owners) > 1 and len(set(places)) == 1:
                yield Curve(smooth, None)
            else:
                yield from (Curve(smooth, k) for k in owners)

    def curves(self, layout: Layout) -> tuple[Curve, ...]:
        return self.learnt or tuple(self._first_curves(layout))

    def on_theta(self, layout: Layout, conditioning: Conditioning) -> list[Quadratic]:
        curves = self.curves(layout)
        of_curves = [
            curve.quadratic(layout, conditioning).times(curve.strength) for curve in curves
        ]
        return of_curves + [lift.quadratic() for lift in self.lifts]

    def spared(self, layout: Layout) -> float:
        """The degrees of freedom that it takes away; until they are learnt, half of its own."""
        if not self.learnt:
            return sum(curve.positions(layout).size / 2 for curve in self.curves(layout))
        return sum(curve.positions(layout).size - curve.edf for curve in self.learnt)

    def reordered(self, order: np.ndarray) -> "Smoothing":
        numbers = {old: new for new, old in enumerate(order.tolist())}
        moved = [
            curve._replace(component=numbers.get(curve.component, curve.component))
            for curve in self.learnt
        ]
        moved.sort(key=lambda curve: (self.smooths.index(curve.smooth), curve.component or 0))
        lifts = [lift._replace(component=numbers[lift.component]) for lift in self.lifts]
        return replace(self, learnt=tuple(moved), lifts=tuple(lifts))
