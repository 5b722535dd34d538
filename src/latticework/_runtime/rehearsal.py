"""Compiling on all cores. Numba compiles one kernel at a time in a process, and only when it is called.

So a job names rehearsals: functions that call its largest kernels on a tiny input. If it then finds a kernel
missing, other processes run those, and leave the kernels in the cache. One that fails costs only time.
"""

import atexit
import gc
import pkgutil
from collections.abc import Callable, Mapping

from latticework._kernels import jit
from latticework._runtime.children import Child, python_command, start_optional, stop
from latticework._runtime.threads import core_count

Rehearsals = Mapping[str, Callable[[], object]]
"""For the kernels of each module or package, a function at the top level of its own module."""

_expected: dict[str, Callable[[], object]] = {}
_started: dict[str, Child | None] = {}


def expect_kernels(rehearsals: Rehearsals) -> None:
    """They come longest first, since each core takes only one. With all kernels cached, this does nothing."""
    if (cores := core_count()) > 1:
        _expected.update(list(rehearsals.items())[:cores])


def _start_expected(missing: str) -> None:
    """And wait for the one that compiles the `missing` module, if any does."""
    while _expected:
        module, function = _expected.popitem()
        if module not in _started:
            name = f"{function.__module__}:{function.__name__}"
            _started[module] = start_optional(python_command(__name__, "rehearse", name))
    for module, child in _started.items():
        if child and missing.startswith(module):
            child.wait()


def rehearse(name: str) -> None:
    """The life of a child. `name` is "module:function"."""
    gc.disable()  # the compiler makes millions of objects, and frees few
    pkgutil.resolve_name(name)()


jit.before_compiling.append(_start_expected)
atexit.register(lambda: stop(_started.values()))
