"""Where results go, which files they may replace, and the receipts that let a rerun skip them.

The rule, for every command: a file is replaced only if it is empty, or still exactly what we wrote from
the same recording, or `overwrite` is given. Inputs and recordings never are.
"""

import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from latticework._runtime.cache import cache_dir
from latticework._runtime.digests import digest_bytes, digest_file, digest_values
from latticework._runtime.files import StrPath, atomic_write, blame
from latticework.errors import FileError, OptionsError
from latticework.io.formats import FORMATS, checked_format, format_of

RECEIPTS = ".latticework"
_VERSION = 1
_RAW_SUFFIXES = (".pcm", ".raw")
# On Windows "C:a" names another folder, and "a:b" a hidden stream of the file "a".
_UNSAFE = re.compile(r"[/\\\0\ud800-\udc7f\udd00-\udfff]" + r'|[\1-\37:*?"<>|]' * (os.name == "nt"))


class Receipt(NamedTuple):
    """What is known of a result. Receipts are stored with these field names.

    Attributes:
        source: the digest of all that it was made from. Empty if no rerun should skip it.
        findings: for a run's summary. They hold none of the user's words.
        recording: the digest of its audio file. A path would not do: recorders use the same names every day.
            Empty if the command had no recording, and in the receipts of release 0.1.
    """

    source: str = ""
    findings: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    recording: str = ""


_BARE = Receipt()


class Outputs:
    """One file or, given a `suffix`, the files `<name><suffix>` in a folder.

    Each result has a receipt of its own, so runs can share a folder with no lock. Those of a folder lie
    hidden in it and move with it. That of a lone file lies in the cache, and not among the user's files.

    Args:
        inputs: the files that the command reads.
        models: those that it loads. What a model's folder holds is an input, unless it is a result of ours.
    """

    def __init__(
        self,
        path: StrPath,
        suffix: str | None = None,
        *,
        inputs: Iterable[StrPath | None] = (),
        models: Iterable[StrPath] = (),
        overwrite: bool = False,
    ) -> None:
        self._path, self._suffix, self._overwrite = Path(path), suffix, overwrite
        self._inputs, self._models = inputs, models
        folder = self._path if suffix is not None else self._path.parent
        with blame(path):
            if suffix is None and self._path.is_dir():
                raise FileError(path, "it is a folder; -o takes the name of a file")
            folder.mkdir(parents=True, exist_ok=True)
            if suffix is not None:
                (folder / RECEIPTS).mkdir(exist_ok=True)
        cached = cache_dir("results") / digest_bytes(bytes(folder.resolve()))
        self._receipt_folders = [folder / RECEIPTS, cached] if (folder / RECEIPTS).is_dir() else [cached]
        self._latest: tuple[str, Receipt] | None = None  # so that a stream can go on with no cache

    def target(self, name: str = "") -> Path:
        return self._path / (name + self._suffix) if self._suffix is not None else self._path

    def check(self, name: str = "", recording: str = "") -> Receipt | None:
        """The rule: raise if the file in the way must be kept. Returns its receipt, if it has one."""
        target = self.target(name)
        if (identity := _identity(target)) is None:
            return None
        is_input = identity in self._input_identities
        receipt = None if is_input else self._receipt_of(target)
        if is_input or (not receipt and identity in self._model_identities):
            raise FileError(target, "it is an input, and inputs are never overwritten; choose another -o")
        if not target.stat().st_size:
            return receipt
        if receipt is None:
            _refuse_recording(target)
            self._refuse(target, "it exists, and is not as latticework wrote it")
        elif recording and receipt.recording not in ("", recording):
            self._refuse(target, "it holds the result of another recording")
        return receipt

    def write(self, name: str, content: bytes, receipt: Receipt = _BARE) -> None:
        target = self.target(name)
        if self._suffix is None or not receipt.source:
            with self.replacing(name, receipt), atomic_write(target, sole_writer=True) as file:
                file.write(content)
            return
        # A corpus run must resume after a kill, so no result may ever stand without its true receipt:
        # the old result goes, then the receipt is renamed, and then the new result.
        self.check(name, receipt.recording)  # the run may have begun days ago
        with atomic_write(target, sole_writer=True) as file:
            file.write(content)
            file.flush()  # a full disk shows here, before the old result is given up
            with self._new_receipt(target, digest_bytes(content), receipt):
                if target.is_file():
                    target.resolve().unlink()

    @contextmanager
    def replacing(self, name: str = "", receipt: Receipt = _BARE) -> Iterator[None]:
        """Around a writer that replaces the file whole. A kill may lose the receipt, but not the file."""
        self.check(name, receipt.recording)
        yield
        if (target := self.target(name)).is_file():
            self._latest = digest_file(target), receipt
            with suppress(FileError), self._new_receipt(target, *self._latest):
                pass

    def _refuse(self, target: Path, cause: str) -> None:
        if not self._overwrite:
            raise FileError(target, f"{cause}; choose another -o, or pass --overwrite")

    def _receipt_of(self, target: Path) -> Receipt | None:
        content = digest_file(target)
        if self._latest and self._latest[0] == content:
            return self._latest[1]
        found = (_read_receipt(folder / _receipt_name(target), content) for folder in self._receipt_folders)
        return next(filter(None, found), None)

    @contextmanager
    def _new_receipt(self, target: Path, content: str, receipt: Receipt) -> Iterator[None]:
        """It is on the disk on entry, and takes its name on exit."""
        record = {"version": _VERSION, "file": target.name, "content": content} | receipt._asdict()
        with atomic_write(self._receipt_folders[0] / _receipt_name(target), sole_writer=True) as file:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            yield

    @cached_property
    def _input_identities(self) -> set[tuple[int, int] | None]:
        return {_identity(Path(file)) for file in self._inputs if file}

    @cached_property
    def _model_identities(self) -> set[tuple[int, int] | None]:
        return {_identity(file) for model in self._models for file in Path(model).glob("*")}


