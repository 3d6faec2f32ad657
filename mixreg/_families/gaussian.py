"""Gaussian components.

The talk's model, with one response and a constant variance, has short kernels of its own, which
compile and run faster than the general ones.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from .._kernels.algebra import add_gram, column_sum
from .._kernels.compiling import Kernel, inlined
from .._kernels.lanes import Lanes, load, repeat, store, total
from .._kernels.special import LOG_ROOT_2PI
from .._likelihood.buffers import BLOCK, MOMENTS, SCORES, FamilySizes, Workspace
from .._likelihood.terms import Evaluator
from .._mixtures.distributions import Distributions
from .._model.blocks import Block, Mean, VarianceSlopes
from .._model.conditioning import Conditioning
from .._model.layout import Parameters
from .._model.links import bounded_exp
from .._model.sample import Sample, filled
from .._model.specification import Specification
from .._observation.censored import Censored
from .elliptical import density as general
from .elliptical import information as general_information
from .elliptical.blocks import Covariance
from .elliptical.in_numpy import EllipticalEvaluator
from .elliptical.several import Elliptical
from .family import SPECTRAL
from .law import OF_A_SPREAD, OF_NUMBERS, Predictors
from .least_squares import EMPTY, TINY, least_squares
from .location_scale import LocationScale
from .scalar import Moments, Values

ELLIPTICAL_OPTIONS = OF_NUMBERS | OF_A_SPREAD | {"min_variance", "noise"}

PRECISION, _LOG_NORMALISER = range(2)  # the columns of work.constants


@Kernel
def prepare(work: Workspace) -> None:
    for k in range(work.shape.k):
        log_scale = work.theta[k, work.shape.d]
        work.constants[k, PRECISION] = math.exp(-2.0 * log_scale)
        work.constants[k, _LOG_NORMALISER] = -0.5 * math.log(2.0 * math.pi) - log_scale


@inlined
def residual_of(work: Workspace, s: int, k: int) -> Lanes:
    residual = load(work.table.rows, s, work.shape.d)
    for c in range(work.shape.d):
        residual -= work.theta[k, c] * load(work.table.rows, s, c)
    return residual


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    rows = work.table.rows
    first_slice = work.table.first_slice
    for k in range(work.shape.k):
        half = 0.5 * work.constants[k, PRECISION]
        normaliser = work.constants[k, _LOG_NORMALISER]
        for t in range(start, stop):
            joint = repeat(0.0)
            for s in range(first_slice[t], first_slice[t + 1]):
                residual = residual_of(work, s, k)
                joint += load(rows, s, rows.shape[1] - 1) * (
                    normaliser - half * residual * residual
                )
            store(work.shares, k, t - start, joint)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    rows = work.table.rows
    first_slice = work.table.first_slice
    scores = work.scores
    row = work.row_features
    d = work.shape.d
    precision = work.constants[k, PRECISION]
    count = repeat(0.0)
    at = 0
    for t in range(start, stop):
        unit = t - start
        for s in range(first_slice[t], first_slice[t + 1]):
            residual = residual_of(work, s, k)
            repeats = load(rows, s, rows.shape[1] - 1)
            weight = load(scores, work.shape.experts, unit) * repeats
            count += weight
            for c in range(d if level & MOMENTS else 0):
                store(row, c, at, load(rows, s, c))
            store(row, d, at, residual)
            store(row, d + 1, at, weight)
            if level & SCORES:
                scaled = repeats * precision * residual
                for c in range(d):
                    store(scores, c, unit, load(scores, c, unit) + scaled * load(rows, s, c))
                store(scores, d, unit, load(scores, d, unit) + scaled * residual - repeats)
            at += 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                if level & MOMENTS:
                    add_gram(work.sums.moments[k], row, work.in_order, d + 1, at, d + 1)
                at = 0
    return total(count)


@Kernel
def gradient(work: Workspace, k: int, start: int, stop: int) -> float:
    rows = work.table.rows
    first_slice = work.table.first_slice
    row = work.row_features
    d = work.shape.d
    precision = work.constants[k, PRECISION]
    at = 0
    count = squares = repeat(0.0)
    for t in range(start, stop):
        for s in range(first_slice[t], first_slice[t + 1]):
            residual = residual_of(work, s, k)
            weight = load(work.scores, work.shape.experts, t - start) * load(
                rows, s, rows.shape[1] - 1
            )
            scaled = weight * precision * residual
            store(row, 0, at, scaled)
            count = count + weight
            squares = squares + scaled * residual
            at = at + 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                for c in range(d):
                    work.sums.gradient[k, c] += column_sum(rows, c, s + 1 - at, s + 1, row, 0)
                at = 0
    work.sums.gradient[k, d] += total(squares - count)
    return total(count)


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    d = work.shape.d
    moments = work.sums.moments[k]
    solver = work.solver
    precision = math.exp(-2.0 * work.theta[k, d])
    for a in range(d):
        for b in range(a + 1):
            solver.own_metric[a, b] = solver.own_information[a, b] = precision * moments[a, b]
    for b in range(d + 1):
        solver.own_information[d, b] = 2.0 * precision * moments[d, b]
    solver.own_metric[d, d] = 2.0 * work.sums.rows[k]


@Kernel
def m_step(work: Workspace) -> None:
    shape = work.shape
    all_rows = least_squares(work)
    for k in range(shape.k):
        rows = all_rows if shape.tied else work.sums.rows[k]
        if rows > EMPTY:
            squares = work.solver.pooled[shape.k if shape.tied else k, 0, 0]
            work.theta[k, shape.d] = 0.5 * math.log(max(squares, TINY) / rows)


class Gaussian(LocationScale):
    """The Gaussian law, of one response or several."""

    title = "Gaussian"
    dispersion = "covariance"
    has_linked_mean = True
    has_boundaries = False
    options = ELLIPTICAL_OPTIONS | {SPECTRAL}

    @classmethod
    def variant(cls, specification: Specification) -> str | None:
        if specification.m and not specification.response.quadrature:
            return "random_effects.gaussian:RandomEffects"
        plain = specification.family == "gaussian" and not (specification.r or specification.m)
        if plain and specification.observation == Censored():
            return "censored_gaussian:CensoredGaussian"
        return "spectral:Spectral" if specification.spectral else None

    def blocks(self) -> list[Block]:
        return [kind(self.specification) for kind in (Mean, Covariance, VarianceSlopes)]

    def evaluator(self, sample: Sample, conditioning: Conditioning) -> Evaluator:
        if self.specification.p == 1:
            return super().evaluator(sample, conditioning)
        return EllipticalEvaluator(self, sample, conditioning)

    @property
    def is_traceable(self) -> bool:
        """Not where several responses, or the rows of a group, have one joint density."""
        model = self.specification
        is_joint = model.p > 1 or (model.m and not model.response.quadrature)
        return super().is_traceable and not is_joint

    @property
    def row_work(self) -> float:
        return super().row_work * self.specification.p

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        return filled(sample.y) if self.specification.response.gaps else sample.y

    def exact_kernels(self) -> Mapping[str, Kernel]:
        if self.specification.response.gaps:
            return {}
        kernels: tuple[Kernel, ...]
        kernels = prepare, log_density, accumulate, gradient, information, m_step
        if self.layout(1).gate.start > self.specification.d + 1:
            kernels = (
                *(general.prepare, general.log_density, general.accumulate),
                *(general_information.information, general_information.m_step),
            )
        return {kernel.function.__name__: kernel for kernel in kernels}

    def sizes(self) -> FamilySizes:
        d = self.specification.d
        p = self.specification.p
        r = self.specification.r
        terms = self.layout(1).gate.start + r + 1
        return FamilySizes(general.INVERSE_SCALES + p, d + 3 * p + 1 + terms, d + p, terms)

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray | float:
        return -conditioning.log_jacobian

    def covariances(self, parameters: Parameters) -> np.ndarray:
        return parameters["covariance"]

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return predictors["mean"], np.exp(predictors["covariance"])

    def shapes(self, parameters: Parameters) -> Values:
        """The values after the location and the scale."""
        return ()

    def latent(self, parameters: Parameters, sample: Sample) -> Distributions:
        means = self.predictors(parameters, sample)
        stretch = parameters.stretch(sample)
        if self.specification.r:
            stretch = np.sqrt(bounded_exp(parameters["variance"] @ sample.v.T))
        roots = np.linalg.cholesky(self.covariances(parameters))
        stretch = np.broadcast_to(stretch, means.shape[:2])
        several = Elliptical(self, means, roots, stretch, self.shapes(parameters))
        return several if several.p > 1 else several.marginal(0)

    def log_kernel(
        self, distance: np.ndarray, count: np.ndarray | int, *shapes: np.ndarray
    ) -> np.ndarray:
        """The standard law's log density in `count` responses, at these squared distances."""
        return -distance / 2 - count * LOG_ROOT_2PI

    def radii(self, rng: np.random.Generator, *shapes: np.ndarray) -> np.ndarray | float:
        """Factors that make draws of the Gaussian law into draws of this one."""
        return 1.0

    def standard_logpdf(self, z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self.log_kernel(z * z, 1, *shapes)

    def standard_cdf(self, z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return ndtr(z)

    def standard_log_tail(self, z: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return log_ndtr(-z if upper else z)

    def standard_quantile(self, q: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return -ndtri(q) if upper else ndtri(q)

    def standard_moments(self, *shapes: np.ndarray) -> Moments:
        return np.zeros(1), np.ones(1)

    def standard_draw(
        self, rng: np.random.Generator, size: tuple[int, ...], *shapes: np.ndarray
    ) -> np.ndarray:
        return rng.standard_normal(size) * self.radii(rng, *shapes)

    def tail(
        self,
        y: np.ndarray,
        upper: bool,
        location: np.ndarray,
        scale: np.ndarray,
        *shapes: np.ndarray,
    ) -> np.ndarray:
        return self.standard_cdf((location - y if upper else y - location) / scale, *shapes)

    def spread(self, *values: np.ndarray) -> np.ndarray:
        return values[1]

    def log_slope(
        self, y: np.ndarray, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        return (location - y) / scale**2

    def is_gaussian(self, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray) -> bool:
        return True
