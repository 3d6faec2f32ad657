"""A search within the rare levels of factors.

A level's own coefficients can give its rows to the components in the wrong order, and each level
has that choice apart from the others. Random starts are unlikely to get them all right at once, so
many levels are redrawn together, and each keeps the draw that suited its own rows best.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._likelihood.climbing import SEED
from ..engine.engine import Engine
from ..engine.rows import TiledRows

_RARE_SHARE = 0.2  # of the rows; ordinary starts see the larger levels
_MOST_VALUES = 30  # of a column that codes levels
_OWN_SHARE = 0.999  # of a direction's sum of squares, for it to belong to one level
_EM_STEPS = 5
_LEAST_GAIN = 0.05  # in the llf of a level's rows


@dataclass(frozen=True)
class Level:
    """Rows, with orthonormal directions of the coefficients that concern no other row."""

    rows: np.ndarray
    mean_directions: np.ndarray
    gate_directions: np.ndarray


def _coded_subsets(design: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of the rows that share a value of a coded column, or that no dummy of a run marks."""
    marked = np.zeros(len(design), dtype=bool)
    for column in design.T:
        used = column != 0
        if (used & marked).any():
            yield ~marked
            marked = np.zeros(len(design), dtype=bool)
        marked |= used
        yield used
        if len(np.unique(column[: 4 * _MOST_VALUES])) <= _MOST_VALUES:
            values = np.unique(column)
            if len(values) <= _MOST_VALUES:
                yield from (column == value for value in values)
    yield ~marked


class _Directions:
    """Finds the directions in which a design is zero outside some rows."""

    def __init__(self, design: np.ndarray, weights: np.ndarray) -> None:
        weighted = design * np.sqrt(weights)[:, None]
        sizes, axes = np.linalg.eigh(weighted.T @ weighted)
        seen = sizes > 1e-12 * sizes.max(initial=0)
        self._whiten = axes[:, seen] / np.sqrt(sizes[seen])
        self._orthonormal = weighted @ self._whiten

    def within(self, rows: np.ndarray) -> np.ndarray:
        """(columns, directions), orthonormal."""
        _, sizes, axes = np.linalg.svd(self._orthonormal[rows], full_matrices=False)
        return np.linalg.qr(self._whiten @ axes[sizes**2 > _OWN_SHARE].T)[0]


def rare_levels(data: TiledRows) -> list[list[Level]]:
    """The levels with mean coefficients of their own, in sets whose members share no row."""
    x = data.sample.x
    masks = {
        np.packbits(mask).tobytes(): mask
        for mask in _coded_subsets(x)
        if 0 < np.count_nonzero(mask) <= _RARE_SHARE * len(x)
    }
    if not masks:
        return []
    flat = data.flat
    sets = list[tuple[np.ndarray, list[Level]]]()
    mean = _Directions(
        flat.x * (np.arange(x.shape[1]) < data.specification.unshared), flat.row_weights
    )
    gate = _Directions(flat.z[flat.unit_of_row], flat.row_weights)
    for mask in masks.values():
        rows = data.lane_of_row[mask]
        if not (directions := mean.within(rows)).size:
            continue
        if all((taken & mask).any() for taken, _ in sets):
            sets.append((np.zeros(len(x), dtype=bool), []))
        taken, levels = next(each for each in sets if not (each[0] & mask).any())
        taken |= mask
        levels.append(Level(rows, directions, gate.within(rows)))
    return [levels for _, levels in sets]


def redrawn(
    engine: Engine,
    theta: np.ndarray,
    floors: np.ndarray,
    levels: list[Level],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Theta with better coefficients for some of the levels, or None if none was found."""
    flat = engine.data.flat
    layout = engine.layout
    draws = np.repeat(theta[None], count, axis=0)

    def means(thetas: np.ndarray) -> np.ndarray:
        return thetas[..., layout.means].reshape(*thetas.shape[:-1], layout.p, layout.d)

    def gates(thetas: np.ndarray) -> np.ndarray:
        return thetas[..., layout.of_gate_design]

    for level in levels:  # each component passes through rows of the level, and has no gate there
        directions = level.mean_directions
        anchors = rng.choice(level.rows, (count, layout.k, directions.shape[1]))
        x = flat.x[anchors]
        residuals = flat.y[anchors] - x @ means(theta).swapaxes(-1, -2)
        shifts = np.linalg.pinv(x @ directions, 1e-3) @ residuals
        means(draws)[...] += shifts.swapaxes(-1, -2) @ directions.T
        gates(draws)[...] -= gates(theta) @ level.gate_directions @ level.gate_directions.T

    batch = engine.new_batch(draws, floors)
    spreads = slice(layout.means.stop, layout.gate.start)
    for _ in range(_EM_STEPS):
        engine.climb(batch, np.arange(count), SEED, 1)
        batch.theta[..., spreads] = theta[:, spreads]  # or wrong levels would widen the components
    candidates = [theta, *batch.theta]
    loglikes = np.array([engine.lane_loglikes(each) for each in candidates]) * flat.unit_weights
    better = theta.copy()
    for level in levels:
        of_level = np.nan_to_num(
            loglikes[:, np.unique(flat.unit_of_row[level.rows])].sum(1), nan=-np.inf
        )
        if of_level.max() > of_level[0] + _LEAST_GAIN * flat.row_weights[level.rows].mean():
            change = candidates[of_level.argmax()] - theta
            means(better)[...] += means(change) @ level.mean_directions @ level.mean_directions.T
            gates(better)[...] += gates(change) @ level.gate_directions @ level.gate_directions.T
    return None if np.array_equal(better, theta) else better
