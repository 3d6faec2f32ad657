"""Where along a variable one component's weight overtakes another's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate
from ..._support.caller import warn
from ..._support.notes import Note, remark
from ..._support.types import Data
from ...exceptions import InferenceWarning
from ..errors.bands import ALPHAS, Range
from ..fitted.approximation import Approximation
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .averaging import along, numeric_covariate
from .effects import stepped_variables

_GRID = 4000  # points over the range, and as many again among the training rows
_NEAREST = 1e-15  # of the range: how close the grid comes to zero and to the ends
_CUTS, _ZOOMS = 200, 2  # a change of lead is bracketed by so many points, so many times
_FINEST = 1e-9  # of its place: a narrower bracket would give its slope too few digits


def _gate_moves(density: Density, directions: np.ndarray) -> np.ndarray:
    """(count, q, directions). The reference's gate stays at zero."""
    return np.vstack([directions, np.zeros(directions.shape[1])])[density.layout.gate_positions]


@dataclass(frozen=True)
class _Places:
    """Where each of some changes of lead lies, as a function of the parameters."""

    grid: np.ndarray
    z: np.ndarray  # the gate's design on the grid, which holds both ends of each change's bracket
    changes: list[tuple[int, int, np.ndarray]]
    range: Range

    def _crossing(
        self, density: Density, left: int, right: int, near: float
    ) -> tuple[float, np.ndarray]:
        """The nearest place where the two tie, and its slopes in the difference of their gates."""
        gate = density.parameters["gate"]
        grid = self.grid
        lead = self.z @ (gate[right] - gate[left])
        crossings = np.flatnonzero((lead[:-1] <= 0) & (lead[1:] > 0))
        if not len(crossings):  # one of them leads throughout
            is_ahead = lead[np.searchsorted(grid, near)] > 0
            return grid[0 if is_ahead else -1], np.zeros(self.z.shape[1])
        i = crossings[np.abs(grid[crossings] - near).argmin()]
        rise = lead[i + 1] - lead[i]
        step = grid[i + 1] - grid[i]
        share = -lead[i] / rise
        return grid[i] + share * step, -(
            self.z[i] + share * (self.z[i + 1] - self.z[i])
        ) * step / rise

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves = _gate_moves(density, directions)
        places = np.zeros(len(self.changes))
        slopes = np.zeros((len(self.changes), directions.shape[1]))
        for j, (left, right, ends) in enumerate(self.changes):
            places[j], gradient = self._crossing(density, left, right, ends[0])
            slopes[j] = gradient @ (moves[right] - moves[left])
        return places, slopes

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        return np.array(
            [
                [
                    self._crossing(density, left, right, ends[0])[0]
                    for left, right, ends in self.changes
                ]
                for density in densities
            ]
        )


@dataclass(frozen=True)
class _Lead:
    """The log odds of one component against another along the grid."""

    z: np.ndarray
    left: int
    right: int
    range: Range = Range()

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves = _gate_moves(density, directions)
        return self.values([density])[0], self.z @ (moves[self.right] - moves[self.left])

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        gates = np.array([density.parameters["gate"] for density in densities])
        return (gates[:, self.right] - gates[:, self.left]) @ self.z.T


def _fieller_reaches(approximation: Approximation, places: _Places, at: np.ndarray) -> np.ndarray:
    """How far to each side of each place a tie is not rejected.

    A place is a ratio of coefficients, and a gentler gate leaves it less certain. The delta method
    misses that, and this method of Fieller's does not.
    """
    grid = places.grid
    reaches = np.zeros((2, len(ALPHAS), len(at)))
    for j, (left, right, _) in enumerate(places.changes):
        lead = replace(approximation, mode=None, optima=()).band(_Lead(places.z, left, right))
        for level, alpha in enumerate(ALPHAS):
            lower, upper = replace(lead, df=np.inf).interval(alpha).T
            decided = grid[(lower > 0) | (upper < 0)]
            reaches[0, level, j] = at[j] - decided[decided < at[j]].max(initial=grid[0])
            reaches[1, level, j] = decided[decided > at[j]].min(initial=grid[-1]) - at[j]
    return reaches


