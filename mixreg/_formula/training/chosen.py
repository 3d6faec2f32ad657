"""The rows of a table that all of a model's formulas can use, with their weights and groups."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._membership.in_cells import POSITION
from ..._model.sample import Sample
from ..._support.checks import listed
from ...exceptions import DataError
from ..encoding.design import Design
from ..encoding.timeline import Places
from ..language.expression import Expression
from ..tables.frame import Frame, tidy
from ..tables.per_row import (
    COLUMN_OPTIONS,
    check_positions,
    checked_values,
    positions,
)
from .options import RowOptions


def chosen_rows(frame: Frame, subset: Any) -> np.ndarray:
    if subset is None:
        return np.ones(len(frame), dtype=bool)
    if np.ndim(subset) != 1:
        raise TypeError("subset must hold one boolean per row, as in data.x > 0, or row labels.")
    values = pd.Series(subset).dropna()
    if tidy(values.array).dtype.kind == "b":
        return frame.aligned(subset, "subset").to_numpy(bool, na_value=False).copy()
    if len(values) > 2 and values.isin([0, 1]).all():
        raise DataError(
            "subset holds 0 and 1, which could be row labels. Pass booleans: subset.astype(bool)."
        )
    unknown = values[~values.isin(frame.index)]
    if len(unknown):
        raise DataError(f"subset has labels that the index lacks: {listed(unknown.tolist())}.")
    return np.array(frame.index.isin(values))


class Gaps(NamedTuple):
    """How many rows were asked for and are complete; by name, those missing and the first few."""

    chosen: int
    complete: int
    missing: dict[str, tuple[int, list[Any]]]

    def joined(self, later: "Gaps") -> "Gaps":
        missing = {
            name: (count + later.missing[name][0], [*labels, *later.missing[name][1]][:3])
            for name, (count, labels) in self.missing.items()
        }
        return Gaps(self.chosen + later.chosen, self.complete + later.complete, missing)

    def check(self, missing: str) -> None:
        if not self.chosen:
            raise DataError("The data have no rows, or subset and the weights leave none.")
        for name, (count, labels) in self.missing.items():
            if count and missing == "raise":
                more = f" and {count - len(labels)} more" if count > len(labels) else ""
                raise DataError(
                    f"{name!r} is missing in {count} of the rows: {listed(labels)}{more}. Fill "
                    "them, or pass missing='drop'."
                )
        if not self.complete:
            name = max(self.missing, key=lambda name: self.missing[name][0])
            raise DataError(
                f"No row is complete: {name!r} is missing in {self.missing[name][0]} of "
                f"{self.chosen}. Leave that column out. If the file's lines end in a separator, "
                "pass index_col=False to read_csv."
            )


class ChosenRows:
    """There may be none. `sample_weights` has one for each unit, on the user's scale."""

    def __init__(
        self,
        frame: Frame,
        expressions: Collection[Expression],
        options: RowOptions,
        responses: Collection[str] = (),
        places: Places | None = None,
    ) -> None:
        """`responses` has their codes where they are several, and `places` is given under time."""
        keep = chosen_rows(frame, options.subset)
        given = options.per_row
        groups = given.pop("groups", None)
        gaps = {
            n: gap
            for each in expressions
            if each.code not in responses
            for n, gap in each.gaps(frame).items()
        }
        of_responses = [each.gaps(frame) for each in expressions if each.code in responses]
        values = {}
        labels = None
        for option, source in given.items():
            column = frame.aligned(source, option)
            values[option] = checked_values(column, option, source, frame.index, keep)
            gaps[option] = np.isnan(values[option]) | gaps.get(option, False)
            if option not in COLUMN_OPTIONS:
                keep &= values[option] != 0
        if groups is not None:
            labels = frame.aligned(groups, "groups")
            gaps["groups"] = labels.isna().to_numpy() | gaps.get("groups", False)
        if places is not None:
            lacks_time = ~places.known & ~gaps.get("groups", np.False_)
            gaps["time"] = lacks_time | gaps.get("time", False)
        self.partition = options.coordinates
        self.episodes = bool(options.episodes)
        if self.partition:  # a row without a place is an error, even where a formula would drop it
            coordinates = positions(frame, self.partition)
            others = [gap for name, gap in gaps.items() if name not in self.partition]
            others += [gap for each in of_responses for gap in each.values()]
            if (placed := keep & ~np.any(others, axis=0)).any():
                check_positions(coordinates[placed], self.partition, frame.index[placed])
        self.partial = options.missing == "partial"
        gaps = self._with_responses(gaps, of_responses, keep)
        self.keep = keep.copy()
        missing = {}
        for name, gap in gaps.items():
            self.keep &= ~gap
            rows = np.flatnonzero(gap & keep)
            missing[name] = len(rows), list(frame.index[rows[:3]])
        self.gaps = Gaps(int(np.count_nonzero(keep)), int(np.count_nonzero(self.keep)), missing)

        names = {name for each in expressions for name in each.variables} | {*self.partition}
        self.rows = frame.take(names, self.keep)
        self.columns = {option: column[self.keep] for option, column in values.items()}
        self.weights = self.columns.pop("freq_weights", None)
        self.sample_weights = self.columns.pop("sample_weight", None)
        self.column_names = {o: given[o] if isinstance(given[o], str) else o for o in self.columns}
        # Options given as values, where the table has another column of that option's name.
        self.namesakes = tuple(
            option
            for option in self.columns
            if not isinstance(given[option], str) and option in frame
            if not np.array_equal(np.asarray(frame.raw(option))[self.keep], self.columns[option])
        )
        self.groups = None
        self.group_labels = None
        if labels is not None:
            self.groups, self.group_labels = pd.factorize(labels[self.keep])
            self.group_labels = self.group_labels.rename(labels.name)
        if self.partition:
            self.columns[POSITION] = self._by_place(coordinates[self.keep])
        self.group_column = groups if isinstance(groups, str) else None
        self.weight_column = next(
            (w for w in (options.freq_weights, options.sample_weight) if isinstance(w, str)), None
        )
        if self.sample_weights is not None:
            self.sample_weights = self._by_unit(self.sample_weights)
        self.series_count: int | None = None
        if options.transition is not None:
            self._groups_to_series()

    def _groups_to_series(self) -> None:
        """Under a chain, each row has a component of its own, and counts in BIC."""
        if self.groups is None and self.sample_weights is not None:
            raise ValueError(
                "sample_weight weighs whole series under transition, so it needs groups=."
            )
        if self.groups is not None:
            self.series_count = int(self.groups.max(initial=-1)) + 1
            if self.sample_weights is not None:
                self.sample_weights = self.sample_weights[self.groups]
        self.groups = self.group_labels = self.group_column = None

    def _with_responses(
        self, gaps: dict[str, np.ndarray], responses: list[dict[str, np.ndarray]], keep: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Count the rows that lack responses, and add the gaps that drop a row."""
        self.lacking_some = self.lacking_all = 0
        if responses:
            lacking = np.array(
                [np.any([~keep, *expression.values()], axis=0) for expression in responses]
            )
            usable = ~np.any([~keep, *gaps.values()], axis=0)
            none = lacking.all(axis=0)
            self.lacking_some = int(np.count_nonzero(usable & lacking.any(axis=0) & ~none))
            self.lacking_all = int(np.count_nonzero(usable & none))
            if self.partial:
                return {"every response": np.asarray(none)} | gaps
        return {name: gap for expression in responses for name, gap in expression.items()} | gaps

    @property
    def incomplete(self) -> bool:
        """Whether some rows in use lack a response."""
        return self.partial and self.lacking_some > 0

    def _by_place(self, places: np.ndarray) -> np.ndarray:
        if self.groups is not None and len(
            odd := np.argwhere(places != places[self.leaders][self.groups])
        ):
            raise DataError(
                f"The coordinate {self.partition[odd[0, 1]]!r} is not constant within the group of "
                f"row {self.rows.label(odd[0, 0])}. Give each group one place."
            )
        return places

    def _by_unit(self, weights: np.ndarray) -> np.ndarray:
        if self.groups is None:
            return weights
        of_groups = weights[np.unique(self.groups, return_index=True)[1]]
        if len(odd := np.flatnonzero(~np.isclose(of_groups[self.groups], weights, 1e-9, 0))):
            raise DataError(
                f"sample_weight must be constant within a group; it has {weights[odd[0]]:g} in row "
                f"{self.rows.label(odd[0])}, and {of_groups[self.groups[odd[0]]]:g} in the first "
                "row of that group. Give each group one weight."
            )
        return of_groups

    def sample(self, y: np.ndarray, x: np.ndarray, z: np.ndarray, v: np.ndarray) -> Sample:
        """These designs with the rows' weights, groups and columns."""
        weights, of_groups = self.weights, self.sample_weights
        if surveyed := self.sample_weights is not None:
            weights, of_groups = (of_groups, None) if self.groups is None else (None, of_groups)
        labels = self.rows.index, self.group_labels
        return Sample(y, x, z, v, weights, self.groups, of_groups, self.columns, surveyed, *labels)

    @property
    def rows_are_units(self) -> bool:
        return self.groups is None

    @property
    def recipe_options(self) -> dict[str, Any]:
        """What recipes keep of the units and the coordinates, to find them in new rows."""
        return {
            "grouped": self.groups is not None,
            "group_column": self.group_column,
            "partition": self.partition,
            "episodes": self.episodes,
        }

    @property
    def leaders(self) -> np.ndarray | slice:
        """The first row of each group, or else all rows."""
        return slice(None) if self.groups is None else np.unique(self.groups, return_index=True)[1]

    def check_within_units(self, gate: Design, z: np.ndarray) -> None:
        """A gate's columns must be constant in each group."""
        if self.groups is None:
            return
        gaps = np.abs(z - z[self.leaders][self.groups])
        if len(varying := np.argwhere(gaps > 1e-12 * np.abs(z).max(axis=0))):
            row, column = varying[0]
            group = listed(self.group_labels[self.groups[[row]]])  # type: ignore[index]
            raise DataError(
                f"The gate covariate {gate.names[column]!r} is not constant within group "
                f"{group}. A group has one component, so the gate may use only what is "
                "constant within groups: pass gate='~ 1', or such covariates."
            )

    def cluster_codes(self, labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
        """From a label for each row to a code for each unit, and the codes' labels."""
        codes, names = pd.factorize(labels)
        if codes.min() < 0:
            row = self.rows.label(codes.argmin())
            raise DataError(f"cov_kwds['groups'] is missing in row {row}. Fill it or drop the row.")
        if self.groups is not None and (codes[self.leaders][self.groups] != codes).any():
            raise DataError("cov_kwds['groups'] splits one of the model's groups. Keep them whole.")
        return codes[self.leaders], names
