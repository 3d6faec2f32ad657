"""The distributions of a family's components in given rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

QUARTILE_SPAN = 1.349  # of a Gaussian law, in standard deviations
_SLOPE_STEP = 1e-6  # of a law's scale


def log_difference(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """ln(exp(larger) - exp(smaller))."""
    with np.errstate(all="ignore"):
        return np.where(larger > -np.inf, larger + np.log(-np.expm1(smaller - larger)), larger)


class Distributions(ABC):
    """k laws of one family in each of n rows. A subclass is a frozen dataclass.

    Every array in it has the components on its first axis. The methods from `cdf` on are for one
    response, and take values that broadcast against (k, n).
    """

    means: np.ndarray  # (k, n, p): a field, or a cached property where it takes work

    predicts: ClassVar[bool] = True  # False for noise, which has a density and no other property
    finite: ClassVar[bool] = True  # False for the cured, whose time never comes

    @property
    def discrete(self) -> bool:
        return False

    @property
    def has_atoms(self) -> bool:
        """Whether some values have a probability: all if it is discrete, and else zero alone."""
        return self.discrete

    @property
    def is_gamma_like(self) -> bool:
        """Of counts: whether its quantiles lie near those of a gamma law with its moments."""
        return False

    @property
    @abstractmethod
    def size(self) -> tuple[int, ...]:
        """(k, n)."""

    @property
    def p(self) -> int:
        return 1

    @property
    def parts(self) -> tuple["Distributions", ...]:
        """Itself; or where the components have unlike laws, those."""
        return (self,)

    @property
    def centres(self) -> np.ndarray:
        """(k, n), of the first response."""
        return self.means[..., 0]

    @property
    @abstractmethod
    def scales(self) -> np.ndarray:
        """(k, n): the first response's standard deviation, or its scale if that may not exist."""

    @property
    def has_variance(self) -> bool:
        return True

    @property
    def lacks_mean(self) -> np.ndarray:
        """(k, n): where no mean exists, not even an infinite one, and a centre stands for it."""
        return np.zeros(self.size, dtype=bool)

    @property
    def is_gaussian(self) -> bool:
        """Whether the closed forms of that law hold."""
        return False

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> "Distributions":
        """The laws of these rows."""

    @property
    def form(self) -> object:
        """Equal for distributions that can be `joined`."""
        return id(self)

    def joined(self, others: Sequence[Self]) -> Self:
        """With the components of others of its `form` after its own."""
        return self

    def marginal(self, j: int) -> "Distributions":
        """The laws of response j."""
        return self

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        """(n, p, p): the covariances summed with the weights (k, n)."""
        return (weights * self.scales**2).sum(axis=0)[:, None, None]

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """(k, draws, n) for y of shape (draws, n, p); a log probability for discrete laws."""

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """(k, n) for y of shape (n, p). A row counts with the responses that it has."""
        return self.logpdf(y[None])[:, 0]

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(draws, n, p) from the given components (draws, n)."""
        quantiles = self.ppf(rng.random(components.shape)[:, None])
        return np.take_along_axis(quantiles, components[:, None], 1)[:, 0, :, None]

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def sf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def ppf(self, q: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def isf(self, q: np.ndarray) -> np.ndarray: ...

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.cdf(y))

    def logsf(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.sf(y))

    def log_between(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """(k, n): the log probability of a value above `lower` and at most `upper`, each (n,)."""
        logs = np.zeros(self.size)
        left = lower == -np.inf
        right = upper == np.inf
        if (rows := right & ~left).any():
            logs[:, rows] = self.take(rows).logsf(lower[rows])
        if (rows := left & ~right).any():
            logs[:, rows] = self.take(rows).logcdf(upper[rows])
        if (rows := ~left & ~right).any():  # in whichever tail keeps the digits
            some = self.take(rows)
            low = lower[rows]
            high = upper[rows]
            below = some.logcdf(high)
            above = some.logsf(low)
            smaller = np.where(below < above, some.logcdf(low), some.logsf(high))
            logs[:, rows] = log_difference(np.minimum(below, above), smaller)
        return logs

    def expected(self, y: np.ndarray) -> np.ndarray:
        """The `means` of the responses that y (n, p) lacks, given those that it has."""
        return self.means

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        """The derivative of the log density of a continuous law, at one value in each row."""
        step = _SLOPE_STEP * self.scales.min(axis=0)
        step = np.where(y == 0, step, np.minimum(step, 0.01 * np.abs(y)))  # a support may end at 0
        above, below = self.logpdf(np.array([y + step, y - step])[..., None]).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((above - below) / (2 * step), nan=0.0, posinf=0.0, neginf=0.0)
