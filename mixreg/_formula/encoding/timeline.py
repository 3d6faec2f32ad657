"""Rows as series along time: each row's place, its lags, and where the fitted series ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._model.sample import PERIOD, SERIES
from ..._support.checks import listed
from ..._support.types import PerRow
from ...exceptions import DataError
from ..language.coding import plain_level
from ..language.lags import Lag
from ..tables.clock import Clock
from ..tables.frame import Frame

# Further columns of a sample of new rows: which fitted series each continues, or -1; and how many
# periods after that one's end it lies.
CONTINUES, AHEAD = "continued series", "periods ahead"
TIME = "time"


class Places(NamedTuple):
    """Of a frame's rows. One without its time or its group is in series -1."""

    series: np.ndarray
    ticks: np.ndarray
    labels: pd.Index  # of the series

    @property
    def known(self) -> np.ndarray:
        return self.series >= 0


def is_dated(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def _column(frame: Frame, given: Any, option: str) -> pd.Series:
    """A name may also be that of a level of the index."""
    if isinstance(given, str) and given not in frame and given in frame.index.names:
        return frame.index.get_level_values(given).to_series()
    return frame.aligned(given, option)


def _name_of(given: Any, frame: Frame) -> str | None:
    """That of the column which the user named, or passed as it is."""
    name = getattr(given, "name", None)
    if isinstance(name, str) and name in frame and frame.raw(name).equals(given):
        return name
    return given if isinstance(given, str) else None


@dataclass(frozen=True)
class Timeline:
    """How the training rows were placed. Options that came as values go by their own names."""

    clock: Clock
    column: str | None  # None for an index of dates, or for values without a name
    series_column: str | None  # None for one series
    lags: Mapping[str, Lag] = field(default_factory=dict)
    labels: Sequence[Any] = ()  # of the fitted series
    ends: Sequence[int] = ()  # the tick of each one's last row
    # By lagged column, its values in the last periods of each series in turn, the latest first.
    recent: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @classmethod
    def learnt(
        cls,
        frame: Frame,
        chosen: np.ndarray,
        time: PerRow | None,
        groups: PerRow | None,
        lags: Mapping[str, Lag],
    ) -> tuple["Timeline", Places]:
        """From the `chosen` rows."""
        if time is None and not is_dated(frame.index):
            raise DataError(
                f"{next(iter(lags), 'transition')} needs to know the order of the rows. Pass "
                "time= as a column of whole numbers, periods or dates, or give the frame an index "
                "of dates. For rows that are in order, number them, as in "
                "data.assign(t=range(len(data)))."
            )
        series_column = None if groups is None else _name_of(groups, frame) or "groups"
        timeline = cls(Clock(), _name_of(time, frame), series_column, lags)
        times, series, _ = timeline._read(frame, time, groups)
        known = chosen & (series >= 0)
        if not known.any():
            raise DataError("No row has its time and its group. Check those columns, and subset.")
        timeline = replace(timeline, clock=Clock.learnt(times[known], series[known], timeline.name))
        return timeline, timeline.placed(frame, time, groups, chosen)

    @property
    def name(self) -> str:
        """For messages."""
        return "The time" if self.column is None else f"The time {self.column!r}"

    @property
    def is_panel(self) -> bool:
        return self.series_column is not None

    def with_series(self, frame: Frame, groups: PerRow) -> Frame:
        """A frame in which these are the series."""
        return Frame(
            frame.table, frame.extra | {str(self.series_column): frame.aligned(groups, "groups")}
        )

    def _series(self, frame: Frame, groups: PerRow | None = None) -> tuple[np.ndarray, pd.Index]:
        if not self.is_panel:
            return np.zeros(len(frame), dtype=np.int64), pd.Index([0])
        given = self.series_column if groups is None else groups
        return pd.factorize(_column(frame, given, "groups"), sort=True)

    def _among_fitted(self, series: np.ndarray, labels: pd.Index) -> np.ndarray:
        fitted = pd.Index(self.labels, dtype=object).get_indexer(
            pd.Index(_plain(labels), dtype=object)
        )
        return np.append(fitted, -1)[series]

    def fitted_series(self, frame: Frame) -> np.ndarray:
        """For each row, which of the fitted series has its label, or -1."""
        return self._among_fitted(*self._series(frame))

    def has_times(self, frame: Frame) -> bool:
        name = self.column or TIME
        return name in frame or name in frame.index.names or is_dated(frame.index)

    def _read(
        self, frame: Frame, time: PerRow | None, groups: PerRow | None
    ) -> tuple[Any, np.ndarray, pd.Index]:
        """The times, the series' codes and their labels."""
        name = self.column or TIME
        if time is None and is_dated(frame.index) and (self.column is None or name not in frame):
            times = frame.index.array
        else:
            times = _column(frame, name if time is None else time, TIME).array
        series, labels = self._series(frame, groups)
        return times, np.where(pd.isna(times), -1, series), labels

    def placed(
        self,
        frame: Frame,
        time: PerRow | None = None,
        groups: PerRow | None = None,
        chosen: np.ndarray | bool = True,
    ) -> Places:
        times, series, labels = self._read(frame, time, groups)
        series = np.where(chosen, series, -1)
        known = series >= 0
        ticks = np.zeros(len(frame), dtype=np.int64)
        ticks[known] = self.clock.ticks(times[known], self.name)
        self.clock.check(series[known], ticks[known], self.name)
        return Places(series, ticks, labels)

    def _continued(self, places: Places) -> tuple[np.ndarray, np.ndarray]:
        """The columns CONTINUES and AHEAD. All of a series' rows must come after its end."""
        known = places.known
        fitted = self._among_fitted(places.series, places.labels)
        gaps = places.ticks - np.append(self.ends, 0).astype(np.int64)[fitted]
        fitted[np.isin(places.series, places.series[known & (gaps <= 0)])] = -1
        if (odd := (fitted >= 0) & (gaps % self.clock.step != 0)).any():
            raise DataError(
                f"{self.name} went in {self.clock.period} in the fit, and "
                f"{listed(self.clock.times(places.ticks[odd][:1]))} lies between two of them."
            )
        return fitted, np.where(fitted >= 0, gaps // self.clock.step, 0)

    def columns(self, places: Places) -> dict[str, np.ndarray]:
        """Those of a sample that tell each row's place."""
        continues, ahead = self._continued(places)
        periods = places.ticks // self.clock.step
        return {SERIES: places.series, PERIOD: periods, CONTINUES: continues, AHEAD: ahead}

    def _rows_at(self, places: Places, series: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        """The row at each of these places, or -1."""
        rows = np.flatnonzero(places.known)
        index = pd.MultiIndex.from_arrays([places.series[rows], places.ticks[rows]])
        return np.append(rows, -1)[index.get_indexer(pd.MultiIndex.from_arrays([series, ticks]))]

    def lagged(self, frame: Frame, places: Places) -> dict[str, pd.Series]:
        """The columns of the lags. Rows that continue a series find them in its last periods."""
        continues, ahead = self._continued(places)
        found = {}
        for code, (name, periods) in self.lags.items():
            earlier = places.ticks - periods * self.clock.step
            values = pd.Series(np.nan, range(len(frame)))
            remembered = (continues >= 0) & (ahead <= periods)
            if name in frame or not remembered.any():
                rows = self._rows_at(places, places.series, earlier)
                values = pd.Series(frame.raw(name).array.take(rows, allow_fill=True))
            if remembered.any():
                recent = pd.Series(self.recent[name], dtype=object)
                depth = len(recent) // len(self.ends)
                cells = np.where(remembered, continues * depth + periods - ahead, 0)
                values = values.astype(object).mask(remembered, recent.to_numpy()[cells])
                values = values.infer_objects()
            found[code] = values.set_axis(frame.index)
        return found

    def with_ends(self, frame: Frame, places: Places, kept: np.ndarray) -> "Timeline":
        """That remembers where the series of the kept rows end, in the order of their codes."""
        last = pd.Series(places.ticks[kept]).groupby(places.series[kept]).max()
        depth = max((lag.periods for lag in self.lags.values()), default=0)
        series = np.repeat(last.index.to_numpy(), depth)
        ticks = (last.to_numpy()[:, None] - np.arange(depth) * self.clock.step).ravel()
        recent = {}
        for name in {lag.column: None for lag in self.lags.values()}:
            values = frame.raw(name).array.take(
                self._rows_at(places, series, ticks), allow_fill=True
            )
            recent[name] = [np.nan if pd.isna(each) else plain_level(each) for each in values]
        labels = _plain(places.labels[last.index])
        return replace(self, labels=labels, ends=last.tolist(), recent=recent)


def _plain(labels: pd.Index) -> list[Any]:
    return [plain_level(label) for label in labels]
