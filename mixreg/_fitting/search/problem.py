"""Rows, settings and the degeneracy rule: what every part of a search works with."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._likelihood.climbing import EM, NEWTON, SEED
from ..._support.parallel import WorkerPool
from ..engine.candidates import CLASSIC_EM, ROUGH, Candidates, Optimum
from ..engine.degeneracy import DegeneracyRule
from ..engine.engine import Engine
from ..engine.rows import Partial, TiledRows
from ..starts import starts
from ..starts.halving import Starts
from .large import FEWEST_MISFITS, misfits_of, subsample_size
from .optima import Optima
from .settings import SearchSettings

_NEAR = 3  # engines are kept for so many components more or fewer than the last one used
_SMALL = 100  # parameters, under which all are
_SINGLE_STEPS = 100
_MANY_ROWS = 5000  # from which EM's cheap passes, where it converges fast, beat Newton's for starts


class Problem:
    """Makes engines and candidates on one set of rows.

    Attributes
    ----------
    mode, starts_mode : int
        How a winner climbs, and how the many starts do.
    """

    def __init__(self, data: TiledRows, settings: SearchSettings, pool: WorkerPool) -> None:
        if data.specification.penalty.tentative and not settings.uses_tentative_prior:
            data = data.with_prior(None)
        self.data = data
        self.settings = settings
        self.pool = pool
        self.rule = DegeneracyRule(data, settings.min_share)
        self.mode, self.starts_mode = (
            (CLASSIC_EM, EM) if settings.method == "em" else (NEWTON, NEWTON)
        )
        if data.family.has_fast_em and len(data.sample) > _MANY_ROWS:
            self.starts_mode = EM
        self.so_far: dict[int, np.ndarray] = {}  # by K, the best theta: for after Ctrl-C
        self._engines: dict[int, Engine] = {}

    def engine(self, k: int) -> Engine:
        if k not in self._engines:
            if self.data.steps is not None and self.subsample_size:  # each holds arrays by row
                self._engines = {}
            self._engines = {
                near: e
                for near, e in self._engines.items()
                if abs(near - k) <= _NEAR or e.layout.dim < _SMALL
            }
            self._engines[k] = Engine(self.data, k, self.pool)
        return self._engines[k]

    @property
    def subsample_size(self) -> int | None:
        return subsample_size(self.data.specification, self.settings.effort, len(self.data.given))

    def to_search(self, best: Optimum | None = None) -> "Problem | None":
        """This problem, or its subsample if the rows are many.

        Given the `best` of a first search: a subsample with the rows that it leaves unexplained,
        or None if those are too few.
        """
        if (size := self.subsample_size) is None:
            return self
        certain = self.data.outliers
        if best is not None:
            misfits = misfits_of(self.engine(len(best.theta)), best.theta)
            if len(np.setdiff1d(misfits, certain)) < FEWEST_MISFITS:
                return None
            certain = np.union1d(misfits, certain)
        some = Problem(self.data.subsample(size, certain, self.rng(0)), self.settings, self.pool)
        some.so_far = self.so_far
        return some

    @property
    def outliers(self) -> Sequence[Any] | np.ndarray:
        """The units with a gross outlier, as the setup's `unit_labels` takes them."""
        return self.data.outliers

    def reached(self, known: Optima) -> None:
        if known:
            self.so_far[len(known.best.theta)] = known.best.theta

    def together(self, jobs: Sequence[Callable[[], Partial]]) -> list[Partial]:
        """Jobs for different K, which may share their passes over the rows."""
        return [job() for job in jobs]

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.entropy, *stream])

    def candidates(self, chosen: Starts) -> Candidates:
        engine = self.engine(chosen.theta.shape[1])
        return Candidates(engine, self.rule, chosen.theta, chosen.floors, self.settings.budget)

    def new_floor(self, smaller: Optima | None = None) -> np.ndarray:
        """The floor of a component that joins the best fit with fewer."""
        if not smaller:
            return self.rule.thin_floor(np.zeros((1, len(self.rule.deep))), np.zeros(1))
        best = smaller.best
        scales = best.theta[:, self.data.family.layout(len(best.theta)).scales]
        return self.rule.thin_floor(scales, best.support * ~best.collapsed)

    def single(self) -> Optima:
        """One component, which needs one start unless its law has a skew."""
        engine = self.engine(1)
        theta = starts.blank(engine, 2 ** min(len(engine.layout.either_side), 3))
        candidates = self.candidates(Starts.at(theta, self.rule.single_floor()))
        engine.climb(candidates.batch, candidates.everyone, SEED, 1)
        candidates.settle(candidates.everyone, self.mode, _SINGLE_STEPS, ROUGH)
        return Optima(candidates.optima(candidates.everyone), candidates.batch.objective)
