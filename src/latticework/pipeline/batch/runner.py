"""A corpus run as the client sees it: find what is left to do, share it out, and write the results.

One bad file does not stop the rest, and a run that was stopped loses only the work that was under way.
"""

import errno
import heapq
import os
import stat
import sys
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from latticework._runtime.files import blame
from latticework._runtime.threads import core_count
from latticework._runtime.workers import Workers, open_workers
from latticework._runtime.workers.processes import Processes
from latticework.errors import FileError, LatticeworkError
from latticework.io.corpus import Utterance
from latticework.io.outputs import Outputs, Receipt
from latticework.models.protocol import AcousticModel
from latticework.models.registry import family_of
from latticework.pipeline.batch.jobs import Job, fingerprint, portable_job, portable_path
from latticework.pipeline.batch.tasks import Done, Sample, Task, Voice, Watch, Work

_SAMPLE_RECORDINGS = 256  # at most, of one speaker
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
# Starting processes pays from a few minutes of speech for each core. Any clip costs as much as two seconds.
_BYTES_PER_CORE, _BYTES_PER_CLIP = 4 << 20, 64 << 10


class Outcome(NamedTuple):
    """What became of one utterance. Only one that failed has an `error`, and only one done has `content`."""

    id: str
    status: Literal["done", "skipped", "failed"]
    findings: dict[str, Any]
    content: bytes = b""
    error: FileError | None = None


def run_corpus(
    job: Job,
    utterances: Sequence[Utterance],
    format: str,
    outputs: Outputs | None = None,
    scheduler: str | None = None,
    watch: Watch | None = None,
) -> Generator[Outcome, None, None]:
    """An outcome for each utterance, in no fixed order. A result is in `outputs` by the time it is yielded.

    A fault that would strike every utterance raises: one of the job, of the cluster, or a full disk.
    `watch` follows only work on this machine.
    """
    abandoned = threading.Event()

    def watch_or_stop(utterance: Utterance, seconds: float) -> None:
        if abandoned.is_set():  # Ctrl-C reaches only the main thread
            raise LatticeworkError("the run was abandoned")
        if watch:
            watch(utterance, seconds)

    is_remote = scheduler is not None
    with open_workers(scheduler) as workers:
        task = Task(job, format, fingerprint(job, format) if outputs or is_remote else "")
        task = replace(task, job=portable_job(job)) if is_remote else replace(task, watch=watch_or_stop)
        try:
            yield from _Run(task, workers, outputs, is_remote).outcomes(utterances)
        finally:
            abandoned.set()


