"""Gamma components, for positive amounts whose spread grows with their mean."""

import math

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, gammaln, xlogy

from .._kernels.compiling import Kernel
from .._kernels.lanes import load, log, repeat, store
from .._kernels.special import LOG_ROOT_2PI, stirling_remainder
from .._likelihood.buffers import Workspace
from .._model.blocks import RelativeDispersion
from .._model.conditioning import Conditioning
from .._model.sample import Sample
from . import linear
from .amounts import Amounts
from .law import Predictors
from .linear import COLUMNS, capped_exp
from .scalar import Moments, Values

_WIDEST = 5.0  # in ln(spread), over that of the logarithms; keeps a wild step from a shape of zero
_LARGE_SHAPE = 1e4  # from here one term of Stirling's series is exact


@Kernel
def terms(work: Workspace, k: int, length: int, level: int) -> None:
    row = work.row_features
    shape = repeat(math.exp(-2.0 * work.theta[k, work.shape.d]) / work.table.spread**2)
    remainder = stirling_remainder(shape)
    peak = 0.5 * log(shape) - LOG_ROOT_2PI - remainder[0]
    first = 0.5 - shape * remainder[1]
    metric = 2.0 + 4.0 * shape * shape * remainder[2]
    for at in range(length):
        gap = load(row, COLUMNS, at) - load(row, linear.PREDICTOR, at)
        ratio = capped_exp(gap)
        deviance = shape * (ratio - 1.0 - gap)
        store(row, linear.LOG_DENSITY, at, peak - deviance)
        store(row, linear.SCORE, at, shape * (ratio - 1.0))
        store(row, linear.CURVATURE, at, shape * ratio)
        store(row, linear.METRIC, at, shape)
        store(row, linear.DISPERSION_SCORE, at, 2.0 * (deviance - first))
        store(row, linear.DISPERSION_CURVATURE, at, metric + 4.0 * (deviance - first))
        store(row, linear.DISPERSION_METRIC, at, metric)
        store(row, linear.CROSS_CURVATURE, at, 2.0 * shape * (ratio - 1.0))


class GammaShape(RelativeDispersion):
    """Its predictor is the log coefficient of variation."""

    name = "shape"
    power = -2.0
    bounds = (-np.inf, _WIDEST)


class Gamma(Amounts):
    title = "Gamma"
    terms = terms
    parameters = (GammaShape,)
    dispersion = "shape"

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        return [np.log(sample.y[:, 0])]

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray:
        return -np.log(sample.y[:, 0])

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return self.means(predictors), np.exp(-2 * predictors["shape"])

    def logpdf(self, y: np.ndarray, mean: np.ndarray, shape: np.ndarray) -> np.ndarray:
        ratio = y / mean
        peak = xlogy(shape, shape) - shape - gammaln(shape)
        stirling = np.log(shape) / 2 - LOG_ROOT_2PI - 1 / (12 * shape)
        peak = np.where(shape > _LARGE_SHAPE, stirling, peak)
        logs = peak + xlogy(shape - 1, ratio) - shape * (ratio - 1) - np.log(mean)
        return np.where((ratio < 0) | np.isinf(ratio), -np.inf, logs)

    def log_slope(self, y: np.ndarray, mean: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return (shape - 1) / y - shape / mean

    def tail(self, y: np.ndarray, upper: bool, mean: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return (gammaincc if upper else gammainc)(shape, shape * np.maximum(y, 0.0) / mean)

    def quantile(
        self, q: np.ndarray, upper: bool, mean: np.ndarray, shape: np.ndarray
    ) -> np.ndarray:
        return mean * ((gammainccinv if upper else gammaincinv)(shape, q) / shape)

    def moments(self, mean: np.ndarray, shape: np.ndarray) -> Moments:
        return mean, mean**2 / shape

    def draw(self, rng: np.random.Generator, mean: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return np.maximum(rng.gamma(shape, mean / shape), np.finfo(float).tiny)
