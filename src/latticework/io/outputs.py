"""Where results go, and which files they may replace."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from latticework.errors import FileError
from latticework.io.corpus import Utterance
from latticework.io.files import atomic_write, blame, cache_dir
from latticework.io.formats import encode, render
from latticework.transcript import Transcript


class Outputs:
    """Writes transcripts to standard output, to one file, or to `<id>.<suffix>` in a folder.

    An input is never replaced. Nor is a file that lies in the output folder or beside its audio, unless
    it still holds what an earlier run wrote, or `overwrite` is set.
    """

    def __init__(
        self, path: Path | None, format: str, *, many: bool, inputs: Iterable[Path], overwrite: bool = False
    ) -> None:
        self._path, self._format, self._many, self._overwrite = path, format, many, overwrite
        self._in_folder = path is not None and (many or path.is_dir())
        self._inputs = {_identity(file) for file in inputs} - {None}

    def target(self, utterance: Utterance) -> Path | None:
        if self._path is None or not self._in_folder:
            return self._path
        return self._path / f"{utterance.id}.{self._format.replace('textgrid', 'TextGrid')}"

    def check(self, utterance: Utterance) -> None:
        """Raise if the result could not be written, before any time is spent on it."""
        if (target := self.target(utterance)) is None:
            return
        with blame(target.parent):
            target.parent.mkdir(parents=True, exist_ok=True)
        if (identity := _identity(target)) is None:
            return
        if identity in self._inputs:
            raise FileError(target, "it is an input, and inputs are never overwritten; choose another -o")
        beside_audio = target.resolve().with_suffix("") == utterance.audio.path.resolve().with_suffix("")
        if (self._in_folder or beside_audio) and not self._overwrite:
            with blame(target):
                content = target.read_bytes()
            if content and _receipt(target, content) not in self._receipts:
                raise FileError(
                    target,
                    "it exists, and is not as latticework wrote it; choose another -o, or pass --overwrite",
                )

    def write(self, utterance: Utterance, transcript: Transcript) -> None:
        text = render(transcript, self._format)
        if (target := self.target(utterance)) is None:
            if self._many and self._format == "txt":
                text = f"{'_'.join(utterance.id.split())} {' '.join(transcript.text.split())}\n"
            sys.stdout.buffer.write(encode(text))
            sys.stdout.flush()
            return
        content = encode(text)
        with contextlib.suppress(OSError):  # without its receipt a file is only the better protected
            self._ledger.parent.mkdir(parents=True, exist_ok=True)
            with self._ledger.open("a") as ledger:
                print(_receipt(target, content), file=ledger)
        with atomic_write(target) as file:
            file.write(content)

    @cached_property
    def _ledger(self) -> Path:
        """The receipts for one folder. They live in the cache, so that the folder holds results alone."""
        assert self._path is not None
        folder = (self._path if self._in_folder else self._path.parent).resolve()
        return cache_dir() / "receipts" / hashlib.sha256(bytes(folder)).hexdigest()[:32]

    @cached_property
    def _receipts(self) -> set[str]:
        return set(self._ledger.read_text().split()) if self._ledger.is_file() else set()


def _receipt(target: Path, content: bytes) -> str:
    return hashlib.sha256(os.fsencode(target.name) + b"\0" + content).hexdigest()[:32]


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one regular file; None if there is no such file."""
    with contextlib.suppress(OSError):
        if path.is_file():
            status = path.stat()
            return status.st_dev, status.st_ino
    return None
