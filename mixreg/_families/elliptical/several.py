"""The distributions of a Gaussian or t law of several responses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._mixtures.combined import Multivariate
from ..scalar import Frozen, Values
from .in_numpy import patterns_of, precisions_of

if TYPE_CHECKING:
    from ..gaussian import Gaussian


@dataclass(frozen=True)
class Elliptical(Multivariate):
    """Component k in row i has the scale matrix roots[k] @ roots[k].T * stretch[k, i] ** 2."""

    law: "Gaussian"
    means: np.ndarray  # (k, n, p)
    roots: np.ndarray  # (k, p, p), lower triangular
    stretch: np.ndarray  # (k, n)
    shapes: Values

    @property
    def size(self) -> tuple[int, ...]:
        return self.stretch.shape

    @property
    def p(self) -> int:
        return self.means.shape[2]

    @property
    def is_gaussian(self) -> bool:
        return self.marginal(0).is_gaussian

    @property
    def has_variance(self) -> bool:
        return self.marginal(0).has_variance

    @property
    def lacks_mean(self) -> np.ndarray:
        return self.marginal(0).lacks_mean

    @property
    def _matrices(self) -> np.ndarray:
        return self.roots @ self.roots.swapaxes(1, 2)

    def take(self, rows: np.ndarray | slice) -> "Elliptical":
        return replace(self, means=self.means[:, rows], stretch=self.stretch[:, rows])

    def marginal(self, j: int) -> Frozen:
        scales = np.linalg.norm(self.roots[:, j], axis=1)[:, None] * self.stretch
        return Frozen(self.law, (self.means[..., j], scales, *self.shapes))

    @property
    def form(self) -> object:
        return self.law.specification.family, self.p

    def joined(self, others: Sequence["Elliptical"]) -> "Elliptical":
        each = [(laws.means, laws.roots, laws.stretch, *laws.shapes) for laws in (self, *others)]
        means, roots, stretch, *shapes = map(np.concatenate, zip(*each, strict=True))
        return Elliptical(self.law, means, roots, stretch, tuple(shapes))

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        stretch = self.stretch[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            standard = (y - self.means[:, None]) @ np.linalg.inv(self.roots).swapaxes(1, 2)[:, None]
            distance = (standard**2).sum(axis=-1) / stretch**2
        log_scales = np.log(np.diagonal(self.roots, axis1=1, axis2=2))
        log_size = log_scales.sum(axis=1)[:, None, None] + self.p * np.log(stretch)
        shapes = (shape[:, None] for shape in self.shapes)
        return self.law.log_kernel(distance, self.p, *shapes) - log_size

    def _given_some(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of rows with gaps: the log densities of the responses that they have, and `expected`."""
        patterns, codes = patterns_of(y)
        precisions, log_sizes = precisions_of(self._matrices, patterns)
        residuals = np.where(np.isnan(y), 0.0, y - self.means)
        count = patterns.sum(axis=1)[codes]
        weighted = np.einsum("knab,knb->kna", precisions[:, codes], residuals)
        with np.errstate(invalid="ignore"):
            distance = (weighted * residuals).sum(axis=2) / self.stretch**2
            logs = self.law.log_kernel(distance, count, *self.shapes) - log_sizes[:, codes] / 2
        logs = np.where(count > 0, logs - count * np.log(self.stretch), np.nan)
        return logs, self.means + weighted @ self._matrices

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return self._given_some(y)[0] if np.isnan(y).any() else super().log_density(y)

    def expected(self, y: np.ndarray) -> np.ndarray:
        return self._given_some(y)[1]

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            variances = self.law.standard_moments(*self.shapes)[1]
        endless = np.isinf(variances)
        factors = weights * self.stretch**2 * np.where(endless, 0.0, variances)
        total = np.einsum("kn,kpq->npq", factors, self._matrices)
        total[((weights > 0) & endless).any(axis=0)] = np.where(np.eye(self.p), np.inf, np.nan)
        return total

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal((*components.shape, self.p))
        for k, root in enumerate(self.roots):
            noise[components == k] = noise[components == k] @ root.T
        chosen = components, np.arange(components.shape[1])
        radii = self.law.radii(rng, *(shape[components, 0] for shape in self.shapes))
        return self.means[chosen] + noise * (radii * self.stretch[chosen])[..., None]
