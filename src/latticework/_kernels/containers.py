"""What kernels share: growing arrays, a hash table, a heap and a sort.

Kernels allocate nothing, which spares them reference counting. One that runs out of room raises
`FullError`; `Growing` enlarges what is full and calls it again. So a kernel keeps its progress in
its workspace, and the step that was cut short must be safe to repeat.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.errors import LatticeworkError

MAX_SIZE = 1 << 27
"""The most items of a buffer, unless its owner allows more."""

ENTRY = np.dtype([("key", np.int64), ("value", np.int64)])
SCORED_ENTRY = np.dtype([("key", np.float64), ("value", np.int64)])

_SLOT = np.dtype([("key", np.int64), ("rank", np.int32)])  # the number plus 1, so that zeros are free slots
_MOST_KEYS = 2**31 - 2
_BATCH, _LOOK_AHEAD = 1 << 16, 24  # keys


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
    """Numbers distinct 64-bit keys from 0, in order of arrival. At most 2/3 of the slots are taken."""

    keys: Buffer
    slots: np.ndarray


def new_buffer(dtype: DTypeLike, capacity: int) -> Buffer:
    return Buffer(np.empty(_first_capacity(capacity), dtype), np.zeros(2, np.int64))


def _first_capacity(wanted: int) -> int:
    return min(max(wanted, 64), MAX_SIZE)


def new_table(capacity: int) -> KeyTable:
    return _with_slots(new_buffer(np.int64, capacity))


def _with_slots(keys: Buffer) -> KeyTable:
    return KeyTable(keys, np.zeros(len(keys.items) * 3 // 2 + 1, _SLOT))


class Growing:
    """Holds a workspace, a named tuple of buffers and tables at any depth, while a kernel fills it."""

    def __init__(self, workspace: Any, limit: int | None = None) -> None:
        self.workspace, self._limit = workspace, limit or MAX_SIZE

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function(workspace, *arguments)` until it has had room to finish, and return its result."""
        while True:
            try:
                return function(self.workspace, *arguments)
            except FullError:
                self.workspace = self._enlarged(self.workspace)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The same as `call`, but it returns the workspace."""
        self.call(function, *arguments)
        return self.workspace

    def _enlarged(self, part: Any) -> Any:
        if isinstance(part, KeyTable):
            if part.keys.size[1]:
                # All the slots get written, so a large table takes a smaller step.
                growth = 4 if len(part.slots) < 1 << 20 else 2
                old, part = part.slots, _with_slots(self._larger(part.keys, growth))
                _rehash(old, part.slots)
        elif isinstance(part, Buffer):
            # Pages cost nothing until they are written, so a large step only saves copying.
            part = self._larger(part, 4) if part.size[1] else part
        elif isinstance(part, tuple):
            part = type(part)(*map(self._enlarged, part))
        return part

    def _larger(self, buffer: Buffer, growth: int) -> Buffer:
        size, wanted = buffer.size.tolist()
        if size + wanted > self._limit:
            raise LatticeworkError(f"the result would pass the limit of {self._limit:,} states or arcs")
        items = np.empty(min(growth * len(buffer.items), self._limit), buffer.items.dtype)
        items[:size].view(np.uint8)[:] = filled(buffer).view(np.uint8)  # records are copied a field at a time
        return Buffer(items, np.array([size, 0], np.int64))


class Numbering(Growing):
    """A `KeyTable` that numbers whole arrays of keys."""

    def __init__(self, expected: int = 0) -> None:
        super().__init__(new_table(expected), _MOST_KEYS)

    def __len__(self) -> int:
        return int(self.workspace.keys.size[0])

    @property
    def keys(self) -> np.ndarray:
        """Each number's key."""
        return filled(self.workspace.keys)

    def number(self, keys: np.ndarray) -> np.ndarray:
        """int32: the number of each key. Those that are new are added."""
        numbers = np.empty(len(keys), np.int32)
        for start in range(0, len(keys), _BATCH):
            self.call(
                _intern_all, np.ascontiguousarray(keys[start : start + _BATCH], np.int64), numbers[start:]
            )
        return numbers


def pair_keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """`pair` for arrays."""
    keys = np.left_shift(high, 32, dtype=np.int64)
    keys |= low
    return keys


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`unpair` for arrays, as int32."""
    high = np.right_shift(keys, 32, out=np.empty(len(keys), np.int32), casting="unsafe")
    return high, keys.astype(np.int32)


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
def _home(slots: np.ndarray, key: int) -> np.uint64:
    """Homes are in the same order in a table of any size, so rehashing writes from left to right."""
    scrambled = np.uint64(key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return scrambled * np.uint64(len(slots)) >> np.uint64(32)


@inline
def slot_for(slots: np.ndarray, key: int) -> Any:
    """The slot that holds the key, or else the free one where it belongs."""
    at = _home(slots, key)
    while slots[at].key != key and slots[at].rank:
        at = at + np.uint64(1) if at < np.uint64(len(slots) - 1) else np.uint64(0)
    return slots[at]


@inline
def intern(table: KeyTable, key: int) -> int:
    """The number of a key. A new key takes the next number."""
    slot = slot_for(table.slots, key)
    if not slot.rank:
        push(table.keys, key)
        slot.key, slot.rank = key, table.keys.size[0]
    return slot.rank - 1


@inline
def expect(table: KeyTable, key: int) -> None:
    """Start fetching what `intern` will read for this key."""
    prefetch(table.slots, np.int64(_home(table.slots, key)))


@kernel(_nrt=False)
def _intern_all(table: KeyTable, keys: np.ndarray, numbers: np.ndarray) -> None:
    for index in range(len(keys)):
        expect(table, keys[min(index + _LOOK_AHEAD, len(keys) - 1)])
        numbers[index] = intern(table, keys[index])


@kernel(_nrt=False)
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    for taken in old:
        if taken.rank:
            slot = slot_for(slots, taken.key)
            slot.key, slot.rank = taken.key, taken.rank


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
