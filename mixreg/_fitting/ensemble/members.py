"""The two kinds of member of an ensemble. They hold numbers only, so that they run anywhere."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from ..._formula.training.training import independent_columns
from ..._model.sample import Sample
from ..._penalties.penalties import Penalties
from ..._support.checks import LIMITS
from ..._support.parallel import WorkerPool
from ...exceptions import FitError
from ..engine.engine import Engine
from ..engine.rows import TiledRows
from ..search.exploration import Exploration
from ..search.problem import Problem
from ..search.search import resume
from ..search.settings import SearchSettings
from .clipping import Clipped, clipped, with_squares
from .shrinkage import Shrinker, Shrunk

_SHRUNK_SIZES = (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)
_ROWS_PER_COMPONENT = 8  # with fewer, shrinkage no longer holds a fit together
_STAGES = 3
_REFIT_STAGES = 2
_MOST_CURVED = 21  # components; more follow a curve as well without squares, and cost less
_SEARCHED_SIZES = (1, 2, 3, 4, 5, 6)
_ROWS_PER_PARAMETER, _MOST_PARAMETERS = 2, 125  # beyond which a plain maximum predicts badly
_FEWEST_VALUES = 3  # of a column that is worth squaring
_MOST_SQUARED, _SCREENED_ROWS = 50, 20_000  # a wider design gets no squares
_THIRD_KIND_ROWS = 150  # with fewer, weights for so many sizes are mostly noise
_GATE_RIDGE = 0.01  # keeps a step from staking everything on one place
_SEARCH_EFFORT = 0.15
_SEARCH_STEPS = 60

Squares = tuple[np.ndarray, np.ndarray]  # the columns that are squared, and about which values


class Kind(ABC):
    """Fits of several sizes on any rows of one sample. `sizes` are in increasing order."""

    method: str
    sizes: list[int]

    def __init__(self, whole: TiledRows, sample: Sample, squares: Squares) -> None:
        self.sample = sample
        self.specification = whole.specification
        self.squares = squares
        self.conditioning = whole.conditioning
        self.name = self.method + (", squares" if len(squares[0]) else "")

    def rows(self, chosen: np.ndarray, pool: WorkerPool) -> TiledRows:
        sample = self.sample.take(chosen)
        return TiledRows(sample, self.specification, pool, conditioning=self.conditioning)

    @abstractmethod
    def grown(
        self, rows: TiledRows, k: int, state: Any, entropy: int, pool: WorkerPool
    ) -> tuple[Any, Clipped]:
        """What the next size and the refit start from, and the fit. The first state is None."""

    @abstractmethod
    def refitted(self, rows: TiledRows, k: int, state: Any, pool: WorkerPool) -> Clipped:
        """That fit, moved to other rows."""


class ShrunkKind(Kind):
    """Up to many components, each size split from the last."""

    method = "shrunk"

    def __init__(self, whole: TiledRows, sample: Sample, squares: Squares, rows: int) -> None:
        super().__init__(whole, sample, squares)
        self.shrinker = Shrinker(whole)
        width = whole.family.layout(1).width
        largest = min(max(rows / _ROWS_PER_COMPONENT, 2), LIMITS["parameters"] / width)
        largest = min(largest, _MOST_CURVED) if len(squares[0]) else largest
        self.sizes = [k for k in _SHRUNK_SIZES if k <= max(largest, 1)]

    def _fitted(self, engine: Engine, fit: Shrunk, stages: int) -> tuple[Shrunk, Clipped]:
        fit = self.shrinker.fitted(engine, fit, stages)
        return fit, clipped(engine, fit.theta, fit.spent, self.squares)

    def grown(
        self, rows: TiledRows, k: int, state: Any, entropy: int, pool: WorkerPool
    ) -> tuple[Any, Clipped]:
        start = self.shrinker.first()
        if state is not None:
            rng = np.random.default_rng([entropy, k])
            start = self.shrinker.split(Engine(rows, len(state.theta), pool), state, k, rng)
        return self._fitted(Engine(rows, k, pool), start, _STAGES)

    def refitted(self, rows: TiledRows, k: int, state: Any, pool: WorkerPool) -> Clipped:
        return self._fitted(Engine(rows, k, pool), state, _REFIT_STAGES)[1]


class SearchedKind(Kind):
    """Few components, from the usual search."""

    method = "searched"

    def __init__(self, whole: TiledRows, sample: Sample, squares: Squares, rows: int) -> None:
        super().__init__(whole, sample, squares)
        most = min(rows / _ROWS_PER_PARAMETER, _MOST_PARAMETERS)
        self.sizes = [k for k in _SEARCHED_SIZES if whole.family.layout(k).dim <= most]

    def _clipped(self, rows: TiledRows, theta: np.ndarray, pool: WorkerPool) -> Clipped:
        spent = np.full(len(theta), self.specification.d * self.specification.p)
        return clipped(Engine(rows, len(theta), pool), theta, spent, self.squares)

    def grown(
        self, rows: TiledRows, k: int, state: Any, entropy: int, pool: WorkerPool
    ) -> tuple[Any, Clipped]:
        if state is None:  # one search serves all sizes
            settings = SearchSettings(entropy, effort=_SEARCH_EFFORT, maxiter=_SEARCH_STEPS)
            optima = Exploration(Problem(rows, settings, pool), self.sizes).run()
            state = {size: optima[size].best.theta for size in self.sizes if optima[size]}
        if k not in state:
            raise FitError("No start ended in a finite likelihood.")
        return state, self._clipped(rows, state[k], pool)

    def refitted(self, rows: TiledRows, k: int, state: Any, pool: WorkerPool) -> Clipped:
        found = resume(Problem(rows, SearchSettings(0, maxiter=_SEARCH_STEPS), pool), state[k])
        return self._clipped(rows, found.best.theta, pool)


def kinds_for(whole: TiledRows, sample: Sample, rows: int, pool: WorkerPool) -> list[Kind]:
    """Those of one family, for folds that have so many rows to learn from."""
    model = whole.specification
    d = whole.specification.d
    middles = sample.x.mean(axis=0)
    values = np.array([len(np.unique(column[:_SCREENED_ROWS])) for column in sample.x.T])
    many = np.flatnonzero((values >= _FEWEST_VALUES) & (d <= _MOST_SQUARED))
    kept = np.array(independent_columns(with_squares(sample.x, many, middles[many])))
    squared = many[kept[kept >= d] - d]
    squares = (squared, middles[squared])
    none = (squared[:0], middles[:0])
    curved = replace(sample, x=with_squares(sample.x, *squares))
    # The ridge is the searched kind's: a shrunk fit has its own prior, and never reads it.
    wider = model.predictors._replace(mean=d + len(squared))
    bent = TiledRows(
        curved, replace(model, predictors=wider, penalty=Penalties.asked(_GATE_RIDGE)), pool
    )
    kinds: list[Kind] = [ShrunkKind(whole, sample, none, rows)]
    kinds += (
        [ShrunkKind(bent, curved, squares, rows)]
        if len(squared) and rows >= _THIRD_KIND_ROWS
        else []
    )
    return [*kinds, SearchedKind(bent, curved, squares, rows)]
