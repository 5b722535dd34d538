"""What the subtitle formats share. Each is a `Dialect`, which finds the cues in a document and prints one.

pysubs2 reads none of them for us. It takes WebVTT's notes and cue names for speech, drops cue settings and a
last line that is a number, ignores the order of fields that an ASS file declares, and has no LRC or SBV.
And a user's document is changed in place, which needs the offsets of its times.
"""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from latticework._runtime.files import read_text
from latticework.errors import FileError, LatticeworkError
from latticework.io.formats import FORMATS, CueLimits
from latticework.io.formats.cues import new_cues, own_cues, spread_words
from latticework.text import is_unspaced
from latticework.transcript import Cue, Subtitles, Transcript, Word

Span = tuple[int, int]

WORD_JOINER = "\u2060"
"""Invisible. It keeps players from taking text for a tag, a code or a time, where a format has no escape."""

_ROLLING_SHARE = 0.25  # of the cues, which must add to what the one before shows
_ROLLING_GAP = 0.5  # seconds


class Entry(NamedTuple):
    """A cue, and where its times and its marked-up text stand in the document."""

    cue: Cue
    start: Span
    end: Span | None
    body: Span


class Dialect(ABC):
    """A subtitle format."""

    name: str
    markup: re.Pattern[str]
    word_time: re.Pattern[str] | None = None  # the time of a single word, between two brackets
    ending = "\n\n"  # of a block

    @abstractmethod
    def entries(self, document: str) -> list[Entry] | None:
        """The cues in the order of the document. None if it is not in this format."""

    @abstractmethod
    def stamp(self, seconds: float) -> str: ...

    @abstractmethod
    def escape(self, text: str) -> str: ...

    @abstractmethod
    def unescape(self, text: str) -> str: ...

    @abstractmethod
    def block(self, cue: Cue, number: int) -> str:
        """A whole cue, without its `ending`."""

    def document(self, cues: Sequence[Cue]) -> str:
        """A new file."""
        return "".join(self.block(cue, number) + self.ending for number, cue in enumerate(cues, 1))

    def time_of(self, stamp: str) -> float:
        return seconds(stamp)

    def shown(self, body: str) -> str:
        """What a player shows of a marked-up text."""
        return tidy(self.unescape(self.markup.sub("", body)))

    def read(self, path: Path, encoding: str) -> list[Transcript]:
        document = read_text(path, encoding)
        if subtitles := parse_subtitles(document):
            return [transcript_of(path.stem, subtitles)]
        if document.strip():
            raise FileError(path, "it holds no subtitle cues")
        return [Transcript(path.stem, 0.0, "", ())]

    def write(self, transcript: Transcript, limits: CueLimits) -> str:
        """A text that came from subtitles keeps its cues, and in their own format all else too."""
        if (source := transcript.subtitles) is None:
            return self.document(new_cues(transcript, limits))
        cues = own_cues(transcript, source, limits)
        if source.format == self.name and source.document:
            return self.reprint(source.document, cues)
        return self.document(sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start))

    def reprint(self, document: str, cues: Sequence[Cue], delay: float = 0.0) -> str:
        """The document with these cues, later by `delay`. A new cue goes after the one before it."""
        entries = self.entries(document) or []
        if not entries:
            return self.document(cues) if cues else document
        edits: list[tuple[Span, str]] = []
        entry, moved = entries[0], set()
        for cue in cues:
            if cue.place is None:
                edits.append(((entry.body[1],) * 2, self.ending + self.added(cue, document, entry)))
                continue
            if not 0 <= cue.place < len(entries):
                raise LatticeworkError(f"the subtitles' document has no cue number {cue.place + 1}")
            entry = entries[cue.place]
            body = document[slice(*entry.body)]
            if (cue.start, cue.end) != (entry.cue.start, entry.cue.end):
                times = [(entry.start, cue.start), (entry.end, cue.end)]
                edits += [(span, self.stamp(time + delay)) for span, time in times if span]
                if entry.body not in moved:
                    body = self._moved(body, entry.cue, cue, delay)
            moved.add(entry.body)  # where a line serves several times, its words have those of the first
            if cue.text != entry.cue.text:
                body = self._reworded(body, cue.text)
            if body != document[slice(*entry.body)]:
                edits.append((entry.body, body))
        return _edited(document, edits).rstrip() + self.ending

    def added(self, cue: Cue, document: str, neighbour: Entry) -> str:
        """The block of a cue that is new to a document."""
        return self.block(cue, 0)

    def _moved(self, body: str, old: Cue, new: Cue, delay: float) -> str:
        """The times of single words move with their cue, and stay within it."""

        def move(found: re.Match[str]) -> str:
            time = self.time_of(found[0][1:-1]) - delay + new.start - old.start
            return found[0][0] + self.stamp(max(min(time, new.end), new.start) + delay) + found[0][-1]

        return self.word_time.sub(move, body) if self.word_time else body

    def _reworded(self, body: str, text: str) -> str:
        """Another text under the same markup, which moves with the characters around it."""
        from rapidfuzz.distance import Levenshtein

        runs = [self.unescape(run) for run in self.markup.split(body)]
        changes = Levenshtein.opcodes("".join(runs), text, score_hint=64).as_list()
        cuts, at = [], 0
        for run in runs[:-1]:
            at += len(run)
            moved = (
                min(new + at - old, new_end) for _, old, old_end, new, new_end in changes if at < old_end
            )
            cuts.append(next(moved, len(text)) if at else 0)
        pieces = (self.escape(text[start:end]) for start, end in pairwise([0, *cuts, len(text)]))
        return "".join(
            piece + tag for piece, tag in zip(pieces, [*self.markup.findall(body), ""], strict=True)
        )


