"""Arrays as named columns, so that they take the same path as a frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._support.checks import check_limit
from ...exceptions import DataError
from .foreign import as_pandas

_PREFIXES = {
    "endog": "y",
    "exog": "x",
    "exog_gate": "z",
    "exog_variance": "v",
    "exog_shared": "s",
    "exog_random": "r",
    "partition": "position",
}


def _as_table(values: Any, role: str, width: int | None) -> pd.DataFrame:
    values = as_pandas(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        return pd.DataFrame(values)
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise DataError(f"The rows of {role} have unequal lengths.") from None
    if array.ndim not in (1, 2):
        raise DataError(
            f"{role} must have one row per observation, in one or two dimensions; its shape is "
            f"{array.shape}. For a formula, use MixtureRegression.from_formula."
        )
    one_row = array.ndim == 1 and width is not None and width > 1
    return pd.DataFrame(array[None] if one_row else array, copy=False)


def _names(table: pd.DataFrame, role: str, design_info: Any) -> tuple[str, ...]:
    if design_info is not None:
        return tuple(design_info.column_names)
    if not isinstance(table.columns, pd.RangeIndex):
        return tuple(map(str, table.columns))
    if role == "endog" and table.shape[1] == 1:
        return ("y",)
    names: list[str] = []
    for position in range(table.shape[1]):
        if role != "endog" and "const" not in names and table[position].eq(1).all():
            names.append("const")
        else:
            names.append(f"{_PREFIXES[role]}{len(names) + ('const' not in names)}")
    return tuple(names)


def named_columns(
    arrays: Mapping[str, Any], known: Mapping[str, tuple[str, ...]] | None = None
) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """One frame for all the arrays, and the names of each one's columns."""
    columns: dict[str, pd.Series] = {}
    names: dict[str, tuple[str, ...]] = {}
    lengths = {}
    indexes = {}
    for role, values in arrays.items():
        table = _as_table(values, role, len(known[role]) if known else None)
        lengths[role] = len(table)
        if len(set(lengths.values())) > 1:
            raise DataError(f"The arrays must have the same number of rows; they have {lengths}.")
        what = "responses" if role == "endog" else "design columns"
        check_limit(what, table.shape[1], role, "Rows are observations: is it transposed?")
        if isinstance(values, pd.Series | pd.DataFrame):
            indexes[role] = table.index
        if known and set(known[role]) <= set(table.columns):
            table = table[list(known[role])]
        headings = (
            known[role] if known else _names(table, role, getattr(values, "design_info", None))
        )
        if not headings or len(headings) != table.shape[1]:
            raise DataError(
                f"{role} has {table.shape[1]} columns; it needs {len(headings) or 'some'}."
            )
        names[role] = headings
        for position, name in enumerate(headings):
            column = table.iloc[:, position].reset_index(drop=True)
            if column.dtype.kind == "b" and role != "endog":
                column = column.astype("Float64")
            if name in columns and (headings.count(name) > 1 or not _equal(columns[name], column)):
                raise DataError(f"Two different columns are named {name!r}. Rename one.")
            columns[name] = column
    frame = pd.DataFrame(columns, copy=False)
    for role, index in indexes.items():
        if not index.equals(next(iter(indexes.values()))):
            raise DataError(
                f"The index of {role} differs from that of {next(iter(indexes))}. Align them, or "
                "pass .to_numpy() if the rows are in the same order."
            )
        frame.index = index
    return frame, names


def _equal(first: pd.Series, second: pd.Series) -> bool:
    return bool(((first == second) | (first.isna() & second.isna())).all())
