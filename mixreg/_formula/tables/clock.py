"""Times as whole numbers of periods, whether they came as numbers, periods or dates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._support.checks import listed
from ...exceptions import DataError
from .frame import tidy

WHOLE, PERIODS, MONTHS, WEEKDAYS, DAYS, SECONDS = (
    "whole",
    "periods",
    "months",
    "weekdays",
    "days",
    "seconds",
)
_EPOCH = np.datetime64("1970-01-01")
_EDGE_OF_MONTH = 4  # days: the first or the last working day lies within so many of its end
_LEAST_REGULAR = 0.5  # the share of the gaps between dates that must be a single period
_MOST_UNSEEN = 20  # periods for each row. Beyond it, the numbers are more likely time stamps
_FEW_STEPS = 10_000  # which cost too little to refuse
_LARGEST = 2**53
_WAY_OUT = (
    "Give each row its period, as in data.date.dt.to_period('M'); or, if the rows follow each "
    "other whatever the time between them, number them, as in data.assign(t=range(len(data)))."
)


def _parsed(values: Any, name: str) -> pd.Index:
    """Times without gaps, as whole numbers, periods or dates."""
    index = pd.Index(values)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.PeriodIndex | pd.DatetimeIndex):
        return index
    column = tidy(index.array)
    if column.dtype.kind in "iuf":
        if len(odd := column[(column % 1 != 0) | ~(column.abs() < _LARGEST)]):
            raise DataError(
                f"{name} must hold whole numbers, periods or dates; it has {odd.iloc[0]:.10g}. "
                "Count the periods, as in (4 * data.year).round() for quarters."
            )
        return pd.Index(column.astype(np.int64))
    try:
        return pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
    except (ValueError, TypeError):
        raise DataError(
            f"{name} must hold whole numbers, periods or dates; it has {listed(index[:3])}. "
            "Convert it with pd.to_datetime(..., format=...), or pd.PeriodIndex(..., freq=...)."
        ) from None


def _refuse_coded_dates(numbers: np.ndarray, name: str) -> None:
    """From 199012 to 199101 is one month, and would count as 89 periods."""
    for form, unit in ("%Y%m", 1), ("%Y%m%d", 100):
        in_range = 150_000 * unit < numbers.min() and numbers.max() < 230_000 * unit
        if in_range and np.ptp(numbers // 100) > 0:
            dates = pd.to_datetime(np.unique(numbers).astype(str), format=form, errors="coerce")
            if dates.notna().all():
                raise DataError(
                    f"{name} looks like dates written as numbers, such as {numbers[0]}. Convert "
                    f"it with pd.to_datetime(....astype(str), format={form!r})."
                )


def _of_dates(dates: pd.DatetimeIndex) -> "Clock":
    zone = "" if dates.tz is None else str(dates.tz)
    local = dates.tz_localize(None).unique()
    offsets = (local - local.normalize()).total_seconds()
    if offsets.min() != offsets.max():
        return Clock(SECONDS, zone=zone)
    clock = Clock(DAYS, zone=zone, seconds=float(offsets[0]))
    if local.to_period("M").is_unique:
        if (local.days_in_month - local.day).max() < _EDGE_OF_MONTH:
            return replace(clock, unit=MONTHS, day=31)
        if local.day.min() == local.day.max() or local.day.max() <= _EDGE_OF_MONTH:
            return replace(clock, unit=MONTHS, day=int(local.day.min()))
    days = np.sort(local.to_numpy("datetime64[D]"))
    if np.is_busday(days).all() and (np.diff(days).astype(int) == 1).any():
        return replace(clock, unit=WEEKDAYS)
    return clock


def _gaps(series: np.ndarray, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ticks between each row and the one before it in its series, and the later row."""
    order = np.lexsort((ticks, series))
    follows = np.diff(series[order]) == 0
    return np.diff(ticks[order])[follows], order[1:][follows]


