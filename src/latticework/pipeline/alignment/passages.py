"""Cutting a take into passages of spoken words, and aligning each again with a `PhoneHmm`."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latticework.models.phone_hmm.model import PhoneHmm
from latticework.models.phone_hmm.spectra import FRAME_RATE, MeanSpectrum, snapped, stretches
from latticework.models.phone_hmm.trellis import MARGIN, pdfs_of, place, spans_of
from latticework.phones.phone_set import stem
from latticework.pipeline.word_timing import in_order
from latticework.transcript import Phone, Sound, Transcript, Word

LONGEST_PASSAGE, _LONGEST_PAUSE = 20.0, 2 * MARGIN / FRAME_RATE  # seconds
_LONGEST_WORD = 10.0
_MEMORY = 200  # frames of a speaker's voice that count beside a passage's own
_WORD_SLACK = 2.0  # by which one word may fall short of the fit that its passage needs

Ways = list[tuple[str, ...]]


class Take(NamedTuple):
    """A transcript with the network's times, and its sound. No word may reach into a `barred` span."""

    transcript: Transcript
    sound: Sound
    barred: Sequence[tuple[float, float]] = ()


class _Passage(NamedTuple):
    """The indices of some words, their spans [W, 2] in seconds, and the frames `start:end` that hold them."""

    words: list[int]
    spans: np.ndarray
    start: int
    end: int

    @property
    def rough(self) -> np.ndarray:
        return self.spans * FRAME_RATE - self.start


def passages_of(take: Take, ways: list[Ways | None]) -> Iterator[_Passage]:
    """Runs of words that can be pronounced, with nothing between them, short enough to score at once."""
    transcript = take.transcript
    rows = [(gap.start, gap.end, -1) for gap in transcript.gaps] + [(*span, -1) for span in take.barred]
    for index, (word, said) in enumerate(zip(transcript.words, ways, strict=True)):
        if word.start is not None and word.end is not None and said != []:
            is_free = said and word.end - word.start < _LONGEST_WORD
            rows.append((word.start, word.end, index if is_free else -1))
    if not rows:
        return
    table = np.array(sorted(rows))
    spans, words = table[:, :2], table[:, 2].astype(int)
    pauses, is_fixed = spans[1:, 0] - spans[:-1, 1], words < 0
    limits = spans[:-1, 1] + pauses * np.select([is_fixed[:-1], is_fixed[1:]], [0, 1], 0.5)
    limits = np.concatenate([[0], limits, [transcript.duration]]) * FRAME_RATE
    cuts = np.flatnonzero((pauses > _LONGEST_PAUSE) | is_fixed[1:] | is_fixed[:-1]) + 1
    for first, stop in pairwise([0, *cuts.tolist(), len(words)]):
        while first < stop and not is_fixed[first]:
            fitting = int(np.searchsorted(spans[first:stop, 1], spans[first, 0] + LONGEST_PASSAGE))
            middle, cut = first + fitting // 2, first + fitting
            if cut < stop:
                cut = middle + 1 + int(pauses[middle:cut].argmax())
            start = math.ceil(max(spans[first, 0] * FRAME_RATE - MARGIN, limits[first]))
            end = math.floor(min(spans[cut - 1, 1] * FRAME_RATE + MARGIN, limits[cut]))
            if start < end:
                yield _Passage(words[first:cut].tolist(), spans[first:cut], start, end)
            first = cut


def with_spectra(passages: list[_Passage], sound: Sound) -> Iterable[tuple[_Passage, np.ndarray]]:
    return zip(passages, stretches(sound, [(each.start, each.end) for each in passages]), strict=True)


def numbered_ways(passage: _Passage, ways: list[Ways | None], phones: Sequence[str]) -> list[list[list[int]]]:
    number = functools.cache(lambda name: phones.index(stem(name)))
    return [[[*map(number, way)] for way in ways[word] or ()] for word in passage.words]


def refined_take(
    take: Take, ways: list[Ways | None], model: PhoneHmm, voice: MeanSpectrum | None, has_phones: bool
) -> Transcript:
    """Each speaker's earlier passages tell more of their voice."""
    words = take.transcript.words
    voices: dict[str | None, MeanSpectrum] = {}
    spans = np.array([(word.start, word.end) for word in words], float).reshape(-1, 2)
    old, phones = spans.copy(), {}
    for passage, spectra in with_spectra([*passages_of(take, ways)], take.sound):
        speaker = words[passage.words[0]].speaker
        known = voices.get(speaker) or voice or model.voice
        known = known._replace(frames=min(known.frames, _MEMORY))
        voices[speaker] = MeanSpectrum.pooled([known, MeanSpectrum.of(spectra)])
        scores, numbered = model.scores(spectra, known), numbered_ways(passage, ways, model.phones)
        spans[passage.words], found = _align(passage, spectra, scores, model, numbered)
        for index, (way, times) in zip(passage.words, found, strict=True):
            names = (ways[index] or [])[way]
            phones[index] = [Phone(name, *span) for name, span in zip(names, times.tolist(), strict=True)]

    _make_way(spans, old, ways, [*phones])
    moved = _retimed(take.transcript, spans)
    if has_phones:
        said = (with_phones(word, phones.get(index, [])) for index, word in enumerate(moved.words))
        return replace(moved, words=tuple(said))
    return moved