def _changes(
    design_at: Callable[[np.ndarray], np.ndarray], gate: np.ndarray, grid: np.ndarray, zooms: int
) -> list[tuple[int, int, np.ndarray]]:
    """The components on each side of each change, and the two close points that bracket it."""
    leaders = (design_at(grid) @ gate.T).argmax(axis=1)
    found = []
    for i in np.flatnonzero(np.diff(leaders)):
        if zooms and grid[i + 1] - grid[i] > _FINEST * abs(grid[i]):
            found += _changes(design_at, gate, np.linspace(grid[i], grid[i + 1], _CUTS), zooms - 1)
        else:
            found.append((leaders[i], leaders[i + 1], grid[i : i + 2]))
    return found


def _grid(estimate: Estimate, name: str, covariate: Covariate) -> np.ndarray:
    """A transform may bend sharply near zero or an end of the range, or wherever the rows lie."""
    near = np.geomspace(_NEAREST, 1, _GRID // 8) * (covariate.high - covariate.low)
    parts = [covariate.grid(_GRID), covariate.low + near, covariate.high - near, near, -near]
    if estimate.source is not None:
        rows = np.unique(estimate.training_rows("boundaries").columns[name].dropna())
        parts.append(rows[:: len(rows) // _GRID + 1])
    grid = np.unique(np.concatenate(parts))
    return grid[(grid >= covariate.low) & (grid <= covariate.high)]


def boundaries(
    estimate: Estimate,
    variable: str,
    at: Mapping[str, Any],
    data: Data | None,
    alpha: float,
    *,
    quiet: bool = False,
) -> pd.DataFrame:
    density = estimate.density
    if not density.parameters.holds_gate:
        raise ValueError("boundaries needs a single gate, and this fit has cells. See plot_map().")
    if estimate.recipes.transition is not None:
        raise ValueError(
            "Under a chain the likeliest component depends on the past, so it has no boundary. "
            "See get_prediction(which='transition')."
        )
    covariate = numeric_covariate(estimate.covariates(data), variable)

    def design_at(values: np.ndarray) -> np.ndarray:
        return along(estimate, variable, values, at, data).sample.z

    grid = _grid(estimate, variable, covariate)
    changes = _changes(
        design_at, density.parameters["gate"][: density.predicted_count], grid, _ZOOMS
    )
    table = pd.DataFrame(
        {
            side: estimate.components[[change[j] for change in changes]]
            for j, side in enumerate(("left", "right"))
        }
    )
    if not changes:
        return table.assign(at=0.0, ci_lower=0.0, ci_upper=0.0)
    grid = np.unique(np.concatenate([grid, *(ends for _, _, ends in changes)]))
    within = Range(lowest=covariate.low, highest=covariate.high)
    places = _Places(grid, design_at(grid), changes, within)
    approximation = estimate.approximation(quiet=quiet)
    band = approximation.band(places)
    if approximation.bends is not None:
        band = replace(band, reaches=None).bent(_fieller_reaches(approximation, places, band.value))
    lower, upper = band.interval(alpha).T
    if np.isnan(lower).any() and not quiet:
        warn(InferenceWarning, "The gate has no valid errors here; results.notes says why.")
    return table.assign(at=band.value, ci_lower=lower, ci_upper=upper)


def step_notes(estimate: Estimate) -> list[Note]:
    """Where the lead changes along each variable in which the gate is a step."""
    described = estimate.source is not None or estimate.known_covariates is not None
    if not described or not estimate.density.parameters.holds_gate:
        return []
    if estimate.recipes.transition or not estimate.uncertainty(quiet=True).runaway.any():
        return []
    covariates = estimate.covariates()
    notes = []
    if set(covariates) != set(estimate.recipes.covariates):  # some are matrices
        return []
    held = (
        ", with the other covariates at typical values"
        if len(estimate.recipes.gate.variables) > 1
        else ""
    )
    for name in stepped_variables(estimate):
        decimals = max(3 - int(np.floor(np.log10(covariates[name].spread))), 0)
        table = boundaries(estimate, name, {}, None, 0.05, quiet=True).dropna()
        changes = [
            f"from {left} to {right} at {at:.{decimals}f} "
            f"({low:.{decimals}f} to {high:.{decimals}f})"
            for left, right, at, low, high in table.itertuples(index=False)
        ]
        if changes:
            notes.append(
                remark(
                    f"Along {name}, the likeliest component changes {', '.join(changes)}{held}. "
                    "In brackets are 95% intervals for each boundary."
                )
            )
    return notes
