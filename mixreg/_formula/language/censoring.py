"""Responses that are known only to lie between two ends, or that exist only between two bounds.

In a design the first are four columns: the two ends, and the limits at which another value would
have been censored. A time of entry is a fifth.
Designs hold finite numbers, so an open end is the largest value allowed.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._model.sample import Sample
from ..._observation.censored import Censored, with_ends
from ..._observation.survival import Survival
from ..._support.checks import LARGEST_VALUE
from ...exceptions import FormulaError
from ..tables.frame import Rows

_WITH_A_FLAG = "survival(time, event)"


def _end(values: Any, sign: int) -> np.ndarray:
    """A missing end is open."""
    values = np.asarray(np.nan if values is None else values, dtype=float)
    return np.clip(np.where(np.isnan(values), sign * np.inf, values), -LARGEST_VALUE, LARGEST_VALUE)


def censored(y: Any, left: Any = None, right: Any = None) -> np.ndarray:
    """A value at or past a bound is censored there."""
    if left is None and right is None:
        raise FormulaError("censored needs a bound, as in censored(y, left=0).")
    y, left, right = np.broadcast_arrays(np.asarray(y, dtype=float), _end(left, -1), _end(right, 1))
    if (left >= right).any():
        where = (left >= right).argmax()
        raise FormulaError(f"left must be under right; got {left[where]:g} and {right[where]:g}.")
    y = np.clip(y, left, right)
    lower = np.where(y <= left, -LARGEST_VALUE, y)
    upper = np.where(y >= right, LARGEST_VALUE, y)
    return np.column_stack([lower, upper, left, right])


def interval(lower: Any, upper: Any) -> np.ndarray:
    """Equal ends are an exact value. The limits are unknown, which equal ones stand for."""
    lower, upper = np.broadcast_arrays(_end(lower, -1), _end(upper, 1))
    return np.column_stack([lower, upper, 0.0 * lower, 0.0 * lower])


def survival(time: Any, event: Any, entry: Any = None) -> np.ndarray:
    """`read_ends` checks the events, which stand in the place of the limits until then."""
    if np.ndim(time) > 1:
        raise FormulaError(
            "survival takes the time itself, since the event tells of its censoring."
        )
    if np.asarray(event).dtype.kind not in "biuf":
        raise FormulaError(
            "The event must be 1 or True where it was seen, and 0 or False where not. For text, "
            "name the event, as in survival(time, status == 'dead')."
        )
    times = [time, time, event, event, *([entry] if entry is not None else [])]
    return np.column_stack(
        np.broadcast_arrays(*(np.asarray(column, dtype=float) for column in times))
    )


def truncated(y: Any, left: Any = None, right: Any = None) -> Any:
    """The response itself. Without one, the two bounds, for the design that has those."""
    if left is None and right is None:
        raise FormulaError("truncated needs a bound, as in truncated(y, left=0).")
    bounds = np.column_stack(np.broadcast_arrays(_end(left, -1), _end(right, 1)))
    if (wrong := bounds[:, 0] >= bounds[:, 1]).any():
        raise FormulaError("left must be under right; got {:g} and {:g}.".format(*bounds[wrong][0]))
    return bounds if y is None else y


OBSERVATIONS = {
    function.__name__: function for function in (censored, interval, survival, truncated)
}


def options_of(recording: Callable[..., np.ndarray] | None, columns: int) -> frozenset[str]:
    """Those of the observation that this function stands for, when it gave so many columns."""
    if recording is survival:
        return Survival(delayed_entry=columns > 4).options
    return frozenset() if recording is None else Censored().options


def _times(sample: Sample, text: str) -> Sample:
    time = sample.y[:, 0]
    event = sample.y[:, 2]
    rule = f"In {text}, the event must be 1 where it was seen and 0 where the time is censored"
    way_out = "Name the code of the event, as in survival(time, status == 2)."
    sample.refuse(event, (event != 0) & (event != 1), rule, way_out)
    way_out = "Drop such rows, or give them half the unit in which times were recorded."
    sample.refuse(time, time <= 0, f"In {text}, each time must be positive", way_out)
    columns = dict(sample.columns)
    if sample.y.shape[1] > 4:
        entry = columns["entry"] = sample.y[:, 4]
        rule = f"In {text}, each entry must be at least 0 and before its time"
        sample.refuse(entry, (entry < 0) | (entry >= time), rule, "Correct or drop such rows.")
    return with_ends(replace(sample, columns=columns), time, np.where(event == 0, np.inf, time))


def read_ends(sample: Sample, text: str, kind: Callable[..., np.ndarray]) -> Sample:
    """From those four columns as `sample.y`."""
    if kind is survival:
        return _times(sample, text)
    wide = np.where(np.abs(sample.y) == LARGEST_VALUE, np.copysign(np.inf, sample.y), sample.y)
    lower, upper, left, right = wide.T
    wrong = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    rule = (
        f"In {text}, the lower end must not be above the upper, and an exact value must be finite"
    )
    sample.refuse(lower, wrong, rule, "Correct that row, or swap the two columns.")
    if (left < right).any():
        sample = replace(sample, columns={**sample.columns, "left": left, "right": right})
    return with_ends(sample, lower, upper)


def flag_warnings(text: str, expression: Any, rows: Rows) -> list[str]:
    """R's Surv(time, event) has a flag where these functions have a bound."""
    warnings = []
    for name in expression.flag_like:
        values = set(pd.unique(np.ravel(rows.columns[name]))[:3])
        message = (
            f"In {text}, {name!r} is taken as a bound, but it looks like an event flag. For times "
            f"that are censored where there was no event, write {_WITH_A_FLAG}."
        )
        if rows.columns[name].dtype.kind == "b":
            raise FormulaError(message)
        if values in ({0, 1}, {1, 2}):
            warnings.append(message)
    return warnings
