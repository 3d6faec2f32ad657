"""Special functions of expressions. Tails are logarithms, which do not underflow."""

from collections.abc import Callable

import numpy as np
from scipy.special import betaln, gammaln

from ..special import LOG_ROOT_2PI
from .derivatives import contracted, defined, moves
from .expression import Expression, Value, apply, is_traced, lifted
from .operations import Operation

_ENDLESS_SHAPE = 1e40  # a beta law with it is a gamma law
# With so small a shape, all the mass is at one end. The other tail is then summed itself, however
# slowly, since a difference from 1 would lose it.
_LOPSIDED = 1e-5
_MOST_DF = 1e15  # the t law is then the Gaussian
_STUDENT_CENTRE = 9.0  # in the square of t: the centre's fraction and the tail's are equally quick
_LEAST_SQUARE = 1e-30  # keeps the logarithm of the t law's centre finite


def _with_by_products(operation: Operation, *inputs: Value) -> tuple[Expression, ...]:
    """The tape counts on their being numbered in a row."""
    result = apply(operation, *inputs)
    extras = (result.graph.expression(Operation.BY_PRODUCT, result, detail=i) for i in range(2))
    return result, *extras


def _stirling_remainder(x: Value) -> Value:
    if not is_traced(x):
        return gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_ROOT_2PI
    value, slope, bend = _with_by_products(Operation.STIRLING_REMAINDER, x)
    return defined(value, [x], lambda *_: defined(slope, [x], lambda *_: bend))


def log_gamma(x: Expression) -> Expression:
    return _stirling_remainder(x) + (x - 0.5) * np.log(x) - x + LOG_ROOT_2PI


def log_beta(a: Value, b: Value) -> Expression:
    """In a form that keeps its digits when one argument is huge."""
    remainders = _stirling_remainder(a) + _stirling_remainder(b) - _stirling_remainder(a + b)
    shares = (a - 0.5) * np.log1p(b / a) + (b - 0.5) * np.log1p(a / b)
    return remainders + LOG_ROOT_2PI - shares - np.log(a + b) / 2


def _without_sign(z: Value) -> tuple[Value, bool]:
    """So that the two tails at one point share their work."""
    is_negated = is_traced(z) and z.operation is Operation.NEGATIVE
    return -z if is_negated else z, is_negated


def log_normal_cdf(z: Expression) -> Expression:
    size = np.abs(_without_sign(z)[0])
    ratio = apply(Operation.MILLS_RATIO, size)
    log_density = -0.5 * size * size - LOG_ROOT_2PI
    density = np.exp(log_density)
    likelier = 1 - ratio * density
    below = z < 0
    divisor = np.where(below, ratio, likelier)
    value = np.log(divisor) + np.where(below, log_density, 0.0)
    slope = np.where(below, 1.0, density) / divisor
    bend = np.clip(-slope * (slope + z), -1.0, 0.0)
    return defined(value, [z], lambda *_: defined(slope, [z], lambda *_: bend))


def _log_fraction(a: Value, b: Value, x: Value, y: Value, upper: Value) -> Expression:
    """ln(x**a y**b / B(a, b)) less the beta law's log tail under x, or `upper`. y is 1 - x."""
    a, b, x, y, upper = lifted(a, b, x, y, upper)
    shapes = a, b
    inputs = a, b, x
    sign = np.where(upper, -1.0, 1.0)

    def mirrored(first: Value, second: Value) -> tuple[Value, Value]:
        return np.where(upper, second, first), np.where(upper, first, second)

    def along(*moved: int) -> tuple[Expression, ...]:
        """The fraction, with its logarithm's derivatives as these shapes grow in proportion."""
        rates = [shapes[i] if i in moved else 0.0 for i in range(2)]
        arguments = *mirrored(a, b), *mirrored(x, y), *mirrored(*rates)
        return _with_by_products(Operation.BETA_FRACTION, *arguments)

    def first(value: Expression, i: int) -> Expression:
        fraction = sign * np.exp(value)
        if i == 2:
            return (a * y - b * x - fraction) / (x * y)

        def second(slope: Expression, j: int) -> Expression:
            if j == 2:
                return ((y, -x)[i] - fraction * slope) / (x * y)
            if i == j:
                return along(i)[2] / shapes[i] / shapes[i]
            return (along(0, 1)[2] - along(0)[2] - along(1)[2]) / a / b / 2

        return defined(along(i)[1] / shapes[i], inputs, second)

    return defined(np.log(along(0 if moves(a) else 1)[0]), inputs, first)


