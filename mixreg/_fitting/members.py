"""The two kinds of member of an ensemble. They hold numbers only, so that they run anywhere."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from .._formula.training import independent_columns
from .._likelihood.sample import Sample
from .._likelihood.specification import Specification
from .._support.checks import LIMITS
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from .engine import Engine
from .exploration import Exploration
from .guard import Guarded, guarded, with_squares
from .problem import Problem
from .rows import TiledRows
from .search import resume
from .settings import SearchSettings
from .shrinkage import Shrinker, Shrunk

_SHRUNK_SIZES = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)
_ROWS_PER_COMPONENT = 8  # with fewer, shrinkage no longer holds a fit together
_STAGES, _REFIT_STAGES = 3, 2
_CURVED_SIZES = (1, 2, 3, 4, 5, 6)
_ROWS_PER_PARAMETER, _MOST_PARAMETERS = 2, 80  # beyond which a plain maximum predicts badly
_FEWEST_VALUES = 5  # of a column that is worth squaring
_GATE_RIDGE = 0.01  # keeps a step from staking everything on one place
_SEARCH_EFFORT, _SEARCH_STEPS = 0.15, 60


class Kind(ABC):
    """Fits of several sizes on any rows of one sample. `sizes` are in increasing order."""

    name: str
    sizes: list[int]
    squares: tuple[np.ndarray, np.ndarray] = np.zeros(0, dtype=int), np.zeros(0)

    def __init__(self, whole: TiledRows, sample: Sample) -> None:
        self.sample, self.specification = sample, whole.specification
        self.conditioning = whole.conditioning

    def rows(self, chosen: np.ndarray, pool: WorkerPool) -> TiledRows:
        sample = self.sample.take(chosen)
        return TiledRows(sample, self.specification, pool, conditioning=self.conditioning)

    @abstractmethod
    def grown(
        self, rows: TiledRows, k: int, state: Any, entropy: int, pool: WorkerPool
    ) -> tuple[Any, Guarded]:
        """What the next size and the refit start from, and the fit. The first state is None."""

    @abstractmethod
    def refitted(self, rows: TiledRows, k: int, state: Any, pool: WorkerPool) -> Guarded:
        """That fit, moved to other rows."""


class ShrunkKind(Kind):
    """Up to many components, each size split from the last."""

    name = "shrunk"

    def __init__(self, whole: TiledRows, sample: Sample, rows: int) -> None:
        super().__init__(whole, sample)
        self.shrinker, width = Shrinker(whole), whole.family.layout(1).width
        largest = min(max(rows / _ROWS_PER_COMPONENT, 2), LIMITS["parameters"] / width)
        self.sizes = [k for k in _SHRUNK_SIZES if k <= max(largest, 1)]

    def _fitted(self, engine: Engine, fit: Shrunk, stages: int) -> tuple[Shrunk, Guarded]:
        fit = self.shrinker.fitted(engine, fit, stages)
        return fit, guarded(engine, fit.theta, fit.spent, self.squares)

    def grown(
        self, rows: TiledRows, k: int, state: Any, entropy: int, pool: WorkerPool
    ) -> tuple[Any, Guarded]:
        start = self.shrinker.first()
        if state is not None:
            rng = np.random.default_rng([entropy, k])
            start = self.shrinker.split(Engine(rows, len(state.theta), pool), state, k, rng)
        return self._fitted(Engine(rows, k, pool), start, _STAGES)

    def refitted(self, rows: TiledRows, k: int, state: Any, pool: WorkerPool) -> Guarded:
        return self._fitted(Engine(rows, k, pool), state, _REFIT_STAGES)[1]


class CurvedKind(Kind):
    """Few components from the usual search, with the squares of the mean's columns too."""

    name = "curved"

    def __init__(self, sample: Sample, model: Specification, rows: int, pool: WorkerPool) -> None:
        d, middles = model.d, sample.x.mean(axis=0)
        many = np.flatnonzero(
            [len(np.unique(own[:10_000])) >= _FEWEST_VALUES for own in sample.x.T]
        )
        many = many[:_MOST_PARAMETERS]
        kept = np.array(independent_columns(with_squares(sample.x, many, middles[many])))
        squared = many[kept[kept >= d] - d]
        self.squares = squared, middles[squared]
        sample = replace(sample, x=with_squares(sample.x, *self.squares))
        whole = TiledRows(sample, model.for_members(d + len(squared), _GATE_RIDGE), pool)
        super().__init__(whole, sample)
        most = min(rows / _ROWS_PER_PARAMETER, _MOST_PARAMETERS)
        self.sizes = [k for k in _CURVED_SIZES if whole.family.layout(k).dim <= most]

    def _guarded(self, rows: TiledRows, theta: np.ndarray, pool: WorkerPool) -> Guarded:
        spent = np.full(len(theta), self.specification.d * self.specification.p)
        return guarded(Engine(rows, len(theta), pool), theta, spent, self.squares)

    def grown(
        self, rows: TiledRows, k: int, state: Any, entropy: int, pool: WorkerPool
    ) -> tuple[Any, Guarded]:
        if state is None:  # one search serves all sizes
            settings = SearchSettings(entropy, effort=_SEARCH_EFFORT, maxiter=_SEARCH_STEPS)
            boards = Exploration(Problem(rows, settings, pool), self.sizes).run()
            state = {size: boards[size].best.theta for size in self.sizes if boards[size]}
        if k not in state:
            raise FitError("No start ended in a finite likelihood.")
        return state, self._guarded(rows, state[k], pool)

    def refitted(self, rows: TiledRows, k: int, state: Any, pool: WorkerPool) -> Guarded:
        found = resume(Problem(rows, SearchSettings(0, maxiter=_SEARCH_STEPS), pool), state[k])
        return self._guarded(rows, found.best.theta, pool)
