"""The loaded models, and a request's work on them."""

import asyncio
import logging
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from latticework._runtime.threads import keep_torch_to_one_thread, one_core_threads
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio import Recording, Samples, as_channels
from latticework.pipeline import ALIGNMENT_MODEL, TRANSCRIPTION_MODEL
from latticework.pipeline.alignment import Aligner
from latticework.pipeline.options import NO_MODEL, AlignmentOptions
from latticework.pipeline.transcription.foreign import identifier
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.transcriber import Transcriber
from latticework.server import Refusal, ServerOptions
from latticework.text.tags import check_tag
from latticework.transcript import Sound, Transcript

Result = TypeVar("Result")

_NAME = "audio"  # of every result
_HELD_SECONDS = 120  # a longer upload is decoded twice, and not held in memory


@dataclass(frozen=True)
class _Watched:
    """A sound that ends, with an error, once its client has left. Models read only a few windows ahead."""

    sound: Sound
    left: threading.Event

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        for block in self.sound.blocks(sample_rate):
            if self.left.is_set():
                raise Refusal(400, "the client has left")
            yield block


class Service:
    """All models are loaded when it is made, and none after that."""

    def __init__(self, options: TranscriptionOptions, limits: ServerOptions) -> None:
        self.options, self.limits, self.transcriber = options, limits, Transcriber.load(options)
        self._aligner = self._load_aligner()
        if self.transcriber.decoder and self.transcriber.model.languages and not options.language:
            self._load_identifier()
        self._alone, self._busy = ThreadPoolExecutor(1), 0
        self._in_company = one_core_threads(limits.max_requests + limits.max_streams)

    def _load_aligner(self) -> Aligner | None:
        options, model = self.options, self.transcriber.model
        if self.limits.alignment_model == NO_MODEL:
            return None
        is_chosen = options.model != TRANSCRIPTION_MODEL and not model.writer
        name = self.limits.alignment_model or (options.model if is_chosen else ALIGNMENT_MODEL)
        shared = {key: getattr(options, key) for key in ("device", "precision", "language")}
        return Aligner(AlignmentOptions(model=name, **shared)).preloaded(model)

    def _load_identifier(self) -> None:
        try:
            identifier()
        except LatticeworkError as error:
            logging.getLogger("latticework").warning("Other languages will not be noticed: %s", error)
            self.transcriber = replace(self.transcriber, checks_language=False)

    def warm_up(self) -> None:
        """A network prepares itself in its first runs, apart for one core and for all."""
        noise = np.random.default_rng(0).normal(0, np.linspace(0, 0.1, 16000)).astype(np.float32)
        for threads in (self._alone, self._alone, self._in_company):
            with suppress(LatticeworkError):
                threads.submit(self._transcript, self.transcriber, Samples(noise, 16000)).result()

    async def run(self, work: Callable[[], Result]) -> Result:
        """Work that is alone gets all cores, as in Python, and other work gets one, as in a corpus run.

        Each has a thread, so the system shares the cores out, and nothing queues behind a long file.
        """

        def in_thread() -> Result:
            keep_torch_to_one_thread()
            return work()

        threads = self._in_company if self._busy else self._alone
        self._busy += 1
        try:
            return await asyncio.wrap_future(threads.submit(in_thread))
        finally:
            self._busy -= 1

    def in_languages(self, tags: list[str]) -> Transcriber:
        """For speech in any of these, each of which the model must know. Of several, it picks one."""
        try:
            choices = [self.transcriber.in_language(tag) for tag in dict.fromkeys(tags)] or [self.transcriber]
        except LatticeworkError as error:
            cause = str(error).replace("leave out --model", "start the server with that --language")
            raise Refusal(400, cause, "language", "unsupported_language") from None
        return replace(choices[0], language=None, checks_language=False) if choices[1:] else choices[0]

    def transcribe(self, upload: IO[bytes], transcriber: Transcriber, left: threading.Event) -> Transcript:
        with _stored(upload) as recording:
            sound = self._checked(recording, transcriber.model.sample_rate, left)
            if not self.options.split_channels:
                return self._transcript(transcriber, sound)
            return transcriber.by_channel(
                _NAME, _channels(recording, left), transcriber.model.emission_chunks
            )

    def align(
        self, upload: IO[bytes], text: str, language: str | None, trust_text: bool, left: threading.Event
    ) -> Transcript:
        if self._aligner is None:
            raise Refusal(404, f"this server was started with --alignment-model {NO_MODEL}")
        if language:
            check_tag(language)
        aligner = self._aligner.asked(language=language or self.options.language, trust_text=trust_text)
        with _stored(upload) as recording:
            sound: Any = self._checked(recording, aligner.model.sample_rate, left)
            return aligner.align(_NAME, sound, text, channels=_channels(recording, left))

    def _transcript(self, transcriber: Transcriber, sound: Sound) -> Transcript:
        return transcriber.transcript(_NAME, transcriber.model.emission_chunks(sound))

    def _checked(self, recording: Recording, rate: int, left: threading.Event) -> Sound:
        """Decode it all before a model hears any, since a header may state no length, or a wrong one."""
        sound, longest = _Watched(recording, left), self.limits.max_audio_seconds
        held, count, stated = [], 0, None
        for block in sound.blocks(rate):
            if (count := count + len(block)) <= _HELD_SECONDS * rate:
                held.append(block)
            elif stated is None:
                stated = recording.expected_duration() or 0
            if max(count / rate, stated or 0) > longest:
                raise Refusal(413, f"the audio is past the limit of {longest:g} s", "file", "audio_too_long")
        return replace(sound, sound=Samples(np.concatenate(held), rate)) if stated is None else sound


def _channels(recording: Recording, left: threading.Event) -> list[Sound]:
    return [_Watched(channel, left) for channel in as_channels(recording)]


@contextmanager
def _stored(upload: IO[bytes]) -> Iterator[Recording]:
    """Where only this user can read it. The content tells the format, so the client's name is unused."""
    with tempfile.TemporaryDirectory(prefix="latticework-") as folder:
        with (path := Path(folder, "upload")).open("wb") as file:
            shutil.copyfileobj(upload, file)
        try:
            yield Recording(path)
        except FileError as error:
            raise Refusal(
                400, f"file: {error.cause.partition('; raw')[0]}", "file", "invalid_audio"
            ) from None
