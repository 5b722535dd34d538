"""Probabilities as mantissa × 2^exponent, in lanes: the range of logarithms at the price of plain sums.

A float32 logarithm near -10,000 has three decimals left; a mantissa keeps all of its digits at any size.
One scale for each frame would fail where the right path lies far below the frame's best state.
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework._kernels.lanes import Lanes, floor_log2, nearest, power_of_two, where

# The exponent of zero. It absorbs whatever is added to it, and unlike -inf it can be subtracted from itself.
ZERO_EXPONENT = -1e30
# A term this many binary places below another adds nothing, even to float64, and even with drifted mantissas.
NEGLIGIBLE_PLACES = 80
# A sum of three and a product move a mantissa by 2.1 places at most. Rescale after this many of them.
RESCALE_PERIOD = 8

LN2 = math.log(2)
# ln 2 in two parts. The first is short, so that its products with exponents are exact.
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058e-4
_TAYLOR = np.array([1 / math.factorial(power) for power in range(14)])


class Wide(NamedTuple):
    """The mantissa is positive, or NaN for an undefined number. The exponent is a whole number in a float."""

    mantissa: Lanes
    exponent: Lanes


@inline
def exp(x: Lanes, itemsize: int) -> Wide:
    """eˣ, to the last digit of floats of `itemsize` bytes."""
    x = where(x < ZERO_EXPONENT, ZERO_EXPONENT, x)
    exponent = nearest(x * (1 / LN2))
    rest = x - exponent * LN2_HIGH - exponent * LN2_LOW
    # Only an x too large to have digits after the point leaves this range.
    rest = where(rest > 0.4, 0.4, where(rest < -0.4, -0.4, rest))
    degree = 7 if itemsize == 4 else 13
    mantissa = rest * _TAYLOR[degree] + _TAYLOR[degree - 1]
    for power in range(degree - 2, -1, -1):
        mantissa = mantissa * rest + _TAYLOR[power]
    return Wide(mantissa, exponent)


@inline
def _mantissa_at(number: Wide, exponent: Lanes) -> Lanes:
    places = number.exponent - exponent
    return number.mantissa * where(places > -NEGLIGIBLE_PLACES, power_of_two(places), 0)


@inline
def add(a: Wide, b: Wide) -> tuple[Wide, Lanes]:
    """The sum, and the share of it that is `a`."""
    exponent = where(a.exponent > b.exponent, a.exponent, b.exponent)
    part = _mantissa_at(a, exponent)
    total = part + _mantissa_at(b, exponent)
    return Wide(total, exponent), part / total


@inline
def multiply(a: Wide, b: Wide) -> Wide:
    return Wide(a.mantissa * b.mantissa, a.exponent + b.exponent)


@inline
def rescale(number: Wide) -> Wide:
    """The same number, with its mantissa from 1 to 2."""
    places = floor_log2(number.mantissa)
    return Wide(number.mantissa * power_of_two(0 - places), number.exponent + places)


@inline
def to_log(mantissa: float, exponent: float) -> float:
    """The natural log of one lane, in float64."""
    size = np.float64(exponent) * LN2 if exponent > ZERO_EXPONENT / 10 else -np.inf
    return size + math.log(np.float64(mantissa))
