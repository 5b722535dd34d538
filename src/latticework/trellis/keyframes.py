"""Key frames: each run of near-certain blanks becomes one frame that carries the run's score.

That one frame stays, so that a token on both sides of the run counts twice for every hypothesis. Only the
blank is possible in it, so two in a row act as one: a stream may split a run anywhere.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import exp, log, row_max
from latticework.trellis.frames import NEARLY, ROUNDING, Frames

# Multiples of this add up exactly in float64, so a run's score does not depend on where it is split.
_GRAIN = 2.0**-32


class KeyFrames(NamedTuple):
    """K key frames. Key frame k stands for the original frames `starts[k] <= t < starts[k + 1]`.

    Attributes:
        starts: int64 [K + 1].
        is_run: bool [K]; it is a run of blanks, and no other token is possible. Else it is one frame.
        blank_scores: float64 [K]; the log-probability of the blank over all of its frames.
    """

    starts: np.ndarray
    is_run: np.ndarray
    blank_scores: np.ndarray


def key_frames(frames: Frames, blank: int, threshold: float) -> KeyFrames:
    """Collapse the runs of frames in which all tokens together are less likely than `threshold`.

    A threshold of 0 collapses nothing.
    """
    size = len(frames.scores)
    starts, is_run, blank_scores = np.empty(size + 1, np.int64), np.empty(size, np.bool_), np.empty(size)
    count = _collapse(
        frames.scores, frames.normalizers, frames.speech, blank, threshold, starts, is_run, blank_scores
    )
    return KeyFrames(starts[: count + 1], is_run[:count], blank_scores[:count])


@kernel(_nrt=False)
def _collapse(
    scores: np.ndarray,
    normalizers: np.ndarray,
    speech: np.ndarray,
    blank: int,
    threshold: float,
    starts: np.ndarray,
    is_run: np.ndarray,
    blank_scores: np.ndarray,
) -> int:
    count = 0
    for t in range(len(scores)):
        silent = speech[t] < threshold
        if not (silent and count > 0 and is_run[count - 1]):
            starts[count], is_run[count], blank_scores[count] = t, silent, 0.0
            count += 1
        score = np.float64(scores[t, blank]) - normalizers[t]
        blank_scores[count - 1] += np.rint(score / _GRAIN) * _GRAIN if silent else score
    starts[count] = len(scores)
    return count


@kernel(_nrt=False)
def summarize(
    scores: np.ndarray, normalizers: np.ndarray, peaks: np.ndarray, speech: np.ndarray, blank: int
) -> bool:
    """Fill in the summaries of `Frames`, and return whether all the frames are log-probabilities."""
    are_normalized = True
    for t in range(len(scores)):
        row = scores[t]
        peaks[t] = peak = row_max(row)
        tokens = _mass_without(row, peak, blank)
        total = tokens + exp(row[blank] - peak)
        normalizer = peak + log(total) if total >= 1 else np.float32(np.nan)
        are_normalized &= bool(abs(normalizer) < NEARLY)
        normalizers[t] = 0 if abs(normalizer) <= ROUNDING else normalizer
        speech[t] = tokens / total
    return are_normalized


@inline(fastmath={"reassoc"})
def _mass_without(row: np.ndarray, peak: float, blank: int) -> np.float32:
    mass = np.float32(0)
    for i in range(len(row)):
        share = exp(row[i] - peak)
        mass += np.float32(0) if np.int32(i) == np.int32(blank) else share
    return mass
