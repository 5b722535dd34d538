"""Grouping timed words into subtitle cues."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from latticework.text import Break, breaks, word_spans
from latticework.transcript import Cue, Transcript, Word

_LINE_COLUMNS = 42
_LONGEST_CUE = 7.0
_LONGEST_PAUSE = 1.2
_SENTENCE_PAUSE = 0.45  # the only sign of a sentence's end, in a text with no punctuation
_LEADS_ON = re.compile(
    "(an?|the|my|your|his|its|our|their|of|to|in|on|at|by|for|with|and|or|but) ", re.IGNORECASE
)


class _Shown(NamedTuple):
    """A spoken word, with the space and the break that follow it in the text."""

    text: str
    start: float
    end: float
    parting: Break
    width: int  # in columns
    leads_on: bool

    @property
    def ease(self) -> float:
        """How well a line ends on this word: above 0 at the text's breaks, and below 0 after "the"."""
        return self.parting or -0.25 * self.leads_on


def new_cues(transcript: Transcript) -> list[Cue]:
    """Cues of at most two lines, broken at sentences and pauses. Unspoken words are left out."""
    parts = (part for sentence in _sentences(_shown_words(transcript)) for part in _readable(sentence))
    return [Cue(part[0].start, part[-1].end, _lines(part)) for part in parts]


def _sentences(words: list[_Shown]) -> list[list[_Shown]]:
    """Split at the ends of sentences and at long pauses. An ornament such as "* * *" is no sentence."""
    is_bare = all(word.text.rstrip(" '")[-1:].isalnum() for word in words)
    pause = _SENTENCE_PAUSE if is_bare else _LONGEST_PAUSE
    sentences = [words[:1]] if words else []
    for before, word in pairwise(words):
        is_ornament = word.start == before.end and not _has_letters(word.text)
        if word.start - before.end > pause or (before.parting == Break.SENTENCE and not is_ornament):
            sentences.append([])
        sentences[-1].append(word)
    return sentences


def _has_letters(word: str) -> bool:
    return any(map(str.isalnum, word))


def _shown_words(transcript: Transcript) -> list[_Shown]:
    text, spans = transcript.text, transcript.word_spans()
    shown: list[_Shown] = []
    for word, (_, end), parting in zip(transcript.words, spans, breaks(text, spans), strict=True):
        if word.start is not None and word.end is not None:
            spaced = word.word + " " * text[end : end + 1].isspace()
            leads_on = _LEADS_ON.fullmatch(spaced) is not None
            shown.append(_Shown(spaced, word.start, word.end, parting, columns(spaced), leads_on))
        elif shown:
            shown[-1] = shown[-1]._replace(parting=max(shown[-1].parting, parting))
    return shown


def columns(text: str) -> int:
    """The width of a text. A Chinese character takes two columns."""
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text))


def _readable(words: Sequence[_Shown]) -> Iterator[Sequence[_Shown]]:
    """Halve a sentence at its best joints until each part can be read at a glance."""
    if len(words) == 1 or (words[-1].end - words[0].start <= _LONGEST_CUE and _line_break(words) is not None):
        yield words
        return
    edges = list(accumulate(word.width for word in words))

    def appeal(cut: int) -> float:
        balance = min(edges[cut - 1], edges[-1] - edges[cut - 1]) / edges[-1]
        pause = min(words[cut].start - words[cut - 1].end, 0.5)
        return balance * (1 + 2 * words[cut - 1].ease + 4 * pause)

    cut = max(range(1, len(words)), key=appeal)
    yield from _readable(words[:cut])
    yield from _readable(words[cut:])


def _line_break(words: Sequence[_Shown]) -> int | None:
    """How many words go on the first line. None if two lines cannot hold them all."""
    edges = list(accumulate(word.width for word in words))
    room = _LINE_COLUMNS + 1  # a line's last space is not shown
    if edges[-1] <= _LINE_COLUMNS:
        return len(words)
    fitting = [cut for cut, edge in enumerate(edges, 1) if edge <= room and edges[-1] - edge < room]
    return min(
        fitting,
        key=lambda cut: abs(2 * edges[cut - 1] - edges[-1]) - 24 * words[cut - 1].ease,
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
        if any(word.start is not None and _has_letters(word.word) for word in words[first:last]):
            times = [
                time for word in words[first:last] for time in (word.start, word.end) if time is not None
            ]
            spoken[index] = Cue(times[0], times[-1], cues[index].text)

    moved: list[Cue] = []
    for before, after in pairwise([-1, *spoken, len(cues)]):
        earliest = spoken[before].end if before in spoken else 0.0
        latest = spoken[after].start if after in spoken else math.inf
        shifts = [earliest - cues[before].end] if before in spoken else []
        shifts += [latest - cues[after].start] if after in spoken else []
        shift = sum(shifts) / max(len(shifts), 1)
        for cue in cues[before + 1 : after]:
            start, end = (min(max(time + shift, earliest), latest) for time in (cue.start, cue.end))
            moved.append(Cue(start, end, cue.text))
        moved += [spoken[after]] if after in spoken else []
    return moved
