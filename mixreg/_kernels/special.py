"""Special functions for kernels."""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from .compiling import helper, inlined
from .lanes import Lanes, bare_exp, exp, if_less, log, polynomial, repeat

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)

_ASYMPTOTIC = 15.0  # from here the series below are exact to rounding


@helper
def digamma_and_trigamma(x: float) -> tuple[float, float]:
    first = second = 0.0
    while x < _ASYMPTOTIC:
        first -= 1.0 / x
        second += 1.0 / (x * x)
        x += 1.0
    u = 1.0 / (x * x)
    first += math.log(x) - 0.5 / x - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
    second += (1.0 + 0.5 / x + u * (1 / 6 - u * (1 / 30 - u * (1 / 42 - u / 30)))) / x
    return first, second


@inlined
def magnitude(x: Lanes) -> Lanes:
    return if_less(x, 0.0, 0.0 - x, x)


@inlined
def log_near_one(value: Lanes, excess: Lanes) -> Lanes:
    """ln(value), to the precision of `excess`, which is value - 1."""
    return log(value) + if_less(0.5, value, (excess - (value - 1.0)) / value, 0.0)


_LEAST_EXPONENT = -345.0  # the square of its exponential is no denormal yet
_MOST_EXPONENT = 700.0
_SERIES_REACH = 0.35
_expm1_series = polynomial([1 / math.factorial(power) for power in range(13, 0, -1)])


@inlined
def guarded_exp(x: Lanes) -> Lanes:
    """The guarded functions take any number, as NumPy's do."""
    return if_less(x, _LEAST_EXPONENT, 0.0, if_less(_MOST_EXPONENT, x, np.inf, bare_exp(x)))


@inlined
def guarded_expm1(x: Lanes) -> Lanes:
    return if_less(magnitude(x), _SERIES_REACH, x * _expm1_series(x), guarded_exp(x) - 1.0)


@inlined
def _guard_log(x: Lanes, usual: Lanes) -> Lanes:
    return if_less(x, np.inf, if_less(0.0, x, usual, if_less(x, 0.0, np.nan, repeat(-np.inf))), x)


@inlined
def guarded_log(x: Lanes) -> Lanes:
    return _guard_log(x, log(x))


@inlined
def guarded_log1p(x: Lanes) -> Lanes:
    return _guard_log(1.0 + x, log_near_one(1.0 + x, x))


@inlined
def normal_density(z: Lanes) -> Lanes:
    return exp(-0.5 * z * z - LOG_ROOT_2PI)


_MILLS_SCALE, _MILLS_DEGREE = 4.0, 22  # exact to 1e-14


def _scaled_mills(t: Any) -> Any:
    z = _MILLS_SCALE * (1 + t) / (1 - t)
    return (z + _MILLS_SCALE) * math.sqrt(math.pi / 2) * erfcx(z / math.sqrt(2))


_mills_series = polynomial(
    np.polynomial.chebyshev.cheb2poly(
        np.polynomial.chebyshev.chebinterpolate(_scaled_mills, _MILLS_DEGREE)
    )[::-1].tolist()
)


@inlined
def mills_ratio(z: Lanes) -> Lanes:
    """The normal law's tail beyond z over its density there, for any z from 0."""
    inverse = 1.0 / (z + _MILLS_SCALE)
    return _mills_series((z - _MILLS_SCALE) * inverse) * inverse


_SHIFT = 10  # from here Stirling's series is exact to 1e-14
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])[::-1]
_POWERS = np.arange(11, 0, -2)
_stirling_0, _stirling_1, _stirling_2 = (
    polynomial((_STIRLING * factors).tolist()) for factors in (1, -_POWERS, _POWERS * (_POWERS + 1))
)


@inlined
def stirling_remainder(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """ln Gamma(x) - (x - 1/2) ln x + x - ln(2 pi)/2, and its first two derivatives."""
    small = if_less(x, _SHIFT, x, 1.0)
    shifted = if_less(x, _SHIFT, x + _SHIFT, x)
    u = 1.0 / shifted
    square = u * u
    value = u * _stirling_0(square)
    first = square * _stirling_1(square)
    second = u * square * _stirling_2(square)
    # A small x is reached through the product x (x + 1) ... and that product's derivatives.
    product = small
    slope = 0.0 * small + 1.0
    bend = 0.0 * small
    for step in range(1, _SHIFT):
        factor = small + step
        product, slope, bend = (
            product * factor,
            slope * factor + product,
            bend * factor + 2.0 * slope,
        )
    per_product = 1.0 / product
    v = 1.0 / small
    slope = slope * per_product
    log_shifted = log(shifted)
    log_ratio = log_shifted - log(small)
    change = (small - 0.5) * log_ratio + _SHIFT * (log_shifted - 1.0) - log(product)
    return (
        value + if_less(x, _SHIFT, change, 0.0),
        first + if_less(x, _SHIFT, log_ratio + 0.5 * (v - u) - slope, 0.0),
        second
        + if_less(
            x, _SHIFT, u - v + 0.5 * (square - v * v) + slope * slope - bend * per_product, 0.0
        ),
    )
