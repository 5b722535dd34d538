"""Memory for kernels that run at every training step."""

import collections
import contextlib
import math
import weakref

import numpy as np

from latticework._kernels.jit import inline

_CACHE_LINE = 64
# malloc hands such blocks back to the system, and their page faults then cost more than the loss does.
_SMALLEST_KEPT, _LARGEST_KEPT = 128 << 10, 256 << 20
# A step uses two: one for the state and one for the gradient.
_spare_blocks: collections.deque[np.ndarray] = collections.deque(maxlen=2)


def recycled_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`, but the memory serves a later call once the array and all its views are gone."""
    size = math.prod(shape)
    if not _SMALLEST_KEPT <= size * dtype.itemsize <= _LARGEST_KEPT:
        return np.empty(shape, dtype)
    block = _take_spare(size * dtype.itemsize)
    # A view refers to the last array in the chain of bases. With the memoryview that is this one.
    array = np.frombuffer(block.data, dtype, size)
    weakref.finalize(array, _spare_blocks.append, block)
    return array.reshape(shape)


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
    """`destination[...] = source`, likewise."""
    for i in range(source.size):
        destination.flat[i] = source.flat[i]
