"""Cutting audio of any length into overlapping windows that a network can take."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticework.io.audio import loudness
from latticework.transcript import LOUDNESS_RATE

_PAUSE = 0.3  # seconds


class Windowing(NamedTuple):
    """How a model's audio is cut, in seconds. Networks are trained on clips of about this length.

    Two windows may place one token a frame apart, which doubles or drops it, and a pause has no token. But a
    network that punctuates must hear both sides of a pause. It is cut `in_speech`, and joined by `seams`.
    """

    shortest_step: float = 12.0
    longest_step: float = 20.0
    context: float = 1.25
    longest_window: float = 26.0
    in_speech: bool = False


@dataclass(frozen=True)
class Window:
    """Samples for the network. Only the frames of `samples[start:end]` are kept: the rest is context.

    The kept stretches tile the recording, and each begins on a multiple of the model's stride, so that
    frame t of the joined result begins at sample t * stride however long the recording is.
    """

    samples: np.ndarray
    start: int
    end: int


def cut_windows(
    blocks: Iterable[np.ndarray], sample_rate: int, stride: int, rule: Windowing
) -> Iterator[Window]:
    """At least one window, even of no samples. The cuts do not depend on the sizes of the blocks."""
    context = round(rule.context * sample_rate / stride) * stride
    pending, start = np.empty(0, np.float32), 0
    for block in blocks:
        pending = np.concatenate([pending, block])
        while len(pending) > rule.longest_window * sample_rate:
            end = start + round(_best_cut(pending[start:], sample_rate, rule) / stride) * stride
            yield Window(pending[: end + context], start, end)
            pending, start = pending[end - context :], context
    yield Window(pending, start, len(pending))


def _best_cut(samples: np.ndarray, sample_rate: int, rule: Windowing) -> float:
    """The sample in the middle of the quietest pause, or of the loudest speech."""
    first = round(rule.shortest_step * sample_rate)
    levels = loudness(samples[first : round(rule.longest_step * sample_rate)], sample_rate)
    width = round((rule.context if rule.in_speech else _PAUSE) * LOUDNESS_RATE)
    middle = np.convolve(-levels if rule.in_speech else levels, np.ones(width), "valid").argmin() + width / 2
    return first + middle * sample_rate / LOUDNESS_RATE
