"""Reading users' files, and writing ours so that none is ever half-written."""

import gzip
import io
import os
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from latticework._runtime.memory import require_memory
from latticework.errors import FileError, LatticeworkError

StrPath = str | os.PathLike[str]

BLOCK_CHARACTERS = 1 << 20
LONGEST_LINE, LONGEST_TEXT = 1 << 27, 1 << 30  # characters


@contextmanager
def blame(path: StrPath) -> Iterator[None]:
    """Report a failure of the file system, or a damaged archive, as a fault of this file."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise FileError(path, getattr(error, "strerror", None) or str(error)) from error


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file to read, through gzip if its name ends in .gz."""
    with (
        blame(path),
        gzip.open(path) if Path(path).suffix.lower() == ".gz" else Path(path).open("rb") as file,
    ):
        yield file  # type: ignore[misc]


def read_blocks(path: StrPath, encoding: str = "utf-8", longest_line: int = LONGEST_LINE) -> Iterator[str]:
    """A text file in pieces of whole lines, with no byte order mark, and with "\\n" ending each line."""
    advice = f"it is not {encoding.upper()} text; name its encoding with --encoding"
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding)
            while block := text.read(BLOCK_CHARACTERS):
                if "\0" in block:
                    raise FileError(path, advice)
                block += (rest := text.readline(longest_line))
                if len(rest) == longest_line:
                    raise FileError(path, f"it has a line of over {longest_line:,} characters")
                yield block.replace("\ufeff", "") + "\n" * (block[-1] != "\n")
        except UnicodeError as error:
            raise FileError(path, advice) from error
        except LookupError as error:
            raise LatticeworkError(f"there is no text encoding named {encoding!r}") from error


def read_text(path: StrPath, encoding: str = "utf-8", limit: int = LONGEST_TEXT) -> str:
    """All of a text file, as `read_blocks` gives it. `limit` is in characters."""
    blocks, characters, size = [], 0, 0
    for block in read_blocks(path, encoding):
        blocks.append(block)
        if (characters := characters + len(block)) > limit:
            raise FileError(path, f"it is past the limit of {limit:,} characters")
        require_memory(size := size + sys.getsizeof(block), f"reading {path}")  # to join the blocks
    return "".join(blocks)


@contextmanager
def atomic_write(path: StrPath, *, sole_writer: bool = False) -> Iterator[IO[bytes]]:
    """Open a file to write. It takes its name only once it is whole.

    A `sole_writer` always uses the same temporary name, and so clears away what a killed one left.
    """
    with blame(path):
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe must not be replaced
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        name = uuid.uuid5(uuid.NAMESPACE_URL, ascii(target.name)) if sole_writer else uuid.uuid4()
        partial = target.with_name(f".{name.hex}.partial")
        try:
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def blame_stdout() -> Iterator[None]:
    """Report a closed pipe or a full disk behind standard output as a FileError."""
    try:
        with blame("standard output"):
            yield
    except FileError:
        # Python flushes once more as it exits, and would report the same fault in its own way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def write_stdout(content: bytes) -> None:
    """Write to standard output at once."""
    with blame_stdout():
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
