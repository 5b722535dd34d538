"""Re-timing by the words alone."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from latticework.text import word_spans
from latticework.transcript import Cue, Word


def _has_letters(word: str) -> bool:
    return any(map(str.isalnum, word))


def retimed_cues(cues: Sequence[Cue], words: Sequence[Word]) -> list[Cue]:
    """The user's own cues, moved to where their words are spoken. `words` are the words of all cues.

    A cue with no spoken word, such as "[music]", moves as its neighbours do, and stays between them.
    """
    bounds = pairwise(accumulate((len(word_spans(cue.said)) for cue in cues), initial=0))
    spoken = {}
    for index, (first, last) in enumerate(bounds):
        if any(word.start is not None and _has_letters(word.word) for word in words[first:last]):
            times = [
                time for word in words[first:last] for time in (word.start, word.end) if time is not None
            ]
            spoken[index] = replace(cues[index], start=times[0], end=times[-1])

    moved: list[Cue] = []
    for before, after in pairwise([-1, *spoken, len(cues)]):
        earliest = spoken[before].end if before in spoken else 0.0
        latest = spoken[after].start if after in spoken else math.inf
        shifts = [earliest - cues[before].end] if before in spoken else []
        shifts += [latest - cues[after].start] if after in spoken else []
        shift = sum(shifts) / max(len(shifts), 1)
        for cue in cues[before + 1 : after]:
            start, end = (min(max(time + shift, earliest), latest) for time in (cue.start, cue.end))
            moved.append(replace(cue, start=start, end=end))
        moved += [spoken[after]] if after in spoken else []
    return moved
