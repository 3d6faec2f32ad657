"""How few units each direction of the parameters rests on, which a sandwich cannot see for itself.

A direction's leverage is about one over the number of rows, groups or clusters that inform it.
Their residuals understate its variance by that share, and wholly so where there is only one.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._fitting.engine.engine import Engine
from ..._fitting.engine.units import Units
from ..._membership.chain.steps import in_time_order
from ..._model.sample import Sample

_RARE = 0.1  # the leverage from which residuals are too few to measure a variance,
_RARER = 4.0  # if it is also so many times the least in its design, as a rare level's is
_ALONE = 0.6  # over that of two equal units: one unit's scores are zero, and tell nothing


class Leverages(NamedTuple):
    """Directions are unit vectors, in coordinates that whiten the model-based covariance."""

    directions: np.ndarray  # (coordinates, count)
    values: np.ndarray
    rare: np.ndarray  # whether residuals cannot measure the variance in each direction

    def rare_basis(self) -> np.ndarray:
        """An orthonormal basis of the rare directions."""
        axes, sizes, _ = np.linalg.svd(self.directions[:, self.rare], full_matrices=False)
        return axes[:, sizes > 1e-3]

    def principal(self) -> tuple[np.ndarray, np.ndarray]:
        """Leverages with their orthonormal axes. Directions that overlap share their average."""
        axes, _, mixing = np.linalg.svd(self.directions, full_matrices=False)
        values, turned = np.linalg.eigh((mixing * self.values) @ mixing.T)
        return values, axes @ turned


def _designs(
    engine: Engine, theta: np.ndarray, units: Units
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Conditioned designs with their rows' weights: each component's mean, then each gate.

    A constant comes last, with each of those weights.
    """
    sample = units.sample
    bases = engine.data.conditioning.bases
    x = sample.x @ np.linalg.inv(bases.mean)
    posteriors = engine.with_fixed(engine.posteriors(theta))
    claims = sample.by_row(posteriors[units.lanes]).T * sample.row_weights
    of_gate = np.zeros(len(sample))
    of_gate[sample.leaders] = sample.unit_counts
    if engine.data.steps is not None:  # a chain's gate sees the first rows
        order, gaps = in_time_order(sample)
        of_gate[order[gaps > 0]] = 0.0
    ones = np.ones((len(sample), 1))
    designs = [(x, weights) for weights in claims[: engine.layout.k]]
    stretches = engine.layout.gate_block.stretches(bases)
    for stretch, weights in zip(stretches, [of_gate, *claims], strict=False):
        designs.append((stretch.design(sample) @ np.linalg.inv(stretch.basis), weights))
    return designs + [(ones, weights) for _, weights in designs]


def _grams(engine: Engine, units: Units, theta: np.ndarray) -> list[np.ndarray]:
    designs = _designs(engine, theta, units)
    return [(design.T * weights) @ design for design, weights in designs]


def _summed_squares(design: np.ndarray, weights: np.ndarray, units: Units) -> np.ndarray:
    """The sum, over units or clusters, of the square of each one's Gram matrix."""
    from scipy import sparse

    sample = units.sample
    if sample.rows_are_units and units.clusters is None:
        squares = weights**2 / sample.unit_copies * (design**2).sum(axis=1)
        return (design.T * squares) @ design
    owners = sample.unit_of_row if units.clusters is None else sample.by_row(units.clusters)
    members = sparse.csr_array((weights, (owners, np.arange(len(sample)))))
    total = np.zeros((design.shape[1],) * 2)
    for column in design.T:
        products = members @ (design * column[:, None])
        total += products.T @ products
    return total


def _squares(
    engine: Engine, units: Units, theta: np.ndarray, whiteners: list[np.ndarray]
) -> list[np.ndarray]:
    return [
        _summed_squares(design @ whitener, weights, units)
        for (design, weights), whitener in zip(
            _designs(engine, theta, units), whiteners, strict=True
        )
    ]


def _spectra(
    engine: Engine, theta: np.ndarray, sample: Sample, clusters: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each of `_designs`: leverages, and the combinations of coefficients that have them."""
    by_part = engine.reduce_units(_grams, sample, clusters, theta)
    grams = [np.sum(parts, axis=0) for parts in zip(*by_part, strict=True)]
    roots = [
        np.linalg.cholesky(gram + 1e-10 * (gram.trace() + 1) * np.eye(len(gram))) for gram in grams
    ]
    whiteners = [np.linalg.inv(root).T for root in roots]
    squares = zip(*engine.reduce_units(_squares, sample, clusters, theta, whiteners), strict=True)
    spectra = [np.linalg.eigh(np.sum(parts, axis=0)) for parts in squares]
    return [(values, root @ axes) for (values, axes), root in zip(spectra, roots, strict=True)]


def leverages_of(
    engine: Engine, theta: np.ndarray, root: np.ndarray, sample: Sample, clusters: Any
) -> Leverages:
    """`root` is that of the model-based covariance of `params`."""
    layout = engine.layout
    bases = engine.data.conditioning.bases
    spectra = _spectra(engine, theta, sample, clusters)
    overall = [values[0] for values, _ in spectra[len(spectra) // 2 :]]
    root = np.vstack([root, np.zeros(root.shape[1])])  # for the entries that are fixed
    directions = []
    leverages = []
    rare = []

    def add(slopes: np.ndarray, values: np.ndarray, counted: Any = None) -> None:
        """`counted` replaces the values where they count for the correction."""
        directions.append(slopes)
        leverages.append(np.broadcast_to(values if counted is None else counted, len(values)))
        rare.append(values > min(max(_RARE, _RARER * values.min(initial=1.0)), _ALONE))

    for k in range(layout.k):
        values, combinations = spectra[k]
        for positions in layout.mean_positions[k]:
            add((bases.mean @ root[positions]).T @ combinations, values)
        others = layout.free[k, layout.means.stop : layout.gate.start]
        add(root[others].T, np.full(len(others), overall[k]))
    for number, stretch in enumerate(layout.gate_block.stretches(bases), layout.k):
        values, combinations = spectra[number]
        for positions in layout.gate_positions[1:, stretch.columns]:
            # Membership is drawn once for each unit, so a rare level there needs no t quantile.
            slopes = stretch.basis @ root[positions]
            add(slopes.T @ combinations, values, counted=overall[number])

    lengths = np.linalg.norm(vectors := np.hstack(directions), axis=0)
    moving = lengths > 0
    return Leverages(
        vectors[:, moving] / lengths[moving],
        np.concatenate(leverages)[moving],
        np.concatenate(rare)[moving],
    )
