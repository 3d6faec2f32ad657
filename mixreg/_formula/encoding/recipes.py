"""All of a model's designs together, and their application to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._membership.chain.chain import STATIONARY
from ..._membership.chain.gate import TRANSITION
from ..._membership.in_cells import POSITION
from ..._model.blocks import ColumnNames
from ..._model.sample import Sample
from ..._observation.episodes import EPISODES
from ..._observation.truncated import TRUNCATED
from ..._support.caller import warn
from ..._support.types import Data, PerRow
from ...exceptions import DataError, DataWarning
from ..language.censoring import options_of, read_ends
from ..language.expression import Expression
from ..tables.arrays import named_columns
from ..tables.frame import Frame, Rows
from ..tables.per_row import checked_values, positions
from .design import Design
from .factors import Factor
from .timeline import Timeline


def _in_place(values: np.ndarray, complete: np.ndarray) -> np.ndarray:
    if len(values) == len(complete):
        return values
    padded = np.full((len(complete), values.shape[1]), np.nan)
    padded[complete] = values
    return padded


def rows_with(expression: Expression, rows: Rows) -> tuple[np.ndarray, Rows]:
    """Which rows have this response, and those rows."""
    names = () if expression.reads_gaps else expression.variables
    gaps = [np.asarray(pd.isna(rows.columns[n])).reshape(len(rows), -1).any(axis=1) for n in names]
    present = ~np.any([np.zeros(len(rows), dtype=bool), *gaps], axis=0)
    return present, rows if present.all() else rows.some(
        np.flatnonzero(present), expression.variables
    )


def with_gaps(design: Design, rows: Rows) -> np.ndarray:
    """The matrix of several responses, with NaN where one is missing."""
    y = np.full((len(rows), len(design.names)), np.nan, order="F")
    first = 0
    for ((code, numbers),) in design.blocks:
        factor = design.factors[code]
        width = factor.width if numbers is None else 1
        present, some = (
            rows_with(factor.expression, rows) if len(rows) else (np.zeros(0, bool), rows)
        )
        if present.any():
            values = factor.values(some)
            y[present, first : first + width] = values if numbers is None else numbers[values]
        first += width
    return y


@dataclass(frozen=True)
class Recipes:
    """The response and the three designs."""

    response: Design
    mean: Design
    gate: Design
    variance: Design
    # For a model built from arrays, the names given to each array's columns.
    arrays: dict[str, tuple[str, ...]] | None = None
    grouped: bool = False
    group_column: str | None = None
    weight_column: str | None = None
    weighted: bool = False
    surveyed: bool = False  # whether those weights are sampling weights
    shared: str | None = None  # the formula of the mean's last columns
    columns: Mapping[str, str] = field(default_factory=dict)  # by option, such as exposure
    namesakes: Sequence[str] = ()  # options whose values were not the column of their name
    random: Design | None = None
    partition: tuple[str, ...] = ()  # the coordinates
    bounds: Design | None = None  # of a truncated response
    partial: bool = False  # whether a row counts with the responses that it has
    episodes: bool = False  # whether a group's rows, if they have an entry, are of one life
    zeros: Design | None = None  # of the log odds of a zero by row
    components: Sequence[Mapping[str, str]] = ()  # where they differ, each one's formulas
    transition: Design | None = None  # of a chain's moves
    timeline: Timeline | None = None  # of a chain, or of lags

    def with_timeline(self, timeline: Timeline | None) -> "Recipes":
        """As much of the training's as these designs need."""
        if timeline is None:
            return self
        used = {*self.covariates, *self.response.variables}
        lags = {code: lag for code, lag in timeline.lags.items() if code in used}
        if not lags and self.transition is None:
            return self
        recent = {lag.column: timeline.recent[lag.column] for lag in lags.values()}
        return replace(self, timeline=replace(timeline, lags=lags, recent=recent))

    @property
    def designs(self) -> list[Design]:
        """Those of the covariates."""
        return [self.mean, self.gate, self.variance, *self.further.values()]

    @property
    def further(self) -> dict[str, Design]:
        """Those whose matrices are among a sample's `columns`, by their names there."""
        designs = {"random": self.random, "bounds": self.bounds, "zeros": self.zeros}
        designs[TRANSITION] = self.transition
        return {name: design for name, design in designs.items() if design is not None}

    @property
    def _first(self) -> Expression:
        return next(iter(self.response.factors.values())).expression

    @property
    def observed_as(self) -> frozenset[str]:
        """The `options` of the response's observation."""
        options = options_of(self._first.recording, len(self.response.names))
        if self.episodes and self.grouped and "entry" in options:
            options |= {EPISODES}
        return options | {TRUNCATED} if self.bounds else options

    @property
    def options(self) -> frozenset[str]:
        """Those, and the membership's."""
        given = {
            "partition": self.partition,
            TRANSITION: self.transition,
            STATIONARY: self.is_stationary,
        }
        return self.observed_as | {name for name, is_given in given.items() if is_given}

    @property
    def is_stationary(self) -> bool:
        return self.gate.text == STATIONARY and not self.gate.names

    @property
    def responses(self) -> Sequence[str]:
        return [self._first.subject] if self.observed_as else self.response.names

    @property
    def response_text(self) -> Any:
        """For messages: that of the only response, or one for each."""
        return self.responses if len(self.responses) > 1 else self.response.text

    @property
    def levels(self) -> dict[str, dict[float, Any]]:
        """For each response that is a factor, its levels by the numbers that stand for them."""
        return {
            code: dict(
                zip(numbers[:, 0].tolist(), self.response.factors[code].levels or (), strict=True)
            )
            for ((code, numbers),) in self.response.blocks
            if numbers is not None
        }

    @property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        return list(dict.fromkeys([*self.covariates, *self.columns.values()]))

    @property
    def texts(self) -> dict[str, str]:
        sides = {
            "gate": self.gate.text,
            "variance": self.variance.text,
            "shared": self.shared,
            "random": self.random.text if self.random else None,
            "zeros": self.zeros.text if self.zeros else None,
            TRANSITION: self.transition.text if self.transition else None,
        }
        texts = {name: f"~ {text}" for name, text in sides.items() if text}
        return (
            {"formula": self.formula} | texts | ({"gate": STATIONARY} if self.is_stationary else {})
        )

    @property
    def covariates(self) -> list[str]:
        names = (name for design in self.designs for name in design.variables)
        return list(dict.fromkeys([*names, *self.partition]))

    @property
    def factors(self) -> dict[str, Factor]:
        """Those of the covariates, by their code."""
        return {code: factor for design in self.designs for code, factor in design.factors.items()}

    @property
    def formula(self) -> str:
        return f"{self.response.text} ~ {self.mean.text}"

    @property
    def names(self) -> ColumnNames:
        return ColumnNames(
            self.responses,
            self.mean.names,
            self.gate.names,
            self.variance.names,
            self.random.names if self.random else (),
            self.zeros.names if self.zeros else ("Intercept",),
            self.transition.names if self.transition else (),
        )

    def frame(self, data: Data | None) -> Frame:
        if data is None:
            raise TypeError("Pass data: this object holds no training rows.")
        if self.arrays is not None:
            if isinstance(data, np.ndarray | list | tuple):
                data = {"exog": data}
            if isinstance(data, Mapping) and set() < set(data) - set(self.columns) <= set(
                self.arrays
            ):
                others = {o: np.asarray(data[o]) for o in self.columns if o in data}
                designs = {role: array for role, array in data.items() if role not in others}
                data = named_columns(designs, self.arrays)[0].assign(**others)
            absent = [
                name for name in self.covariates if name not in Frame.of(data, self.covariates)
            ]
            if absent:
                raise DataError(
                    f"The data lack {absent[0]!r}. This model was built from arrays: pass a dict "
                    f"with the keys {', '.join(self.arrays)}, or a frame with the same names."
                )
        frame = Frame.of(data, self.inputs)
        if self.timeline is not None and not all(code in frame for code in self.timeline.lags):
            lags = self.timeline.lagged(frame, self.timeline.placed(frame))
            frame = replace(frame, extra=frame.extra | lags)
        return frame

    def _columns(self, frame: Frame) -> dict[str, np.ndarray]:
        for option, name in self.columns.items():
            if name not in frame:
                raise DataError(
                    f"The model has {option}, so new rows need it too. {frame.not_found(name)}"
                )
        for option in () if frame.made_up else self.namesakes:
            warn(
                DataWarning,
                f"The column {option!r} of these rows is taken as their {option}, but the fit was "
                f"given other values than that column held. Put the {option} in that column, or "
                "fit with it as the name of a column.",
            )
        return {o: checked_values(frame.raw(n), o, n, frame.index) for o, n in self.columns.items()}

    def units_in(self, frame: Frame) -> np.ndarray | None:
        """Codes for the groups, if the frame has their column. A row without one is on its own."""
        if self.group_column is None or self.group_column not in frame:
            return None
        codes = pd.factorize(frame.raw(self.group_column))[0]
        return np.where(codes < 0, codes.max(initial=0) + 1 + np.arange(len(codes)), codes)

    @property
    def unit_columns(self) -> list[str | None]:
        """The names of the columns that hold the units and their weights."""
        return [self.group_column, self.weight_column, *self.timeline_columns]

    @property
    def timeline_columns(self) -> list[str]:
        """The names of those that hold the series and the times."""
        timeline = self.timeline
        return (
            [name for name in (timeline.series_column, timeline.column) if name] if timeline else []
        )

    @property
    def facts(self) -> dict[str, str]:
        """What a summary lists beside the formulas."""
        facts = {"Partition": ", ".join(self.partition)} if self.partition else {}
        if self.timeline is not None:
            words = self.timeline.column, self.timeline.clock.period
            facts |= {"Time": ", in ".join(filter(None, words))} if any(words) else {}
        return facts

    def positions(self, rows: Rows) -> dict[str, np.ndarray]:
        """The column of a sample that holds the coordinates of these complete rows, if any."""
        coordinates = [rows.columns[name] for name in self.partition]
        return {POSITION: np.column_stack(coordinates).astype(float)} if coordinates else {}

    def with_response(self, sample: Sample) -> Sample:
        """The design of a response that is recorded by its ends becomes one column, and those."""
        if self._first.recording is None:
            return sample
        return read_ends(sample, self.response.text, self._first.recording)

    def encode(
        self,
        data: Data | None,
        *,
        response: bool = False,
        by_group: bool = False,
        groups: PerRow | None = None,
    ) -> Sample:
        """The designs on some data, with the response and the groups if they are asked for."""
        if isinstance(data, Sample):
            return data
        frame = self.frame(data)
        designs = self.designs + ([self.response] if response else [])
        complete = np.ones(len(frame), dtype=bool)
        columns = self._columns(frame)
        partial = response and self.partial and len(self.response.factors) > 1
        needed = self.designs if partial else designs
        expressions = [factor.expression for design in needed for factor in design.factors.values()]
        if partial:
            lacking = [
                factor.expression.gaps(frame).values() for factor in self.response.factors.values()
            ]
            complete &= ~np.all(
                [np.any([~complete, *missing], axis=0) for missing in lacking], axis=0
            )
        gaps = {name: gap for each in expressions for name, gap in each.gaps(frame).items()}
        for gap in [*gaps.values(), *map(np.isnan, columns.values())]:
            complete &= ~gap
        if self.partition:
            columns[POSITION] = positions(frame, self.partition)
            complete &= ~np.isnan(columns[POSITION]).any(axis=1)
        if self.timeline is not None and not frame.made_up and self.timeline.has_times(frame):
            places = self.timeline.placed(frame)
            columns |= self.timeline.columns(places)
            complete &= places.known
        codes = weights = labels = None
        if groups is not None or (by_group and self.grouped):
            groups = self.group_column if groups is None else groups
            if groups is None:
                raise DataError("The model has groups: pass groups= for these rows too.")
            codes, labels = pd.factorize(column := frame.aligned(groups, "groups"))
            labels = labels.rename(column.name)
            complete &= codes >= 0
            repeats = self.weighted and not self.surveyed
            if repeats and self.weight_column is not None and self.weight_column in frame:
                complete &= ~frame.missing(self.weight_column)
                weights = frame.raw(self.weight_column).to_numpy(float, na_value=np.nan)
            elif repeats and response:
                warn(
                    DataWarning,
                    "The fit had freq_weights, and these rows bring none, so each counts once in "
                    "its group's posterior. Fit with freq_weights as the name of a column, and "
                    "keep that column in the data.",
                )
            codes = np.where(complete, codes, -1)
        rows = frame.take({name for design in designs for name in design.variables}, complete)
        matrices = [design.matrix(rows) for design in needed]
        matrices += [with_gaps(self.response, rows)] if partial else []
        x, z, v, *y = (_in_place(matrix, complete) for matrix in matrices)
        columns |= {name: y.pop(0) for name in self.further}
        labelled = {"index": frame.index, "group_labels": labels}
        sample = Sample(
            y[0] if y else x[:, :0], x, z, v, weights, codes, columns=columns, **labelled
        )
        return self.with_response(sample) if response else sample
