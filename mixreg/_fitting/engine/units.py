"""The independent units of some rows, as sums over them need to know them."""

from typing import Any, NamedTuple

import numpy as np

from ..._kernels.lanes import LANES
from ..._model.sample import Sample
from .rows import TiledRows


class Units(NamedTuple):
    sample: Sample
    lanes: np.ndarray  # of each unit, in the engine's tiles
    clusters: np.ndarray | None  # a code for each unit
    labels: Any  # of those codes, where other parts of the rows may have the same clusters

    @classmethod
    def of(
        cls, data: TiledRows, sample: Sample, clusters: np.ndarray | None, labels: Any = None
    ) -> "Units":
        """`sample` is the one from which `data` was made."""
        lanes = np.arange(len(data.table.units) * LANES)[data.position]
        return cls(sample, lanes, clusters, labels)
