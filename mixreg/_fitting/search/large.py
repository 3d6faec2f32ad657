"""Many rows are searched through a subsample. Those that its fit cannot explain join a second."""

import numpy as np

from ..._model.specification import Specification
from ..engine.engine import Engine
from ..engine.rows import SMALL_ROWS

_SEARCH_ROWS = 16_000  # a component with 0.5% of the rows still has 80
_SEARCH_ROWS_PER_COLUMN = 100
_MISFIT = 15.0  # in log density under the typical row's: 5.5 standard deviations
_MISFIT_PER_ROOT_ROW = 4.0  # a group's log density spreads with the root of its rows
FEWEST_MISFITS, _MOST_MISFITS = 3, 2000  # for a second search, and that join its subsample


def subsample_size(model: Specification, effort: float, rows: int) -> int | None:
    """None where the rows are few enough to be searched whole."""
    size = int(max(_SEARCH_ROWS * max(effort, 1), _SEARCH_ROWS_PER_COLUMN * (model.d + model.q)))
    return size if rows > max(SMALL_ROWS, 2 * size) else None


def misfits_of(engine: Engine, theta: np.ndarray, typical: float | None = None) -> np.ndarray:
    """Units far under the `typical` log density of a row, by default theirs; the worst first."""
    sample = engine.data.given
    loglikes = engine.unit_loglikes(theta, sample)
    rows = sample.by_unit(1.0)
    shortfall = (np.average(loglikes / rows) if typical is None else typical) * rows - loglikes
    far = np.flatnonzero(shortfall > _MISFIT + _MISFIT_PER_ROOT_ROW * np.sqrt(rows - 1))
    return far[np.argsort(-(shortfall * sample.unit_counts)[far])][:_MOST_MISFITS]
