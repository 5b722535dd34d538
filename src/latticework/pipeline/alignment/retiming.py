"""New times for subtitles, from their old times and from the words that were heard.

The old times are evidence. They are mostly right but for a map: a change of frame rate, and an offset that
changes at each cut. The cues that were heard give that map, and it moves all cues, so each keeps its length.
Only a cue that the map leaves beside its speech is moved by itself.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework.io.formats.cues import MIN_CUE_SECONDS
from latticework.pipeline.alignment.confusion_network import ConfusionNetwork
from latticework.pipeline.alignment.evidence import has_time, is_clear, settle, share
from latticework.pipeline.alignment.matching import SURE, Match, Stretches, bounds, unheard_words
from latticework.pipeline.alignment.reading import Reading
from latticework.pipeline.alignment.spelling import Script
from latticework.transcript import Subtitles

_FRAME_RATES = [(24, 23.976), (25, 24), (25, 23.976), (29.97, 25), (30, 25), (30, 24)]
_SCALES = [1.0, *(new / old for pair in _FRAME_RATES for new, old in (pair, pair[::-1]))]
_OFFSETS = 200  # the most that are tried, in steps of a tenth of a second
# Costs are in cues that were heard and that the map misses by a second or more.
_SHIFT, _RESCALE, _CUT = 0.6, 1.2, 1.5
_TELLING = 12  # letters that place a cue beyond chance
_REFRAIN = 0.25  # the weight of a cue whose text comes again, and may have been heard in the other place
# All in seconds.
_LEAD = 0.3  # by which a good file's cues may all come before their speech
_EARLY, _LATE = 1.0, 0.25  # and by which one of them may begin early; or begin late, or end early
_FAR = 1.5
_PACE = 0.07  # of a letter that was not heard
_LINGER = 1.0  # the most that a cue which moves by itself stays after its speech


class Speech(NamedTuple):
    """For each of C cues, when its words were spoken [C, 2], and the weight of that: 0 if it is not known."""

    spans: np.ndarray
    weights: np.ndarray


def retime(
    subtitles: Subtitles,
    reading: Reading,
    match: Match,
    script: Script,
    heard: ConfusionNetwork,
    time: Callable[[Match], np.ndarray],
) -> tuple[Subtitles, Match]:
    """The same cues with their new times, and the match with the words of drowned cues placed by those.

    `time` gives the spans [W, 2] of a match's words, NaN for the unspoken ones.
    """
    edges = np.searchsorted([token.start for token in reading.tokens], subtitles.spans())
    cue_of = np.repeat(np.arange(len(edges)), np.diff(edges)[:, 0])
    spoken = settle(match, heard, script, trust_text=False)
    speech = _speech(subtitles, cue_of, time(spoken), spoken.words["confidence"], script.least)
    new = old = np.array([(cue.start, cue.end) for cue in subtitles.cues])
    if speech.weights.any():
        new = _mapped(old, speech)
        if not any(cue.repeated for cue in subtitles.cues):  # rolling cues are one chain
            new = _corrected(old, new, speech)
        new[:, 0] = new[:, 0].clip(0)
        new[:, 1] = np.maximum(new[:, 1], new[:, 0] + np.minimum(np.diff(old)[:, 0], MIN_CUE_SECONDS / 2))
    times = zip(subtitles.cues, new.round(3).tolist(), strict=True)
    cues = tuple(replace(cue, start=start, end=end) for cue, (start, end) in times)
    shown = Stretches(edges[:, 0], edges[:, 1], new.clip(0, heard.emissions.duration))
    return replace(subtitles, cues=cues), _within_cues(match, shown, script, heard)


def _within_cues(match: Match, cues: Stretches, script: Script, heard: ConfusionNetwork) -> Match:
    """Spread a cue's words over it, if they were not heard near it and the model hears badly there.

    A cue that is shown together with another may be a sign or a translation, and is left as it is.
    """
    is_apart = np.append(cues.spans[1:, 0] > cues.spans[:-1, 1] - _LATE, True)
    cues = cues[is_apart & np.append(True, is_apart[:-1]) & ~is_clear(heard, cues.spans)]
    cues = cues[has_time(cues, script, heard.emissions) & (np.diff(cues.spans)[:, 0] > 0)]
    words = match.words.copy()
    for first, stop, span in zip(cues.first, cues.stop, cues.spans, strict=True):
        own = first + np.flatnonzero(script.least[first:stop])
        is_near = (np.abs(words["spikes"][own] - words["spikes"][own].clip(*span)) < _FAR).all(axis=1)
        words[own[~is_near]] = unheard_words(1)
        words["forced"][own] = True
        if len(own) and not is_near.any():
            words["spikes"][own] = share(np.linspace(span[0], span[1], 100 * len(own)), script.least[own])
    return replace(match, words=words)


def _speech(
    subtitles: Subtitles, cue_of: np.ndarray, spans: np.ndarray, confidences: np.ndarray, letters: np.ndarray
) -> Speech:
    """Given for each word its cue, its span (NaN if it has none), its confidence and its length."""
    count, is_sure = len(subtitles.cues), confidences >= SURE
    sure, written = np.bincount(cue_of, letters * is_sure, count), np.bincount(cue_of, letters, count)
    words = np.flatnonzero(is_sure & (letters > 0))
    first, last = words[bounds(np.diff(cue_of[words], prepend=-1) > 0)].T
    heard, said = cue_of[first], letters * ~np.isnan(spans[:, 0])  # a line of translation takes no time
    so_far, cue_starts = np.append(0, np.cumsum(said)), np.searchsorted(cue_of, np.arange(count + 1))
    before = so_far[first] - so_far[cue_starts[heard]]
    after = so_far[cue_starts[heard + 1]] - so_far[last + 1]
    speech = np.full((count, 2), np.nan)
    speech[heard] = np.column_stack([spans[first, 0] - _PACE * before, spans[last, 1] + _PACE * after])

    is_heard = np.zeros(count, bool)
    is_heard[heard] = before <= _TELLING
    is_heard &= sure >= np.minimum(written / 3, 2 * _TELLING)
    # Where most cues are heard, they vouch for each other, even the short ones and the refrains.
    heard_share = is_heard.sum() / max(np.count_nonzero(written), 1)
    copies = Counter(cue.said for cue in subtitles.cues)
    is_refrain = np.array([copies[cue.said] > 1 for cue in subtitles.cues])
    own = np.minimum(sure / _TELLING, np.where(is_refrain, _REFRAIN, 1))
    return Speech(speech, is_heard * np.maximum(own, heard_share**2))


def _mapped(old: np.ndarray, speech: Speech) -> np.ndarray:
    """The cues [C, 2] under the map that best explains those that were heard."""
    heard = np.flatnonzero(speech.weights)
    starts, said, weights = old[heard, 0], speech.spans[heard, 0], speech.weights[heard]
    half = len(heard) // 2
    apart = starts[half : 2 * half] - starts[:half]
    drifts = (said[half : 2 * half] - said[:half])[apart > 0] / apart[apart > 0]
    scales = [*_SCALES, float(np.median(drifts))] if len(drifts) > 3 else _SCALES  # a clock may run fast
    fits = [_steps(said - scale * starts, weights) for scale in scales if 0.7 < scale < 1.4]
    costs = [
        cost + _RESCALE * ((index > 0) + (index == len(_SCALES))) for index, (cost, _) in enumerate(fits)
    ]
    scale, (_, steps) = scales[int(np.argmin(costs))], fits[int(np.argmin(costs))]

    offsets, pauses = np.zeros(len(old)), np.append(0, old[1:, 0] - np.maximum.accumulate(old[:-1, 1]))
    for first, last in bounds(np.diff(steps, prepend=np.inf) != 0):
        own = (said - scale * starts)[first : last + 1]
        offset = np.median(own[np.abs(own - steps[first]) <= max(np.abs(own - steps[first]).min(), 1)])
        if scale == 1 and (steps[first] == 0 or -_LEAD / 3 < offset < _LEAD):
            offset = 0
        # Among the cues that were not heard, a cut most likely lies in the longest pause.
        since = heard[first - 1] + 1 if first else 0
        offsets[since + (pauses[since : heard[first] + 1].argmax() if first else 0) :] = offset
    return scale * old + offsets[:, None]


def _steps(offsets: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The cost and the values of the best function through these offsets that changes only in a few steps."""
    values, counts = np.unique(offsets.round(1), return_counts=True)
    values = np.append(0, values[np.argsort(-counts, kind="stable")[:_OFFSETS]])
    costs = _SHIFT * (values != 0)
    sources = np.empty((len(offsets), len(values)), np.uint8)
    for index, (offset, weight) in enumerate(zip(offsets, weights, strict=True)):
        best = costs.argmin()
        sources[index] = np.where(costs <= costs[best] + _CUT, np.arange(len(values)), best)
        costs = costs[sources[index]] + _CUT * (sources[index] != np.arange(len(values)))
        costs += weight * np.minimum(np.abs(values - offset), 1)
    path = [costs.argmin()]
    for row in sources[:0:-1]:
        path.append(row[path[-1]])
    return costs.min(), values[path[::-1]]


