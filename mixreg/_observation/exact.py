"""Responses that are seen as they are."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .._mixtures.distributions import Distributions
from .._model.sample import Sample
from .observation import Observation

if TYPE_CHECKING:
    from .._families.law import Law


@dataclass(frozen=True)
class Exact(Observation):
    def ends(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        return sample.y[:, 0], sample.y[:, 0]

    def log_probability(self, laws: Distributions, sample: Sample) -> np.ndarray:
        return laws.log_density(sample.y)

    def record(self, law: "Law", sample: Sample, y: np.ndarray) -> Sample:
        return replace(sample, y=y)
