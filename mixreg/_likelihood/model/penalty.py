"""What is taken from the log-likelihood in the objective. `dim` and the criteria ignore it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Quadratic(NamedTuple):
    """Half of u' matrix u, for each component's entries u of theta from `first` on.

    If `pairwise`, u runs over the differences between two components instead, and the sum is
    divided by their number. That is a sum of squares about their mean, whichever is the reference.
    """

    first: int
    matrix: np.ndarray
    pairwise: bool = False


@dataclass(frozen=True)
class Penalty:
    """It depends on neither units nor labels, since it is stated in the engine's units."""

    gate_ridge: float = 0.0

    def __bool__(self) -> bool:
        return self.gate_ridge > 0

    @property
    def settings(self) -> dict[str, Any]:
        """By their names in a summary."""
        return {"Gate penalty": self.gate_ridge or None}

    def on_gate(self, first: int, constant: np.ndarray) -> list[Quadratic]:
        """`constant` holds the gate's coefficients for the constant 1, which is spared."""
        spared = np.outer(constant, constant) * (constant @ constant > 1 - 1e-6)
        slopes = np.eye(len(constant)) - spared
        return [Quadratic(first, self.gate_ridge * slopes, True)] * bool(self.gate_ridge)
