"""From a CTC model's spikes to the times at which words really begin and end.

Spikes lie well inside their word. Where two words run together, the joint is about midway between their
spikes. Beside a pause, a word reaches as far as the audio stays loud. Only the loudness close to a word
counts, and only its ratios, so neither the level of a recording nor the rest of it can move a boundary.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latticework.transcript import LOUDNESS_RATE, Emissions, FrameWord, Word

_SHORTEST_WORD = 0.01

# In values of `Emissions.loudness`, from a word's outermost spike: how far to look for its peak and for the
# noise floor, and how far its sound can go on.
_INWARD, _OUTWARD, _FARTHEST = 20, 60, 40
# Sound is this many dB above the floor, and no more than this below the peak. It fades out over the ramp.
_ABOVE_FLOOR, _BELOW_PEAK, _RAMP = 10, 30, 10


class _Habits(NamedTuple):
    """Where a kind of model puts its spikes. Times are seconds."""

    lead: float  # from a word's start to its first spike, after a pause
    lead_share: float  # and this share of the sound before that spike
    tail: float  # from its last spike to its end, before a pause
    tail_share: float
    overlap: float  # two words whose reaches overlap by more have no pause between them
    joint_share: float  # their joint lies this far from the spike before to the one after
    delay: float  # and this much earlier


# Fitted to one LibriSpeech speaker, with wav2vec2 (letters, 20 ms) and Parakeet (word pieces, 80 ms).
_FINE = _Habits(0.05, 0.8, 0.05, 0.6, 0.03, 0.55, 0.015)
_COARSE = _Habits(0.03, 1.0, 0.055, 0.6, 0.02, 0.75, 0.05)


def timed_words(words: Sequence[FrameWord], emissions: Emissions) -> list[Word]:
    """The words with times in seconds: in order, not overlapping, and within the recording."""
    frames = np.array([(word.start, word.end) for word in words], float).reshape(-1, 2)
    times = in_order(sound_spans(emissions.seconds(frames), emissions), emissions.duration)
    return [
        Word(word.word, start, end, word.confidence)
        for word, (start, end) in zip(words, times.tolist(), strict=True)
    ]


def later(word: Word, seconds: float) -> Word:
    """The word of an excerpt that begins at this time, on the clock of the whole."""

    def moved(span: Any) -> Any:
        return replace(span, start=round(span.start + seconds, 6), end=round(span.end + seconds, 6))

    phones = word.phones and tuple(map(moved, word.phones))
    return word if word.start is None else replace(moved(word), phones=phones)


def sound_spans(spikes: np.ndarray, emissions: Emissions) -> np.ndarray:
    """Widen consecutive words [N, 2] from their first and last spikes to their sound. Times are seconds."""
    if not len(spikes) or not emissions.spiky:
        return spikes
    habits = _COARSE if emissions.stride > 0.05 * emissions.sample_rate else _FINE
    first, last = spikes.T
    loudness = np.pad(emissions.loudness, _OUTWARD + 1, constant_values=-100)
    starts = first - habits.lead - habits.lead_share * _sound_beyond(loudness, first, -1)
    ends = last + habits.tail + habits.tail_share * _sound_beyond(loudness, last, +1)

    joints = last[:-1] + habits.joint_share * (first[1:] - last[:-1]) - habits.delay
    run_together = ends[:-1] - starts[1:] > habits.overlap
    middles = (ends[:-1] + starts[1:]) / 2
    ends[:-1] = np.where(run_together, joints, np.minimum(ends[:-1], middles))
    starts[1:] = np.where(run_together, joints, np.maximum(starts[1:], middles))
    return np.column_stack([starts, ends])


def _sound_beyond(padded: np.ndarray, times: np.ndarray, direction: int) -> np.ndarray:
    """For how many seconds the sound at each time goes on, forwards (+1) or backwards (-1)."""
    around = sliding_window_view(padded, 2 * _OUTWARD + 1)[:, ::direction][:, _OUTWARD - _INWARD :]
    window = around[np.minimum(np.rint(times * LOUDNESS_RATE).astype(np.int64) + 1, len(around) - 1)]
    window = np.maximum(window[:, 1:], window[:, :-1])  # a low voice is quiet between its pulses
    peak, beyond = window[:, : _INWARD * 3 // 2].max(axis=1), window[:, _INWARD:]
    threshold = np.maximum(beyond.min(axis=1) + _ABOVE_FLOOR, peak - _BELOW_PEAK)
    sounding = np.clip((beyond[:, :_FARTHEST] - threshold[:, None]) / _RAMP + 0.5, 0, 1)
    return np.minimum.accumulate(sounding, axis=1).sum(axis=1) / LOUDNESS_RATE


def one_after_another(words: Sequence[Word], duration: float) -> list[Word]:
    """The words of several clips, `in_order`."""
    spans = in_order(np.array([(word.start, word.end) for word in words]).reshape(-1, 2), duration).tolist()
    return [replace(word, start=start, end=end) for word, (start, end) in zip(words, spans, strict=True)]


def in_order(spans: np.ndarray, duration: float) -> np.ndarray:
    """Move spans [N, 2] just enough that each has some length, and ends before the next and the recording."""
    shortest = min(_SHORTEST_WORD, duration / max(len(spans), 1))
    owed = shortest * ((np.arange(spans.size) + 1) // 2)  # the least time that the spans up to here take
    spare = np.maximum.accumulate(spans.ravel() - owed).clip(0, duration - shortest * len(spans))
    return np.maximum.accumulate((spare + owed).round(6)).clip(0, duration).reshape(-1, 2)
