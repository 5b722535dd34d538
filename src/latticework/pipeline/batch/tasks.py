"""A corpus run as a worker sees it: one utterance in, the bytes of its result out. Workers write no files."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from latticework._runtime.digests import digest_file, digest_values
from latticework._runtime.files import blame
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance
from latticework.io.formats import encode, render
from latticework.io.formats.page.sound import replayable
from latticework.io.outputs import Receipt
from latticework.models.gmm_hmm.projection import SpeakerTransform
from latticework.models.protocol import AcousticModel
from latticework.pipeline.alignment import align_chunks, trust
from latticework.pipeline.batch.jobs import AlignmentJob, Job
from latticework.pipeline.transcription.transcriber import Transcriber
from latticework.transcript import Emissions, Transcript

Result = TypeVar("Result")

ID_AND_TEXT = "id text"
"""A format besides those of `render`: one line for each utterance."""

Watch = Callable[[Utterance, float], None]
"""Is told how many seconds of an utterance are done. It may raise, to stop the work."""

Loaded = Transcriber | AcousticModel

_MOST_LOADED = 2  # so that two runs that share a cluster do not unload each other's models
_loaded: dict[tuple[str, str | None], Loaded] = {}
_loading = threading.Lock()


class Sample(NamedTuple):
    """The recordings that an HMM model takes a speaker's voice from."""

    speaker: str
    recordings: Sequence[Recording]

    def digest(self) -> str:
        digests = []
        for recording in self.recordings:
            with suppress(FileError):
                digests.append(_digest_audio(recording))
        return digest_values(digests)


class Voice(NamedTuple):
    """The digest of a `Sample`, and the voice that it gives. An utterance on its own has neither."""

    digest: str = ""
    speaker: SpeakerTransform | None = None


class Work(NamedTuple):
    utterance: Utterance
    voice: Voice = Voice()


class Done(NamedTuple):
    content: bytes
    receipt: Receipt


@dataclass(frozen=True)
class Task:
    """What is the same for all utterances of a run. The methods return the fault of one, and raise others.

    Attributes:
        fingerprint: of the job and the format. With none, results get no `source` in their receipts.
        loaded: the job, if this process has loaded it for its own threads. A worker loads it at first need.
    """

    job: Job
    format: str
    fingerprint: str = ""
    loaded: Loaded | None = None
    watch: Watch | None = None

    def source(self, work: Work) -> str | FileError:
        """The digest of all that the result depends on. This needs no model."""

        def digest() -> str:
            audio, text = _digest_audio(work.utterance.audio), self._text(work.utterance)
            return digest_values(self.fingerprint, work.utterance.id, audio, text, work.voice.digest)

        return _caught(work.utterance.audio, digest) if self.fingerprint else ""

    def voice(self, sample: Sample) -> Voice | FileError:
        digest = sample.digest() if self.fingerprint else ""
        if len(sample.recordings) < 2:  # the speaker's others are missing, or are pipes
            return Voice(digest)
        model = _model(self._load())
        return _caught(sample.recordings[0], lambda: Voice(digest, model.fit_speaker(sample.recordings)))

    def run(self, work: Work) -> Done | FileError:
        # The digest comes first: if a file changes in between, the next run finds the result out of date.
        if isinstance(source := self.source(work), FileError):
            return source
        loaded = self._load()
        return _caught(work.utterance.audio, lambda: self._done(loaded, work, source))

    def _done(self, loaded: Loaded, work: Work, source: str) -> Done:
        utterance, model = work.utterance, _model(loaded)
        audio = replayable(utterance.audio) if self.format == "html" else utterance.audio
        chunks = self._watched(utterance, model.emission_chunks(audio, work.voice.speaker))
        if isinstance(loaded, Transcriber):
            transcript, findings = loaded.transcript(utterance.id, chunks), {}
        else:
            transcript = align_chunks(utterance.id, chunks, self._text(utterance), model)
            findings = {"trust": trust(transcript), "differences": _differences(transcript)}
        if self.format == ID_AND_TEXT:
            text = f"{'_'.join(utterance.id.split())} {' '.join(transcript.text.split())}\n"
        else:
            text = render(transcript, self.format, audio=audio)
        return Done(encode(text), Receipt(source, findings))

    def _text(self, utterance: Utterance) -> str:
        return utterance.read_text(self.job.encoding).strip() if isinstance(self.job, AlignmentJob) else ""

    def _watched(self, utterance: Utterance, chunks: Iterator[Emissions]) -> Iterator[Emissions]:
        seconds = 0.0
        for chunk in chunks:
            seconds += chunk.duration
            if self.watch:
                self.watch(utterance, seconds)
            yield chunk

    def _load(self) -> Loaded:
        if self.loaded is not None:
            return self.loaded
        key = self.fingerprint, self.job.device
        with _loading:
            if key not in _loaded:
                if len(_loaded) == _MOST_LOADED:
                    del _loaded[next(iter(_loaded))]
                _loaded[key] = self.job.load()
            return _loaded[key]


def _model(loaded: Loaded) -> AcousticModel:
    return loaded.model if isinstance(loaded, Transcriber) else loaded


def _digest_audio(audio: Recording) -> tuple[str, float, float | None]:
    return digest_file(audio.path), audio.start, audio.end


def _caught(audio: Recording, action: Callable[[], Result]) -> Result | FileError:
    """Whatever one recording sets off, such as a lack of memory, must not end the run of all the others.

    The fault is a new object, since a traceback would keep the recording's arrays alive.
    """
    try:
        with blame(audio.path):
            return action()
    except FileError as error:
        return FileError(error.path, error.cause, error.line)
    except LatticeworkError as error:
        return FileError(audio.path, str(error))
    except Exception as error:
        logging.getLogger("latticework").debug("%s failed", audio.path, exc_info=True)
        return FileError(audio.path, f"{type(error).__name__}: {error}")


def _differences(transcript: Transcript) -> str:
    """How the text differs from the recording, in a few words. Empty if it does not."""
    found = []
    if unspoken := sum(word.status == "unspoken" for word in transcript.words):
        found.append(f"{unspoken} of {len(transcript.words)} words unspoken")
    if transcript.gaps:
        seconds = sum(gap.end - gap.start for gap in transcript.gaps)
        found.append(f"{seconds:.1f} s of speech not in the text, first at {transcript.gaps[0].start:.1f} s")
    return "; ".join(found)
