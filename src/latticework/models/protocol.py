"""What every acoustic model offers."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from latticework._runtime.threads import core_count, map_ahead
from latticework.io.audio import Audio, as_source, loudness
from latticework.models.windows import Window, cut_windows
from latticework.transcript import Emissions, Sound
from latticework.vocabulary import Vocabulary

_MOST_AHEAD = 64  # windows
_SHORTEST_SECONDS = 0.025  # less than one analysis window gives no frames


class AcousticModel(ABC):
    """Turns audio into emissions. A subclass scores short clips, and this class does the rest.

    Attributes:
        vocabulary: a token for each column.
        sample_rate: in Hz; audio is resampled to it.
        stride: samples per frame.
    """

    vocabulary: Vocabulary
    sample_rate: int
    stride: int

    @abstractmethod
    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Log-probabilities, float32 [T, V], for each clip of mono samples, in the order given."""

    def emissions(self, audio: Audio, sample_rate: int | None = None) -> Emissions:
        """The scores for a whole file, or for an array of samples at `sample_rate`."""
        return join_emissions(self.emission_chunks(as_source(audio, sample_rate)))

    def emission_chunks(self, source: Sound) -> Iterator[Emissions]:
        """The scores for consecutive stretches of the audio, in memory that does not grow with it."""
        windows = cut_windows(source.blocks(self.sample_rate), self.sample_rate, self.stride)
        first = list(itertools.islice(windows, 2))
        # Each core takes whole windows, which is faster than sharing each layer's work. A lone window is
        # scored by the caller, who may have several of torch's threads for it.
        if len(first) == 1:
            yield self.window_emissions(first[0])
        else:
            lead = min(2 * core_count(), _MOST_AHEAD)
            yield from map_ahead(self.window_emissions, itertools.chain(first, windows), lead)

    def window_emissions(self, window: Window) -> Emissions:
        """The scores for the stretch that one window keeps."""
        log_probs = np.empty((0, len(self.vocabulary)), np.float32)
        if len(window.samples) >= _SHORTEST_SECONDS * self.sample_rate:
            [log_probs] = self.score([window.samples])
        kept = window.samples[window.start : window.end]
        frames = log_probs[window.start // self.stride : -(-window.end // self.stride)]
        levels = loudness(kept, self.sample_rate)
        return Emissions(frames, levels, len(kept), self.stride, self.sample_rate, sound=kept)


def join_emissions(chunks: Iterable[Emissions]) -> Emissions:
    """Consecutive stretches, at least one, as a whole."""
    parts = [replace(chunk, sound=None) for chunk in chunks]
    return replace(
        parts[0],
        log_probs=np.concatenate([part.log_probs for part in parts]),
        loudness=np.concatenate([part.loudness for part in parts]),
        samples=sum(part.samples for part in parts),
    )
