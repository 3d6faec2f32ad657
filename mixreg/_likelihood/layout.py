"""Which parameters a model has, and where the engine keeps them.

The engine's parameters are an array `theta` with one row per component:

    mean coefficients | shear | log scales | variance slopes | log df | gate coefficients

A residual r becomes independent terms e = L r, where L is unit lower triangular and holds the
shear, and e_j has the standard deviation exp(log scale j). A variance floor is then a plain bound.
Every structure uses this untied form; `free_index` says which entries are one parameter.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

COVARIANCES = ("full", "diag", "spherical", "tied", "tied-diag", "tied-spherical")
DF_RANGE = (0.5, 1000.0)


class Shape(NamedTuple):
    """Sizes, offsets in a row of theta, and flags: all integers, for the kernels."""

    k: int
    p: int  # responses
    d: int  # mean columns
    q: int  # gate columns
    r: int  # variance columns
    at_shear: int
    at_scale: int
    at_slope: int
    at_df: int
    at_gate: int
    width: int
    student: int
    full: int
    tied: int
    spherical: int


@dataclass(frozen=True)
class Structure:
    """A model's form, apart from its number of components."""

    p: int
    d: int
    q: int
    r: int = 0
    covariance: str = "full"
    family: str = "gaussian"
    fixed_df: float | None = None

    @property
    def tied(self) -> bool:
        return self.covariance.startswith("tied")

    @property
    def full(self) -> bool:
        return self.covariance in ("full", "tied")

    @property
    def spherical(self) -> bool:
        return self.covariance.endswith("spherical")

    @property
    def estimates_df(self) -> bool:
        return self.family == "t" and self.fixed_df is None

    def shape(self, k: int) -> Shape:
        p, student = self.p, int(self.family == "t")
        at_shear = p * self.d
        at_scale = at_shear + self.full * p * (p - 1) // 2
        at_slope = at_scale + p
        at_df = at_slope + self.r
        at_gate = at_df + student
        offsets = at_shear, at_scale, at_slope, at_df, at_gate, at_gate + self.q
        flags = student, int(self.full), int(self.tied), int(self.spherical)
        return Shape(k, p, self.d, self.q, self.r, *offsets, *flags)

    def dim(self, k: int) -> int:
        """The number of free parameters."""
        p = self.p
        spread = self.r + (p * (p + 1) // 2 if self.full else 1 if self.spherical else p)
        own = p * self.d + self.estimates_df
        return k * own + (1 if self.tied else k) * spread + (k - 1) * self.q


@lru_cache(maxsize=256)
def free_index(structure: Structure, k: int) -> np.ndarray:
    """For each entry of theta, its position among the free parameters, or -1 if it is fixed.

    Free parameters come in the order of `params`: means, gate, covariances, variance slopes, df.
    """
    shape = structure.shape(k)
    index = np.full((k, shape.width), -1)

    def number(block: np.ndarray, rows: int, columns: int) -> None:
        first = index.max() + 1
        block[:] = first + np.arange(rows * columns).reshape(rows, columns)

    owners = 1 if structure.tied else k
    number(index[:, : shape.at_shear], k, shape.at_shear)
    number(index[1:, shape.at_gate :], k - 1, shape.q)
    spread = 1 if structure.spherical else shape.at_slope - shape.at_shear
    number(index[:, shape.at_shear : shape.at_slope], owners, spread)
    number(index[:, shape.at_slope : shape.at_df], owners, shape.r)
    if structure.estimates_df:
        number(index[:, shape.at_df : shape.at_gate], k, 1)
    return index
