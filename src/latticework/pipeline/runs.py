"""Running a model over many utterances, so that one bad file does not stop the rest."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from latticework._threads import core_count, map_ahead
from latticework.acoustic.model import AcousticModel
from latticework.errors import FileError, LatticeworkError
from latticework.io.corpus import Utterance
from latticework.pipeline.voices import AdaptingModel
from latticework.transcript import Emissions, Transcript

Search = Callable[[Utterance, Iterator[Emissions]], Transcript]
"""Makes an utterance's transcript from its emissions, which arrive in consecutive chunks."""

_Job = tuple[Utterance, Iterator[Emissions]]


def run_corpus(
    utterances: Sequence[Utterance], model: AcousticModel, search: Search
) -> Iterator[tuple[Utterance, Transcript | FileError]]:
    """Each utterance in order, as soon as it is done, with its transcript or with what went wrong.

    A network fills the cores by itself. With an HMM model the time goes to search, so several run at once.
    """
    abandoned = threading.Event()

    def attempt(job: _Job) -> tuple[Utterance, Transcript | FileError]:
        utterance, chunks = job
        try:
            return utterance, utterance.fault or search(utterance, _until(abandoned, chunks))
        except FileError as error:
            return utterance, error
        except LatticeworkError as error:
            return utterance, FileError(utterance.audio.path, str(error))

    try:
        if isinstance(model, AdaptingModel):
            yield from map_ahead(attempt, _by_speaker(utterances, model), 2 * core_count())
        else:
            streams = model.emission_streams(item.audio for item in utterances if item.fault is None)
            yield from (attempt((item, iter(()) if item.fault else next(streams))) for item in utterances)
    finally:
        abandoned.set()


def _until(abandoned: threading.Event, chunks: Iterator[Emissions]) -> Iterator[Emissions]:
    """Ctrl-C reaches only the main thread, and the process would wait for the others to finish."""
    for chunk in chunks:
        if abandoned.is_set():
            raise LatticeworkError("the run was abandoned")
        yield chunk


def _by_speaker(utterances: Sequence[Utterance], model: AdaptingModel) -> Iterator[_Job]:
    """Streams that can be read side by side. A speaker's voice is found just before their first."""
    recordings, voices = defaultdict(list), {}
    for item in utterances:
        if item.fault is None and item.audio.path.is_file():  # a pipe can be read only once
            recordings[item.speaker].append(item.audio)
    for item in utterances:
        if item.speaker not in voices and len(recordings[item.speaker]) > 1:
            voices[item.speaker] = model.speaker(recordings[item.speaker])
        yield item, model.voiced_chunks(item.audio, voices.get(item.speaker))
