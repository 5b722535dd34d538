"""Reading references and hypotheses, to score one against the other."""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from latticework._runtime.files import blame, read_text
from latticework.errors import FileError
from latticework.io.delimited import by_id
from latticework.io.formats import FORMATS, format_of, nist, read_transcripts, tables
from latticework.io.formats.nist import Part, Side
from latticework.io.formats.tables import Texts
from latticework.text import fold_case, is_unspaced, plain_words

log = logging.getLogger(__name__)

_ID_LIKE = re.compile(
    r"(?=[^A-Za-z]*[A-Za-z]\D*\d"
    r"|\S*(?:[^\W\d]-?\d+$|\d[-_]\d|_|\w[/\\]\w|\w\.(?:[a-z]{3,4}|WAV|FLAC)$|^0\d|\d{5}))"
    r"\S*(?<![,.!?;:])"
)
_ROW = re.compile(r"(?m)^([^\s|,;]+)(?:\||[,;]\S|\t[^\t\n]*\t\S)")  # an id, and no mere space after it
_SUFFIX = re.compile(r"\.[a-z]\w{2,3}$")
_JSON = (".json", ".jsonl", ".ndjson")


class _Reading(NamedTuple):
    """How to read the files of one side."""

    encoding: str
    column: str  # of a table that holds both sides
    needs_times: bool = False


def read_pair(
    reference: Path, hypothesis: Path, encoding: str, ids: bool | None = None
) -> tuple[Texts, Texts]:
    """Both sides, by id. Two files of one text each are paired whatever their names.

    A plain file may be `id text` lines or one text. `ids` says which; by default, the two sides tell.
    `encoding` is the reference's. A hypothesis is in UTF-8, as our results are.
    """
    by_time = _kind(reference) == ".stm"
    truth = _read(reference, _Reading(encoding, tables.REFERENCE_COLUMN), ids)
    try:
        guess = _read(hypothesis, _Reading("utf-8", tables.HYPOTHESIS_COLUMN, by_time), ids)
    except FileError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        raise FileError(
            error.path, "a hypothesis must be UTF-8 text; --encoding is for the reference"
        ) from error
    if ids is None:
        ids = _are_ids(truth, guess, hypothesis)
    if isinstance(truth, str):
        truth = _as_side(tables.read_lines(reference, truth) if ids else {reference.stem: truth})
    if isinstance(guess, str):
        guess = _as_side(tables.read_lines(hypothesis, guess) if ids else {hypothesis.stem: guess})
    if len(truth) == len(guess) == 1 and not ids:
        guess = dict(zip(truth, guess.values(), strict=True))
    truth, guess = _named_channels(truth, guess), _named_channels(guess, truth)
    references, hypotheses = _paired(truth, _renamed(guess, truth), by_time)
    if _kind(reference) in (".stm", ".trn"):
        references = {key: nist.choose(text, hypotheses.get(key, "")) for key, text in references.items()}
    is_txt = hypothesis.is_dir() or _kind(hypothesis) == ".txt"
    return references, _best_of_lists(references, hypotheses) if is_txt else hypotheses


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _as_side(texts: Texts) -> Side:
    return {key: [Part(text)] for key, text in texts.items()}


def _are_ids(truth: Side | str, guess: Side | str, hypothesis: Path) -> bool:
    """Whether the first fields of the plain sides' lines are ids. Where that is in doubt they are words."""
    firsts = [re.findall(r"(?m)^[^\S\n]*(\S+)", side) for side in (truth, guess) if isinstance(side, str)]
    if isinstance(truth, str) and isinstance(guess, str):
        alike = [_look_like_ids(truth, firsts[0]), _look_like_ids(guess, firsts[1])]
        could_be = bool(firsts[1]) and set(firsts[1]) <= set(firsts[0])
        if all(alike) or (alike[0] and could_be) or (any(alike) and not all(firsts)):
            return True
        if any(alike) and len(firsts[alike.index(True)]) > 1:
            lacking = (
                "they do, and the reference's do not" if alike[1] else "they do not, and the reference's do"
            )
            raise FileError(
                hypothesis, f"do its lines begin with ids? It seems {lacking}; give --ids or --no-ids"
            )
    elif firsts:
        known, text = (guess, truth) if isinstance(truth, str) else (truth, guess)
        could_be = not set(_renamed({first: [] for first in firsts[0]}, known)).isdisjoint(known)
        if (_look_like_ids(str(text), firsts[0]) and (could_be or len(firsts[0]) > 1)) or (
            could_be and len(known) > 1
        ):
            return True
    else:
        return False
    if could_be and len(set(firsts[0])) == len(firsts[0]) and (len(firsts[0]) > 1 or len(firsts) == 1):
        log.warning("First fields such as %r count as words; if they are ids, give --ids", firsts[0][0])
    return False


