"""One mixture for each row: the arrays behind predictions, distributions and simulation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ._likelihood.parameters import Parameters

_MOST_LOG_STRETCH = 150.0  # keeps densities finite however far out a variance covariate lies


def log_sum(terms: np.ndarray) -> np.ndarray:
    """ln of the sum of exp(terms) over the first axis."""
    top = terms.max(axis=0)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(terms - top).sum(axis=0))


def normalised(logits: np.ndarray) -> np.ndarray:
    """Log probabilities over the first axis."""
    shifted = logits - logits.max(axis=0)
    return shifted - log_sum(shifted)


def log_kernel(distance: np.ndarray, df: np.ndarray, p: int) -> np.ndarray:
    """ln of the standard Gaussian or t density, given squared distances along the first axis."""
    values = -0.5 * (distance + p * np.log(2 * np.pi))
    for k in np.flatnonzero(np.isfinite(df)):
        constant = gammaln((df[k] + p) / 2) - gammaln(df[k] / 2) - p / 2 * np.log(np.pi * df[k])
        values[k] = constant - (df[k] + p) / 2 * np.log1p(distance[k] / df[k])
    return values


@dataclass(frozen=True)
class Mixtures:
    """Component k in row i has the scale matrix roots[k] @ roots[k].T * stretch[k, i] ** 2."""

    log_weights: np.ndarray  # (k, n)
    means: np.ndarray  # (k, n, p)
    roots: np.ndarray  # (k, p, p), lower triangular
    stretch: np.ndarray  # (k, n)
    df: np.ndarray  # (k,), infinite for Gaussians

    @classmethod
    def of(cls, parameters: Parameters, x: np.ndarray, z: np.ndarray, v: np.ndarray) -> "Mixtures":
        log_weights = normalised(parameters.gate @ z.T)
        stretch = np.broadcast_to(1.0, log_weights.shape)
        if v.shape[1]:
            log_stretch = parameters.variance @ v.T / 2
            stretch = np.exp(np.clip(log_stretch, -_MOST_LOG_STRETCH, _MOST_LOG_STRETCH))
        roots = np.linalg.cholesky(parameters.covariance)
        return cls(log_weights, x @ parameters.mean, roots, stretch, parameters.df)

    @classmethod
    def pooled(cls, members: Sequence["Mixtures"], weights: np.ndarray) -> "Mixtures":
        """The weighted average of several densities, as one larger mixture."""
        scaled = [m.log_weights + np.log(w) for m, w in zip(members, weights, strict=True)]
        others = zip(*((m.means, m.roots, m.stretch, m.df) for m in members), strict=True)
        return cls(np.concatenate(scaled), *map(np.concatenate, others))

    def __len__(self) -> int:
        return self.means.shape[1]

    @property
    def p(self) -> int:
        return self.means.shape[2]

    def take(self, rows: np.ndarray | slice) -> "Mixtures":
        by_row = self.log_weights[:, rows], self.means[:, rows]
        return Mixtures(*by_row, self.roots, self.stretch[:, rows], self.df)

    def marginal(self, j: int) -> "Mixtures":
        roots = np.linalg.norm(self.roots[:, j], axis=1)[:, None, None]
        return Mixtures(self.log_weights, self.means[:, :, j : j + 1], roots, self.stretch, self.df)

    def component_logpdf(self, y: np.ndarray) -> np.ndarray:
        """(k, draws, n) for y of shape (draws, n, p)."""
        scales = np.diagonal(self.roots, axis1=1, axis2=2)
        residuals, stretch = y - self.means[:, None], self.stretch[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.p == 1:
                distance = (residuals[..., 0] / (scales[:, :, None] * stretch)) ** 2
            else:
                standard = residuals @ np.linalg.inv(self.roots).transpose(0, 2, 1)[:, None]
                distance = (standard**2).sum(axis=-1) / stretch**2
        log_size = np.log(scales).sum(axis=1)[:, None, None] + self.p * np.log(stretch)
        return log_kernel(distance, self.df, self.p) - log_size

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """(draws, n) for y of shape (draws, n, p)."""
        return log_sum(self.log_weights[:, None] + self.component_logpdf(y))

    def mean(self) -> np.ndarray:
        return np.einsum("kn,knp->np", np.exp(self.log_weights), self.means)

    def covariance(self) -> np.ndarray:
        weights, gaps = np.exp(self.log_weights), self.means - self.mean()
        exists = self.df > 2
        inflation = 1 / (1 - 2 / np.where(exists, self.df, np.inf))
        matrices = self.roots @ self.roots.transpose(0, 2, 1) * inflation[:, None, None]
        total = np.einsum("kn,kpq->npq", weights * self.stretch**2, matrices)
        total += np.einsum("knp,knq->npq", gaps * weights[..., None], gaps)
        total[(weights[~exists] > 0).any(axis=0)] = np.where(np.eye(self.p), np.inf, np.nan)
        return total

    def draw_components(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """(draws, n)."""
        levels, components = rng.random((draws, len(self))), np.zeros((draws, len(self)), dtype=int)
        for threshold in np.cumsum(np.exp(self.log_weights[:-1]), axis=0):
            components += levels >= threshold
        return components

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(draws, n, p) from the given components (draws, n)."""
        rows, noise = np.arange(len(self)), rng.standard_normal((*components.shape, self.p))
        for k, (root, df) in enumerate(zip(self.roots, self.df, strict=True)):
            own = components == k
            noise[own] = noise[own] @ root.T
            if np.isfinite(df):
                noise[own] *= np.sqrt(df / rng.chisquare(df, own.sum()))[:, None]
        return self.means[components, rows] + noise * self.stretch[components, rows, None]
