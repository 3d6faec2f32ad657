"""The search on a subsample, and the finish of every K on all rows, in passes that they share."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._fitting.engine.candidates import Optimum
from .._fitting.engine.engine import Engine
from .._fitting.search.fit import Fit, describe
from .._fitting.search.optima import Optima
from .._fitting.search.problem import Problem
from .._fitting.search.search import (
    FEWEST_MISFITS,
    finished,
    misfits_of,
    no_optimum,
    on_all_rows,
    outcome_of,
    resume,
    rough_optima,
    subsample_size,
    winner,
)
from .._fitting.search.settings import SearchSettings
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from .frames import refuse
from .rows import RemoteRows
from .setup import RemoteEngine, RemoteSetup

_CHANCE_MISFITS = 2e-6  # the share of rows that a true model leaves so far out


class _OnAllRows(Problem):
    """For one K, with the rule of the search on the subsample."""

    def __init__(self, searched: Problem, rows: RemoteRows) -> None:
        super().__init__(searched.data, searched.settings, WorkerPool())
        self.rows, self.rule = rows, searched.rule

    def engine(self, k: int) -> Engine:
        if k not in self._engines:
            self._engines[k] = RemoteEngine(self.rows, self.data, k)
        return self._engines[k]


def _count_misfits(engine: Engine, theta: np.ndarray, typical: float) -> int:
    return len(np.setdiff1d(misfits_of(engine, theta, typical), engine.data.outliers))


def _fit(problem: Problem, known: Optima, rough: Optimum, lowest_llf: float) -> Fit | str:
    try:
        return describe(
            problem, outcome_of(problem, known, rough, finished(problem, rough), lowest_llf)
        )
    except (FitError, np.linalg.LinAlgError) as error:
        return str(error)


class RemoteSearch:
    """Its passes go to `setup.rows()`."""

    def __init__(self, setup: RemoteSetup, settings: SearchSettings, pool: WorkerPool) -> None:
        if settings.method == "em":
            raise refuse("method='em', with its thousands of passes,", "Leave method out.")
        self.setup, self.settings, self.pool, self.rows = setup, settings, pool, setup.rows()
        self.thinned = bool(
            subsample_size(setup.specification, settings.effort, setup.training.row_count)
        )

    def _subsample(self, misfit: tuple[np.ndarray, float] | None = None) -> Problem:
        drawn = self.setup.subsample(self.settings.entropy, self.settings.effort, misfit)
        problem = Problem(drawn, self.settings, self.pool)
        problem.rule.row_share = drawn.sample.row_weights.sum() / self.setup.total_weight
        return problem

    def _optima(self, searched: Problem, ks: Sequence[int]) -> dict[int, tuple[Problem, Optima]]:
        with self.pool.unreported():
            found = rough_optima(searched, ks)
        problems, optima = [_OnAllRows(searched, self.rows) for _ in ks], [found[k] for k in ks]
        if self.thinned:
            optima = self.rows.together(
                list(map(partial, [on_all_rows] * len(ks), problems, optima))
            )
        return dict(zip(ks, zip(problems, optima, strict=True), strict=True))

    def resumed(self, theta: np.ndarray) -> Fit:
        problem = _OnAllRows(self._subsample(), self.rows)
        return describe(problem, resume(problem, theta))

    def fits(self, ks: Sequence[int]) -> list[Fit | str]:
        """One for each K in increasing order, or the reason why there is none."""
        found = self._optima(self._subsample(), ks)
        problem, known = found[ks[-1]]
        if self.thinned and known and ks[-1] > 1 and not self.rows.family.heavy_tailed:
            misfit = (
                known.best.theta,
                (known.best.llf + self.rows.llf_shift) / self.setup.total_weight,
            )
            count = sum(problem.engine(ks[-1]).reduce(_count_misfits, *misfit))
            if count >= FEWEST_MISFITS + _CHANCE_MISFITS * self.setup.training.row_count:
                again = self._optima(self._subsample(misfit), ks)
                found = {k: max(found[k], again[k], key=lambda own: own[1].top) for k in ks}
        jobs, smaller = [], None
        for k, (problem, known) in found.items():
            if not known:
                jobs.append(partial(str, no_optimum(k)))
                continue
            rough = winner(problem, known, smaller)
            jobs.append(partial(_fit, problem, known, rough, smaller.llf if smaller else -math.inf))  # type: ignore[arg-type]
            smaller = rough
        return self.rows.together(jobs)  # type: ignore[arg-type]