def _look_like_ids(text: str, firsts: list[str]) -> bool:
    """Whether most lines begin as no sentence does, or all are numbered, or have a tab after one field."""
    if is_unspaced(text) and len(firsts) == len(text.split()):  # each line is a sentence with no spaces
        return False
    if 2 * sum(_ID_LIKE.fullmatch(first) is not None for first in firsts) > len(firsts):
        return True
    if len(firsts) != len(set(firsts)) or not firsts:
        return False
    if len(firsts) > 1 and all(first.isdecimal() and len(first) < 10 for first in firsts):
        return max(map(int, firsts)) - min(map(int, firsts)) == len(firsts) - 1 and min(map(int, firsts)) < 2
    return len(re.findall(r"(?m)^\S+\t[^\t\n]*$", text)) == len(firsts)


def _renamed(side: Side, known: Collection[str]) -> Side:
    """The side with the other's spelling of each id. As a file's name, `speaker/a.wav` loses its slash, its
    suffix, or its folder.
    """

    def flat(key: str) -> str:
        return re.sub(r"[/\\_ ]", "-", _SUFFIX.sub("", fold_case(key)))

    def last(key: str) -> str:
        return flat(re.split(r"[/\\]", key)[-1])

    for mine, theirs in (flat, flat), (last, flat), (flat, last):
        spare = [(theirs(key), key) for key in known if key not in side]
        unknown = [(mine(key), key) for key in side if key not in known] if spare else []
        counts, names = Counter(form for form, _ in spare + unknown), dict(spare)
        new = {key: names[form] for form, key in unknown if form in names and counts[form] == 2}
        side = {new.get(key, key): parts for key, parts in side.items()}
    return side


def _named_channels(side: Side, other: Side) -> Side:
    """Where the other side has an id for each channel, such as `call-A`, this one gets them too."""
    named: Side = {}
    for key, parts in side.items():
        for channel, each in nist.channels(parts).items() if parts and key not in other else [("", parts)]:
            spellings = channel, {"1": "A", "2": "B"}.get(channel, channel)
            names = (f"{key}{joint}{spelling}" for spelling in spellings for joint in "-_" if channel)
            named.setdefault(next((name for name in names if name in other), key), []).extend(each)
    return named


def _paired(truth: Side, guess: Side, by_time: bool) -> tuple[Texts, Texts]:
    rows = [row for key in truth if key in guess for row in _rows(key, truth[key], guess[key], by_time)]
    references = {key: text for key, text, _ in rows}
    hypotheses = {key: text for key, _, text in rows}
    for texts, side, other in (references, truth, guess), (hypotheses, guess, truth):
        texts |= {key: nist.whole_text(parts) for key, parts in side.items() if key not in other}
    return references, hypotheses


def _rows(key: str, truth: list[Part], guess: list[Part], by_time: bool) -> Iterator[tuple[str, str, str]]:
    """A name, a reference and a hypothesis for each channel or segment that both sides tell apart."""
    said, heard = nist.channels(truth), nist.channels(guess)
    pairs = {key: (truth, guess)}
    if "" not in said and "" not in heard and max(len(said), len(heard)) > 1:
        pairs = {f"{key} channel {name}": (said.get(name, []), heard.get(name, [])) for name in said | heard}
    for name, (old, new) in pairs.items():
        if by_time and len(nist.channels(old)) == 1 and all(part.start is not None for part in new):
            yield from nist.by_segment(name, old, new)
        else:
            text = nist.whole_text(old, nist.whole_text(new))
            yield name, text, nist.whole_text(new, text)


def _best_of_lists(references: Texts, hypotheses: Texts) -> Texts:
    """With `--nbest`, a `txt` result has a text a line. Such lines resemble one another, and the reference is
    about as long as one of them. The files vote, since the rivals of a short text need not be alike.
    """
    lists = {key: lines for key, text in hypotheses.items() if len(lines := text.rstrip().split("\n")) > 1}
    votes = []
    for key in lists.keys() & references.keys():
        first, *others = lines = lists[key]
        lengths = [len(plain_words(text)) for text in (references[key], first, hypotheses[key])]
        votes.append(
            len(set(lines)) == len(lines)
            and abs(lengths[0] - lengths[1]) < abs(lengths[0] - lengths[2])
            and median(Levenshtein.normalized_similarity(first, line, score_hint=0.9) for line in others[:9])
            >= 0.5
        )
    if 2 * sum(votes) <= len(votes):
        return hypotheses
    log.warning(
        "%d hypotheses are n-best lists, such as %s; their first lines count", len(lists), next(iter(lists))
    )
    return hypotheses | {key: lines[0] for key, lines in lists.items()}


