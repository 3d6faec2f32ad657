"""A weighted average of fitted densities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._inference.density import Density
from .._inference.estimate import Estimate
from .._laws.mixtures import Mixtures
from .._likelihood.sample import Sample
from .._predictor import Predictor
from .._support.facade import wrap
from ..density import MixtureDensity

_NEGLIGIBLE = 1e-4  # of the largest weight


@dataclass(frozen=True)
class Average:
    """Densities with their weights, and the fits whose training rows each may use."""

    members: Sequence[Density]
    weights: np.ndarray
    fits: Sequence[Estimate]

    @property
    def responses(self) -> Sequence[str]:
        return self.members[0].responses

    @property
    def components(self) -> pd.Index:
        return pd.RangeIndex(sum(each.predicted_count for each in self.members), name="component")

    def mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Sample]:
        encoded: dict[int, Sample] = {}
        parts = []
        for member, fit in zip(self.members, self.fits, strict=True):
            key = id(member.recipes)
            mixtures, rows = member.mixtures(encoded.get(key, fit.rows(data)), response=response)
            if encoded and not rows.index.equals(next(iter(encoded.values())).index):
                raise ValueError("The fits hold their rows in different orders: pass data.")
            encoded[key] = rows
            parts.append(mixtures)
        return Mixtures.pooled(parts, self.weights), rows

    def given(self, data: Any, history: Any) -> tuple[Mixtures, Sample]:
        pairs = zip(self.members, self.fits, strict=True)
        parts, rows = zip(
            *(member.given(fit.rows(data), history) for member, fit in pairs), strict=True
        )
        return Mixtures.pooled(parts, self.weights), rows[0]


class AveragedDensity(Predictor[Average]):
    """What `ModelSelection.average` returns: one mixture of all its members' components.

    Attributes
    ----------
    members : list of MixtureDensity
        The densities that are averaged.
    table : DataFrame
        For each member: the row of its `model` in the selection's table, and its `k_components`,
        `llf`, `bic` and `weight`.
    """

    def __init__(self, fits: dict[int, Estimate], temperature: float) -> None:
        members: list[Density] = []
        rows = []
        for position, fit in fits.items():
            optima = [(fit.density, fit.facts.llf)]
            if fit.source is not None:
                found = fit.source.fit
                for theta, llf in found.rivals:
                    parameters = fit.density.layout.to_parameters(theta, found.conditioning)
                    optima.append((replace(fit.density, parameters=parameters), llf))
            for density, llf in optima:
                members.append(density)
                rows.append(
                    (
                        position,
                        fit.density.layout.k,
                        llf,
                        fit.criteria["bic"] + 2 * (fit.facts.llf - llf),
                    )
                )
        table = pd.DataFrame(rows, columns=["model", "k_components", "llf", "bic"])
        weights = np.exp((table["bic"].min() - table["bic"]) / (2 * temperature))
        kept = weights[weights > _NEGLIGIBLE]
        self.table = table.loc[kept.index].assign(weight=kept / kept.sum()).reset_index(drop=True)
        members = [members[position] for position in kept.index]
        self.members = [wrap(MixtureDensity, member) for member in members]
        sources = [fits[position] for position in self.table["model"]]
        self._core = Average(members, self.table["weight"].to_numpy(copy=True), sources)

    def __repr__(self) -> str:
        return f"<AveragedDensity of {len(self.members)} fits>"
