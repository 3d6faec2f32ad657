"""The user's table, whatever its type, as plain columns. The original is never written to."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..._support.checks import listed, plain
from ..._support.types import Data
from ...exceptions import DataError
from .foreign import as_pandas, unpacked

Column = Any  # a Series with a default index, or a matrix

_NUMBER = re.compile(r"[\s$€£+−(-]*[.,]?\d[\d\s.,'’]*([eE][+-]?\d+)?[\s%$€£)]*")  # noqa: RUF001
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([ T].*)?")


@dataclass(frozen=True)
class Frame:
    """Named columns of one length. `extra` holds matrices and arrays from the caller's scope."""

    table: pd.DataFrame
    extra: dict[str, Any] = field(default_factory=dict)
    made_up: bool = False  # whether the package made it, as for a grid, and not the user

    @classmethod
    def of(cls, data: Data | None, needed: Collection[str] = ()) -> "Frame":
        """The `needed` names tell whether a Series is a column or a row."""
        if isinstance(data, Frame):
            return data
        data = as_pandas(data)
        if isinstance(data, pd.DataFrame):
            return cls(data)
        if isinstance(data, pd.Series):
            is_row = types.infer_dtype(data.index) == "string" and data.name not in data.index
            if needed and is_row:
                is_row = data.name not in needed or set(needed) <= set(data.index)
            return cls(data.to_frame().T if is_row and len(data) else data.to_frame())
        if isinstance(data, Mapping):
            return cls._of_mapping(data)
        if isinstance(data, np.ndarray) and data.dtype.names:
            return cls(pd.DataFrame(data))
        raise TypeError(
            "data must be a pandas or polars DataFrame, or a dict of columns; got "
            f"{type(data).__name__}. Read files with pandas.read_csv; collect lazy frames."
        )

    @classmethod
    def _of_mapping(cls, data: Mapping[str, Any]) -> "Frame":
        data = {name: as_pandas(values) for name, values in data.items()}
        lengths = {name: len(values) for name, values in data.items() if types.is_list_like(values)}
        if len(set(lengths.values())) > 1:
            raise DataError(f"The columns of data must have one length; they have {lengths}.")
        matrices = {name: np.asarray(data[name]) for name in lengths if np.ndim(data[name]) > 1}
        columns = {name: values for name, values in data.items() if name not in matrices}
        indexed = any(isinstance(values, pd.Series) for values in columns.values())
        index = None if indexed else pd.RangeIndex(max(lengths.values(), default=1))
        return cls(pd.DataFrame(columns, index=index), matrices)

    def __len__(self) -> int:
        return len(self.table.index)

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @cached_property
    def _names(self) -> dict[str, Any]:
        # Python normalises the names in a formula, so µ there must find µ here.
        labels = list(self.table.columns)
        names = {unicodedata.normalize("NFKC", str(label)): label for label in labels}
        return names | {str(label): label for label in labels}

    def __contains__(self, name: object) -> bool:
        return name in self.extra or name in self._names

    @property
    def names(self) -> list[str]:
        return [*map(str, self.table.columns), *self.extra]

    def raw(self, name: str) -> Column:
        if name in self.extra:
            return self.extra[name]
        if name not in self._names:
            raise DataError(self.not_found(name))
        column = self.table[self._names[name]]
        if isinstance(column, pd.DataFrame):
            raise DataError(f"The data have several columns named {name!r}. Rename or drop one.")
        return column

    def unshared(self) -> "Frame":
        """One that later edits of the user's table do not reach. pandas 3 copies on write."""
        return Frame(self.table.copy(deep=pd.__version__.startswith("2.")), self.extra)

    def missing(self, name: str) -> np.ndarray:
        column = self.raw(name)
        if isinstance(column.dtype, pd.api.extensions.ExtensionDtype) and column.dtype.kind == "f":
            return np.isnan(column.to_numpy(float, na_value=np.nan))  # these hold NaN apart from NA
        gaps = np.asarray(pd.isna(column.array if column.ndim == 1 else column))
        return np.asarray(gaps.any(axis=1)) if gaps.ndim > 1 else gaps

    def take(self, names: Iterable[str], keep: np.ndarray) -> "Rows":
        """A copy of some columns on some rows, in NumPy's types."""
        everything = keep.all()
        columns = {}
        for name in names:
            column = self.raw(name)
            values = column.array if column.ndim == 1 else column
            columns[name] = tidy(values.copy() if everything else values[keep])
        return Rows(columns, self.index if everything else self.index[keep])

    def aligned(self, values: Any, name: str) -> pd.Series:
        """A column name, or one value per row, as a Series in the order of the rows."""
        if isinstance(values, str):
            return self.raw(values)
        values = one_column(values)
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            if values.index.is_unique and self.index.isin(values.index).all():
                return values.reindex(self.index)
            raise DataError(
                f"The index of {name} does not match that of the data. Pass a column name, or "
                "its .to_numpy() if the rows are in the same order."
            )
        if np.shape(values) != (len(self),):
            raise DataError(
                f"{name} must be a column name or hold one value for each of the {len(self)} "
                f"rows; its shape is {np.shape(values)}."
            )
        return pd.Series(as_pandas(values))

    def not_found(self, name: str) -> str:
        """Why a column may be missing."""
        names = self.names
        message = f"The data have no column {name!r}."

        def bare(text: Any) -> str:
            return str(text).strip().removeprefix("\ufeff").removeprefix("ï»¿").strip('" ').lower()

        def holds_name(text: Any) -> bool:
            return bare(name) in map(bare, re.split(r"[;\t|,]|\s+", str(text)))

        for other in names:
            if bare(other) == bare(name):
                message += f" Did you mean {other!r}? Letter case and spaces count."
                if str(other) != str(other).strip():
                    message += " To trim all names, use data.rename(columns=str.strip)."
                return message
        if len(names) == 1 and holds_name(names[0]):
            return (
                f"{message} Their only column is {names[0][:80]!r}: the file has another "
                "separator. Pass sep=';' or the like to read_csv, and decimal=',' if needed."
            )
        top = self.table.head(10)
        if any(
            map(holds_name, [*top.to_numpy().ravel()[:2000], *top.index.to_frame().values.flat])
        ):
            return (
                f"{message} The name appears in the first rows, so the file has lines above its "
                "header: pass skiprows= to read_csv."
            )
        if name in self.index.names:
            return f"{message} It is in the index: use data.reset_index()."
        near = difflib.get_close_matches(bare(name), {bare(other) for other in names}, 1, 0.5)
        hint = "".join(f" Did you mean {other!r}?" for other in names if [bare(other)] == near)
        return f"{message}{hint} The columns are {listed(names, 12) or 'none'}."