def _edited(document: str, edits: Iterable[tuple[Span, str]]) -> str:
    """Of two edits to the same stretch, the first holds."""
    parts, at = [], 0
    for (start, end), replacement in sorted(edits, key=lambda edit: edit[0]):
        if start >= at:
            parts += [document[at:start], replacement]
            at = end
    return "".join([*parts, document[at:]])


def tidy(text: str) -> str:
    """Without word joiners, and without empty lines, which would end a cue."""
    return "\n".join(filter(None, (line.strip() for line in text.replace(WORD_JOINER, "").split("\n"))))


def seconds(stamp: str) -> float:
    """Of a time such as 1:02:03,5 or 02:03.500."""
    parts = stamp.replace(",", ".").split(":")[::-1]
    return round(sum(float(part) * 60**place for place, part in enumerate(parts)), 3)


def clock(seconds: float, digits: int) -> tuple[int, int, str]:
    """The hours, the minutes, and the seconds with this many digits after the point."""
    minutes, ticks = divmod(round(max(seconds, 0) * 10**digits + 1e-6), 60 * 10**digits)
    return minutes // 60, minutes % 60, f"{ticks / 10**digits:0{digits + 3}.{digits}f}"


def bad_times(document: str, offset: int, example: str) -> LatticeworkError:
    line = document.count("\n", 0, offset) + 1
    return LatticeworkError(f"line {line} of the subtitles needs times like {example}")


def parse_subtitles(document: str) -> Subtitles | None:
    """The cues of a document in any of our formats, in the order of their times. None if it is plain text."""
    document = document.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    for dialect in (row.codec for row in FORMATS.values() if row.home.startswith("subtitles.")):
        if (entries := dialect.entries(document)) is not None:
            cues = [replace(entry.cue, place=place) for place, entry in enumerate(entries)]
            cues.sort(key=lambda cue: cue.start)
            return Subtitles(dialect.name, document, tuple(_with_repeats(cues)))
    return None


def _with_repeats(cues: list[Cue]) -> Iterator[Cue]:
    """Mark what is shown again and not said again: in rolling captions, and in a cue's second layer.

    In other files, a line that comes twice was said twice.
    """
    counts = [0, *(_repeated(before, cue) for before, cue in pairwise(cues))]
    growing = sum(0 < count < len(cue.text) for count, cue in zip(counts, cues, strict=False))
    is_rolling = growing >= max(2, _ROLLING_SHARE * len(cues))
    for index, (count, cue) in enumerate(zip(counts, cues, strict=False)):
        is_layer = count == len(cue.text) and cue.start == cues[index - 1].start < cue.end
        yield replace(cue, repeated=count) if count and (is_rolling or is_layer) else cue


def _repeated(before: Cue, cue: Cue) -> int:
    """How many characters at the start of a cue are the last lines of the one before."""
    lines = before.text.split("\n") if before.text and cue.start - before.end < _ROLLING_GAP else []
    for shown in ("\n".join(lines[first:]) for first in range(max(len(lines) - 4, 0), len(lines))):
        rest = cue.text.removeprefix(shown)
        if rest != cue.text and (not rest[:1].strip() or is_unspaced(rest[0])):
            return len(cue.text) - len(rest.lstrip())
    return 0


def transcript_of(name: str, subtitles: Subtitles) -> Transcript:
    """The words of each cue share its time. Labels and tags take none."""
    from latticework.text.printed import Kind, read_printed

    tokens, voices = read_printed(subtitles.text), subtitles.voices()
    token_starts, voice_starts = [token.start for token in tokens], [offset for offset, _ in voices]
    words = []
    for cue, (start, end) in zip(subtitles.cues, subtitles.spans(), strict=True):
        inside = tokens[bisect_right(token_starts, start - 1) : bisect_right(token_starts, end - 1)]
        said = [token.text for token in inside if token.kind is Kind.WORD]
        timed = iter(spread_words(said, cue.start, max(cue.end, cue.start)))
        for token in inside:
            word = (
                next(timed)
                if token.kind is Kind.WORD
                else Word(token.text, None, None, 0.0, "unspoken", kind=token.kind.value)
            )
            speaker = voices[bisect_right(voice_starts, token.start) - 1][1] or token.speaker
            words.append(replace(word, speaker=speaker) if speaker else word)
    duration = max((max(cue.start, cue.end) for cue in subtitles.cues), default=0.0)
    return Transcript(name, duration, subtitles.text, tuple(words), subtitles=subtitles)
