"""Speech that changes to a language that the model does not know, as in an interview with an interpreter.

A network writes nothing for it, or a few wild guesses. So wherever it is sure of no word, and the sound has
the rhythm of speech, the language is identified. Whisper then writes that stretch, or it is left out.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio import loudness
from latticework.models.protocol import AcousticModel
from latticework.models.windows import Window, Windowing, cut_windows
from latticework.pipeline.transcription.foreign import FOREIGN, advice, lacking, languages_in, syllables
from latticework.pipeline.word_timing import later, one_after_another
from latticework.text import join_words
from latticework.text.tags import NAMES
from latticework.transcript import LOUDNESS_RATE, Emissions, Transcript, Word

_SURE, _CLEAR = 0.95, 0.9  # probabilities: of a token, and the mean of a phrase's
_FEWEST_SYLLABLES = 6
_QUIETER = 12  # dB below the speech that was understood, at which a sound is in the background
_AGAIN = 0.4  # the probability that suffices for a language that has been found before
_CLIPS = Windowing(8.0, 18.0, context=0, longest_window=22.0)
# All in seconds.
_PAUSE = 0.7  # between two tokens, which ends a phrase
_REACH = 1.5  # from a sure token to an unsure one, such as a name's, that is still no guess
_BESIDE = 0.2  # of sound that belongs to a token, or to a word
_SHORTEST = 1.8
_MOST_LOST = 8.0  # in one stretch of a recording, where there is nothing to write it

_log = logging.getLogger("latticework")


class OtherLanguages:
    """Follows one recording or stream. `writer` loads the model for such stretches.

    With none they are reported and left out. A long one is refused, unless the audio `is_live`.
    """

    def __init__(
        self,
        name: str,
        model: AcousticModel,
        writer: Callable[[], AcousticModel] | None,
        *,
        is_live: bool = False,
    ) -> None:
        self._name, self._model, self._writer, self._is_live = name, model, writer, is_live
        self._level, self._can_ask, self._is_reported = -np.inf, True, False
        # The samples since the last token that was understood, a clip at most, and the first one's number.
        self._unclear, self._start = np.empty(0, np.float32), 0
        self._languages: set[str] = set()
        self._found: list[tuple[float, float]] = []
        self._written: list[Word] = []

    def watch(self, chunks: Iterable[Emissions]) -> Iterator[Emissions]:
        """The same stretches, which are all of the recording."""
        for chunk in chunks:
            self.advance(chunk)
            yield chunk
        self.judge_rest()

    def advance(self, chunk: Emissions) -> None:
        """Take the next stretch. One in which no word was found may have no scores."""
        assert chunk.sound is not None, "chunks come from a model, with their sound"
        rate, start = self._model.sample_rate, self._start
        beside, offset = round(_BESIDE * rate), start + len(self._unclear)
        unclear = np.concatenate([self._unclear, chunk.sound])
        for token in (offset + self._understood_samples(chunk)).tolist():
            if token - beside - start >= _SHORTEST * rate:
                self._hear(self._clips(unclear[: token - beside - start]), start)
            past = min(token + beside - start, len(unclear))
            unclear, start, self._is_reported = unclear[past:], start + past, False
        *whole, rest = self._clips(unclear)
        self._unclear, self._start = rest.samples, self._hear(whole, start)

    def judge_rest(self) -> None:
        """Identify the unclear sound at the end, without waiting for more of it."""
        self._hear(self._clips(self._unclear), self._start)

    def mended(self, transcript: Transcript) -> Transcript:
        """Without the first model's guesses at other languages, and with what was written for those.

        It holds the words since the last call, with times from the start of the audio.
        """
        if self._is_live and any(self._is_unclear(start) for start, _, _ in transcript.timed_words()):
            self.judge_rest()
        found, written, self._found, self._written = self._found, self._written, [], []
        if not found:
            return transcript
        starts, ends = np.sort(found, axis=0).T
        words = [
            word
            for start, end, word in transcript.timed_words()
            if starts.searchsorted((start + end) / 2) == ends.searchsorted((start + end) / 2)
        ]
        words = sorted(words + written, key=lambda word: word.start or 0)
        words = one_after_another(words, transcript.duration)
        return replace(transcript, text=join_words(word.word for word in words), words=tuple(words))

    def _is_unclear(self, seconds: float) -> bool:
        return seconds * self._model.sample_rate >= self._start

    def _understood_samples(self, chunk: Emissions) -> np.ndarray:
        """Where the tokens are that are no guesses. A guess may be sure, but not two in a row."""
        vocabulary, best = self._model.vocabulary, chunk.log_probs.argmax(axis=1)
        frames = np.flatnonzero(np.diff(best, prepend=-1))
        chances = np.exp(np.maximum.reduceat(chunk.log_probs[np.arange(len(best)), best], frames))
        is_said = [bool(vocabulary.pieces[token]) and not vocabulary.is_mark[token] for token in best[frames]]
        frames, chances = frames[is_said], chances[is_said]
        times = chunk.seconds(frames)
        phrases = np.cumsum(np.diff(times, prepend=times[:1]) > _PAUSE)
        is_sure = (np.bincount(phrases, chances) > _CLEAR * np.bincount(phrases))[phrases]
        is_sure[1:] |= (np.minimum(chances[1:], chances[:-1]) > _SURE) & (np.diff(phrases) == 0)
        if is_sure.any():
            places = (times[is_sure] * LOUDNESS_RATE).astype(int)
            self._level = float(np.median(chunk.loudness.take(places, mode="clip")))
        is_linked = (phrases[:, None] == phrases[is_sure]) & (abs(times[:, None] - times[is_sure]) < _REACH)
        return frames[is_linked.any(axis=1)] * chunk.stride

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
        least = dict.fromkeys(self._languages, _AGAIN)
        return next((code for code, chance in chances.items() if chance > least.get(code, FOREIGN)), None)

    def _write(self, clip: np.ndarray, seconds: float, code: str) -> None:
        from latticework.pipeline.transcription.writing import write_clip

        def found() -> str:
            time = "{}:{:02d}".format(*divmod(int(seconds), 60))
            return f"the speech at {time} sounds like {NAMES.get(code, code)}"

        if self._writer is None:
            length = len(clip) / self._model.sample_rate
            if length >= _MOST_LOST and not self._is_live:
                raise LatticeworkError(f"{found()}, {advice(code, self._model)}")
            if not self._is_reported:
                cause = f"{found()}, which {self._model.name} does not know"
                _log.warning("%s: %s, so it is left out", self._name, cause)
            self._is_reported = True
            self._languages.add(code)
            self._found.append((seconds, seconds + length))
            return
        try:
            model = self._writer()
            assert model.writer
            if code not in self._languages:  # the smallest Whisper may take an accent for a language
                if not (confirmed := self._foreign(lacking(model.writer.identify(clip), self._model))):
                    return
                self._languages.add(code := confirmed)
                _log.info("%s: %s, so %s writes it", self._name, found(), model.name)
            words, _ = write_clip(clip, model, code)
        except LatticeworkError as error:
            raise LatticeworkError(f"{found()}: {error}; with --language en it is left out") from error
        if words:
            self._written += [later(word, seconds) for word in words]
            start, end = seconds + (words[0].start or 0), seconds + (words[-1].end or 0)
            self._found.append((start - _BESIDE, end + _BESIDE))
