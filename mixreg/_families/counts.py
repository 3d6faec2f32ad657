"""What the families of whole numbers share."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from .._mixtures.discrete import first_count
from .._model.conditioning import Conditioning
from .._model.links import LOG
from .._model.sample import Sample
from .law import OF_NUMBERS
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


class Counts(LinearFamily):
    """A subclass gives its probabilities and tails at the whole numbers of its support."""

    discrete = True
    support = (0, np.inf)

    @abstractmethod
    def log_probability(self, counts: np.ndarray, *values: Any, **_: Any) -> np.ndarray: ...

    @abstractmethod
    def tail_at(self, counts: np.ndarray, upper: bool, *values: Any, **_: Any) -> np.ndarray: ...

    def largest(self, *values: Any, **_: Any) -> np.ndarray | float:
        """The end of the support."""
        return np.inf

    def logpdf(self, y: np.ndarray, *values: np.ndarray) -> np.ndarray:
        impossible = (y < 0) | (y > self.largest(*values)) | (y > np.floor(y)) | np.isinf(y)
        logs = self.log_probability(np.where(impossible, 0.0, y), *values)
        return np.where(impossible & ~np.isnan(logs), -np.inf, logs)

    def tail(self, y: np.ndarray, upper: bool, *values: np.ndarray) -> np.ndarray:
        inside = self.tail_at(np.floor(np.maximum(y, 0.0)), upper, *values)
        past_all = np.where(y >= self.largest(*values), float(not upper), inside)
        return np.where(y < 0, float(upper), past_all)

    def quantile(self, q: np.ndarray, upper: bool, *values: np.ndarray) -> np.ndarray:
        start = self.moments(*values)[0] + 0.0 * q
        if not upper:
            return first_count(lambda y: self.tail(y, False, *values) >= q, start)
        found = first_count(lambda y: self.tail(y, True, *values) <= q, start)
        return np.where(q <= 0, self.largest(*values), found)


class RateFamily(Counts):
    """Counts without a ceiling, with a log link. `terms` reads the count and its logarithm."""

    links = (LOG,)
    density_work = 500.0
    options = OF_NUMBERS | {"exposure", "hurdle"}

    def check_values(self, sample: Sample, name: str) -> None:
        check_counts(sample, name)

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        return np.log(sample.y + 0.5)

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        return [sample.y[:, 0], np.log(np.maximum(sample.y[:, 0], 1.0))]

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray:
        """The peak of the Poisson law, against which the kernels take their log density."""
        y = sample.y[:, 0]
        return xlogy(y, y) - y - gammaln(y + 1)
