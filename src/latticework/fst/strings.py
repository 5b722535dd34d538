"""Strings of output labels, each known by one integer.

The empty string is 0, and a string of one label is that label. Longer strings, which are rare, are
negative: they index a table of (string without its last label, last label).
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    Buffer,
    KeyTable,
    intern,
    new_buffer,
    new_table,
    pair,
    pair_keys,
    pop,
    push,
    unpair,
)
from latticework._kernels.jit import inline
from latticework.fst.arrays import Arrays, concatenated, make_arcs


class Strings(NamedTuple):
    table: KeyTable
    stack: Buffer


def new_strings() -> Strings:
    return Strings(new_table(256), new_buffer(np.int32, 256))


@inline
def extend(strings: Strings, string: int, label: int) -> int:
    if string == 0 or label == 0:
        return string + label
    return ~intern(strings.table, pair(string, label))


@inline
def split_last(strings: Strings, string: int) -> tuple[int, int]:
    return unpair(strings.table.keys.items[~string] if string < 0 else string)


@inline
def common_prefix(strings: Strings, a: int, b: int) -> tuple[int, int]:
    """The longest string that begins both, and the number of steps that it took to find."""
    steps = 0
    while a != b and a != 0 and b != 0:
        # A long string was numbered after its prefixes, so the lower number is no prefix of the other.
        a, b = split_last(strings, min(a, b))[0], max(a, b)
        steps += 1
    return (a if a == b else 0), steps


@inline
def without_prefix(strings: Strings, string: int, prefix: int) -> int:
    if prefix == 0:
        return string
    strings.stack.size[0] = 0
    while string != prefix:
        string, label = split_last(strings, string)
        push(strings.stack, label)
    rest = 0
    while strings.stack.size[0]:
        rest = extend(strings, rest, np.int64(pop(strings.stack)))
    return rest


def labels_of(strings: Strings, string: int) -> list[int]:
    labels = []
    while string:
        string, label = split_last(strings, string)
        labels.append(int(label))
    return labels[::-1]


def spell_out(fst: Arrays, strings: Strings) -> Arrays:
    """Turn arcs whose output is a string into chains, where all arcs but the first read epsilon."""
    long = np.flatnonzero(fst.arcs["olabel"] < 0)
    if not len(long):
        return fst
    links, num_states = [], len(fst.finals)
    while len(long):
        # Arcs with one string and one target share a chain.
        keys = pair_keys(fst.arcs["olabel"][long], fst.arcs["target"][long])
        chains, chain_of = np.unique(keys, return_inverse=True)
        string, targets = unpair(chains)
        shorter, last = unpair(strings.table.keys.items[~string])
        links.append(make_arcs(0, last, 0, targets))
        fst.arcs["olabel"][long], fst.arcs["target"][long] = shorter[chain_of], num_states + chain_of
        num_states += len(chains)
        long = long[shorter[chain_of] < 0]
    added = num_states - len(fst.finals)
    return Arrays(
        np.append(fst.offsets, fst.offsets[-1] + np.arange(1, added + 1, dtype=np.int32)),
        concatenated(fst.arcs, *links),
        np.append(fst.finals, np.full(added, -np.inf, np.float32)),
    )
