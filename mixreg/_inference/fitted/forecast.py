"""The laws of the periods that follow each fitted series."""

import numpy as np
import pandas as pd

from ..._formula.encoding.timeline import TIME, Timeline
from ..._formula.tables.frame import Frame
from ..._membership.chain.chain import is_complete
from ..._mixtures.mixtures import Mixtures
from ..._support.checks import check_limit, listed
from ..._support.types import Data
from ...exceptions import DataError
from .chain_density import ChainDensity
from .recursion import Recursion, lagged_responses

_PATHS = 2000  # that are simulated: the error of a 5% quantile is then a twentieth of the spread
_FEWEST_PATHS = 200
_PATH_ROWS = 2_000_000  # of all paths together, past which they are fewer


def _needed(density: ChainDensity, steps: int) -> list[str]:
    """The columns that the user must give."""
    recipes, lags = density.recipes, density.timeline.lags
    lagged = [lag.column for lag in lags.values() if lag.periods < steps]
    known = {*lags, *recipes.response.variables, *recipes.timeline_columns}
    wanted = [name for name in [*recipes.inputs, *lagged] if name not in known]
    return list(dict.fromkeys(wanted))


def _matching_rows(timeline: Timeline, frame: Frame, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The fitted series that the frame has, and for each its rows for the next periods."""
    series = timeline.fitted_series(frame)
    if (series < 0).any():
        label = frame.raw(str(timeline.series_column))[series < 0][:1].tolist()
        raise DataError(
            f"The series {listed(label)} was not in the fit, so it has no end to go on from. "
            "For a new series, pass its rows to get_distribution."
        )
    if timeline.has_times(frame):
        ends = np.array(timeline.ends)[series]
        ahead = (timeline.placed(frame).ticks - ends) / timeline.clock.step
    else:
        ahead = pd.Series(series).groupby(series).cumcount().to_numpy() + 1
    present = np.unique(series)
    wanted = pd.MultiIndex.from_product([present, np.arange(1.0, steps + 1)])
    rows = pd.MultiIndex.from_arrays([series, ahead * 1.0]).get_indexer(wanted)
    if not len(rows) or (rows < 0).any():
        raise DataError(
            f"data must hold a row for each of the {steps} periods that follow the end of each "
            "series. Add those rows, or ask for fewer steps."
        )
    return present, rows


def _future(density: ChainDensity, steps: int, data: Data | None) -> pd.DataFrame:
    """The rows of the next periods, without responses."""
    timeline = density.timeline
    needed = _needed(density, steps)
    series = np.arange(len(timeline.ends))
    check_limit("forecast rows", steps * len(series), "The forecast", "Ask for fewer steps.")
    columns = {}
    if data is not None:
        frame = Frame.of(data, needed)
        series, rows = _matching_rows(timeline, frame, steps)
        columns = {name: frame.raw(name).array[rows] for name in needed}
    elif needed:
        raise DataError(
            f"A forecast needs the coming values of {listed(needed)}. Pass them as data=, with a "
            "row for each period."
        )
    ticks = np.array(timeline.ends)[series, None] + timeline.clock.step * np.arange(1, steps + 1)
    places = {timeline.column or TIME: timeline.clock.times(ticks.ravel())}
    if timeline.series_column is not None:
        places = {timeline.series_column: pd.Index(timeline.labels)[series].repeat(steps)} | places
    table = pd.DataFrame(columns | places)
    return table.set_index(list(places), drop=False)


def forecast(
    density: ChainDensity, steps: int, data: Data | None, rng: np.random.Generator
) -> tuple[Mixtures, pd.Index]:
    """Where the response is lagged, each simulated path adds the exact law of its next row."""
    frame = density.recipes.frame(_future(density, steps, data))
    if all(lag.periods >= steps for lag in lagged_responses(density.recipes).values()):
        mixtures, rows = density.mixtures(frame)
        is_known = is_complete(rows)
    else:
        recursion, is_known = Recursion.of_frame(density, frame)
        size = len(recursion.sample)
        count = int(np.clip(_PATH_ROWS // len(frame), _FEWEST_PATHS, _PATHS))
        paths = density.mixtures(recursion.repeated(count).drawn(density.parameters, rng)[1])[0]
        members = [paths.take(slice(j * size, (j + 1) * size)) for j in range(count)]
        mixtures = Mixtures.pooled(members, np.full(count, 1 / count))
    if not is_known.all():
        raise DataError(
            f"The forecast for {listed(frame.index[~is_known][:1])} lacks a covariate or a lag. "
            "Fill it in, or leave that series out of data."
        )
    return mixtures, frame.index
