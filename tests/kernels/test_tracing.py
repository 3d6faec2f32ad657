"""Traced functions and their derivatives, run on the machine, against SciPy and differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from mixreg._kernels.compiling import Kernel
from mixreg._kernels.lanes import LANES, tiles
from mixreg._kernels.records import Cube, IndexMatrix, Record, Vector
from mixreg._kernels.tracing.derivatives import derivative, variables
from mixreg._kernels.tracing.expression import Graph, Untraceable
from mixreg._kernels.tracing.machine import execute
from mixreg._kernels.tracing.tape import Assembler


class Machine(Record):
    code: IndexMatrix
    constants: Vector
    registers: Cube
    table: Cube


@Kernel
def run(machine: Machine) -> None:
    span = 0, len(machine.code)
    constants = machine.constants
    execute(machine.code, span, machine.registers, constants, constants, machine.table, 0)


def traced(function, *arrays):
    """The values, the gradients (inputs, LANES) and the Hessians (inputs, inputs, LANES)."""
    graph = Graph(LANES)
    inputs = variables([graph.lifted(np.resize(array, LANES)) for array in arrays])
    with np.errstate(all="ignore"):
        value = function(*inputs)
        slopes = [derivative(value, each) for each in inputs]
        bends = [derivative(slope, each) for slope in slopes for each in inputs]
    assembler = Assembler(graph, 0)
    tape = assembler.tape([value, *slopes, *bends])
    table = tiles(1, len(assembler.columns))
    table[0] = np.reshape(assembler.columns, (-1, LANES))
    registers = tiles(1, assembler.register_count)
    run(Machine(tape.code, np.array(assembler.constants), registers, table))
    found = registers[0, tape.outputs, : len(arrays[0])]
    count = len(inputs)
    return found[0], found[1 : 1 + count], found[1 + count :].reshape(count, count, -1)


def log_of(function):
    return lambda *inputs: np.log(function(*inputs))


# By name: a function of real numbers, each of which may lie anywhere from -3 to 3.
FUNCTIONS = {
    "arithmetic": lambda a, b: (a - b) ** 3 / (4 + a) - np.hypot(1, b) * np.sinh(a) + np.tanh(b),
    "exponentials": lambda a, b: np.expm1(a * b) + np.log1p(np.exp(a)) * np.sqrt(4 + b),
    "logistic": lambda a, b: np.logaddexp(special.log_expit(9 * a), special.expit(b)),
    "normal": lambda a: special.log_ndtr(9 * a) + special.ndtr(-a),
    "gamma": lambda a: special.gammaln(np.exp(2 * a)) + special.xlogy(a, 4 + a),
    "beta": lambda a, b: special.betaln(np.exp(2 * a), np.exp(b)),
    "student": lambda a, b: np.log(special.stdtr(np.exp(2 + b), 3 * a)),
    "lower beta": lambda a, b, c: np.log(
        special.betainc(np.exp(a + 1), np.exp(b + 1), special.expit(c))
    ),
    "upper beta": lambda a, b, c: np.log(
        special.betaincc(np.exp(a + 1), np.exp(b + 1), special.expit(c))
    ),
    "lower gamma": lambda a, b: np.log(special.gammainc(np.exp(a + 1), np.exp(b + 1))),
    "upper gamma": lambda a, b: np.log(special.gammaincc(np.exp(a + 1), np.exp(b + 1))),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@given(st.integers(0, 2**32))
def test_values_match_scipy_and_derivatives_match_its_differences(name, seed):
    function = FUNCTIONS[name]
    count = function.__code__.co_argcount
    point = np.random.default_rng(seed).uniform(-3, 3, (count, LANES))
    value, gradient, hessian = traced(function, *point)
    assert_allclose(value, function(*point), rtol=1e-10, atol=1e-11)
    for i, step in enumerate(1e-5 * np.eye(count)[..., None]):
        rise = function(*(point + step)) - function(*(point - step))
        assert_allclose(gradient[i], rise / 2e-5, rtol=1e-6, atol=1e-6)
        change = traced(function, *(point + step))[1] - traced(function, *(point - step))[1]
        assert_allclose(hessian[i], change / 2e-5, rtol=1e-5, atol=1e-5)


def test_elementary_functions_take_any_number_as_numpy_does():
    x = np.array([-np.inf, -1e99, -2, -1, -1e-300, 0, 1e-300, 1e-9, 300, 1e99, np.inf, np.nan])
    for function in np.exp, np.expm1, np.log, np.log1p, np.sqrt:
        with np.errstate(all="ignore"):
            assert_allclose(traced(function, x)[0], function(x), rtol=1e-13)


def test_tails_keep_their_logarithms_far_past_underflow():
    z = np.array([-1e3, -1e6, -1e12])
    cauchy = traced(lambda z: np.log(special.stdtr(1.0, z)), z)[0]
    assert_allclose(cauchy, np.log(np.arctan(-1 / z) / np.pi), rtol=1e-13)
    assert_allclose(traced(special.log_ndtr, z)[0], special.log_ndtr(z), rtol=1e-13)
    value, gradient, _ = traced(lambda x: np.log(special.gammaincc(2.0, x)), -z[:2])
    assert_allclose(value, z[:2] + np.log1p(-z[:2]), rtol=1e-13)
    assert_allclose(gradient[0], z[:2] / (1 - z[:2]), rtol=1e-9)
    power = traced(lambda x: np.log(special.betainc(500.0, 1.0, x)), np.array([1e-9, 0.01]))[0]
    assert_allclose(power, 500 * np.log([1e-9, 0.01]), rtol=1e-13)


def test_the_t_law_is_smooth_at_its_centre_and_at_whole_and_huge_degrees_of_freedom():
    z, df = (each.ravel() for each in np.meshgrid([-3.1, -1.0, 0.0, 1e-9, 2.9], [2, 10, 1e6, 1e15]))
    value, gradient, hessian = traced(lambda z, df: np.log(special.stdtr(df, z)), z, df)
    assert_allclose(value, stats.t.logcdf(z, df), atol=1e-11)
    assert_allclose(gradient[0], stats.t.pdf(z, df) / stats.t.cdf(z, df), rtol=1e-8)
    below, above = (stats.t.logcdf(z, df * (1 + step)) for step in (-1e-3, 1e-3))
    assert_allclose(df * gradient[1], (above - below) / 2e-3, rtol=1e-5, atol=1e-9)
    bend = (above + below - 2 * stats.t.logcdf(z, df)) / 1e-6
    assert_allclose(df**2 * hessian[1, 1], bend, rtol=1e-4, atol=1e-6)


def test_huge_shapes_converge_at_the_mean():
    size = np.array([1e4, 1e6, 1e8])
    value = traced(log_of(special.gammainc), size, size)[0]
    assert_allclose(value, np.log(special.gammainc(size, size)), atol=1e-6)


@pytest.mark.parametrize("function", [special.erfcx, np.asarray, np.sum, lambda x: x[0], bool])
def test_what_a_tape_cannot_do_is_refused(function):
    with pytest.raises(Untraceable):
        function(Graph(3).lifted(np.arange(3.0)))


def test_a_tiny_shape_leaves_the_digits_of_the_other_tail():
    tiny = np.array([1e-4, 1e-6, 1e-20, 1e-100])
    for function, inputs in (
        (special.betainc, (3.0, tiny, 0.99)),
        (special.betaincc, (tiny, 3, 0.01)),
    ):
        value = traced(log_of(function), *np.broadcast_arrays(*inputs))[0]
        assert_allclose(value, np.log(function(*inputs)), rtol=1e-9)