@dataclass(frozen=True)
class Rows:
    """The columns that formulas use, on the rows that are used."""

    columns: dict[str, Column]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.index)

    def some(self, positions: np.ndarray, names: Iterable[str]) -> "Rows":
        columns = {name: self.columns[name] for name in names}
        picked = {n: tidy((c.array if c.ndim == 1 else c)[positions]) for n, c in columns.items()}
        return Rows(picked, self.index[positions])

    def label(self, position: Any) -> str:
        return repr(plain(self.index[int(position)]))


def one_column(values: Any) -> Any:
    """A table or a matrix with a single column as that column; anything else as it is."""
    if np.shape(values)[1:] != (1,):
        return values
    return values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asarray(values)[:, 0]


def tidy(values: Any) -> Column:
    """Numbers and booleans in NumPy's widest types, however they were held."""
    if values.ndim > 1:
        return values
    values = unpacked(values)
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)
    kind = getattr(dtype, "kind", "O")
    if kind == "O" and not isinstance(dtype, pd.CategoricalDtype | pd.StringDtype):
        values = np.asarray(values, dtype=object)
        inferred = types.infer_dtype(values)
        real = inferred in ("floating", "mixed-integer-float", "decimal")
        kind = "f" if real else {"integer": "i", "boolean": "b"}.get(inferred, "O")
    if kind in "iub" and pd.isna(values).any():
        kind = "f"
    if kind in "iu" and len(values):
        values = np.asarray(values, dtype=object if dtype == np.dtype(object) else dtype)
        if not -(2**63) <= int(values.min()) <= int(values.max()) < 2**63:
            kind = "f"
    if kind == "f":
        values = pd.Series(values, copy=False).to_numpy(float, na_value=np.nan)
    elif kind in "iub":
        values = np.asarray(values, dtype=bool if kind == "b" else np.int64)
    return pd.Series(values, copy=False)


def refuse_disguised(values: pd.Series, name: str) -> None:
    """Raise if a column that is about to become categories really holds numbers or dates."""
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind in "biuf":
        return
    counts = values.value_counts(sort=False)
    distinct = counts.index[:5000].tolist()
    counts = counts.to_numpy()[:5000]
    timed = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
    dates = np.array([bool(_DATE.fullmatch(str(value))) for value in distinct])
    if types.infer_dtype(distinct) in timed or (len(dates) and counts @ dates > counts.sum() / 2):
        raise DataError(
            f"{name!r} holds dates or times, such as {str(distinct[0])!r}. Make it a number first, "
            f"as in (pd.to_datetime(data[{name!r}]) - pd.Timestamp('2020-01-01')).dt.days, or "
            f"write C({name}) for one level per value."
        )
    numeric = np.array([bool(_NUMBER.fullmatch(str(value))) for value in distinct])
    if numeric.any() and (numeric.mean() >= 0.5 or counts @ numeric > counts.sum() / 2):
        unreadable = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").isna()
        example = distinct[int((numeric * (1 + unreadable.to_numpy())).argmax())]
        words = [value for value, is_number in zip(distinct, numeric, strict=True) if not is_number]
        others = f", apart from {listed(words, 3)}" if words else ""
        raise DataError(
            f"{name!r} is text that looks like numbers, such as {example!r}{others}. Read it as "
            "numbers, with read_csv's decimal=, thousands= or na_values= or with pd.to_numeric, "
            f"or write C({name}) if the values are categories."
        )
