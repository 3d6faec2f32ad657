"""Numeric rows, and the ways to draw from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._support.checks import check_limit, listed
from ..exceptions import DataError

# The columns that place the rows of a chain: a code for each series, and whole periods.
SERIES, PERIOD = "series", "period"


def filled(values: np.ndarray) -> np.ndarray:
    """With other values of each column in its gaps, for starts and units."""
    values = values.copy()
    for column in values.T:
        gaps = np.isnan(column)
        column[gaps] = np.resize(column[~gaps], gaps.sum())  # zeros if there are none
    return values


@dataclass(frozen=True)
class Sample:
    """Responses and designs, one row per observation.

    In new data, an incomplete row is NaN throughout and in group -1.
    """

    y: np.ndarray  # without columns, for new rows that bring no response
    x: np.ndarray  # mean design
    z: np.ndarray  # gate design
    v: np.ndarray  # variance design, possibly without columns
    weights: np.ndarray | None = None  # how much each row counts
    groups: np.ndarray | None = None  # codes 0, 1, ...
    group_weights: np.ndarray | None = None  # how many groups each stands for
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # others that a family reads
    surveyed: bool = False  # whether the units' weights are sampling weights, and not repeats
    index: Any = None  # the rows' labels, where results are reported by row
    group_labels: Any = None  # likewise, by code

    def __len__(self) -> int:
        return len(self.y)

    @property
    def counts(self) -> np.ndarray:
        return np.broadcast_to(1.0, len(self)) if self.weights is None else self.weights

    @property
    def nobs(self) -> int:
        return len(self) if self.weights is None or self.surveyed else round(self.weights.sum())

    @property
    def row_weights(self) -> np.ndarray:
        """How much each row counts, with the weight of its group."""
        return (
            self.counts
            if self.group_weights is None
            else self.counts * self.by_row(self.group_weights)
        )

    @property
    def offset(self) -> np.ndarray:
        """(rows, 1) or (1, 1): what is added to every linear predictor."""
        offset = self.columns.get("offset", 0.0) + np.log(self.columns.get("exposure", 1.0))
        return np.reshape(offset, (-1, 1))

    @property
    def zeros_design(self) -> np.ndarray:
        """That of the log odds of a zero by row, which is a constant without a formula."""
        return self.columns.get("zeros", np.broadcast_to(1.0, (len(self), 1)))

    @property
    def rows_are_units(self) -> bool:
        """Whether each row is independent of the others."""
        return self.groups is None

    @property
    def is_mergeable(self) -> bool:
        """Whether equal rows may be merged, as they may where each group is one plain row."""
        if self.groups is None:
            return True
        return self.group_weights is None and self.unit_count == len(self) == self.nobs

    @property
    def unit_of_row(self) -> np.ndarray:
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def unit_name(self) -> str:
        return "row" if self.groups is None else "group"

    @property
    def unit_labels(self) -> Any:
        return self.index if self.groups is None else self.group_labels

    @property
    def unit_count(self) -> int:
        """Independent units: groups, or else rows."""
        return len(self) if self.groups is None else int(self.groups.max()) + 1

    @property
    def unit_counts(self) -> np.ndarray:
        """How much each unit counts. Repeating a row of a group leaves it one group."""
        if self.groups is None:
            return self.counts
        return np.ones(self.unit_count) if self.group_weights is None else self.group_weights

    @property
    def unit_copies(self) -> np.ndarray:
        """How many times each unit was observed."""
        return np.ones(self.unit_count) if self.surveyed else self.unit_counts

    @property
    def leaders(self) -> np.ndarray | slice:
        """The first row of each unit."""
        return slice(None) if self.groups is None else np.unique(self.groups, return_index=True)[1]

    def refuse(self, values: np.ndarray, wrong: np.ndarray, rule: str, way_out: str) -> None:
        """Raise a DataError that names the first wrong value and its row, if there is one."""
        if len(rows := np.flatnonzero(wrong & ~np.isnan(values))):
            row = listed(rows[:1] if self.index is None else self.index[rows[:1]])
            more = f", and {len(rows) - 1:,} more rows are at fault" if len(rows) > 1 else ""
            raise DataError(f"{rule}; it has {values[rows[0]]:.10g} in row {row}{more}. {way_out}")

    def by_unit(self, per_row: np.ndarray | float) -> np.ndarray:
        """The sum over the rows of one copy of each unit."""
        if self.groups is None:
            return np.broadcast_to(per_row, len(self))
        return np.bincount(self.groups, self.counts * per_row)

    def by_row(self, per_unit: np.ndarray) -> np.ndarray:
        """The value of each row's unit."""
        return per_unit if self.groups is None else per_unit[self.groups]

    def in_units(self, codes: np.ndarray | None) -> "Sample":
        """The same rows in other units, each counted once. With None, the rows are the units."""
        return replace(self, groups=codes, group_weights=None)

    def with_unit_counts(self, counts: np.ndarray) -> "Sample":
        if self.groups is None:
            return replace(self, weights=counts)
        return replace(self, group_weights=counts)

    def take(self, rows: np.ndarray | slice) -> "Sample":
        """These rows, with their groups numbered anew."""
        weights = None if self.weights is None else self.weights[rows]
        groups = group_weights = None
        if self.groups is not None:
            kept, groups = np.unique(self.groups[rows], return_inverse=True)
            group_weights = None if self.group_weights is None else self.group_weights[kept]
        columns = {name: values[rows] for name, values in self.columns.items()}
        designs = self.y[rows], self.x[rows], self.z[rows], self.v[rows]
        return Sample(*designs, weights, groups, group_weights, columns, self.surveyed)

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        """The rows of all, whose groups stay apart."""

        def stacked(name: str) -> Any:
            values = [getattr(part, name) for part in parts]
            return None if values[0] is None else np.concatenate(values)

        first = parts[0]
        groups = stacked("groups")
        if groups is not None:
            counts = [part.unit_count for part in parts]
            groups = groups + np.repeat(np.cumsum(counts) - counts, list(map(len, parts)))
        columns = {
            name: np.concatenate([part.columns[name] for part in parts]) for name in first.columns
        }
        designs = map(stacked, ("y", "x", "z", "v", "weights"))
        return cls(*designs, groups, stacked("group_weights"), columns, first.surveyed)  # type: ignore[call-arg, misc, arg-type]

    def with_units(self, counts: np.ndarray) -> "Sample":
        """The sample in which unit u occurs counts[u] times."""
        if self.groups is None:
            weights = counts * (self.counts if self.surveyed else 1.0)
            return replace(self, weights=weights).take(np.flatnonzero(counts))
        copies = counts.astype(int)[self.groups]
        rows = np.repeat(np.arange(len(self)), copies)
        nth_copy = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
        codes = self.groups[rows] + self.unit_count * nth_copy
        kept, groups = np.unique(codes, return_inverse=True)
        weights = self.unit_counts[kept % self.unit_count] if self.surveyed else None
        return replace(self.take(rows), groups=groups, group_weights=weights)

    def expanded(self) -> "Sample":
        """Each row as many times as it occurs."""
        if self.weights is None or self.surveyed:
            return self
        way_out = "Simulation needs a draw for each. Use bootstrap(kind='rows'), or BIC."
        check_limit("repeated rows", self.nobs - len(self), "freq_weights", way_out)
        rows = np.repeat(np.arange(len(self)), self.weights.astype(int))
        return replace(self.take(rows), weights=None)

    def merged(self) -> tuple["Sample", np.ndarray]:
        """The distinct rows, sorted, with their counts, and where each row went.

        The fit then depends neither on the order of the rows nor on how repeats were written.
        Neighbours also share components, which lets a pass skip the others.
        """
        keys = np.column_stack([self.z, self.x, self.v, self.y, *self.columns.values()])
        keys[np.isnan(keys)] = np.inf  # a gap equals another
        order = np.lexsort(keys.T[::-1])
        keys = keys[order]
        is_new = np.concatenate([[True], (keys[1:] != keys[:-1]).any(axis=1)])
        position = np.empty(len(self), dtype=int)
        position[order] = np.cumsum(is_new) - 1
        weights = np.bincount(position, self.counts)
        return replace(
            self.take(order[is_new]), weights=weights, groups=None, group_weights=None
        ), position
