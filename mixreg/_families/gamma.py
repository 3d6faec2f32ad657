"""Gamma components, for positive amounts whose spread grows with their mean."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, gammainccinv, gammaincinv, gammaln, xlogy

from .._kernels.compiling import Kernel
from .._kernels.lanes import load, log, repeat, store
from .._kernels.special import LOG_ROOT_2PI, stirling_remainder
from .._laws.mixtures import Laws
from .._likelihood.compiled.buffers import Workspace
from .._likelihood.model.blocks import Block, Entries, Mean, Positive
from .._likelihood.model.conditioning import Conditioning
from .._likelihood.model.layout import Parameters
from .._likelihood.model.links import LOG
from .._likelihood.model.sample import Sample
from . import linear
from .linear import COLUMNS, LinearFamily, capped_exp

_WIDEST = 5.0  # in ln(spread), over that of the logarithms; keeps a wild step from a shape of zero
_LARGE_SHAPE = 1e4  # from here one term of Stirling's series is exact


@Kernel
def terms(work: Workspace, k: int, length: int, level: int) -> None:
    row = work.row_features
    shape = repeat(math.exp(-2.0 * work.theta[k, work.shape.d]) / work.table.spread**2)
    remainder = stirling_remainder(shape)
    peak = 0.5 * log(shape) - LOG_ROOT_2PI - remainder[0]
    first, metric = 0.5 - shape * remainder[1], 2.0 + 4.0 * shape * shape * remainder[2]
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


class GammaShape(Positive):
    """The engine holds the log coefficient of variation, which is floored like any log scale."""

    name, bounds = "shape", (-np.inf, _WIDEST)

    @property
    def scale_count(self) -> int:
        return 1

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.exp(-2 * engine[self.name]) / conditioning.spread**2

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return -0.5 * np.log(user[self.name] * conditioning.spread**2)


@dataclass(frozen=True)
class GammaLaws(Laws):
    shape: np.ndarray  # (k, 1)

    @property
    def scales(self) -> np.ndarray:
        return self.centres / np.sqrt(self.shape)

    @property
    def has_light_tails(self) -> bool:
        return False

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        ratio, shape = y[:, None, :, 0] / self.centres, self.shape
        peak = xlogy(shape, shape) - shape - gammaln(shape)
        peak = np.where(
            shape > _LARGE_SHAPE, np.log(shape) / 2 - LOG_ROOT_2PI - 1 / (12 * shape), peak
        )
        with np.errstate(all="ignore"):
            logs = peak + xlogy(shape - 1, ratio) - shape * (ratio - 1) - np.log(self.centres)
        return np.where((ratio < 0) | np.isinf(ratio), -np.inf, logs).swapaxes(0, 1)

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        return (self.shape - 1) / y - self.shape / self.centres

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return gammainc(self.shape, self.shape * np.maximum(y, 0.0) / self.centres)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return gammaincc(self.shape, self.shape * np.maximum(y, 0.0) / self.centres)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self.centres * (gammaincinv(self.shape, q) / self.shape)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return self.centres * (gammainccinv(self.shape, q) / self.shape)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shape, means = (
            self.shape[components],
            self.means[components, np.arange(components.shape[1])],
        )
        return np.maximum(rng.gamma(shape, means / shape), np.finfo(float).tiny)


class Gamma(LinearFamily):
    """The gamma law, with a log link."""

    title, links, terms, has_boundaries = "Gamma", (LOG,), terms, False
    options = frozenset({"exposure", "covariance"})

    def blocks(self) -> list[Block]:
        return [Mean(self.specification), GammaShape(self.specification)]

    def check_response(self, sample: Sample, name: str) -> None:
        y, rule = self.in_support(sample).y[:, 0], f"The gamma response {name!r} must be positive"
        sample.refuse(
            y, y <= 0, rule, "Correct that row; for exact zeros, pass zero_inflated=True."
        )

    def working_response(self, sample: Sample) -> np.ndarray:
        return np.log(sample.y)

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        return [np.log(sample.y[:, 0])]

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray:
        return -np.log(sample.y[:, 0])

    def laws(self, parameters: Parameters, sample: Sample) -> GammaLaws:
        return GammaLaws(self.means(parameters, sample), parameters["shape"][:, None])
