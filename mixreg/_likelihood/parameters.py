"""Parameters in the user's units, and their flat, named form."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from .layout import Structure


@dataclass(frozen=True)
class Parameters:
    """One entry per component along the first axis. The arrays are read-only."""

    mean: np.ndarray  # (k, d, p)
    gate: np.ndarray  # (k, q); the first row is zero
    covariance: np.ndarray  # (k, p, p)
    variance: np.ndarray  # (k, r)
    df: np.ndarray  # (k,); infinite for Gaussians

    def __post_init__(self) -> None:
        for field in fields(self):
            array = np.array(getattr(self, field.name), dtype=float)
            array.setflags(write=False)
            object.__setattr__(self, field.name, array)

    def check(self, name: str) -> None:
        """Raise unless these are the parameters of a density."""
        covariance = self.covariance
        if not all(np.isfinite(a).all() for a in (self.mean, self.gate, covariance, self.variance)):
            raise ValueError(f"{name} must be finite.")
        if not (self.df > 0).all():
            raise ValueError(f"In {name}, degrees of freedom must be positive.")
        try:
            np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"In {name}, variances must be positive and covariances positive definite."
            ) from None
        if not np.allclose(covariance, covariance.transpose(0, 2, 1), rtol=1e-9, atol=0):
            raise ValueError(f"In {name}, covariances must be symmetric.")

    def reordered(self, order: np.ndarray) -> "Parameters":
        gate = self.gate[order] - self.gate[order[0]]
        spreads = self.covariance[order], self.variance[order], self.df[order]
        return Parameters(self.mean[order], gate, *spreads)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        return Parameters, tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True)
class Label:
    """What one entry of the flat vector is."""

    block: str  # "mean", "gate", "sigma2", "cov", "variance" or "df"
    component: int | None  # None where all components share it
    parts: tuple[str, ...] = ()
    positive: bool = False

    def __str__(self) -> str:
        index = "" if self.component is None else f"[{self.component}]"
        return ".".join((self.block + index, *self.parts))


def covariance_entries(structure: Structure) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of a covariance matrix's free entries."""
    if structure.full:
        return np.triu_indices(structure.p)
    diagonal = np.arange(1 if structure.spherical else structure.p)
    return diagonal, diagonal


def flatten(structure: Structure, parameters: Parameters) -> np.ndarray:
    owners = slice(1 if structure.tied else None)
    rows, columns = covariance_entries(structure)
    blocks = (
        parameters.mean.transpose(0, 2, 1),
        parameters.gate[1:],
        parameters.covariance[owners, rows, columns],
        parameters.variance[owners],
        parameters.df[: None if structure.estimates_df else 0],
    )
    return np.concatenate([block.ravel() for block in blocks])


def unflatten(structure: Structure, k: int, flat: np.ndarray) -> Parameters:
    p, d, q, r = structure.p, structure.d, structure.q, structure.r
    owners = 1 if structure.tied else k
    rows, columns = covariance_entries(structure)
    ends = np.cumsum([k * p * d, (k - 1) * q, owners * len(rows), owners * r])
    mean, gate, entries, variance, df = np.split(flat, ends)
    covariance = np.zeros((k, p, p))
    if structure.spherical:
        rows = columns = np.arange(p)
    covariance[:, rows, columns] = covariance[:, columns, rows] = entries.reshape(owners, -1)
    return Parameters(
        mean.reshape(k, p, d).transpose(0, 2, 1),
        np.vstack([np.zeros(q), gate.reshape(k - 1, q)]),
        covariance,
        np.broadcast_to(variance.reshape(owners, r), (k, r)),
        df if structure.estimates_df else np.full(k, structure.fixed_df or np.inf),
    )


def label(
    structure: Structure,
    k: int,
    responses: Sequence[str],
    mean: Sequence[str],
    gate: Sequence[str],
    variance: Sequence[str],
) -> list[Label]:
    """The labels of the flat vector, given the names of the designs' columns."""
    owners: list[int | None] = [None] if structure.tied else list(range(k))
    several = structure.p > 1
    labels = [
        Label("mean", c, (response,) * several + (column,))
        for c in range(k)
        for response in responses
        for column in mean
    ]
    labels += [Label("gate", c, (column,)) for c in range(1, k) for column in gate]
    for owner in owners:
        for i, j in zip(*covariance_entries(structure), strict=True):
            if several and structure.full:
                labels.append(Label("cov", owner, (responses[i], responses[j]), bool(i == j)))
            else:
                named = several and not structure.spherical
                labels.append(Label("sigma2", owner, (responses[i],) * named, True))
    labels += [Label("variance", owner, (column,)) for owner in owners for column in variance]
    return labels + [Label("df", c, (), True) for c in range(k * structure.estimates_df)]
