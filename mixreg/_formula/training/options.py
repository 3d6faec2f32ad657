"""The arguments that choose and describe rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..._support.checks import one_of
from ..._support.types import PerRow
from ..tables.arrays import named_columns
from ..tables.per_row import coordinate_names


@dataclass(frozen=True)
class RowOptions:
    """As the user gave them. From `freq_weights` on, each is a column's name or its values."""

    missing: str = "drop"
    collinear: str = "raise"
    subset: Any = None
    partition: Any = None
    episodes: bool = True
    transition: Any = None  # any formula makes the groups series
    time: PerRow | None = None
    freq_weights: PerRow | None = None
    sample_weight: PerRow | None = None
    groups: PerRow | None = None
    offset: PerRow | None = None
    exposure: PerRow | None = None
    trials: PerRow | None = None

    def __post_init__(self) -> None:
        one_of(self.missing, "missing", ("drop", "raise", "partial"))
        if self.episodes not in (True, False):
            raise ValueError(f"episodes must be True or False; got {self.episodes!r:.60}.")
        one_of(self.collinear, "collinear", ("raise", "drop"))

    @property
    def memberships(self) -> list[str]:
        """The names of those given that are of the membership."""
        return [name for name in ("partition", "transition") if getattr(self, name) is not None]

    @property
    def coordinates(self) -> tuple[str, ...]:
        return coordinate_names(self.partition)

    @property
    def per_row(self) -> dict[str, Any]:
        """Those that are given and have a value in each row, by name."""
        names = "freq_weights", "sample_weight", "groups", "offset", "exposure", "trials"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def with_arrays(
        self, arrays: Mapping[str, Any]
    ) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]], "RowOptions"]:
        """A frame of the constructor's arrays, each one's columns there, and options for it."""
        given = {**arrays, "partition": self.partition}
        frame, names = named_columns(
            {role: array for role, array in given.items() if array is not None}
        )
        return frame, names, replace(self, partition=names.get("partition"))
