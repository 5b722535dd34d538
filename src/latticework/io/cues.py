"""Grouping timed words into subtitle cues."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from latticework.text import Break, breaks, word_spans
from latticework.transcript import Cue, Transcript, Word

_LINE_COLUMNS = 42
_LONGEST_CUE = 7.0
_LONGEST_PAUSE = 1.2


class _Shown(NamedTuple):
    """A spoken word, with the space and the break that follow it in the text."""

    text: str
    start: float
    end: float
    parting: Break


def new_cues(transcript: Transcript) -> list[Cue]:
    """Cues of at most two lines, broken at sentences and pauses. Unspoken words are left out."""
    words = _shown_words(transcript)
    ends = [
        index + 1
        for index, (word, following) in enumerate(pairwise(words))
        if word.parting == Break.SENTENCE or following.start - word.end > _LONGEST_PAUSE
    ]
    sentences = [words[start:end] for start, end in pairwise([0, *ends, len(words)]) if start < end]
    return [
        Cue(part[0].start, part[-1].end, _lines(part)) for whole in sentences for part in _readable(whole)
    ]


def _shown_words(transcript: Transcript) -> list[_Shown]:
    text, spans, end = transcript.text, [], 0
    for word in transcript.words:
        start = text.index(word.word, end)
        spans.append((start, end := start + len(word.word)))
    shown: list[_Shown] = []
    for word, (_, end), parting in zip(transcript.words, spans, breaks(text, spans), strict=True):
        if word.start is not None and word.end is not None:
            shown.append(
                _Shown(word.word + " " * text[end : end + 1].isspace(), word.start, word.end, parting)
            )
        elif shown:
            shown[-1] = shown[-1]._replace(parting=max(shown[-1].parting, parting))
    return shown


def _columns(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text))


def _readable(words: Sequence[_Shown]) -> Iterator[Sequence[_Shown]]:
    """Halve a sentence at its best joints until each part can be read at a glance."""
    if len(words) == 1 or (words[-1].end - words[0].start <= _LONGEST_CUE and _line_break(words) is not None):
        yield words
        return
    edges = list(accumulate(_columns(word.text) for word in words))

    def appeal(cut: int) -> float:
        balance = min(edges[cut - 1], edges[-1] - edges[cut - 1]) / edges[-1]
        pause = min(words[cut].start - words[cut - 1].end, 0.5)
        return balance * (1 + 2 * words[cut - 1].parting + 4 * pause)

    cut = max(range(1, len(words)), key=appeal)
    yield from _readable(words[:cut])
    yield from _readable(words[cut:])


def _line_break(words: Sequence[_Shown]) -> int | None:
    """How many words go on the first line. None if two lines cannot hold them all."""
    edges = list(accumulate(_columns(word.text) for word in words))
    room = _LINE_COLUMNS + 1  # a line's last space is not shown
    if edges[-1] <= _LINE_COLUMNS:
        return len(words)
    fitting = [cut for cut, edge in enumerate(edges, 1) if edge <= room and edges[-1] - edge < room]
    return min(
        fitting,
        key=lambda cut: abs(2 * edges[cut - 1] - edges[-1]) - 20 * words[cut - 1].parting,
        default=None,
    )


def _lines(words: Sequence[_Shown]) -> str:
    cut = _line_break(words) or len(words)
    return "\n".join(
        "".join(word.text for word in line).strip() for line in (words[:cut], words[cut:]) if line
    )


def retimed_cues(cues: Sequence[Cue], words: Sequence[Word]) -> list[Cue]:
    """The user's own cues, moved to where their words are spoken. `words` are the words of all cues.

    A cue with no spoken word, such as "[music]", moves as its neighbours do, and stays between them.
    """
    bounds = pairwise(accumulate((len(word_spans(cue.text)) for cue in cues), initial=0))
    spoken = {}
    for index, (first, last) in enumerate(bounds):
        own = words[first:last]
        if any(word.start is not None and any(map(str.isalnum, word.word)) for word in own):
            times = [time for word in own for time in (word.start, word.end) if time is not None]
            spoken[index] = Cue(times[0], times[-1], cues[index].text)
    moved = dict(spoken)
    for before, after in pairwise([-1, *spoken, len(cues)]):
        if silent := cues[before + 1 : after]:
            earliest, latest = 0.0, math.inf
            shifts = []
            if before in spoken:
                earliest = spoken[before].end
                shifts.append(earliest - cues[before].end)
            if after in spoken:
                latest = spoken[after].start
                shifts.append(latest - cues[after].start)
            shift = sum(shifts) / max(len(shifts), 1)
            for index, cue in enumerate(silent, before + 1):
                start, end = (min(max(time + shift, earliest), latest) for time in (cue.start, cue.end))
                moved[index] = Cue(start, end, cue.text)
    return [moved[index] for index in range(len(cues))]
