"""A law that adds one block of parameters to another."""

import numpy as np

from .._mixtures.distributions import Distributions
from .._model.blocks import Block
from .._model.conditioning import Bases, Conditioning
from .._model.layout import Parameters
from .._model.links import Link
from .._model.sample import Sample
from .._support.notes import Note
from .law import Law, Predictors


class Extended(Law):
    """Whatever a subclass does not override is that of the inner `law`."""

    def __init__(self, law: Law, block: Block) -> None:
        super().__init__(law.specification.with_responses(link=None))
        self.law = law
        self.block = block
        self.specification = law.specification
        self.link = law.link
        self.options = law.options
        self.discrete = law.discrete
        self.heavy_tailed = law.heavy_tailed
        self.has_zero_mass = law.has_zero_mass
        self.has_kink = law.has_kink
        self.dispersion = law.dispersion
        self.support = law.support
        self.density_work = law.density_work

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.law,)

    def blocks(self) -> list[Block]:
        return [*self.law.blocks(), self.block]

    def at(self, predictors: Predictors, sample: Sample) -> Distributions:
        return self.law.at(predictors, sample)

    def confined_at(self, predictors: Predictors, sample: Sample) -> Distributions:
        return self.law.confined_at(predictors, sample)

    def zeros(self, sample: Sample) -> np.ndarray | None:
        return self.law.zeros(sample)

    @property
    def range_links(self) -> list[Link]:
        return self.law.range_links

    def conditioning(self, sample: Sample, bases: Bases) -> Conditioning:
        return self.law.conditioning(sample, bases)

    def working_response(self, sample: Sample) -> np.ndarray:
        return self.law.working_response(sample)

    def check_response(self, sample: Sample, name: str) -> None:
        self.law.check_response(sample, name)

    def check_components(self, sample: Sample, k: int) -> None:
        self.law.check_components(sample, k)

    def axis_scales(self, theta: np.ndarray) -> np.ndarray | None:
        return self.law.axis_scales(theta)

    def identified(self, theta: np.ndarray) -> np.ndarray:
        return self.law.identified(theta)

    def mean_unit(self, predictors: Predictors) -> np.ndarray | float:
        return self.law.mean_unit(predictors)

    def covariances(self, parameters: Parameters) -> np.ndarray | None:
        return self.law.covariances(parameters)

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        return self.law.remarks(parameters, sample)
