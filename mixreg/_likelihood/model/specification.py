"""What a model is, apart from its rows and its number of components."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._support.checks import one_of, real_number

# mclust's codes say whether volume, shape and orientation are Equal, Variable or the Identity.
NAMED_STRUCTURES = {
    "full": "VVV",
    "diag": "VVI",
    "spherical": "VII",
    "tied": "EEE",
    "tied-diag": "EEI",
    "tied-spherical": "EII",
}
STRUCTURES = ("EII", "VII", *(v + s + o for o in "IEV" for s in "EV" for v in "EV"))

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
    noise: float = 0.0  # the volume of the uniform component; infinite until the rows give it
    censored: bool = False
    p: int = 0  # responses
    d: int = 0  # columns of the mean
    q: int = 0  # columns of the gate
    r: int = 0  # columns of the variance formula
    s: int = 0  # the last columns of the mean, whose coefficients all components share
    m: int = 0  # random effects

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a public call's arguments by name, each checked on its own."""
        arguments = {**vars(cls()), "noise": False, **arguments}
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
        noise = arguments["noise"]
        if noise is None or isinstance(noise, bool | np.bool_):
            noise = np.inf if noise else 0.0
        else:
            noise = real_number(noise, "noise, unless it is True or False,")
        covariance = one_of(arguments["covariance"], "covariance", [*NAMED_STRUCTURES, *STRUCTURES])
        penalty = real_number(arguments["gate_penalty"], "gate_penalty", zero=True)
        link = arguments["link"]
        return cls(
            arguments["family"], covariance, df, penalty, floors, link, bool(inflated), noise
        )

    def for_members(self, d: int, ridge: float) -> Self:
        """With another width of the mean, and another penalty on the gate."""
        return replace(self, d=d, gate_penalty=ridge)

    @property
    def settings(self) -> dict[str, Any]:
        """The numbers that the user fixed, by their names in a summary."""
        return {
            "Fixed df": self.df,
            "Gate penalty": self.gate_penalty or None,
            "Noise volume": (self.noise and f"{self.noise:.6g}") or None,
        }

    @property
    def penalised(self) -> bool:
        return self.gate_penalty > 0

    @property
    def own(self) -> int:
        """The columns of the mean in which components differ."""
        return self.d - self.s

    @property
    def fixed(self) -> bool:
        """Whether the last component is one without parameters, which K does not count."""
        return self.zero_inflated or self.noise > 0

    @property
    def structure(self) -> str:
        """The covariance's code. One response has only a volume."""
        code = NAMED_STRUCTURES.get(self.covariance, self.covariance)
        return code[0] * 3 if self.p == 1 else code

    @property
    def spectral(self) -> bool:
        """Whether components share only a part of their covariance, or its axes."""
        return self.structure not in NAMED_STRUCTURES.values()

    @property
    def tied(self) -> bool:
        """Whether all components have the same spread."""
        return "V" not in self.structure

    @property
    def full(self) -> bool:
        """Whether the covariance is any matrix."""
        return self.structure in ("VVV", "EEE")

    @property
    def spherical(self) -> bool:
        """Whether the responses have the same variance."""
        return self.structure[1] == "I"
