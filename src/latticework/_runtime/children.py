"""Child interpreters, which import what this one does and never run the user's script again."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

Child = subprocess.Popen[bytes]


def python_command(module: str, function: str, *arguments: object) -> list[str]:
    """For a call of a function at the top level of a module. The arguments are literals."""
    call = f"from {module} import {function}; {function}(*{arguments!r})"
    return [sys.executable, "-P", "-c", f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; {call}"]


def start_optional(command: list[str]) -> Child | None:
    """For work that only saves time. It prints nothing, and where no interpreter starts it is left undone."""
    with suppress(OSError):
        if not getattr(sys, "frozen", False):  # `sys.executable` is then the user's program
            quiet = subprocess.DEVNULL
            return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
    return None


def stop(children: Iterable[Child | None]) -> None:
    for child in filter(None, children):
        child.kill()
        child.wait()


@contextmanager
def meanwhile(commands: Iterable[list[str]]) -> Iterator[None]:
    """Run optional work beside a block, and no longer."""
    children: list[Child | None] = []
    try:
        children += map(start_optional, commands)
        yield
    finally:
        stop(children)
