"""The weak prior, which keeps every estimate finite. docs/method.md gives it in words."""

from dataclasses import dataclass

import numpy as np

from .._model.layout import Layout
from .penalty import Penalty, Quadratic

# On the gate it is a ridge of this strength, on the constant too. Between two components, the log
# odds then have a standard deviation of 10 for one of a covariate.
_GATE_PRECISION = 0.02
# On a component's mean it has heavy tails and these scales, about one regression on all rows.
_MEAN_SCALE = 10.0  # in that regression's spreads
_LINK_SCALE = 5.0  # in the units of a link
_MEAN_TAIL = 4.0


@dataclass(frozen=True)
class WeakPrior(Penalty):
    def on_gate(self, constant: np.ndarray) -> np.ndarray:
        return _GATE_PRECISION * np.eye(len(constant))

    def on_experts(self, layout: Layout, link_spreads: np.ndarray) -> list[Quadratic]:
        moving = layout.free.max(axis=0) >= 0
        roots = np.where(np.isnan(link_spreads), 1 / _MEAN_SCALE, link_spreads / _LINK_SCALE)
        quadratics = []
        for j, root in enumerate(roots):
            first = j * layout.d
            matrix = np.diag(root**2 * moving[first : first + layout.d])
            quadratics.append(Quadratic(first, matrix, tail=_MEAN_TAIL))
        for block in layout.blocks.values():
            if block.size and block.name not in ("mean", "gate"):
                entries = layout[block.name]
                matrix = np.diag(moving[entries] / block.prior_spreads**2)
                quadratics.append(Quadratic(entries.start, matrix, centre=layout.start[entries]))
        return quadratics
