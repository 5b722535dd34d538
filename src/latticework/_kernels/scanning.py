"""Words and numbers in UTF-8 bytes, for the kernels that read text. The text must end in a newline."""

import math
from collections.abc import Sequence

import numpy as np

from latticework._kernels.containers import KeyTable, Numbering, intern
from latticework._kernels.jit import inline, kernel

SPACE = ord(" ")  # this byte, and every control byte below it, ends a word
NEWLINE = ord("\n")

_POWERS_OF_TEN = 10.0 ** np.arange(-64, 65)
_MINUS, _PLUS, _POINT, _ZERO, _E, _I = b"-+.0ei"
_INFINITY = np.frombuffer(b"infinity", np.uint8)
_LOWER_CASE = 0x20


class Spellings(Numbering):
    """The table in which `read_word` numbers words. Some numbers are those of the beginnings of words."""

    def spell(self, numbers: Sequence[int] | np.ndarray) -> list[str]:
        """The words that have these numbers."""
        wanted = np.array(numbers[::-1], np.int64)
        text = np.empty(_spell_backwards(self.keys, wanted, np.empty(0, np.uint8)), np.uint8)
        _spell_backwards(self.keys, wanted, text)
        return text[::-1].tobytes().decode().split("\n")[1:]


def as_bytes(text: str) -> np.ndarray:
    """The text as kernels take it."""
    return np.frombuffer(text.encode("utf-8", "replace"), np.uint8)


@inline(_nrt=False)
def skip_spaces(text: np.ndarray, at: int) -> int:
    while text[at] <= SPACE and text[at] != NEWLINE:
        at += 1
    return at


@inline(_nrt=False)
def skip_word(text: np.ndarray, at: int) -> int:
    while text[at] > SPACE:
        at += 1
    return at


@inline(_nrt=False)
def read_word(table: KeyTable, text: np.ndarray, at: int) -> tuple[int, int]:
    """The number of the word at `text[at]`, or -1 if there is none, and its end.

    A word's key is its bytes. A longer word's is the number of its beginning beside its last few bytes.
    """
    number, room = -1, 7
    while text[at] > SPACE:
        piece, limit = 0, at + room
        while at < limit and text[np.uint64(at)] > SPACE:
            piece = piece << 8 | text[np.uint64(at)]
            at += 1
        number, room = intern(table, piece if number < 0 else ~(number << 32 | piece)), 4
    return number, at


@kernel(_nrt=False)
def _spell_backwards(keys: np.ndarray, numbers: np.ndarray, text: np.ndarray) -> int:
    """Put each word's bytes, last first, and a newline in `text` as far as they fit. Return their count."""
    size = 0
    for number in numbers:
        while number >= 0:
            key = keys[number]
            number, piece = (~key >> 32, ~key & 0xFFFFFFFF) if key < 0 else (-1, key | NEWLINE << 56)
            while piece:
                if piece & 0xFF:
                    if size < len(text):
                        text[size] = piece & 0xFF
                    size += 1
                piece >>= 8
    return size


@inline(_nrt=False)
def read_digits(text: np.ndarray, at: int, value: float) -> tuple[float, int]:
    """Append the digits at `text[at]` to `value`."""
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        value = value * 10 + (np.int64(text[np.uint64(at)]) - _ZERO)
        at += 1
    return value, at


@inline(_nrt=False)
def read_number(text: np.ndarray, at: int) -> tuple[float, int]:
    """The number at `text[at]`, and its end. Anything else gives NaN."""
    sign = -1.0 if text[at] == _MINUS else 1.0
    start = at + (sign < 0 or text[at] == _PLUS)
    if _is_infinity(text, start):
        return sign * math.inf, skip_word(text, at)
    value, at = read_digits(text, start, 0.0)
    digits, exponent = at - start, 0.0
    if text[at] == _POINT:
        start = at + 1
        value, at = read_digits(text, start, value)
        digits, exponent = digits + at - start, float(start - at)
    if text[at] | _LOWER_CASE == _E:
        mark = text[at + 1]
        start = at + 1 + (mark == _MINUS or mark == _PLUS)  # noqa: SIM109
        power, at = read_digits(text, start, 0.0)
        exponent += -power if mark == _MINUS else power
        digits *= at > start
    if not 0 < digits < 64 or text[at] > SPACE:
        return math.nan, at
    return sign * scaled(value, exponent), at


@inline(_nrt=False)
def scaled(value: float, exponent: float) -> float:
    """`value` times a power of ten, as far as float32 can tell."""
    return value * (_POWERS_OF_TEN[int(exponent) + 64] if -64 <= exponent <= 64 else 1e200 * (exponent > 0))


@inline(_nrt=False)
def _is_infinity(text: np.ndarray, at: int) -> bool:
    """Whether the word is "inf" or "infinity", in any case."""
    if text[at] | _LOWER_CASE != _I or skip_word(text, at) - at not in (3, 8):
        return False
    for index in range(skip_word(text, at) - at):
        if text[at + index] | _LOWER_CASE != _INFINITY[index]:
            return False
    return True
