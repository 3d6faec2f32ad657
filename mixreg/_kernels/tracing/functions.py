"""NumPy's and SciPy's functions on expressions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from . import special_functions
from .derivatives import contracted
from .expression import (
    RULES,
    Expression,
    Untraceable,
    Value,
    add,
    apply,
    is_traced,
    less,
    lifted,
    multiply,
    negative,
    select,
    subtract,
)
from .operations import Operation

_LARGEST = float(np.finfo(float).max)


def _elementary(operation: Operation, function: np.ufunc, x: Expression) -> Expression:
    return x.graph.lifted(function(x.detail)) if x.is_constant else apply(operation, x)


def _has_plain_log(x: Expression) -> bool:
    if x.operation is Operation.SELECT:
        return all(map(_has_plain_log, x.arguments[1:]))
    return x.is_constant or x.operation is Operation.EXP


def _log(x: Expression) -> Expression:
    """It undoes an exponential, which may have underflowed."""
    if x.operation is Operation.EXP:
        return x.arguments[0]
    if x.operation is Operation.SELECT and _has_plain_log(x):
        return select(x.arguments[0], *map(_log, x.arguments[1:]))
    return _elementary(Operation.LOG, np.log, x)


def _divide(a: Value, b: Value) -> Expression:
    """A reciprocal is slow, and derivatives share it."""
    return multiply(a, np.reciprocal(lifted(a, b)[1]))


def _power(x: Value, exponent: Value) -> Expression:
    if not isinstance(exponent, int) or exponent < 1:
        raise Untraceable("power")
    return x if exponent == 1 else x * _power(x, exponent - 1)


def _maximum(a: Value, b: Value) -> Expression:
    return select(less(a, b), b, a)


def _minimum(a: Value, b: Value) -> Expression:
    return select(less(b, a), b, a)


def _absolute(x: Expression) -> Expression:
    return select(less(x, 0.0), -x, x)


def _xlogy(x: Value, y: Value) -> Value:
    """A factor that moves has a derivative even where it is zero."""
    return x * np.log(y) if is_traced(x) else np.where(x == 0, 0.0, x * np.log(y))


def _log_expit(x: Expression) -> Value:
    return np.where(x < 0, x, 0.0) - np.log1p(np.exp(-np.abs(x)))


def _log_add_exp(a: Value, b: Value) -> Value:
    below = a < b
    return np.where(below, b, a) + np.log1p(np.exp(np.where(below, a - b, b - a)))


def _exponential_of(log_function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *inputs: np.exp(log_function(*inputs))


RULES.update(
    {
        np.add: add,
        np.subtract: subtract,
        np.multiply: multiply,
        np.divide: _divide,
        np.power: _power,
        np.negative: negative,
        np.positive: lambda x: x,
        np.absolute: _absolute,
        np.maximum: _maximum,
        np.minimum: _minimum,
        np.fmax: lambda x, least: select(less(least, x), x, least),
        np.clip: lambda x, least, most: _minimum(_maximum(x, least), most),
        np.where: select,
        np.less: less,
        np.greater: lambda a, b: less(b, a),
        np.invert: lambda truth: 1 - truth,
        np.bitwise_and: multiply,
        np.bitwise_or: lambda a, b: select(a, 1.0, b),
        np.isinf: lambda x: less(_LARGEST, np.abs(x)),
        np.isfinite: lambda x: less(np.abs(x), np.inf),
        np.isnan: lambda x: ~less(-1.0, np.abs(x)),
        np.reciprocal: partial(_elementary, Operation.RECIPROCAL, np.reciprocal),
        np.sqrt: partial(_elementary, Operation.SQRT, np.sqrt),
        np.exp: partial(_elementary, Operation.EXP, np.exp),
        np.expm1: partial(_elementary, Operation.EXPM1, np.expm1),
        np.log1p: partial(_elementary, Operation.LOG1P, np.log1p),
        np.log: _log,
        np.logaddexp: partial(contracted, _log_add_exp),
        np.hypot: lambda a, b: np.sqrt(a * a + b * b),
        np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
        np.tanh: lambda x: 1 - 2 / (1 + np.exp(2 * x)),
        special.xlogy: _xlogy,
        special.log_expit: partial(contracted, _log_expit),
        special.expit: _exponential_of(special.log_expit),
        special.log_ndtr: special_functions.log_normal_cdf,
        special.ndtr: _exponential_of(special.log_ndtr),
        special.gammaln: partial(contracted, special_functions.log_gamma),
        special.betaln: partial(contracted, special_functions.log_beta),
        special.stdtr: _exponential_of(special_functions.log_student_cdf),
        special.betainc: _exponential_of(partial(special_functions.log_beta_tail, False)),
        special.betaincc: _exponential_of(partial(special_functions.log_beta_tail, True)),
        special.gammainc: _exponential_of(partial(special_functions.log_gamma_tail, False)),
        special.gammaincc: _exponential_of(partial(special_functions.log_gamma_tail, True)),
        special.pdtr: lambda count, mean: special.gammaincc(count + 1, mean),
        special.pdtrc: lambda count, mean: special.gammainc(count + 1, mean),
    }
)
