"""Laws that are confined between two bounds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from .._support.checks import check_limit
from .bisection import first_where
from .distributions import Distributions, log_difference

# Moments are sums over quantiles at these normal scores, where the trapezoid rule converges fast.
_SCORES = np.arange(0.2, 7.5, 0.4)[:, None, None]
_MASSES = np.exp(-(_SCORES**2) / 2) / (2 * np.exp(-(_SCORES**2) / 2).sum())
_LOG_MASS_THAT_CANCELS = -14.0  # the whole law's moments, less the rest, then lose six digits
_LAST_TAIL = 1e-15
_REDRAWS = 30  # of values outside the bounds; they leave 4% of the draws where a tenth is inside
_FAR_LOG_MASS = -400.0  # under it, the tails of what is left would underflow


@dataclass(frozen=True)
class Confined(Distributions):
    """The values above `lower` and at most `upper`. Each is (n,), and may be infinite."""

    laws: Distributions
    lower: np.ndarray
    upper: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.laws.discrete

    @property
    def has_atoms(self) -> bool:
        return self.discrete or (self.laws.has_atoms and bool((self.lower < 0).any()))

    @property
    def size(self) -> tuple[int, ...]:
        return self.laws.size

    def take(self, rows: np.ndarray | slice) -> "Confined":
        return replace(
            self, laws=self.laws.take(rows), lower=self.lower[rows], upper=self.upper[rows]
        )

    @cached_property
    def log_mass(self) -> np.ndarray:
        return self.laws.log_between(self.lower, self.upper)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        outside = (y[..., 0] <= self.lower) | (y[..., 0] > self.upper)
        return np.where(outside, -np.inf, self.laws.logpdf(y) - self.log_mass[:, None])

    def log_between(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        lower = np.maximum(lower, self.lower)
        upper = np.minimum(upper, self.upper)
        logs = self.laws.log_between(lower, np.maximum(lower, upper))
        return np.where(upper <= lower, -np.inf, logs - self.log_mass)

    @cached_property
    def _log_ends(self) -> np.ndarray:
        """(2, 2, k, n): at the lower bound and at the upper, the whole law's log cdf and log sf."""
        ends = self.lower, self.upper
        return np.array([[self.laws.logcdf(end), self.laws.logsf(end)] for end in ends])

    def _log_tail(self, y: np.ndarray, upper: bool) -> np.ndarray:
        """From whichever of the whole law's tails keeps the digits."""
        y = np.clip(y, self.lower, self.upper)
        here = (self.laws.logcdf(y), self.laws.logsf(y))
        end = self._log_ends[int(upper)]
        low, high = (here, end) if upper else (end, here)
        larger = np.minimum(high[0], low[1])
        smaller = np.where(high[0] < low[1], low[0], high[1])
        return np.minimum(log_difference(larger, np.minimum(smaller, larger)) - self.log_mass, 0.0)

    def logcdf(self, y: np.ndarray) -> np.ndarray:
        return self._log_tail(y, False)

    def logsf(self, y: np.ndarray) -> np.ndarray:
        return self._log_tail(y, True)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logcdf(y))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.logsf(y))

    def _searched_point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        """For bounds so far in a tail that the whole law's quantiles do not reach them."""
        with np.errstate(divide="ignore"):
            target = np.log(q)

        def reached(y: np.ndarray) -> np.ndarray:
            return self.logsf(y) <= target if upper else self.logcdf(y) >= target

        points = first_where(reached, self.lower + 0.0 * q, self.upper + 0.0 * q)
        return np.where(q == 0, self.upper if upper else self.lower, points)

    def _point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        below, above = np.exp(self._log_ends[int(upper)])
        mass = q * np.exp(self.log_mass)
        below, above = (below - mass, above + mass) if upper else (below + mass, above - mass)
        points = np.where(
            below < above, self.laws.ppf(below.clip(0, 0.5)), self.laws.isf(above.clip(0, 0.5))
        )
        far = self.log_mass < _FAR_LOG_MASS
        if len(rows := np.flatnonzero(far.any(axis=0))):
            orders = np.broadcast_to(q, points.shape)[..., rows]
            searched = self.take(rows)._searched_point(orders, upper)  # noqa: SLF001
            points[..., rows] = np.where(far[:, rows], searched, points[..., rows])
        if upper:  # rounding would leave this end well inside a narrow law
            points = np.where((q >= 1) & np.isfinite(self.lower), self.lower, points)
        return np.clip(points, self.lower + self.discrete, self.upper)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        return self._point(q, False)

    def isf(self, q: np.ndarray) -> np.ndarray:
        return self._point(q, True)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The whole law's draws, until they fall inside. Quantiles, which are slow, do the rest."""
        drawn = self.laws.draw(components, rng)
        turns, rows = np.nonzero((drawn[..., 0] <= self.lower) | (drawn[..., 0] > self.upper))
        for _ in range(_REDRAWS):
            if not len(rows):
                return drawn
            again = self.laws.take(rows).draw(components[None, turns, rows], rng)[0, :, 0]
            drawn[turns, rows, 0] = again
            outside = (again <= self.lower[rows]) | (again > self.upper[rows])
            turns, rows = turns[outside], rows[outside]
        if len(rows):
            rest = self.take(rows)
            drawn[turns, rows] = Distributions.draw(rest, components[None, turns, rows], rng)[0]
        return drawn

    def _of_far_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Sums over the counts from the lower bound on, as far as any probability is left."""
        span = np.max(self.isf(np.where(self._is_far, _LAST_TAIL, 1.0)) - self.lower)
        check_limit("possible counts", int(span), "This truncation", "Use a continuous family.")
        sums = np.zeros((2, *self.size))
        for step in range(1, int(span) + 1):
            chances = np.exp(self.log_density(self.lower[:, None] + step))
            sums += np.multiply.outer([step, step**2], chances)
        return self.lower + sums[0], np.maximum(sums[1] - sums[0] ** 2, 0.0)

    @property
    def _is_far(self) -> np.ndarray:
        """(k, n): where the whole law's moments, less those under the bound, would cancel."""
        is_small = np.isinf(self.upper) & (self.log_mass < _LOG_MASS_THAT_CANCELS)
        is_long = (self.lower < 1) & (self.laws.centres > 2 * np.exp(self.log_mass))
        return is_small & ~is_long  # zeros add nothing to a moment

    def _of_counts(self) -> tuple[np.ndarray, np.ndarray]:
        far = self._is_far
        moments = np.empty((2, *self.size))
        for chosen, method in (far, Confined._of_far_counts), (~far, Confined._of_near_counts):
            if len(rows := np.flatnonzero(chosen.any(axis=0))):
                found = method(self.take(rows))
                moments[:, :, rows] = np.where(chosen[:, rows], found, moments[:, :, rows])
        return moments[0], moments[1]

    def _of_near_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Sums over the counts inside; or where those are endless, over the others."""
        closed = np.isfinite(self.upper)
        last = np.nanmax(np.where(closed, self.upper, self.lower), initial=0)
        check_limit("possible counts", int(last), "This truncation", "Use a continuous family.")
        sums = np.zeros((2, *self.size))
        for count in range(1, int(last) + 1):
            listed = closed == ((count > self.lower) & (count <= self.upper))
            logs = self.laws.logpdf(np.full((1, self.size[1], 1), float(count)))[:, 0]
            sums += np.multiply.outer([count, count**2], np.exp(logs - self.log_mass) * listed)
        whole = np.array([self.laws.centres, self.laws.centres**2 + self.laws.scales**2])
        first, second = np.where(closed, sums, whole * np.exp(-self.log_mass) - sums)
        return first, np.maximum(second - first**2, 0.0)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            if self.discrete:
                return self._of_counts()
            points = np.array([self.ppf(ndtr(-_SCORES)), self.isf(ndtr(-_SCORES))])
            mean = (_MASSES * points).sum(axis=(0, 1))
            variance = (_MASSES * (points - mean) ** 2).sum(axis=(0, 1))
            if not self.laws.has_variance:  # a tail that is left may have no mean either
                heavy = self.laws.lacks_mean | np.isinf(self.laws.centres)
                above = heavy & np.isinf(self.upper) & ~(self.laws.centres == -np.inf)
                below = heavy & np.isinf(self.lower) & ~(self.laws.centres == np.inf)
                mean = np.where(above, np.inf, np.where(below, -np.inf, mean))
            return mean, variance

    @cached_property
    def means(self) -> np.ndarray:  # type: ignore[override]
        return self._moments[0][..., None]

    @property
    def scales(self) -> np.ndarray:
        return np.sqrt(self._moments[1])

    @property
    def has_variance(self) -> bool:
        return self.laws.has_variance or bool(np.isfinite(self.upper - self.lower).all())

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        total = super().covariance_sum(weights)
        if self.has_variance:
            return total
        endless = np.isinf(self.laws.covariance_sum(weights))[:, 0, 0]
        return np.where((endless & np.isinf(self.upper - self.lower))[:, None, None], np.inf, total)
