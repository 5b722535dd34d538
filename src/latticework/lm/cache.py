"""Compiled models, kept on disk so that an ARPA file is parsed once."""

import operator
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latticework._runtime import cache
from latticework._runtime.digests import digest_file, digest_values
from latticework._runtime.files import StrPath, blame
from latticework._runtime.store import load_arrays, save_arrays
from latticework._runtime.threads import parallel_map
from latticework.lm.levels import BOS, EOS, MAX_ORDER, UNK
from latticework.lm.scorer import SLOT, STATE, Scorer, is_sound

_KIND, _VERSION, _FILE = "n-gram cache", 1, "tables"


class Compiled(NamedTuple):
    """All that there is to a model. `source` is its ARPA file, without which nothing of it is cached."""

    words: list[str]
    order: int
    scorer: Scorer
    source: cache.Source | None = None


def cached(path: StrPath, encoding: str, build: Callable[[], Compiled]) -> Compiled:
    """The stored model of a file if it is sound and up to date. Otherwise build it, and try to store it."""
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises, so `build` reports any fault)
        return build()
    with blame(path):
        source = cache.Source.of(Path(path).resolve())
    content = None if source.is_settled() else digest_file(path)  # it vouches where the file's times cannot

    def save(model: Compiled, entry: Path) -> None:
        meta = {"order": model.order, "checksum": checksum(model), "content": content}
        if content and source.is_settled() and content == digest_file(path):
            meta["content"] = None  # the file settled unchanged, and later loads need not read it
        save_arrays(entry / _FILE, _KIND, _VERSION, _as_bytes(model), meta)

    def load(entry: Path) -> Compiled:
        arrays, meta = load_arrays(entry / _FILE, _KIND, _VERSION)
        scorer = Scorer(arrays["states"].ravel().view(STATE), arrays["slots"].ravel().view(SLOT))
        model = Compiled(arrays["words"].tobytes().decode().split("\n"), meta["order"], scorer)
        is_stale = meta["content"] is not None and meta["content"] != (content or digest_file(path))
        if is_stale or not _is_intact(model, meta["checksum"]):
            raise ValueError("the entry is stale or damaged")
        return model

    key = digest_values(*source, encoding)
    return cache.cached("lm", key, build, save, load, source)._replace(source=source)


def _is_intact(model: Compiled, expected: object) -> bool:
    """The checksum finds damage. Kernels check no bounds, so they do not rely on it."""
    checks = lambda: checksum(model) == expected, lambda: is_sound(model.scorer, len(model.words))
    has_marks = {BOS, EOS, UNK}.issubset(model.words)
    return has_marks and model.order in range(1, MAX_ORDER + 1) and all(parallel_map(operator.call, checks))


def checksum(model: Compiled) -> str:
    """A short name for the model's content."""
    return "".join(f"{zlib.crc32(array.data):08x}" for array in _as_bytes(model).values()) + str(model.order)


def _as_bytes(model: Compiled) -> dict[str, np.ndarray]:
    words = np.frombuffer("\n".join(model.words).encode(), np.uint8)
    return {"words": words} | {name: table.view(np.uint8) for name, table in model.scorer._asdict().items()}
