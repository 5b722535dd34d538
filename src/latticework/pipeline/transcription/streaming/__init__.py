"""Transcribing audio while it arrives.

A `Listener` makes a quick first pass, which gives the partial results and shows where utterances end. Each
finished utterance is then transcribed as a recording would be, and forgotten. So every search option works, a
final is never revised, and memory does not grow.

Only the listener's steps decide the finals, so neither the sizes of the chunks nor a preview can change them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError, OptionsError
from latticework.io.audio import Resampler, checked_rate, float_samples, loudness
from latticework.lm.ngram import NGramLM
from latticework.models.protocol import AcousticModel
from latticework.models.windows import Window
from latticework.pipeline.transcription.code_switching import OtherLanguages
from latticework.pipeline.transcription.decoders import has_grammar
from latticework.pipeline.transcription.foreign import in_known_language
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.streaming.endpoints import Endpoints
from latticework.pipeline.transcription.streaming.framewise import FramewiseListener
from latticework.pipeline.transcription.streaming.listener import MEMORY, Listener
from latticework.pipeline.transcription.streaming.ring_buffer import RingBuffer
from latticework.pipeline.transcription.streaming.sliding import SlidingListener
from latticework.pipeline.transcription.transcriber import Transcriber
from latticework.pipeline.word_timing import later, timed_words
from latticework.search.hotwords import Hotwords
from latticework.transcript import Emissions, Hypothesis, Transcript

_MOST_CHANNELS = 32
_PHRASE = 2  # words; once a final has had as many, another language no longer ends the stream


def stream(
    model: StrPath | AcousticModel | None = None,
    lm: StrPath | NGramLM | None = None,
    hotwords: Hotwords | None = None,
    *,
    sample_rate: int,
    keep_up: bool = True,
    **options: Any,
) -> "LiveStream":
    """Begin to transcribe samples at `sample_rate` as they arrive. `options` are those of `transcribe`.

    With `keep_up`, a network that falls behind real time takes longer steps. Without it, the results never
    depend on the speed of the machine.
    """
    checked_rate(sample_rate)
    chosen = TranscriptionOptions(model=model or "", lm=lm, hotwords=hotwords, **options)
    if chosen.split_channels:
        raise OptionsError("split_channels needs a whole recording; give each channel a stream of its own")
    return LiveStream(Transcriber.load(chosen), sample_rate, keep_up=keep_up)


class LiveStream:
    """Takes samples in chunks of any size, which make no difference. For one thread at a time.

    Each result is the `Transcript` of one utterance. Its times count from the start of the stream, and its
    `duration` is the time at which it ends.
    """

    def __init__(
        self, transcriber: Transcriber, sample_rate: int, *, keep_up: bool = True, name: str = "audio"
    ) -> None:
        model, decoder = transcriber.model, transcriber.decoder
        if decoder is None:
            raise OptionsError(
                f"{model.name} cannot stream, since it needs whole sentences; give it a recording"
            )
        self._transcriber, self._model, self._name = replace(transcriber, checks_language=False), model, name
        # Whisper would hold up the words that follow, so another language is left out.
        self._others = OtherLanguages(name, model, None, is_live=True) if transcriber.minds_language else None
        self._may_refuse = transcriber.minds_language
        self._has_grammar = has_grammar(decoder)
        self._resampler, self._buffer = Resampler(checked_rate(sample_rate), model.sample_rate), RingBuffer()
        self._endpoints = Endpoints(model.sample_rate / model.stride)
        self._listener: Listener = (
            FramewiseListener(scorer, decoder, self._buffer)
            if (scorer := model.frame_scorer)
            else SlidingListener(model, decoder, self._buffer, keep_up)
        )
        self._is_finished = False

    def advance(self, samples: ArrayLike) -> list[Transcript]:
        """Hear the next samples, floats or PCM, [N] or [N, channels]. A refused chunk changes nothing.

        Returns the utterances that these samples complete. They are final.
        """
        if self._is_finished:
            raise LatticeworkError("this stream is finished; begin a new one")
        given = np.asarray(samples)
        if given.ndim not in (1, 2) or max(given.shape[1:], default=1) > _MOST_CHANNELS:
            raise LatticeworkError(
                f"a stream takes an array [N] or [N, channels], not {given.dtype} {given.shape}"
            )
        return self._hear(self._resampler.convert(float_samples(given)))

    def partial(self, preview: bool = True) -> Transcript:
        """The best guess at the words after the last final. Any of them may change.

        A network runs once more for the samples since its last step, unless `preview` is off.
        """
        if self._is_finished:
            return Transcript(self._name, self._buffer.end / self._model.sample_rate, "", ())
        if preview:
            self._listener.preview()
        guess, stride, rate = self._listener.guess(), self._model.stride, self._model.sample_rate
        sound = self._buffer.read(self._listener.start * stride, self._buffer.end)
        is_spiky = self._model.is_spiky
        clock = Emissions(np.empty((0, 0)), loudness(sound, rate), len(sound), stride, rate, is_spiky)
        words = tuple(timed_words(guess.words, clock))
        return self._in_stream(Transcript(self._name, clock.duration, guess.text, words))

    def finish(self) -> list[Transcript]:
        """End the input, and return the utterances that were still open."""
        if self._is_finished:
            return []
        finals = self._hear(self._resampler.flush())
        # A grammar would make a sentence of the silence after the last one.
        if not self._has_grammar or self.partial().words:
            finals += self._final(self._listener.emissions(self._listener.utterance(self._buffer.end)))
        self._is_finished = True
        if self._others:
            self._others.judge_rest()
        return finals

    def _hear(self, samples: np.ndarray) -> list[Transcript]:
        self._buffer.append(samples)
        listener, stride, finals = self._listener, self._model.stride, list[Transcript]()
        while listener.heard + listener.step <= self._buffer.end:
            listener.advance()
            while frames := self._endpoint(guess := listener.search.partial()):
                end = (listener.start + frames) * stride
                if guess.words:
                    emissions = listener.emissions(listener.utterance(end))
                    finals, frames = finals + self._final(emissions), emissions.samples // stride
                elif self._others:
                    self._others.advance(self._unscored(end))
                listener.restart(frames)
                self._buffer.forget(listener.start * stride - round(MEMORY * self._model.sample_rate))
        return finals

    def _endpoint(self, guess: Hypothesis) -> int:
        """How many frames of the utterance are over, or 0."""
        frames = self._listener.frames
        if not guess.words:
            return self._endpoints.in_silence(frames)
        if not self._has_grammar:
            return self._endpoints.in_speech(guess.words, frames)
        [ended] = self._listener.search.nbest(1)
        is_complete = ended.is_complete and ended.text == guess.text
        return self._endpoints.in_grammar(guess.words, frames, is_complete)

    def _final(self, emissions: Emissions) -> list[Transcript]:
        """The finished utterance, unless the second pass finds no word in it."""
        if self._may_refuse:
            [emissions] = in_known_language([emissions], self._model)
        if self._others:
            self._others.advance(emissions)
        transcript = self._in_stream(self._transcriber.transcript(self._name, [emissions]))
        transcript = self._others.mended(transcript) if self._others else transcript
        self._may_refuse &= len(transcript.words) < _PHRASE
        return [transcript] if transcript.words else []

    def _unscored(self, end: int) -> Emissions:
        """The sound of the utterance up to this sample."""
        sound = self._buffer.read(self._listener.start * self._model.stride, end)
        no_scores = np.empty((0, len(self._model.vocabulary)), np.float32)
        return self._model.kept_emissions(Window(sound, 0, len(sound)), no_scores)

    def _in_stream(self, transcript: Transcript) -> Transcript:
        """From the utterance's clock to the stream's."""
        offset = self._listener.start * self._model.stride / self._model.sample_rate
        words = tuple(later(word, offset) for word in transcript.words)
        return replace(transcript, duration=round(transcript.duration + offset, 6), words=words)
