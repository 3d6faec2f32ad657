"""Several densities as one larger mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._mixtures.mixtures import Deferred, Mixtures
from ..._model.sample import Sample
from ..._support.types import Data
from .density import Density, MixtureSource
from .estimate import Estimate


def _pooled(
    members: Sequence[Density],
    samples: Sequence[Sample],
    weights: np.ndarray,
    response: bool,
    rows: np.ndarray | slice,
) -> Mixtures:
    distinct = {id(sample): sample for sample in samples}
    taken = {key: sample.take(rows) for key, sample in distinct.items()}
    parts = [
        member.mixtures(taken[id(sample)], response=response)[0]
        for member, sample in zip(members, samples, strict=True)
    ]
    return Mixtures.pooled(parts, weights)


@dataclass(frozen=True)
class Average(MixtureSource):
    """Densities with their weights, and the fits whose training rows each may use."""

    members: Sequence[Density]
    table: pd.DataFrame  # a row for each member, with its weight
    fits: Sequence[Estimate] = ()  # none once it has been saved

    has_one_density = False

    @property
    def weights(self) -> np.ndarray:
        return self.table["weight"].to_numpy()

    def _with_rows(self, data: Data | None) -> list[tuple[Density, Any]]:
        rows = [fit.rows(data) for fit in self.fits] or [data] * len(self.members)
        return list(zip(self.members, rows, strict=True))

    def lazy_rows(self) -> Any:
        return self.fits[0].lazy_rows() if self.fits else None

    def without_rows(self) -> "Average":
        return Average(self.members, self.table)

    @property
    def lead(self) -> Density:
        return self.members[0]

    @property
    def column_names(self) -> list[str | None]:
        return [name for member in self.members for name in member.column_names]

    @property
    def components(self) -> pd.Index:
        return pd.RangeIndex(sum(each.predicted_count for each in self.members), name="component")

    def mixtures(self, data: Data | None, *, response: bool = False) -> tuple[Mixtures, Sample]:
        deferred, rows = self.deferred(data, response=response)
        return deferred.take(slice(None)), rows

    def deferred(self, data: Data | None, *, response: bool = False) -> tuple[Deferred, Sample]:
        encoded: dict[int, Sample] = {}
        # Rows under a chain carry the probabilities of its own states.
        keys = [
            id(member if member.recipes.transition else member.recipes) for member in self.members
        ]
        for key, (member, member_rows) in zip(keys, self._with_rows(data), strict=True):
            if key not in encoded:
                encoded[key] = member.encoded(member_rows, response=response)
        rows, *others = encoded.values()
        if not all(other.index.equals(rows.index) for other in others):
            raise ValueError("The fits hold their rows in different orders: pass data.")
        samples = [encoded[key] for key in keys]
        take = partial(_pooled, self.members, samples, self.weights, response)
        return Deferred.of(take, len(rows)), rows

    def given(self, data: Data | None, history: Data | None) -> tuple[Mixtures, Sample]:
        parts, rows = zip(
            *(member.given(member_rows, history) for member, member_rows in self._with_rows(data)),
            strict=True,
        )
        return Mixtures.pooled(parts, self.weights), rows[0]
