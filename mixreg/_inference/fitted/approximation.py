"""The one route from a function of the parameters, with its range, to its intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..errors.bands import CRITICAL_VALUES, Band, Range
from ..errors.bends import Bends
from ..errors.covariance import Uncertainty
from .density import Density

_LOADING = 1e-3  # of its error: a quantity that an invalid parameter moves more has none either
_RESTING = 0.01  # of its error under the prior: with more from parameters that run off, it is used


class Function(Protocol):
    """Some quantities that depend on the parameters, as a flat array."""

    @property
    def range(self) -> Range: ...

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and (quantities, directions) their slopes along these columns of `params`."""

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        """(densities, quantities). Only their differences need be accurate."""


@dataclass(frozen=True)
class Approximation:
    """All that is known of how far a density's parameters may be from the truth."""

    density: Density
    uncertainty: Uncertainty
    bends: Bends | None = None
    # Where maximum likelihood runs off, it has no errors; those at the prior's mode stand in.
    mode: "Approximation | None" = None
    optima: Sequence["Approximation"] = ()  # others that are nearly as high, with matched labels

    def _reaches(
        self, bends: Bends, function: Function, band: Band, slopes: np.ndarray
    ) -> np.ndarray:
        """The squared reaches along all directions add up, as variances do."""
        points, within = bends.points, function.range
        distinct, places = np.unique(
            points.reshape(-1, points.shape[-1]), axis=0, return_inverse=True
        )
        densities = [self.density.at(params) for params in distinct]
        centre = within.to_line(band.value)
        with np.errstate(all="ignore"):
            here, *moved = function.values([self.density, *densities])
            rises = within.to_line(np.array(moved)) - within.to_line(here)
            rises = np.nan_to_num(rises, posinf=1e100, neginf=-1e100)
            rises = rises[places.reshape(points.shape[:3])]
            bent = slopes @ bends.directions @ bends.directions.T
            straight = np.linalg.norm(slopes - bent, axis=1) / within.slope(centre)
            sides = [np.maximum((sign * rises).max(axis=2), 0.0) for sign in (-1, 1)]
            squares = (np.array(sides) ** 2).sum(axis=1) + np.outer(CRITICAL_VALUES, straight) ** 2
        return np.maximum.accumulate(np.sqrt(squares), axis=1)

    def _band(self, function: Function, watched: np.ndarray) -> tuple[Band, np.ndarray]:
        """With the part of each error that comes through the `watched` parameters."""
        root, invalid = self.uncertainty.root, self.uncertainty.unidentified
        if self.mode is not None:
            invalid = invalid & ~self.uncertainty.runaway
        sizes = np.abs(self.density.parameters.flat()) + np.linalg.norm(root, axis=1)
        directions = [root, np.diag(sizes)[:, invalid], root * watched[:, None]][
            : 2 + watched.any()
        ]
        value, slopes = function.linearised(self.density, np.hstack(directions))
        slopes, lost, through = np.split(slopes, np.cumsum([root.shape[1], invalid.sum()]), axis=1)
        error = np.linalg.norm(slopes, axis=1)
        error[np.abs(lost).sum(axis=1) > _LOADING * error] = np.nan
        band = Band(value, error, function.range, self.uncertainty.df(slopes))
        if self.bends is not None:
            band = band.bent(self._reaches(self.bends, function, band, slopes))
        return band, np.linalg.norm(through, axis=1)

    def band(self, function: Function) -> Band:
        """By the delta method on the scale of the range, and by evaluation along the bends."""
        band = self._band(function, np.zeros(self.density.layout.dim, dtype=bool))[0]
        band = band.holding(*(optimum.band(function) for optimum in self.optima))
        if self.mode is None:
            return band
        of_mode, through = self.mode._band(function, self.uncertainty.runaway)  # noqa: SLF001
        error = np.where(
            through > _RESTING * of_mode.error, np.maximum(band.error, of_mode.error), band.error
        )
        return replace(band, error=error, reaches=band.all_reaches()).holding(of_mode)
