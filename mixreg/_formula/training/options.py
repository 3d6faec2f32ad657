"""The arguments that choose and describe rows."""

from dataclasses import dataclass
from typing import Any

from ..._support.checks import one_of


@dataclass(frozen=True)
class RowOptions:
    """As the user gave them. From `freq_weights` on, each is a column's name or its values."""

    missing: str = "drop"
    collinear: str = "raise"
    subset: Any = None
    partition: Any = None
    freq_weights: Any = None
    sample_weight: Any = None
    groups: Any = None
    offset: Any = None
    exposure: Any = None
    trials: Any = None

    def __post_init__(self) -> None:
        one_of(self.missing, "missing", ("drop", "raise", "partial"))
        one_of(self.collinear, "collinear", ("raise", "drop"))

    @property
    def per_row(self) -> dict[str, Any]:
        """Those that are given and have a value in each row, by name."""
        names = "freq_weights", "sample_weight", "groups", "offset", "exposure", "trials"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}
