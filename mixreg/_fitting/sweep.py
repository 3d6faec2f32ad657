"""One model over several K."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._likelihood.model.cells import POSITION
from .._likelihood.model.sample import Sample
from .._likelihood.model.specification import Specification
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from .engine.rows import TiledRows
from .partition.spatial import partitioned
from .search.fit import Fit, describe
from .search.problem import Problem
from .search.search import Outcome, search
from .search.settings import SearchSettings


def fit_each(
    data: TiledRows, ks: Sequence[int], settings: SearchSettings, pool: WorkerPool
) -> list[Fit | str]:
    """A fit for each K in increasing order, or the reason why there is none."""
    problem = Problem(data, settings, pool)
    if POSITION in data.sample.columns:
        with pool.unreported():
            outcomes = search(problem, ks)
        return partitioned(problem, outcomes)
    fits: list[Fit | str] = []
    for outcome in search(problem, ks):
        try:
            fits.append(
                describe(problem, outcome) if isinstance(outcome, Outcome) else str(outcome)
            )
        except (FitError, np.linalg.LinAlgError) as error:
            fits.append(str(error))
    return fits


@dataclass(frozen=True)
class Sweep:
    """One model over several K: a task that holds numbers only, and can run anywhere."""

    sample: Sample
    specification: Specification
    ks: Sequence[int]
    settings: SearchSettings

    def run(self, pool: WorkerPool) -> tuple[list[Fit | str], np.ndarray]:
        """The fits, and the units that hold gross outliers."""
        data = TiledRows(self.sample, self.specification, pool)
        return fit_each(data, self.ks, self.settings, pool), data.outliers