def _corrected(old: np.ndarray, mapped: np.ndarray, speech: Speech) -> np.ndarray:
    """Move each cue that is beside its speech. If many are, the old times are rough, and all are moved."""
    heard = np.flatnonzero(speech.weights)
    said, weights = speech.spans[heard], speech.weights[heard]
    lead, linger = said[:, 0] - mapped[heard, 0], mapped[heard, 1] - said[:, 1]
    is_rough = np.mean((lead < -_LATE) | (lead > 2 * _LEAD)) > 0.25
    is_off = is_rough | (lead < -_LATE) | (lead > _EARLY)
    is_off &= weights >= np.where(np.abs(lead) > _FAR, 0.8, 0.5)

    new = mapped + np.interp(old[:, 0], old[heard, 0], lead * is_off)[:, None]
    ends = np.clip(new[heard, 1], said[:, 1], said[:, 1] + _LINGER)
    ends = np.maximum(ends, said[:, 0] + MIN_CUE_SECONDS)
    is_cut_short = (linger < -2 * _LATE) & (weights >= 0.8)
    # A translation or a sign that had a cue's very times keeps them.
    moved = heard[is_off | is_cut_short]
    new_ends = dict(zip(map(tuple, old[moved].tolist()), ends[is_off | is_cut_short], strict=True))
    new[:, 1] = [new_ends.get(tuple(was), end) for was, end in zip(old.tolist(), new[:, 1], strict=True)]

    # A cue that had ended when the next began still does.
    following = np.searchsorted(old[:, 0], np.maximum(old[:, 1] - 0.001, old[:, 0] + 0.001))
    limits = np.append(new[:, 0], np.inf)[following]
    new[:, 1] = np.where(limits > new[:, 0], np.minimum(new[:, 1], limits), new[:, 1])
    return new
