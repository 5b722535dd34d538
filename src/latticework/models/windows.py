"""Cutting audio of any length into overlapping windows that a network can take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from latticework.io.audio import loudness
from latticework.transcript import LOUDNESS_RATE

# All in seconds. Networks are trained on clips of about this length, and attention is quadratic in it.
_SHORTEST_STEP, _LONGEST_STEP = 12.0, 20.0
_CONTEXT = 1.25
_LONGEST_WINDOW = 26.0
_PAUSE = 0.3


@dataclass(frozen=True)
class Window:
    """Samples for the network. Only the frames of `samples[start:end]` are kept: the rest is context.

    The kept stretches tile the recording, and each begins on a multiple of the model's stride, so that
    frame t of the joined result begins at sample t * stride however long the recording is.
    """

    samples: np.ndarray
    start: int
    end: int


def cut_windows(blocks: Iterable[np.ndarray], sample_rate: int, stride: int) -> Iterator[Window]:
    """At least one window, even of no samples. The cuts do not depend on the sizes of the blocks."""
    context = round(_CONTEXT * sample_rate / stride) * stride
    pending, start = np.empty(0, np.float32), 0
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) > _LONGEST_WINDOW * sample_rate:
            end = start + _quietest_cut(pending[start:], sample_rate, stride)
            yield Window(pending[: end + context], start, end)
            pending, start = pending[end - context :], context
    yield Window(pending, start, len(pending))


def _quietest_cut(samples: np.ndarray, sample_rate: int, stride: int) -> int:
    """Two windows may place one token a frame apart, which doubles or drops it. A pause has no token."""
    first = round(_SHORTEST_STEP * sample_rate)
    levels = loudness(samples[first : round(_LONGEST_STEP * sample_rate)], sample_rate)
    width = round(_PAUSE * LOUDNESS_RATE)
    middle = np.convolve(levels, np.ones(width), "valid").argmin() + width / 2
    return round((first + middle * sample_rate / LOUDNESS_RATE) / stride) * stride
