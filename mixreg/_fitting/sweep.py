"""One model over several K."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._likelihood.model.cells import POSITION
from .._likelihood.model.sample import Sample
from .._likelihood.model.specification import Specification
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from .engine.rows import TiledRows
from .partition.spatial import partitioned
from .search.fit import Fit, concluded
from .search.policy import Policy
from .search.problem import Problem
from .search.search import Outcome, resume, search
from .search.settings import SearchSettings

INTERRUPTED = "The selection was interrupted before it reached this model."
_LAST_STEPS = 8


def _concluded(problem: Problem, outcome: Outcome | FitError) -> Fit | str:
    try:
        return concluded(problem, outcome) if isinstance(outcome, Outcome) else str(outcome)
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
        [partial(_concluded, problem, own) for own in search(problem, ks, policy)]
    )


@dataclass(frozen=True)
class Sweep:
    """One model over several K: a task that holds numbers only, and can run anywhere."""

    sample: Sample
    specification: Specification
    ks: Sequence[int]
    settings: SearchSettings
    so_far: dict[int, np.ndarray] = field(default_factory=dict)  # as `Problem` has it

    def run(self, pool: WorkerPool) -> tuple[list[Fit | str], np.ndarray]:
        """The fits, and the units that hold gross outliers."""
        data = TiledRows(self.sample, self.specification, pool)
        problem = Problem(data, self.settings, pool)
        problem.so_far = self.so_far
        return fit_each(problem, self.ks), data.outliers

    def salvaged(self) -> tuple[list[Fit | str], np.ndarray]:
        """As `run`, after Ctrl-C: a few more steps from the best that each K had reached."""
        fits: list[Fit | str] = [INTERRUPTED] * len(self.ks)
        if not self.so_far or POSITION in self.sample.columns:
            return fits, np.zeros(0, dtype=int)
        data = TiledRows(self.sample, self.specification, WorkerPool())
        problem = Problem(data, replace(self.settings, maxiter=_LAST_STEPS), WorkerPool())
        for position, k in enumerate(self.ks):
            if k in self.so_far:
                fits[position] = _concluded(problem, resume(problem, self.so_far[k]))
        return fits, data.outliers
