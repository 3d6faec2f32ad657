"""Small dense algebra for the kernels. It calls no BLAS, so it starts no threads."""

import math

import numpy as np

from .compiling import helper, inlined
from .lanes import LANES, NARROW, Lanes, load, load_narrow, repeat, repeat_narrow, store, total

JITTER = 1e-11  # keeps a system solvable where some direction sees no rows

# Rows of a block of products with four columns. Only AVX-512 has the registers for sixteen sums.
_GRAM_ROWS = 4 if NARROW == 8 else 2


@inlined
def clear(matrix: np.ndarray) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@inlined
def add_free(matrix: np.ndarray, i: int, j: int, value: float) -> None:
    """Add to an entry, unless i or j is negative and so stands for a fixed parameter."""
    if i >= 0 and j >= 0:
        matrix[i, j] += value


@inlined
def symmetric(lower: np.ndarray, i: int, j: int) -> float:
    """An entry of a symmetric matrix of which only the lower triangle is filled."""
    return lower[max(i, j), min(i, j)]


@inlined
def column_sum(
    table: np.ndarray, column: int, start: int, stop: int, features: np.ndarray, weight: int
) -> float:
    """Of a column over the tiles start to stop, weighted by the feature `weight`."""
    summed = repeat(0.0)
    for t in range(start, stop):
        summed += load(table, t, column) * load(features, weight, t - start)
    return total(summed)


@inlined
def _add_row(out: np.ndarray, slots: np.ndarray, i: int, j: int, sums: Lanes) -> None:
    row = slots[i]
    if j <= i:
        out[row, slots[j]] += total(sums[0])
    if j + 1 <= i:
        out[row, slots[j + 1]] += total(sums[1])
    if j + 2 <= i:
        out[row, slots[j + 2]] += total(sums[2])
    if j + 3 <= i:
        out[row, slots[j + 3]] += total(sums[3])


@inlined
def _step(sums: Lanes, a: Lanes, b: Lanes) -> Lanes:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@helper
def add_gram(
    out: np.ndarray, features: np.ndarray, slots: np.ndarray, count: int, length: int, weight: int
) -> None:
    """Add the products of the features slots[:count] to the lower triangle of `out`.

    Sums run over `length` tiles, weighted by the feature `weight`. A few features meet four at a
    time, so that their sums stay in registers.
    """
    last = count - 1
    for i in range(0, count, _GRAM_ROWS):
        i0 = slots[i]
        i1 = slots[min(i + 1, last)]
        i2 = slots[min(i + 2, last)]
        i3 = slots[min(i + 3, last)]
        for j in range(0, min(i + _GRAM_ROWS, count), 4):
            j0 = slots[j]
            j1 = slots[min(j + 1, last)]
            j2 = slots[min(j + 2, last)]
            j3 = slots[min(j + 3, last)]
            zero = repeat_narrow(0.0)
            s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
            for t in range(length * (LANES // NARROW)):
                w = load_narrow(features, weight, t)
                right = (
                    load_narrow(features, j0, t),
                    load_narrow(features, j1, t),
                    load_narrow(features, j2, t),
                    load_narrow(features, j3, t),
                )
                s0 = _step(s0, w * load_narrow(features, i0, t), right)
                s1 = _step(s1, w * load_narrow(features, i1, t), right)
                if _GRAM_ROWS > 2:
                    s2 = _step(s2, w * load_narrow(features, i2, t), right)
                    s3 = _step(s3, w * load_narrow(features, i3, t), right)
            _add_row(out, slots, i, j, s0)
            if i + 1 < count:
                _add_row(out, slots, i + 1, j, s1)
            if _GRAM_ROWS > 2 and i + 2 < count:
                _add_row(out, slots, i + 2, j, s2)
            if _GRAM_ROWS > 2 and i + 3 < count:
                _add_row(out, slots, i + 3, j, s3)


@helper
def solve(system: np.ndarray, size: int, sides: int) -> bool:
    """Solve in place by Cholesky; False if the matrix is not positive definite.

    `system` holds the matrix's upper triangle, then `sides` right-hand columns, which become the
    solutions, then at least NARROW spare columns.
    """
    for i in range(size):
        scale = 0.0
        for j in range(i, size + sides, NARROW):
            even = load_narrow(system, i, j)
            odd = repeat_narrow(0.0)
            for above in range(0, i - 1, 2):
                even -= system[above, i] * load_narrow(system, above, j)
                odd -= system[above + 1, i] * load_narrow(system, above + 1, j)
            if i % 2:
                even -= system[i - 1, i] * load_narrow(system, i - 1, j)
            store(system, i, j, even + odd)
            if j == i:
                if not 0.0 < system[i, i] < math.inf:
                    return False
                scale = 1.0 / math.sqrt(system[i, i])
            store(system, i, j, (even + odd) * scale)
        store(system, i, size + sides, repeat_narrow(0.0))
    for side in range(size, size + sides):
        for i in range(size - 1, -1, -1):
            value = system[i, side] / system[i, i]
            system[i, side] = value
            for above in range(i):
                system[above, side] -= system[above, i] * value
    return True
