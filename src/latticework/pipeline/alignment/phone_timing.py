"""The exact bounds of matched words and of their phones, from an HMM model's forced alignment."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from latticework.models.gmm_hmm.aligner import Aligner, Alignment
from latticework.phones.utterance import NO_WORD, utterance_graph
from latticework.pipeline.alignment.matching import SURE, Match
from latticework.pipeline.alignment.recognition import Phones, Scored
from latticework.pipeline.alignment.spelling import Script
from latticework.transcript import Phone

_MARGIN = 30  # frames beyond a passage that it may reach into; twice as many part two passages
# Our frames are dated by their middle, and Kaldi's usual ones by their start, most of a frame earlier. This
# brings the bounds into line with those of the aligners that are built on it.
_LAG = 1
# A word's confidence falls from 1 to 0 as the free phones beat it by these log-likelihoods a frame.
_SURE, _HOPELESS = 3.0, 20.0
_MOST_STRAYS, _STRAY_SECONDS = 2, 0.15  # words, and the least time for each
_LONGEST_STEP = 80  # frames from the start of a word to that of the next, in one breath
_NOISY = 0.75  # of the gain of the rest of the clause


def time_phones(match: Match, script: Script, phones: Phones, sound: Scored) -> Match:
    """The match with phones, with exact times, and with confidences from how well each word fits."""
    match = _without_strays(match, script, sound)
    timed = match.words.copy()
    found: dict[int, list[Phone]] = {}
    for words, start, end in _passages(match, script, sound):
        path = _align(words, phones, sound, start, end)
        if path is None:  # too few frames for these words, whose times then stay as they were heard
            continue
        edges = np.flatnonzero(np.diff(path.units, prepend=-1, append=-1))
        times = sound.emissions.seconds(start + edges - _LAG).round(6).tolist()
        names = [phones.model.phones.names[phone] for phone in path.phones[edges[:-1]].tolist()]
        for index, name, span in zip(path.words[edges[:-1]].tolist(), names, pairwise(times), strict=True):
            if index != NO_WORD:
                found.setdefault(words[index], []).append(Phone(name, *span))
        timed["spikes"][words] = [(found[word][0].start, found[word][-1].end) for word in words]
        timed["aligned"][words] = script.spelled[words]
        timed["confidence"][words] = script.spelled[words] * _fits(path, sound.free_scores[start:end])
        for word in np.array(words)[script.spelled[words] & (timed["confidence"][words] < SURE)]:
            timed["heard"][word] = timed["heard"][word] or sound.free_text(timed["spikes"][word], phones)
    return replace(match, words=timed, phones=found)


def _without_strays(match: Match, script: Script, sound: Scored) -> Match:
    """The first word of a clause can fit a noise before it better than its own sound. It is moved back.

    Phones beat silence by far less in a noise than in speech, which tells such a word from a hesitation.
    """
    timed, words = np.flatnonzero(match.is_timed), match.words.copy()
    starts, ends = sound.frames(words["spikes"][timed]).T
    sums = np.append(0, np.cumsum(sound.gains))
    gains = (sums[ends] - sums[starts]) / np.maximum(ends - starts, 1)
    edges = [0, *(np.flatnonzero(script.breaks[timed[:-1]]) + 1).tolist(), len(timed)]
    for first, stop in pairwise(edges):
        for body in range(min(first + _MOST_STRAYS, stop - 1), first, -1):
            is_apart = starts[body] - starts[body - 1] > _LONGEST_STEP
            if is_apart and gains[first:body].mean() < _NOISY * np.median(gains[body:stop]):
                joint = words["spikes"][timed[body], 0]
                words["spikes"][timed[first:body]] = joint - _STRAY_SECONDS * (body - first), joint
                break
    return replace(match, words=words)


def _passages(match: Match, script: Script, sound: Scored) -> Iterator[tuple[list[int], int, int]]:
    """Runs of words that were heard one after the other, each with the frames in which it must lie."""
    heard = np.flatnonzero(match.is_timed)
    words = np.append(heard, np.full(len(match.gaps), NO_WORD))
    spans = sound.frames(np.vstack([match.words["spikes"][heard], match.gaps["spikes"]]))
    spans[: len(heard)] = np.maximum.accumulate(spans[: len(heard)])
    order = np.argsort(spans.sum(axis=1), kind="stable")
    words, (starts, ends) = words[order], spans[order].T

    is_gap, is_unknown = words == NO_WORD, ~script.spelled[words]
    parted = (starts[1:] - ends[:-1] > 2 * _MARGIN) | is_gap[1:] | is_gap[:-1]
    # One model of noise stands for every unknown word, so it could not tell two of them apart.
    parted |= is_unknown[1:] & is_unknown[:-1]
    limits = [0, *((ends[:-1] + starts[1:]) // 2).tolist(), len(sound.free_scores)]
    for first, stop in pairwise([0, *(np.flatnonzero(parted) + 1).tolist(), len(words)]):
        start, end = max(starts[first] - _MARGIN, limits[first]), min(ends[stop - 1] + _MARGIN, limits[stop])
        if not is_gap[first] and start < end:
            yield words[first:stop].tolist(), start, end


def _align(words: list[int], phones: Phones, sound: Scored, start: int, end: int) -> Alignment | None:
    model, variants = phones.model, [phones.variants[token] for token in phones.said[words].tolist()]
    graph = utterance_graph(variants, model.silence_probability)
    pdfs = model.tree.pdfs(*graph.contexts.T)
    return Aligner(graph, pdfs, model.transitions, model.gmm, sound.features(start, end)).best_path()


def _fits(path: Alignment, free_scores: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each word."""
    spoken = path.words != NO_WORD
    words, losses = path.words[spoken], (free_scores - path.scores)[spoken]
    return np.interp(np.bincount(words, losses) / np.bincount(words), [_SURE, _HOPELESS], [1, 0])
