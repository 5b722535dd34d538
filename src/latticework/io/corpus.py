"""Corpora: folder trees, LibriSpeech lists, Kaldi data directories, manifests and the tables of data sets."""

import itertools
import json
import logging
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from latticework._runtime.files import StrPath, read_blocks, read_text
from latticework.errors import FileError
from latticework.io.audio import Recording
from latticework.io.corpus_tables import (
    FILE_COLUMNS,
    SPEAKER_COLUMNS,
    TEXT_COLUMNS,
    TIME_COLUMNS,
    Row,
    table_rows,
)
from latticework.io.delimited import id_lines
from latticework.io.outputs import safe_name

_AUDIO_SUFFIX = re.compile(
    r"\.(3gp|aac|ac3|aif[cf]?|amr|ape|au|avi|caf|flac|flv|m4[abv]|mk[av]|mov|mp[234]|mpe?g|m?ts|og[agv]|opus"
    r"|rf64|sph|spx|w64|wave?|webm|wm[av]|wv)",
    re.IGNORECASE,
)
_TEXT_SUFFIXES = (".txt", ".lab")
_MANIFEST_SUFFIXES, _TABLE_SUFFIXES = (".jsonl", ".json", ".ndjson"), (".tsv", ".csv")
_LISTS = ("validated.tsv", "metadata.csv", "metadata.jsonl")  # each stands for the folder that holds it


@dataclass(frozen=True, slots=True)
class Utterance:
    """One recording of a corpus. Its text, if any, is `text` or else the content of `text_file`.

    `fault` says why this entry cannot be used, which does not stop the others.
    """

    id: str
    audio: Recording
    speaker: str
    text: str | None = None
    text_file: Path | None = None
    fault: FileError | None = None

    def read_text(self, encoding: str = "utf-8") -> str:
        if self.text is not None:
            return self.text
        if self.text_file is None:
            raise FileError(self.audio.path, f"the corpus has no text for {self.id}")
        return read_text(self.text_file, encoding)


def is_corpus(path: StrPath) -> bool:
    """Whether the path names many recordings, as a folder, a manifest or a table does."""
    return Path(path).is_dir() or _has_suffix(Path(path), _MANIFEST_SUFFIXES + _TABLE_SUFFIXES)


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(suffixes)


def read_corpus(*paths: StrPath, encoding: str = "utf-8") -> list[Utterance]:
    """The utterances of corpora and of single audio files, in order, each with an id of its own."""
    utterances: list[Utterance] = []
    for path in map(Path, dict.fromkeys(paths)):
        if not is_corpus(path):
            found = [Utterance(path.stem, Recording(path), path.stem)]
        elif not path.is_dir():
            found = _read_list(path, encoding)
        elif (path / "wav.scp").is_file():
            found = list(_read_kaldi(path, encoding))
        else:
            found = _read_tree(path, encoding)
        if not found:
            raise FileError(path, "it holds no audio files")
        # Speakers of one name in two inputs are two speakers.
        utterances += [replace(u, speaker=f"{path}/{u.speaker}") for u in found] if len(paths) > 1 else found
    return _with_distinct_ids(utterances)


def files_of(utterances: Sequence[Utterance], *, texts: bool) -> list[Path]:
    """The audio files, and with `texts` the files of text beside them."""
    beside = [item.text_file for item in utterances if texts and item.text_file]
    return [item.audio.path for item in utterances] + beside


