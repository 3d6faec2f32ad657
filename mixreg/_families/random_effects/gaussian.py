"""Gaussian components with random effects for each group, which are integrated exactly.

A group's responses have the covariance sigma2 (I + Z L L' Z'). The engine holds the lower triangle
L without bounds, so that a variance of zero is an ordinary optimum.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._kernels.compiling import Kernel
from ..._likelihood.buffers import FamilySizes
from ..._model.blocks import Block
from ..._model.conditioning import Conditioning, triangular_factor
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._support.checks import check_limit
from ...exceptions import DataError
from .. import gaussian
from ..gaussian import Gaussian
from ..scalar import Frozen
from . import kernels
from .blocks import RandomCovariance, root_of

_NONE_LEFT = 1e-11  # of a column's length: what rounding leaves of it


class Effects(NamedTuple):
    """What each group's rows say of its effects, under each component."""

    means: np.ndarray  # (k, groups, m)
    covariances: np.ndarray  # (k, groups, m, m)
    evidence: np.ndarray  # (k, groups): the log density of the rows


def _products(sample: Sample, design: np.ndarray) -> np.ndarray:
    """(groups, m, m)."""
    return np.array([[sample.by_unit(a * b) for a in design.T] for b in design.T]).T


class RandomEffects(Gaussian):
    """Row by row, its laws are marginal over the effects."""

    title = "Gaussian Mixed-Effects"

    def blocks(self) -> list[Block]:
        return [*super().blocks(), RandomCovariance(self.specification)]

    def exact_kernels(self) -> Mapping[str, Kernel]:
        used = (
            gaussian.prepare,
            kernels.log_density,
            kernels.accumulate,
            kernels.information,
            gaussian.m_step,
        )
        return {kernel.function.__name__: kernel for kernel in used}

    def sizes(self) -> FamilySizes:
        d, m = self.specification.d, self.specification.m
        return FamilySizes(2, kernels.feature_count(d, m), d + 1, 2 * self.layout(1).gate.start)

    def row_columns(self, sample: Sample, conditioning: Conditioning) -> list[np.ndarray]:
        return list(np.linalg.inv(conditioning.bases.random).T @ sample.columns["random"].T)

    def check_values(self, sample: Sample, name: str) -> None:
        """Each entry of D, and sigma2, must move the groups' covariances in a way of its own."""
        design = sample.columns["random"]
        m = self.specification.m
        check_limit("random effects", m, "random", "Use fewer terms.")
        design = design @ np.linalg.inv(triangular_factor(design))
        products = _products(sample, design)
        moves = (
            RandomCovariance(self.specification).shaped(np.eye(m * (m + 1) // 2)).reshape(-1, m * m)
        )
        flat = products.reshape(-1, m * m)
        pairs = (flat.T @ flat).reshape(m, m, m, m).swapaxes(1, 2).reshape(m * m, m * m)
        with_rows = moves @ flat.sum(axis=0)
        gram = np.block(
            [[moves @ pairs @ moves.T, with_rows[:, None]], [with_rows, sample.counts.sum()]]
        )
        scales = np.sqrt(np.diag(gram)) + 1e-300
        if np.linalg.eigvalsh(gram / scales / scales[:, None])[0] < 1e-9:
            raise DataError(
                "The rows of the groups cannot identify the terms of random: groups need more rows "
                "than random terms, and those terms must vary within them. Use fewer, as in "
                "random='~ 1'."
            )
        self._check_variation(sample, name, design)

    def _check_variation(self, sample: Sample, name: str, design: np.ndarray) -> None:
        """Without residuals within the groups, the likelihood has no maximum."""
        columns = np.column_stack([sample.x, sample.y - sample.offset])
        sums = np.array([[sample.by_unit(a * b) for a in columns.T] for b in design.T])
        effects = np.linalg.pinv(_products(sample, design), 1e-12, hermitian=True) @ sums.transpose(
            2, 0, 1
        )
        within = columns - np.einsum("nm,nmc->nc", design, sample.by_row(effects))
        sizes = np.linalg.norm(columns, axis=0)
        varying = within[:, :-1][
            :, np.linalg.norm(within[:, :-1], axis=0) > _NONE_LEFT * sizes[:-1]
        ]
        left = within[:, -1] - varying @ np.linalg.lstsq(varying, within[:, -1])[0]
        if np.linalg.norm(left) < _NONE_LEFT * sizes[-1]:
            raise DataError(
                f"{name!r} does not vary within the groups, beyond what the random terms and the "
                "means give exactly. Use one row for each group, without groups and random."
            )

    def on_boundary(self, theta: np.ndarray) -> np.ndarray:
        marked = super().on_boundary(theta)
        entries = self.layout(len(theta))["random"]
        marked[RandomCovariance(self.specification).is_singular(theta[:, entries]), entries] = True
        return marked

    def latent(self, parameters: Parameters, sample: Sample) -> Frozen:
        return self._with_effects(parameters, sample, 0.0, parameters["random"][:, None])

    def _with_effects(
        self,
        parameters: Parameters,
        sample: Sample,
        shifts: np.ndarray | float,
        covariances: np.ndarray,
    ) -> Frozen:
        """Of effects that shift the means so, and have these covariances, (k, rows or 1, m, m)."""
        design = sample.columns["random"]
        added = ((design[:, None] @ covariances)[:, :, 0] * design).sum(axis=-1)
        means = self.predictors(parameters, sample)[..., 0] + shifts
        return Frozen(self, (means, np.sqrt(parameters["covariance"][:, 0] + added)))

    def effects(self, parameters: Parameters, sample: Sample) -> Effects:
        """Rows must be complete."""
        design = sample.columns["random"]
        variances = parameters["covariance"]
        products = _products(sample, design)
        rows = sample.by_unit(1.0)
        found = []
        residuals = (sample.y - self.predictors(parameters, sample))[..., 0]
        roots = root_of(parameters["random"] / variances)
        for residual, root, variance in zip(residuals, roots, variances.ravel(), strict=True):
            inner = np.eye(len(root)) + root.T @ products @ root
            shrinkage = root @ np.linalg.inv(inner) @ root.T
            sums = np.array([sample.by_unit(residual * column) for column in design.T]).T
            means = (shrinkage @ sums[..., None])[..., 0]
            distance = (sample.by_unit(residual**2) - (means * sums).sum(axis=1)) / variance
            size = rows * np.log(2 * np.pi * variance) + np.linalg.slogdet(inner)[1]
            found.append((means, variance * shrinkage, -(distance + size) / 2))
        return Effects(*map(np.array, zip(*found, strict=True)))

    def unit_log_densities(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        fixed = [
            sample.by_unit(laws.logpdf(sample.y[None])[0, 0])
            for laws in self.fixed_distributions(sample)
        ]
        return np.vstack([self.effects(parameters, sample).evidence, *fixed])

    def given(
        self, parameters: Parameters, sample: Sample, past: Sample, units: np.ndarray
    ) -> Frozen:
        effects = self.effects(parameters, past)
        known = (units >= 0)[:, None]
        covariances = np.where(
            known[..., None], effects.covariances[:, units], parameters["random"][:, None]
        )
        shifts = (effects.means[:, units] * known * sample.columns["random"]).sum(axis=-1)
        return self._with_effects(parameters, sample, shifts, covariances)

    def draws(
        self,
        parameters: Parameters,
        sample: Sample,
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        standard = sample.by_row(rng.standard_normal((sample.unit_count, self.specification.m, 1)))
        effects = (root_of(parameters["random"])[components] @ standard)[..., 0]
        errors = super().latent(parameters, sample).draw(components[None], rng)[0]
        return errors + (effects * sample.columns["random"]).sum(axis=1, keepdims=True)
