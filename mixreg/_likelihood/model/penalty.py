"""What is taken from the log-likelihood in the objective. `dim` and the criteria ignore it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

AUTO, WEAK = PRIORS = "auto", "weak"
# The weak prior on the gate is a ridge of this strength, on the constant too. Between two
# components, the log odds then have a standard deviation of 10 for one of a covariate.
_GATE_PRECISION = 0.02
# That on a component's mean has these scales, about one regression on all rows, and heavy tails.
_MEAN_SCALE, _LINK_SCALE = 10.0, 5.0  # in that regression's spreads; in the units of a link
_MEAN_TAIL = 4.0


class Quadratic(NamedTuple):
    """Half of Q = u' matrix u, for each row of theta from the entry `first` on, less `centre`.

    If `pairwise`, u runs over the differences between two components instead, and the sum is
    divided by their number. That is a sum of squares about their mean, whichever is the reference.
    With a `tail`, Q becomes tail * ln(1 + Q / tail), as in Student's law.
    """

    first: int
    matrix: np.ndarray
    pairwise: bool = False
    centre: np.ndarray | float = 0.0
    tail: float = 0.0


@dataclass(frozen=True)
class Penalty:
    """It depends on neither units nor labels, since it is stated in the engine's units."""

    gate_ridge: float = 0.0
    prior: str | None = None  # WEAK, in a search under AUTO too
    tentative: bool = False  # whether the prior is dropped where a regular maximum is close by

    @classmethod
    def asked(cls, gate_ridge: float, prior: str | None) -> "Penalty":
        """From the user's options."""
        return cls(gate_ridge, prior and WEAK, tentative=prior == AUTO)

    def with_prior(self, prior: str | None) -> "Penalty":
        return Penalty(self.gate_ridge, prior)

    def __bool__(self) -> bool:
        return self.gate_ridge > 0 or self.prior is not None

    @property
    def settings(self) -> dict[str, Any]:
        """By their names in a summary."""
        return {"Gate penalty": self.gate_ridge or None, "Prior": self.prior or "none"}

    def on_gate(self, first: int, constant: np.ndarray) -> list[Quadratic]:
        """`constant` holds the gate's coefficients for the constant 1, which the ridge spares."""
        spared = np.outer(constant, constant) * (constant @ constant > 1 - 1e-6)
        unit = np.eye(len(constant))
        matrix = self.gate_ridge * (unit - spared) + _GATE_PRECISION * bool(self.prior) * unit
        return [Quadratic(first, matrix, True)] if self and len(constant) else []

    def on_experts(self, layout: Any, link_spreads: np.ndarray) -> list[Quadratic]:
        """`link_spreads` has the unit of each mean's predictor on its link, or NaN without one."""
        if not self.prior:
            return []
        moving = (layout.free >= 0).any(axis=0)
        precisions = (
            np.where(np.isnan(link_spreads), 1 / _MEAN_SCALE, link_spreads / _LINK_SCALE) ** 2
        )
        terms = [
            Quadratic(
                j * layout.d,
                np.diag(own * moving[j * layout.d : (j + 1) * layout.d]),
                tail=_MEAN_TAIL,
            )
            for j, own in enumerate(precisions)
        ]
        for block in list(layout.blocks.values())[1:-1]:
            own = layout[block.name]
            matrix = np.diag(moving[own] / block.prior_spreads**2)
            terms += [Quadratic(own.start, matrix, centre=layout.start[own])] * bool(block.size)
        return terms
