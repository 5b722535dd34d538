"""The one thread pool. Kernels release the GIL, so plain threads run them side by side.

A thread of the pool never waits for work that nobody has begun, but does it. So nested calls cannot deadlock.
Numba's own `parallel=True` is not used, since it is unsafe under concurrent callers and after `fork`.
"""

import functools
import math
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_NAME = "latticework-pool"
_limit: int | None = None


def core_count() -> int:
    """The cores that this process may run on, and that its container's CPU quota pays for."""
    if _limit:
        return _limit
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas("/")])


@functools.cache
def _quotas(root: str) -> list[int]:
    """In cores, rounded up: the quota of this process's control group, and of each one above it.

    A container may be told its group's path on the host, and yet see that group as the topmost one.
    """
    quotas, groups = [], ""
    with suppress(OSError, ValueError):
        groups = Path(root, "proc/self/cgroup").read_text()
    for controllers, path in re.findall(r"^\d+:([^:]*):/(.*)", groups, re.MULTILINE):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 has a tree for each controller, and version 2 has one for all.
        tree, *files = ("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("", "cpu.max")
        for group in (Path(path), *Path(path).parents):
            folder = Path(root, "sys/fs/cgroup", tree, group)
            with suppress(OSError, ValueError):  # no quota is "max" or -1
                quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


@contextmanager
def limit_cores(count: int) -> Iterator[None]:
    """Use this many cores for a while, as a worker must that has only its share of a machine."""
    global _limit
    usual, _limit = _limit, count
    try:
        yield
    finally:
        _limit = usual


def pool() -> ThreadPoolExecutor:
    return _pool(_limit)


@functools.cache
def _pool(limit: int | None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(limit or core_count(), thread_name_prefix=_NAME)


# A forked child inherits the pool but not its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def one_core_threads(count: int) -> ThreadPoolExecutor:
    """For callers that must not wait for each other. Their work runs as it does in the pool."""
    return ThreadPoolExecutor(count, thread_name_prefix=_NAME)


def in_pool() -> bool:
    return threading.current_thread().name.startswith(_NAME)


def keep_torch_to_one_thread() -> None:
    """For a thread of the pool, which has one core. Sums then keep their order, on any number of cores.

    Otherwise a log-probability of a network in bfloat16 can differ by more than 1 between two machines.
    """
    count_threads = getattr(sys.modules.get("torch"), "get_num_threads", None)
    if count_threads and in_pool() and (usual := count_threads()) > 1:
        set_threads = sys.modules["torch"].set_num_threads
        set_threads(1)
        # That also became the default for threads yet to start, and only another thread can put it back.
        restorer = threading.Thread(target=set_threads, args=(usual,))
        restorer.start()
        restorer.join()


class _Call(Generic[Result]):
    """Runs on the pool, unless the caller gets to it first. What stays in the pool's queue holds no data."""

    def __init__(self, function: Callable[[Item], Result], item: Item) -> None:
        self._work: list[Callable[[], Result]] = [functools.partial(function, item)]
        self._future: Future[Result] = Future()
        pool().submit(self.run)

    def run(self) -> None:
        """Does nothing if another thread has taken it."""
        try:
            work = self._work.pop()
        except IndexError:
            return
        try:
            self._future.set_result(work())
        except BaseException as error:
            self._future.set_exception(error)
            if not in_pool():  # the caller's own share, in which Ctrl-C may arrive
                raise

    def cancel(self) -> None:
        self._work.clear()

    def is_done(self) -> bool:
        return self._future.done()

    def take(self) -> Result:
        try:
            return self._future.result()
        finally:
            del self._future


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item, in order. The caller works too."""
    calls = [_Call(function, item) for item in items[1:]]
    try:
        results = [function(item) for item in items[:1]]
        for call in reversed(calls):
            call.run()
        return results + [call.take() for call in calls]
    finally:
        for call in calls:
            call.cancel()


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], lead: int) -> Iterator[Result]:
    """Apply `function` to each item on the pool, in order, with at most `lead` further items under way."""
    pending: deque[_Call[Result]] = deque()

    def apply(item: Item) -> Result:
        keep_torch_to_one_thread()
        return function(item)

    def oldest() -> Result:
        if in_pool():
            for call in pending:
                if not pending[0].is_done():
                    call.run()
        return pending.popleft().take()

    try:
        for item in items:
            pending.append(_Call(apply, item))
            if len(pending) > lead:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for call in pending:
            call.cancel()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of which is None. The next is fetched while the caller works on this one."""
    item = next(items, None)
    while item is not None:
        following = _Call(lambda rest: next(rest, None), items)
        yield item
        following.run()
        item = following.take()
