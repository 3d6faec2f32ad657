"""Quantities of a time that need it only up to a horizon, and so hold the cured too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._support.checks import one_of, real_number
from .confined import Confined
from .distributions import Distributions
from .integrated import Integrated
from .mixtures import Mixtures

AT_A_HORIZON = "restricted_mean", "sf"


def restricted_means(laws: Distributions, horizons: np.ndarray) -> np.ndarray:
    """(k, n): the area under `sf` from zero to each row's horizon."""
    if isinstance(laws, Integrated):
        return laws.averaged(lambda at_nodes: restricted_means(at_nodes, horizons))
    beyond = horizons * laws.sf(horizons)
    if not laws.finite:
        return beyond
    within = Confined(laws, np.zeros_like(horizons), horizons)
    with np.errstate(all="ignore"):
        mass = np.exp(within.log_mass)
        return beyond + np.where(mass == 0, 0.0, mass * within.centres)


def restricted_mean(mixtures: Mixtures, horizons: np.ndarray) -> np.ndarray:
    """(n,), of the whole mixture."""
    each = mixtures.stacked(lambda laws: restricted_means(laws, horizons))
    return (mixtures.weights * each).sum(axis=0)


@dataclass(frozen=True)
class AtHorizon:
    """What a prediction or an effect is of, where a name alone does not say it."""

    name: str
    horizon: float

    def __str__(self) -> str:
        if self.name == "sf":
            return f"probability beyond {self.horizon:g}"
        return f"restricted mean up to {self.horizon:g}"

    @property
    def highest(self) -> float:
        return 1.0 if self.name == "sf" else self.horizon

    def of_components(self, laws: Distributions) -> np.ndarray:
        """(k, n, 1), laid out like their means."""
        horizons = np.full(laws.size[1], self.horizon)
        values = laws.sf(horizons) if self.name == "sf" else restricted_means(laws, horizons)
        return values[..., None]

    def of_mixtures(self, mixtures: Mixtures) -> np.ndarray:
        """(n, 1)."""
        return mixtures.weighted(mixtures.stacked(self.of_components))


Which = str | AtHorizon


def with_horizon(which: Any, horizon: Any, others: tuple[str, ...]) -> Which:
    """From the user's arguments. `others` are the names that the call takes without a horizon."""
    one_of(which, "which", (*others, *AT_A_HORIZON))
    if which in others:
        if horizon is not None:
            raise ValueError("horizon needs which='restricted_mean' or which='sf'.")
        return which
    if horizon is None:
        raise ValueError(f"which={which!r} needs a time, as in horizon=5.")
    return AtHorizon(which, real_number(horizon, "horizon"))
