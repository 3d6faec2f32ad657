"""The contract of a penalty: quadratic forms in theta."""

from typing import NamedTuple

import numpy as np

from .._model.conditioning import Conditioning
from .._model.layout import Layout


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
    component: int | None = None  # the only row that it concerns
    is_learnt: bool = False  # whether its strength comes from the data

    def times(self, strength: float) -> "Quadratic":
        return self._replace(matrix=strength * self.matrix, is_learnt=True)


class Penalty:
    """A frozen dataclass. It is stated in the engine's units, so the user's do not matter."""

    def on_gate(self, constant: np.ndarray) -> np.ndarray:
        """The matrix for the gaps between two components' gates.

        `constant` holds the gate's coefficients for the constant 1.
        """
        return np.zeros((len(constant), len(constant)))

    def on_experts(self, layout: Layout, link_spreads: np.ndarray) -> list[Quadratic]:
        """`link_spreads` has the unit of each mean's predictor on its link, or NaN without one."""
        return []

    def on_theta(self, layout: Layout, conditioning: Conditioning) -> list[Quadratic]:
        """Those that are stated on the user's coefficients, and so need the engine's units."""
        return []
