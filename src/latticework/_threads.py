"""The one thread pool. Kernels release the GIL, so plain threads run them side by side."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), thread_name_prefix="latticework")


# A forked child inherits the pool but not its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item, in order. The caller works too, so nested calls cannot deadlock."""
    futures = [pool().submit(function, item) for item in items[1:]]
    results = [function(item) for item in items[:1]]
    own = {i: function(items[i + 1]) for i in reversed(range(len(futures))) if futures[i].cancel()}
    return results + [own[i] if i in own else future.result() for i, future in enumerate(futures)]
