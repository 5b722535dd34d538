"""Sharing out work. `Workers` uses the thread pool, and a subclass changes only where a task runs."""

import functools
import itertools
import operator
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from latticework._runtime.threads import core_count, keep_torch_to_one_thread, map_ahead, pool
from latticework.errors import LatticeworkError

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 2  # one that runs, and one that waits so that the thread need not
_MOST_ITEMS = 256
_MOST_LOSSES = 16  # in a row, besides the tasks that one death can take with it
_TERMS = 4  # of one sum


class Lost(LatticeworkError):
    """The processes that ran a task died."""


class Workers:
    """Functions and items must be picklable, and a function's result must not depend on where it ran."""

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[tuple[Item, Result | Lost], None, None]:
        """Each item with its result, as they finish. Items are drawn only a little ahead of the workers."""
        suspects = []
        for item, result in self._in_batches(function, iter(items)):
            if isinstance(result, Lost):
                suspects.append(item)
            else:
                yield item, result
        # A worker's death counts against all that it had been given, so each suspect gets a trial alone.
        for item in suspects:
            yield from self._in_batches(function, iter([item]))

    def keep(self, slot: Hashable, values: list[Any]) -> Any:
        """Stands for `values` in the arguments of `each` and `total`. The values must never change.

        Workers hold on to them, so a later call for the same `slot` with no new objects sends nothing.
        """
        return values

    def each(self, function: Callable[..., Result], shards: Sequence[tuple]) -> Iterator[Result]:
        """`function(*shard)` for each shard, in order."""
        return map_ahead(lambda shard: function(*shard), shards, core_count())

    def total(self, function: Callable[..., Result], shards: Sequence[tuple]) -> Result:
        """The sum of `each`. It is always added in the same order, so that it is the same to the last bit."""
        return add_in_tree(add, self.each(function, shards), len(shards))

    def _in_batches(
        self, function: Callable[[Item], Result], items: Iterator[Item]
    ) -> Iterator[tuple[Item, Result | Lost]]:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        running: dict[Any, list[Item]] = {}
        handed_back: deque[Item] = deque()
        size, losses = 1, 0

        def start() -> bool:
            batch = [handed_back.popleft() for _ in range(min(size, len(handed_back)))]
            if batch := batch or list(itertools.islice(items, size)):
                task = self._submit(functools.partial(_run_batch, function, batch, 2 * self._task_seconds()))
                running[task] = batch
                task.add_done_callback(finished.put)
            return bool(batch)

        try:
            while True:
                while len(running) < _TASKS_PER_THREAD * self._threads() and finished.empty() and start():
                    pass
                if not running:
                    return
                try:
                    task = finished.get(timeout=1)  # workers may have joined by then
                except queue.Empty:
                    continue
                batch = running.pop(task)
                try:
                    results, seconds = self._result(task)
                except Lost as error:
                    if (losses := losses + 1) > _MOST_LOSSES + _TASKS_PER_THREAD * self._threads():
                        raise Lost("workers die on every task; the model may not fit their memory") from error
                    yield from ((item, error) for item in batch)
                    continue
                losses = 0
                handed_back += batch[len(results) :]
                pace = len(results) / (seconds + 1e-6)
                size = max(1, min(int(pace * self._task_seconds()), _MOST_ITEMS))
                yield from zip(batch, results, strict=False)
        finally:
            self._cancel(list(running))

    def _threads(self) -> int:
        return core_count()

    def _task_seconds(self) -> float:
        """Quick items share a task of about this length, which must dwarf the cost of handing one over."""
        return 0.05

    def _submit(self, call: Callable[[], Any]) -> Any:
        return pool().submit(call)

    def _result(self, task: Any) -> Any:
        return task.result()

    def _cancel(self, tasks: list[Any]) -> None:
        for task in tasks:
            task.cancel()


def _run_batch(
    function: Callable[[Item], Result], batch: list[Item], most_seconds: float
) -> tuple[list[Result], float]:
    """Items may be far slower than the last were. Those left when the time is up go to other tasks."""
    keep_torch_to_one_thread()
    results, start = [], time.monotonic()
    for item in batch:
        results.append(function(item))
        if time.monotonic() > start + most_seconds:
            break
    return results, time.monotonic() - start


def add(*terms: Any) -> Any:
    return functools.reduce(operator.add, terms)


def add_in_tree(add_some: Callable[..., Any], terms: Iterator[Any], count: int) -> Any:
    """Sums of a few terms, sums of those, and so on. Only a few of each level exist at a time."""

    def level(below: Iterator[Any]) -> Iterator[Any]:
        while group := list(itertools.islice(below, _TERMS)):
            yield add_some(*group)

    while count > 1:
        terms, count = level(terms), -(-count // _TERMS)
    return next(terms)
