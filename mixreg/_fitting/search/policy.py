"""What a selection asks of the search. A single fit asks nothing."""

from collections.abc import Sequence
from typing import NamedTuple

_CALIBRATING = 10  # values of K, from which a sweep gives the slope heuristic enough fits


class Policy(NamedTuple):
    """With `calibrating`, the needless K are all searched alike, for the slope heuristic."""

    calibrating: bool = False

    @classmethod
    def of_selection(cls, ks: Sequence[int]) -> "Policy":
        return cls(len(ks) >= _CALIBRATING)
