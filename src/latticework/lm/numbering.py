"""Numbers for words and n-grams, counted from 0 in order of first appearance.

One kind of hash table serves both. Its keys are exact, so two things never share a number. An n-gram's
key is a pair of numbers, such as its context's and its last word's. A word's key is its bytes; a longer
word's is the number of its beginning beside its last few bytes.
"""

from typing import NamedTuple

import numpy as np

from latticework._jit import inline, kernel
from latticework._simd import prefetch

SPACE = ord(" ")  # this byte, and every control byte below it, ends a word
NEWLINE = ord("\n")
_SLOT = np.dtype([("key", "i8"), ("rank", "i4")])  # the number plus 1, so that zeros are empty slots
_BATCH = 1 << 16
_LOOKAHEAD = 24


class Table(NamedTuple):
    """What kernels see of a `Numbering`."""

    slots: np.ndarray  # a power of two of them, probed in order
    keys: np.ndarray  # int64, by number
    size: np.ndarray  # one int64: how many keys there are


class Numbering:
    """A growing set of 64-bit keys."""

    def __init__(self, expected: int = 0) -> None:
        self._table = _empty_table(expected)

    def __len__(self) -> int:
        return int(self._table.size[0])

    @property
    def keys(self) -> np.ndarray:
        """Each number's key."""
        return self._table.keys[: len(self)]

    def reserve(self, extra: int) -> Table:
        """The table, with room for a kernel to add this many keys."""
        if len(self) + extra > len(self._table.keys):
            keys, self._table = self.keys, _empty_table(len(self) + extra)
            _number_keys(self._table, keys, np.empty(len(keys), np.int32))
        return self._table

    def number(self, keys: np.ndarray) -> np.ndarray:
        """The number of each int64 key, adding those that are new."""
        numbers = np.empty(len(keys), np.int32)
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            _number_keys(self.reserve(len(batch)), batch, numbers[start:])
        return numbers

    def spell(self, numbers: list[int]) -> list[str]:
        """The words to which `read_word` gave these numbers."""
        wanted = np.array(numbers[::-1], np.int64)
        text = np.empty(_spell_backwards(self.keys, wanted, np.empty(0, np.uint8)), np.uint8)
        _spell_backwards(self.keys, wanted, text)
        return text[::-1].tobytes().decode().split("\n")[1:]


def pair_keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """One int64 for each pair of int32, which sorts as the pair does."""
    keys = np.left_shift(high, 32, dtype=np.int64)
    keys |= low
    return keys


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pair_keys`."""
    high = np.right_shift(keys, 32, out=np.empty(len(keys), np.int32), casting="unsafe")
    return high, keys.astype(np.int32)


def _empty_table(room: int) -> Table:
    slots = 1 << (room * 3 // 2 + 1).bit_length()
    return Table(np.zeros(slots, _SLOT), np.empty(slots * 2 // 3, np.int64), np.zeros(1, np.int64))


@inline(_nrt=False)
def _home(table: Table, key: int) -> np.uint64:
    mixed = np.uint64(key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)) & np.uint64(len(table.slots) - 1)


@inline(_nrt=False)
def _number(table: Table, key: int) -> int:
    at = _home(table, key)
    while table.slots[at].key != key and table.slots[at].rank:
        at = (at + np.uint64(1)) & np.uint64(len(table.slots) - 1)
    slot = table.slots[at]
    if not slot.rank:
        table.keys[table.size[0]] = key
        table.size[0] += 1
        slot.key, slot.rank = key, table.size[0]
    return slot.rank - 1


@kernel(_nrt=False)
def _number_keys(table: Table, keys: np.ndarray, numbers: np.ndarray) -> None:
    for index in range(len(keys)):
        prefetch(table.slots, np.int64(_home(table, keys[min(index + _LOOKAHEAD, len(keys) - 1)])))
        numbers[index] = _number(table, keys[index])


@inline(_nrt=False)
def read_word(table: Table, text: np.ndarray, at: int) -> tuple[int, int]:
    """Number the word at `text[at]`, and return where it ends too. White space must follow it.

    This adds at most one key for every two bytes, that white space included.
    """
    number, room = -1, 7
    while text[at] > SPACE:
        piece, limit = 0, at + room
        while at < limit and text[np.uint64(at)] > SPACE:
            piece = piece << 8 | text[np.uint64(at)]
            at += 1
        number, room = _number(table, piece if number < 0 else ~(number << 32 | piece)), 4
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
