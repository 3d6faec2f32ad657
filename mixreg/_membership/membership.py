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
from .._model.blocks import Gate
from .._model.layout import LogitDesign, Parameters
from .._model.sample import Sample
from .._model.specification import CURED, NOISE, ZEROS, Specification

if TYPE_CHECKING:
    from .._families.family import Family

LEAST_LOG = -1e307  # so that a unit which no component can give keeps its weights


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
        return np.exp(normalised(self.log_weights + np.maximum(self.log_densities, LEAST_LOG)))


@dataclass(frozen=True)
class Membership(ABC):
    """How units come to their components, of which the last may have no parameters.

    Attributes
    ----------
    options : frozenset of str
        Its names in the table of what combines.
    kernels : tuple of Kernel
        The compiled `run_pass`, and any that it calls. They must agree with `mix`.
    follows_time : bool
        Whether a row's component depends on that of the row before it.
    """

    columns: int = 0  # of the gate
    fixed: str = ""  # ZEROS, NOISE or CURED
    volume: float = 0.0  # of the noise; infinite until the rows give it
    transition_columns: int = 0

    options: ClassVar[frozenset[str]] = frozenset()
    kernels: ClassVar[tuple[Kernel, ...]]
    follows_time: ClassVar[bool] = False

    @abstractmethod
    def mix(self, family: "Family", parameters: Parameters, sample: Sample) -> Mixed:
        """Over the sample's units."""

    @abstractmethod
    def posteriors(self, family: "Family", parameters: Parameters, sample: Sample) -> np.ndarray:
        """(count, rows), with NaN in an incomplete row."""

    @abstractmethod
    def draw(
        self, parameters: Parameters, mixtures: Mixtures, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        """A component for each row."""

    def gate(self, specification: Specification, count: int) -> Gate:
        """Its block of parameters, with so many components in all."""
        return Gate(specification)

    def logits(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        return parameters["gate"] @ sample.z.T

    def logit_designs(self, parameters: Parameters, sample: Sample) -> list[LogitDesign]:
        design = sample.z[:, : self.columns]
        return [LogitDesign(positions, design) for positions in parameters.layout.gate_positions]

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
