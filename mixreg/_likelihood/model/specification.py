"""What a model is, apart from its rows and its number of components.

A model is a membership, its components and a penalty. A component is a list of responses, and a
response is a law with named linear predictors. All are plain values.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from .penalty import Penalty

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

ZEROS, NOISE = "zeros", "noise"  # the components without parameters


@dataclass(frozen=True)
class Response:
    """A law with its options, and how its values were observed."""

    family: str = "gaussian"
    link: str | None = None  # None for the family's default
    covariance: str = "full"
    df: float | None = None  # fixed degrees of freedom
    min_variance: tuple[float, ...] | None = None  # one for each column
    columns: tuple[int, ...] = (0,)  # of the sample's y: a Gaussian or t law may join several
    censored: bool = False


@dataclass(frozen=True)
class Membership:
    """A logit gate, over the components and at most one more that has no parameters."""

    columns: int = 0
    fixed: str = ""  # ZEROS or NOISE
    volume: float = 0.0  # of the noise; infinite until the rows give it


class Predictors(NamedTuple):
    """The columns of each linear predictor of a response. Zero until the designs are built."""

    mean: int = 0
    shared: int = 0  # the last of the mean's, whose coefficients all components share
    variance: int = 0
    random: int = 0


@dataclass(frozen=True)
class Specification:
    """The formulas of the code use the textbook's letters for the widths: see `p` and below."""

    components: tuple[tuple[Response, ...], ...] = ((Response(),),)  # one entry if all are alike
    predictors: Predictors = Predictors()
    membership: Membership = Membership()
    penalty: Penalty = Penalty()

    @classmethod
    def plain(
        cls, family: str = "gaussian", p: int = 1, d: int = 0, q: int = 0, r: int = 0
    ) -> Self:
        """One law, without options."""
        response = Response(family, columns=tuple(range(p)))
        return cls(((response,),), Predictors(d, variance=r), Membership(q))

    def with_responses(self, **changes: Any) -> Self:
        changed = tuple(tuple(replace(own, **changes) for own in each) for each in self.components)
        return replace(self, components=changed)

    def with_gate(self, columns: int) -> Self:
        return replace(self, membership=replace(self.membership, columns=columns))

    @property
    def response(self) -> Response:
        """The first, which is the only one in the specification of a single law."""
        return self.components[0][0]

    @property
    def family(self) -> str:
        return self.response.family

    @property
    def censored(self) -> bool:
        return self.response.censored

    @property
    def p(self) -> int:
        """The linear predictors of a component's means."""
        return len(self.response.columns)

    @property
    def d(self) -> int:
        return self.predictors.mean

    @property
    def q(self) -> int:
        return self.membership.columns

    @property
    def r(self) -> int:
        return self.predictors.variance

    @property
    def m(self) -> int:
        return self.predictors.random

    @property
    def own(self) -> int:
        """The columns of the mean in which components differ."""
        return self.predictors.mean - self.predictors.shared

    @property
    def fixed(self) -> bool:
        """Whether the last component is one without parameters, which K does not count."""
        return bool(self.membership.fixed)

    @property
    def zero_inflated(self) -> bool:
        return self.membership.fixed == ZEROS

    @property
    def noise(self) -> float:
        """The volume of the uniform component, or zero without one."""
        return self.membership.volume

    @property
    def settings(self) -> dict[str, Any]:
        """The numbers that the user fixed, by their names in a summary."""
        noise = {"Noise volume": (self.noise and f"{self.noise:.6g}") or None}
        return {"Fixed df": self.response.df} | self.penalty.settings | noise

    @property
    def structure(self) -> str:
        """The covariance's code. One response has only a volume."""
        code = NAMED_STRUCTURES.get(self.response.covariance, self.response.covariance)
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
