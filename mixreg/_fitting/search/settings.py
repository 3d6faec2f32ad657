"""The arguments that steer a search."""

from dataclasses import dataclass
from typing import Any

from ..._support.checks import check_limit, entropy_of, one_of, real_number, whole_number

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

    @classmethod
    def checked(
        cls, seed: Any, method: str, init: str, effort: Any, maxiter: Any
    ) -> "SearchSettings":
        effort = real_number(effort, "effort")
        check_limit("units of effort", effort, "effort", "Ten is already a very wide search.")
        if maxiter is not None:
            maxiter = whole_number(maxiter, "maxiter", 0)
            check_limit("iterations", maxiter, "maxiter", "Leave it out for the default.")
        method, init = one_of(method, "method", METHODS), one_of(init, "init", INITS)
        return cls(entropy_of(seed), method, init, effort, maxiter)

    @property
    def budget(self) -> int:
        """The most iterations from one start."""
        return _DEFAULT_STEPS[self.method] if self.maxiter is None else self.maxiter
