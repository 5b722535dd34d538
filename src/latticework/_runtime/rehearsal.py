"""Compiling on all cores. Numba compiles one kernel at a time in a process, and only when it is called.

So a job names rehearsals: functions that call its largest kernels on a tiny input. If it then finds a kernel
missing, other processes run those, and leave the kernels in the cache. One that fails costs only time.
"""

import atexit
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

from latticework._kernels import jit
from latticework._runtime.threads import core_count

Rehearsals = Mapping[str, Callable[[], object]]
"""For the kernels of each module or package, a function at the top level of its own module."""

_expected: dict[str, Callable[[], object]] = {}
_started: dict[str, subprocess.Popen[bytes]] = {}


def expect_kernels(rehearsals: Rehearsals) -> None:
    """They come longest first, since each core takes only one. With all kernels cached, this does nothing."""
    if (cores := core_count()) > 1 and not getattr(sys, "frozen", False):  # frozen, there is no interpreter
        _expected.update(list(rehearsals.items())[:cores])


def _rehearse(missing: str) -> None:
    """Start what is expected, and wait for the one that compiles the `missing` module, if any does."""
    while _expected:
        module, function = _expected.popitem()
        if module not in _started:
            with suppress(OSError):
                _started[module] = _start(function)
    for module, process in _started.items():
        if missing.startswith(module):
            process.wait()


jit.before_compiling.append(_rehearse)


def _start(function: Callable[[], object]) -> subprocess.Popen[bytes]:
    script = (
        f"import gc, sys; gc.disable(); sys.path[:] = {list(map(str, sys.path))!r}; "
        f"from {function.__module__} import {function.__name__} as rehearse; rehearse()"
    )
    quiet = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-P", "-c", script], stdin=quiet, stdout=quiet, stderr=quiet)


@atexit.register
def _stop() -> None:
    for process in _started.values():
        process.kill()
        process.wait()
