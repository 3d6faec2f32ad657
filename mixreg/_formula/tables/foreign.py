"""Other libraries' tables: polars and Arrow as pandas, with their integers and levels; and Dask."""

from typing import Any

import numpy as np
import pandas as pd

from ..._support.types import Data


def is_lazy(values: Any) -> bool:
    """Whether it is a Dask collection."""
    return hasattr(type(values), "__dask_graph__")


def is_remote(data: Data | None) -> bool:
    """Whether it is a Dask DataFrame."""
    return is_lazy(data) and hasattr(data, "columns") and hasattr(data, "map_partitions")


def outline(data: Data | None) -> Any:
    """For a Dask DataFrame, a pandas one with its columns and no rows; anything else as it is."""
    if not is_remote(data):
        return data
    from dask.dataframe.dispatch import make_meta

    return make_meta(data)


def _converted(column: Any) -> Any:
    import narwhals as nw

    if getattr(getattr(column.to_native(), "type", None), "ordered", False):  # Arrow's dictionary
        return column.to_native().to_pandas().array
    gaps = column.is_null().to_numpy()
    if column.dtype.is_integer() and column.dtype not in (nw.Int128, nw.UInt128):
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), gaps)
    if column.dtype == nw.Boolean:
        return pd.arrays.BooleanArray(column.fill_null(False).to_numpy(), gaps)
    if column.dtype == nw.Enum:
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    if column.dtype == nw.Categorical:
        # Its own order is that of first appearance, which would make the reference an accident.
        return pd.Categorical(column.to_list())
    return column.to_numpy() if column.dtype.is_float() else pd.Series(column.to_list()).array


def unpacked(values: Any) -> Any:
    """A sparse array of pandas as a dense one, and Arrow's ordered levels as a Categorical."""
    if isinstance(values.dtype, pd.SparseDtype):
        return np.asarray(values)
    if getattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered", False):
        return values.__arrow_array__().to_pandas().array
    return values


def as_pandas(values: Any) -> Any:
    """A table or a column of another library in pandas; anything else as it is."""
    if is_lazy(values):
        raise TypeError(
            "A Dask collection is never collected in silence, and this needs its rows in memory. "
            "Pass a part, as in data.sample(frac=0.01).compute(). from_formula, select_model, "
            "predict, logpdf and posterior take a Dask DataFrame as data."
        )
    if isinstance(values, pd.DataFrame | pd.Series) or not hasattr(values, "to_pandas"):
        return values
    import narwhals as nw

    wrapped = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame):
        columns = {name: _converted(wrapped[name]) for name in wrapped.columns}
        return pd.DataFrame(columns, copy=False)
    if isinstance(wrapped, nw.Series):
        return pd.Series(_converted(wrapped), name=wrapped.name or None)
    return values.to_pandas()
