"""The arrays that kernels read and write. Kernels allocate nothing."""

from typing import NamedTuple

import numpy as np

from .lanes import NARROW, tiles
from .layout import Shape

BLOCK = 8  # tiles handled together, so that their features stay in the cache

# How much a pass computes. Each level includes those before it, but for GRADIENT, which leaves
# out the moments and the gate's products to stay linear in the number of parameters.
LLF, GRADIENT, MOMENTS, HESSIAN = range(4)
FILLED = (1, 4, 6, 9)  # how many fields of Sums each level fills

# Columns of Sums.counts. The last is the second derivative in log df.
ROWS, SUPPORT, DF_CURVATURE = range(3)


class Table(NamedTuple):
    """Conditioned data in tiles of LANES units. A unit is a row, or a group of rows."""

    units: np.ndarray  # (tiles, gate columns + weight + distinct rows, LANES)
    rows: np.ndarray  # (slices, mean columns + responses + variance columns + weight, LANES)
    first_slice: np.ndarray  # tile t owns slices first_slice[t] up to first_slice[t + 1]


class Sums(NamedTuple):
    """What a pass adds up over rows. Square matrices hold their lower triangle."""

    totals: np.ndarray  # (1, 2): llf, and the sum of the gate's log normalisers
    counts: np.ndarray  # (k, 3)
    gate: np.ndarray  # (k, 2q): z summed with posterior weights, then with the gate's
    gradient: np.ndarray  # (k, width), the experts' part
    moments: np.ndarray  # (k, d + p, d + p): products of (x, residuals)
    gate_products: np.ndarray  # (kq, kq): products of the weights times z
    own_products: np.ndarray  # (k, experts, experts): products of one component's scores
    extra_products: np.ndarray  # likewise, for the terms that df and variance slopes add
    cross_products: np.ndarray  # (k width, k width): products of posterior-weighted scores


class Scratch(NamedTuple):
    """Working space of a pass; `features` and its kin are (feature, tile, LANES)."""

    constants: np.ndarray  # per component: 1 / scales, log normaliser, df, two derivatives
    shares: np.ndarray  # posteriors, then the gate's weights
    row: np.ndarray  # x, residuals, weight, standardised residuals, precision times residuals
    pulls: np.ndarray  # the parts of a row's score that its residuals drive
    own: np.ndarray  # one component's scores
    features: np.ndarray  # weighted scores of all components, or weighted gate columns
    slots: np.ndarray  # (2, features): 0, 1, 2, ..., and the features in use


class Solver(NamedTuple):
    """Working space of a step."""

    trial: np.ndarray  # theta to evaluate next
    vectors: np.ndarray  # (3, dim): gradient, 1 where a bound holds the parameter, step
    information: np.ndarray  # minus the Hessian, over the free parameters
    metric: np.ndarray  # the information had the components been observed
    system: np.ndarray
    pooled: np.ndarray  # (k + 1, p, p): residual products per component, and their sum


def new_sums(shape: Shape) -> Sums:
    k, basis, experts = shape.k, shape.d + shape.p, shape.at_gate
    return Sums(
        np.zeros((1, 2)),
        np.zeros((k, 3)),
        np.zeros((k, 2 * shape.q)),
        np.zeros((k, shape.width)),
        np.zeros((k, basis, basis)),
        np.zeros((k * shape.q, k * shape.q)),
        np.zeros((k, experts, experts)),
        np.zeros((k, experts + shape.r, experts + shape.r)),
        np.zeros((k * shape.width, k * shape.width)),
    )


def new_scratch(shape: Shape) -> Scratch:
    length = BLOCK + 1  # an odd stride keeps features out of each other's cache sets
    most = shape.k * shape.width + shape.d + shape.p + shape.r
    return Scratch(
        np.zeros((shape.k, shape.p + 4)),
        tiles(2 * shape.k, length),
        tiles(shape.d + 3 * shape.p + 1, length),
        tiles(shape.at_gate + shape.r + 1, length),
        tiles(shape.at_gate + 1, length),
        tiles(shape.k * shape.width + 1, length),
        np.array([np.arange(most), np.arange(most)]),
    )


def new_solver(shape: Shape, dim: int) -> Solver:
    size = max(dim, shape.d)
    return Solver(
        np.zeros((shape.k, shape.width)),
        np.zeros((3, dim)),
        np.zeros((dim, dim)),
        np.zeros((dim, dim)),
        np.zeros((size, size + shape.p + 2 * NARROW)),
        np.zeros((shape.k + 1, shape.p, shape.p)),
    )
