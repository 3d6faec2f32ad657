"""What a model is, apart from its rows and its number of components."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._support.checks import one_of, real_number

COVARIANCES = ("full", "diag", "spherical", "tied", "tied-diag", "tied-spherical")

_LARGEST_DF = 1e6


@dataclass(frozen=True)
class Specification:
    """Plain values. What depends on the designs is zero until they are built."""

    family: str = "gaussian"
    covariance: str = "full"
    df: float | None = None  # fixed degrees of freedom
    gate_penalty: float = 0.0
    min_variance: tuple[float, ...] | None = None  # one for each response
    link: str | None = None  # None for the family's default
    zero_inflated: bool = False
    censored: bool = False
    p: int = 0  # responses
    d: int = 0  # columns of the mean
    q: int = 0  # columns of the gate
    r: int = 0  # columns of the variance formula
    s: int = 0  # the last columns of the mean, whose coefficients all components share

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a public call's arguments by name, each checked on its own."""
        df, floors, inflated = (arguments[name] for name in ("df", "min_variance", "zero_inflated"))
        if df is not None and (df := real_number(df, "df")) > _LARGEST_DF:
            raise ValueError("A t with df over 1e6 is Gaussian: use family='gaussian'.")
        if floors is not None:
            floors = tuple(real_number(floor, "min_variance") for floor in np.ravel(floors))
        if not isinstance(inflated, bool | np.bool_):
            raise ValueError(
                f"zero_inflated must be True or False; got {inflated!r:.60}. The covariates of the "
                "zeros' weight go in gate=."
            )
        covariance = one_of(arguments["covariance"], "covariance", COVARIANCES)
        penalty = real_number(arguments["gate_penalty"], "gate_penalty", zero=True)
        link = arguments["link"]
        return cls(arguments["family"], covariance, df, penalty, floors, link, bool(inflated))

    @property
    def settings(self) -> dict[str, Any]:
        """The numbers that the user fixed, by their names in a summary."""
        return {"Fixed df": self.df, "Gate penalty": self.gate_penalty or None}

    @property
    def own(self) -> int:
        """The columns of the mean in which components differ."""
        return self.d - self.s

    @property
    def fixed(self) -> bool:
        """Whether the last component is one without parameters, which K does not count."""
        return self.zero_inflated

    @property
    def tied(self) -> bool:
        """Whether all components have the same spread."""
        return self.covariance.startswith("tied")

    @property
    def full(self) -> bool:
        """Whether the responses may be correlated."""
        return self.covariance in ("full", "tied")

    @property
    def spherical(self) -> bool:
        """Whether the responses have the same variance."""
        return self.covariance.endswith("spherical")
