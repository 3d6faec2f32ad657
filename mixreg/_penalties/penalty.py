"""The contract of a penalty: quadratic forms in theta."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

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


class Penalty(ABC):
    """A frozen dataclass. It is stated in the engine's units, so the user's do not matter."""

    @abstractmethod
    def on_gate(self, constant: np.ndarray) -> np.ndarray:
        """The matrix for the gaps between two components' gates.

        `constant` holds the gate's coefficients for the constant 1.
        """

    def on_experts(self, layout: Layout, link_spreads: np.ndarray) -> list[Quadratic]:
        """`link_spreads` has the unit of each mean's predictor on its link, or NaN without one."""
        return []
