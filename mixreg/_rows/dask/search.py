"""What the search needs of rows on other machines: a subsample, and passes that all K share."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._fitting.engine.candidates import Optimum
from ..._fitting.engine.engine import Engine, Optimiser
from ..._fitting.engine.rows import Partial, TiledRows
from ..._fitting.engine.units import Units
from ..._fitting.search.large import FEWEST_MISFITS, misfits_of, subsample_size
from ..._fitting.search.problem import Problem
from ..._fitting.search.settings import SearchSettings
from ..._likelihood.buffers import Sums, filled
from ..._likelihood.climbing import Batch
from ..._model.sample import Sample
from ..._support.parallel import WorkerPool
from ..._support.types import Clusters
from .frames import refuse
from .rows import Part, RemoteRows

if TYPE_CHECKING:
    from .setup import RemoteSetup

_CHANCE_MISFITS = 2e-6  # the share of rows that a true model leaves so far out


_REMEMBERED_PASSES = 4  # a climb begins by asking again for where the last one ended


def _with_its_units(engine: Engine, function: Callable[..., Partial], *arguments: Any) -> Partial:
    part = engine.data
    assert isinstance(part, Part)
    return function(engine, Units.of(part, part.sample, *part.clusters), *arguments)


class RemoteEngine(Engine):
    """Its sums and reductions cover all rows. What it shows of single rows is of the subsample."""

    def __init__(self, rows: RemoteRows, drawn: TiledRows, k: int) -> None:
        super().__init__(drawn, k, WorkerPool())
        self.source = self._rows = rows
        self._known: list[tuple[np.ndarray, int, np.ndarray]] = []

    reduce = Optimiser.reduce

    def reduce_units(
        self, function: Callable[..., Partial], sample: Sample, clusters: Clusters, *arguments: Any
    ) -> list[Partial]:
        """Each part brings its own sample and clusters."""
        return self.reduce(_with_its_units, function, *arguments)

    def at_hand(self, rows: np.ndarray) -> np.ndarray:
        return rows / self.data.stands_for

    @property
    def whole_pass_work(self) -> float:
        """Waiting for the workers outweighs any arithmetic."""
        return np.inf

    def with_prior(self, prior: str | None) -> Engine:
        return RemoteEngine(self._rows, self.data.with_prior(prior), self.layout.k)

    def sums(self, theta: np.ndarray, level: int, candidate: int = 0) -> Sums:
        work = self.workspace()
        for known, known_level, sums in self._known:
            if level | known_level == known_level and np.array_equal(known, theta):
                work.theta[:] = theta
                work.sums.everything[: len(sums)] = sums
                return work.sums
        sums = filled(Optimiser.sums(self, theta, level), level).copy()
        self._known = [(work.theta.copy(), level, sums), *self._known][:_REMEMBERED_PASSES]
        return work.sums

    def _climb(
        self, batch: Batch, chosen: np.ndarray, mode: int, level: int, tolerance: float
    ) -> None:
        self.climb_by_passes(batch, chosen, mode, level, tolerance)


def _count_misfits(engine: Engine, theta: np.ndarray, typical: float) -> int:
    return len(np.setdiff1d(misfits_of(engine, theta, typical), engine.data.outliers))


class RemoteProblem(Problem):
    """Its `data` is the subsample, and its engines sum over all rows."""

    def __init__(self, setup: "RemoteSetup", settings: SearchSettings, pool: WorkerPool) -> None:
        if settings.method == "em":
            raise refuse("method='em', with its thousands of passes,", "Leave method out.")
        self.setup = setup
        self.rows = setup.rows()
        super().__init__(
            setup.subsample(settings.entropy, settings.effort), settings, pool.silent()
        )

    @property
    def outliers(self) -> Sequence[Any]:
        return self.setup.outliers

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
            return Problem(self.data, settings, self.pool)
        misfit = best.theta, (best.llf + self.rows.llf_shift) / setup.total_weight
        count = sum(self.engine(len(best.theta)).reduce(_count_misfits, *misfit))
        if count < FEWEST_MISFITS + _CHANCE_MISFITS * setup.training.row_count:
            return None
        drawn = setup.subsample(settings.entropy, settings.effort, misfit)
        return Problem(drawn, settings, self.pool)

    def together(self, jobs: Sequence[Callable[[], Partial]]) -> list[Partial]:
        return self.rows.together(jobs)
