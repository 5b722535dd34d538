"""Where results go, which files they may replace, and the receipts that let a rerun skip them."""

import contextlib
import json
import stat
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from latticework._runtime.digests import digest_bytes, digest_file, digest_values
from latticework._runtime.files import atomic_write, blame, cache_dir
from latticework.errors import FileError
from latticework.io.corpus import Utterance

RECEIPTS = ".latticework"
_VERSION = 1


class Receipt(NamedTuple):
    """`source` is the digest of all that a result was made from. `findings` are for a run's summary."""

    source: str
    findings: dict[str, Any]


class Outputs:
    """Writes results to one file, or to `<id>.<suffix>` in a folder.

    An input is never replaced. Nor is a file that lies in the output folder or beside its audio, unless
    it still holds what an earlier run wrote, or `overwrite` is set.

    Each result has a receipt of its own, so runs can share a folder with no lock. Those of a folder lie
    hidden in it and move with it. That of a lone file lies in the cache, and not among the user's files.
    """

    def __init__(
        self, path: Path, format: str, *, in_folder: bool, inputs: Iterable[Path], overwrite: bool = False
    ) -> None:
        self._path, self._in_folder, self._inputs, self._overwrite = path, in_folder, inputs, overwrite
        self._suffix = format.replace("textgrid", "TextGrid")
        folder = path if in_folder else path.parent
        with blame(folder):
            folder.mkdir(parents=True, exist_ok=True)
            if in_folder:
                (folder / RECEIPTS).mkdir(exist_ok=True)
            self._was_empty = in_folder and all(file.name == RECEIPTS for file in folder.iterdir())
        self._cached_receipts = cache_dir() / "results" / digest_bytes(bytes(folder.resolve()))
        self._receipts = folder / RECEIPTS if (folder / RECEIPTS).is_dir() else self._cached_receipts

    def earlier(self, utterance: Utterance) -> Receipt | None:
        """The receipt of a whole result that is there. Raises if a file that must be kept is in the way."""
        return None if self._was_empty else self._check(utterance, self._target(utterance))

    def write(self, utterance: Utterance, content: bytes, receipt: Receipt) -> None:
        """A kill at any moment leaves the old result, none or the new one, and a true receipt for it."""
        target = self._target(utterance)
        self._check(utterance, target)  # the run may have begun days ago
        record = {"version": _VERSION, "file": target.name, "content": digest_bytes(content)}
        with atomic_write(target, sole_writer=True) as file:
            file.write(content)
            file.flush()  # a full disk shows here, before the old result is given up
            try:
                with atomic_write(self._receipts / _receipt_name(target), sole_writer=True) as slip:
                    slip.write(json.dumps(record | receipt._asdict()).encode() + b"\n")
                    slip.flush()
                    if target.is_file() and self._is_protected(utterance, target):
                        target.resolve().unlink()
            except FileError:
                if self._in_folder:  # a lone file can do without, as when there is no cache
                    raise

    def _target(self, utterance: Utterance) -> Path:
        return self._path / f"{utterance.id}.{self._suffix}" if self._in_folder else self._path

    def _check(self, utterance: Utterance, target: Path) -> Receipt | None:
        if (identity := _identity(target)) is None:
            return None
        if identity in self._input_identities:
            raise FileError(target, "it is an input, and inputs are never overwritten; choose another -o")
        content = digest_file(target)
        for folder in (self._receipts, self._cached_receipts):
            if receipt := _read_receipt(folder / _receipt_name(target), content):
                return receipt
        if content != digest_bytes(b"") and not self._overwrite and self._is_protected(utterance, target):
            raise FileError(
                target,
                "it exists, and is not as latticework wrote it; choose another -o, or pass --overwrite",
            )
        return None

    def _is_protected(self, utterance: Utterance, target: Path) -> bool:
        audio = utterance.audio.path
        return self._in_folder or target.resolve().with_suffix("") == audio.resolve().with_suffix("")

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return {_identity(file) for file in self._inputs}


def _receipt_name(target: Path) -> str:
    """A result's own name may be as long as a name can be."""
    return digest_values(target.name)


def _read_receipt(path: Path, content: str) -> Receipt | None:
    """None if it is missing, damaged or for other content."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        if record["version"] > _VERSION:
            raise FileError(path, "this receipt is from a newer version of latticework; upgrade to use it")
        if record["content"] == content:
            return Receipt(str(record["source"]), dict(record["findings"]))
    return None


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one regular file; None if there is no such file."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_dev, status.st_ino
    return None
