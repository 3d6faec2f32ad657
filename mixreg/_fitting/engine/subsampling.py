"""A weighted subsample whose log-likelihood stands in for that of all rows.

Rows that carry more than their share of information are more likely to be drawn: heavy weights,
large groups, rare levels and outlying covariates. Each then counts by the inverse of that chance.
"""

from dataclasses import replace

import numpy as np

from ..._membership.chain.steps import in_time_order
from ..._model.conditioning import Bases
from ..._model.sample import SERIES, Sample

_ORDINARY_LEVERAGE = 4.0  # times the mean leverage; up to here rows have equal chances
_ROWS_PER_UNIT = 500  # enough to tell a group's component, so larger groups are thinned
_FEWEST_UNITS = 200  # however large the groups, the gate needs this many
_STRETCH = 80  # rows of a series that stay together, so that few of its moves are cut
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


def subsample_of_stretches(
    sample: Sample, bases: Bases, size: float, certain: np.ndarray, rng: np.random.Generator
) -> Sample:
    """The same for the rows of a chain. Each stretch of time that is drawn is a series."""
    order, gaps = in_time_order(sample)
    places = np.arange(len(order))
    nth = places - np.maximum.accumulate(np.where(gaps == 0, places, 0))
    stretches = np.empty(len(order), dtype=int)
    stretches[order] = np.cumsum(nth % _STRETCH == 0) - 1
    units = sample.in_units(stretches)
    units = replace(units, weights=None, group_weights=sample.counts[units.leaders])
    drawn = informative_subsample(units, bases, size, stretches[certain], rng)
    columns = {**drawn.columns, SERIES: drawn.unit_of_row}
    return replace(drawn.in_units(None), weights=drawn.row_weights, columns=columns)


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
