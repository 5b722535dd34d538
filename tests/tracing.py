"""Measuring the memory that Python and NumPy take."""

import threading
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

from latticework._runtime.threads import core_count, pool


@contextmanager
def traced_memory():
    """Afterwards, `.peak` is the most bytes that were held. Meanwhile, `.now()` gives those held now."""
    memory = SimpleNamespace(now=lambda: tracemalloc.get_traced_memory()[0])
    tracemalloc.start()
    try:
        yield memory
        memory.peak = tracemalloc.get_traced_memory()[1]
    finally:
        with _pool_at_rest():
            tracemalloc.stop()


@contextmanager
def _pool_at_rest():
    """Python crashes if tracing stops while a thread that reads ahead allocates (cpython#128679)."""
    everyone = threading.Barrier(core_count() + 1, timeout=60)
    for _ in range(core_count()):
        pool().submit(lambda: (everyone.wait(), everyone.wait()))
    everyone.wait()
    yield
    everyone.wait()
