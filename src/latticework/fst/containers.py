"""What kernels share: growing arrays, a hash table, a heap and a sort.

Kernels allocate nothing, which spares them reference counting. One that runs out of room raises
`FullError`; `Growing` enlarges what is full and calls it again. So a kernel keeps its progress in
its workspace, and the step that was cut short must be safe to repeat.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from latticework._jit import inline, kernel
from latticework.errors import LatticeworkError

MAX_SIZE = 1 << 27
"""The most states, and the most arcs, of an FST; also the most items of a buffer."""

ENTRY = np.dtype([("key", np.int64), ("value", np.int64)])
SCORED_ENTRY = np.dtype([("key", np.float64), ("value", np.int64)])


# Numba lets a helper return a slice only if it is compiled with reference counting. Pasting it into its
# caller (inline="always") is no way around: that runs a pass which can drop stores through aliases.
slicer = inline(_nrt=True)


class FullError(Exception):
    """A buffer has no room for another item."""


class Buffer(NamedTuple):
    """An array, of which the first `size[0]` items are in use. `size[1]` is how many did not fit."""

    items: np.ndarray
    size: np.ndarray


class KeyTable(NamedTuple):
    """Numbers distinct 64-bit keys from 0, in order of arrival. At most half the slots are taken."""

    keys: Buffer
    slots: np.ndarray  # a key's number plus 1, or 0 where free


def new_buffer(dtype: DTypeLike, capacity: int) -> Buffer:
    return Buffer(np.empty(_first_capacity(capacity), dtype), np.zeros(2, np.int64))


def _first_capacity(wanted: int) -> int:
    return min(max(wanted, 64), MAX_SIZE)


def new_table(capacity: int) -> KeyTable:
    keys = new_buffer(np.int64, 1 << capacity.bit_length())
    return KeyTable(keys, np.zeros(2 * len(keys.items), np.int32))


def check_size(count: int, what: str) -> None:
    if count > MAX_SIZE:
        raise LatticeworkError(f"an FST can have at most {MAX_SIZE:,} {what}, and this one has {count:,}")


class Growing:
    """Holds a workspace, a named tuple of buffers and tables at any depth, while a kernel fills it."""

    def __init__(self, workspace: Any) -> None:
        self.workspace = workspace

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function(workspace, *arguments)` until it has had room to finish. Returns the workspace."""
        while True:
            try:
                function(self.workspace, *arguments)
            except FullError:
                self.workspace = _enlarged(self.workspace)
            else:
                return self.workspace


def _enlarged(part: Any) -> Any:
    if isinstance(part, KeyTable):
        keys = _enlarged(part.keys)
        if keys is not part.keys:
            part = KeyTable(keys, np.zeros(2 * len(keys.items), np.int32))
            _rehash(part)
    elif isinstance(part, Buffer):
        size, wanted = part.size.tolist()
        if size + wanted > MAX_SIZE:
            raise LatticeworkError(f"the result would pass the limit of {MAX_SIZE:,} states or arcs")
        if wanted:
            # Pages cost nothing until they are written, so a large step only saves copying.
            items = np.empty(min(4 * len(part.items), MAX_SIZE), part.items.dtype)
            items[:size] = filled(part)
            part = Buffer(items, np.array([size, 0], np.int64))
    elif isinstance(part, tuple):
        part = type(part)(*map(_enlarged, part))
    return part


@slicer
def filled(buffer: Buffer) -> np.ndarray:
    return buffer.items[: buffer.size[0]]


@inline
def reserve(buffer: Buffer, count: int) -> None:
    """Make sure that `count` more items fit."""
    if buffer.size[0] + count > len(buffer.items):
        buffer.size[1] = count
        raise FullError


@inline
def append(buffer: Buffer) -> Any:
    """Add a record to a buffer, and return it to be filled in."""
    reserve(buffer, 1)
    buffer.size[0] += 1
    return buffer.items[buffer.size[0] - 1]


@inline
def push(buffer: Buffer, number: int) -> None:
    reserve(buffer, 1)
    buffer.items[buffer.size[0]] = number
    buffer.size[0] += 1


@inline
def pop(buffer: Buffer) -> Any:
    buffer.size[0] -= 1
    return buffer.items[buffer.size[0]]


@inline
def pair(high: int, low: int) -> int:
    """Two 32-bit numbers as one key, ordered by `high`. `low` must not be negative."""
    return np.int64(high) << 32 | np.int64(low)  # type: ignore[return-value]


@inline
def unpair(key: int) -> tuple[int, int]:
    return key >> 32, key & 0xFFFFFFFF


@inline
def mix(key: int) -> int:
    """Scramble 64 bits, one to one (the finalizer of SplitMix64)."""
    bits = np.uint64(key)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))  # type: ignore[return-value]


@inline
def intern(table: KeyTable, key: int) -> int:
    """The number of a key. A new key takes the next number."""
    mask = len(table.slots) - 1
    slot = mix(key) & mask
    while table.slots[slot]:
        if table.keys.items[table.slots[slot] - 1] == key:
            return table.slots[slot] - 1
        slot = (slot + 1) & mask
    push(table.keys, key)
    table.slots[slot] = table.keys.size[0]
    return table.keys.size[0] - 1


@kernel(_nrt=False)
def _rehash(table: KeyTable) -> None:
    mask = len(table.slots) - 1
    for number, key in enumerate(filled(table.keys)):
        slot = mix(key) & mask
        while table.slots[slot]:
            slot = (slot + 1) & mask
        table.slots[slot] = number + 1


@inline
def heap_push(heap: Buffer, key: float, value: int) -> None:
    """Add to a buffer of entries that keeps the lowest key first."""
    append(heap)
    entries, hole = heap.items, heap.size[0] - 1
    while hole > 0 and entries[(hole - 1) >> 1].key > key:
        entries[hole] = entries[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    entries[hole].key, entries[hole].value = key, value


@inline
def heap_pop(heap: Buffer) -> int:
    """Remove the entry with the lowest key, and return its value."""
    heap.size[0] -= 1
    entries, last = heap.items, heap.size[0]
    value, hole, child = entries[0].value, 0, 1
    while child < last:
        if child + 1 < last and entries[child + 1].key < entries[child].key:
            child += 1
        if entries[child].key >= entries[last].key:
            break
        entries[hole] = entries[child]
        hole, child = child, 2 * child + 1
    entries[hole] = entries[last]
    return value


@inline(forceinline=False)
def sort_entries(entries: np.ndarray) -> None:
    """Shell sort by key: it needs no memory, and most inputs here are short or already in order."""
    ordered = 1
    while ordered < len(entries) and entries[ordered - 1].key <= entries[ordered].key:
        ordered += 1
    gap = len(entries) if ordered < len(entries) else 1
    while gap > 1:
        gap = 1 if gap < 12 else gap * 3 // 8 | 1
        for index in range(gap, len(entries)):
            key, value, hole = entries[index].key, entries[index].value, index
            while hole >= gap and entries[hole - gap].key > key:
                entries[hole] = entries[hole - gap]
                hole -= gap
            entries[hole].key, entries[hole].value = key, value
