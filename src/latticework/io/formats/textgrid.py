"""Praat's TextGrids. Tiers are named as the Montreal Forced Aligner names them: "Ann - words"."""

import re
from bisect import bisect_left
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from praatio.utilities.textgrid_io import getTextgridAsStr

from latticework._runtime.files import blame, read_text
from latticework.errors import FileError, LatticeworkError
from latticework.io.formats import CueLimits
from latticework.io.formats.cues import spread_words
from latticework.text import join_words, word_spans
from latticework.transcript import LATEST_TIME, Gap, Phone, Transcript, Word

Interval = tuple[float, float, str]

# "ORT" is MAUS's name for the words.
_SPEAKER = r"(?:(.*?)(?<![\W_])[\W_]++)?"
_WORD_TIER = re.compile(rf"(?:overlap \d+ - )?{_SPEAKER}words?|ort(?:-mau)?", re.IGNORECASE)
_PHONE_TIER = re.compile(rf"{_SPEAKER}phones?", re.IGNORECASE)
_HEADER = re.compile(r'\W*File type = "ooTextFile')
# Praat's long and short formats are the same strings and numbers. Names, indices and comments mean nothing.
_VALUE = re.compile(
    r'"(?P<string>(?:[^"]|"")*+)"|(?P<number>[-+]?(?:\d++\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|\[ ?\d* ?\]|!.*'
)
_PAUSE_LABELS = ("", "sil", "sp", "<sil>", "<eps>", "<p:>")
_SLIGHT_OVERLAP = 0.05  # seconds
_LANES_TRIED = 16  # besides the last; to try them all would take quadratic time


class Tier(NamedTuple):
    """What one speaker says: in words if it `has_words`, and else in utterances. Pauses are left out."""

    name: str
    speaker: str | None
    has_words: bool
    end: float
    intervals: list[Interval]


def write(transcript: Transcript, limits: CueLimits) -> str:
    timed = transcript.timed_words()
    tiers: dict[str, list[Interval]] = defaultdict(list)
    for start, end, word in timed:
        prefix = f"{' '.join(word.speaker.split())} - " if word.speaker else ""
        tiers[f"{prefix}words"].append((start, end, word.word))
        if word.phones is not None:
            tiers[f"{prefix}phones"] += [(phone.start, phone.end, phone.phone) for phone in word.phones]
    tiers = tiers or {"words": []}
    if transcript.gaps:
        tiers["gaps"] = [(gap.start, gap.end, gap.text) for gap in transcript.gaps]
    # Praat refuses a grid of no length.
    ends = (end for intervals in tiers.values() for _, end, _ in intervals)
    span = {"xmin": 0, "xmax": float(max(transcript.duration, 0.001, *ends))}
    described = [
        {"class": "IntervalTier", "name": f"overlap {index} - " * bool(index) + name, "entries": lane, **span}
        for name, intervals in tiers.items()
        for index, lane in enumerate(_lanes(intervals))
    ]
    return getTextgridAsStr({"tiers": described, **span}, "long_textgrid", includeBlankSpaces=True)


