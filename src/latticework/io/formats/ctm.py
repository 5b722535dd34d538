"""NIST's time-marked conversation files: id, channel, start, duration, word and perhaps a confidence."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from latticework._runtime.files import read_text
from latticework.errors import FileError
from latticework.io.formats import CueLimits
from latticework.text import join_words
from latticework.transcript import LATEST_TIME, Transcript, Word

_CHANNEL = re.compile("[0-9]+|[AB]")  # a speaker who is named so is a channel


def write(transcript: Transcript, limits: CueLimits) -> str:
    def field(text: str) -> str:
        return "_".join(text.split()) or "_"

    def channel(word: Word) -> str:
        return word.speaker if word.speaker and _CHANNEL.fullmatch(word.speaker) else "1"

    # sclite wants one channel after the other, each in the order of time.
    rows = sorted(transcript.timed_words(), key=lambda row: (channel(row[2]), row[0]))
    name = re.sub("^;;", "__", field(transcript.id))  # or each line would be a comment
    return "".join(
        f"{name} {channel(word)} {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"{field(word.word)} {word.confidence:.3f}\n"
        for start, end, word in rows
    )


def read(path: Path, encoding: str) -> list[Transcript]:
    """A transcript for each id. Where an id has several channels, they are its speakers."""
    recordings = defaultdict(list)
    for name, channel, word in read_rows(path, encoding):
        recordings[name].append((channel, word))
    transcripts = []
    for name, rows in recordings.items():
        has_speakers = len({channel for channel, _ in rows}) > 1
        words = [replace(word, speaker=channel) if has_speakers else word for channel, word in rows]
        words.sort(key=lambda word: word.start or 0)
        duration = max(word.end or 0 for word in words)
        transcripts.append(Transcript(name, duration, join_words(word.word for word in words), tuple(words)))
    return transcripts or [Transcript(path.stem, 0.0, "", ())]


def read_rows(path: Path, encoding: str) -> Iterator[tuple[str, str, Word]]:
    """The id, the channel and the word of each line."""
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(";;"):
            if "<ALT_BEGIN>" in line.upper():
                raise FileError(path, "it offers alternative words, which only sclite can score", number)
            try:
                name, channel, begins, lasts, word, *rest = line.split()
                start, end = float(begins), float(begins) + max(float(lasts), 0)
            except ValueError:
                end = math.nan
            if not abs(end) < LATEST_TIME:
                raise FileError(path, "a CTM line is: id, channel, start, duration, word", number)
            yield name, channel, Word(word, max(start, 0), round(max(end, 0), 6), _confidence(rest))


def _confidence(fields: list[str]) -> float:
    """Some tools write "NA" there, or a log score."""
    with suppress(IndexError, ValueError):
        if 0 <= (confidence := float(fields[0])) <= 1:
            return confidence
    return 1.0
