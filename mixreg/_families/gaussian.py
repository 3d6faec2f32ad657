"""Gaussian components.

The talk's model, with one response and a constant variance, has short kernels of its own, which
compile and run faster than the general ones.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from .._kernels.algebra import add_gram, column_sum
from .._kernels.compiling import Kernel, inlined
from .._kernels.lanes import Lanes, load, repeat, store, total
from .._laws.laws import MeanLaws
from .._likelihood.compiled.buffers import BLOCK, MOMENTS, SCORES, FamilySizes, Workspace
from .._likelihood.family import SPECTRAL
from .._likelihood.law import OF_A_SPREAD, OF_NUMBERS, Law, Predictors
from .._likelihood.model.blocks import Block, Mean, VarianceSlopes
from .._likelihood.model.conditioning import Conditioning
from .._likelihood.model.layout import Parameters
from .._likelihood.model.links import bounded_exp
from .._likelihood.model.sample import Sample, filled
from .._likelihood.model.specification import Specification
from .._likelihood.terms import Evaluator
from .elliptical import density as general
from .elliptical import information as general_information
from .elliptical.blocks import Covariance
from .least_squares import EMPTY, TINY, least_squares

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
    rows, first_slice = work.table.rows, work.table.first_slice
    for k in range(work.shape.k):
        half, normaliser = 0.5 * work.constants[k, PRECISION], work.constants[k, _LOG_NORMALISER]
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
    rows, first_slice, own, row = (
        work.table.rows,
        work.table.first_slice,
        work.own,
        work.row_features,
    )
    d, precision, count, at = work.shape.d, work.constants[k, PRECISION], repeat(0.0), 0
    for t in range(start, stop):
        unit = t - start
        for s in range(first_slice[t], first_slice[t + 1]):
            residual, repeats = residual_of(work, s, k), load(rows, s, rows.shape[1] - 1)
            weight = load(own, work.shape.experts, unit) * repeats
            count += weight
            for c in range(d if level & MOMENTS else 0):
                store(row, c, at, load(rows, s, c))
            store(row, d, at, residual)
            store(row, d + 1, at, weight)
            if level & SCORES:
                scaled = repeats * precision * residual
                for c in range(d):
                    store(own, c, unit, load(own, c, unit) + scaled * load(rows, s, c))
                store(own, d, unit, load(own, d, unit) + scaled * residual - repeats)
            at += 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                if level & MOMENTS:
                    add_gram(work.sums.moments[k], row, work.in_order, d + 1, at, d + 1)
                at = 0
    return total(count)


@Kernel
def gradient(work: Workspace, k: int, start: int, stop: int) -> float:
    rows, first_slice, row = work.table.rows, work.table.first_slice, work.row_features
    d, precision, at = work.shape.d, work.constants[k, PRECISION], 0
    count = squares = repeat(0.0)
    for t in range(start, stop):
        for s in range(first_slice[t], first_slice[t + 1]):
            residual = residual_of(work, s, k)
            weight = load(work.own, work.shape.experts, t - start) * load(
                rows, s, rows.shape[1] - 1
            )
            scaled = weight * precision * residual
            store(row, 0, at, scaled)
            count, squares, at = count + weight, squares + scaled * residual, at + 1
            if at == BLOCK or s + 1 == first_slice[stop]:
                for c in range(d):
                    work.sums.gradient[k, c] += column_sum(rows, c, s + 1 - at, s + 1, row, 0)
                at = 0
    work.sums.gradient[k, d] += total(squares - count)
    return total(count)


@Kernel
def information(work: Workspace, k: int, is_exact: int) -> None:
    d, moments, solver = work.shape.d, work.sums.moments[k], work.solver
    precision = math.exp(-2.0 * work.theta[k, d])
    for a in range(d):
        for b in range(a + 1):
            solver.own_metric[a, b] = solver.own_information[a, b] = precision * moments[a, b]
    for b in range(d + 1):
        solver.own_information[d, b] = 2.0 * precision * moments[d, b]
    solver.own_metric[d, d] = 2.0 * work.sums.rows[k]


@Kernel
def m_step(work: Workspace) -> None:
    shape, all_rows = work.shape, least_squares(work)
    for k in range(shape.k):
        rows = all_rows if shape.tied else work.sums.rows[k]
        if rows > EMPTY:
            squares = work.solver.pooled[shape.k if shape.tied else k, 0, 0]
            work.theta[k, shape.d] = 0.5 * math.log(max(squares, TINY) / rows)


@dataclass(frozen=True)
class GaussianLaws(MeanLaws):
    """Component k in row i has the scale matrix roots[k] @ roots[k].T * stretch[k, i] ** 2."""

    roots: np.ndarray  # (k, p, p), lower triangular
    stretch: np.ndarray  # (k, n)

    per_row = ("means", "stretch")

    @property
    def is_gaussian(self) -> bool:
        return True

    def log_kernel(self, distance: np.ndarray) -> np.ndarray:
        """The log density of the standard law, given squared distances (k, draws, n)."""
        return -0.5 * (distance + self.p * np.log(2 * np.pi))

    def standard_cdf(self, standard: np.ndarray) -> np.ndarray:
        return ndtr(standard)

    def standard_ppf(self, q: np.ndarray) -> np.ndarray:
        return ndtri(q)

    @property
    def scales(self) -> np.ndarray:
        return self.roots[:, 0, :1] * self.stretch

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        scales = np.diagonal(self.roots, axis1=1, axis2=2)
        residuals, stretch = y - self.means[:, None], self.stretch[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.p == 1:
                distance = (residuals[..., 0] / (scales[:, :, None] * stretch)) ** 2
            else:
                standard = residuals @ np.linalg.inv(self.roots).swapaxes(1, 2)[:, None]
                distance = (standard**2).sum(axis=-1) / stretch**2
        log_size = np.log(scales).sum(axis=1)[:, None, None] + self.p * np.log(stretch)
        return self.log_kernel(distance) - log_size

    def _given_some(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of rows with gaps: the log densities of the responses that they have, and `expected`."""
        from .elliptical.in_numpy import log_kernel, patterns_of, precisions_of

        (patterns, codes), covariances = patterns_of(y), self.roots @ self.roots.swapaxes(1, 2)
        precisions, sizes = precisions_of(covariances, patterns)
        residuals, count = np.where(np.isnan(y), 0.0, y - self.means), patterns.sum(axis=1)[codes]
        pulls = np.einsum("knab,knb->kna", precisions[:, codes], residuals)
        with np.errstate(invalid="ignore"):
            distance = (pulls * residuals).sum(axis=2) / self.stretch**2
            logs = log_kernel(distance, count, getattr(self, "df", None)) - sizes[:, codes] / 2
        logs = np.where(count > 0, logs - count * np.log(self.stretch), np.nan)
        return logs, self.means + pulls @ covariances

    def evidence(self, y: np.ndarray, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        if self.p > 1 and np.isnan(y).any():
            return self._given_some(y)[0]
        return super().evidence(y, columns)

    def expected(self, y: np.ndarray) -> np.ndarray:
        return self._given_some(y)[1]

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        return (self.centres - y) / self.scales**2

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.standard_cdf((y - self.centres) / self.scales)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self.standard_cdf((self.centres - y) / self.scales)

    def standard_log_cdf(self, standard: np.ndarray) -> np.ndarray:
        return log_ndtr(standard)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        return self.standard_log_cdf((y - self.centres) / self.scales)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return self.standard_log_cdf((self.centres - y) / self.scales)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self.centres + self.scales * self.standard_ppf(q)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return self.centres - self.scales * self.standard_ppf(q)

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        matrices = self.roots @ self.roots.swapaxes(1, 2)
        return np.einsum("kn,kpq->npq", weights * self.stretch**2, matrices)

    def marginal(self, j: int) -> Self:
        roots = np.linalg.norm(self.roots[:, j], axis=1)[:, None, None]
        return replace(self, means=self.means[:, :, j : j + 1], roots=roots)

    def noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(draws, n, p) about zero, before the stretch."""
        noise = rng.standard_normal((*components.shape, self.p))
        for k, root in enumerate(self.roots):
            noise[components == k] = noise[components == k] @ root.T
        return noise

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        own = components, np.arange(components.shape[1])
        return self.means[own] + self.noise(components, rng) * self.stretch[own][..., None]


class Gaussian(Law):
    """The Gaussian law, of one response or several."""

    title, dispersion, has_linked_mean, has_boundaries = "Gaussian", "covariance", True, False
    options = ELLIPTICAL_OPTIONS | {SPECTRAL}

    @classmethod
    def variant(cls, specification: Specification) -> str | None:
        if specification.m and not specification.response.quadrature:
            return "random_effects:RandomEffects"
        return "spectral:Spectral" if specification.spectral else None

    def blocks(self) -> list[Block]:
        return [kind(self.specification) for kind in (Mean, Covariance, VarianceSlopes)]

    def evaluator(self, sample: Sample, conditioning: Conditioning) -> Evaluator:
        if self.specification.p == 1:
            return super().evaluator(sample, conditioning)
        from .elliptical.in_numpy import EllipticalEvaluator

        return EllipticalEvaluator(self, sample, conditioning)

    @property
    def row_work(self) -> float:
        return super().row_work * self.specification.p

    def working_response(self, sample: Sample) -> np.ndarray:
        return filled(sample.y) if self.specification.response.gaps else sample.y

    def kernels(self) -> Mapping[str, Kernel]:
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
        d, p, r = self.specification.d, self.specification.p, self.specification.r
        terms = self.layout(1).gate.start + r + 1
        return FamilySizes(general.INVERSE_SCALES + p, d + 3 * p + 1 + terms, d + p, terms)

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> float:
        return -conditioning.log_jacobian

    def covariances(self, parameters: Parameters) -> np.ndarray:
        return parameters["covariance"]

    def at(self, predictors: Predictors, sample: Sample) -> GaussianLaws:
        means, scales = predictors["mean"], np.exp(predictors["covariance"])
        roots = np.ones((len(means), 1, 1))
        return GaussianLaws(means[..., None], roots, np.broadcast_to(scales, means.shape))

    def laws(self, parameters: Parameters, sample: Sample) -> GaussianLaws:
        means = self.predictors(parameters, sample)
        stretch = np.broadcast_to(parameters.stretch(sample), means.shape[:2])
        if self.specification.r:
            stretch = np.sqrt(bounded_exp(parameters["variance"] @ sample.v.T))
        return GaussianLaws(means, np.linalg.cholesky(self.covariances(parameters)), stretch)
