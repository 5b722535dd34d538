"""What CTC networks in torch have in common: how clips share the cores, and how silence is kept from them."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import torch

from latticework._threads import parallel_map
from latticework.acoustic.model import AcousticModel
from latticework.acoustic.silence import sounding_frames

_TOKEN_IN_SILENCE = -30.0  # finite, so that any text can still be aligned


class NetworkModel(AcousticModel):
    """A subclass runs its network on one clip."""

    _device: torch.device

    @abstractmethod
    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        """Log-probabilities, float32 [T, V]."""

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        # Clips are never padded into batches: many networks, wav2vec2-base among them, then give other
        # results. On a CPU each core takes whole clips, which is faster than sharing each layer's work.
        threads = torch.get_num_threads()
        workers = min(threads, len(clips)) if self._device.type == "cpu" else 1
        longest_first = iter(sorted(range(len(clips)), key=lambda index: -len(clips[index])))
        scores: dict[int, np.ndarray] = {}

        def work(_: int) -> None:
            torch.get_num_threads()  # a new thread's first call would undo the setting below
            torch.set_num_threads(threads // workers)
            for index in longest_first:
                scores[index] = self._around_silence(self._run_network, clips[index])

        try:
            parallel_map(work, range(workers))
        finally:
            deque(longest_first, maxlen=0)  # after Ctrl-C, the other threads find nothing left to do
            torch.set_num_threads(threads)
        return [scores[index] for index in range(len(clips))]

    def _around_silence(self, run: Callable[[np.ndarray], np.ndarray], clip: np.ndarray) -> np.ndarray:
        """The network hears the sounding frames alone, and the others are blank."""
        sounding = sounding_frames(clip, self.sample_rate, self.stride)
        if sounding.all():
            return run(clip)
        scores = np.full((len(sounding), len(self.vocabulary)), _TOKEN_IN_SILENCE, np.float32)
        scores[:, self.vocabulary.blank] = 0
        if sounding.any():
            heard = run(clip[sounding.repeat(self.stride)[: len(clip)]])[: sounding.sum()]
            scores[np.flatnonzero(sounding)[: len(heard)]] = heard
        return scores
