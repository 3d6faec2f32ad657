"""What the families of whole numbers share."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from .._laws.discrete import first_count
from .._laws.laws import MeanLaws
from .._likelihood.law import OF_NUMBERS
from .._likelihood.model.conditioning import Conditioning
from .._likelihood.model.links import LOG
from .._likelihood.model.sample import Sample
from .linear import LinearFamily

_LARGEST_COUNT = 1e12  # beyond it, rounding in the kernels outweighs the spread of a count


def check_counts(sample: Sample, name: str) -> None:
    y = sample.y[:, 0]
    sample.refuse(
        y,
        (y < 0) | (y != np.round(y)) | (y > _LARGEST_COUNT),
        f"The response {name!r} must hold counts, which are whole numbers from 0 to 1e12",
        "Give the counts themselves, with exposure= for rates or trials= for proportions, or use "
        "a continuous family.",
    )


def poisson_draws(rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """NumPy refuses a huge rate, whose draw is the rate itself to nine digits."""
    return np.where(rates > 1e18, rates, rng.poisson(np.minimum(rates, 1e18)))


class RateFamily(LinearFamily):
    """Counts without a ceiling, with a log link. `terms` reads the count and its logarithm."""

    discrete, links, support, density_work = True, (LOG,), (0, np.inf), 500.0
    options = OF_NUMBERS | {"exposure", "hurdle"}

    def check_response(self, sample: Sample, name: str) -> None:
        check_counts(sample, name)

    def working_response(self, sample: Sample) -> np.ndarray:
        return np.log(sample.y + 0.5)

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        return [sample.y[:, 0], np.log(np.maximum(sample.y[:, 0], 1.0))]

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray:
        """The peak of the Poisson law, against which the kernels take their log density."""
        y = sample.y[:, 0]
        return xlogy(y, y) - y - gammaln(y + 1)


@dataclass(frozen=True)
class CountLaws(MeanLaws):
    """A subclass gives its probabilities and tails at whole numbers from 0."""

    discrete = True

    @abstractmethod
    def log_probability(self, counts: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def at_most(self, counts: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def above(self, counts: np.ndarray) -> np.ndarray: ...

    @property
    def largest(self) -> np.ndarray | float:
        """The end of the support."""
        return np.inf

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        y = y[:, None, :, 0]
        impossible = (y < 0) | (y > self.largest) | (y > np.floor(y)) | np.isinf(y)
        logs = self.log_probability(np.where(impossible, 0.0, y))
        return np.where(impossible & ~np.isnan(logs), -np.inf, logs).swapaxes(0, 1)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        inside = self.at_most(np.floor(np.maximum(y, 0.0)))
        return np.where(y < 0, 0.0, np.where(y >= self.largest, 1.0, inside))

    def sf(self, y: np.ndarray) -> np.ndarray:
        inside = self.above(np.floor(np.maximum(y, 0.0)))
        return np.where(y < 0, 1.0, np.where(y >= self.largest, 0.0, inside))

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return first_count(lambda y: self.cdf(y) >= q, self.centres + 0.0 * q)

    def isf(self, q: np.ndarray) -> np.ndarray:
        found = first_count(lambda y: self.sf(y) <= q, self.centres + 0.0 * q)
        return np.where(q <= 0, self.largest, found)
