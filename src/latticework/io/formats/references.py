"""Reading references and hypotheses, to score one against the other."""

import json
import re
from collections import defaultdict
from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException, TextgridStateError

from latticework._runtime.files import blame, read_text
from latticework.errors import FileError, LatticeworkError
from latticework.io.corpus import audio_files, is_corpus, read_corpus, read_table, visible_files
from latticework.io.formats.subtitles import parse_subtitles
from latticework.text import join_words

Texts = dict[str, str]

# Where a folder has one id in several formats, the last of these is read.
_SUFFIXES = (".textgrid", ".vtt", ".srt", ".ctm", ".lab", ".txt", ".json")
_WORD_TIER = re.compile(r"(.* - )?words?", re.IGNORECASE)  # aligners put a speaker's name first
_ID_LIKE = re.compile(r"\S*([A-Za-z]\S*\d|\d[-_]|_|\d{3})\S*")


def read_pair(
    reference: Path, hypothesis: Path, encoding: str, ids: bool | None = None
) -> tuple[Texts, Texts]:
    """Both sides, by id. Two files of one text each are paired whatever their names.

    A plain file may be `id text` lines or one text. `ids` says which; by default, the two sides tell.
    """
    paths = reference, hypothesis
    plain = [path for path in paths if not is_corpus(path) and path.suffix.lower() not in _STRUCTURED]
    sides = {path: _read_structured(path, encoding) for path in paths if path not in plain}
    if ids is None:
        firsts = [
            [line.split()[0] for line in read_text(path, encoding).split("\n") if line.strip()]
            for path in plain
        ]
        ids = _are_ids(firsts, [list(texts) for texts in sides.values()])
    for path in plain:
        sides[path] = read_table(path, encoding) if ids else {path.stem: read_text(path, encoding)}
    references, hypotheses = sides[reference], sides[hypothesis]
    if len(references) == len(hypotheses) == 1 and not ids:
        hypotheses = dict(zip(references, hypotheses.values(), strict=True))
    return references, hypotheses


def _are_ids(firsts: list[list[str]], known: list[list[str]]) -> bool:
    """Whether the first fields of the plain files' lines are ids, given the ids of the other side."""
    if not firsts:
        return False
    if known:
        return not set(firsts[0]).isdisjoint(known[0])
    references, hypotheses = firsts
    if references and all(map(_ID_LIKE.fullmatch, references + hypotheses)):
        return True
    return (
        len(references) == len(set(references)) > 1
        and len(hypotheses) > 1
        and set(hypotheses) <= set(references)
    )


def _read_structured(path: Path, encoding: str) -> Texts:
    if not path.is_dir():
        return _STRUCTURED.get(path.suffix.lower(), _read_json)(path, encoding)
    if (path / "text").is_file():
        return read_table(path / "text", encoding)
    files = visible_files(path)
    if audio_files(files) and (texts := _corpus_texts(path, encoding)):
        return texts
    texts = {}
    by_stem: dict[str, Path] = {}
    for file in (file for suffix in _SUFFIXES for file in files if file.suffix.lower() == suffix):
        if file.name.endswith(".trans.txt"):
            texts |= read_table(file, encoding)
        elif by_stem.get(file.stem, file).parent != file.parent:
            raise FileError(file, f"{by_stem[file.stem]} has the same id")
        else:
            by_stem[file.stem] = file
    for stem, file in by_stem.items():
        reader = _STRUCTURED.get(file.suffix.lower())
        texts[stem] = " ".join(reader(file, encoding).values()) if reader else read_text(file, encoding)
    if not texts:
        raise FileError(path, "it holds no texts")
    return texts


def _corpus_texts(path: Path, encoding: str) -> Texts:
    utterances = read_corpus(path, encoding=encoding)
    return {
        item.id: item.read_text(encoding) for item in utterances if item.text is not None or item.text_file
    }


def _read_json(path: Path, encoding: str) -> Texts:
    """A manifest, or our own results: one document, or one a line."""
    content = read_text(path, encoding).strip()
    try:
        document, end = json.JSONDecoder().raw_decode(content)
        if "audio_filepath" in document:
            return _corpus_texts(path, encoding)
        documents = [document, *(json.loads(line) for line in content[end:].split("\n") if line.strip())]
        return {str(each["id"]): str(each["text"]) for each in documents}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FileError(
            path, 'it must hold JSON objects with "text", and "id" or "audio_filepath"'
        ) from error


def _read_ctm(path: Path, encoding: str) -> Texts:
    words = defaultdict(list)
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip() and not line.startswith(";;"):
            if "<ALT_BEGIN>" in line.upper():
                raise FileError(path, "it offers alternative words, which only sclite can score", number)
            try:
                name, _, start, _, word = line.split()[:5]
                words[name].append((float(start), number, word))
            except ValueError as error:
                raise FileError(path, "a CTM line is: id, channel, start, duration, word", number) from error
    return {name: join_words(word for *_, word in sorted(timed)) for name, timed in words.items()}


def _read_subtitles(path: Path, encoding: str) -> Texts:
    content = read_text(path, encoding)
    try:
        subtitles = parse_subtitles(content)
    except LatticeworkError as error:
        raise FileError(path, str(error)) from error
    if subtitles is None and content.strip():
        raise FileError(path, "it holds no subtitle cues")
    return {path.stem: " ".join(cue.text for cue in subtitles.cues) if subtitles else ""}


def _read_textgrid(path: Path, encoding: str) -> Texts:
    """All speakers' words in the order of time, or else the only tier. The file states its encoding."""
    try:
        with blame(path):
            grid = textgrid.openTextgrid(
                str(path), False, reportingMode="silence", duplicateNamesMode="rename"
            )
    except TextgridStateError as error:
        raise FileError(path, " ".join(str(error).split())) from error
    except (ValueError, LookupError, AttributeError, PraatioException) as error:
        raise FileError(path, "it is not a TextGrid in one of Praat's text formats") from error
    tiers = [tier for tier in grid.tiers if _WORD_TIER.fullmatch(tier.name)]
    if not tiers and len(grid.tiers) != 1:
        raise FileError(path, 'it needs a tier named "words", or only one tier')
    entries = sorted((entry[0], entry.label) for tier in tiers or grid.tiers for entry in tier.entries)
    return {path.stem: join_words(label for _, label in entries)}


_STRUCTURED = {
    ".json": _read_json,
    ".ctm": _read_ctm,
    ".srt": _read_subtitles,
    ".vtt": _read_subtitles,
    ".textgrid": _read_textgrid,
}
