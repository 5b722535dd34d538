"""The errors that a fault in the user's input raises."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# How torch, ONNX Runtime, C++, FFmpeg and the system say it, in exceptions of general classes.
_NO_MEMORY = (
    "out of memory",
    "allocate memory",
    "bad_alloc",
    "bad allocation",
    "failed to map segment",
    "can't start new thread",
)


class LatticeworkError(Exception):
    """The input is at fault. The message names the cause in one line."""


class OptionsError(LatticeworkError):
    """The options cannot go together, or not with this model."""


class MismatchError(LatticeworkError):
    """A text cannot be found in a recording."""


class FileError(LatticeworkError):
    """A fault in one file, at a line (counted from 1) where that is known."""

    def __init__(self, path: str | os.PathLike[str], cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path, self.cause, self.line = path, cause, line

    def __str__(self) -> str:
        place = f"{self.path}, line {self.line}" if self.line else str(self.path)
        return f"{place}: {self.cause}"


def lack_of_memory(error: Exception) -> str | None:
    """What to tell the user, if this error means that the memory ran out."""
    if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _NO_MEMORY):
        return "out of memory; allow this process more, or give it a smaller input or model"
    return None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise LatticeworkError(
            f"{error.name} is not installed: install latticework with its '{extra}' extra, "
            f'as in pip install ".[{extra}]"'
        ) from error
