"""What CTC networks have in common: they take one clip at a time, and hear no silence."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np

from latticework.io.audio.vad import sounding_frames
from latticework.models.protocol import AcousticModel
from latticework.models.seams import blank_frames

_SHORTEST_SECONDS = 0.15  # a shorter clip is padded, or some network's convolutions would not fit in it
# One clip runs while the next is prepared. A clip for each core could exhaust the device's memory.
_ACCELERATOR = threading.Semaphore(2)


class NetworkModel(AcousticModel):
    """A subclass runs its network on one clip."""

    @abstractmethod
    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        """Log-probabilities, float32 [T, V]."""

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        # Clips are never padded into batches: many networks, wav2vec2-base among them, then give other
        # results. It was also slower than a clip to each core.
        with _ACCELERATOR if self.on_gpu else nullcontext():
            return [self._around_silence(self._run_network, clip) for clip in clips]

    def _around_silence(self, run: Callable[[np.ndarray], np.ndarray], clip: np.ndarray) -> np.ndarray:
        """The network hears the sounding frames alone, and the others are blank."""
        sounding = sounding_frames(clip, self.sample_rate, self.stride)

        def hear(part: np.ndarray) -> np.ndarray:
            return run(np.pad(part, (0, max(round(_SHORTEST_SECONDS * self.sample_rate) - len(part), 0))))

        if sounding.all():
            return hear(clip)
        scores = blank_frames(len(sounding), len(self.vocabulary), self.vocabulary.blank)
        if sounding.any():
            heard = hear(clip[sounding.repeat(self.stride)[: len(clip)]])[: sounding.sum()]
            scores[np.flatnonzero(sounding)[: len(heard)]] = heard
        return scores
