"""Cutting a recording at its pauses into segments for an attention model, and joining their texts.

An attention model needs input of bounded length. Emissions carry their samples, so the audio is read once.
"""

import bisect
import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework.io.audio import Samples
from latticework.models.protocol import Decoder
from latticework.search.words import hypothesis_of
from latticework.transcript import Emissions, FrameWord, Hypothesis

_SHORTEST_SHARE = 0.4  # of the longest segment
_LOOK_AHEAD = 1.0  # seconds; the last words of a search in progress may still change


class Segment(NamedTuple):
    """The frames from `start` on, and their audio.

    `in_context` holds the words that a search of the whole recording finds there, with the segment's frames.
    It is None if the segment is the whole.
    """

    start: int
    log_probs: np.ndarray
    audio: Samples
    in_context: Hypothesis | None = None


def cut_segments(chunks: Iterable[Emissions], longest_seconds: float, decoder: Decoder) -> Iterator[Segment]:
    """At least one segment. If the audio is too long for one, a search of all of it tells where words end."""
    stream, searched, rest = decoder.stream(), 0, None
    for chunk in chunks:
        rest, frame_rate = _joined(rest, chunk), chunk.sample_rate / chunk.stride
        longest = max(int(longest_seconds * frame_rate), 1)
        if searched or len(rest.log_probs) > longest:
            stream.advance(rest.log_probs[searched - rest.start :])
            searched, whole = rest.start + len(rest.log_probs), stream.partial()
        while len(rest.log_probs) > longest + _LOOK_AHEAD * frame_rate:
            segment, rest = _cut(rest, whole, longest, chunk.stride)
            yield segment

    assert rest is not None
    if searched:
        whole = stream.finish()
        while len(rest.log_probs) > longest:
            segment, rest = _cut(rest, whole, longest, chunk.stride)
            yield segment
        ending = hypothesis_of(_words_from(rest.start, whole), 0.0)
        rest = rest._replace(in_context=replace(ending, is_complete=whole.is_complete))
    yield rest


def _joined(rest: Segment | None, chunk: Emissions) -> Segment:
    assert chunk.sound is not None, "chunks come from a model, with their sound"
    if rest is None:
        return Segment(0, chunk.log_probs, Samples(chunk.sound, chunk.sample_rate))
    audio = Samples(np.concatenate([rest.audio.samples, chunk.sound]), chunk.sample_rate)
    return Segment(rest.start, np.concatenate([rest.log_probs, chunk.log_probs]), audio)


def _cut(rest: Segment, whole: Hypothesis, longest: int, stride: int) -> tuple[Segment, Segment]:
    words = _words_from(rest.start, whole)
    spans = np.array([(word.start, word.end) for word in words]).reshape(-1, 2)
    cut = _widest_pause(spans, math.ceil(_SHORTEST_SHARE * longest), longest)
    in_context = hypothesis_of([word for word in words if word.start < cut], 0.0)
    head, tail = (replace(rest.audio, samples=part) for part in np.split(rest.audio.samples, [cut * stride]))
    return (
        Segment(rest.start, rest.log_probs[:cut], head, in_context),
        Segment(rest.start + cut, rest.log_probs[cut:], tail),
    )


def _words_from(frame: int, whole: Hypothesis) -> list[FrameWord]:
    """The words that go on past a frame, with frames counted from there."""
    first = bisect.bisect(whole.words, frame, key=lambda word: word.end)
    return _shifted(whole.words[first:], -frame)


def _shifted(words: Iterable[FrameWord], frames: int) -> list[FrameWord]:
    return [FrameWord(each.word, each.start + frames, each.end + frames, each.confidence) for each in words]


def _widest_pause(spans: np.ndarray, earliest: int, latest: int) -> int:
    """The middle of the widest gap between words [N, 2] in a range of frames; if a word fills it, its end."""
    starts = np.maximum(np.append(earliest, spans[:, 1]), earliest)
    ends = np.minimum(np.append(spans[:, 0], latest), latest)
    widest = (ends - starts).argmax()
    return int(starts[widest] + ends[widest]) // 2 if ends[widest] >= starts[widest] else latest


class _Chain(NamedTuple):
    """A choice of one hypothesis for each segment so far. Choices that begin alike share their beginning."""

    score: float
    before: "_Chain | None"
    start: int
    last: Hypothesis


def join_segments(lists: Iterable[tuple[int, list[Hypothesis]]], n: int) -> list[Hypothesis]:
    """The `n` best texts of a whole, from each segment's first frame and best hypotheses."""
    chains = [_Chain(0.0, None, 0, Hypothesis("", 0.0, ()))]
    for start, found in lists:
        longer = (
            _Chain(chain.score + each.score, chain, start, each)
            for rank, chain in enumerate(chains, 1)
            for each in found[: n // rank]  # any later one has n pairs ahead of it
        )
        chains = heapq.nlargest(n, longer, key=lambda chain: chain.score)
    distinct: dict[str, Hypothesis] = {}
    for whole in map(_whole, chains):
        distinct.setdefault(whole.text, whole)
    return list(distinct.values())


def _whole(chain: _Chain) -> Hypothesis:
    links = [chain]
    while before := links[-1].before:
        links.append(before)
    words = [word for link in reversed(links) for word in _shifted(link.last.words, link.start)]
    return replace(
        hypothesis_of(words, chain.score), is_complete=all(link.last.is_complete for link in links)
    )
