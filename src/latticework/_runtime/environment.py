"""Settings of the whole process that we change for a while, since the process may be the user's own."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


@contextmanager
def variables(**values: str) -> Iterator[None]:
    """Set environment variables. `mock.patch.dict` would empty the whole environment to restore them."""
    usual = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in usual.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class Shared:
    """Settings that threads need at overlapping times. The first makes them, and the last undoes them."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def using(self, *settings: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                for setting in settings if self._users == 1 else ():
                    self._undo.enter_context(setting())
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
