"""The first pass: counts of all rows, and a design sample from which designs can be learnt.

The design sample is a random sample, and the rows that it must not lack: some of every level and
combination of levels, and those where a column, a term or a transform's argument is extreme.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.language.expression import Categories, Expression
from ..._formula.tables.frame import Frame, Rows, tidy
from ..._formula.training.chosen import ChosenRows, Gaps
from ..._formula.training.options import RowOptions
from ..._support.checks import LARGEST_VALUE, LIMITS
from .frames import caught, chunks, computed, tasks

RANDOM_ROWS = 50_000  # quantiles of so many are within about 0.2% of their order
_LEVEL_ROWS = 50  # enough for the columns that a level has of its own
_MOST_LEVELS = 5 * LIMITS["design columns"]  # more are refused whatever their number
_UNUSABLE_ROWS = 10_000  # kept for the message that names them
_GROUP_ROWS = 200  # past these, a group's rows are less likely to be drawn
_FAN_IN = 8


@dataclass(frozen=True)
class Scan:
    """Of some partitions."""

    table: pd.DataFrame  # complete rows, in their order
    priorities: np.ndarray  # of those rows: the lowest make a random sample
    gaps: Gaps
    totals: pd.Series  # see `_totals`


def _totals(chosen: ChosenRows) -> pd.Series:
    """Sums that add up over partitions. A key is (what, column)."""
    sample = chosen.sample(*[np.zeros((len(chosen.rows), 0))] * 4)
    if not len(sample):
        return pd.Series(dtype=float)
    weights = sample.row_weights
    units = sample.unit_counts
    totals = {("weight", ""): weights.sum(), ("groups", ""): len(units)}
    totals |= {("units", ""): units.sum(), ("squares", ""): units @ units}
    for name, column in chosen.rows.columns.items():
        if column.dtype.kind in "iuf":
            known = np.isfinite(values := column.to_numpy(float))
            totals["sum", name] = weights @ np.where(known, values, 0.0)
            totals["weight", name] = weights @ known
    return pd.Series(totals, dtype=float)


def _extremes(values: Any) -> list[int]:
    """The rows where each column is least, greatest or unusable."""
    values = np.asarray(values)
    if values.dtype.kind not in "iuf" or not values.ndim:
        return []
    values = values.reshape(len(values), -1)
    rows = [*values.argmin(axis=0), *values.argmax(axis=0)]
    if not (np.abs(values[rows]) <= LARGEST_VALUE).all():
        rows += [*np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE).all(axis=1))[:_UNUSABLE_ROWS]]
    return rows


def _of_each_level(codes: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Some rows with each code, and always its first."""
    counts = np.bincount(codes)
    likely = np.flatnonzero((priorities * counts[codes] < 2 * _LEVEL_ROWS) & (codes < _MOST_LEVELS))
    likely = likely[np.argsort(priorities[likely], kind="stable")]
    ranks = pd.Series(codes[likely]).groupby(codes[likely]).cumcount().to_numpy()
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[:_MOST_LEVELS]
    return np.append(likely[ranks < _LEVEL_ROWS], firsts)


