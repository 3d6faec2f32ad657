"""Times to an event, which may be censored, and seen only once they had passed an entry."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._model.sample import Sample
from .censored import Censored, with_ends

if TYPE_CHECKING:
    from .._families.law import Law

SURVIVAL = "A survival time"


@dataclass(frozen=True)
class Survival(Censored):
    delayed_entry: bool = False

    @property
    def options(self) -> frozenset[str]:
        return super().options | ({SURVIVAL, "entry"} if self.delayed_entry else {SURVIVAL})

    @property
    def is_conditional(self) -> bool:
        return self.delayed_entry

    def title(self, law: str) -> str:
        return f"{law} Survival"

    def condition(self, sample: Sample) -> Sample:
        """Each row has survived to its entry."""
        return with_ends(sample, sample.columns["entry"], np.full(len(sample), np.inf))

    def record(self, law: "Law", sample: Sample, y: np.ndarray) -> Sample:
        raise ValueError(
            "New responses cannot be simulated for survival(...), whose rows do not say when other "
            "times would have been censored. Use bootstrap(kind='rows'), or BIC."
        )
