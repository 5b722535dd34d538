"""LRC lyrics. A line shows from each of its times until the next time in the file."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from latticework.io.formats import MAX_CUE_SECONDS, CueLimits
from latticework.io.formats.subtitles import WORD_JOINER, Dialect, Entry, clock, seconds
from latticework.text import join_words
from latticework.transcript import Cue, Transcript

_TIME = r"\d{1,5}:[0-5]?\d(?:[.,]\d{1,3}|:\d\d)?"
_STAMP = re.compile(rf"\[({_TIME})\]")
_WITH_HOURS = re.compile(r"\d+:\d+:[0-5]\d")
_LINE = re.compile(rf"^[^\S\n]*((?:\[{_TIME}\][^\S\n]*)+)(.*)", re.MULTILINE)
_TAG = re.compile(r"^[^\S\n]*\[[A-Za-z#]+:.*\][^\S\n]*$", re.MULTILINE)
_OFFSET = re.compile(r"^[^\S\n]*\[offset: *([-+]?\d{1,7}) *\]", re.MULTILINE | re.IGNORECASE)
_SYNTAX = re.compile(r"[\[<](?=-?\d+:\d)|^\[")
_TIMED_SHARE = 0.8  # of the lines
_BRIEF_PAUSE = 0.5  # seconds, through which a line stays


class Lrc(Dialect):
    name = "lrc"
    markup = word_time = re.compile(rf"<{_TIME}>|\[{_TIME}\]")
    ending = "\n"

    def entries(self, document: str) -> list[Entry] | None:
        lines = list(_LINE.finditer(document))
        marks = [(stamp, line) for line in lines for stamp in _STAMP.finditer(document, *line.span(1))]
        if all(_WITH_HOURS.fullmatch(stamp[1]) for stamp, _ in marks):  # as in the transcript of an interview
            return None
        # Players pass over a line with no time. In a transcript, which gives whole seconds, it is speech.
        share = _TIMED_SHARE if any(re.search("[.,]", stamp[1]) for stamp, _ in marks) else 1
        if len(lines) < share * sum(bool(line.strip()) for line in _TAG.sub("", document).split("\n")):
            return None
        offset = _offset(document)
        timed = sorted(
            ((max(self.time_of(stamp[1]) - offset, 0), stamp, line) for stamp, line in marks),
            key=lambda mark: mark[0],
        )
        times = [time for time, *_ in timed]
        entries = []
        for start, stamp, line in timed:
            if text := self.shown(line[2]):
                end, clearing = start + MAX_CUE_SECONDS, None
                if (after := bisect_right(times, start)) < len(timed):
                    end, next_stamp, next_line = timed[after]
                    clearing = None if self.shown(next_line[2]) else next_stamp.span(1)
                entries.append(
                    Entry(Cue(round(start, 3), round(end, 3), text), stamp.span(1), clearing, line.span(2))
                )
        return entries

    def stamp(self, seconds: float) -> str:
        hours, minutes, rest = clock(seconds, 2)
        return f"{60 * hours + minutes:02}:{rest}"

    def time_of(self, stamp: str) -> float:
        """Some programs put a colon before the hundredths."""
        return seconds(".".join(stamp.rsplit(":", 1)) if stamp.count(":") == 2 else stamp)

    def escape(self, text: str) -> str:
        return _SYNTAX.sub(rf"\g<0>{WORD_JOINER}", join_words(text.split("\n")))

    def unescape(self, text: str) -> str:
        return text

    def block(self, cue: Cue, number: int) -> str:
        return f"[{self.stamp(cue.start)}]{self.escape(cue.said)}"

    def write(self, transcript: Transcript, limits: CueLimits) -> str:
        """A cue is one line here, and the width must hold for that."""
        is_cut = transcript.subtitles is None or limits.max_line_width
        return super().write(transcript, replace(limits, max_lines=1) if is_cut else limits)

    def document(self, cues: Sequence[Cue]) -> str:
        """An empty line clears the screen in a pause."""
        cues = [cue for cue in cues if cue.said]
        lines = []
        for cue, following in zip_longest(cues, cues[1:]):
            lines.append(self.block(cue, 0))
            if following is None or following.start - cue.end >= _BRIEF_PAUSE:
                lines.append(f"[{self.stamp(cue.end)}]")
        return "".join(line + self.ending for line in lines)

    def reprint(self, document: str, cues: Sequence[Cue], delay: float = 0.0) -> str:
        """One line may serve several times, so a change of words is written anew, under the file's tags."""
        delay += _offset(document)
        starts = [*sorted(cue.start for cue in cues), math.inf]
        # A later end would clear the next line.
        cues = [replace(cue, end=min(cue.end, starts[bisect_right(starts, cue.start)])) for cue in cues]
        texts = {place: entry.cue.text for place, entry in enumerate(self.entries(document) or [])}
        if {cue.place: cue.text for cue in cues} == texts:
            return super().reprint(document, cues, delay)
        delayed = (replace(cue, start=cue.start + delay, end=cue.end + delay) for cue in cues)
        tags = "".join(f"{tag}\n" for tag in _TAG.findall(document))
        return tags + self.document(sorted(delayed, key=lambda cue: cue.start))


def _offset(document: str) -> float:
    """The seconds by which the file asks for its lines to show early."""
    return int(found[1]) / 1000 if (found := _OFFSET.search(document)) else 0.0


LRC = Lrc()
