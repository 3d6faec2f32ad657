"""Options with a value in each row: weights, offsets, exposures and trials."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._support.checks import LARGEST_VALUE, listed
from ...exceptions import DataError
from .frame import Frame, refuse_disguised, tidy

COLUMN_OPTIONS = ("offset", "exposure", "trials")  # new rows must bring these too
_MOST_COORDINATES = 3


def _whole(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values == np.round(values)) & (values <= 1e15)


# For each option: which values it allows, the rule in words, and the way out.
_RULES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str, str]] = {
    "freq_weights": (
        _whole,
        "count identical rows, so they must be whole numbers from 0",
        "For sampling weights, use sample_weight.",
    ),
    "sample_weight": (lambda v: v >= 0, "must be finite and not negative", "Correct that row."),
    "offset": (np.isfinite, "must be finite", "Correct or drop that row."),
    "exposure": (lambda v: v > 0, "must be positive and finite", "Drop the rows without exposure."),
    "trials": (_whole, "must be whole numbers from 0", "Correct or drop that row."),
}


def checked_values(
    values: pd.Series, option: str, given: object, index: pd.Index, used: np.ndarray | bool = True
) -> np.ndarray:
    """As floats, with NaN where one is missing. Only the `used` rows must keep the rule."""
    name = option + (f" ({given!r})" if isinstance(given, str) else "")
    column = tidy(values.array)
    refuse_disguised(column, given if isinstance(given, str) else option)
    if column.dtype.kind not in "biuf":
        raise DataError(f"{name} must be numbers; got {listed(column[:3].tolist())}.")
    numbers = column.to_numpy(float, copy=True)
    allowed, rule, way_out = _RULES[option]
    wrong = used & ~np.isnan(numbers) & ~(allowed(numbers) & (np.abs(numbers) <= LARGEST_VALUE))
    if wrong.any():
        raise DataError(
            f"{name} {rule}; got {numbers[wrong][0]:g} in row {listed(index[wrong][:1])}. {way_out}"
        )
    return numbers


def effective(weights: np.ndarray) -> np.ndarray:
    """Sampling weights that sum to Kish's effective number of units, whatever their scale."""
    relative = weights / weights.max()
    return relative * (relative.sum() / (relative @ relative))


def coordinate_names(partition: Any) -> tuple[str, ...]:
    """Those that the argument gives; none for None."""
    names = [] if partition is None else [partition] if isinstance(partition, str) else partition
    if not isinstance(names, list | tuple | pd.Index) or not all(isinstance(n, str) for n in names):
        raise TypeError(
            f"partition must list the names of columns, as in ['r', 'c']; got {partition!r:.80}."
        )
    if partition is not None and not 0 < len(set(names)) == len(names) <= _MOST_COORDINATES:
        raise DataError(
            f"partition takes one to three different coordinates; got {listed(names) or 'none'}. "
            "Put any other covariate of the weights in gate=."
        )
    return tuple(names)


def positions(frame: Frame, names: Sequence[str]) -> np.ndarray:
    """(rows, coordinates), with NaN where one is missing."""
    columns = []
    for name in names:
        column = tidy(frame.raw(name).array)
        refuse_disguised(column, name)
        if column.dtype.kind not in "iuf" and column.notna().any():
            raise DataError(
                f"The coordinate {name!r} must hold numbers; got {listed(column[:3].tolist())}. "
                "For weights that differ between levels, put it in gate=."
            )
        columns.append(column.to_numpy(float, na_value=np.nan))
    return np.column_stack(columns)


def check_positions(values: np.ndarray, names: Sequence[str], index: pd.Index) -> None:
    """Those of the training rows must all be known, and span a box."""
    for name, column in zip(names, values.T, strict=True):
        if (wrong := ~(np.abs(column) <= LARGEST_VALUE)).any():
            raise DataError(
                f"The coordinate {name!r} is missing or infinite in {wrong.sum()} of the rows: "
                f"{listed(index[wrong], 3)}. Each row needs a place: fill them in, or drop them."
            )
        if not np.ptp(column):
            raise DataError(
                f"The coordinate {name!r} is constant on the rows in use, so no cell can be cut "
                "along it. Take it out of partition."
            )
