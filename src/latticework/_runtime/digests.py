"""Short names for content, by which a rerun tells what has changed.

A digest is the first `length` hex digits of a SHA-256. Users have stored them, so none may ever change.
"""

import functools
import hashlib
import uuid
from pathlib import Path

from latticework._runtime.cache import Source, cached
from latticework._runtime.files import StrPath, blame

_LARGE_BYTES = 32 << 20


def digest_bytes(content: bytes, length: int = 32) -> str:
    return hashlib.sha256(content).hexdigest()[:length]


def digest_values(*values: object, length: int = 32) -> str:
    """Of strings, numbers, None and sequences of them."""
    return digest_bytes(ascii(values).encode(), length)


def digest_file(path: StrPath, length: int = 32) -> str:
    """Of a file's content. A pipe is left unread, and gets a digest that nothing else has."""
    with blame(path):
        source = Source.of(Path(path).absolute())
        if not Path(path).is_file():
            return uuid.uuid4().hex[:length]
        return (_remembered_digest(source) if source.is_settled() else _read_digest(path)).hex()[:length]


@functools.lru_cache(maxsize=1024)  # the segments of a recording follow one another
def _remembered_digest(source: Source) -> bytes:
    """A large file, such as a model's weights, is read once and not once for each run."""
    if source.size < _LARGE_BYTES:
        return _read_digest(source.path)

    def load(entry: Path) -> bytes:
        digest = (entry / "digest").read_bytes()
        if digest[32:] != hashlib.sha256(digest[:32]).digest():
            raise ValueError("the entry is damaged")
        return digest[:32]

    def save(digest: bytes, entry: Path) -> None:
        (entry / "digest").write_bytes(digest + hashlib.sha256(digest).digest())

    return cached("digests", digest_values(*source), lambda: _read_digest(source.path), save, load)


def _read_digest(path: StrPath) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