def read_table(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """A file of `id value` lines. A value may be empty."""
    return id_lines(path, read_text(path, encoding))


def visible_files(root: Path) -> list[Path]:
    """The files below a folder, sorted, through links too. No hidden ones, such as macOS's `._a.wav`."""
    files, seen = [], set()
    for folder, children, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        children[:] = [] if real in seen else sorted(name for name in children if not name.startswith("."))
        if real not in seen:
            files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
        seen.add(real)
    return files


def audio_files(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if _AUDIO_SUFFIX.fullmatch(file.suffix)]


def _read_tree(root: Path, encoding: str) -> list[Utterance]:
    files = visible_files(root)
    audio = audio_files(files)
    beside = {
        file.with_suffix(""): file
        for suffix in _TEXT_SUFFIXES[::-1]
        for file in files
        if file.suffix.lower() == suffix
    }
    listed = {
        (file.parent, key): text
        for file in files
        if file.name.endswith(".trans.txt")
        for key, text in read_table(file, encoding).items()
    }
    listed_anywhere = {key: text for (_, key), text in listed.items()}
    stems = Counter(file.stem for file in audio)
    utterances = []
    for file, speaker in zip(audio, _speakers(audio), strict=True):
        text = (
            listed_anywhere.get(file.stem) if stems[file.stem] == 1 else listed.get((file.parent, file.stem))
        )
        utterances.append(
            Utterance(file.stem, Recording(file), speaker, text, beside.get(file.with_suffix("")))
        )
    return _as_listed(utterances, [file for name in _LISTS for file in files if file.name == name], encoding)


def _as_listed(found: list[Utterance], lists: list[Path], encoding: str) -> list[Utterance]:
    """A data set's list says which files below it count. One that names none of them is something else."""
    if not lists:
        return found
    by_path = {item.audio.path.absolute(): item for item in found}
    listed: dict[Path, list[Utterance]] = {}
    for path in lists:
        if path.parent not in listed and _is_list(path, encoding):
            items = _read_list(path, encoding)
            if any(item.audio.path.absolute() in by_path for item in items):
                listed[path.parent] = items
    utterances = []
    for item in itertools.chain(*listed.values()):
        known = by_path.pop(item.audio.path.absolute(), item)
        if item.text is None:
            item = replace(item, text=known.text, text_file=known.text_file)
        utterances.append(
            replace(item, speaker=known.speaker) if item.speaker == str(item.audio.path) else item
        )
    others = [item for item in by_path.values() if listed.keys().isdisjoint(item.audio.path.parents)]
    if unlisted := len(by_path) - len(others):
        logging.getLogger("latticework").warning("%d audio files are in no list, and are left out", unlisted)
    return utterances + others


def _is_list(path: Path, encoding: str) -> bool:
    opening = next(read_blocks(path, encoding), "")
    if _has_suffix(path, _TABLE_SUFFIXES):
        return table_rows(path, opening) is not None
    return any(f'"{name}"' in opening for name in FILE_COLUMNS)


def _speakers(files: Sequence[Path]) -> list[str]:
    """The folders at the first level that branches. A file at that level is its own speaker."""
    depth = len(Path(os.path.commonpath([file.parent for file in files])).parts) if files else 0
    return [file.parts[depth] if len(file.parts) > depth + 1 else file.stem for file in files]


def _read_kaldi(folder: Path, encoding: str) -> Iterator[Utterance]:
    def optional(name: str) -> dict[str, str]:
        return read_table(folder / name, encoding) if (folder / name).is_file() else {}

    scp = folder / "wav.scp"
    recordings, texts, speakers = read_table(scp, encoding), optional("text"), optional("utt2spk")
    segments = optional("segments")
    if not (folder / "segments").is_file():
        segments = {key: f"{key} 0 -1" for key in recordings}
    elif not segments:
        raise FileError(folder / "segments", "it is empty; without this file, each recording is taken whole")
    for key, segment in segments.items():
        try:
            name, start, end, *channel = segment.split()
            entry, fault = recordings[name], None
            audio = _stretch(_locate(entry, folder), float(start), None if float(end) == -1 else float(end))
            if channel[1:] or not all(map(str.isdecimal, channel)):
                raise ValueError("not a channel")
            audio = replace(audio, channel=int(channel[0]) if channel else None)  # as in extract-segments
        except (ValueError, KeyError):
            needs = "a recording of wav.scp, a start and a later end, and then at most a channel, from 0"
            audio, fault = Recording(scp), FileError(folder / "segments", f"{key} needs {needs}")
        else:
            if entry.endswith("|"):
                fault = FileError(scp, f"{name} is a command, and commands are never run; give a file's path")
        yield Utterance(key, audio, speakers.get(key, key), texts.get(key), fault=fault)


def _read_list(path: Path, encoding: str) -> list[Utterance]:
    content = read_text(path, encoding)
    rows = (table_rows if _has_suffix(path, _TABLE_SUFFIXES) else _manifest_rows)(path, content)
    if rows is None:
        raise FileError(path, 'it needs a header with "file_name" or "path", or else lines of id|text')
    utterances = []
    for row in rows:
        try:
            utterances.append(_entry(row, path.parent))
        except ValueError as error:
            raise FileError(path, str(error), row.line) from error
    return utterances


def _manifest_rows(path: Path, content: str) -> Iterator[Row]:
    for number, line in enumerate(content.split("\n"), 1):
        try:
            if line.strip():
                yield Row(number, entry if isinstance(entry := json.loads(line), dict) else {})
        except (ValueError, RecursionError) as error:
            cause = f"a manifest has one JSON object on each line, and this is not one ({error.args[0]})"
            raise FileError(path, cause.replace("line 1 ", ""), number) from error


def _entry(row: Row, folder: Path) -> Utterance:
    name, text, speaker = map(row.first, (FILE_COLUMNS, TEXT_COLUMNS, SPEAKER_COLUMNS))
    if not isinstance(name, str) or not name or "\0" in name:
        raise ValueError('each line must be an entry with a path as its "audio_filepath" or "file_name"')
    file = _locate(name, folder)
    offset, duration = map(row.cells.get, TIME_COLUMNS)
    try:
        start = float(offset or 0)
        # A duration with no offset describes the whole file, often rounded: it must not cut it.
        audio = _stretch(
            file, start, start + float(duration) if offset not in (None, "") and duration else None
        )
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f'"offset" and "duration" must be seconds, not {offset!r} and {duration!r}'
        ) from None
    speaker = file if speaker in (None, "") else speaker
    return Utterance(file.stem, audio, str(speaker), None if text is None else str(text))


