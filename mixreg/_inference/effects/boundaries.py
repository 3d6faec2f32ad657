"""Where along a variable one component's weight overtakes another's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate
from ..._support.caller import warn
from ...exceptions import InferenceWarning
from ..fitted.estimate import Estimate
from .delta import Band
from .effects import along, numeric_covariate, stepped_variables

_GRID = 4000  # points over the range, and as many again among the training rows
_NEAREST = 1e-15  # of the range: how close the grid comes to zero and to the ends
_CUTS, _ZOOMS = 200, 2  # a change of lead is bracketed by so many points, so many times
_FINEST = 1e-9  # of its place: a narrower bracket would give its slope too few digits


def _crossing(
    grid: np.ndarray, z: np.ndarray, gap: np.ndarray, root: np.ndarray, near: float
) -> tuple[float, float]:
    """The nearest zero of z @ gap, and its error given a root of the covariance of `gap`."""
    lead = z @ gap
    changes = np.flatnonzero((lead[:-1] > 0) != (lead[1:] > 0))
    if not len(changes):
        return near, np.inf
    i = changes[np.abs(grid[changes] - near).argmin()]
    share, step = lead[i] / (lead[i] - lead[i + 1]), grid[i + 1] - grid[i]
    error = np.linalg.norm((z[i] + share * (z[i + 1] - z[i])) @ root)
    return grid[i] + share * step, error * step / abs(lead[i + 1] - lead[i])


def _changes(
    design_at: Callable[[np.ndarray], np.ndarray], gate: np.ndarray, grid: np.ndarray, zooms: int
) -> list[tuple[int, int, np.ndarray]]:
    """The components on each side of each change, and the two close points that bracket it."""
    leaders, found = (design_at(grid) @ gate.T).argmax(axis=1), []
    for i in np.flatnonzero(np.diff(leaders)):
        if zooms and grid[i + 1] - grid[i] > _FINEST * abs(grid[i]):
            found += _changes(design_at, gate, np.linspace(grid[i], grid[i + 1], _CUTS), zooms - 1)
        else:
            found.append((leaders[i], leaders[i + 1], grid[i : i + 2]))
    return found


def _grid(estimate: Estimate, name: str, own: Covariate) -> np.ndarray:
    """A transform may bend sharply near zero or an end of the range, or wherever the rows lie."""
    near = np.geomspace(_NEAREST, 1, _GRID // 8) * (own.high - own.low)
    parts = [own.grid(_GRID), own.low + near, own.high - near, near, -near]
    if estimate.source is not None:
        rows = np.unique(estimate.training_rows("boundaries").columns[name].dropna())
        parts.append(rows[:: len(rows) // _GRID + 1])
    grid = np.unique(np.concatenate(parts))
    return grid[(grid >= own.low) & (grid <= own.high)]


def boundaries(
    estimate: Estimate, variable: str, at: Mapping[str, Any], data: Any, alpha: float
) -> pd.DataFrame:
    covariates, layout = estimate.covariates(data), estimate.density.layout
    if estimate.density.parameters.divided:
        raise ValueError("boundaries needs a single gate, and this fit has cells. See plot_map().")
    own = numeric_covariate(covariates, variable)

    def design_at(values: np.ndarray) -> np.ndarray:
        return along(estimate, variable, values, at, data).sample.z

    grid = _grid(estimate, variable, own)
    gate = estimate.density.parameters["gate"][: estimate.density.predicted_count]
    z, uncertainty, places = design_at(grid), estimate.uncertainty(), layout.gate_positions
    root = np.vstack([uncertainty.root, np.zeros(uncertainty.root.shape[1])])[places]
    invalid = np.append(uncertainty.unidentified, False)[places].any(axis=1)
    changes = _changes(design_at, gate, grid, _ZOOMS)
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


def step_notes(estimate: Estimate) -> list[str]:
    """Where the lead changes along each variable in which the gate is a step."""
    known = estimate.source is not None or estimate.known_covariates is not None
    if (
        not known
        or estimate.uncertainty(quiet=True).gentle_gate is None
        or estimate.density.parameters.divided
    ):
        return []
    covariates, notes = estimate.covariates(), []
    for name in (
        stepped_variables(estimate) if set(covariates) == set(estimate.recipes.covariates) else ()
    ):
        table, own = boundaries(estimate, name, {}, None, 0.05), covariates[name]
        decimals = max(3 - int(np.floor(np.log10(own.spread))), 0)
        changes = [
            f"from {left} to {right} at {at:.{decimals}f} "
            f"({low:.{decimals}f} to {high:.{decimals}f})"
            for left, right, at, low, high in table.itertuples(index=False)
        ]
        held = ", with the other covariates at typical values" * (
            len(estimate.recipes.gate.variables) > 1
        )
        notes += [
            f"Along {name}, the likeliest component changes {', '.join(changes)}{held}. In "
            "brackets are 95% intervals for each boundary."
        ] * bool(changes)
    return notes
