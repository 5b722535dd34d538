"""CTC prefix scores: the probability that the text begins with some tokens, over all alignments.

A token's score after a prefix is a sum over the frames at which it can begin, and needs only the prefix's
own forward scores. So all tokens are scored as one product of a matrix and a vector, with no logarithm in the
loop, and the recursion over frames runs only for the few prefixes that a search keeps. A search therefore
needs no preselection of tokens.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import SAFE_FASTMATH, inline, kernel
from latticework._kernels.simd import exp
from latticework.errors import LatticeworkError
from latticework.trellis.frames import Frames, as_matrix, checked_frames
from latticework.trellis.targets import as_integers, check_blank, check_target

# The product loses terms that are this small beside a prefix's best frame, as float32 does.
_NEGLIGIBLE = np.log(1e-38)
# A sum this small may owe a digit to those terms, and is done again in logarithms.
_DOUBTFUL = 1e-28


class _Forward(NamedTuple):
    """Log-probabilities [N, T + 1] that the first t frames spell each prefix, by what the last one holds."""

    in_token: np.ndarray
    in_blank: np.ndarray
    last: np.ndarray  # int64 [N], each prefix's last token; the blank for the empty one


class CTCPrefixScorer:
    """A beam of prefixes over `log_probs` [T, V]. It begins as the empty prefix alone.

    >>> scorer = CTCPrefixScorer(np.log([[0.4, 0.6], [0.5, 0.5]]))
    >>> np.exp(scorer.scores()).round(2)  # no text at all, or one that begins with token 1
    array([[0.2, 0.8]])
    """

    def __init__(self, log_probs: Any, blank: int = 0) -> None:
        scores = as_matrix(log_probs)
        self._blank = check_blank(blank, scores.shape[1])
        self._frames = frames = checked_frames(scores, None, self._blank)
        self._probabilities = np.empty_like(scores)
        _exponentiate(frames, self._probabilities)
        blanks = np.append(0.0, scores[:, self._blank] - frames.normalizers).cumsum()[None]
        self._forward = _Forward(np.full_like(blanks, -np.inf), blanks, np.array([self._blank], np.int64))

    def scores(self) -> np.ndarray:
        """float64 [N, V]: the log-probability of all texts that begin with each prefix and then each token.

        The blank's column holds that of the prefix as a whole text.
        """
        scores = np.zeros((len(self._forward.last), self._probabilities.shape[1]))
        _score(self._frames, self._probabilities, self._forward, self._blank, scores)
        return scores

    def extend(self, parents: ArrayLike, tokens: ArrayLike) -> None:
        """Replace the beam: its prefix i is now prefix `parents[i]` followed by `tokens[i]`."""
        old, parents = self._forward, as_integers(parents, "parents")
        last = check_target(tokens, self._probabilities.shape[1], self._blank)
        if parents.shape != last.shape or not ((parents >= 0) & (parents < len(old.last))).all():
            raise LatticeworkError(f"each token needs one parent, from 0 to {len(old.last) - 1}")
        in_token, in_blank = np.empty((2, len(last), old.in_token.shape[1]))
        self._forward = _Forward(in_token, in_blank, last)
        _extend(self._frames, old, parents, self._forward, self._blank)


@kernel(_nrt=False)
def _exponentiate(frames: Frames, probabilities: np.ndarray) -> None:
    for t in range(len(probabilities)):
        row, normalizer, out = frames.scores[t], frames.normalizers[t], probabilities[t]
        for token in range(len(row)):
            out[token] = exp(row[token] - normalizer)


@kernel(fastmath=SAFE_FASTMATH)
def _score(
    frames: Frames, probabilities: np.ndarray, forward: _Forward, blank: int, sums: np.ndarray
) -> None:
    """Turn `sums` from zeros into scores."""
    length = len(probabilities)
    spelled, peaks = np.empty((len(sums), length + 1)), np.empty(len(sums))
    for i in range(len(sums)):
        for t in range(length + 1):
            spelled[i, t] = _log_add(forward.in_token[i, t], forward.in_blank[i, t])
        peaks[i] = spelled[i, : max(length, 1)].max()

    for t in range(length):  # outermost, so that each frame is read from memory once
        row = probabilities[t]
        for i in range(len(sums)):
            if spelled[i, t] > peaks[i] + _NEGLIGIBLE:
                weight, total = np.exp(spelled[i, t] - peaks[i]), sums[i]
                for token in range(len(row)):
                    total[token] += weight * row[token]

    for i in range(len(sums)):
        for token in range(sums.shape[1]):
            if token == blank:
                sums[i, token] = spelled[i, length]
            elif token == forward.last[i]:  # a token repeats only after a blank
                sums[i, token] = _begins_after(forward.in_blank[i], frames, token)
            elif sums[i, token] < _DOUBTFUL:
                sums[i, token] = _begins_after(spelled[i], frames, token)
            else:
                sums[i, token] = peaks[i] + np.log(sums[i, token])


@inline(forceinline=False)
def _begins_after(before: np.ndarray, frames: Frames, token: int) -> float:
    total = -np.inf
    for t in range(len(frames.scores)):
        total = _log_add(total, before[t] + _emission(frames, t, token))
    return total


@kernel(_nrt=False)
def _extend(frames: Frames, old: _Forward, parents: np.ndarray, new: _Forward, blank: int) -> None:
    for i in range(len(parents)):
        parent, token = parents[i], new.last[i]
        in_token = in_blank = new.in_token[i, 0] = new.in_blank[i, 0] = -np.inf
        for t in range(len(frames.scores)):
            before = old.in_blank[parent, t]
            if token != old.last[parent]:
                before = _log_add(before, old.in_token[parent, t])
            in_blank = _log_add(in_token, in_blank) + _emission(frames, t, blank)
            in_token = _log_add(in_token, before) + _emission(frames, t, token)
            new.in_token[i, t + 1], new.in_blank[i, t + 1] = in_token, in_blank


@inline
def _emission(frames: Frames, t: int, token: int) -> float:
    return frames.scores[t, token] - frames.normalizers[t]


@inline
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + np.log1p(np.exp(low - high)) if low > high - 30 else high
