"""The independent units of some rows, as sums over them need to know them."""

from typing import Any, NamedTuple

import numpy as np

from ..._fitting.engine.engine import Engine
from ..._kernels.lanes import LANES
from ..._likelihood.model.sample import Sample


class Units(NamedTuple):
    sample: Sample
    lanes: np.ndarray  # of each unit, in the engine's tiles
    clusters: np.ndarray | None  # a code for each unit
    labels: Any  # of those codes, where other parts of the rows may have the same clusters


def units_of(engine: Engine, sample: Sample | None = None, clusters: Any = None) -> Units:
    """A part of rows on another machine brings its own sample and clusters."""
    data, labels = engine.data, None
    if sample is None:
        sample, (clusters, labels) = data.sample, data.clusters
    lanes = np.arange(len(data.table.units) * LANES)[data.position]
    return Units(sample, lanes, clusters, labels)
