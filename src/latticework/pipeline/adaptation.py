"""Fitting an HMM model to each voice, so that search gets emissions as from any other model.

A voice is the mean of its cepstra and, for a model that `is_adapted`, a transform that is fitted to a first
pass. A long recording has a voice for each stretch, since its speaker may change. Short recordings share that
of their speaker, which a sample of them gives.
"""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from latticework._runtime.threads import core_count, map_ahead, parallel_map
from latticework.errors import LatticeworkError
from latticework.io.audio import Source, loudness
from latticework.io.audio.vad import sounding_frames
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import Speaker
from latticework.models.protocol import AcousticModel
from latticework.models.windows import Window, cut_windows
from latticework.phones.phone_set import STATES
from latticework.transcript import Emissions, Sound

Labeller = Callable[[Speaker], np.ndarray]
"""Gives a column, or -1, for each frame of one clip, as best it can with this voice."""

FirstPass = Callable[[np.ndarray, Speaker], Labeller]
"""Finds out what is said in some cepstra."""

_STRETCH = 6_000  # frames
_SAMPLE = 18_000
_FITS = 3  # each transform gives better labels for the next
_SPEECH_IN_SILENCE = -1000.0  # finite, so that a word that was begun can still be ended


@dataclass(frozen=True, slots=True, kw_only=True)
class VoicedEmissions(Emissions):
    """`features` makes the adapted features of these frames again. They are larger than the cepstra."""

    features: Callable[[], np.ndarray]


class Clip(NamedTuple):
    """A window of a recording. Its own frames are `start:end`, and `sounding` is for those."""

    cepstra: np.ndarray
    start: int
    end: int
    sounding: np.ndarray
    loudness: np.ndarray
    samples: np.ndarray

    @property
    def speech(self) -> np.ndarray:
        """The cepstra of its own frames that may be speech."""
        return self.cepstra[self.start : self.end][self.sounding]


class AdaptingModel(AcousticModel):
    """An HMM model that adapts to whatever it is given."""

    def __init__(self, model: HmmModel, first_pass: FirstPass) -> None:
        self.model, self._first_pass = model, first_pass
        self.vocabulary, self.sample_rate, self.stride = model.vocabulary, model.sample_rate, model.stride

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.emissions(clip, self.sample_rate).log_probs for clip in clips]

    def emission_chunks(self, source: Sound, speaker: Speaker | None = None) -> Iterator[VoicedEmissions]:
        """`speaker` is the voice to use if the recording is too short for one of its own."""

        def with_voice(clips: list[Clip]) -> tuple[list[Clip], Speaker]:
            return clips, speaker if speaker and _frames(clips) < _STRETCH else self._voice(clips)

        for clips, voice in map_ahead(with_voice, _stretches(self._clips(source)), core_count()):
            yield from map_ahead(partial(self.scored, voice), clips, 1)

    def speaker(self, recordings: Sequence[Source]) -> Speaker:
        """The voice of a sample of one speaker's recordings. Those that cannot be read are passed over."""
        clips: list[Clip] = []
        for source in random.Random(0).sample(recordings, len(recordings)):
            with suppress(LatticeworkError):
                clips += itertools.islice(self._clips(source), 2)
            if _frames(clips) >= _SAMPLE:
                break
        return self._voice(clips)

    def _voice(self, clips: list[Clip]) -> Speaker:
        speech = [clip.speech for clip in clips]
        speaker = self.model.speaker(speech)
        if not self.model.is_adapted:
            return speaker
        labellers = parallel_map(lambda cepstra: self._first_pass(cepstra, speaker), speech)
        for _ in range(_FITS):
            paths = [label(speaker) for label in labellers]
            speaker = self.model.adapt(speaker, list(zip(speech, paths, strict=True)))
        return speaker

    def _clips(self, source: Sound) -> Iterator[Clip]:
        return map(self.clip, cut_windows(source.blocks(self.sample_rate), self.sample_rate, self.stride))

    def clip(self, window: Window) -> Clip:
        cepstra, own = self.model.cepstra_of([window.samples]), window.samples[window.start : window.end]
        start, end = window.start // self.stride, min(-(-window.end // self.stride), len(cepstra))
        sounding = (
            sounding_frames(window.samples, self.sample_rate, self.stride) if end else np.empty(0, bool)
        )
        return Clip(cepstra, start, end, sounding[start:end], loudness(own, self.sample_rate), own)

    def scored(self, voice: Speaker, clip: Clip) -> VoicedEmissions:
        frames = clip.cepstra, voice, clip.start, clip.end
        scores = self.model.scores(*frames)
        scores[~clip.sounding] = np.where(np.arange(scores.shape[1]) < STATES, 0, _SPEECH_IN_SILENCE)
        about = clip.loudness, len(clip.samples), self.stride, self.sample_rate
        features = partial(self.model.features, *frames)
        return VoicedEmissions(scores, *about, spiky=False, sound=clip.samples, features=features)


def _frames(clips: Iterable[Clip]) -> int:
    return sum(clip.end - clip.start for clip in clips)


def _stretches(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Consecutive clips in groups of at least `_STRETCH` frames, unless all of them are fewer."""
    ready: list[Clip] = []
    filling: list[Clip] = []
    for clip in clips:
        filling.append(clip)
        if _frames(filling) >= _STRETCH:
            if ready:
                yield ready
            ready, filling = filling, []
    yield ready + filling
