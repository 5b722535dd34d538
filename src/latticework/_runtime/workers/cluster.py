"""`Workers` on Dask.

Nothing is scattered: all data enters as a task, so the scheduler can make again whatever a dead worker held.
"""

import ctypes
import functools
import logging
import math
import os
import pickle
import platform
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, NamedTuple

import dask
import distributed

from latticework._runtime.environment import Shared
from latticework._runtime.threads import pool
from latticework._runtime.workers.base import Lost, Result, Workers, add, add_in_tree
from latticework._runtime.workers.processes import as_worker
from latticework.errors import LatticeworkError

log = logging.getLogger("latticework")

_CONNECT_SECONDS = 5
_COUNT_SECONDS = 1  # between two counts of the workers
_TASKS_PER_SECOND = 30  # in all; each takes milliseconds of the client and of the scheduler
_TOPIC = "latticework"
_VERSION = version("latticework")
_NO_ADVICE_TO_SCATTER = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_settings = Shared()  # a worker may be the user's own, so it has ours only while a task of ours runs in it


class _Kept(NamedTuple):
    """`values` is held so that no other object can take one of the ids in `places`."""

    values: list[Any]
    places: dict[int, int]
    task: distributed.Future


class Cluster(Workers):
    """The workers of one scheduler. They may come and go."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._kept: dict[Hashable, _Kept] = {}
        self._thread_count, self._counted_at = -1, -math.inf
        self._client = _connect(address)
        say_once = functools.cache(log.warning)
        self._client.subscribe_topic(_TOPIC, lambda event: say_once(event[1]))

    def close(self) -> None:
        # A client that has lost its scheduler tries to reconnect, and would log the end of that as a crash.
        dasks_log = logging.getLogger("distributed.client")
        was_disabled, dasks_log.disabled = dasks_log.disabled, True
        try:
            with suppress(OSError):
                self._client.close(timeout=_CONNECT_SECONDS)
        finally:
            dasks_log.disabled = was_disabled

    def keep(self, slot: Hashable, values: list[Any]) -> Any:
        kept = self._kept.get(slot)
        if kept is None or not all(id(value) in kept.places for value in values):
            places = {id(value): place for place, value in enumerate(values)}
            kept = self._kept[slot] = _Kept(values, places, self._submit(functools.partial(list, values)))
        wanted = [kept.places[id(value)] for value in values]
        if wanted == [kept.places[id(value)] for value in kept.values]:
            return kept.task
        return self._submit(functools.partial(_pick, wanted), kept.task)

    def each(self, function: Callable[..., Result], shards: Sequence[tuple]) -> Iterator[Result]:
        return map(self._result, self._start(function, shards))

    def total(self, function: Callable[..., Result], shards: Sequence[tuple]) -> Result:
        terms = iter(self._start(function, shards))
        root = add_in_tree(functools.partial(self._submit, add), terms, len(shards))
        del terms  # a worker drops a term once it is added, unless the client still refers to it
        return self._result(root)

    def _start(self, function: Callable[..., Any], shards: Sequence[tuple]) -> list[distributed.Future]:
        """The function holds the model, so it is sent once, and then passes from worker to worker."""
        shared = self._submit(functools.partial(_same, function))
        return [self._submit(_apply, shared, *shard) for shard in shards]

    def _threads(self) -> int:
        if time.monotonic() > self._counted_at + _COUNT_SECONDS:
            with self._reporting():
                count = sum(self._client.nthreads().values())
            if count == 0 != self._thread_count:
                log.warning(
                    "The scheduler has no workers. Waiting for one: `dask worker %s` starts it.",
                    self._address,
                )
            self._thread_count, self._counted_at = count, time.monotonic()
        return max(self._thread_count, 1)

    def _task_seconds(self) -> float:
        return max(0.5, self._thread_count / _TASKS_PER_SECOND)

    def _submit(self, call: Callable[..., Any], *tasks: distributed.Future) -> distributed.Future:
        """`call` travels as bytes, since Dask would search through lists, and the scheduler unpickle them."""
        # The kind, before the dash, is what Dask learns durations for.
        key = f"{getattr(call, 'func', call).__name__.replace('_', '')}-{uuid.uuid4().hex}"
        with self._reporting(), dask.config.set(_NO_ADVICE_TO_SCATTER):
            return self._client.submit(_run, _VERSION, pickle.dumps(call), *tasks, key=key)

    def _result(self, task: distributed.Future) -> Any:
        while True:
            with self._reporting(), suppress(TimeoutError):
                return task.result(timeout=_COUNT_SECONDS)
            self._threads()

    def _cancel(self, tasks: list[distributed.Future]) -> None:
        for task in tasks:
            task.release()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        lost_scheduler = LatticeworkError(f"the connection to the scheduler at {self._address} was lost")
        if self._client.status != "running":
            raise lost_scheduler
        try:
            yield
        except distributed.KilledWorker as error:
            raise Lost(
                f"{error.allowed_failures + 1} workers died while working on it, perhaps for lack of memory"
            ) from error
        except ImportError as error:
            raise LatticeworkError(f"the scheduler and each worker need latticework too: {error}") from error
        except (CancelledError, OSError) as error:
            raise lost_scheduler from error


def _connect(address: str) -> distributed.Client:
    """Dask's own timeout covers a closed port, but not one that accepts and then says nothing."""
    attempt: Future[distributed.Client] = Future()

    def connect() -> None:
        try:
            attempt.set_result(distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
        except Exception as error:  # another kind of server may answer with anything
            attempt.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return attempt.result(timeout=2 * _CONNECT_SECONDS)
    except Exception as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "the port is open, but silent"
        raise LatticeworkError(f"no Dask scheduler answers at {address}: {cause}") from error


def _same(value: Any) -> Any:
    return value


def _apply(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def _pick(places: list[int], values: list[Any]) -> list[Any]:
    return [values[place] for place in places]


def _run(client_version: str, call: bytes, *arguments: Any) -> Any:
    """A task, on a worker. It moves to the pool, so that with all that it spawns it stays within that."""
    if client_version != _VERSION:
        raise LatticeworkError(f"a worker has latticework {_VERSION}, and this machine has {client_version}")
    worker = distributed.get_worker()
    warn = functools.partial(worker.log_event, _TOPIC)
    try:
        with _settings.using(lambda: as_worker(worker.state.nthreads, warn), _malloc_keeping_memory):
            return pool().submit(pickle.loads(call), *arguments).result()
    except OSError as error:  # the client could not tell it from a fault of its own connection
        raise LatticeworkError(f"on the worker at {worker.address}: {error}") from error


@contextmanager
def _malloc_keeping_memory() -> Iterator[None]:
    """Dask's nanny has malloc give memory back at once, which costs a network a third of its speed."""
    nannys = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not nannys.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the values that glibc reaches when it is left alone
    mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    try:
        yield
    finally:
        mallopt(_M_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 128 << 10)))
        mallopt(_M_TRIM_THRESHOLD, int(nannys))
