"""Working ahead of a consumer, on the shared pool."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from latticework._threads import pool

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], lead: int) -> Iterator[Result]:
    """Apply `function` to each item, in order, with at most `lead` further items under way.

    The caller takes on an item that no thread has begun when its turn comes, so nested calls cannot deadlock.
    """
    pending: deque[tuple[Item, Future[Result]]] = deque()

    def oldest() -> Result:
        item, future = pending.popleft()
        return function(item) if future.cancel() else future.result()

    try:
        for item in items:
            pending.append((item, pool().submit(function, item)))
            if len(pending) > lead:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for _, future in pending:
            future.cancel()