def _from_nearer(nearer: Expression, is_upper: Value, upper: bool) -> Value:
    """A log tail, from that of the tail which `is_upper` names."""
    other = np.log(-np.expm1(nearer))
    return np.where(is_upper, nearer, other) if upper else np.where(is_upper, other, nearer)


def _log_tail(
    nearer: Callable[..., tuple[Expression, Value]],
    log_density: Callable[..., Expression],
    upper: bool,
    *inputs: Value,
) -> Expression:
    """The first input is the point, and the others are shapes."""

    def slope(value: Expression, *held: Value) -> Expression:
        return (-1 if upper else 1) * np.exp(log_density(*held) - value)

    return contracted(lambda *held: _from_nearer(*nearer(*held), upper), *inputs, slope=slope)


def _beta_log_density(x: Value, a: Value, b: Value) -> Expression:
    return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - betaln(a, b)


def _beta_nearer(x: Value, a: Value, b: Value) -> tuple[Expression, Value]:
    is_upper = x * (a + b + 2) > a + 1
    is_upper = np.where(a < _LOPSIDED * np.minimum(b, 1.0), 1.0, is_upper)
    is_upper = np.where(b < _LOPSIDED * np.minimum(a, 1.0), 0.0, is_upper)
    front = a * np.log(x) + b * np.log1p(-x) - betaln(a, b)
    return front - _log_fraction(a, b, x, 1 - x, is_upper), is_upper


def log_beta_tail(upper: bool, a: Value, b: Value, x: Value) -> Expression:
    return _log_tail(_beta_nearer, _beta_log_density, upper, x, a, b)


def _gamma_log_density(x: Value, shape: Value) -> Expression:
    return (shape - 1) * np.log(x) - x - gammaln(shape)


def _gamma_nearer(x: Value, shape: Value) -> tuple[Expression, Value]:
    is_upper = x > shape + 1
    front = shape * np.log(x) - x - gammaln(shape)
    return front - _log_fraction(shape, _ENDLESS_SHAPE, x / _ENDLESS_SHAPE, 1.0, is_upper), is_upper


def log_gamma_tail(upper: bool, shape: Value, x: Value) -> Expression:
    return _log_tail(_gamma_nearer, _gamma_log_density, upper, x, shape)


def _student_log_density(z: Value, df: Value) -> Expression:
    return -(df + 1) / 2 * np.log1p(z * z / df) - (betaln(df / 2, 0.5) + np.log(df) / 2)


def _student_nearer(z: Value, df: Value) -> tuple[Expression, Value]:
    """The square of t, over itself plus df, has a beta law."""
    square = np.maximum(z * z, _LEAST_SQUARE)
    x = square / (df + square)
    outside = square > np.minimum(df, _STUDENT_CENTRE)
    front = np.log(x) / 2 - df / 2 * np.log1p(square / df) - betaln(df / 2, 0.5)
    part = front - _log_fraction(0.5, df / 2, x, df / (df + square), outside)
    return _from_nearer(part, outside, True) - np.log(2), z > 0


def log_student_cdf(df: Value, z: Value) -> Expression:
    point, upper = _without_sign(z)
    df = np.minimum(df, _MOST_DF)
    return _log_tail(_student_nearer, _student_log_density, upper, point, df)
