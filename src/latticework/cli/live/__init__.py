"""`latticework transcribe` for audio that is read as it comes: with `--stream`, or from standard input."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from latticework.cli.common import log
from latticework.cli.live.views import View
from latticework.errors import FileError
from latticework.io.audio import Recording, Samples, resampled
from latticework.io.audio.feed import Feed
from latticework.io.audio.pcm import Pcm
from latticework.io.audio.pipes import arriving_audio, is_file
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.pipeline.transcription.streaming import LiveStream
from latticework.pipeline.transcription.transcriber import Transcriber

_BACKLOG = 30.0  # seconds of a pipe's audio that are still transcribed after Ctrl-C
_PIECES_PER_PARTIAL = 10  # while more audio is waiting


def transcribe_live(options: TranscriptionOptions, source: Path, raw: Pcm | None, view: View) -> None:
    """Give words while the audio arrives. For a pipe, Ctrl-C is the usual way to end."""
    audio, transcriber = _Input(source, raw, view), None

    def stop() -> None:
        audio.feed.stop(0 if is_file(source) else _BACKLOG)
        if transcriber is None:
            log.info("The words so far will come once the model has loaded. Ctrl-C again gives them up.")

    with _on_first_signal(stop), closing(view):
        transcriber = _warmed_up(Transcriber.load(options))
        if not is_file(source) and sys.stderr.isatty():
            log.info("Listening. Ctrl-C ends it.")
        rate = transcriber.model.sample_rate
        stream = LiveStream(transcriber, rate, keep_up=not is_file(source), name=view.name)
        for count, block in enumerate(audio.blocks(rate), 1):
            for final in stream.advance(block):
                view.final(final)
            # Previews take only the time that is left over, so they come as often as the machine allows.
            if audio.feed.is_drained or count % _PIECES_PER_PARTIAL == 0:
                view.partial(stream.partial(preview=view.shows_partials and audio.feed.is_drained))
        for final in stream.finish():
            view.final(final)
        audio.end()
    if audio.feed.is_stopped and is_file(source):
        raise KeyboardInterrupt


def transcribe_whole(options: TranscriptionOptions, source: Path, raw: Pcm | None, view: View) -> None:
    """Give one result, as for a file."""
    audio = _Input(source, raw, view)
    with closing(view):
        transcriber = Transcriber.load(options).with_other_writer(options)
        view.final(transcriber.transcript(view.name, transcriber.model.emission_chunks(audio)))
        audio.end()


class _Input:
    """The audio, which is read from now on. A fault ends it, and waits for the words that came before it."""

    def __init__(self, source: Path, raw: Pcm | None, view: View) -> None:
        self.feed = Feed(_recorded(source) if is_file(source) and not raw else arriving_audio(source, raw))
        self._view, self._seconds = view, 0.0
        self._fault: FileError | None = None

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        for block in resampled(self._pieces(), sample_rate):
            self._view.hear(Samples(block, sample_rate))
            yield block

    def end(self) -> None:
        self._view.end(self._seconds)
        if self._fault:
            raise self._fault

    def _pieces(self) -> Iterator[Samples]:
        try:
            for piece in self.feed:
                self._seconds += piece.expected_duration()
                yield piece
        except FileError as error:
            if not self._seconds:
                raise
            self._fault = error


def _recorded(path: Path) -> Iterator[Samples]:
    recording = Recording(path)
    rate = recording.stated_rate()
    return (Samples(block, rate) for block in recording.blocks(rate))


def _warmed_up(transcriber: Transcriber) -> Transcriber:
    """The first call of each kernel loads or compiles it, which must not hold up the first words."""
    rate = transcriber.model.sample_rate
    rehearsal = LiveStream(transcriber, rate)
    rehearsal.advance(np.random.default_rng(0).normal(size=rate) * np.linspace(0, 0.1, rate))
    rehearsal.partial()
    return transcriber


@contextmanager
def _on_first_signal(action: Callable[[], None]) -> Iterator[None]:
    """For Ctrl-C and a request to terminate. A second one acts as it always does."""
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        action()

    for number in usual:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()
