"""Sandwich errors, from the scatter of the scores of units or of clusters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._fitting.engine.engine import Engine
from ..._fitting.engine.units import Units
from ..._kernels.lanes import LANES
from ..._model.sample import Sample
from ...exceptions import DataError
from .leverage import Leverages

ONE_CLUSTER = "cov_kwds['groups'] has one cluster; the sandwich needs many."
_FEWEST_CLUSTERS = 1.5  # in effect; a component's scores sum to zero, so one cluster tells nothing
_NOTHING = 1e-8  # of the model-based variance: so little is only rounding
_HELD = 0.02  # the penalty's share of a curvature; at a separated level it is about a tenth
_MOST_LEVERAGE = 0.5  # that of two clusters, which leave one degree of freedom


class Scatter(NamedTuple):
    meat: np.ndarray
    clusters: int | None  # or groups; None where the units are rows
    alone: np.ndarray  # the free parameters of components with nearly all their rows in one


def _scores(engine: Engine, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of lanes, with their scores in the free parameters."""
    from scipy import sparse

    free = engine.layout.free.ravel()
    first = 0
    entries = np.flatnonzero(free >= 0)
    gather = sparse.csr_array(
        (np.ones(len(entries)), (entries, free[entries])), shape=(len(free), engine.layout.dim)
    )
    for block in engine.by_unit(theta, scores=True):
        yield slice(first, first + len(block)), block[:, 1 + engine.layout.k :] @ gather
        first += len(block)


def _of_units(engine: Engine, theta: np.ndarray, sample: Sample, lanes: np.ndarray) -> np.ndarray:
    counts = sample.unit_counts
    meat = np.zeros((engine.layout.dim, engine.layout.dim))
    weights = np.bincount(
        lanes, counts * counts / sample.unit_copies, len(engine.data.table.units) * LANES
    )
    for some, scores in _scores(engine, theta):
        meat += scores.T @ (scores * weights[some, None])
    return meat


def _totals(engine: Engine, units: Units, theta: np.ndarray) -> Any:
    """By cluster, the scores and each component's rows. Without clusters, sums over the units."""
    from scipy import sparse

    data = engine.data
    lanes_in_all = len(engine.data.table.units) * LANES
    sample, lanes, clusters, labels = units
    counts = sample.unit_counts
    claims = np.zeros((engine.layout.k, 0))
    if clusters is not None or not data.sample.rows_are_units:
        rows = counts if data.sample.rows_are_units else data.lane_totals(0, lanes_in_all)[1][lanes]
        claims = engine.posteriors(theta)[lanes].T * rows
    if clusters is None:
        return (
            _of_units(engine, theta, sample, lanes),
            claims.shape[1],
            claims.sum(axis=1),
            (claims**2).sum(axis=1),
        )
    owners: Any = slice(None)
    if data.steps is not None:  # a step that was not seen has a score too
        lanes, owners = np.arange(lanes_in_all), data.steps.owner
    members = sparse.csr_array(
        (counts[owners], (lanes, clusters[owners])), shape=(lanes_in_all, clusters.max() + 1)
    )
    sums = np.zeros((clusters.max() + 1, engine.layout.dim))
    for block, scores in _scores(engine, theta):
        some = members[block]
        present = np.unique(some.indices)
        sums[present] += some[:, present].T @ scores
    return pd.DataFrame(
        np.column_stack([sums, *(np.bincount(clusters, of_component) for of_component in claims)]),
        labels,
    )


def scatter_of(engine: Engine, theta: np.ndarray, clusters: Any, sample: Sample) -> Scatter:
    """`clusters` is None, or what the training made of the user's."""
    layout = engine.layout
    parts = engine.reduce_units(_totals, sample, clusters, theta)
    if clusters is None:
        meat, count, rows, squares = (np.sum(pieces, axis=0) for pieces in zip(*parts, strict=True))
    else:
        table = pd.concat(parts).groupby(level=0, sort=False, observed=True).sum().to_numpy()
        sums, claims = np.hsplit(table, [layout.dim])
        count = len(table)
        if count < 2:
            raise DataError(ONE_CLUSTER)
        meat = sums.T @ sums * count / (count - 1)
        rows = claims.sum(axis=0)
        squares = (claims**2).sum(axis=0)
    alone = (rows**2 < _FEWEST_CLUSTERS * squares) & (layout.k > 1)
    return Scatter(meat, int(count) or None, layout.owned_by(alone, layout.experts))


def _floored(meat: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """With no less than the model's variance in any direction that these columns span."""
    sizes, axes = np.linalg.eigh(basis.T @ meat @ basis)
    axes = basis @ axes
    return meat + (axes * np.maximum(1 - sizes, 0.0)) @ axes.T


def sandwich_factor(
    scatter: Scatter,
    steps: np.ndarray,
    penalty: np.ndarray,
    leverages: Leverages,
    *,
    corrected: bool,
) -> tuple[np.ndarray, np.ndarray | None]:
    """What the model-based root is multiplied by. If `corrected`, the leverage of each column too.

    `steps` is that root in the engine's units, and `penalty` the penalty's curvature. Where that
    holds a parameter, its scores are all but zero, and so say no more than a rare level's do.
    """
    sizes, axes = np.linalg.eigh(steps.T @ scatter.meat @ steps)
    if scatter.clusters is not None:
        sizes[: max(len(sizes) - scatter.clusters + 1, 0)] = 0.0  # the scores sum to zero
    meat = (axes * sizes) @ axes.T
    turn = np.eye(len(sizes))
    shares = None
    if corrected:
        shares, turn = leverages.principal()
        shares = np.clip(shares, 0.0, _MOST_LEVERAGE)
        inflation = (turn / np.sqrt(1 - shares)) @ turn.T
        meat = inflation @ meat @ inflation
    held, axes = np.linalg.eigh(steps.T @ penalty @ steps)
    meat = _floored(_floored(meat, axes[:, held > _HELD]), leverages.rare_basis())
    sizes, axes = np.linalg.eigh(meat)
    return (axes * np.sqrt(np.where(sizes > _NOTHING, sizes, 0.0))) @ axes.T @ turn, shares
