"""The contract of an observation: how a response's value comes to be in the data."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from .._mixtures.distributions import Distributions
from .._model.sample import Sample

if TYPE_CHECKING:
    from .._families.law import Law


class Observation(ABC):
    """A frozen dataclass. What it needs of each row is among the sample's `columns`."""

    @property
    def options(self) -> frozenset[str]:
        """Its names in the table of what combines."""
        return frozenset()

    @property
    def is_exact(self) -> bool:
        """Whether every value is seen as it is, and none is left out."""
        return not self.options

    @property
    def hides_values(self) -> bool:
        """Whether a row may tell only a range. Its `y` then merely stands in for the value."""
        return False

    @property
    def changes_means(self) -> bool:
        """Whether `confined` gives other distributions than the law's."""
        return False

    @property
    def is_conditional(self) -> bool:
        """Whether rows are in the data because of an event under the whole mixture."""
        return False

    @property
    def joins_rows(self) -> bool:
        """Whether the rows of a group tell of one value together."""
        return False

    @property
    def work(self) -> float:
        """What a row costs, over a density."""
        return 1.0

    def title(self, law: str) -> str:
        return law

    @abstractmethod
    def ends(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """What each row tells of its first response. An exact value is both ends."""

    @abstractmethod
    def log_probability(self, laws: Distributions, sample: Sample) -> np.ndarray:
        """(k, rows): of what each row tells, under distributions that are already `confined`."""

    @abstractmethod
    def record(self, law: "Law", sample: Sample, y: np.ndarray) -> Sample:
        """The sample as it would have been recorded, had these been the responses."""

    def exact_rows(self, sample: Sample) -> np.ndarray:
        lower, upper = self.ends(sample)
        return ~(lower < upper)

    def informative(self, sample: Sample) -> np.ndarray | None:
        """Which rows can hold up a component's spread, or None if all can."""
        return None

    def confined(self, laws: Distributions, sample: Sample) -> Distributions:
        """The distributions of the values that can reach the data."""
        return laws

    def bounds(self, sample: Sample) -> np.ndarray:
        """(2, rows): the ends of those values."""
        return np.tile([[-np.inf], [np.inf]], len(sample))

    def window(self, sample: Sample, *, discrete: bool) -> tuple[np.ndarray, np.ndarray]:
        """Those values lie above the first of these, and are at most the second."""
        left, right = self.bounds(sample)
        return left, right

    def condition(self, sample: Sample) -> Sample:
        """If it `is_conditional`: rows that tell no more than that event."""
        raise NotImplementedError

    def continued(self, sample: Sample, past: Sample, units: np.ndarray) -> Sample:
        """New rows of the `units` of the past, with what that adds to `confined`. -1 is none."""
        return sample

    def standing_in(self, law: "Law", sample: Sample) -> Sample:
        """With values in `y` that the law can give, for units and starts."""
        return sample

    def check(self, law: "Law", sample: Sample, name: str) -> None:
        """Raise a DataError if the law cannot give these rows."""
        law.check_values(sample, name)

    def check_estimable(self, sample: Sample) -> None:  # noqa: B027
        """Raise a DataError if all rows together say too little."""
