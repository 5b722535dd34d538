"""Compiled models, kept on disk so that an ARPA file is parsed once."""

import contextlib
import hashlib
import operator
import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latticework._runtime.files import StrPath, blame, cache_dir
from latticework._runtime.store import load_arrays, save_arrays
from latticework._runtime.threads import parallel_map
from latticework.errors import FileError
from latticework.lm.levels import BOS, EOS, MAX_ORDER, UNK
from latticework.lm.scorer import SLOT, STATE, Scorer, is_sound

_KIND, _VERSION = "n-gram cache", 1
_CLOCK_TICK_NS = 2 * 10**9  # the coarsest file times in use, those of FAT


class Compiled(NamedTuple):
    """All that there is to a model."""

    words: list[str]
    order: int
    scorer: Scorer


def cached(source: StrPath, encoding: str, build: Callable[[], Compiled]) -> Compiled:
    """The stored model of `source` if it is sound and up to date. Otherwise build it, and try to store it."""
    if not os.path.isfile(source):  # noqa: PTH113 (it never raises, so `build` reports any fault)
        return build()
    with blame(source):
        path = Path(source).resolve()
        status = path.stat()
    entry = cache_dir() / "lm" / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.ngram"
    stamp = [encoding, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    with contextlib.suppress(FileError, KeyError, ValueError, TypeError):
        arrays, meta = load_arrays(entry, _KIND, _VERSION)
        if meta["stamp"] == stamp and (meta["content"] is None or meta["content"] == _digest(path)):
            scorer = Scorer(arrays["states"].ravel().view(STATE), arrays["slots"].ravel().view(SLOT))
            model = Compiled(arrays["words"].tobytes().decode().split("\n"), meta["order"], scorer)
            if _is_intact(model, meta["checksum"]):
                return model
    # A file this new could change again and keep its times, so its content has to vouch for it.
    settled = max(status.st_mtime_ns, status.st_ctime_ns) + _CLOCK_TICK_NS
    content = _digest(path) if time.time_ns() < settled else None
    model = build()
    if content is not None and time.time_ns() > settled and content == _digest(path):
        content = None  # it has outlasted the tick, and later loads need not read it
    with contextlib.suppress(FileError, OSError):
        meta = {"source": str(path), "stamp": stamp, "content": content}
        meta |= {"order": model.order, "checksum": checksum(model)}
        save_arrays(entry, _KIND, _VERSION, _as_bytes(model), meta)
        _remove_orphans(entry.parent)
    return model


def _is_intact(model: Compiled, expected: object) -> bool:
    """The checksum finds damage. Kernels check no bounds, so they do not rely on it."""
    checks = lambda: checksum(model) == expected, lambda: is_sound(model.scorer, len(model.words))
    has_marks = {BOS, EOS, UNK}.issubset(model.words)
    return has_marks and model.order in range(1, MAX_ORDER + 1) and all(parallel_map(operator.call, checks))


def _remove_orphans(folder: Path) -> None:
    """Delete the stored models of files that are gone."""
    for entry in folder.glob("*.ngram"):
        with contextlib.suppress(FileError, KeyError, OSError, TypeError, ValueError):
            if not Path(load_arrays(entry, _KIND, _VERSION)[1]["source"]).exists():
                entry.unlink()


def checksum(model: Compiled) -> str:
    """A short name for the model's content."""
    return "".join(f"{zlib.crc32(array.data):08x}" for array in _as_bytes(model).values()) + str(model.order)


def _as_bytes(model: Compiled) -> dict[str, np.ndarray]:
    words = np.frombuffer("\n".join(model.words).encode(), np.uint8)
    return {"words": words} | {name: table.view(np.uint8) for name, table in model.scorer._asdict().items()}


def _digest(path: Path) -> int:
    digest = 0
    with blame(path), path.open("rb") as file:
        while block := file.read(1 << 18):
            digest = zlib.crc32(block, digest)
    return digest
