"""A weighted average of fitted densities."""

import os

import numpy as np
import pandas as pd

from .._inference.fitted.average import Average
from .._inference.fitted.chain_density import fitted_density
from .._inference.fitted.density import Density
from .._inference.fitted.estimate import Estimate
from .._predictor import Predictor
from .._storage.files import save
from .._support.facade import wrap
from ..density import MixtureDensity

_NEGLIGIBLE = 1e-4  # of the largest weight


class AveragedDensity(Predictor[Average]):
    """What `ModelSelection.average` returns: one mixture of all its members' components."""

    def __init__(self, fits: dict[int, Estimate], temperature: float) -> None:
        members: list[Density] = []
        rows = []
        for position, fit in fits.items():
            optima = [(fit.density, fit.statistics.llf)]
            if fit.source is not None:
                found = fit.source.fit
                for theta, llf in found.rivals:
                    parameters = fit.density.layout.to_parameters(theta, found.conditioning)
                    rival = fitted_density(fit.recipes, parameters, fit.source.setup.sample)
                    optima.append((rival, llf))
            for density, llf in optima:
                members.append(density)
                rows.append(
                    (
                        position,
                        fit.density.layout.k,
                        llf,
                        fit.criteria["bic"] + 2 * (fit.statistics.llf - llf),
                    )
                )
        table = pd.DataFrame(rows, columns=["model", "k_components", "llf", "bic"])
        weights = np.exp((table["bic"].min() - table["bic"]) / (2 * temperature))
        kept = weights[weights > _NEGLIGIBLE]
        table = table.loc[kept.index].assign(weight=kept / kept.sum()).reset_index(drop=True)
        sources = [fits[position] for position in table["model"]]
        self._core = Average([members[position] for position in kept.index], table, sources)

    @property
    def members(self) -> list[MixtureDensity]:
        """The densities that are averaged."""
        return [wrap(MixtureDensity, member) for member in self._core.members]

    @property
    def table(self) -> pd.DataFrame:
        """For each member: its `model` in the selection, `k_components`, `llf`, `bic`, `weight`."""
        return self._core.table.copy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the average as JSON, for `mixreg.load`. The file is written whole or not at all."""
        save(self._core, path)

    def __repr__(self) -> str:
        return f"<AveragedDensity of {len(self.members)} fits>"