def _retimed(transcript: Transcript, spans: np.ndarray) -> Transcript:
    """With the words at `spans` [W, 2]. A mark takes a moment, for which the next word or gap gives way."""
    items: list[Any] = [*transcript.words, *transcript.gaps]
    spans = np.vstack([spans, *((gap.start, gap.end) for gap in transcript.gaps)])
    turns = sorted(np.flatnonzero(~np.isnan(spans[:, 0])).tolist(), key=lambda index: items[index].start)
    for index, (start, end) in zip(turns, in_order(spans[turns], transcript.duration).tolist(), strict=True):
        items[index] = replace(items[index], start=start, end=end)
    count = len(transcript.words)
    return replace(transcript, words=tuple(items[:count]), gaps=tuple(items[count:]))


def _align(
    passage: _Passage, spectra: np.ndarray, scores: np.ndarray, model: PhoneHmm, words: list[list[list[int]]]
) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """The spans [W, 2] of the words, and for each its way and the spans of its phones, in seconds."""
    path = place(model.acoustic_scale * scores, words, passage.rough)
    if path is None:  # too few frames for so many phones
        even = [
            np.linspace(a, b, len(ways[0]) + 1) for ways, (a, b) in zip(words, passage.spans, strict=True)
        ]
        return passage.spans, [(0, np.column_stack([each[:-1], each[1:]])) for each in even]
    said = [ways[each.way] for ways, each in zip(words, path, strict=True)]
    frames = snapped(spans_of(path), spectra)
    of_words = np.split((frames + passage.start) / FRAME_RATE, np.cumsum([*map(len, said)])[:-1])
    spans = np.array([(each[0, 0], each[-1, 1]) for each in of_words])

    pdfs = pdfs_of(spans_of(path), np.concatenate(said), len(scores))
    sums = np.append(0, scores[np.arange(len(scores)), pdfs].cumsum())
    bounds = np.rint([each.edges[[0, -1]] for each in path]).astype(int)
    fits, lengths = np.diff(sums[bounds])[:, 0], np.diff(bounds)[:, 0]
    margins = fits - model.least_fit * lengths
    misfits = (margins < -_WORD_SLACK * lengths) | (margins.sum() < 0)
    # A word that fits badly keeps the network's edges, and so does a neighbour that shares one.
    keeps = np.column_stack([misfits, misfits])
    touching = np.maximum(spans[:-1, 1], passage.spans[:-1, 1]) >= np.minimum(
        spans[1:, 0], passage.spans[1:, 0]
    )
    keeps[1:, 0] |= misfits[:-1] & touching
    keeps[:-1, 1] |= misfits[1:] & touching
    spans = np.where(keeps, passage.spans, spans)
    spans = np.where(np.diff(spans) > 0, spans, passage.spans)
    return spans, [(each.way, times) for each, times in zip(path, of_words, strict=True)]


def _make_way(spans: np.ndarray, old: np.ndarray, ways: list[Ways | None], moved: list[int]) -> None:
    """Keep the words that moved out of those that did not, and let each mark follow the edge it clung to."""
    is_timed, is_mark = ~np.isnan(old[:, 0]), np.array([each == [] for each in ways], bool)
    words = np.flatnonzero(is_timed & ~is_mark)
    is_moved = np.isin(words, moved)
    fixed = np.where(is_moved[:, None], [np.inf, 0], old[words])
    earliest, latest = np.maximum.accumulate(fixed[:, 1]), np.minimum.accumulate(fixed[::-1, 0])[::-1]
    spans[words[is_moved]] = spans[words].clip(earliest[:, None], latest[:, None])[is_moved]
    edges = old[words].ravel()
    for mark in np.flatnonzero(is_timed & is_mark) if len(words) else ():
        after = 2 * np.searchsorted(words, mark)
        beside = np.clip([after - 1, after], 0, len(edges) - 1)
        nearer = beside[abs(edges[beside] - old[mark].mean()).argmin()]
        spans[mark] = spans[words[nearer // 2], nearer % 2]


def with_phones(word: Word, phones: list[Phone]) -> Word:
    """The word with these phones, which are stretched to cover it if it has moved since."""
    if phones and word.start is not None and word.end is not None:
        old = [phones[0].start, *(phone.end for phone in phones)]
        edges = [
            word.start,
            *np.interp(old[1:-1], [old[0], old[-1]], [word.start, word.end]).round(6).tolist(),
            word.end,
        ]
        phones = [Phone(each.phone, *span) for each, span in zip(phones, pairwise(edges), strict=True)]
    return replace(word, phones=tuple(phones))