@dataclass(frozen=True)
class Scanner:
    """Holds each factor as its code, its columns and the caller's names that it uses."""

    factors: Sequence[tuple[str, list[str], dict[str, Any]]]
    terms: Sequence[tuple[str, ...]]
    options: RowOptions

    @property
    def needs_whole_parts(self) -> bool:
        return self.options.groups is not None

    def _expressions(self) -> dict[str, Expression]:
        return {code: Expression(code, columns, scope) for code, columns, scope in self.factors}

    def chosen(self, table: pd.DataFrame) -> ChosenRows:
        return ChosenRows(Frame(table), self._expressions().values(), self.options)

    def complete(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[self.chosen(table).keep]

    def _needed(self, rows: Rows, priorities: np.ndarray) -> list[int]:
        needed = [row for column in rows.columns.values() for row in _extremes(column)]

        def stand_in(site: Any, *arguments: Any, **keywords: Any) -> Any:
            """For a transform, which cannot learn from one partition."""
            for argument in arguments:
                needed.extend(_extremes(argument) if np.shape(argument)[:1] == (len(rows),) else [])
            return arguments[0]

        numbers = {}
        levels = {}
        for code, expression in self._expressions().items():
            try:
                value = expression.evaluate(rows, stand_in)
            except ValueError:
                if expression.sites:  # its code needs the transform's own result
                    continue
                raise
            declared = isinstance(value, Categories)
            value = value.data if declared else value
            if np.shape(value)[:1] != (len(rows),):
                continue  # the design sample gets the error
            column = tidy(value.array if isinstance(value, pd.Series) else np.asarray(value))
            if column.ndim == 1 and (declared or column.dtype.kind not in "iuf"):
                levels[code] = pd.factorize(column, use_na_sentinel=False)[0]
            elif column.dtype.kind in "iuf":
                numbers[code] = np.asarray(column, dtype=float).reshape(len(rows), -1)
                needed += [] if expression.is_column else _extremes(numbers[code])
        for term in self.terms:
            coded = [levels[code] for code in term if code in levels]
            if coded:
                codes = reduce(lambda a, b: pd.factorize(a * (b.max() + 1) + b)[0], coded)
                needed += [*_of_each_level(codes, priorities)]
            if len(term) > 1 and (measured := [numbers[c][:, 0] for c in term if c in numbers]):
                sizes = np.abs(np.prod(measured, axis=0))
                by_level = pd.Series(np.nan_to_num(sizes)).groupby(
                    codes if coded else np.zeros(len(rows))
                )
                needed += [*by_level.idxmax()[:_MOST_LEVELS]]
        return needed

    def _thinned(self, scan: Scan, chosen: ChosenRows) -> Scan:
        table, priorities = scan.table, scan.priorities
        if len(table) <= RANDOM_ROWS:
            return scan
        kept = np.zeros(len(table), dtype=bool)
        kept[np.argpartition(priorities, RANDOM_ROWS)[:RANDOM_ROWS]] = True
        kept[self._needed(chosen.rows, priorities)] = True
        kept[[row for column in chosen.columns.values() for row in _extremes(column)]] = True
        return Scan(table[kept], priorities[kept], scan.gaps, scan.totals)

    def joined(self, *scans: Scan) -> Scan:
        from dask.dataframe.dispatch import concat

        if len(scans) == 1:
            return scans[0]
        # A partition without rows may have other types than the rest.
        table = concat([scan.table for scan in scans if len(scan.table)] or [scans[0].table])
        totals = [scan.totals for scan in scans if len(scan.totals)] or [scans[0].totals]
        whole = Scan(
            table,
            np.concatenate([scan.priorities for scan in scans]),
            reduce(Gaps.joined, (scan.gaps for scan in scans)),
            reduce(lambda a, b: a.add(b, fill_value=0.0), totals),
        )
        return self._thinned(whole, self.chosen(table))

    def __call__(self, partition: pd.DataFrame, number: int) -> Scan:
        rng = np.random.default_rng(number)
        scans = []
        for table in chunks(partition, whole=self.needs_whole_parts):
            chosen = self.chosen(table)
            priorities = rng.random(len(chosen.rows))
            if (groups := chosen.groups) is not None and len(groups):
                nth = pd.Series(groups).groupby(groups).cumcount().to_numpy()
                priorities = np.where(
                    nth < _GROUP_ROWS, priorities[groups], priorities[groups] + priorities
                )
            complete = table if chosen.keep.all() else table[chosen.keep]
            scans.append(
                self._thinned(Scan(complete, priorities, chosen.gaps, _totals(chosen)), chosen)
            )
        return self.joined(*scans)

    def run(self, partitions: Sequence[Any]) -> Scan:
        """Scans are joined on the workers, so the client gets one."""
        from dask import delayed

        level = tasks(self, partitions)
        join = delayed(self.joined, pure=False, traverse=False)
        while len(level) > 1:
            level = [
                delayed(caught, pure=False)(join, *level[first : first + _FAN_IN])
                for first in range(0, len(level), _FAN_IN)
            ]
        return computed(level)[0]
