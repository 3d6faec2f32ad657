"""A law of one number, whose functions serve both to fit and to read a fit."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.tracing.expression import Value, is_traced
from .._mixtures.bisection import first_where
from .._mixtures.distributions import Distributions
from .._model.sample import Sample
from .law import Law, Predictors
from .observed import log_observed
from .tails import UNDERFLOW, far_log_tail, far_log_tail_of_counts

Values = tuple[np.ndarray, ...]  # a law's own parameters: (k, rows), or after the first (k, 1)
Moments = tuple[np.ndarray, np.ndarray]  # the mean and the variance, which may be infinite


class ScalarLaw(Law):
    """Its functions work element by element, as SciPy's do, and end with the law's `values`.

    A subclass gives `values`, `logpdf`, `moments`, and one of `tail` and `log_tail`. The others are
    shortcuts. NumPy's warnings are off while any of them runs. A fit is compiled if `values`,
    `logpdf` and any tail that it needs keep to the functions that can be traced.
    """

    @abstractmethod
    def values(self, predictors: Predictors, sample: Sample) -> Values:
        """From the linear predictors."""

    @abstractmethod
    def logpdf(self, y: np.ndarray, *values: Any, **_: Any) -> np.ndarray:
        """At any y, in the support or not. For counts, the log probability."""

    @abstractmethod
    def moments(self, *values: Any, **_: Any) -> Moments: ...

    def tail(self, y: np.ndarray, upper: bool, *values: Any, **_: Any) -> np.ndarray:
        """The probability above y, or that of at most y."""
        return np.exp(self.log_tail(y, upper, *values))

    def log_tail(self, y: np.ndarray, upper: bool, *values: Any, **_: Any) -> np.ndarray:
        return self.mended(np.log(self.tail(y, upper, *values)), y, upper, values)

    def mended(self, logs: np.ndarray, y: np.ndarray, upper: bool, values: Values) -> np.ndarray:
        """Log tails, with those that underflowed or failed found from the density."""
        if is_traced(logs) or logs.min(initial=0.0) > UNDERFLOW:
            return logs
        logs, y, *each = (np.array(part) for part in np.broadcast_arrays(logs, y, *values))
        lost = ~(logs > UNDERFLOW) & np.isfinite(y) & ~np.isnan(each).any(axis=0)
        chosen = [value[lost] for value in each]

        def logpdf(points: np.ndarray) -> np.ndarray:
            return self.logpdf(points, *chosen)

        if self.discrete:
            logs[lost] = far_log_tail_of_counts(logpdf, y[lost], upper)
        else:
            logs[lost] = far_log_tail(logpdf, y[lost], upper, self.support)
        return logs

    def quantile(self, q: np.ndarray, upper: bool, *values: Any, **_: Any) -> np.ndarray:
        """The inverse of `tail`."""
        zeros = 0.0 * q * values[0]  # NaN in an incomplete row

        def reached(y: np.ndarray) -> np.ndarray:
            tails = self.tail(y, upper, *values)
            return tails <= q if upper else tails >= q

        low, high = self.support
        points = first_where(reached, low + zeros, high + zeros)
        points = np.where(reached(low + zeros), low, points)
        return np.where(q == float(not upper), high, points) + zeros

    def draw(self, rng: np.random.Generator, *values: Any, **_: Any) -> np.ndarray:
        """One for each element. The values have one shape."""
        return self.quantile(rng.random(values[0].shape), False, *values)

    def spread(self, *values: Any, **_: Any) -> np.ndarray:
        """The standard deviation; or something like it, for a law that may have none."""
        return np.sqrt(self.moments(*values)[1])

    def log_slope(self, y: np.ndarray, *values: Any, **_: Any) -> np.ndarray | None:
        """The derivative of `logpdf`, or None for differences."""
        return None

    def lacks_mean(self, *values: Any, **_: Any) -> np.ndarray:
        """Where both tails are too heavy for one, so that `moments` gives a centre instead."""
        return np.array(False)

    def is_gaussian(self, *values: Any, **_: Any) -> bool:
        return False

    def at(self, predictors: Predictors, sample: Sample) -> Distributions:
        with np.errstate(all="ignore"):
            return Frozen(self, self.values(predictors, sample))

    @property
    def is_traceable(self) -> bool:
        return not (self.observation.is_conditional or self.observation.joins_rows)

    def traced_logs(self, predictors: Predictors, sample: Sample) -> Value:
        return log_observed(self, self.values(predictors, sample), sample)


@dataclass(frozen=True)
class Frozen(Distributions):
    """Any scalar law, at given values."""

    law: ScalarLaw
    values: Values

    def _of(self, function: Any, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments, *self.values)

    @property
    def discrete(self) -> bool:
        return self.law.discrete

    @property
    def has_atoms(self) -> bool:
        return self.law.discrete or self.law.has_zero_mass

    @property
    def is_gamma_like(self) -> bool:
        return self.law.discrete

    @property
    def is_gaussian(self) -> bool:
        return self._of(self.law.is_gaussian)

    @property
    def size(self) -> tuple[int, ...]:
        return self.values[0].shape

    def take(self, rows: np.ndarray | slice) -> "Frozen":
        first, *others = self.values
        taken = [value if value.shape[1] == 1 else value[:, rows] for value in others]
        return Frozen(self.law, (first[:, rows], *taken))

    @property
    def form(self) -> object:
        response = self.law.specification.response
        return response.family, id(response.law), [value.shape[1] for value in self.values]

    def joined(self, others: Sequence["Frozen"]) -> "Frozen":
        by_value = zip(self.values, *(other.values for other in others), strict=True)
        return Frozen(self.law, tuple(map(np.concatenate, by_value)))

    @cached_property
    def _moments(self) -> Moments:
        return self._of(self.law.moments)

    @property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return np.broadcast_to(self._moments[0], self.size)[..., None]

    @property
    def scales(self) -> np.ndarray:
        return np.broadcast_to(self._of(self.law.spread), self.size)

    @property
    def has_variance(self) -> bool:
        return not np.isinf(self._moments[1]).any()

    @property
    def lacks_mean(self) -> np.ndarray:
        return np.broadcast_to(self._of(self.law.lacks_mean), self.size)

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        variances = np.where(weights == 0, 0.0, self._moments[1])
        return (weights * variances).sum(axis=0)[:, None, None]

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self._of(self.law.logpdf, y[:, None, :, 0]).swapaxes(0, 1)

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        slopes = self._of(self.law.log_slope, y)
        return super().log_slope(y) if slopes is None else slopes

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._of(self.law.tail, y, False)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._of(self.law.tail, y, True)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        return self._of(self.law.log_tail, y, False)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return self._of(self.law.log_tail, y, True)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self._of(self.law.quantile, q, False)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return self._of(self.law.quantile, q, True)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        chosen = components, np.arange(components.shape[1])
        values = [np.broadcast_to(value, self.size)[chosen] for value in self.values]
        with np.errstate(all="ignore"):
            return self.law.draw(rng, *values)[..., None]
