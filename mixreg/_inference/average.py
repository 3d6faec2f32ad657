"""Several densities as one larger mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._laws.mixtures import Mixtures
from .._likelihood.sample import Sample
from .density import Density
from .estimate import Estimate


@dataclass(frozen=True)
class Average:
    """Densities with their weights, and the fits whose training rows each may use."""

    members: Sequence[Density]
    table: pd.DataFrame  # a row for each member, with its weight
    fits: Sequence[Estimate] = ()  # none once it has been saved

    @property
    def weights(self) -> np.ndarray:
        return self.table["weight"].to_numpy()

    def _with_rows(self, data: Any) -> list[tuple[Density, Any]]:
        rows = [fit.rows(data) for fit in self.fits] or [data] * len(self.members)
        return list(zip(self.members, rows, strict=True))

    @property
    def responses(self) -> Sequence[str]:
        return self.members[0].responses

    @property
    def components(self) -> pd.Index:
        return pd.RangeIndex(sum(each.predicted_count for each in self.members), name="component")

    def mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Sample]:
        encoded: dict[int, Sample] = {}
        parts = []
        for member, own in self._with_rows(data):
            key = id(member.recipes)
            mixtures, rows = member.mixtures(encoded.get(key, own), response=response)
            if encoded and not rows.index.equals(next(iter(encoded.values())).index):
                raise ValueError("The fits hold their rows in different orders: pass data.")
            encoded[key] = rows
            parts.append(mixtures)
        return Mixtures.pooled(parts, self.weights), rows

    def given(self, data: Any, history: Any) -> tuple[Mixtures, Sample]:
        parts, rows = zip(
            *(member.given(own, history) for member, own in self._with_rows(data)), strict=True
        )
        return Mixtures.pooled(parts, self.weights), rows[0]
