"""Memory and tasks for kernels that run at every training step."""

import collections
import contextlib
import weakref
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from latticework._jit import inline

_CACHE_LINE = 64
# malloc hands blocks of this size back to the system, and their page faults then cost more than the loss does.
_SMALLEST_KEPT, _MOST_KEPT = 128 << 10, 256 << 20
# A step uses two: one for the state and one for the gradient.
_spare_blocks: collections.deque[np.ndarray] = collections.deque(maxlen=2)


def recycled_empty(size: int, dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`, but the memory serves a later call once the array and all its views are gone."""
    needed = size * dtype.itemsize
    if not _SMALLEST_KEPT <= needed <= _MOST_KEPT:
        return np.empty(size, dtype)
    block = _take_spare(needed)
    # Views keep their owner alive only as far as the last array; the memoryview makes this one the last.
    array = np.frombuffer(block.data, dtype, size)
    weakref.finalize(array, _spare_blocks.append, block)
    return array


def _take_spare(needed: int) -> np.ndarray:
    """A deque needs no lock, which a finalizer or a fork could leave held."""
    with contextlib.suppress(IndexError):
        for _ in range(len(_spare_blocks)):
            block = _spare_blocks.popleft()
            if needed <= len(block) <= 2 * needed:
                return block
            _spare_blocks.append(block)
    return np.empty(needed, np.uint8)


@inline(forceinline=False)
def aligned_empty(size: int, dtype: np.dtype) -> np.ndarray:
    """Lanes that straddle two cache lines take twice as long to load and store."""
    memory = np.empty(size + _CACHE_LINE, dtype)
    skipped = -np.intp(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    return memory[skipped : skipped + size]


@inline(_nrt=False)
def fill(array: np.ndarray, value: float) -> None:
    """`array[...] = value` for a contiguous array, in a fraction of the time to compile."""
    for i in range(array.size):
        array.flat[i] = value


@inline(_nrt=False)
def copy(source: np.ndarray, destination: np.ndarray) -> None:
    for i in range(source.size):
        destination.flat[i] = source.flat[i]


@intrinsic
def take_ticket(typing: Any, counter: Any) -> Any:
    """Add 1 to the int64 `counter[0]`, atomically, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), generate
