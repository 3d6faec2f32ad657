"""Special functions for kernels."""

import math

from .compiling import helper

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