class _Run:
    def __init__(self, task: Task, workers: Workers, outputs: Outputs | None, is_remote: bool) -> None:
        self._task, self._workers, self._outputs, self._is_remote = task, workers, outputs, is_remote
        self._speakers: dict[str, list[Utterance]] = defaultdict(list)
        self._failed: deque[Outcome] = deque()  # found on the way to a worker, and not yet yielded

    def outcomes(self, utterances: Sequence[Utterance]) -> Iterator[Outcome]:
        left: dict[str, Utterance] = {}
        receipts: dict[str, Receipt] = {}
        has_voices = _adapts_to_speakers(self._task.job)
        for utterance in utterances:
            try:
                if utterance.fault:
                    raise utterance.fault
                if has_voices:
                    self._speakers[utterance.speaker].append(utterance)
                if self._outputs and (receipt := self._outputs.earlier(utterance)):
                    receipts[utterance.id] = receipt
                left[utterance.id] = utterance
            except FileError as error:
                yield _failure(utterance, error)
        for name in self._up_to_date([left[name] for name in receipts], receipts):
            yield Outcome(left.pop(name).id, "skipped", receipts[name].findings)
        yield from self._made(left.values())
        yield from self._drain_failed()

    def _up_to_date(self, utterances: list[Utterance], receipts: dict[str, Receipt]) -> Iterator[str]:
        """The ids whose receipts still hold. The workers read the audio, since there may be terabytes."""
        samples = self._samples(utterances)
        voices = {
            each.speaker: Voice(str(digest)) for each, digest in self._workers.map(Sample.digest, samples)
        }
        works = (Work(self._sent(item), voices.get(item.speaker, Voice())) for item in _on_disk(utterances))
        for work, source in self._workers.map(self._task.source, works):
            if source == receipts[work.utterance.id].source:
                yield work.utterance.id

    def _made(self, utterances: Iterable[Utterance]) -> Iterator[Outcome]:
        sized = [(item, size) for item in utterances if (size := self._size(item)) is not None]
        yield from self._drain_failed()
        if not sized:
            return
        if self._outputs:  # the longest first, or the run may end with one core at work
            sized.sort(key=lambda each: -each[1])
        with ExitStack() as stack:
            if not self._is_remote:
                loaded = self._task.job.load()  # faults show here, and caches are filled only once
                if (count := _count_processes(self._task.job, [size for _, size in sized])) > 1:
                    self._workers = stack.enter_context(closing(Processes(count, core_count())))
                    self._task = replace(self._task, watch=None)
                else:
                    self._task = replace(self._task, loaded=loaded)
            works = self._with_voices([item for item, _ in sized])
            for work, result in stack.enter_context(closing(self._workers.map(self._task.run, works))):
                yield self._written(work.utterance, result)

    def _with_voices(self, utterances: list[Utterance]) -> Iterator[Work]:
        """Each speaker's voice is found once, shortly before their turn, and travels with their work."""
        waiting = defaultdict(list)
        for utterance in utterances:
            if self._shares_voice(utterance):
                waiting[utterance.speaker].append(utterance)
            else:
                yield Work(self._sent(utterance))
        samples = self._samples([spoken[0] for spoken in waiting.values()])
        for sample, voice in self._workers.map(self._task.voice, samples):
            for utterance in waiting.pop(sample.speaker):
                if isinstance(voice, Voice):
                    yield Work(self._sent(utterance), voice)
                else:
                    cause = f"no voice was found in the recordings of the speaker {sample.speaker}: {voice}"
                    self._failed.append(_failure(utterance, FileError(utterance.audio.path, cause)))

    def _shares_voice(self, utterance: Utterance) -> bool:
        return len(self._speakers.get(utterance.speaker, ())) > 1

    def _samples(self, utterances: list[Utterance]) -> Iterator[Sample]:
        """For these utterances' speakers. Of many recordings, one more or fewer seldom changes the sample."""
        for speaker in dict.fromkeys(item.speaker for item in utterances if self._shares_voice(item)):
            spoken = self._speakers[speaker]
            if len(spoken) > _SAMPLE_RECORDINGS:
                spoken = heapq.nsmallest(
                    _SAMPLE_RECORDINGS, spoken, lambda item: zlib.crc32(ascii(item.id).encode())
                )
            yield Sample(speaker, [self._sent(item).audio for item in _on_disk(spoken)])

    def _size(self, utterance: Utterance) -> int | None:
        """The bytes of its file: 0 for a pipe, and None if it is at fault."""
        try:
            with blame(utterance.audio.path):
                status = utterance.audio.path.stat()
            if stat.S_ISREG(status.st_mode):
                return max(status.st_size, 1)
            self._sent(utterance)  # which refuses to send a pipe
        except FileError as error:
            self._failed.append(_failure(utterance, error))
            return None
        return 0

    def _sent(self, utterance: Utterance) -> Utterance:
        """As the workers need it."""
        if not self._is_remote:
            return utterance
        audio = replace(utterance.audio, path=portable_path(utterance.audio.path))
        return replace(
            utterance, audio=audio, text_file=utterance.text_file and utterance.text_file.absolute()
        )

    def _written(self, utterance: Utterance, result: Done | LatticeworkError) -> Outcome:
        if not isinstance(result, Done):
            return _failure(utterance, result)
        try:
            if self._outputs:
                self._outputs.write(utterance, *result)
        except FileError as error:
            if getattr(error.__cause__, "errno", None) in _FULL_DISK:
                raise
            return _failure(utterance, error)
        return Outcome(utterance.id, "done", result.receipt.findings, result.content)

    def _drain_failed(self) -> Iterator[Outcome]:
        while self._failed:
            yield self._failed.popleft()


def _adapts_to_speakers(job: Job) -> bool:
    if isinstance(job.model, AcousticModel):
        return job.model.frame_scorer is not None
    return family_of(job.model).adapts_to_speakers


def _count_processes(job: Job, sizes: list[int]) -> int:
    """For a job that is loaded, and files of these sizes. With 1, this process's threads do the work."""
    is_small = sum(sizes) + _BYTES_PER_CLIP * len(sizes) < _BYTES_PER_CORE * core_count()
    uses_gpu = job.device not in (None, "cpu") or (
        "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    )
    if is_small or uses_gpu or 0 in sizes or os.name != "posix":
        return 1
    try:
        portable_job(job)
    except LatticeworkError:  # it holds a loaded model, or reads a pipe
        return 1
    count = core_count() // family_of(str(job.model)).threads_per_process
    return count if len(sizes) >= 2 * count else 1


def _on_disk(utterances: Iterable[Utterance]) -> Iterator[Utterance]:
    """Neither missing nor a pipe, which can be read only once."""
    return (item for item in utterances if os.path.isfile(item.audio.path))  # noqa: PTH113 (it never raises)


def _failure(utterance: Utterance, error: LatticeworkError) -> Outcome:
    cause = error if isinstance(error, FileError) else FileError(utterance.audio.path, str(error))
    return Outcome(utterance.id, "failed", {}, error=cause)
