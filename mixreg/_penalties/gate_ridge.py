"""The ridge that `gate_penalty` asks for."""

from dataclasses import dataclass

import numpy as np

from .penalty import Penalty


@dataclass(frozen=True)
class GateRidge(Penalty):
    """On the gate's slopes. It spares the constant, where the gate spans one."""

    strength: float

    def on_gate(self, constant: np.ndarray) -> np.ndarray:
        matrix = np.eye(len(constant))
        if constant @ constant > 1 - 1e-6:
            matrix -= np.outer(constant, constant)
        return self.strength * matrix
