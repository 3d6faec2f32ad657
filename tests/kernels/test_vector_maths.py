"""The compiled building blocks, each against NumPy or SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from mixreg._kernels import algebra, lanes
from mixreg._kernels.compiling import Kernel
from mixreg._kernels.lanes import LANES, NARROW, load, store, tiles
from mixreg._kernels.records import Cube, Indices, Matrix, Record
from mixreg._kernels.special import log_near_one, mills_ratio, stirling_remainder


class Arrays(Record):
    values: Cube
    matrix: Matrix
    slots: Indices


@Kernel
def functions(arrays: Arrays) -> None:
    x = load(arrays.values, 0, 0)
    value, first, second = stirling_remainder(x)
    results = (
        lanes.exp(0.0 - x),
        lanes.log(x),
        log_near_one(1.0 + x, x),
        mills_ratio(x),
        value,
        first,
        second,
    )
    for row in range(7):
        store(arrays.values, row + 1, 0, results[row])


@Kernel
def gram(arrays: Arrays, count: int) -> None:
    algebra.add_gram(arrays.matrix, arrays.values, arrays.slots, count, 3, count)


@Kernel
def solve(arrays: Arrays, size: int) -> int:
    return algebra.solve(arrays.matrix, size, np.intp(1))


@given(st.floats(-12, 1.5))
def test_special_functions(power):
    values = tiles(8, 1)
    values[0, 0] = x = 10 ** np.linspace(power, power + 0.7, LANES)
    functions(Arrays(values, np.zeros((0, 0)), np.arange(0)))
    expected = [np.exp(-x), np.log(x), np.log1p(x), special.erfcx(x / 2**0.5) * (np.pi / 2) ** 0.5]
    np.testing.assert_allclose(values[1:5, 0], expected, rtol=1e-13, atol=1e-300)
    remainders = [
        special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2,
        special.digamma(x) - np.log(x) + 0.5 / x,
        special.polygamma(1, x) - 1 / x - 0.5 / x**2,
    ]
    np.testing.assert_allclose(values[5:, 0], remainders, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("size", [1, 3, 4, 9, 18])
def test_products_and_solutions(size):
    rng = np.random.default_rng(size)
    arrays = Arrays(
        rng.random((size + 1, 3, LANES)), np.zeros((size, size + 1 + NARROW)), np.arange(size)
    )
    *features, weights = arrays.values.reshape(size + 1, -1)
    products = (features * weights) @ np.transpose(features)
    gram(arrays, size)
    np.testing.assert_allclose(arrays.matrix[:, :size], np.tril(products), rtol=1e-13)
    arrays.matrix[:, :size], arrays.matrix[:, size] = products, 1.0
    assert solve(arrays, size)
    np.testing.assert_allclose(
        arrays.matrix[:, size], np.linalg.solve(products, np.ones(size)), rtol=1e-9
    )
    arrays.matrix[:, :size] = -products
    assert not solve(arrays, size)
