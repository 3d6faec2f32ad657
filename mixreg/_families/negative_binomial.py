"""Negative binomial components: counts with the variance mean + alpha mean**2, or a linear one."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import betainc, gammaln, xlogy

from .._kernels.compiling import Kernel
from .._kernels.lanes import if_less, load, repeat, store
from .._kernels.special import log_near_one, stirling_remainder
from .._likelihood.buffers import LLF, Workspace
from .._model.blocks import Dispersion
from .._model.sample import Sample
from . import linear
from .counts import RateFamily, poisson_draws
from .law import OF_A_SPREAD, Predictors
from .linear import COLUMNS, capped_exp
from .scalar import Moments, Values
from .tails import beta_upper_tail

_COUNT = COLUMNS
_LOG_COUNT = COLUMNS + 1
_STARTING_ALPHA = 0.2
_LARGE_SHAPE = 1e3  # from here one term of Stirling's series is exact


@Kernel
def terms(work: Workspace, k: int, length: int, level: int) -> None:
    """In the size 1 / alpha. Stirling's form keeps its digits as the law becomes Poisson's."""
    row = work.row_features
    size = math.exp(-work.theta[k, work.shape.d])
    of_size = stirling_remainder(repeat(size))
    for at in range(length):
        predictor = load(row, linear.PREDICTOR, at)
        y = load(row, _COUNT, at)
        mean = capped_exp(predictor)
        both = y + size
        inverse = 1.0 / (size + mean)
        of_both = stirling_remainder(both)
        excess = (y - mean) * inverse
        log_ratio = log_near_one(both * inverse, excess)
        density = both * log_ratio - 0.5 * log_near_one(both * (1 / size), y * (1 / size))
        density += of_both[0] - of_size[0] + y * (predictor - load(row, _LOG_COUNT, at))
        beyond = predictor - linear.LARGEST_EXPONENT  # where the mean is capped, and log_ratio too
        store(row, linear.LOG_DENSITY, at, density - if_less(0.0, beyond, both * beyond, 0.0))
        if level == LLF:
            continue
        share = mean * inverse
        part = y / both
        first = size * (log_ratio - excess + of_both[1] - of_size[1]) + 0.5 * part
        second = size * size * (excess * excess / both + of_both[2] - of_size[2])
        store(row, linear.SCORE, at, size * excess)
        store(row, linear.CURVATURE, at, size * share * both * inverse)
        store(row, linear.METRIC, at, size * share)
        store(row, linear.DISPERSION_SCORE, at, 0.0 - first)
        store(row, linear.DISPERSION_CURVATURE, at, 0.5 * part * (2.0 - part) - first - second)
        store(row, linear.DISPERSION_METRIC, at, share * share * (0.5 * size / (1.0 + size)))
        store(row, linear.CROSS_CURVATURE, at, size * excess * share)


class Overdispersion(Dispersion):
    """alpha, which is zero for the Poisson law."""

    name = "alpha"
    bounds = (math.log(1e-14), math.log(1e6))

    @property
    def scale_count(self) -> int:
        return 0  # a probability is bounded, so it needs no floor

    @property
    def start(self) -> float:
        return math.log(_STARTING_ALPHA)


class NegativeBinomial(RateFamily):
    """Its values are the mean and the shape of the gamma law of the rates, 1 / alpha."""

    title = "Negative Binomial"
    terms = terms
    parameters = (Overdispersion,)
    dispersion = "alpha"
    options = RateFamily.options | OF_A_SPREAD

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return self.means(predictors), np.exp(-predictors["alpha"])

    def log_probability(
        self, counts: np.ndarray, mean: np.ndarray, shape: np.ndarray
    ) -> np.ndarray:
        # ln(Gamma(shape + counts) / Gamma(shape) / shape**counts); Stirling's form keeps digits.
        both = shape + counts
        rise = gammaln(both) - gammaln(shape) - counts * np.log(shape)
        if (large := shape > _LARGE_SHAPE).any():
            series = (both - 0.5) * np.log1p(counts / shape)
            series -= counts * (1 + 1 / (12 * shape * both))
            rise = np.where(large, series, rise)
        return rise - gammaln(counts + 1) + xlogy(counts, mean) - both * np.log1p(mean / shape)

    def tail_at(
        self, counts: np.ndarray, upper: bool, mean: np.ndarray, shape: np.ndarray
    ) -> np.ndarray:
        return (betainc if upper else beta_upper_tail)(counts + 1, shape, mean / (mean + shape))

    def moments(self, mean: np.ndarray, shape: np.ndarray) -> Moments:
        return mean, mean + mean**2 / shape

    def draw(self, rng: np.random.Generator, mean: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return poisson_draws(rng.gamma(shape, mean / shape), rng)


class LinearNegativeBinomial(NegativeBinomial):
    """With the variance mean * (1 + alpha)."""

    title = "Negative Binomial (NB1)"

    def exact_kernels(self) -> Mapping[str, Kernel]:
        return {}

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        mean = self.means(predictors)
        return mean, mean * np.exp(-predictors["alpha"])
