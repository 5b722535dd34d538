"""Giving each word of a matched text its times, or none."""

from collections.abc import Iterator

import numpy as np

from latticework.pipeline.alignment.matching import Match
from latticework.pipeline.alignment.spelling import Script
from latticework.pipeline.word_timing import in_order, sound_spans
from latticework.text import Break
from latticework.transcript import LOUDNESS_RATE, Emissions

_SLURRED = 2  # letters that can be said in no time at all
_QUICKEST, _SLOWEST = 0.05, 0.2  # seconds a letter
_SPEECH_RANGE = 15  # dB below a spoken word's peak at which a sound may still be speech
_OWN_SOUND = 0.03  # seconds beyond its spikes that surely belong to a word


def place(match: Match, script: Script, emissions: Emissions) -> tuple[np.ndarray, np.ndarray]:
    """The spans in seconds of the words [W, 2], NaN if unspoken, and of the gaps [G, 2]. None overlap."""
    spikes = np.vstack([match.word_spikes, match.gap_spikes])
    is_silent = np.diff(script.offsets) == 0
    for words, before, after in unheard_runs(match, is_silent):
        if match.passed[words].any():
            continue
        room = _room(words, before, after, match, script, emissions)
        is_whole_text = before is None and after is None
        if is_whole_text or len(room) / LOUDNESS_RATE >= _time_needed(words, script):
            is_silent[words] = len(room) < len(words)
            spikes[words] = _share(room, script.least[words])

    # Gaps take their turn among the words, so that no word reaches into one.
    turns = spikes[:, 0].copy()
    spans = np.full_like(spikes, np.nan)
    order = _by_turn(turns)
    spans[order] = sound_spans(spikes[order], emissions)
    for silent, host, edge in _hosts(is_silent, script.breaks):
        spans[silent], turns[silent] = spans[host, edge], turns[host]
    order = _by_turn(turns)
    spans[order] = in_order(spans[order], emissions.duration)
    return spans[: len(script.words)], spans[len(script.words) :]


def _by_turn(turns: np.ndarray) -> np.ndarray:
    return np.argsort(turns, kind="stable")[: np.count_nonzero(~np.isnan(turns))]


def _runs(mask: np.ndarray) -> list[list[int]]:
    """The (start, stop) of each run of true values."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def unheard_runs(match: Match, is_mark: np.ndarray) -> Iterator[tuple[np.ndarray, int | None, int | None]]:
    """Each run of words that have no slot, marks aside, with the heard words on its two sides."""
    words = np.flatnonzero(~is_mark)
    for start, stop in _runs(~match.is_heard[words]):
        yield (
            words[start:stop],
            words[start - 1] if start else None,
            words[stop] if stop < len(words) else None,
        )


def _time_needed(words: np.ndarray, script: Script) -> float:
    """The seconds of sound without which these words count as unspoken.

    A number or two within a spoken sentence need none: to lose them from a subtitle would be the worse error.
    """
    stands_apart = script.breaks[words[0] - 1] == script.breaks[words[-1]] == Break.SENTENCE
    lengths = script.least if stands_apart or len(words) > 2 else script.literal
    return _QUICKEST * (script.alphabet.weight * lengths[words].sum() - _SLURRED)


def _room(
    words: np.ndarray,
    before: int | None,
    after: int | None,
    match: Match,
    script: Script,
    emissions: Emissions,
) -> np.ndarray:
    """The instants, in seconds, at which these words may have been said though the model heard nothing."""
    start = 0.0 if before is None else match.word_spikes[before, 1] + _OWN_SOUND
    end = emissions.duration if after is None else match.word_spikes[after, 0] - _OWN_SOUND
    gaps_before = np.searchsorted(match.gap_spikes[:, 0], [start - 2 * _OWN_SOUND, end + _OWN_SOUND])
    if gaps_before[0] != gaps_before[1]:  # the sound there is other speech
        return np.empty(0)
    longest = _SLOWEST * (script.alphabet.weight * script.least[words].sum() + _SLURRED)
    if after is not None and (before is None or script.breaks[before] > script.breaks[after - 1]):
        known_speech, start = match.word_spikes[after], max(start, end - longest)
    elif before is not None:
        known_speech, end = match.word_spikes[before], min(end, start + longest)
    else:
        known_speech = np.array([start, end])
    first, last = (known_speech * LOUDNESS_RATE).astype(int)
    level = emissions.loudness[max(first - 10, 0) : last + 10].max()
    ticks = np.arange(int(start * LOUDNESS_RATE) + 1, int(end * LOUDNESS_RATE))
    return ticks[emissions.loudness[ticks] > level - _SPEECH_RANGE] / LOUDNESS_RATE


def _share(room: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Divide instants among words by their lengths, and return the middle of each part as its spikes."""
    if len(room) < len(lengths):
        return np.full((len(lengths), 2), np.nan)
    ends = np.cumsum(lengths + 1)
    shares = (ends[:, None] - np.outer(lengths + 1, [0.9, 0.1])) / ends[-1]
    return room[(shares * len(room)).astype(int)]


def _hosts(is_silent: np.ndarray, breaks: np.ndarray) -> Iterator[tuple[slice, int, int]]:
    """Words that make no sound, with the word that they cling to and its edge: 0 its start, 1 its end."""
    for start, stop in _runs(is_silent):
        if start == 0 or stop == len(is_silent):
            cut = stop if start else start
        else:
            cut = stop - int(breaks[start - 1 : stop][::-1].argmax())
        if start < cut:
            yield slice(start, cut), start - 1, 1
        if cut < stop < len(is_silent):
            yield slice(cut, stop), stop, 0
