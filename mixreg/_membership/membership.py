"""The contract of a membership: from the components' log densities to a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .._kernels.compiling import Kernel
from .._mixtures.distributions import Distributions
from .._mixtures.fixed import Cured, Noise, ZeroMass
from .._mixtures.mixtures import Mixtures, log_sum, normalised
from .._model.layout import Parameters
from .._model.sample import Sample
from .._model.specification import CURED, NOISE, ZEROS

if TYPE_CHECKING:
    from .._families.family import Family

_LEAST_LOG = -1e307  # so that a unit which no component can give keeps its weights


@dataclass(frozen=True)
class Mixed:
    """Components that are mixed in each unit. The arrays are (count, units)."""

    log_weights: np.ndarray
    log_densities: np.ndarray
    condition: "Mixed | None" = None  # an event on which the units were selected

    @cached_property
    def loglikes(self) -> np.ndarray:
        """(units,)."""
        with np.errstate(all="ignore"):
            logs = log_sum(self.log_weights + self.log_densities)
            return logs if self.condition is None else logs - self.condition.loglikes

    @cached_property
    def posteriors(self) -> np.ndarray:
        return np.exp(normalised(self.log_weights + np.maximum(self.log_densities, _LEAST_LOG)))


@dataclass(frozen=True)
class Membership(ABC):
    """How units come to their components, of which the last may have no parameters.

    Attributes
    ----------
    options : frozenset of str
        Its names in the table of what combines.
    expect : Kernel
        The E-step of the compiled pass, which must agree with `mix`.
    """

    columns: int = 0  # of the gate
    fixed: str = ""  # ZEROS, NOISE or CURED
    volume: float = 0.0  # of the noise; infinite until the rows give it

    options: ClassVar[frozenset[str]] = frozenset()
    expect: ClassVar[Kernel]

    @abstractmethod
    def mix(self, family: "Family", parameters: Parameters, sample: Sample) -> Mixed:
        """Over the sample's units."""

    @abstractmethod
    def posteriors(self, family: "Family", parameters: Parameters, sample: Sample) -> np.ndarray:
        """(count, rows), with NaN in an incomplete row."""

    @abstractmethod
    def draw(self, mixtures: Mixtures, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        """A component for each row."""

    def check(self) -> None:  # noqa: B027
        """Raise if it makes no sense with so many columns."""

    def fixed_distributions(self, sample: Sample, p: int) -> tuple[Distributions, ...]:
        """The component without parameters, if there is one."""
        zeros = 0.0 * sample.x[None, :, :1]  # NaN in an incomplete row
        if self.fixed == ZEROS:
            return (ZeroMass(zeros),)
        if self.fixed == CURED:
            return (Cured(zeros),)
        if self.fixed == NOISE:
            return (Noise(zeros.repeat(p, axis=2), np.log([[self.volume]])),)
        return ()
