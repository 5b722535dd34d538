"""NIST's formats for references, STM and TRN, and how its scorer `sclite` pairs them with hypotheses."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from latticework.errors import FileError
from latticework.io.delimited import by_id
from latticework.io.formats.tables import Texts
from latticework.text import fold_case, join_words, plain_words

_SECONDS = r"(\d++(?:\.\d*)?|\.\d+)"
_STM_LINE = re.compile(rf"(\S+)\s+(\S+)\s+\S+\s+{_SECONDS}\s+{_SECONDS}(?:\s+<[^<>]*>)?(?:\s+(.*))?")
_TRN_LINE = re.compile(r"(.*)\(([^()\s]+)(?: -?\d+)?\)")  # Sphinx puts a score after the id
_CHOICE = re.compile(r"(\{[^{}/]*/[^{}]*\}|(?<!\S)\([^()\s]+\)(?!\S))")
_BAND = 8  # words
_IGNORED = "IGNORE_TIME_SEGMENT_IN_SCORING"


class Part(NamedTuple):
    """Some of what was said in a recording: all of it, a segment or a word. Times are in seconds."""

    text: str
    channel: str = ""
    start: float | None = None
    end: float | None = None


Side = dict[str, list[Part]]
"""The parts of each id."""

_Cell = tuple[int, tuple]
"""The fewest edits so far, and the texts that give them: nested pairs of the last and all before it."""
_EDITS = itemgetter(0)


def read_stm(path: Path, content: str) -> Side:
    side: Side = {}
    shape = "an STM line is: id, channel, speaker, start, end, words"
    for _, line in _lines(path, content, _STM_LINE, shape):
        name, channel, start, end, text = line.groups("")
        side.setdefault(name, []).append(Part(text, channel, float(start), float(end)))
    return side


def read_trn(path: Path, content: str) -> Texts:
    lines = _lines(path, content, _TRN_LINE, "a TRN line is the words, and then the id in round brackets")
    return by_id(path, ((number, line[2], line[1]) for number, line in lines))


def trn_ids(content: str) -> list[str]:
    """What would be the ids of a TRN file, or nothing if this cannot be one."""
    try:
        return [line[2] for _, line in _lines(Path(), content, _TRN_LINE, "")]
    except FileError:
        return []


def _lines(
    path: Path, content: str, pattern: re.Pattern[str], shape: str
) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in enumerate(map(str.strip, content.split("\n")), 1):
        if line and not line.startswith(";;"):
            if (found := pattern.fullmatch(line)) is None:
                raise FileError(path, shape, number)
            yield number, found


def by_segment(name: str, segments: Sequence[Part], words: Sequence[Part]) -> Iterator[tuple[str, str, str]]:
    """A name, the reference and the hypothesis for each segment of one channel that is to be scored.

    A word belongs to the first segment that ends after the word's middle, or else to the last.
    """
    segments = _in_order(segments)
    ends = list(accumulate((segment.end or 0 for segment in segments[:-1]), max))
    heard: list[list[str]] = [[] for _ in segments]
    for word in _in_order(words):
        heard[bisect_right(ends, ((word.start or 0) + (word.end or 0)) / 2)].append(word.text)
    for number, (segment, texts) in enumerate(zip(segments, heard, strict=True), 1):
        if _IGNORED not in segment.text.upper():
            yield f"{name} #{number} at {segment.start:g} s", segment.text, join_words(texts)


def channels(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """The parts of each channel, in order. The sides of a call are A and B to some, and 1 and 2 to others."""
    found: dict[str, list[Part]] = {}
    for part in parts:
        found.setdefault({"A": "1", "B": "2"}.get(part.channel.upper(), part.channel), []).append(part)
    return {channel: _in_order(found[channel]) for channel in sorted(found)}


def whole_text(parts: Sequence[Part], other: str = "") -> str:
    """All that was said: channel after channel, unless the `other` text goes through them by time."""
    orders = [part for each in channels(parts).values() for part in each], _in_order(parts)
    texts = (join_words(part.text for part in order if _IGNORED not in part.text.upper()) for order in orders)
    return _nearest(list(dict.fromkeys(texts)), other)


def choose(reference: str, hypothesis: str) -> str:
    """Settle each choice, `{ one / other / @ }`, and each optional `(word)`, in the hypothesis's favour.

    This is the edit distance over all the ways at once, in a band around the alignment of the longest ones.
    """
    if not _CHOICE.search(reference):
        return reference
    slots, heard = list(_slots(reference)), _keys(hypothesis)
    longest = [max(ways.values(), key=len) for ways in slots]
    places = [
        run.dest_start + step * (run.tag != "delete")
        for run in Levenshtein.opcodes(list(chain(*longest)), heard, score_hint=64)
        for step in range(run.src_end - run.src_start)
    ] + [len(heard)]
    row: list[_Cell] = [(0, ())]  # for the heard words up to `low`, and up to each one after it
    low = 0
    for ways, (start, end) in zip(slots, pairwise(accumulate(map(len, longest), initial=0)), strict=True):
        first, last = max(places[start] - _BAND, 0), min(places[start] + end - start + _BAND, len(heard))
        edits, taken = row[-1]
        row += [(edits + inserted, taken) for inserted in range(1, last - low - len(row) + 2)]
        row, low = row[first - low : last - low + 1], first
        rows = [_through(row, text, words, heard[first:last]) for text, words in ways.items()]
        row = [min(cells, key=_EDITS) for cells in zip(*rows, strict=True)]
    texts, taken = [], row[-1][1]
    while taken:
        text, taken = taken
        texts.append(text)
    return "".join(reversed(texts))


def _slots(reference: str) -> Iterator[dict[str, list[str]]]:
    """For each choice, the text and the words of each way. Other words get a slot each, before their text."""
    for index, piece in enumerate(_CHOICE.split(reference)):
        if index % 2:
            ways = [way.replace("@", "").strip() for way in piece[1:-1].split("/")] + [""] * (piece[0] == "(")
            yield {way: _keys(way) for way in ways}
        else:
            yield from ({"": [word]} for word in _keys(piece))
            yield {piece: []}


def _through(row: list[_Cell], text: str, words: list[str], heard: list[str]) -> list[_Cell]:
    """The row of the table after one way."""
    for word in words:
        above, row = row, [(row[0][0] + 1, row[0][1])]
        for other, (paired, deleted) in zip(heard, pairwise(above), strict=True):
            edits, taken = min((paired[0] - (word == other), paired[1]), deleted, row[-1], key=_EDITS)
            row.append((edits + 1, taken))
    return [(edits, (text, taken)) for edits, taken in row] if text else row


def _keys(text: str) -> list[str]:
    return plain_words(fold_case(text))


def _in_order(parts: Sequence[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: part.start or 0)


def _nearest(texts: Sequence[str], other: str) -> str:
    if len(texts) == 1:
        return texts[0]
    words = _keys(other)
    return min(texts, key=lambda text: Levenshtein.distance(_keys(text), words, score_hint=64))
