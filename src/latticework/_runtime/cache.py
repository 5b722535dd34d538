"""The one cache, of what is slow to make and can be made again.

An entry is a folder, `<cache>/<kind>/<key>`. It is written under a lock and another name, and renamed once it
is whole, so readers take no lock. Its record lists the sizes of its files, and the source of any text in it.
"""

import functools
import json
import logging
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, get_args

import platformdirs

from latticework._runtime.files import StrPath, blame
from latticework.errors import FileError

Value = TypeVar("Value")
Kind = Literal["digests", "graphs", "lm", "networks", "results"]

_MOST_BYTES = {"graphs": 2 << 30, "networks": 8 << 30}  # an entry makes way only for others of its kind
_HOLD_TEXT = ("graphs", "lm")
_RECORD = "entry.json"
# $LATTICEWORK_CACHE can be any folder, so only names of ours are deleted. Entries used to be lone files.
_OUR_NAME = re.compile(r"\.?[0-9a-f]{32}(\.partial|\.ngram|-[0-9a-f]+-1\.graph)?")
_CLOCK_TICK_NS = 2 * 10**9  # the coarsest file times in use, those of FAT
_DAMAGE = (FileError, OSError, ValueError, KeyError, TypeError, AttributeError)

_stand_ins: dict[Path, tempfile.TemporaryDirectory[str]] = {}  # for entries that could not be stored


class Source(NamedTuple):
    """One version of a file."""

    path: str
    size: int
    inode: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, path: StrPath) -> "Source":
        status = Path(path).stat()
        return cls(os.fspath(path), status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)

    def is_current(self) -> bool:
        with suppress(OSError):
            return self == self.of(self.path)
        return False

    def is_settled(self) -> bool:
        """A file that is not could change again and keep its times."""
        return time.time_ns() > self.changed_ns + _CLOCK_TICK_NS


def cached(
    kind: Kind,
    key: str,
    build: Callable[[], Value],
    save: Callable[[Value, Path], object],
    load: Callable[[Path], Value],
    source: Source | None = None,
) -> Value:
    """What `load` reads from the entry. If that fails, what `build` makes, which is saved if it can be.

    `key` is a digest of all that the value depends on. The entry lasts only as long as its `source`.
    """
    entry = cache_dir(kind) / key
    with suppress(*_DAMAGE):
        return load(_checked(entry))
    with _locked(entry):
        with suppress(*_DAMAGE):
            return load(_checked(entry))
        value = build()
        with suppress(FileError, OSError):
            if source is None or source.is_current():
                _store(entry, functools.partial(save, value), source)
        return value


def cached_folder(kind: Kind, key: str, write: Callable[[Path], object]) -> Path:
    """The folder of an entry, which `write` fills if there is none. It must raise OSError on a full disk.

    Where the cache cannot be written, the folder is a temporary one that lasts as long as the process.
    """
    entry = cache_dir(kind) / key
    with suppress(*_DAMAGE):
        return _checked(entry)
    with _locked(entry):
        with suppress(*_DAMAGE):
            return _checked(Path(_stand_ins[entry].name, key) if entry in _stand_ins else entry)
        try:
            return _store(entry, functools.partial(_write_through, write))
        except (FileError, OSError) as error:
            advice = f"The cache cannot be written ({error}). Set LATTICEWORK_CACHE to a folder that can."
        with blame(tempfile.gettempdir()):
            _stand_ins[entry] = tempfile.TemporaryDirectory(prefix="latticework-", ignore_cleanup_errors=True)
            folder = _store(Path(_stand_ins[entry].name, key), write)
        logging.getLogger("latticework").warning(advice)
        return folder


def drop(entry: Path) -> None:
    """Delete an entry, such as one that proved damaged. The next request builds it again."""
    with suppress(OSError):
        entry.unlink()
    shutil.rmtree(entry, ignore_errors=True)


def cache_dir(kind: Kind) -> Path:
    """The folder of one kind of entry, made if it can be. Only its user can open it."""
    folder = _root() / kind
    with suppress(OSError):
        _root().mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
    tidy()
    return folder


def tidy() -> None:
    """Close the cache to other users, and delete each text whose source has changed or is gone."""
    root, kinds = _root(), get_args(Kind)
    with suppress(OSError):
        names = {each.name for each in root.iterdir()}
        is_all_ours = names.issubset(kinds) or root.name == "latticework"
        for folder in [root / kind for kind in names.intersection(kinds)] + [root] * is_all_ours:
            with suppress(OSError):
                if (mode := folder.stat().st_mode) & 0o077 and not mode & stat.S_ISVTX:  # not /tmp
                    folder.chmod(mode & 0o700)
    for kind in _HOLD_TEXT:
        for entry in _entries(root / kind):
            with suppress(*_DAMAGE):
                if Source(*json.loads((entry / _RECORD).read_bytes())["source"]).is_current():
                    continue
            drop(entry)


def _root() -> Path:
    return Path(os.environ.get("LATTICEWORK_CACHE") or platformdirs.user_cache_dir("latticework"))


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [entry for entry in folder.iterdir() if _OUR_NAME.fullmatch(entry.name)]
    return []


def _checked(entry: Path) -> Path:
    """Raises unless the entry has all its files at their full sizes. It then counts as just used."""
    if json.loads((entry / _RECORD).read_bytes())["sizes"] != _sizes(entry):
        raise ValueError("a file is missing or cut short")
    with suppress(OSError):
        os.utime(entry)
    return entry


def _sizes(entry: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in entry.iterdir() if file.name != _RECORD}


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    """Wait for whoever is building the entry. A kill frees the lock. Where none can be had, do without."""
    import filelock  # slow to import, and only a miss needs it

    with ExitStack() as stack:
        # A lock file cannot be deleted safely, so keys share 256 of them.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(filelock.FileLock(entry.with_name(f"{entry.name[:2]}.lock"), mode=0o600))
        yield


def _store(entry: Path, write: Callable[[Path], object], source: Source | None = None) -> Path:
    partial = entry.with_suffix(".partial")
    drop(partial)
    drop(entry)
    partial.mkdir(0o700)
    try:
        if partial.stat().st_uid != entry.parent.stat().st_uid:
            raise FileError(entry.parent, "it belongs to another user")
        (partial / _RECORD).write_text(json.dumps({"source": source}))  # for `tidy`, should we be killed
        write(partial)
        (partial / _RECORD).write_text(json.dumps({"source": source, "sizes": _sizes(partial)}))
        for file in partial.iterdir():
            with suppress(PermissionError):  # a file system without modes
                file.chmod(0o600)
        partial.rename(entry)
    finally:
        drop(partial)
    with suppress(OSError):
        _make_room(entry)
    return entry


def _write_through(write: Callable[[Path], object], folder: Path) -> None:
    """A power cut must not leave zeros in files that have no checksum."""
    write(folder)
    for path in folder.iterdir():
        with path.open("r+b") as file:
            os.fsync(file)


def _make_room(newest: Path) -> None:
    """Delete the entries of its kind that were used least lately. The newest stays, however large it is."""
    if newest.parent.name in _MOST_BYTES:
        total = 0
        for entry in sorted(
            _entries(newest.parent), key=lambda each: (each != newest, -each.stat().st_mtime_ns)
        ):
            total += sum(_sizes(entry).values())
            if total > _MOST_BYTES[newest.parent.name] and entry != newest:
                drop(entry)
