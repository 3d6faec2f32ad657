"""Estimates with their intervals and tests. Every interval of the package is made here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from ..._model.links import IDENTITY, Link
from ..._support.checks import probability

# Where a quantity is far from linear, its interval is known at these critical values, which are
# those of a 68%, a 95% and a 99.9% interval. Between them it is interpolated.
ALPHAS = np.array([0.32, 0.05, 0.001])
CRITICAL_VALUES = -ndtri(ALPHAS / 2)
_SLIGHT = (
    0.1  # of its reach: a 95% interval that bends less stays Wald's; by twice this, it does not
)
COLUMNS = ["coef", "std_err", "z", "pvalue", "ci_lower", "ci_upper"]


@dataclass(frozen=True)
class Range:
    """The values that some quantities can take. Arrays have one entry for each quantity.

    Intervals are symmetric on the link's scale of value / size, and end at the limits.
    """

    links: Sequence[Link] = (IDENTITY,)  # rising ones, which the quantities take in turn
    size: np.ndarray | float = 1.0
    lowest: np.ndarray | float = -np.inf
    highest: np.ndarray | float = np.inf

    def _each(self, values: np.ndarray, part: Callable[[Link], Callable]) -> np.ndarray:
        found = np.empty(values.shape)
        count = len(self.links)
        with np.errstate(all="ignore"):
            for first, link in enumerate(self.links):
                found[..., first::count] = part(link)(values[..., first::count])
        return found

    def to_line(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._each(values / self.size, lambda link: link.of)

    def from_line(self, points: np.ndarray) -> np.ndarray:
        values = self._each(points, lambda link: link.mean) * self.size
        return np.clip(values, self.lowest, self.highest)

    def slope(self, points: np.ndarray) -> np.ndarray:
        """That of `from_line`."""
        return self._each(points, lambda link: link.slope) * self.size


class Intervals(Protocol):
    """Of some quantities, at any level."""

    def interval(self, alpha: float) -> np.ndarray:
        """(quantities, 2)."""

    def pvalues(self) -> np.ndarray:
        """For each quantity, the alpha at which its interval ends at zero."""


def _along_the_line(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Interpolates column by column through zero and the knots, and goes on straight past them."""
    knots, values = (
        np.vstack([0 * array[:1], array]) for array in np.broadcast_arrays(knots, values)
    )
    piece = (x > knots[1:-1]).sum(axis=0)
    columns = np.arange(knots.shape[1])
    start = knots[piece, columns]
    end = knots[piece + 1, columns]
    low = values[piece, columns]
    high = values[piece + 1, columns]
    with np.errstate(all="ignore"):
        return np.where(np.isinf(low), low, low + (x - start) / (end - start) * (high - low))


@dataclass(frozen=True)
class Band:
    """Estimates with standard errors, as flat arrays."""

    value: np.ndarray
    error: np.ndarray
    range: Range = Range()
    df: np.ndarray | float = np.inf  # of the t quantiles
    # (2, CRITICAL_VALUES, quantities): how far the intervals reach below and above on the link's
    # scale, where that is not a multiple of the error.
    reaches: np.ndarray | None = None
    others: tuple[Intervals, ...] = ()  # which each interval also holds

    def holding(self, *others: Intervals) -> "Band":
        return replace(self, others=(*self.others, *others))

    def bent(self, reaches: np.ndarray) -> "Band":
        """With these reaches, where they differ from Wald's by enough to matter."""
        wald = self.all_reaches()
        with np.errstate(all="ignore"):
            departure = np.nan_to_num(np.abs(reaches / wald - 1)[:, 1].max(axis=0))
            share = np.clip(departure / _SLIGHT - 1, 0.0, 1.0)
            return replace(self, reaches=wald + np.where(share > 0, share * (reaches - wald), 0.0))

    def with_draws(self, draws: np.ndarray) -> "Band":
        """With errors and intervals no smaller than those of these resampled estimates."""
        errors = np.where(
            np.isnan(self.value), np.nan, np.fmax(self.error, draws.std(axis=0, ddof=1))
        )
        reaches = np.where(np.isnan(self.error) & ~np.isnan(errors), 0.0, self.all_reaches())
        return replace(self, error=errors, reaches=reaches).holding(Percentiles(draws))

    def all_reaches(self) -> np.ndarray:
        if self.reaches is not None:
            return self.reaches
        with np.errstate(all="ignore"):
            reach = CRITICAL_VALUES[:, None] * (
                self.error / self.range.slope(self.range.to_line(self.value))
            )
        return np.array([reach, reach])

    def interval(self, alpha: float) -> np.ndarray:
        """(quantities, 2), at the level 1 - alpha."""
        critical = -stdtrit(self.df, probability(alpha, "alpha") / 2)
        critical = np.broadcast_to(critical, self.value.shape)
        centre = self.range.to_line(self.value)
        below, above = (
            _along_the_line(critical, CRITICAL_VALUES[:, None], side) for side in self.all_reaches()
        )
        with np.errstate(invalid="ignore"):
            ends = self.range.from_line(np.array([centre - below, centre + above]))
        at_an_end = np.isinf(centre) & ~np.isnan(self.error)
        lower, upper = np.where(at_an_end, self.value, ends)
        for other in self.others:
            # Another's missing end changes nothing, and ours stays missing.
            low, high = other.interval(alpha).T
            lower = np.where(low < lower, low, lower)
            upper = np.where(high > upper, high, upper)
        return np.column_stack([lower, upper])

    def pvalues(self) -> np.ndarray:
        """Of the hypothesis that each quantity is zero. They agree with the intervals."""
        with np.errstate(all="ignore"):
            critical = np.abs(self.value) / np.where(self.error == 0, np.nan, self.error)
        if self.reaches is not None:  # only effects are tested, and they have no link
            towards_zero = np.where(self.value > 0, *self.reaches)
            critical = _along_the_line(np.abs(self.value), towards_zero, CRITICAL_VALUES[:, None])
        pvalues = 2 * stdtr(self.df, -critical)
        for other in self.others:
            theirs = other.pvalues()
            pvalues = np.where(theirs > pvalues, theirs, pvalues)
        return pvalues

    def frame(self, index: pd.Index, alpha: float) -> pd.DataFrame:
        """With the COLUMNS."""
        with np.errstate(all="ignore"):
            scores = self.value / np.where(self.error == 0, np.nan, self.error)
        table = np.column_stack(
            [self.value, self.error, scores, self.pvalues(), self.interval(alpha)]
        )
        return pd.DataFrame(table, index, COLUMNS)


@dataclass(frozen=True)
class Percentiles:
    """The intervals between the percentiles of resampled estimates."""

    draws: np.ndarray  # (resamples, quantities)

    def interval(self, alpha: float) -> np.ndarray:
        return np.quantile(self.draws, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull").T

    def pvalues(self) -> np.ndarray:
        positions = np.arange(1, len(self.draws) + 1) / (len(self.draws) + 1)
        below = [np.interp(0.0, np.sort(draws), positions, 0.0, 1.0) for draws in self.draws.T]
        return np.where(
            (self.draws == 0).all(axis=0), 1.0, 2 * np.minimum(below, np.subtract(1, below))
        )
