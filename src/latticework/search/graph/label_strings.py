"""Strings of numbers that kernels copy and compare as one integer: the string's place in a table.

A string is stored as the pair (string before, last number), so equal strings have the same place.
"""

import numpy as np

from latticework._kernels.containers import Buffer, KeyTable, intern, new_table, pair, pop, push, unpair
from latticework._kernels.jit import inline

EMPTY = 0
"""The string of no numbers."""

NO_LIMIT = np.iinfo(np.int32).max


def new_strings() -> KeyTable:
    strings = new_table(2048)
    strings.keys.items[EMPTY], strings.keys.size[0] = -1, 1
    return strings


@inline
def appended(strings: KeyTable, string: int, number: int) -> int:
    return intern(strings, pair(string, number))


@inline
def last_of(strings: KeyTable, string: int) -> int:
    return unpair(strings.keys.items[string])[1]


@inline
def count_below(strings: KeyTable, string: int, limit: int) -> int:
    """How many of the string's numbers are below the limit."""
    count = 0
    while string != EMPTY:
        string, number = unpair(strings.keys.items[string])
        count += number < limit
    return count


@inline(forceinline=False)
def split_first(strings: KeyTable, stack: Buffer, string: int, limit: int) -> tuple[int, int]:
    """Cut a string in two, before the second of its numbers that are below the limit."""
    stack.size[0], count, head, tail = 0, count_below(strings, string, limit), np.int64(string), EMPTY
    while count > 1:
        head, number = unpair(strings.keys.items[head])
        push(stack, number)
        count -= number < limit
    while stack.size[0]:
        tail = appended(strings, tail, pop(stack))
    return int(head), tail
