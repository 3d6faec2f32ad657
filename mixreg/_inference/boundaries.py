"""Where along a variable one component's weight overtakes another's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._support.caller import warn
from ..exceptions import InferenceWarning
from .delta import Band
from .effects import along, numeric_covariate
from .estimate import Estimate

_GRID = 4001  # points over the range, and again within each step where the lead changes


def _crossing(
    grid: np.ndarray, z: np.ndarray, gap: np.ndarray, root: np.ndarray, near: float
) -> tuple[float, float]:
    """The nearest zero of z @ gap, and its error given a root of the covariance of `gap`."""
    lead = z @ gap
    changes = np.flatnonzero((lead[:-1] > 0) != (lead[1:] > 0))
    if not len(changes):
        return near, np.inf
    i = changes[np.abs(grid[changes] - near).argmin()]
    share, slope = lead[i] / (lead[i] - lead[i + 1]), (lead[i + 1] - lead[i]) / (grid[1] - grid[0])
    error = np.linalg.norm((z[i] + share * (z[i + 1] - z[i])) @ root) / abs(slope)
    return grid[i] + share * (grid[1] - grid[0]), error


def _changes(
    design_at: Callable[[np.ndarray], np.ndarray], gate: np.ndarray, grid: np.ndarray, z: np.ndarray
) -> list[tuple[int, int, np.ndarray]]:
    """The components on each side of each change, and the two close points that bracket it."""
    found = []
    for i in np.flatnonzero(np.diff((z @ gate.T).argmax(axis=1))):
        fine = np.linspace(grid[i], grid[i + 1], _GRID)
        leaders = (design_at(fine) @ gate.T).argmax(axis=1)
        found += [
            (leaders[j], leaders[j + 1], fine[j : j + 2]) for j in np.flatnonzero(np.diff(leaders))
        ]
    return found


def boundaries(
    estimate: Estimate, variable: str, at: Mapping[str, Any], data: Any, alpha: float
) -> pd.DataFrame:
    covariates, layout = estimate.covariates(data), estimate.density.layout
    if estimate.density.parameters.divided:
        raise ValueError("boundaries needs a single gate, and this fit has cells. See plot_map().")
    own = numeric_covariate(covariates, variable)

    def design_at(values: np.ndarray) -> np.ndarray:
        return along(estimate, variable, values, at, data).sample.z

    grid, gate = (
        np.linspace(own.low, own.high, _GRID),
        estimate.density.parameters["gate"][: estimate.density.predicted_count],
    )
    z, uncertainty, places = design_at(grid), estimate.uncertainty(), layout.gate_positions
    root = np.vstack([uncertainty.root, np.zeros(uncertainty.root.shape[1])])[places]
    invalid = np.append(uncertainty.unidentified, False)[places].any(axis=1)
    changes = _changes(design_at, gate, grid, z)
    fields = np.zeros((len(changes), 4))
    for row, (left, right, ends) in zip(fields, changes, strict=True):
        gap, spread = gate[right] - gate[left], root[right] - root[left]
        row[:2] = _crossing(ends, design_at(ends), gap, spread, ends[0])
        if (gentle := uncertainty.gentle_gate) is not None and uncertainty.gentle_root is not None:
            gentle_root = np.zeros((layout.dim + 1, uncertainty.gentle_root.shape[1]))
            gentle_root[layout.positions(layout.gate)] = uncertainty.gentle_root
            spread = gentle_root[places[right]] - gentle_root[places[left]]
            place, error = _crossing(grid, z, gentle[right] - gentle[left], spread, row[0])
            # The borders share one loss of llf, so each is steeper than a test of it would allow.
            row[2:] = place - row[0], error * np.sqrt(layout.count - 1)
        elif invalid[[left, right]].any():
            row[1] = np.nan
            warn(InferenceWarning, "The gate has no valid errors here; results.notes says why.")
    lower, upper = np.clip(Band(*fields.T).interval(alpha), own.low, own.high).T
    sides = [estimate.components[[change[side] for change in changes]] for side in (0, 1)]
    columns = *sides, fields[:, 0], lower, upper
    return pd.DataFrame(
        dict(zip(("left", "right", "at", "ci_lower", "ci_upper"), columns, strict=True))
    )
