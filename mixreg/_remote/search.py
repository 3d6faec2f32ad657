"""What the search needs of rows on other machines: a subsample, and passes that all K share."""

from collections.abc import Callable, Sequence

import numpy as np

from .._fitting.engine.candidates import Optimum
from .._fitting.engine.engine import Engine
from .._fitting.engine.rows import Partial, TiledRows
from .._fitting.search.large import FEWEST_MISFITS, misfits_of, subsample_size
from .._fitting.search.problem import Problem
from .._fitting.search.settings import SearchSettings
from .._support.parallel import WorkerPool
from .frames import refuse
from .setup import RemoteEngine, RemoteSetup

_CHANCE_MISFITS = 2e-6  # the share of rows that a true model leaves so far out


def _count_misfits(engine: Engine, theta: np.ndarray, typical: float) -> int:
    return len(np.setdiff1d(misfits_of(engine, theta, typical), engine.data.outliers))


class RemoteProblem(Problem):
    """Its `data` is the subsample, and its engines sum over all rows."""

    def __init__(self, setup: RemoteSetup, settings: SearchSettings, pool: WorkerPool) -> None:
        if settings.method == "em":
            raise refuse("method='em', with its thousands of passes,", "Leave method out.")
        self.setup, self.rows = setup, setup.rows()
        super().__init__(
            setup.subsample(settings.entropy, settings.effort), settings, pool.silent()
        )
        self.rule.row_share = self._share(self.data)

    def _share(self, drawn: TiledRows) -> float:
        return drawn.sample.row_weights.sum() / self.setup.total_weight

    def engine(self, k: int) -> Engine:
        if k not in self._engines:
            self._engines[k] = RemoteEngine(self.rows, self.data, k)
        return self._engines[k]

    @property
    def subsample_size(self) -> int | None:
        setup = self.setup
        return subsample_size(setup.specification, self.settings.effort, setup.training.row_count)

    def to_search(self, best: Optimum | None = None) -> Problem | None:
        setup, settings = self.setup, self.settings
        if best is None:
            searched = Problem(self.data, settings, self.pool)
            searched.rule = self.rule
            return searched
        misfit = best.theta, (best.llf + self.rows.llf_shift) / setup.total_weight
        count = sum(self.engine(len(best.theta)).reduce(_count_misfits, *misfit))
        if count < FEWEST_MISFITS + _CHANCE_MISFITS * setup.training.row_count:
            return None
        searched = Problem(
            setup.subsample(settings.entropy, settings.effort, misfit), settings, self.pool
        )
        searched.rule.row_share = self._share(searched.data)
        return searched

    def together(self, jobs: Sequence[Callable[[], Partial]]) -> list[Partial]:
        return self.rows.together(jobs)
