"""Speaker adaptation of an HMM model, so that search gets emissions as from any other model.

A speaker's transform is CMVN and, for a model that `is_adapted`, fMLLR that is fitted to a first pass. A long
recording has a transform for each stretch, since its speaker may change. Short recordings share that of their
speaker, which a sample of them gives.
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
from latticework.io.audio import loudness
from latticework.io.audio.vad import sounding_frames
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import SpeakerTransform
from latticework.models.protocol import AcousticModel, Decoder
from latticework.models.windows import Window, cut_windows
from latticework.search.graph import GraphDecoder
from latticework.transcript import Emissions, Sound

Labeller = Callable[[SpeakerTransform], np.ndarray]
"""Gives a pdf, or -1, for each frame of one clip, as best it can with this transform."""

FirstPass = Callable[[np.ndarray, SpeakerTransform], Labeller]
"""Finds out what is said in some cepstra."""

_STRETCH = 6_000  # frames
_SAMPLE = 18_000
_FITS = 3  # each transform gives better labels for the next
_FIRST_BEAM, _FIRST_ACTIVE = 10, 2000  # a transform hardly minds a few more errors
_SPEECH_IN_SILENCE = -1000.0  # finite, so that a word that was begun can still be ended


@dataclass(frozen=True, slots=True, kw_only=True)
class AdaptedEmissions(Emissions):
    """`features` makes the adapted features of these frames again. They are larger than the cepstra."""

    features: Callable[[], np.ndarray]


class Clip(NamedTuple):
    """A window of a recording. Its own cepstra are `start:end`, and `sounding` is for those."""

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
        self.is_spiky, self.rescore_weight = model.is_spiky, model.rescore_weight

    @property
    def frame_scorer(self) -> HmmModel | None:
        return self.model.frame_scorer

    @property
    def phone_aligner(self) -> HmmModel | None:
        return self.model.phone_aligner

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self.emissions(clip, self.sample_rate).log_probs for clip in clips]

    def emission_chunks(
        self, source: Sound, speaker: SpeakerTransform | None = None
    ) -> Iterator[AdaptedEmissions]:
        """`speaker` is the transform to use if the recording is too short for one of its own."""

        def with_transform(clips: list[Clip]) -> tuple[list[Clip], SpeakerTransform]:
            return clips, speaker if speaker and _frames(clips) < _STRETCH else self._fit(clips)

        for clips, transform in map_ahead(with_transform, _stretches(self._clips(source)), core_count()):
            yield from map_ahead(partial(score_clip, self.model, transform), clips, 1)

    def fit_speaker(self, recordings: Sequence[Sound]) -> SpeakerTransform:
        """From a sample of one speaker's recordings. Those that cannot be read are passed over."""
        clips: list[Clip] = []
        for source in random.Random(0).sample(recordings, len(recordings)):
            with suppress(LatticeworkError):
                clips += itertools.islice(self._clips(source), 2)
            if _frames(clips) >= _SAMPLE:
                break
        return self._fit(clips)

    def _fit(self, clips: list[Clip]) -> SpeakerTransform:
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
        windows = cut_windows(source.blocks(self.sample_rate), self.sample_rate, self.stride, self.windowing)
        return (cut_clip(self.model, window) for window in windows)


def cut_clip(model: HmmModel, window: Window) -> Clip:
    cepstra, own = model.cepstra_of([window.samples]), window.samples[window.start : window.end]
    hop = model.stride // model.subsampling
    start, end = window.start // hop, min(-(-window.end // hop), len(cepstra))
    sounding = sounding_frames(window.samples, model.sample_rate, hop) if end else np.empty(0, bool)
    return Clip(cepstra, start, end, sounding[start:end], loudness(own, model.sample_rate), own)


def score_clip(model: HmmModel, speaker: SpeakerTransform, clip: Clip) -> AdaptedEmissions:
    frames = clip.cepstra, speaker, clip.start, clip.end
    scores = model.scores(*frames)
    is_silence = np.arange(scores.shape[1]) < model.scored_tree.num_states
    scores[~clip.sounding[:: model.subsampling]] = np.where(is_silence, 0, _SPEECH_IN_SILENCE)
    about = clip.loudness, len(clip.samples), model.stride, model.sample_rate
    features = partial(model.features, *frames)
    return AdaptedEmissions(scores, *about, spiky=False, sound=clip.samples, features=features)


def decoding_pass(model: HmmModel, final: Decoder) -> FirstPass:
    """A narrow search of the graph of the `final` one. The words that it finds are aligned for each fit."""
    assert isinstance(final, GraphDecoder)
    scale = model.first_pass_scale
    decoder = GraphDecoder(
        final.graph, beam=_FIRST_BEAM, max_active=_FIRST_ACTIVE, lattice_beam=0, acoustic_scale=scale
    )

    def first_pass(cepstra: np.ndarray, speaker: SpeakerTransform) -> Labeller:
        words = [word.word for word in decoder.decode(model.scores(cepstra, speaker)).words]

        def label(speaker: SpeakerTransform) -> np.ndarray:
            path = model.align(cepstra, speaker, words)
            return np.full(len(cepstra), -1) if path is None else path.pdfs

        return label

    return first_pass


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
