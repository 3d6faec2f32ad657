"""Notes on the moments that a fitted law lacks, or that are absurd."""

import numpy as np

from .._model.layout import Parameters
from .._model.sample import Sample
from .._support.notes import COMPONENTS, Kind, Note, on_components
from .family import Family

_RUNAWAY = 100.0  # times the largest response


def _notes(
    marked: np.ndarray | np.bool_, finding: str, advice: str = "Use quantiles."
) -> list[Note]:
    return on_components(Kind.MOMENT, np.flatnonzero(marked), finding, advice)


def moment_notes(
    family: Family, parameters: Parameters, sample: Sample, largest: float
) -> list[Note]:
    """`largest` is the size of the largest response."""
    if family.specification.categorical:
        return []
    notes = []
    infinite = np.zeros(parameters.layout.k, dtype=bool)
    with np.errstate(all="ignore"):
        laws = family.distributions(parameters, sample.take(slice(1)))
        if not laws.has_variance:
            infinite = np.isinf(laws.means).any(axis=(1, 2))
            undefined = laws.lacks_mean.any(axis=1)
            alone = np.eye(len(infinite))[..., None]
            endless = np.array([np.isinf(laws.covariance_sum(one)).any() for one in alone])
            notes += _notes(infinite, f"Component {COMPONENTS} has an infinite mean.")
            notes += _notes(
                undefined,
                f"Component {COMPONENTS} has no mean or variance. Its centre stands for its mean.",
            )
            notes += _notes(
                endless & ~infinite & ~undefined, f"Component {COMPONENTS} has no variance.", ""
            )
        if family.link.name in ("log", "inverse"):
            # A component may explode on rows that it does not hold, which a weak gate lets through.
            mixtures = family.mixtures(parameters, sample).uncured()
            reach = (mixtures.weights * mixtures.means[..., 0]).max(axis=1)[: len(infinite)]
            notes += _notes(
                (reach > _RUNAWAY * largest) & ~infinite,
                f"On some training rows the mean of component {COMPONENTS} is far above every "
                "response, and so is the predicted mean.",
                "Use quantiles, fewer terms, or these terms in the gate.",
            )
    return notes
