"""What every acoustic model offers."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from latticework.acoustic.windows import Window, cut_windows
from latticework.errors import LatticeworkError
from latticework.io.audio import Audio, Source, as_source, loudness
from latticework.transcript import Emissions
from latticework.vocabulary import Vocabulary

_GROUP_SECONDS = 240  # scored at once: enough to fill batches and cores, and few enough to show progress
_SHORTEST_SECONDS = 0.025  # less than one analysis window gives no frames

_Piece = tuple[int, Window | LatticeworkError]
_ScoredPiece = tuple[int, Emissions | LatticeworkError]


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
        return join_emissions(self.emission_chunks(audio, sample_rate))

    def emission_chunks(self, audio: Audio, sample_rate: int | None = None) -> Iterator[Emissions]:
        """The scores for consecutive stretches of the audio, in memory that does not grow with it."""
        return next(self.emission_streams([as_source(audio, sample_rate)]))

    def emission_streams(self, sources: Iterable[Source]) -> Iterator[Iterator[Emissions]]:
        """`emission_chunks` for each source in turn, with short ones scored side by side.

        Read each stream before taking the next. A source that is at fault raises from its own stream.
        """
        scored = itertools.chain.from_iterable(map(self._score_group, self._groups(sources)))
        for _, pieces in itertools.groupby(scored, lambda piece: piece[0]):
            yield (_or_raise(chunk) for _, chunk in pieces)

    def window_emissions(self, window: Window) -> Emissions:
        """The scores for the stretch that one window keeps."""
        [(_, emissions)] = self._score_group([(0, window)])
        return _or_raise(emissions)

    def _pieces(self, sources: Iterable[Source]) -> Iterator[_Piece]:
        for index, source in enumerate(sources):
            try:
                for window in cut_windows(source.blocks(self.sample_rate), self.sample_rate, self.stride):
                    yield index, window
            except LatticeworkError as error:
                yield index, error

    def _groups(self, sources: Iterable[Source]) -> Iterator[list[_Piece]]:
        group, samples = [], 0
        for index, window in self._pieces(sources):
            group.append((index, window))
            samples += len(window.samples) if isinstance(window, Window) else self.sample_rate
            if samples >= _GROUP_SECONDS * self.sample_rate:
                yield group
                group, samples = [], 0
        yield group

    def _score_group(self, group: list[_Piece]) -> Iterator[_ScoredPiece]:
        clips = {
            place: window.samples
            for place, (_, window) in enumerate(group)
            if isinstance(window, Window) and len(window.samples) >= _SHORTEST_SECONDS * self.sample_rate
        }
        scores = dict(zip(clips, self.score(list(clips.values())), strict=True))
        no_frames = np.empty((0, len(self.vocabulary)), np.float32)
        for place, (index, window) in enumerate(group):
            if isinstance(window, Window):
                yield index, self._without_context(window, scores.get(place, no_frames))
            else:
                yield index, window

    def _without_context(self, window: Window, log_probs: np.ndarray) -> Emissions:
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


def _or_raise(chunk: Emissions | LatticeworkError) -> Emissions:
    if isinstance(chunk, LatticeworkError):
        raise chunk
    return chunk