def _lanes(intervals: Iterable[Interval]) -> list[list[Interval]]:
    """A tier's intervals cannot overlap, so those of cues that show together take further tiers."""
    lanes: list[list[Interval]] = [[]]
    for start, end, label in (interval for interval in intervals if interval[0] < interval[1]):
        latest = min(start + _SLIGHT_OVERLAP, (start + end) / 2)
        tried = [*lanes[:_LANES_TRIED], lanes[-1]]
        lane = next((lane for lane in tried if not lane or lane[-1][1] <= latest), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append((float(max(start, lane[-1][1]) if lane else start), float(end), label))
    return lanes


def speech_tiers(path: Path, encoding: str = "utf-8") -> list[Tier]:
    """The tiers of words if there are any. Otherwise each tier is a speaker's utterances."""
    return _speech(_interval_tiers(path, encoding))


def _interval_tiers(path: Path, encoding: str) -> list[Tier]:
    content = read_text(path, encoding_of(path, encoding))
    try:
        return _parse(content)
    except LatticeworkError as error:
        raise FileError(path, str(error)) from error


def encoding_of(path: Path, usual: str) -> str:
    """Praat saves all but ASCII as UTF-16."""
    with blame(path), path.open("rb") as file:
        return "utf-16" if file.read(2) in (BOM_UTF16_BE, BOM_UTF16_LE) else usual


def parse_tiers(content: str) -> list[Tier] | None:
    """`speech_tiers` of a file's content; None if it is no TextGrid."""
    return _speech(_parse(content)) if _HEADER.match(content) else None


def _parse(content: str) -> list[Tier]:
    """praatio's reader would take a file that is cut short, drop minus signs, and see syntax in labels."""
    values = _Values(content)
    tiers = []
    if not values.string().startswith("ooTextFile") or values.string() != "TextGrid":
        raise values.fault("it is in neither of Praat's text formats")
    values.span()
    for _ in range(int(values.number())):
        has_intervals, name, (_, end) = values.string() == "IntervalTier", values.string(), values.span()
        count = values.number()
        entries: list[Interval] = []
        while len(entries) < count or values.has("number"):  # who adds an entry by hand forgets the count
            times = values.span() if has_intervals else (values.number(), 0.0)
            entries.append((*times, values.string()))
        if has_intervals:
            said = sorted(entry for entry in entries if entry[2].lower() not in _PAUSE_LABELS)
            tiers.append(Tier(name, None, False, end, said))
    if values.has("string"):
        raise values.fault("it has more tiers than its header states")
    return tiers


class _Values:
    """The strings and numbers of a file, one after the other."""

    def __init__(self, content: str) -> None:
        self._content, self._at = content, 0
        self._rest = (value for value in _VALUE.finditer(content) if value.lastgroup)
        self._next = next(self._rest, None)

    def has(self, kind: str) -> bool:
        return self._next is not None and self._next.lastgroup == kind

    def string(self) -> str:
        return self._take("string").replace('""', '"').strip()

    def number(self) -> float:
        """Negative ones count as 0."""
        if (number := float(self._take("number"))) >= LATEST_TIME:
            raise self.fault(f"{number:g} is too large")
        return max(0.0, number)

    def span(self) -> tuple[float, float]:
        start, end = self.number(), self.number()
        if end < start:
            raise self.fault("an interval ends before it begins")
        return start, end

    def fault(self, cause: str) -> LatticeworkError:
        line = self._content.count("\n", 0, self._at) + 1
        return LatticeworkError(f"it cannot be read as a TextGrid, at line {line}: {cause}")

    def _take(self, kind: str) -> str:
        if (value := self._next) is None:
            raise self.fault("it is cut short")
        self._at, self._next = value.start(), next(self._rest, None)
        if value.lastgroup != kind:
            raise self.fault(f"a {kind} should stand where {value[0][:40]} does")
        return value[kind]


def _speech(tiers: list[Tier]) -> list[Tier]:
    named = [(tier, _WORD_TIER.fullmatch(tier.name)) for tier in tiers]
    if of_words := [tier._replace(speaker=name[1], has_words=True) for tier, name in named if name]:
        return of_words
    if len(tiers) > 1:
        tiers = [
            tier for tier in tiers if tier.name.lower() != "notes" and not _PHONE_TIER.fullmatch(tier.name)
        ]
    return [tier._replace(speaker=tier.name) for tier in tiers] if len(tiers) > 1 else tiers


def read(path: Path, encoding: str) -> list[Transcript]:
    """All speakers' words in the order of time, with their phones and the gaps."""
    tiers = _interval_tiers(path, encoding)
    if not (speech := _speech(tiers)):
        raise FileError(path, 'it needs a tier named "words", or one for each speaker')
    phones = {name[1]: tier.intervals for tier in tiers if (name := _PHONE_TIER.fullmatch(tier.name))}
    passages = sorted(
        (passage for tier in speech for passage in _passages(tier, phones.get(tier.speaker))),
        key=lambda passage: passage[0],
    )
    words = tuple(word for *_, said in passages for word in said)
    gaps = tuple(
        Gap(*entry)
        for tier in tiers
        if tier.name == "gaps" and speech[0].has_words
        for entry in tier.intervals
    )
    text = join_words(label for _, label, _ in passages)
    return [Transcript(path.stem, max(tier.end for tier in speech), text, words, gaps)]


def _passages(tier: Tier, phones: list[Interval] | None) -> Iterator[tuple[float, str, list[Word]]]:
    """The start, the label and the words of each interval."""
    middles = [(start + end) / 2 for start, end, _ in phones or ()]
    for start, end, label in tier.intervals:
        if tier.has_words and len(label.split()) == 1:
            inside = phones and phones[bisect_left(middles, start) : bisect_left(middles, end)]
            timed = None if inside is None else tuple(Phone(name, *span) for *span, name in inside)
            words = [Word(label, start, end, 1.0, phones=timed, speaker=tier.speaker)]
        else:
            written = [label[first:last] for first, last in word_spans(label)]
            words = [replace(word, speaker=tier.speaker) for word in spread_words(written, start, end)]
        yield start, label, words
