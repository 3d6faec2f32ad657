"""What a model is, apart from its rows and its number of components.

A model is its components, an observation, a membership and penalties. A component is a list of
responses, and a response is a law with named linear predictors. All are plain values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

if TYPE_CHECKING:
    from .._membership.membership import Membership
    from .._observation.observation import Observation
    from .._penalties.penalties import Penalties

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

ZEROS, NOISE, CURED = "zeros", "noise", "cured"  # the components without parameters
ORDINAL, MULTINOMIAL = CATEGORICAL = "ordinal", "multinomial"
JOINT = "gaussian", "t"  # the laws that join several responses


@dataclass(frozen=True)
class Response:
    """A law with its options."""

    family: str = "gaussian"
    link: str | None = None  # None for the family's default
    covariance: str = "full"
    df: float | None = None  # fixed degrees of freedom
    power: float | None = None  # the fixed power of a variance function
    min_variance: tuple[float, ...] | None = None  # one for each column
    columns: tuple[int, ...] = (0,)  # of the sample's y: a Gaussian or t law may join several
    gaps: bool = False  # whether some rows lack some of the columns
    levels: tuple[Any, ...] = ()  # of a categorical response
    quadrature: int = 0  # nodes for each random effect; zero where the integral is exact
    law: Any = None  # the object of a SciPy family
    # Where components differ: those columns of the designs that this one has.
    mean_columns: tuple[int, ...] | None = None
    variance_columns: tuple[int, ...] | None = None
    has_constant: bool = False  # of a categorical response: whether the mean's first column is 1
    name: str = ""  # until the designs are built: the response that a dict gave this law for

    @property
    def has_thresholds(self) -> bool:
        """Whether they take the place of an intercept."""
        return self.family == ORDINAL and self.has_constant

    @property
    def p(self) -> int:
        """Its linear predictors."""
        return len(self.levels) - 1 if self.family == MULTINOMIAL else len(self.columns)


class Predictors(NamedTuple):
    """The columns of each linear predictor of a response. Zero until the designs are built."""

    mean: int = 0
    shared: int = 0  # the last of the mean's, whose coefficients all components share
    variance: int = 0
    random: int = 0
    zeros: int = 0  # of the log odds of a zero by row; one, until then, if there are such zeros


@dataclass(frozen=True)
class Specification:
    """The formulas of the code use the textbook's letters for the widths: see `p` and below."""

    components: tuple[tuple[Response, ...], ...]  # one entry if all are alike
    predictors: Predictors
    membership: "Membership"
    observation: "Observation"
    penalty: "Penalties"

    def with_responses(self, **changes: Any) -> Self:
        changed = tuple(
            tuple(replace(response, **changes) for response in each) for each in self.components
        )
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
    def hurdle(self) -> bool:
        """Whether the components are truncated at zero, beside a mass there."""
        return "hurdle" in self.observation.options

    @property
    def p(self) -> int:
        """The linear predictors of a component's means."""
        return sum(response.p for response in self.components[0])

    @property
    def response_count(self) -> int:
        return sum(len(response.columns) for response in self.components[0])

    @property
    def unlike(self) -> bool:
        """Whether each component has its own description, which then fixes K and their order."""
        return len(self.components) > 1

    @property
    def composite(self) -> bool:
        """Whether it has more than one law."""
        return self.unlike or len(self.components[0]) > 1

    @property
    def responses(self) -> list[Response]:
        return [response for component in self.components for response in component]

    @property
    def categorical(self) -> bool:
        """Whether any response has levels."""
        return any(response.family in CATEGORICAL for response in self.responses)

    def outputs(self, responses: Sequence[str], *, reference: bool = True) -> list[str]:
        """The names of a component's means: a categorical response has one for each level.

        Without the `reference` level, those of its linear predictors.
        """
        names = [[name] for name in responses]
        for response in self.components[0]:
            if response.family == MULTINOMIAL or (response.levels and reference):
                name = responses[response.columns[0]]
                names[response.columns[0]] = [
                    f"{name}[{level}]" for level in response.levels[not reference :]
                ]
        return [name for of_response in names for name in of_response]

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
    def unshared(self) -> int:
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
    def has_zeros(self) -> bool:
        """Whether a mass at zero stands beside the law: as a component, or within each."""
        return self.zero_inflated or bool(self.predictors.zeros)

    @property
    def cure(self) -> bool:
        return self.membership.fixed == CURED

    @property
    def noise(self) -> float:
        """The volume of the uniform component, or zero without one."""
        return self.membership.volume

    @property
    def settings(self) -> dict[str, Any]:
        """The numbers that the user fixed, by their names in a summary."""
        noise = {"Noise volume": (self.noise and f"{self.noise:.6g}") or None}
        fixed = {"Fixed df": max(response.df or 0 for response in self.responses) or None}
        fixed["Fixed power"] = max(response.power or 0 for response in self.responses) or None
        nodes = {"Quadrature nodes": self.response.quadrature or None}
        return fixed | nodes | self.penalty.settings | noise

    @property
    def structure(self) -> str:
        """The covariance's code. One response has only a volume."""
        code = NAMED_STRUCTURES.get(self.response.covariance, self.response.covariance)
        return (
            code if any(len(response.columns) > 1 for response in self.responses) else code[0] * 3
        )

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
