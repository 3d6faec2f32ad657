"""A weighted subsample whose log-likelihood stands in for that of all rows.

Rows that carry more than their share of information are more likely to be drawn: heavy weights,
large groups, rare levels and outlying covariates. Each then counts by the inverse of that chance.
"""

from dataclasses import replace

import numpy as np

from ..._model.conditioning import Bases
from ..._model.sample import Sample

_ORDINARY_LEVERAGE = 4.0  # times the mean leverage; up to here rows have equal chances
_ROWS_PER_UNIT = 500  # enough to tell a group's component, so larger groups are thinned
_FEWEST_UNITS = 200  # however large the groups, the gate needs this many
_BLOCK_CELLS = 200_000  # leverages are computed in blocks that stay in the cache


def _excess_leverage(sample: Sample, bases: Bases) -> np.ndarray:
    """Each row's largest leverage in any design, over that of an ordinary row."""
    designs = [(sample.x, bases.mean, 0.0), (sample.v, bases.variance, bases.variance_centre)]
    if sample.z is not sample.x:
        designs.append((sample.z, bases.gate, 0.0))
    excess = np.zeros(len(sample))
    for design, basis, centre in designs:
        if not (columns := design.shape[1]):
            continue
        inverse = np.linalg.inv(basis).T / np.sqrt(_ORDINARY_LEVERAGE * columns)
        step = _BLOCK_CELLS // columns
        for first in range(0, len(design), step):
            rows = slice(first, first + step)
            orthonormal = inverse @ (design[rows] - centre).T
            np.maximum(
                excess[rows], np.einsum("cn,cn->n", orthonormal, orthonormal), out=excess[rows]
            )
    return excess


def informative_subsample(
    sample: Sample, bases: Bases, size: float, certain: np.ndarray, rng: np.random.Generator
) -> Sample:
    """About `size` rows and the units `certain`. Each counts for the rows it stands for."""
    importance = np.maximum(_excess_leverage(sample, bases), 1.0)
    if sample.weights is not None:
        relative = sample.weights / sample.weights.mean()
        importance = np.maximum(importance * relative, np.minimum(importance, 1.0))
    if not sample.rows_are_units:
        return _of_units(sample, importance, size, certain, rng)
    chances = np.minimum(importance * (size / len(sample)), 1.0, out=importance)
    chances[certain] = 1.0
    drawn = np.flatnonzero(rng.random(len(sample)) < chances)
    weights = sample.counts[drawn] / chances[drawn]
    return replace(sample.take(drawn), weights=weights)


def with_mean_weight_one(drawn: Sample) -> Sample:
    """So that the subsample claims no more evidence than it holds."""
    return drawn.with_unit_counts(drawn.unit_counts / drawn.unit_counts.mean())


def _of_units(
    sample: Sample,
    importance: np.ndarray,
    size: float,
    certain: np.ndarray,
    rng: np.random.Generator,
) -> Sample:
    """Groups are drawn first, then rows within the large ones."""
    owners = sample.unit_of_row
    count = sample.unit_count
    sizes = np.bincount(owners)
    totals = np.bincount(owners, importance)
    row_chances = np.minimum(importance * (_ROWS_PER_UNIT / sizes)[owners], 1.0)
    share = max(size / np.bincount(owners, row_chances).sum(), _FEWEST_UNITS / count)
    weighty = np.maximum(totals / totals.mean(), 1.0)
    np.maximum.at(weighty, owners, importance)
    weighty *= np.maximum(sample.unit_counts / sample.unit_counts.mean(), 1.0)
    chances = np.minimum(share * weighty, 1.0)
    chances[certain] = 1.0
    kept = (rng.random(count) < chances)[owners] & (rng.random(len(sample)) < row_chances)
    copies = (sample.unit_counts / chances)[np.unique(owners[kept])]
    drawn = replace(
        sample.take(np.flatnonzero(kept)), weights=sample.counts[kept] / row_chances[kept]
    )
    return drawn.with_unit_counts(copies)
