"""The fast path of censored Gaussian components."""

import math
from collections.abc import Mapping

import numpy as np

from .._kernels.compiling import Kernel
from .._kernels.lanes import exp, if_less, load, log, store
from .._kernels.special import LOG_ROOT_2PI, magnitude, mills_ratio, normal_density
from .._likelihood.buffers import LLF, Workspace
from .._model.conditioning import Conditioning
from .._model.sample import Sample
from . import linear
from .gaussian import Gaussian
from .linear import COLUMNS, LinearFamily

_LOWER = COLUMNS
_UPPER = COLUMNS + 1
_FAR = 60.0  # standard deviations past which an end is as good as open
_NARROW = 1e-6  # of the spread: such an interval is a density times its width


@Kernel
def terms(work: Workspace, k: int, length: int, level: int) -> None:
    """An interval is mirrored into the upper tail, and scaled by the density at its start."""
    row = work.row_features
    log_scale = work.theta[k, work.shape.d]
    precision = math.exp(-log_scale) / work.table.spread
    for at in range(length):
        mean = load(row, linear.PREDICTOR, at)
        lower = load(row, _LOWER, at)
        upper = load(row, _UPPER, at)
        z = (lower - mean) * precision
        other = (upper - mean) * precision
        sign = if_less(z + other, 0.0, -precision, precision)
        near = if_less(sign, 0.0, 0.0 - other, z)
        far = if_less(sign, 0.0, 0.0 - z, other)
        near = if_less(near, -_FAR, -_FAR, near)
        far = if_less(far, magnitude(near) + _FAR, far, magnitude(near) + _FAR)
        decay = exp(-0.5 * (far - near) * (far + near))
        density = normal_density(near)
        near_tail = mills_ratio(magnitude(near))
        far_tail = decay * mills_ratio(far)
        mass = if_less(near, 0.0, 1.0 - density * (near_tail + far_tail), near_tail - far_tail)
        mass = if_less(mass, 1e-300, 1e-300, mass)
        between = log(mass) - if_less(near, 0.0, 0.0, 0.5 * near * near + LOG_ROOT_2PI)
        exact = -0.5 * z * z - (log_scale + LOG_ROOT_2PI)
        store(row, linear.LOG_DENSITY, at, if_less(lower, upper, between, exact))
        if level == LLF:
            continue
        at_near = if_less(near, 0.0, density, 1.0) / mass
        at_far = at_near * decay
        shift = at_near - at_far
        stretch = near * at_near - far * at_far
        second = near * near * at_near - far * far * at_far
        third = near * near * near * at_near - far * far * far * at_far
        curvature = if_less(lower, upper, shift * shift - stretch, 1.0)
        metric = if_less(curvature, 0.0, 0.0, if_less(curvature, 1.0, curvature, 1.0))
        cross = if_less(
            lower, upper, sign * (shift + shift * stretch - second), 2.0 * precision * z
        )
        store(row, linear.SCORE, at, if_less(lower, upper, sign * shift, precision * z))
        store(row, linear.CURVATURE, at, curvature * (precision * precision))
        store(row, linear.METRIC, at, metric * (precision * precision))
        store(row, linear.DISPERSION_SCORE, at, if_less(lower, upper, stretch, z * z - 1.0))
        bend = if_less(lower, upper, stretch + stretch * stretch - third, 2.0 * z * z)
        store(row, linear.DISPERSION_CURVATURE, at, bend)
        store(row, linear.DISPERSION_METRIC, at, 2.0 * metric)
        store(row, linear.CROSS_CURVATURE, at, cross)


def widths(sample: Sample) -> np.ndarray:
    return sample.columns["upper"] - sample.columns["lower"]


class CensoredGaussian(LinearFamily, Gaussian):
    """With a constant variance."""

    terms = terms

    def kernels(self) -> Mapping[str, Kernel]:
        return self.exact_kernels()

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        return [np.clip(sample.columns[end], -1e150, 1e150) for end in ("lower", "upper")]

    def row_columns(self, sample: Sample, conditioning: Conditioning) -> list[np.ndarray]:
        """The ends are taken from the pilot regression, so that a large level costs no digits."""
        pilot, *ends = super().row_columns(sample, conditioning)
        narrow = widths(sample) < _NARROW * conditioning.spread[0, 0]
        return [0.0 * pilot, *(np.where(narrow, sample.y[:, 0], end) - pilot for end in ends)]

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray:
        sizes = widths(sample)
        spread = conditioning.spread[0, 0]
        return np.log(np.where(sizes < _NARROW * spread, sizes + (sizes == 0), spread) / spread)
