"""From the derivatives of each row's log density in its linear predictors to those in theta."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._model.sample import Sample
from .buffers import LLF, PRODUCTS

STEP = 5e-4  # of a predictor's unit: balances rounding and truncation in second differences
UNLIKELY = -1e100  # stands for the logarithm of zero; sums and squares of it stay finite
LEAST_METRIC = 0.05  # of a row's squared score, where the log density is all but straight

Pairs = dict[tuple[int, int], np.ndarray]  # by (i, j) with j <= i; an absent pair is zero


class RowTerms(NamedTuple):
    """Arrays (k, rows), by linear predictor. The metric is a positive stand-in for `curvature`."""

    logs: np.ndarray
    scores: Sequence[np.ndarray] = ()
    metric: Pairs | None = None
    curvature: Pairs | None = None  # minus the second derivatives


class LinearTerm(NamedTuple):
    """A predictor moves with these entries of theta at the rates `design`."""

    predictor: int
    entries: np.ndarray
    design: np.ndarray  # (entries, rows), or (k, entries, rows) where components differ


class UnitTerms(NamedTuple):
    """What a law gives the pass, for one copy of each unit."""

    logs: np.ndarray  # (k, units)
    scores: np.ndarray | None = None  # (k, experts, units)
    # Of the units' weights (k, units): the metric and the information, (2, k, experts, experts).
    curvatures: Callable[[np.ndarray], np.ndarray] | None = None


# Of theta: each free linear predictor's values, and how they move with theta.
Linearised = Callable[[np.ndarray], tuple[list[np.ndarray], list[LinearTerm]]]
Evaluator = Callable[[np.ndarray, int], UnitTerms]  # of theta and the level of a pass


def by_differences(
    log_density: Callable[[list[np.ndarray], int], np.ndarray],
    predictors: Sequence[np.ndarray],
    units: Sequence[np.ndarray | float],
    level: int,
) -> RowTerms:
    """Central differences, with all their points in one call of `log_density`.

    That takes the predictors with so many points stacked along the components' axis. A predictor's
    unit is the stretch over which the density changes markedly.
    """
    count = len(predictors)
    k = len(predictors[0])
    pairs = list(combinations(range(count), 2)) if level & PRODUCTS else []
    moves = np.eye(count)[: count * (level != LLF)]
    moves = np.vstack([moves, *(moves[i] + moves[j] for i, j in pairs)])
    moves = np.vstack([np.zeros(count), moves, -moves])
    steps = [STEP * unit for unit in units]
    moved = [
        predictor + step * move[:, None, None]
        for predictor, step, move in zip(predictors, steps, moves.T, strict=True)
    ]
    values = log_density([values.reshape(len(moves) * k, -1) for values in moved], len(moves))
    values = values.reshape(len(moves), k, -1)
    logs = np.fmax(values[0], UNLIKELY)
    if level == LLF:
        return RowTerms(logs)
    if not values.min() > UNLIKELY:  # a row that is impossible somewhere gets no derivatives
        values = np.where(values.min(axis=0) > UNLIKELY, values, 0.0)
    above, below = np.split(values[1:], 2)
    bends = 2 * values[0] - above - below
    slopes = (above[:count] - below[:count]) / (2 * STEP)
    least = LEAST_METRIC * np.minimum(slopes * slopes, 1.0) * STEP**2
    metric = {(i, i): np.maximum(np.abs(bends[i]), least[i]) / steps[i] ** 2 for i in range(count)}
    curvature = {(i, i): bends[i] / steps[i] ** 2 for i in range(count)}
    for (i, j), bend in zip(pairs, bends[count:], strict=True):
        curvature[j, i] = (bend - bends[i] - bends[j]) / (2 * steps[i] * steps[j])
    scores = [slope / unit for slope, unit in zip(slopes, units, strict=True)]
    return RowTerms(logs, scores, metric, curvature if level & PRODUCTS else None)


def with_outer_products(terms: RowTerms) -> RowTerms:
    """The scores' products have the curvature's expectation, and need no second derivative."""
    scores = terms.scores
    products = {(i, j): scores[i] * scores[j] for i in range(len(scores)) for j in range(i + 1)}
    return RowTerms(
        terms.logs, scores, {(i, i): score**2 for i, score in enumerate(scores)}, products
    )


class UnitSums:
    """Sums over the rows of each unit, for a sample in which those follow each other."""

    def __init__(self, sample: Sample) -> None:
        self._single = sample.rows_are_units
        self._owners = sample.unit_of_row
        self._repeats = None if self._single else sample.weights
        self._firsts = np.flatnonzero(np.diff(self._owners, prepend=-1))

    def _repeated(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self._repeats is None else by_row * self._repeats

    def total(self, by_row: np.ndarray) -> np.ndarray:
        """Along the last axis."""
        if self._single:
            return by_row
        return np.add.reduceat(self._repeated(by_row), self._firsts, axis=-1)

    def spread(self, by_unit: np.ndarray) -> np.ndarray:
        """The value of each row's unit."""
        return by_unit if self._single else by_unit[..., self._owners]

    def row_weights(self, by_unit: np.ndarray) -> np.ndarray:
        """The weights under which a sum over rows is that of `total` under these."""
        return self._repeated(self.spread(by_unit))


def _summed(
    pairs: Pairs, terms: Sequence[LinearTerm], weights: np.ndarray, size: int
) -> np.ndarray:
    matrix = np.zeros((len(weights), size, size))
    for i, first in enumerate(terms):
        for second in terms[: i + 1]:
            key = max(first.predictor, second.predictor), min(first.predictor, second.predictor)
            if key in pairs:
                weighted = first.design * (weights * pairs[key])[:, None]
                block = weighted @ second.design.swapaxes(-1, -2)
                matrix[:, first.entries[:, None], second.entries] += block
                if first is not second:
                    matrix[:, second.entries, first.entries[:, None]] += block
    return matrix


def with_exponentials(terms: UnitTerms, entries: np.ndarray) -> UnitTerms:
    """Adds the curvature of entries of theta that reach the predictors as their exponentials."""
    scores = terms.scores
    plain = terms.curvatures
    if scores is None or plain is None or not len(entries):
        return terms

    def curvatures(weights: np.ndarray) -> np.ndarray:
        found = plain(weights)
        found[1][:, entries, entries] -= np.einsum("keu,ku->ke", scores[:, entries], weights)
        return found

    return terms._replace(curvatures=curvatures)


def chained(rows: RowTerms, terms: Sequence[LinearTerm], units: UnitSums, size: int) -> UnitTerms:
    """By the chain rule, for `size` entries of theta."""
    logs = units.total(rows.logs)
    if rows.metric is None:
        return UnitTerms(logs)
    scores = np.zeros((len(logs), size, logs.shape[1]))
    for term in terms:
        scores[:, term.entries] += units.total(term.design * rows.scores[term.predictor][:, None])

    def curvatures(weights: np.ndarray) -> np.ndarray:
        weights = units.row_weights(weights)
        return np.array([_summed(pairs or {}, terms, weights, size) for pairs in rows[2:]])  # type: ignore[arg-type]

    return UnitTerms(logs, scores, curvatures)
