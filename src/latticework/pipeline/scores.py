"""Transcripts from the scores of a CTC model that ran elsewhere."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from latticework.errors import LatticeworkError, OptionsError
from latticework.io.audio import Audio, Samples, as_source, loudness, read_audio
from latticework.models.function import Tokens, as_vocabulary, own_log_probs
from latticework.models.protocol import AcousticModel
from latticework.pipeline.alignment import align
from latticework.pipeline.transcription.transcriber import transcribe
from latticework.transcript import LOUDNESS_RATE, Emissions, Sound, Transcript
from latticework.vocabulary import Vocabulary

_RATE = 16000
_NO_SOUND = Samples(np.empty(0, np.float32), _RATE)
_MOST_LOST_SECONDS = 0.5
_NEED_AUDIO = ("rescore", "second_model", "split_channels")
# With no audio, it is taken to be speech within this many seconds of a token, and a pause elsewhere.
_REACH, _SPEECH, _PAUSE = 0.06, -30, -70  # seconds, dB, dB


def transcribe_scores(
    scores: Any,
    vocabulary: Tokens,
    frame_seconds: float,
    *,
    blank: int | None = None,
    audio: Audio | None = None,
    sample_rate: int | None = None,
    **options: Any,
) -> Transcript:
    """`transcribe` for log-probabilities or logits [T, V], which are left unchanged.

    Args:
        frame_seconds: from one frame to the next.
        blank: the blank's column, in place of the one that `vocabulary` gives.
        audio: the file, or the samples at `sample_rate`, that was scored. Its loudness places the edges of
            words more exactly, and a page can play it.
    """
    model = _Stored(scores, as_vocabulary(vocabulary, blank), frame_seconds, audio, sample_rate, options)
    return replace(transcribe(model.sound or _NO_SOUND, model, **options), audio=model.sound)


def align_scores(
    scores: Any,
    text: str | os.PathLike[str],
    vocabulary: Tokens,
    frame_seconds: float,
    *,
    blank: int | None = None,
    audio: Audio | None = None,
    sample_rate: int | None = None,
    **options: Any,
) -> Transcript:
    """`align` for the arguments of `transcribe_scores`."""
    model = _Stored(scores, as_vocabulary(vocabulary, blank), frame_seconds, audio, sample_rate, options)
    return replace(align(model.sound or _NO_SOUND, text, model, **options), audio=model.sound)


class _Stored(AcousticModel):
    """Gives its scores, whatever it is asked to hear."""

    def __init__(
        self,
        scores: Any,
        vocabulary: Vocabulary,
        frame_seconds: float,
        audio: Audio | None,
        sample_rate: int | None,
        options: dict[str, Any],
    ) -> None:
        if not (isinstance(frame_seconds, float | np.floating) and 0.001 <= frame_seconds <= 0.5):
            raise LatticeworkError(f"frame_seconds is {frame_seconds!r}, not seconds from 0.001 to 0.5")
        if refused := [name for name in _NEED_AUDIO if options.get(name)]:
            raise OptionsError(f"{refused[0]} needs a model that hears audio, and not its scores")
        frame = Fraction(float(frame_seconds)).limit_denominator(96_000)
        self.sample_rate = frame.denominator * math.ceil(_RATE / frame.denominator)
        self.stride, self.vocabulary = int(frame * self.sample_rate), vocabulary
        self.sound = None if audio is None else as_source(audio, sample_rate)
        self._log_probs = own_log_probs(scores, len(self.vocabulary))

    def score(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        raise LatticeworkError("stored scores cannot hear other audio")

    def emission_chunks(self, source: Sound, speaker: Any = None) -> Iterator[Emissions]:
        frame = self.stride / self.sample_rate
        seconds = len(self._log_probs) * frame
        if self.sound:
            samples = read_audio(self.sound, _RATE)
            if abs(len(samples) / _RATE - seconds) > _MOST_LOST_SECONDS:
                raise LatticeworkError(
                    f"the audio lasts {len(samples) / _RATE:.1f} s and the scores {seconds:.1f} s; "
                    "is frame_seconds right?"
                )
            levels, seconds = loudness(samples, _RATE), len(samples) / _RATE
        else:
            tokens = np.flatnonzero(self._log_probs.argmax(axis=1) != self.vocabulary.blank) * frame
            times = np.arange(math.ceil(seconds * LOUDNESS_RATE)) / LOUDNESS_RATE
            is_near = tokens.searchsorted(times + _REACH) > tokens.searchsorted(times - _REACH - frame)
            levels = np.where(is_near, _SPEECH, _PAUSE).astype(np.float32)
        samples_in_all = round(seconds * self.sample_rate)
        yield Emissions(self._log_probs, levels, samples_in_all, self.stride, self.sample_rate)
