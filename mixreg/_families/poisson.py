"""Poisson components, for counts."""

import numpy as np
from scipy.special import gammaln, pdtr, pdtrc, xlogy

from .._kernels.compiling import Kernel
from .._kernels.lanes import load, store
from .._likelihood.buffers import Workspace
from .._model.sample import Sample
from .counts import RateFamily, poisson_draws
from .law import Predictors
from .linear import COLUMNS, CURVATURE, LOG_DENSITY, METRIC, PREDICTOR, SCORE, capped_exp
from .scalar import Moments, Values

_COUNT = COLUMNS
_LOG_COUNT = COLUMNS + 1


@Kernel
def terms(work: Workspace, k: int, length: int, level: int) -> None:
    """The log density is taken against its peak, so that large counts lose no digits."""
    row = work.row_features
    for at in range(length):
        predictor = load(row, PREDICTOR, at)
        y = load(row, _COUNT, at)
        mean = capped_exp(predictor)
        store(row, LOG_DENSITY, at, y * (predictor - load(row, _LOG_COUNT, at)) - (mean - y))
        store(row, SCORE, at, y - mean)
        store(row, CURVATURE, at, mean)
        store(row, METRIC, at, mean)


class Poisson(RateFamily):
    """The Poisson law, with a log link."""

    title = "Poisson"
    terms = terms

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return (self.means(predictors),)

    def log_probability(self, counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return xlogy(counts, mean) - mean - gammaln(counts + 1)

    def tail_at(self, counts: np.ndarray, upper: bool, mean: np.ndarray) -> np.ndarray:
        return pdtrc(counts, mean) if upper else pdtr(counts, mean)

    def moments(self, mean: np.ndarray) -> Moments:
        return mean, mean

    def draw(self, rng: np.random.Generator, mean: np.ndarray) -> np.ndarray:
        return poisson_draws(mean, rng)