@dataclass(frozen=True)
class Clock:
    """A tick is one `unit`, and a period is `step` ticks."""

    unit: str = WHOLE
    step: int = 1
    frequency: str = ""  # of periods
    zone: str = ""  # of dates
    day: int = 1  # of the month, or its last if that is earlier
    seconds: float = 0.0  # after midnight

    @classmethod
    def learnt(cls, values: Any, series: np.ndarray, name: str) -> "Clock":
        """The period is the longest that divides all gaps within the series."""
        times = _parsed(values, name)
        clock = cls()
        if isinstance(times, pd.PeriodIndex):
            clock = cls(PERIODS, frequency=times.freqstr)
        elif isinstance(times, pd.DatetimeIndex):
            clock = _of_dates(times)
        else:
            _refuse_coded_dates(times.to_numpy(), name)
        gaps, _ = _gaps(series, clock.ticks(times, name))
        gaps = gaps[gaps > 0]
        clock = replace(clock, step=int(np.gcd.reduce(gaps)) or 1)
        is_dated = clock.unit not in (WHOLE, PERIODS)
        if is_dated and len(gaps) and np.mean(gaps == clock.step) < _LEAST_REGULAR:
            raise DataError(
                f"The dates of {name} are irregular: its rows lie {gaps.min()} to {gaps.max()} "
                f"{clock.unit} apart. {_WAY_OUT}"
            )
        return clock

    @property
    def period(self) -> str:
        """In words; empty where it goes without saying."""
        if self.unit in (WHOLE, PERIODS):
            return "" if self.step == 1 else f"steps of {self.step}"
        return f"steps of {self.step} {self.unit[: -1 if self.step == 1 else None]}"

    def ticks(self, values: Any, name: str) -> np.ndarray:
        times = _parsed(values, name)
        if not len(times):
            return np.zeros(0, dtype=np.int64)
        if self.unit == WHOLE and times.dtype.kind == "i":
            return times.to_numpy()
        if isinstance(times, pd.PeriodIndex) and times.freqstr == self.frequency:
            return times.astype(np.int64).to_numpy()
        if self.unit in (WHOLE, PERIODS) or not isinstance(times, pd.DatetimeIndex):
            kinds = {WHOLE: "whole numbers", PERIODS: f"periods of {self.frequency!r}"}
            raise DataError(
                f"{name} held {kinds.get(self.unit, 'dates')} in the fit, and has "
                f"{times[0]!s} here. Convert it."
            )
        if self.unit == SECONDS:
            moments = times.tz_convert(None) if times.tz else times
            return moments.to_numpy("datetime64[s]").astype(np.int64)
        days = times.tz_localize(None).to_numpy("datetime64[D]")
        if self.unit == WEEKDAYS:
            return np.busday_count(_EPOCH, days).astype(np.int64)
        return days.astype("datetime64[M]" if self.unit == MONTHS else days.dtype).astype(np.int64)

    def times(self, ticks: np.ndarray) -> pd.Index:
        """The inverse of `ticks`."""
        if self.unit == WHOLE:
            return pd.Index(ticks)
        if self.unit == PERIODS:
            return pd.PeriodIndex.from_ordinals(ticks, freq=self.frequency)
        if self.unit == SECONDS:
            moments = pd.DatetimeIndex(ticks.astype("datetime64[s]"))
            return moments.tz_localize("UTC").tz_convert(self.zone) if self.zone else moments
        if self.unit == MONTHS:
            first, following = (
                (ticks + j).astype("datetime64[M]").astype("<M8[D]") for j in (0, 1)
            )
            days = np.minimum(first + self.day, following) - 1
        elif self.unit == WEEKDAYS:
            days = np.busday_offset(_EPOCH, ticks)
        else:
            days = _EPOCH + ticks
        dates = pd.DatetimeIndex(days) + pd.Timedelta(seconds=self.seconds)
        return dates.tz_localize(self.zone or None, ambiguous=False, nonexistent="shift_forward")

    def check(self, series: np.ndarray, ticks: np.ndarray, name: str) -> None:
        """Raise unless the rows of each series lie whole periods apart, and not too many."""
        gaps, later = _gaps(series, ticks)
        if (gaps == 0).any():
            raise DataError(
                f"{name} has {self.times(ticks[later[gaps == 0]][:1])[0]!s} twice in one series. "
                "If the rows are of several series, pass groups=; otherwise keep one row for each "
                "time."
            )
        if (odd := gaps % self.step != 0).any():
            raise DataError(
                f"{name} went in {self.period} in the fit, and "
                f"{self.times(ticks[later[odd]][:1])[0]!s} lies between two of them. Drop that row."
            )
        unseen = (gaps // self.step - 1).sum(dtype=float)
        if unseen > max(_MOST_UNSEEN * len(ticks), _FEW_STEPS):
            raise DataError(
                f"{name} is irregular: it skips {unseen:,.0f} periods between {len(ticks):,} rows, "
                f"and the limit is {_MOST_UNSEEN} for each row. {_WAY_OUT}"
            )
