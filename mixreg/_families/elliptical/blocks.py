"""The parameters of a spread: a covariance matrix, and slopes of its logarithm.

The engine holds a covariance in its modified Cholesky form. A residual r becomes independent terms
e = L r, where L is unit lower triangular, and e_j has the standard deviation exp(log scale j). A
variance floor is then a plain bound.
"""

import numpy as np

from ..._model.blocks import Block, ColumnNames, Entries, Label, VarianceSlopes, numbered
from ..._model.conditioning import Conditioning

# The order of an elliptical family's blocks, for Shape.starts.
MEAN, COVARIANCE, VARIANCE, DF = range(4)

_ROUNDING = 1e-15


def definite(covariances: np.ndarray) -> np.ndarray:
    """With the diagonal raised where a correlation is so near one that rounding passes it."""
    p = covariances.shape[1]
    with np.errstate(all="ignore"):
        scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        correlations = covariances / scales[:, None] / scales[:, :, None]
    if p == 1 or np.iscomplexobj(covariances) or not np.isfinite(correlations).all():
        return covariances
    shortfall = np.maximum(p * _ROUNDING - np.linalg.eigvalsh(correlations)[:, 0], 0.0)
    return covariances * (1 + shortfall[:, None, None] * np.eye(p))


class Covariance(Block):
    """For the user, the distinct entries at v = 0. For the engine, L and then the log scales."""

    name = "covariance"

    @property
    def has_m_step(self) -> bool:
        return True

    @property
    def _entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the user's entries."""
        p = self.specification.p
        return np.triu_indices(p) if self.specification.full else np.diag_indices(p)  # type: ignore[return-value]

    @property
    def size(self) -> int:
        p = self.specification.p
        return p * (p + 1) // 2 if self.specification.full else p

    @property
    def scale_count(self) -> int:
        return self.specification.p

    def free(self, k: int) -> np.ndarray:
        if self.specification.spherical:
            return numbered(k, 1, tied=self.specification.tied).repeat(self.size, axis=1)
        return super().free(k)

    def labels(self, names: ColumnNames) -> list[Label]:
        y, model = names.responses, self.specification
        if model.p > 1 and model.full:
            pairs = zip(*self._entries, strict=True)
            return [Label("cov", (y[i], y[j]), bool(i == j)) for i, j in pairs]
        return [
            Label("sigma2", (name,) if model.p > 1 and not model.spherical else (), True)
            for name in y
        ]

    def shaped(self, entries: np.ndarray) -> np.ndarray:
        rows, columns = self._entries
        p = self.specification.p
        matrices = np.zeros((len(entries), p, p))
        matrices[:, rows, columns] = matrices[:, columns, rows] = entries
        return matrices

    def flattened(self, values: np.ndarray) -> np.ndarray:
        return values[:, *self._entries]

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        entries = engine["covariance"]
        p = self.specification.p
        triangle = np.tile(np.eye(p, dtype=entries.dtype), (len(entries), 1, 1))
        if self.size > p:
            triangle[:, *np.tril_indices(p, -1)] = entries[:, :-p]
            triangle = np.linalg.inv(triangle)
        slopes = VarianceSlopes(self.specification).to_user(engine, conditioning)
        shift = slopes @ conditioning.bases.variance_centre
        root = conditioning.spread.T @ triangle
        with np.errstate(over="ignore", invalid="ignore"):
            variances = np.exp(2 * entries[:, -p:] - shift[:, None])
            return self.flattened(definite((root * variances[:, None, :]) @ root.swapaxes(1, 2)))

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        p = self.specification.p
        whiten = np.linalg.inv(conditioning.spread)
        root = whiten.T @ np.linalg.cholesky(self.shaped(user["covariance"]))
        scales = np.diagonal(root, axis1=1, axis2=2)
        triangle = np.linalg.inv(root / scales[:, None, :])[:, *np.tril_indices(p, -1)]
        shift = user["variance"] @ conditioning.bases.variance_centre
        return np.hstack([triangle[:, : self.size - p], np.log(scales) + shift[:, None] / 2])

    def check(self, values: np.ndarray, where: str) -> None:
        super().check(values, where)
        try:
            np.linalg.cholesky(values)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"In {where}, variances must be positive and covariances positive definite."
            ) from None
