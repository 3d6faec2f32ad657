"""What the families of whole numbers share."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from .._laws.discrete import first_count
from .._laws.mixtures import Laws
from .._likelihood.sample import Sample
from .._support.checks import listed
from ..exceptions import DataError

_LARGEST_COUNT = 1e12  # beyond it, rounding in the kernels outweighs the spread of a count


def refuse_values(sample: Sample, values: np.ndarray, wrong: np.ndarray, complaint: str) -> None:
    """Raise a DataError that names the first wrong value and its row, if there is one."""
    if len(rows := np.flatnonzero(wrong & ~np.isnan(values))):
        row = listed(rows[:1] if sample.index is None else sample.index[rows[:1]])
        raise DataError(complaint.format(f"{values[rows[0]]:.10g} in row {row}"))


def check_counts(sample: Sample, name: str) -> None:
    y, column = sample.y[:, 0], repr(name).replace("{", "{{").replace("}", "}}")
    refuse_values(
        sample,
        y,
        (y < 0) | (y != np.round(y)) | (y > _LARGEST_COUNT),
        f"The response {column} must hold counts, which are whole numbers from 0 to 1e12; it has "
        "{}. Give the counts themselves, not rates or proportions, or use a continuous family.",
    )


@dataclass(frozen=True)
class CountLaws(Laws):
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
