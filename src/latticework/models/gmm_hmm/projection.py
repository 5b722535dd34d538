"""From cepstra to the features that a model scores: one affine map of a window of frames.

Cepstral mean normalisation (CMVN without the variance), deltas, LDA, MLLT and fMLLR are all such maps, so
they multiply into one matrix. It is so cheap to apply that features are never stored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, Lanes, load, store
from latticework.models.features import CEPSTRA

DIMS = 40
"""The size of every feature vector. As a constant, it lets the compiler unroll the loops over one."""

CONTEXT = 4
WINDOW = (2 * CONTEXT + 1) * CEPSTRA

_PRIOR_FRAMES = 10  # the corpus's mean counts as this many frames of each speaker
_LOUD_PERCENTILE, _SPEECH_RANGE = 95, 45.0  # c0 falls by 45 where all bands fall by 40 dB
_ROWS = 4  # frames projected at once
_BLOCK, _NEAR, _MEMORY, _PAUSE_WEIGHT = 10, 70, 400, 8  # frames, but for the last
# Three vectors cover a row. The last overlaps the second, and both write the same values there.
_MIDDLE, _LAST = WIDTH, DIMS - WIDTH


class SpeakerTransform(NamedTuple):
    """A speaker's mean cepstrum [13] for CMVN and, once adapted, an fMLLR transform [DIMS, DIMS + 1]."""

    mean: np.ndarray
    transform: np.ndarray | None = None


class FrontEnd(NamedTuple):
    """The `projection` [DIMS, WINDOW] of a window of cepstra, and the mean cepstrum of the training data."""

    projection: np.ndarray
    mean: np.ndarray

    def speaker(self, recordings: Sequence[np.ndarray]) -> SpeakerTransform:
        """The CMVN of one speaker's recordings."""
        total, frames = speech_sum(recordings)
        return SpeakerTransform((total + _PRIOR_FRAMES * self.mean) / (frames + _PRIOR_FRAMES))

    def levelled(self, cepstra: np.ndarray) -> np.ndarray:
        """Sliding CMVN: some seconds of cepstra [T, 13], moved so that the speech near each has `mean`.

        Speech counts for less with its distance, and much less across a pause, where the voice may change.
        """
        if not len(cepstra):
            return cepstra
        level, firsts = cepstra[:, 0], np.arange(0, len(cepstra), _BLOCK)
        peaks = sliding_window_view(np.pad(level, _NEAR, "edge"), 2 * _NEAR + 1).max(axis=1)
        is_loud = level > np.maximum(peaks - _SPEECH_RANGE, level.min())
        counts, sums = np.add.reduceat(is_loud, firsts), np.add.reduceat(cepstra * is_loud[:, None], firsts)
        places = np.cumsum(np.where(counts, _BLOCK, _PAUSE_WEIGHT * _BLOCK))
        weights = np.exp(-np.abs(places - places[:, None]) / _MEMORY)
        shifts = (
            weights @ (sums - counts[:, None] * self.mean) / (weights @ counts + _PRIOR_FRAMES / 4)[:, None]
        )
        return cepstra - shifts.repeat(_BLOCK, axis=0)[: len(cepstra)].astype(np.float32)

    def matrix(self, speaker: SpeakerTransform) -> np.ndarray:
        """The whole map for `project`: float32 [WINDOW + 1, DIMS], with the offset in the last row."""
        offset = -self.projection @ np.tile(speaker.mean, 2 * CONTEXT + 1)
        affine = np.column_stack([self.projection, offset])
        if speaker.transform is not None:
            affine = speaker.transform[:, :-1] @ affine
            affine[:, -1] += speaker.transform[:, -1]
        return np.ascontiguousarray(affine.T, np.float32)


def speech_sum(recordings: Sequence[np.ndarray]) -> tuple[np.ndarray, int]:
    """The sum and the number of the frames that are loud enough to be speech.

    A mean of all frames would depend on how much silence a recording happens to have.
    """
    total, frames = np.zeros(CEPSTRA), 0
    for cepstra in recordings:
        if len(cepstra):
            level = cepstra[:, 0]
            rank = len(level) * _LOUD_PERCENTILE // 100
            loud = cepstra[level > np.partition(level, rank)[rank] - _SPEECH_RANGE]
            total, frames = total + loud.sum(axis=0, dtype=float), frames + len(loud)
    return total, frames


def delta_projection() -> np.ndarray:
    """The cepstra with their first and second differences. The last of the DIMS rows stays 0."""
    slope = np.arange(-2, 3) / 10
    taps = [np.pad([1.0], CONTEXT), np.pad(slope, 2), np.convolve(slope, slope)]
    return np.pad(np.kron(taps, np.eye(CEPSTRA)), ((0, DIMS - len(taps) * CEPSTRA), (0, 0)))


def project(cepstra: np.ndarray, matrix: np.ndarray, start: int = 0, end: int | None = None) -> np.ndarray:
    """float32 [end - start, DIMS], for a stretch within float32 cepstra [T, 13]. Edge frames repeat."""
    return _project(cepstra, matrix, start, len(cepstra) if end is None else end)


def windows(cepstra: np.ndarray) -> np.ndarray:
    """[T, WINDOW], what `project` maps."""
    frames = np.arange(len(cepstra))[:, None] + np.arange(-CONTEXT, CONTEXT + 1)
    return cepstra.take(frames, axis=0, mode="clip").reshape(-1, WINDOW)


@kernel
def _project(cepstra: np.ndarray, matrix: np.ndarray, start: int, end: int) -> np.ndarray:
    features = np.empty((end - start + _ROWS, DIMS), np.float32)
    nearby = np.empty((_ROWS + 2 * CONTEXT) * CEPSTRA, np.float32)
    for t in range(0, end - start, _ROWS):
        for row in range(_ROWS + 2 * CONTEXT):
            frame = min(max(start + t + row - CONTEXT, 0), len(cepstra) - 1)
            for i in range(CEPSTRA):
                nearby[row * CEPSTRA + i] = cepstra[frame, i]
        first = second = third = fourth = _row(matrix, WINDOW)
        for i in range(WINDOW):
            weights = _row(matrix, i)
            first = _add_multiple(first, weights, nearby[i])
            second = _add_multiple(second, weights, nearby[i + CEPSTRA])
            third = _add_multiple(third, weights, nearby[i + 2 * CEPSTRA])
            fourth = _add_multiple(fourth, weights, nearby[i + 3 * CEPSTRA])
        for row, (head, middle, last) in enumerate((first, second, third, fourth)):
            store(features, (t + row, 0), head)
            store(features, (t + row, _MIDDLE), middle)
            store(features, (t + row, _LAST), last)
    return features[: end - start]


@inline
def _row(matrix: np.ndarray, index: int) -> tuple[Lanes, ...]:
    return load(matrix, (index, 0)), load(matrix, (index, _MIDDLE)), load(matrix, (index, _LAST))


@inline
def _add_multiple(sums: tuple[Lanes, ...], row: tuple[Lanes, ...], factor: float) -> tuple[Lanes, ...]:
    return sums[0] + row[0] * factor, sums[1] + row[1] * factor, sums[2] + row[2] * factor
