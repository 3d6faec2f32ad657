"""The continued fraction of the incomplete beta function, with two derivatives in its shapes.

It is the even part of the usual fraction, as DiDonato and Morris (1992) write it, cleared of
denominators and summed by Steed's method.
"""

from .compiling import inlined
from .lanes import Lanes, if_less, repeat, total
from .special import magnitude

Pair = tuple[Lanes, Lanes]
Series = tuple[Lanes, Lanes, Lanes]  # the first coefficients of a Taylor series

_TOLERANCE = 1e-14
_MOST_TERMS = 200_000  # enough for shapes of 1e12. Those under 1,000 take at most 60.


@inlined
def _sum(u: Series, v: Series) -> Series:
    return u[0] + v[0], u[1] + v[1], u[2] + v[2]


@inlined
def _product(u: Series, v: Series) -> Series:
    return u[0] * v[0], u[0] * v[1] + u[1] * v[0], u[0] * v[2] + u[1] * v[1] + u[2] * v[0]


@inlined
def _of_lines(value: Lanes, slope: Lanes, other_value: Lanes, other_slope: Lanes) -> Series:
    return value * other_value, value * other_slope + slope * other_value, slope * other_slope


@inlined
def _times_line(u: Series, value: Lanes, slope: Lanes) -> Series:
    return u[0] * value, u[0] * slope + u[1] * value, u[1] * slope + u[2] * value


@inlined
def _reciprocal(u: Series) -> Series:
    inverse = 1.0 / u[0]
    slope = u[1] * inverse
    return inverse, 0.0 - slope * inverse, (slope * slope - u[2] * inverse) * inverse


@inlined
def beta_fraction(shapes: Pair, point: Pair, rates: Pair, with_derivatives: bool) -> Series:
    """x**a y**b / B(a, b) over the probability under x, where y is 1 - x.

    After it come the first two derivatives of its logarithm as the shapes move at these rates. It
    converges quickly for an x that is not far above the mean.
    """
    a, b = shapes
    x, y = point
    a_rate, b_rate = rates
    lead = a * y - b * x + 1.0
    lead_rate = a_rate * y - b_rate * x
    zero = repeat(0.0)
    is_valid = if_less(0.0, a, if_less(0.0, b, if_less(0.0, x * y, 1.0, zero), 0.0), 0.0)
    fraction = lead, lead_rate, zero
    change = inverse = zero + 1.0, zero, zero
    for term in range(1, _MOST_TERMS):
        m = float(term)
        rest = (b - m) * x
        below = a + (2.0 * m - 1.0)
        above = below + 2.0
        numerator = _of_lines((a + b + (m - 1.0)) * x, (a_rate + b_rate) * x, rest, b_rate * x)
        numerator = _times_line(numerator, m * above, m * a_rate)
        outer = _of_lines(a + m, a_rate, below, a_rate)
        denominator = _sum(
            _of_lines(m * above, m * a_rate, below + rest, a_rate + b_rate * x),
            _times_line(outer, lead + m * (1.0 + y), lead_rate),
        )
        if term > 1:
            numerator = _product(numerator, _of_lines(below - 2.0, a_rate, below - m, a_rate))
            numerator = _product(numerator, inverse)
            denominator = _sum(denominator, numerator)
            numerator = 0.0 - numerator[0], 0.0 - numerator[1], 0.0 - numerator[2]
        inverse = _reciprocal(denominator)
        change = _product(_product(numerator, inverse), change)
        fraction = _sum(fraction, change)
        size = magnitude(change[0])
        if with_derivatives:  # a whole b ends the fraction, but not its derivatives
            size += magnitude(change[1])
        is_moving = if_less(_TOLERANCE * magnitude(fraction[0]), size, is_valid, 0.0)
        if total(is_moving) == 0.0:
            break
        # Lanes that are done would sink into denormals, which are slow.
        change = change[0] * is_moving, change[1] * is_moving, change[2] * is_moving
    fraction = _product(_times_line(fraction, a, a_rate), _reciprocal((a + 1.0, a_rate, zero)))
    slope = fraction[1] / fraction[0]
    return fraction[0], slope, 2.0 * fraction[2] / fraction[0] - slope * slope
