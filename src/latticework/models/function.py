"""A model that is a plain function from samples to scores."""

import bisect
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.io.audio import checked_rate
from latticework.models.network import NetworkModel
from latticework.trellis.frames import as_matrix, best_tokens
from latticework.vocabulary import Vocabulary

Tokens = Vocabulary | Iterable[str] | StrPath
"""A vocabulary, its tokens, or a file that `Vocabulary.load` reads."""

_PROBE_SAMPLES = 30_720  # a multiple of every usual stride
_LEAST = -80.0  # a finite log-probability, so that any text can still be aligned
_MOST_LOST_SECONDS = 0.5  # by the convolutions at a clip's ends, or gained by their padding


class FunctionModel(NetworkModel):
    """A CTC model for `transcribe`, `align` and `stream`.

    Args:
        function: from float32 mono samples [N], of at most 26 s and with a full scale of 1, to
            log-probabilities or logits [T, V] or [1, T, V], as an array or a tensor. It is called on
            noise here, to find the samples per frame.
        blank: the blank's column, in place of the one that `vocabulary` gives.
        thread_safe: whether several threads may call it at once. Otherwise they take turns.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], Any],
        vocabulary: Tokens,
        sample_rate: int,
        *,
        blank: int | None = None,
        thread_safe: bool = False,
    ) -> None:
        self.vocabulary, self.sample_rate = as_vocabulary(vocabulary, blank), checked_rate(sample_rate)
        self._function, self._turn = function, nullcontext() if thread_safe else threading.Lock()
        self.stride = measure_stride(self.name, lambda clip: len(self._call(clip)), self.sample_rate)

    def _call(self, clip: np.ndarray) -> np.ndarray:
        # The function may change its input, and may reuse its output.
        with self._turn:
            return own_log_probs(self._function(clip.astype(np.float32)), len(self.vocabulary))

    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        scores = self._call(clip)
        if abs(len(scores) * self.stride - len(clip)) > _MOST_LOST_SECONDS * self.sample_rate:
            raise LatticeworkError(
                f"the model gave {len(scores)} frames for {len(clip)} samples, not one for each {self.stride}"
            )
        return scores


def as_vocabulary(tokens: Tokens, blank: int | None = None) -> Vocabulary:
    if isinstance(tokens, str | os.PathLike):
        return Vocabulary.load(tokens, blank)
    if isinstance(tokens, Vocabulary):
        return tokens if blank is None else Vocabulary(tokens.tokens, blank)
    return Vocabulary(tokens, blank)


def own_log_probs(given: Any, columns: int) -> np.ndarray:
    """A caller's scores as a new array of log-probabilities [T, `columns`], which later stages may change."""
    is_batch_of_one = getattr(given, "ndim", 0) == 3 and len(given) == 1
    scores = as_matrix(given[0] if is_batch_of_one else given, columns)
    tokens, best = best_tokens(scores, columns)
    log_probs = scores - (scores[np.arange(len(scores)), tokens] - best)[:, None]
    return log_probs.clip(_LEAST, None, out=log_probs)


def measure_stride(name: str, count_frames: Callable[[np.ndarray], int], sample_rate: int) -> int:
    """Configurations state it in many ways, or not at all. A longer clip's added frames tell it."""
    shortest = sample_rate // 4
    noise = np.random.default_rng(0).normal(0, 0.1, shortest + _PROBE_SAMPLES).astype(np.float32)
    noise *= np.float32(np.sin(np.arange(len(noise)) * 12 / sample_rate))  # steady noise may be skipped
    least, most = count_frames(noise[:shortest]), count_frames(noise)
    if most - least > 2:
        if _PROBE_SAMPLES % (most - least) == 0:
            return _PROBE_SAMPLES // (most - least)
        # An unusual stride: find the lengths at which the first and the last of those frames are added.
        first, last = (
            bisect.bisect_left(range(len(noise)), frames, shortest, key=lambda n: count_frames(noise[:n]))
            for frames in (least + 1, most)
        )
        if (last - first) % (most - least - 1) == 0:
            return (last - first) // (most - least - 1)
    cause = "its frames are not evenly spaced, so words cannot be timed"
    raise LatticeworkError(f"{name or 'the model'}: {cause}")
