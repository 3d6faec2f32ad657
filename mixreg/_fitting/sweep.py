"""One model over several K."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._likelihood.model.cells import POSITION
from .._likelihood.model.sample import Sample
from .._likelihood.model.specification import Specification
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from .engine.rows import TiledRows
from .partition.spatial import partitioned
from .search.fit import Fit, describe
from .search.policy import Policy
from .search.problem import Problem
from .search.search import Outcome, search
from .search.settings import SearchSettings


def _described(problem: Problem, outcome: Outcome | FitError) -> Fit | str:
    try:
        return describe(problem, outcome) if isinstance(outcome, Outcome) else str(outcome)
    except (FitError, np.linalg.LinAlgError) as error:
        return str(error)


def fit_each(problem: Problem, ks: Sequence[int]) -> list[Fit | str]:
    """A fit for each K of a selection, in increasing order, or the reason why there is none."""
    policy = Policy.of_selection(ks)
    if POSITION in problem.data.sample.columns:
        with problem.pool.unreported():
            outcomes = search(problem, ks, policy)
        return partitioned(problem, outcomes)
    return problem.together(
        [partial(_described, problem, own) for own in search(problem, ks, policy)]
    )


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
        return fit_each(Problem(data, self.settings, pool), self.ks), data.outliers
