"""Words and numbers as UTF-8 bytes, for the kernels that write text.

Each helper writes at `text[at]`, where there must be room, and returns the end of what it wrote.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework._kernels.scanning import scaled

NUMBER_WIDTH = 20
"""More bytes than any number takes, with a separator."""

TAB, _MINUS, _POINT, _ZERO, _E = b"\t-.0e"
_TEN = np.uint64(10)
_MOST_DECIMALS = 14


class Names(NamedTuple):
    text: np.ndarray  # their bytes, end to end
    offsets: np.ndarray  # where each begins, and where the last ends


def pack_names(names: Iterable[str]) -> Names:
    encoded = [name.encode() for name in names]
    return Names(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))


@inline(_nrt=False)
def put_byte(text: np.ndarray, at: int, byte: int) -> int:
    text[np.uint64(at)] = byte
    return at + 1


@inline(_nrt=False)
def put_name(text: np.ndarray, at: int, names: Names, index: int) -> int:
    for source in range(names.offsets[index], names.offsets[index + 1]):
        at = put_byte(text, at, names.text[np.uint64(source)])
    return at


@inline(_nrt=False)
def put_decimal(text: np.ndarray, at: int, number: int, decimals: int) -> int:
    """Write a whole number, with a point before its last `decimals` digits if there are any."""
    text[np.uint64(at)] = _MINUS
    at += number < 0
    digits, count, limit = np.uint64(abs(number)), 1, _TEN
    while digits >= limit or count <= decimals:
        count, limit = count + 1, limit * _TEN
    end = place = at + count + (decimals > 0)
    for written in range(count):
        if written == decimals > 0:
            place -= 1
            text[np.uint64(place)] = _POINT
        place -= 1
        text[np.uint64(place)] = np.uint64(_ZERO) + digits % _TEN
        digits //= _TEN
    return end


@inline(_nrt=False, forceinline=False)
def put_float(text: np.ndarray, at: int, value: float) -> int:
    """Write a finite float32 in few digits, but enough to give it back."""
    exponent = int(np.floor(np.log10(abs(np.float64(value))))) - 5 if value else 0
    while np.float32(scaled(np.rint(scaled(value, -exponent)), exponent)) != value:
        exponent -= 1
    digits = int(np.rint(scaled(value, -exponent)))
    while exponent < 0 and digits % 10 == 0:
        digits, exponent = digits // 10, exponent + 1
    if -_MOST_DECIMALS <= exponent <= 0:
        return put_decimal(text, at, digits, -exponent)
    return put_decimal(text, put_byte(text, put_decimal(text, at, digits, 0), _E), exponent, 0)
