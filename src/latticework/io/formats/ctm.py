"""NIST's time-marked conversation files: id, channel, start, duration, word and perhaps a confidence."""

import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from latticework._runtime.files import read_text
from latticework.errors import FileError
from latticework.io.formats import CueLimits
from latticework.text import join_words
from latticework.transcript import Transcript, Word


def write(transcript: Transcript, limits: CueLimits) -> str:
    def field(text: str) -> str:
        return "_".join(text.split())

    return "".join(
        f"{field(transcript.id)} 1 {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"{field(word.word)} {word.confidence:.3f}\n"
        for start, end, word in transcript.timed_words()
    )


def read(path: Path, encoding: str) -> list[Transcript]:
    """A transcript for each id. Where an id has several channels, they are its speakers."""
    rows = defaultdict(list)
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(";;"):
            if "<ALT_BEGIN>" in line.upper():
                raise FileError(path, "it offers alternative words, which only sclite can score", number)
            try:
                name, channel, start, length, word, *rest = line.split()
                begins, ends = float(start), float(start) + max(float(length), 0)
                if not math.isfinite(ends):
                    raise ValueError
            except ValueError as error:
                raise FileError(path, "a CTM line is: id, channel, start, duration, word", number) from error
            rows[name].append((begins, number, ends, channel, word, _confidence(rest)))
    transcripts = []
    for name, timed in rows.items():
        has_speakers = len({channel for _, _, _, channel, *_ in timed}) > 1
        words = tuple(
            Word(
                word,
                max(start, 0),
                round(max(end, 0), 6),
                confidence,
                speaker=channel if has_speakers else None,
            )
            for start, _, end, channel, word, confidence in sorted(timed)
        )
        duration = max(word.end or 0 for word in words)
        transcripts.append(Transcript(name, duration, join_words(word.word for word in words), words))
    return transcripts or [Transcript(path.stem, 0.0, "", ())]


def _confidence(fields: list[str]) -> float:
    """Some tools write "NA" there, or a log score."""
    with suppress(IndexError, ValueError):
        if 0 <= (confidence := float(fields[0])) <= 1:
            return confidence
    return 1.0
