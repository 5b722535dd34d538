"""Short names for content, by which a rerun tells what has changed."""

import contextlib
import functools
import hashlib
import os
import stat
import time
import uuid
from pathlib import Path

from latticework._runtime.files import StrPath, blame, cache_dir

_LENGTH = 32
_LARGE_BYTES = 32 << 20
_CLOCK_TICK_SECONDS = 2  # the coarsest file times in use, those of FAT


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def digest_values(*values: object) -> str:
    """Of strings, numbers, None and sequences of them."""
    return digest_bytes(ascii(values).encode())


def digest_file(path: StrPath) -> str:
    """Of a file's content. A pipe is left unread, and gets a digest that nothing else has."""
    with blame(path):
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            return uuid.uuid4().hex
        if status.st_ctime > time.time() - _CLOCK_TICK_SECONDS:  # it could change again and keep its times
            return _read_digest(path)
        stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        return _remembered_digest(os.path.abspath(path), status.st_size, stamp)  # noqa: PTH100 (speed)


@functools.lru_cache(maxsize=1024)  # the segments of a recording follow one another
def _remembered_digest(path: str, size: int, stamp: tuple[int, ...]) -> str:
    """A large file, such as a model's weights, is read once and not once for each run."""
    if size < _LARGE_BYTES:
        return _read_digest(path)
    entry = cache_dir() / "digests" / digest_values(path, size, stamp)
    with contextlib.suppress(OSError, ValueError):
        if len(known := entry.read_text("ascii")) == _LENGTH:
            return known
    digest = _read_digest(path)
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(digest, "ascii")
    return digest


def _read_digest(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]
