"""A corpus run as a worker sees it: one utterance in, the bytes of its result out.

Workers write no files, so a task that runs twice is harmless.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from latticework._runtime.digests import digest_file, digest_values
from latticework._runtime.files import blame
from latticework.errors import FileError, LatticeworkError, lack_of_memory
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance
from latticework.io.outputs import Receipt
from latticework.pipeline.batch import Group, Job

Result = TypeVar("Result")

Watch = Callable[[Utterance, float], None]
"""Is told how many seconds of an utterance are done. It may raise, to stop the work."""

_MOST_LOADED = 2  # so that two runs that share a cluster do not unload each other's models
_loaded: dict[str, Any] = {}
_loading = threading.Lock()


class Shared(NamedTuple):
    """The digest of a group's recordings, and what the job prepared from them or why it could not."""

    digest: str = ""
    value: Any = None
    fault: str = ""


class Work(NamedTuple):
    utterance: Utterance
    shared: Shared = Shared()


class Done(NamedTuple):
    content: bytes
    receipt: Receipt


def _unwatched(utterance: Utterance, seconds: float) -> None:
    pass


@dataclass(frozen=True)
class Task:
    """What is the same for all utterances of a run. The methods return the fault of one, and raise others.

    Attributes:
        fingerprint: the job's. With none, no digests are taken.
        loaded: the job, if this process has loaded it for its own threads.
        key: under which a worker keeps the job, once it has loaded it.
    """

    job: Job
    fingerprint: str = ""
    loaded: Any = None
    key: str = ""
    watch: Watch = _unwatched

    def portable(self) -> "Task":
        job = self.job.portable()
        return Task(job, self.fingerprint, key=digest_values(self.fingerprint, repr(job)))

    def receipt(self, work: Work) -> Receipt | FileError:
        """The digests that the result would have. This needs no model."""
        utterance = work.utterance

        def digests() -> Receipt:
            audio, text = _digest_audio(utterance.audio), self.job.text(utterance)
            source = digest_values(self.fingerprint, utterance.id, audio, text, work.shared.digest)
            return Receipt(source, recording=audio[0])

        return _caught(utterance.audio.path, digests) if self.fingerprint else Receipt()

    def digest(self, group: Group) -> Shared:
        digests = []
        for recording in group.recordings if self.fingerprint else ():
            with suppress(FileError):
                digests.append(_digest_audio(recording))
        return Shared(digest_values(digests, *group.texts))

    def prepare(self, group: Group) -> Shared:
        digest = self.digest(group).digest
        value = _caught(Path(group.name), partial(self.job.prepare, self._load(), group))
        return Shared(digest, fault=value.cause) if isinstance(value, FileError) else Shared(digest, value)

    def run(self, work: Work) -> Done | FileError:
        utterance, shared = work
        if shared.fault:
            return FileError(utterance.audio.path, shared.fault)
        # The digests come first: if a file changes in between, the next run finds the result out of date.
        if isinstance(receipt := self.receipt(work), FileError):
            return receipt
        run = partial(self.job.run, self._load(), utterance, shared.value, partial(self.watch, utterance))
        if isinstance(product := _caught(utterance.audio.path, run), FileError):
            return product
        return Done(product.content, receipt._replace(findings=product.findings))

    def _load(self) -> Any:
        if not self.key:
            return self.loaded
        with _loading:
            if self.key not in _loaded:
                if len(_loaded) == _MOST_LOADED:
                    del _loaded[next(iter(_loaded))]
                _loaded[self.key] = self.job.load()
            return _loaded[self.key]


def _digest_audio(audio: Recording) -> tuple[Any, ...]:
    channel = () if audio.channel is None else (audio.channel,)
    return digest_file(audio.path), audio.start, audio.end, *channel


def _caught(path: Path, action: Callable[[], Result]) -> Result | FileError:
    """Whatever one recording sets off, such as a lack of memory, must not end the run of all the others.

    The fault is a new object, since a traceback would keep the recording's arrays alive.
    """
    try:
        with blame(path):
            return action()
    except FileError as error:
        return FileError(error.path, error.cause, error.line)
    except LatticeworkError as error:
        return FileError(path, str(error))
    except Exception as error:
        logging.getLogger("latticework").debug("%s failed", path, exc_info=True)
        return FileError(path, lack_of_memory(error) or f"{type(error).__name__}: {error}")
