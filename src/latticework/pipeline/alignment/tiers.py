"""A TextGrid of utterances as the text: each tier is a speaker, whose words lie within their intervals."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, starmap
from typing import NamedTuple

import numpy as np

from latticework.errors import LatticeworkError, MismatchError
from latticework.io.audio.samples import Samples, excerpts
from latticework.io.corpus_textgrids import channels_of, sentences
from latticework.io.formats.textgrid import Interval, Tier
from latticework.pipeline.alignment.passages import Take
from latticework.pipeline.word_timing import later
from latticework.text import word_spans
from latticework.transcript import Gap, Sound, Transcript, Word

_RATE = 16_000
_OVERLAPPED = 0.2  # the share of an utterance under another voice from which the model's doubts mean little

AlignOne = Callable[[Sound, str, bool], Transcript]
"""Takes an utterance's sound, its text, and whether that must be trusted."""


class Tiers(NamedTuple):
    """A take for each tier, and for each utterance its start, its tier and its own transcript."""

    takes: list[Take]
    utterances: list[tuple[float, int, Transcript]]

    def merged(self, refined: Sequence[Transcript]) -> Transcript:
        """All speakers' utterances in the order of their starts, given the takes' final transcripts."""
        words = [iter(each.words) for each in refined]
        parts = [
            replace(part, words=tuple(islice(words[tier], len(part.words))))
            for _, tier, part in sorted(self.utterances, key=lambda each: each[:2])
        ]
        return _joined(refined[0].id, parts, refined[0].duration)


def align_tiers(
    name: str, tiers: list[Tier], mix: Sound, channels: Sequence[Sound], align: AlignOne
) -> Tiers:
    """An utterance that is not heard has unspoken words. If none is heard, the text is refused."""
    if not any(tier.intervals for tier in tiers):
        raise LatticeworkError("the TextGrid has no interval with a text")
    duration, own = sum(map(len, mix.blocks(_RATE))) / _RATE, channels_of(tiers, channels)
    found, refusal = Tiers([], []), MismatchError("no word of the TextGrid is spoken within its interval")
    for index, (tier, channel) in enumerate(zip(tiers, own, strict=True)):
        sound, spoken, parts = mix if channel is None else channels[channel], sentences(tier), []
        rivals = [other for other, on in zip(tiers, own, strict=True) if on == channel and other is not tier]
        others = np.array([each[:2] for other in rivals for each in other.intervals]).reshape(-1, 2)
        ranges = [(math.ceil(start * _RATE), math.floor(end * _RATE)) for start, end, _ in spoken]
        for (start, end, text), clip in zip(spoken, excerpts(sound, _RATE, ranges), strict=True):
            is_overlapped = bool(np.diff(others.clip(start, end)).sum() > _OVERLAPPED * (end - start))
            words = tuple(Word(text[a:b], None, None, 0.0, "unspoken") for a, b in word_spans(text))
            part = Transcript(name, 0.0, text, words)
            try:
                if len(clip) and any(map(str.isalnum, text)):
                    part = align(Samples(clip, _RATE), text, is_overlapped)
            except MismatchError as error:
                refusal = error
            parts.append(_shifted(replace(part, gaps=()) if is_overlapped else part, start, tier.speaker))
            found.utterances.append((start, index, parts[-1]))
        found.takes.append(Take(_joined(name, parts, duration), sound, [*_between(spoken, duration)]))
    if not any(take.transcript.timed_words() for take in found.takes):
        raise refusal
    return found


def _shifted(part: Transcript, by: float, speaker: str | None) -> Transcript:
    def moved(start: float, end: float) -> tuple[float, float]:
        return round(start + by, 6), round(end + by, 6)

    words = (replace(later(word, by), speaker=speaker) for word in part.words)
    gaps = (Gap(*moved(gap.start, gap.end), gap.text, tuple(starmap(moved, gap.times))) for gap in part.gaps)
    return replace(part, words=tuple(words), gaps=tuple(gaps))


def _joined(name: str, parts: Sequence[Transcript], duration: float) -> Transcript:
    words = tuple(word for part in parts for word in part.words)
    gaps = sorted((gap for part in parts for gap in part.gaps), key=lambda gap: gap.start)
    return Transcript(name, duration, "\n".join(part.text for part in parts), words, tuple(gaps))


def _between(spoken: list[Interval], duration: float) -> Iterator[tuple[float, float]]:
    """What lies outside the intervals, be it only the moment at which two meet."""
    ends, starts = [0.0, *(end for _, end, _ in spoken)], [*(start for start, _, _ in spoken), duration]
    return ((min(pair), pair[1]) for pair in zip(ends, starts, strict=True))
