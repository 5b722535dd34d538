"""Forward-backward over a text as one left-to-right HMM, for audio that may begin and end anywhere in it.

The aligner weighs every pronunciation in context, in logarithms. This knows one pronunciation and no context,
and only multiplies, so it can afford to try thousands of places at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import SAFE_FASTMATH, inline, kernel

PAUSE = 0
"""The pdf of the states between words. Those of phones come after it."""

_END_OF_PAUSE = 0.05  # the probability at each frame
_HASTE = 0.2  # the share of steps within a word that pass over a state
_END_IN_WORD = 0.01  # beside 1 for ending in a pause
_LEAST_SCORE = -12.0  # below a frame's best, so that some path always survives
_LEAST_FORWARD, _LEAST_POSTERIOR = np.float32(1e-24), np.float32(1e-6)
_PAD = 2  # states that no path reaches come first, so that every other state has two before it


class Posteriors(NamedTuple):
    """Probabilities: of each state [S] before the first frame and at the last, and of each pdf [T, C].

    `last` looks only at the frames, so that it can be the start of those that follow.
    """

    first: np.ndarray
    last: np.ndarray
    occupancy: np.ndarray


class TextHmm(NamedTuple):
    """[S] each: a state's pdf, and the probability of reaching it from itself and from 1 and 2 before."""

    pdfs: np.ndarray
    stay: np.ndarray
    step: np.ndarray
    skip: np.ndarray

    @classmethod
    def of_words(cls, words: Sequence[Sequence[int]], advancing: float, pausing: float) -> "TextHmm":
        """From each word's pdfs, and the probabilities of leaving a state and of a pause after a word."""
        pdfs = np.array([PAUSE, *(pdf for word in words for pdf in (*word, PAUSE))], np.uint32)
        is_pause = pdfs == PAUSE
        is_first, is_second = np.roll(is_pause, 1), np.roll(is_pause, 2)
        stay = np.where(is_pause, 1 - _END_OF_PAUSE, 1 - advancing)
        step = np.where(is_first, _END_OF_PAUSE, advancing * np.where(is_pause, pausing, 1 - _HASTE))
        skip = advancing * np.select([is_pause | is_second, is_first], [0, 1 - pausing], _HASTE)
        return cls(pdfs, *np.array([stay, step, skip], np.float32))

    def part(self, states: slice) -> "TextHmm":
        return TextHmm(*(array[states] for array in self))

    def posteriors(self, scores: np.ndarray, start: np.ndarray) -> Posteriors:
        """For log-likelihoods [T, C], and the probability of each state before the first frame."""
        likelihoods = np.exp(
            (scores - scores.max(axis=1, keepdims=True)).clip(_LEAST_SCORE), dtype=np.float32
        )
        forward = np.zeros((len(likelihoods) + 1, _PAD + len(start)), np.float32)
        forward[0, _PAD:] = start / start.sum()
        _forward(self, likelihoods, forward)
        last = forward[-1, _PAD:] / forward[-1].sum()
        posteriors = np.pad(last * np.where(self.pdfs == PAUSE, 1, _END_IN_WORD), (_PAD, 0))
        posteriors, occupancy = (posteriors / posteriors.sum()).astype(np.float32), np.zeros_like(likelihoods)
        _backward(self, forward, posteriors, occupancy)
        return Posteriors(posteriors[_PAD:], last, occupancy)


@inline
def _inflows(hmm: TextHmm, before: np.ndarray, state: int) -> tuple[float, float, float]:
    """What a state gets from each of its three sources. `before` is padded, and `state` is unsigned."""
    return (
        before[state] * hmm.skip[state],
        before[state + np.uint64(1)] * hmm.step[state],
        before[state + np.uint64(2)] * hmm.stay[state],
    )


@inline
def _narrowed(padded: np.ndarray, low: int, high: int, least: float) -> tuple[int, int]:
    """The states `low:high`, without those at both ends that have less than `least`."""
    while low + 1 < high and padded[_PAD + low] < least:
        low += 1
    while low + 1 < high and padded[_PAD + high - 1] < least:
        high -= 1
    return low, high


@kernel(fastmath=SAFE_FASTMATH, _nrt=False)
def _forward(hmm: TextHmm, likelihoods: np.ndarray, forward: np.ndarray) -> None:
    """Fill the rows after the first. Each has a scale of its own, and what would underflow is 0."""
    low, high, total = 0, len(hmm.pdfs), np.float32(1)
    for t in range(len(likelihoods)):
        emitted, before, now = likelihoods[t], forward[t], forward[t + 1, _PAD:]
        scale, total = np.float32(1) / total, np.float32(0)
        for state in range(np.uint64(low), np.uint64(high)):
            skipping, stepping, staying = _inflows(hmm, before, state)
            value = (skipping + stepping + staying) * scale * emitted[hmm.pdfs[state]]
            now[state] = value if value >= _LEAST_FORWARD else np.float32(0)
            total += value
        low, high = _narrowed(forward[t + 1], low, high, _LEAST_FORWARD)
        high = min(high + 2, len(now))


@kernel(_nrt=False)
def _backward(hmm: TextHmm, forward: np.ndarray, posteriors: np.ndarray, occupancy: np.ndarray) -> None:
    """Take the padded `posteriors` back from the last frame. Each state pays its sources in their shares."""
    low, high = 0, len(hmm.pdfs)
    for t in range(len(occupancy) - 1, -1, -1):
        for state in range(low, high):
            posterior, posteriors[_PAD + state] = posteriors[_PAD + state], 0
            if posterior >= _LEAST_POSTERIOR:
                occupancy[t, hmm.pdfs[state]] += posterior
                skipping, stepping, staying = _inflows(hmm, forward[t], np.uint64(state))
                share = posterior / (skipping + stepping + staying)
                posteriors[state] += share * skipping
                posteriors[state + 1] += share * stepping
                posteriors[state + 2] += share * staying
        low, high = _narrowed(posteriors, max(low - 2, 0), high, _LEAST_POSTERIOR)
