"""`Workers` as child processes. Python runs one thread at a time, which starves more than a few kernels.

A child runs several tasks at once, on threads that share one copy of the model. That is why no library's pool
serves: those of `concurrent.futures`, loky and Pebble give a process one task at a time, so a model would be
loaded for each core. `concurrent.futures` also runs the user's script again in each child, or else forks a
process that has threads. A local Dask cluster would open ports. These children speak over inherited sockets.
"""

import functools
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import ThreadpoolController

from latticework._runtime.children import python_command, stop
from latticework._runtime.environment import variables
from latticework._runtime.threads import limit_cores, pool
from latticework._runtime.workers.base import Workers
from latticework.errors import LatticeworkError

log = logging.getLogger("latticework")


class Processes(Workers):
    """`map` runs on `threads` threads, in `count` processes. Each thread has a line to one thread here."""

    def __init__(self, count: int, threads: int) -> None:
        self._thread_count = threads
        self._callers = ThreadPoolExecutor(threads, thread_name_prefix="latticework-caller")
        self._free: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._say_once = functools.cache(log.warning)
        lines = [Pipe() for _ in range(threads)]
        self._children = [_start([far for _, far in lines[child::count]]) for child in range(count)]
        for near, far in lines:
            far.close()
            self._free.put(near)

    def close(self) -> None:
        stop(self._children)
        self._callers.shutdown(cancel_futures=True)

    def _threads(self) -> int:
        return self._thread_count

    def _submit(self, call: Callable[[], Any]) -> Any:
        return self._callers.submit(self._ask, call)

    def _ask(self, call: Callable[[], Any]) -> Any:
        line = self._free.get()
        try:
            line.send(call)
            result, error, warnings = line.recv()
        except (EOFError, OSError) as lost:
            raise LatticeworkError("a process of this run died, perhaps for lack of memory") from lost
        finally:
            self._free.put(line)
        for warning in warnings:
            self._say_once(warning)
        if error:
            raise error
        return result


def _start(lines: list[Connection]) -> subprocess.Popen:
    numbers = [line.fileno() for line in lines]
    return subprocess.Popen(python_command(__name__, "serve", numbers), pass_fds=numbers)


def serve(numbers: list[int]) -> None:
    """The life of a child. It ends once any of its lines is cut, as when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too
    warnings: queue.SimpleQueue[str] = queue.SimpleQueue()

    def answer(line: Connection) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    task, said = pool().submit(line.recv()), []
                    error = task.exception()
                    with suppress(queue.Empty):
                        while True:
                            said.append(warnings.get_nowait())
                    line.send((None if error else task.result(), error, said))
        finally:
            os._exit(0)

    threads = [threading.Thread(target=answer, args=(Connection(number),)) for number in numbers]
    with as_worker(len(numbers), warnings.put):
        for thread in threads:
            thread.start()
        threads[0].join()


@contextmanager
def as_worker(threads: int, warn: Callable[[str], None]) -> Iterator[None]:
    """Keep this process to its share of the machine, and pass its warnings on to where the user is."""
    with ExitStack() as undo:
        undo.enter_context(limit_cores(threads))
        undo.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
        # For the libraries that are yet to load.
        undo.enter_context(variables(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"))
        log.addHandler(forward := _Forward(warn))
        undo.callback(log.removeHandler, forward)
        yield


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import brings new ones."""
    return ThreadpoolController()


class _Forward(logging.Handler):
    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._warn = warn

    def emit(self, record: logging.LogRecord) -> None:
        self._warn(record.getMessage())