def safe_name(name: str) -> str:
    """An id as the name of a file, which cannot lead out of its folder."""
    return _UNSAFE.sub("_", name)


def resolve_output(
    output: str | None, format: str | None, default_format: str, *, many: bool = False, **rules: Any
) -> tuple[str, Outputs | None]:
    """The format and the files that `-o` and `--format` mean. None stands for standard output.

    Args:
        many: whether the user gave a corpus or several inputs, even if they hold one utterance.
        rules: as for `Outputs`.
    """
    if output is None or output in ("-", "/dev/stdout"):
        format = checked_format(format or default_format)
        if many and not FORMATS[format].concatenates:
            raise OptionsError(f"several recordings as {format} need a folder: give -o")
        return format, None
    path = Path(output)
    with blame(path):
        is_folder = output.endswith(("/", "\\")) or path.is_dir()
    named = None if is_folder else format_of(path)
    if many and (named or path.is_file()):
        raise OptionsError(f"-o {output}: several recordings need a folder, and --format")
    if path.suffix and not (is_folder or many or named or format):
        _refuse_recording(path)  # the likely cause: `-o *.flac`
        raise OptionsError(f"-o {output}: {path.suffix} names no format; give --format {'|'.join(FORMATS)}")
    format = checked_format(format or named or default_format)
    return format, Outputs(path, FORMATS[format].suffix if many or is_folder else None, **rules)


def _refuse_recording(path: Path) -> None:
    """Known by its suffix, since it may be damaged or have no header, or else by its sound."""
    if not (path.is_file() and path.stat().st_size):
        return
    from latticework.io.audio import Recording
    from latticework.io.corpus import audio_files

    if not (audio_files([path.resolve()]) or path.suffix.lower() in _RAW_SUFFIXES):
        try:
            next(Recording(path).blocks(16_000))
        except FileError:
            return
    raise FileError(path, "it is a recording, and recordings are never overwritten; choose another -o")


def _receipt_name(target: Path) -> str:
    """A result's own name may be as long as a name can be."""
    return digest_values(target.name)


def _read_receipt(path: Path, content: str) -> Receipt | None:
    """None if it is missing, damaged or for other content."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        if record["version"] > _VERSION:
            raise FileError(path, "this receipt is from a newer version of latticework; upgrade to use it")
        if record["content"] == content:
            return Receipt(str(record["source"]), dict(record["findings"]), str(record.get("recording", "")))
    return None


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one regular file; None if there is no such file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_dev, status.st_ino
    return None
