"""One model over several K."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._model.sample import Sample
from .._model.specification import Specification
from .._support.parallel import WorkerPool
from .engine.rows import TiledRows
from .fit import Start, fit, strategy_of
from .search.concluding import Fit
from .search.problem import Problem
from .search.settings import SearchSettings

INTERRUPTED = "The selection was interrupted before it reached this model."
_LAST_STEPS = 8


class Swept(NamedTuple):
    fits: list[Fit | str]
    outliers: Sequence[Any] | np.ndarray  # as `Problem` has them
    interrupted: bool = False


@dataclass(frozen=True)
class Sweep:
    """One model over several K: a task that holds numbers only, and can run anywhere."""

    sample: Sample
    specification: Specification
    ks: Sequence[int]
    settings: SearchSettings
    so_far: dict[int, np.ndarray] = field(default_factory=dict)  # as `Problem` has it

    def run(self, pool: WorkerPool) -> Swept:
        data = TiledRows(self.sample, self.specification, pool)
        problem = Problem(data, self.settings, pool)
        problem.so_far = self.so_far
        return Swept(fit(problem, self.ks), problem.outliers)

    def salvaged(self) -> Swept:
        """As `run`, after Ctrl-C: a few more steps from the best that each K had reached."""
        fits: list[Fit | str] = [INTERRUPTED] * len(self.ks)
        if not self.so_far or strategy_of(self.specification).goes_further:
            return Swept(fits, [], interrupted=True)
        data = TiledRows(self.sample, self.specification, WorkerPool())
        problem = Problem(data, replace(self.settings, maxiter=_LAST_STEPS), WorkerPool())
        for position, k in enumerate(self.ks):
            if k in self.so_far:
                (fits[position],) = fit(problem, [k], Start(self.so_far[k]))
        return Swept(fits, problem.outliers, interrupted=True)
