"""Cutting a recording at its pauses into segments for an attention model, and joining their texts."""

import bisect
import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework.io.audio import Samples
from latticework.pipeline.decoders import Decoder
from latticework.search.words import hypothesis_of
from latticework.transcript import Emissions, FrameWord, Hypothesis

_SHORTEST_SHARE = 0.4  # of the longest segment
_LOOK_AHEAD = 1.0  # seconds; the last words of a search in progress may still change


class Segment(NamedTuple):
    """The frames from `start` on, and their audio. `has_words` is False if it is known to have none."""

    start: int
    log_probs: np.ndarray
    audio: Samples
    has_words: bool = True


def cut_segments(chunks: Iterable[Emissions], longest_seconds: float, decoder: Decoder) -> Iterator[Segment]:
    """At least one segment. If the audio is too long for one, a search of all of it tells where words end."""
    stream, heard, rest = decoder.stream(), 0, None
    for chunk in chunks:
        rest, stride = _joined(rest, chunk), chunk.stride
        longest = max(int(longest_seconds * chunk.sample_rate / stride), 1)
        if heard or len(rest.log_probs) > longest:
            stream.advance(rest.log_probs[heard - rest.start :])
            heard, words = rest.start + len(rest.log_probs), stream.partial().words
        while len(rest.log_probs) > longest + _LOOK_AHEAD * chunk.sample_rate / stride:
            segment, rest = _cut(rest, words, longest, stride)
            yield segment

    assert rest is not None
    if heard:
        words = stream.finish().words
        while len(rest.log_probs) > longest:
            segment, rest = _cut(rest, words, longest, stride)
            yield segment
        rest = rest._replace(has_words=bool(words) and words[-1].end > rest.start)
    yield rest


def _joined(rest: Segment | None, chunk: Emissions) -> Segment:
    assert chunk.sound is not None, "chunks come from a model, with their sound"
    if rest is None:
        return Segment(0, chunk.log_probs, Samples(chunk.sound, chunk.sample_rate))
    audio = Samples(np.concatenate([rest.audio.samples, chunk.sound]), chunk.sample_rate)
    return Segment(rest.start, np.concatenate([rest.log_probs, chunk.log_probs]), audio)


def _cut(whole: Segment, words: Sequence[FrameWord], longest: int, stride: int) -> tuple[Segment, Segment]:
    later = words[bisect.bisect(words, whole.start, key=lambda word: word.end) :]
    spans = np.array([(word.start, word.end) for word in later]).reshape(-1, 2) - whole.start
    cut = _widest_pause(spans, math.ceil(_SHORTEST_SHARE * longest), longest)
    head, tail = (
        replace(whole.audio, samples=part) for part in np.split(whole.audio.samples, [cut * stride])
    )
    return (
        Segment(whole.start, whole.log_probs[:cut], head, has_words=bool((spans[:, 0] < cut).any())),
        Segment(whole.start + cut, whole.log_probs[cut:], tail),
    )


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
    words = [
        FrameWord(word.word, link.start + word.start, link.start + word.end, word.confidence)
        for link in reversed(links)
        for word in link.last.words
    ]
    return replace(
        hypothesis_of(words, chain.score), is_complete=all(link.last.is_complete for link in links)
    )
