"""Praat's TextGrids. Tiers are named as the Montreal Forced Aligner names them: "Ann - words"."""

import re
from bisect import bisect_left
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import getTextgridAsStr, parseTextgridStr

from latticework._runtime.files import blame, read_text
from latticework.errors import FileError, LatticeworkError
from latticework.io.formats import CueLimits
from latticework.io.formats.cues import spread_words
from latticework.text import join_words, word_spans
from latticework.transcript import LATEST_TIME, Gap, Phone, Transcript, Word

Interval = tuple[float, float, str]

# "ORT" is MAUS's name for the words.
_WORD_TIER = re.compile(r"(?:overlap \d+ - )?(?:(.*?)[\W_]+)?words?|ort(?:-mau)?", re.IGNORECASE)
_PHONE_TIER = re.compile(r"(?:(.*?)[\W_]+)?phones?", re.IGNORECASE)
_HEADER = re.compile(r'\W*File type = "ooTextFile')
_PAUSE_LABELS = ("sil", "sp", "<sil>", "<eps>", "<p:>")
_SLIGHT_OVERLAP = 0.05  # seconds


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
        lane = next((lane for lane in lanes if not lane or lane[-1][1] <= latest), None)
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
    """praatio's `openTextgrid` would refuse intervals that overlap by a rounding error."""
    try:
        return [
            Tier(tier["name"], None, False, tier["xmax"], _without_pauses(tier["entries"]))
            for tier in parseTextgridStr(content + "\n")["tiers"]
            if tier["class"] == "IntervalTier"
        ]
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError) as error:
        raise LatticeworkError("it cannot be read as a TextGrid in one of Praat's text formats") from error


def _without_pauses(entries: Iterable[Interval]) -> list[Interval]:
    intervals = [(max(float(start), 0), max(float(end), 0), label) for start, end, label in entries]
    if not all(start <= end < LATEST_TIME for start, end, _ in intervals):
        raise ValueError("an interval ends before it begins")
    return sorted(interval for interval in intervals if interval[2].lower() not in _PAUSE_LABELS)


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
