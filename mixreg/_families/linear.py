"""The fast path of a law that depends on a linear predictor and at most one dispersion.

Such a law has one kernel, `terms(work, k, length, level)`. For `length` tiles of row features it
reads PREDICTOR and its own columns, from COLUMNS on, and writes LOG_DENSITY. Unless the level is
LLF it also writes the derivatives. The kernels here do the rest by the chain rule.
"""

from collections.abc import Mapping

import numpy as np

from .._kernels.algebra import add_gram
from .._kernels.compiling import Kernel, call, helper, inlined
from .._kernels.lanes import Lanes, exp, if_less, load, repeat, store, total
from .._likelihood import given
from .._likelihood.buffers import BLOCK, LLF, MOMENTS, PRODUCTS, SCORES, FamilySizes, Workspace
from .._model.conditioning import Conditioning
from .._model.sample import Sample
from .law import Predictors
from .scalar import ScalarLaw

# Row features. The dispersion is the entry of theta after the mean's, where the family has one.
(
    PREDICTOR,
    LOG_DENSITY,
    SCORE,  # the first derivative in the predictor
    CURVATURE,  # minus the second
    METRIC,  # a positive stand-in for that, such as its expectation
    DISPERSION_SCORE,
    DISPERSION_CURVATURE,
    DISPERSION_METRIC,
    CROSS_CURVATURE,  # minus the mixed second derivative
    _WEIGHT,
    COLUMNS,
) = range(11)
_MOST_COLUMNS = 4
_DESIGN = COLUMNS + _MOST_COLUMNS  # x, and then the weight of its products

LARGEST_EXPONENT = 150.0  # its exponential, and the square of that, stay finite


@inlined
def capped_exp(x: Lanes) -> Lanes:
    return exp(if_less(LARGEST_EXPONENT, x, LARGEST_EXPONENT, x))


@helper
def _evaluate(work: Workspace, k: int, first: int, length: int, level: int) -> None:
    """Fill the row features of component k for `length` slices."""
    rows = work.table.rows
    row = work.row_features
    d = work.shape.d
    offset = d + 1 + work.shape.r
    for at in range(length):
        shift = repeat(0.0)
        for c in range(d):
            shift += work.theta[k, c] * load(rows, first + at, c)
        store(row, PREDICTOR, at, load(rows, first + at, offset) + work.table.spread * shift)
        for c in range(rows.shape[1] - offset - 2):
            store(row, COLUMNS + c, at, load(rows, first + at, offset + 1 + c))
    call(work.kernels.terms, work, k, length, level)


@Kernel
def log_density(work: Workspace, start: int, stop: int) -> None:
    rows = work.table.rows
    first_slice = work.table.first_slice
    shares = work.shares
    for k in range(work.shape.k):
        for t in range(start, stop):
            store(shares, k, t - start, repeat(0.0))
        t = start
        for first in range(first_slice[start], first_slice[stop], BLOCK):
            length = min(BLOCK, first_slice[stop] - first)
            _evaluate(work, k, first, length, LLF)
            for at in range(length):
                t += first + at == first_slice[t + 1]
                repeats = load(rows, first + at, rows.shape[1] - 1)
                term = if_less(
                    0.0, repeats, repeats * load(work.row_features, LOG_DENSITY, at), 0.0
                )
                store(shares, k, t - start, load(shares, k, t - start) + term)


@helper
def _add_products(
    work: Workspace, out: np.ndarray, length: int, of_mean: int, of_dispersion: int
) -> None:
    """Add to the lower triangle of `out` the sums that two row features weigh."""
    row = work.row_features
    d = work.shape.d
    spread = work.table.spread
    corner = repeat(0.0)
    for at in range(length):
        weight = load(row, _WEIGHT, at)
        store(row, _DESIGN + d, at, weight * load(row, of_mean, at) * (spread * spread))
        corner += weight * load(row, of_dispersion, at)
    add_gram(out, row[_DESIGN:], work.in_order, d, length, d)
    out[d, d] += total(corner)


@Kernel
def accumulate(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    rows = work.table.rows
    first_slice = work.table.first_slice
    scores = work.scores
    row = work.row_features
    d = work.shape.d
    experts = work.shape.experts
    spread = work.table.spread
    sums = work.sums
    count = repeat(0.0)
    t = start
    for first in range(first_slice[start], first_slice[stop], BLOCK):
        length = min(BLOCK, first_slice[stop] - first)
        _evaluate(work, k, first, length, level)
        for at in range(length):
            t += first + at == first_slice[t + 1]
            unit = t - start
            repeats = load(rows, first + at, rows.shape[1] - 1)
            store(row, _WEIGHT, at, load(scores, experts, unit) * repeats)
            count += load(row, _WEIGHT, at)
            score = repeats * spread * load(row, SCORE, at)
            for c in range(d):
                store(row, _DESIGN + c, at, load(rows, first + at, c))
                if level & SCORES:
                    store(
                        scores, c, unit, load(scores, c, unit) + score * load(rows, first + at, c)
                    )
            if level & SCORES and experts > d:
                store(
                    scores,
                    d,
                    unit,
                    load(scores, d, unit) + repeats * load(row, DISPERSION_SCORE, at),
                )
        if level & MOMENTS:
            _add_products(work, sums.moments[k], length, METRIC, DISPERSION_METRIC)
        if level & PRODUCTS:
            out = sums.curvature[k]
            _add_products(work, out, length, CURVATURE, DISPERSION_CURVATURE)
            for c in range(d if experts > d else 0):
                mixed = repeat(0.0)
                for at in range(length):
                    weight = load(row, _WEIGHT, at) * load(row, CROSS_CURVATURE, at)
                    mixed += weight * load(row, _DESIGN + c, at)
                out[d, c] += spread * total(mixed)
    return total(count)


class LinearFamily(ScalarLaw):
    """A law with a fast path. A subclass gives `terms`, and its `response_columns`."""

    has_linked_mean = True
    terms: Kernel

    def exact_kernels(self) -> Mapping[str, Kernel]:
        if self.specification.r:
            return {}
        kernels = {"log_density": log_density, "accumulate": accumulate, "terms": self.terms}
        return given.KERNELS | kernels

    def sizes(self) -> FamilySizes:
        side = self.specification.d + 1
        return FamilySizes(0, _DESIGN + side, side, side)

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        """The columns that `terms` reads. Rows of zeros must give it finite values."""
        return [sample.y[:, 0]]

    def row_columns(self, sample: Sample, conditioning: Conditioning) -> list[np.ndarray]:
        return [
            (sample.x @ conditioning.pilot + sample.offset)[:, 0],
            *self.response_columns(sample),
        ]

    def means(self, predictors: Predictors) -> np.ndarray:
        return self.link.mean(predictors["mean"])
