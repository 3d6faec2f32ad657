"""A weighted average of fitted densities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._formula.recipes import Encoded
from .._mixtures import Mixtures
from .._predictor import Predictor
from ..density import MixtureDensity
from ..results import MixtureResults

_NEGLIGIBLE = 1e-4  # of the largest weight


class AveragedDensity(Predictor):
    """What `ModelSelection.average` returns: one mixture of all its members' components.

    Attributes
    ----------
    members : list of MixtureDensity
        The densities that are averaged.
    table : DataFrame
        For each member: the row of its `model` in the selection's table, and its `k_components`,
        `llf`, `bic` and `weight`.
    """

    def __init__(self, fits: dict[int, MixtureResults], temperature: float) -> None:
        members: list[MixtureDensity] = []
        rows = []
        for position, fit in fits.items():
            optima = [(fit.density, fit.llf)]
            if fit._origin is not None:
                found = fit._origin.fit
                for theta, llf in found.rivals:
                    parameters = found.conditioning.to_parameters(theta)
                    optima.append((replace(fit.density, _parameters=parameters), llf))
            for density, llf in optima:
                members.append(density)
                rows.append((position, fit.k_components, llf, fit.bic + 2 * (fit.llf - llf)))
        table = pd.DataFrame(rows, columns=["model", "k_components", "llf", "bic"])
        weights = np.exp((table["bic"].min() - table["bic"]) / (2 * temperature))
        kept = weights[weights > _NEGLIGIBLE]
        self.table = table.loc[kept.index].assign(weight=kept / kept.sum()).reset_index(drop=True)
        self.members = [members[position] for position in kept.index]
        self._weights = self.table["weight"].to_numpy(copy=True)
        self._fits = [fits[position] for position in self.table["model"]]

    def __repr__(self) -> str:
        return f"<AveragedDensity of {len(self.members)} fits>"

    @property
    def _responses(self) -> Sequence[str]:
        return self.members[0]._responses

    def _mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Encoded]:
        encoded: dict[int, Encoded] = {}
        parts = []
        for member, fit in zip(self.members, self._fits, strict=True):
            key = id(member._recipes)
            mixtures, rows = member._mixtures(
                encoded.get(key) or fit._rows(data), response=response
            )
            if encoded and not rows.index.equals(next(iter(encoded.values())).index):
                raise ValueError("The fits hold their rows in different orders: pass data.")
            encoded[key] = rows
            parts.append(mixtures)
        return Mixtures.pooled(parts, self._weights), rows
