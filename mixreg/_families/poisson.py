"""Poisson components, for counts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, pdtr, pdtrc, xlogy

from .._kernels.compiling import Kernel
from .._kernels.lanes import load, store
from .._likelihood.compiled.buffers import Workspace
from .._likelihood.law import Predictors
from .._likelihood.model.sample import Sample
from .counts import CountLaws, RateFamily, poisson_draws
from .linear import COLUMNS, CURVATURE, LOG_DENSITY, METRIC, PREDICTOR, SCORE, capped_exp

_COUNT, _LOG_COUNT = COLUMNS, COLUMNS + 1


@Kernel
def terms(work: Workspace, k: int, length: int, level: int) -> None:
    """The log density is taken against its peak, so that large counts lose no digits."""
    row = work.row_features
    for at in range(length):
        predictor, y = load(row, PREDICTOR, at), load(row, _COUNT, at)
        mean = capped_exp(predictor)
        store(row, LOG_DENSITY, at, y * (predictor - load(row, _LOG_COUNT, at)) - (mean - y))
        store(row, SCORE, at, y - mean)
        store(row, CURVATURE, at, mean)
        store(row, METRIC, at, mean)


@dataclass(frozen=True)
class PoissonLaws(CountLaws):
    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(self.centres)

    def log_probability(self, counts: np.ndarray) -> np.ndarray:
        return xlogy(counts, self.centres) - self.centres - gammaln(counts + 1)

    def at_most(self, counts: np.ndarray) -> np.ndarray:
        return pdtr(counts, self.centres)

    def above(self, counts: np.ndarray) -> np.ndarray:
        return pdtrc(counts, self.centres)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return poisson_draws(self.means[components, np.arange(components.shape[1])], rng)


class Poisson(RateFamily):
    """The Poisson law, with a log link."""

    title, terms = "Poisson", terms

    def at(self, predictors: Predictors, sample: Sample) -> PoissonLaws:
        return PoissonLaws(self.means(predictors))
