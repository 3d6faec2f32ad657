"""All rows of a group come from one component, which is drawn once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._mixtures.mixtures import Mixtures, normalised
from .._model.layout import Parameters
from .._model.sample import Sample
from .._support.checks import listed
from ..exceptions import DataError
from .logit import Logit
from .membership import Mixed

if TYPE_CHECKING:
    from .._families.family import Family


def complete_groups(sample: Sample) -> tuple[Sample, np.ndarray]:
    """The complete rows, and the codes that their groups had among all."""
    complete = sample.unit_of_row >= 0
    if not complete.any():
        raise DataError("No row has all of its response, covariates and group.")
    return sample.take(complete), np.unique(sample.unit_of_row[complete])


def _leader_of_each_row(sample: Sample) -> np.ndarray:
    _, firsts, codes = np.unique(sample.unit_of_row, return_index=True, return_inverse=True)
    return firsts[codes]


def check_gate_is_constant(sample: Sample, names: Sequence[str]) -> None:
    """In new rows. `names` are those of the gate's columns."""
    gaps = np.abs(sample.z - sample.z[_leader_of_each_row(sample)])
    if len(varying := np.argwhere(gaps > 1e-9 * np.abs(sample.z))):
        row, column = varying[0]
        raise DataError(
            f"The gate covariate {names[column]!r} is not constant within the group of row "
            f"{listed(sample.index[[row]])}."
        )


@dataclass(frozen=True)
class ByGroup(Logit):
    """The compiled pass is the logit's, with a whole group in each lane."""

    def mix(self, family: "Family", parameters: Parameters, sample: Sample) -> Mixed:
        log_weights = normalised(parameters.logits(sample))[:, sample.leaders]
        condition = None
        with np.errstate(all="ignore"):
            if family.observation.is_conditional:
                selected = family.observation.condition(sample)
                condition = Mixed(log_weights, family.unit_log_densities(parameters, selected))
            return Mixed(log_weights, family.unit_log_densities(parameters, sample), condition)

    def posteriors(self, family: "Family", parameters: Parameters, sample: Sample) -> np.ndarray:
        posteriors = np.full((parameters.layout.count, len(sample)), np.nan)
        if (complete := sample.unit_of_row >= 0).any():
            rows = sample.take(complete)
            posteriors[:, complete] = self.mix(family, parameters, rows).posteriors[:, rows.groups]
        return posteriors

    def draw(
        self, parameters: Parameters, mixtures: Mixtures, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        return super().draw(parameters, mixtures, sample, rng)[_leader_of_each_row(sample)]
