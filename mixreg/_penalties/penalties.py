"""All of a model's penalties together."""

from dataclasses import dataclass, replace

import numpy as np

from .._model.conditioning import Conditioning
from .._model.layout import Layout
from .gate_ridge import GateRidge
from .penalty import Penalty, Quadratic
from .smoothing import Smoothing
from .weak_prior import WeakPrior

AUTO, WEAK = PRIORS = "auto", "weak"


@dataclass(frozen=True)
class Penalties:
    """It is false if there is none."""

    parts: tuple[Penalty, ...] = ()
    tentative: bool = False  # whether the prior is dropped where a regular maximum is close by

    @classmethod
    def asked(cls, gate_ridge: float = 0.0, prior: str | None = None) -> "Penalties":
        """From the user's options."""
        ridge = cls((GateRidge(gate_ridge),) if gate_ridge else ())
        return cls(ridge.with_prior(prior).parts, tentative=prior == AUTO)

    def with_prior(self, prior: str | None) -> "Penalties":
        others = tuple(part for part in self.parts if part != WeakPrior())
        return Penalties((*others, WeakPrior()) if prior else others)

    @property
    def smoothing(self) -> Smoothing:
        """It has no smooths if the model has none."""
        return next((part for part in self.parts if isinstance(part, Smoothing)), Smoothing(()))

    def with_smoothing(self, smoothing: Smoothing) -> "Penalties":
        others = tuple(part for part in self.parts if not isinstance(part, Smoothing))
        return replace(self, parts=(smoothing, *others) if smoothing.smooths else others)

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def prior(self) -> str | None:
        """WEAK, in a search under AUTO too."""
        return WEAK if WeakPrior() in self.parts else None

    @property
    def gate_ridge(self) -> float:
        return sum((part.strength for part in self.parts if isinstance(part, GateRidge)), 0.0)

    @property
    def settings(self) -> dict[str, float | str | None]:
        """By their names in a summary."""
        return {"Gate penalty": self.gate_ridge or None, "Prior": self.prior or "none"}

    def on_gate(self, constant: np.ndarray) -> np.ndarray:
        none = np.zeros((len(constant), len(constant)))
        return sum((part.on_gate(constant) for part in self.parts), none)

    def quadratics(
        self, layout: Layout, conditioning: Conditioning, link_spreads: np.ndarray
    ) -> list[Quadratic]:
        quadratics = []
        for stretch in layout.gate_block.stretches(conditioning.bases):
            if self.parts and len(stretch.constant):
                first = layout.gate.start + stretch.columns.start
                quadratics.append(Quadratic(first, self.on_gate(stretch.constant), pairwise=True))
        for part in self.parts:
            quadratics += part.on_experts(layout, link_spreads)
            quadratics += part.on_theta(layout, conditioning)
        return quadratics
