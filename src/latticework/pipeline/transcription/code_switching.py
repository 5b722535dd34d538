"""Speech that changes to a language that the model does not know, as in an interview with an interpreter.

A network writes nothing for it, or a few wild guesses. So wherever it is sure of no token, and the sound has
the rhythm of speech, the language is identified. Whisper then writes that stretch.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio import loudness
from latticework.models.protocol import AcousticModel
from latticework.models.windows import Window, Windowing, cut_windows
from latticework.pipeline.transcription.foreign import FOREIGN, advice, languages_in, syllables
from latticework.pipeline.word_timing import later, one_after_another
from latticework.text import join_words
from latticework.text.tags import NAMES
from latticework.transcript import LOUDNESS_RATE, Emissions, Transcript, Word

_SURE = np.log(0.75)
_FEWEST_SYLLABLES = 6
_QUIETER = 12  # dB below the speech that was understood, at which a sound is in the background
_AGAIN = 0.4  # the probability that suffices for a language that has been written before
_CLIPS = Windowing(8.0, 18.0, context=0, longest_window=22.0)
# All in seconds.
_COMPANY = 0.8  # a sure token has another this near
_BESIDE = 0.2  # of sound that belongs to a token, or to a word
_SHORTEST = 1.8
_MOST_LOST = 8.0  # in one stretch, where there is nothing to write it

_log = logging.getLogger("latticework")


class OtherLanguages:
    """Follows one recording. `writer` loads the model for such stretches. With none, they are reported."""

    def __init__(self, name: str, model: AcousticModel, writer: Callable[[], AcousticModel] | None) -> None:
        self._name, self._model, self._writer = name, model, writer
        self._level, self._can_ask = -np.inf, True
        self._languages: set[str] = set()
        self._written: list[list[Word]] = []

    def watch(self, chunks: Iterable[Emissions]) -> Iterator[Emissions]:
        """The same stretches. Only the samples since the last sure token are kept, a clip at most."""
        rate, unclear, start = self._model.sample_rate, np.empty(0, np.float32), 0
        beside = round(_BESIDE * rate)
        for chunk in chunks:
            assert chunk.sound is not None, "chunks come from a model, with their sound"
            sure, offset = self._sure_samples(chunk), start + len(unclear)
            unclear = np.concatenate([unclear, chunk.sound])
            for token in (offset + sure).tolist():
                if token - beside - start >= _SHORTEST * rate:
                    self._hear(self._clips(unclear[: token - beside - start]), start)
                past = min(token + beside - start, len(unclear))
                unclear, start = unclear[past:], start + past
            *whole, rest = self._clips(unclear)
            unclear, start = rest.samples, self._hear(whole, start)
            yield chunk
        self._hear(self._clips(unclear), start)

    def added_to(self, transcript: Transcript) -> Transcript:
        """With what was written for other languages, in place of the first model's guesses there."""
        if not self._written:
            return transcript
        edges = [(each[0].start, each[-1].end) for each in self._written]
        starts, ends = (np.array(edges, float) + np.array([-_BESIDE, _BESIDE])).T
        words = [
            word
            for start, end, word in transcript.timed_words()
            if starts.searchsorted((start + end) / 2) == ends.searchsorted((start + end) / 2)
        ]
        words += [word for each in self._written for word in each]
        words = one_after_another(sorted(words, key=lambda word: word.start or 0), transcript.duration)
        return replace(transcript, text=join_words(word.word for word in words), words=tuple(words))

    def _sure_samples(self, chunk: Emissions) -> np.ndarray:
        vocabulary, best = self._model.vocabulary, chunk.log_probs.argmax(axis=1)
        is_sure = chunk.log_probs[np.arange(len(best)), best] > _SURE
        frames = np.flatnonzero(is_sure & (best != vocabulary.blank) & ~vocabulary.is_mark[best])
        waits = np.diff(chunk.seconds(frames), prepend=-np.inf, append=np.inf)
        frames = frames[np.minimum(waits[:-1], waits[1:]) < _COMPANY]
        if len(frames):
            places = (chunk.seconds(frames) * LOUDNESS_RATE).astype(int)
            self._level = float(np.median(chunk.loudness.take(places, mode="clip")))
        return frames * chunk.stride

    def _clips(self, samples: np.ndarray) -> Iterator[Window]:
        return cut_windows([samples], self._model.sample_rate, self._model.stride, _CLIPS)

    def _hear(self, clips: Iterable[Window], start: int) -> int:
        """Consecutive clips, from this sample on. Returns the sample at which they end."""
        rate = self._model.sample_rate
        for clip in (each.samples for each in clips):
            levels = loudness(clip, rate)
            is_loud = len(clip) >= _SHORTEST * rate and np.quantile(levels, 0.9) > self._level - _QUIETER
            if self._can_ask and is_loud and syllables(levels) >= _FEWEST_SYLLABLES:
                chances = languages_in(clip, self._model)
                self._can_ask = chances is not None
                if code := self._foreign(chances or {}):
                    self._write(clip, start / rate, code)
            start += len(clip)
        return start

    def _foreign(self, chances: dict[str, float]) -> str | None:
        found = (
            code
            for code, chance in chances.items()
            if chance > (_AGAIN if code in self._languages else FOREIGN)
        )
        return next((code for code in found if code not in (self._model.languages or ())), None)

    def _write(self, clip: np.ndarray, seconds: float, code: str) -> None:
        from latticework.pipeline.transcription.writing import write_clip

        def found() -> str:
            time = "{}:{:02d}".format(*divmod(int(seconds), 60))
            return f"the speech at {time} sounds like {NAMES.get(code, code)}"

        if self._writer is None:
            if len(clip) >= _MOST_LOST * self._model.sample_rate:
                raise LatticeworkError(f"{found()}, {advice(code, self._model)}")
            _log.warning("%s: %s, which %s does not know", self._name, found(), self._model.name)
            return
        try:
            model = self._writer()
            assert model.writer
            if code not in self._languages:  # the smallest Whisper may take an accent for a language
                if not (confirmed := self._foreign(model.writer.identify(clip))):
                    return
                self._languages.add(code := confirmed)
                _log.info("%s: %s, so %s writes it", self._name, found(), model.name)
            words, _ = write_clip(clip, model, code)
        except LatticeworkError as error:
            raise LatticeworkError(f"{found()}: {error}; with --language en it is left out") from error
        if words:
            self._written.append([later(word, seconds) for word in words])