def _read(path: Path, reading: _Reading, ids: bool | None = None) -> Side | str:
    """The texts by id, or the content of a plain file."""
    if path.is_dir():
        return _read_folder(path, reading)
    if (kind := _kind(path)) in _JSON:
        return _read_json(path, reading)
    if _is_timed(path):
        return _read_result(path, reading)
    if path.name == "metadata.csv" and path.with_name("wavs").is_dir():  # LJ Speech has two texts a line
        return _read_corpus(path, reading)
    content = read_text(path, reading.encoding)
    if kind == ".stm":
        return nist.read_stm(path, content)
    names = nist.trn_ids(content) if ids is None else []
    if kind == ".trn" or (names and all(map(_ID_LIKE.fullmatch, names))):
        return _as_side(nist.read_trn(path, content))
    if re.match(r"\s*(?:WEBVTT|\d+\s+[\d:,.]+ *-->)", content):
        return _read_result(path, reading)
    rows = sum(bool(_ID_LIKE.fullmatch(first)) and first.isascii() for first in _ROW.findall(content))
    is_table = kind in (".csv", ".tsv") or (ids is not False and 2 * rows > content.strip().count("\n") + 1)
    found = tables.read_columns(path, content, reading.column, is_table)
    return found if isinstance(found, str) else _as_side(found)


def _is_timed(path: Path) -> bool:
    return (format := format_of("_" + _kind(path))) is not None and FORMATS[format].is_timed


def _read_folder(folder: Path, reading: _Reading) -> Side:
    from latticework.io.corpus import audio_files, read_table, visible_files  # slow to import

    if (folder / "text").is_file():
        return _as_side(read_table(folder / "text", reading.encoding))
    files = visible_files(folder)
    if audio_files(files) and (side := _read_corpus(folder, reading)):
        return side
    side = {}
    versions: dict[Path, list[Path]] = {}
    for file in files:
        if file.name.endswith(".trans.txt"):
            side |= _as_side(read_table(file, reading.encoding))
        elif _kind(file) in (".txt", ".lab") or _is_timed(file):
            versions.setdefault(file.relative_to(folder).with_suffix(""), []).append(file)
    stems = Counter(name.name for name in versions)
    newest = {name: max(each, key=_age_rank) for name, each in versions.items()}
    if several := [newest[name] for name, each in versions.items() if len(each) > 1]:
        log.warning(
            "%d ids have files in several formats; the newest is read, such as %s", len(several), several[0]
        )
    for name, file in newest.items():
        found = _read(file, reading, ids=False)
        parts = (
            [Part(found)] if isinstance(found, str) else [part for each in found.values() for part in each]
        )
        side[name.name if stems[name.name] == 1 else name.as_posix()] = parts
    if not side:
        raise FileError(folder, "it holds no texts")
    return side


def _age_rank(file: Path) -> tuple[int, bool, bool]:
    """Of files of one age, JSON and plain text hold the words most exactly."""
    with blame(file):
        return file.stat().st_mtime_ns, _kind(file) == ".json", _kind(file) == ".txt"


def _read_corpus(path: Path, reading: _Reading) -> Side:
    from latticework.io.corpus import read_corpus

    utterances = read_corpus(path, encoding=reading.encoding)
    return _as_side(
        {
            item.id: item.read_text(reading.encoding)
            for item in utterances
            if item.text is not None or item.text_file
        }
    )


def _read_json(path: Path, reading: _Reading) -> Side:
    """A manifest, or objects with an id and a text, such as our own results: one document, or one a line."""
    content = read_text(path, reading.encoding).strip()
    try:
        document, end = json.JSONDecoder().raw_decode(content)
        if "audio_filepath" in document or "file_name" in document:
            return _read_corpus(path, reading)
        if isinstance(document, dict) and (
            "final" in document or (reading.needs_times and document.get("words"))
        ):
            return _read_result(path, reading)
        documents = document if isinstance(document, list) else [{"id": path.stem} | document]
        documents += (json.loads(line) for line in content[end:].split("\n") if line.strip())
        rows = ((0, str(each["id"]), "" if each["text"] is None else str(each["text"])) for each in documents)
        return _as_side(by_id(path, rows))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise FileError(
            path, 'it must hold JSON objects with "text", and "id" or "audio_filepath"'
        ) from error


def _read_result(path: Path, reading: _Reading) -> Side:
    """A CTM file's channels come as its speakers. The times of words in subtitles are mere estimates."""
    if _kind(path) == ".textgrid":
        from latticework.io.formats.textgrid import speech_tiers

        if len(tiers := speech_tiers(path)) > 1 and not tiers[0].has_words:  # some may be phones or glosses
            raise FileError(path, 'it needs a tier named "words", or only one tier')
    side: Side = {}
    is_ctm = _kind(path) == ".ctm"
    for result in read_transcripts(path, reading.encoding):
        if is_ctm or (reading.needs_times and result.subtitles is None):
            timed = result.timed_words()
            side[result.id] = [
                Part(word.word, is_ctm * (word.speaker or ""), start, end) for start, end, word in timed
            ]
        else:
            side[result.id] = [Part(result.text)]
    return side
