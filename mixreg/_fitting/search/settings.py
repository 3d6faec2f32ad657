"""The arguments that steer a search."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..._support.checks import check_limit, entropy_of, one_of, real_number, whole_number
from ..._support.types import Seed
from ...exceptions import DataError

METHODS = ("newton", "em")
INITS = ("auto", "lines", "random", "small-em", "cluster")

_DEFAULT_STEPS = {"newton": 1000, "em": 20_000}


@dataclass(frozen=True)
class SearchSettings:
    """How to search."""

    entropy: int
    method: str = "newton"
    init: str = "auto"
    effort: float = 1.0
    maxiter: int | None = None
    min_share: float = 0.0  # of the units, in each component of a sound fit

    @classmethod
    def checked(
        cls, seed: Seed, method: str, init: str, effort: Any, maxiter: Any, min_share: Any
    ) -> "SearchSettings":
        effort = real_number(effort, "effort")
        check_limit("units of effort", effort, "effort", "Ten is already a very wide search.")
        if maxiter is not None:
            maxiter = whole_number(maxiter, "maxiter", 0)
            check_limit("iterations", maxiter, "maxiter", "Leave it out for the default.")
        method = one_of(method, "method", METHODS)
        init = one_of(init, "init", INITS)
        if (
            isinstance(min_share, bool)
            or not isinstance(min_share, Real)
            or not 0 <= float(min_share) < 1
        ):
            raise ValueError(
                f"min_share must be from 0 to under 1, such as 0.05 for 5%; got {min_share!r}."
            )
        return cls(entropy_of(seed), method, init, effort, maxiter, float(min_share))

    def check_components(self, k: int) -> None:
        if k * self.min_share > 1:
            raise DataError(
                f"{k} components cannot each hold min_share={self.min_share:g}. Lower one of them."
            )

    @property
    def budget(self) -> int:
        """The most iterations from one start."""
        return _DEFAULT_STEPS[self.method] if self.maxiter is None else self.maxiter

    @property
    def uses_tentative_prior(self) -> bool:
        """The talk's algorithm is maximum likelihood, and a start that stays put is no mode."""
        return self.method != "em" and self.budget > 0
