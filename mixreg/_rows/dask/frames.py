"""What is asked of a Dask frame directly: one task for each partition, or a lazy result."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from ..._formula.tables.foreign import outline
from ..._formula.tables.frame import Frame
from ..._support.checks import listed
from ..._support.parallel import one_blas_thread
from ...exceptions import DataError, MixregError

_CHUNK_ROWS = 500_000  # handled at once, so that a large partition needs little more than itself


def refuse(what: str, way_out: str = "") -> ValueError:
    return ValueError(
        f"{what} needs its rows in memory, and those of a Dask DataFrame stay on the workers. "
        + (way_out or "Use a part of them, as in data.sample(frac=0.01).compute().")
    )


def column_name(frame: Any, value: Any, option: str) -> Any:
    """The frame's own label for the column that an option names."""
    if not isinstance(value, str):
        raise refuse(f"{option} as values", "Make it a column, and pass its name.")
    return Frame(outline(frame)).raw(value).name


def chunks(table: pd.DataFrame, *, whole: bool) -> Iterator[pd.DataFrame]:
    """At least one. Groups need their partition `whole`."""
    step = max(len(table), 1) if whole else _CHUNK_ROWS
    return (table.iloc[first : first + step] for first in range(0, max(len(table), 1), step))


def caught(function: Callable[..., Any], *arguments: Any) -> Any:
    """A task's value, or the error about its rows, which the client raises in their order."""
    for argument in arguments:
        if isinstance(argument, MixregError):
            return argument
    try:
        with one_blas_thread:
            return function(*arguments)
    except MixregError as error:
        return error


def tasks(function: Callable[[Any, int], Any], partitions: Sequence[Any]) -> list[Any]:
    """function(partition, its number), delayed. The function travels once."""
    from dask import delayed

    sent = delayed(function, pure=False, traverse=False)
    return [
        delayed(caught, pure=False)(sent, partition, number)
        for number, partition in enumerate(partitions)
    ]


def computed(delayed: Sequence[Any]) -> Sequence[Any]:
    """On Dask's current scheduler, which repeats the work of a worker that is lost."""
    import dask

    values = dask.compute(*delayed, optimize_graph=False)
    for value in values:
        if isinstance(value, MixregError):
            raise value
    return values


def by_partition(frame: Any, function: Callable[[pd.DataFrame], Any], names: Sequence[Any]) -> Any:
    """The function's result on each partition, lazily. A missing column is an error at once.

    Dask fuses Parquet files by the share of columns that are read. The result lines up with the
    frame's other columns only if it too names those that it reads.
    """
    empty = Frame(outline(frame))
    meta = function(empty.table)
    known = [n for n in names if isinstance(n, str) and n in empty]
    labels = list(dict.fromkeys(empty.raw(name).name for name in known))
    return frame[labels or list(frame.columns[:1])].map_partitions(function, meta=meta)


def _distinct(labels: pd.Series) -> pd.Series:
    return labels.dropna().drop_duplicates()


def check_groups(frame: Any, groups: Any) -> None:
    """Raise unless each group lies within one partition."""
    if groups is None:
        raise DataError("The model has groups: pass groups= as the name of a column.")
    import dask

    labels = frame[column_name(frame, groups, "groups")]
    if frame.npartitions == 1:
        return
    counts = labels.map_partitions(_distinct, meta=outline(frame)[labels.name]).value_counts()
    # Unfused: reading more columns fuses fewer files, and fusing never splits a group.
    with dask.config.set({"optimization.tune.active": False}):
        split = counts[counts > 1].nlargest(1).compute()
    if len(split):
        raise DataError(
            f"The group {listed(split.index)} of {groups!r} lies in {split.iloc[0]} partitions, "
            f"and each must lie within one. Arrange that with data.shuffle(on={groups!r}), and "
            "write the result to Parquet or persist it, so that no pass shuffles again."
        )
