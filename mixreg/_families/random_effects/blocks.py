"""The covariance of random effects, as a block of parameters."""

from typing import Any

import numpy as np

from ..._model.blocks import Block, ColumnNames, Entries, Label
from ..._model.conditioning import Conditioning

_ZERO = 1e-3  # of the residuals' spread, for an effect of ordinary size


def root_of(matrices: np.ndarray) -> np.ndarray:
    """Lower triangular roots of matrices that may be singular."""
    sizes, axes = np.linalg.eigh(matrices)
    factor: Any = np.linalg.qr(
        (axes * np.sqrt(np.maximum(sizes, 0.0))[:, None]).swapaxes(1, 2), "r"
    )
    return factor.swapaxes(1, 2)


class RandomCovariance(Block):
    """For the user, the distinct entries of D. For the engine, those of L, row by row."""

    name = "random"

    @property
    def size(self) -> int:
        return self.specification.m * (self.specification.m + 1) // 2

    @property
    def _entries(self) -> Any:
        return np.tril_indices(self.specification.m)

    @property
    def start(self) -> np.ndarray:
        return np.equal(*self._entries) * 0.7

    def labels(self, names: ColumnNames) -> list[Label]:
        pairs = [(names.random[j], names.random[i]) for i, j in zip(*self._entries, strict=True)]
        captions = [f"random var({a})" if a == b else f"random cov({a}, {b})" for a, b in pairs]
        return [
            Label("random", pair, pair[0] == pair[1], caption=caption)
            for pair, caption in zip(pairs, captions, strict=True)
        ]

    def triangles(self, entries: np.ndarray) -> np.ndarray:
        matrices = np.zeros((len(entries), *[self.specification.m] * 2), entries.dtype)
        matrices[:, *self._entries] = entries
        return matrices

    def shaped(self, entries: np.ndarray) -> np.ndarray:
        lower = self.triangles(entries)
        return lower + np.tril(lower, -1).swapaxes(1, 2)

    def flattened(self, values: np.ndarray) -> np.ndarray:
        return values[:, *self._entries]

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        root = np.linalg.inv(conditioning.bases.random) @ self.triangles(engine["random"])
        variances = np.exp(2 * engine["covariance"]) * conditioning.spread**2
        return self.flattened(root @ root.swapaxes(1, 2)) * variances

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        basis = conditioning.bases.random
        relative = self.shaped(user["random"] / user["covariance"])
        return self.flattened(root_of(basis @ relative @ basis.T))

    def check(self, values: np.ndarray, where: str) -> None:
        super().check(values, where)
        sizes = np.linalg.eigvalsh(values)
        if (sizes[:, 0] < -1e-9 * sizes[:, -1]).any():
            raise ValueError(
                f"In {where}, the random effects' covariance must be positive semidefinite."
            )

    def is_singular(self, entries: np.ndarray) -> np.ndarray:
        """(k,), from the engine's entries."""
        return np.linalg.svd(self.triangles(entries), compute_uv=False)[:, -1] < _ZERO


class PredictorCovariance(RandomCovariance):
    """L is in the units of the mean's predictor, whatever the component's own spread."""

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return super().to_user({**engine, "covariance": np.zeros(1)}, conditioning)

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return super().to_engine({**user, "covariance": conditioning.spread**2}, conditioning)
