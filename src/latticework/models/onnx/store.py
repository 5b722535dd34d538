"""The graphs that are built at first use, as entries of the cache."""

import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from latticework._runtime.cache import cached_folder, drop
from latticework._runtime.digests import digest_values

_SEALS = "seals.json"
_RECIPE = 5  # rises whenever the same weights would give another graph
_BLOCK_BYTES = 1 << 22


def stored_graph(write: Callable[[Path], object], *key: object) -> Path:
    """The folder that `write` fills, the first time and whenever it is found damaged."""

    def write_and_seal(folder: Path) -> None:
        write(folder)
        seals = {file.name: (file.stat().st_mtime_ns, _checksum(file)) for file in folder.glob("network.*")}
        (folder / _SEALS).write_text(json.dumps(seals))

    digest = digest_values(_RECIPE, *key)
    if not _is_intact(folder := cached_folder("networks", digest, write_and_seal)):
        drop(folder)
        folder = cached_folder("networks", digest, write_and_seal)
    return folder


def _is_intact(folder: Path) -> bool:
    """Reading the weights would double the time of a short run, so they are read only once touched."""
    try:
        for name, (modified, checksum) in json.loads((folder / _SEALS).read_bytes()).items():
            status = (folder / name).stat()
            if status.st_mtime_ns != modified or status.st_size < _BLOCK_BYTES:
                if _checksum(folder / name) != checksum:
                    return False
                with suppress(OSError):
                    os.utime(folder / name, ns=(status.st_atime_ns, modified))
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    return True


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