def _stretch(path: Path, start: float, end: float | None) -> Recording:
    if not 0 <= start < (start + 1 if end is None else end) < math.inf:
        raise ValueError("not a stretch of time")
    return Recording(path, start, end)


def _locate(entry: str, folder: Path) -> Path:
    """A relative path counts from the list's folder or, as in Kaldi's recipes, from the current one.

    A list that was made on Windows has backslashes between its folders.
    """
    path = Path(os.path.expanduser(entry))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    found = next(filter(os.path.exists, (folder / path, path)), None)
    return found or (_locate(entry.replace("\\", "/"), folder) if "\\" in entry else folder / path)


def _with_distinct_ids(utterances: list[Utterance]) -> list[Utterance]:
    """Ids name files, on disks that may ignore case. Those that clash gain what tells them apart."""
    utterances = [
        item if (name := safe_name(item.id)) == item.id else replace(item, id=name) for item in utterances
    ]
    groups: dict[str, list[int]] = {}
    for index, item in enumerate(utterances):
        groups.setdefault(item.id.casefold(), []).append(index)
    taken = {key for key, group in groups.items() if len(group) == 1}
    counts: dict[str, int] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        for index, name in zip(group, _telling_names([utterances[i] for i in group]), strict=True):
            free = name
            while free.casefold() in taken:
                counts[name] = counts.get(name, 1) + 1
                free = f"{name}-{counts[name]}"
            taken.add(free.casefold())
            utterances[index] = replace(utterances[index], id=free)
    return utterances


def _telling_names(clashing: Sequence[Utterance]) -> Iterable[str]:
    """Each id with the folders, the suffix and the start time, as far as these differ."""
    paths = [item.audio.path.absolute() for item in clashing]
    folders = [path.parent.parts for path in paths]
    depth = len(os.path.commonprefix(folders))  # noqa: RUF071 (commonpath raises on two drives)
    suffixes_differ = len({path.suffix for path in paths}) > 1
    starts_differ = len({item.audio.start for item in clashing}) > 1
    for item, path in zip(clashing, paths, strict=True):
        parts = [*path.parts[depth:-1], item.id]
        parts += [path.suffix[1:]] * suffixes_differ + [
            f"{round(item.audio.start * 1000):08d}"
        ] * starts_differ
        yield safe_name("-".join(parts))
