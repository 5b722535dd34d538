"""A corpus run as the client sees it: find what is left to do, share it out, and write the results.

One bad file does not stop the rest, and a run that was stopped loses only the work that was under way.
"""

import errno
import os
import stat
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from latticework._runtime.files import blame
from latticework._runtime.threads import core_count
from latticework._runtime.workers import Workers, open_workers
from latticework.errors import FileError, LatticeworkError
from latticework.io.corpus import Utterance
from latticework.io.outputs import Outputs, Receipt
from latticework.pipeline.batch import Group, Job
from latticework.pipeline.batch.tasks import Done, Shared, Task, Watch, Work
from latticework.pipeline.options import portable_path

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


class _Pending(NamedTuple):
    """`size` is the audio's bytes, or 0 for a pipe. `earlier` vouches for a result that is there."""

    utterance: Utterance
    group: Group | None
    size: int
    earlier: Receipt | None


_Sieve = Generator[Outcome, None, list[_Pending]]
"""A stage that yields what it settles, and returns the rest."""


def run_corpus(
    job: Job,
    utterances: Sequence[Utterance],
    outputs: Outputs | None = None,
    scheduler: str | None = None,
    watch: Watch | None = None,
) -> Generator[Outcome, None, None]:
    """An outcome for each utterance, in no fixed order. A result is in `outputs` by the time it is yielded.

    A fault that would strike every utterance raises: one of the job, of the cluster, or a full disk.
    `watch` follows only work in this process.
    """
    abandoned = threading.Event()

    def watch_or_stop(utterance: Utterance, seconds: float) -> None:
        if abandoned.is_set():  # Ctrl-C reaches only the main thread
            raise LatticeworkError("the run was abandoned")
        if watch:
            watch(utterance, seconds)

    with ExitStack() as stack:
        is_lone = len(utterances) == 1 and not scheduler
        workers = _Caller() if is_lone else stack.enter_context(open_workers(scheduler))
        stack.callback(abandoned.set)
        task = Task(job, job.fingerprint() if outputs or scheduler else "", watch=watch_or_stop)
        if scheduler:
            task, utterances = task.portable(), [_portable(each) for each in utterances]

        pending = yield from _admit(job, utterances, outputs)
        if outputs:
            pending = yield from _skip_finished(pending, task, workers, outputs)
            pending.sort(key=lambda each: -each.size)  # or the run may end with one core at work
        if pending and not scheduler:
            task, workers = _load_here(task, workers, pending, stack)
        results = stack.enter_context(closing(workers.map(task.run, _works(pending, task.prepare, workers))))
        for work, result in results:
            yield _written(work.utterance, result, outputs)


class _Caller(Workers):
    """A lone recording stays out of the pool, where it would have only one core for each window."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Any, None, None]:
        return ((item, function(item)) for item in items)


def _portable(utterance: Utterance) -> Utterance:
    try:
        with blame(utterance.audio.path):
            audio = replace(utterance.audio, path=portable_path(utterance.audio.path))
    except FileError as error:
        return replace(utterance, fault=utterance.fault or error)
    return replace(utterance, audio=audio, text_file=utterance.text_file and utterance.text_file.absolute())


def _admit(job: Job, utterances: Sequence[Utterance], outputs: Outputs | None) -> _Sieve:
    """Fail those whose audio is missing, or whose result would replace a file that must be kept."""
    groups, pending = job.groups([each for each in utterances if not each.fault]), []
    for utterance in utterances:
        try:
            if utterance.fault:
                raise utterance.fault
            earlier = outputs.check(utterance.id) if outputs else None
            with blame(utterance.audio.path):
                status = utterance.audio.path.stat()
        except FileError as error:
            yield _failure(utterance, error)
        else:
            size = max(status.st_size, 1) if stat.S_ISREG(status.st_mode) else 0
            pending.append(_Pending(utterance, groups.get(utterance.id), size, earlier))
    return pending


def _skip_finished(pending: list[_Pending], task: Task, workers: Workers, outputs: Outputs) -> _Sieve:
    """Skip those whose results are up to date, and fail those whose place holds another recording's.

    The workers take the digests, since there may be terabytes to read.
    """
    left = {each.utterance.id: each for each in pending}
    works = _works([each for each in pending if each.earlier], task.digest, workers)
    for (utterance, _), now in workers.map(task.receipt, works):
        earlier = left[utterance.id].earlier
        if not (earlier and isinstance(now, Receipt)):  # the run itself will meet the fault, and report it
            continue
        if now.source == earlier.source:
            del left[utterance.id]
            yield Outcome(utterance.id, "skipped", earlier.findings)
            continue
        try:
            outputs.check(utterance.id, now.recording)
        except FileError as error:
            del left[utterance.id]
            yield _failure(utterance, error)
    return list(left.values())


def _load_here(
    task: Task, threads: Workers, pending: list[_Pending], stack: ExitStack
) -> tuple[Task, Workers]:
    """This process's threads or, for a large run on a large machine, child processes."""
    loaded = task.job.load()  # in any case, so that faults show here and caches are filled only once
    sizes, share = [each.size for each in pending], task.job.threads_per_process()
    count = core_count() // share if share else 1
    is_large = sum(sizes) + _BYTES_PER_CLIP * len(sizes) >= _BYTES_PER_CORE * core_count()
    if 1 < count <= len(sizes) // 2 and is_large and all(sizes) and os.name == "posix":
        from latticework._runtime.workers.processes import Processes

        with suppress(LatticeworkError):  # the job holds a loaded model, or reads a pipe
            return task.portable(), stack.enter_context(closing(Processes(count, core_count())))
    return replace(task, loaded=loaded), threads


def _works(pending: list[_Pending], prepare: Callable[[Group], Shared], workers: Workers) -> Iterator[Work]:
    """Each group is prepared once, shortly before its turn, and what it shares travels with its work."""
    groups: dict[str, Group] = {}
    members: dict[str, list[Utterance]] = defaultdict(list)
    for utterance, group, *_ in pending:
        if group:
            groups[group.name] = group
            members[group.name].append(utterance)
        else:
            yield Work(utterance)
    for group, prepared in workers.map(prepare, groups.values()):
        shared = prepared if isinstance(prepared, Shared) else Shared(fault=str(prepared))
        yield from (Work(utterance, shared) for utterance in members.pop(group.name))


def _written(utterance: Utterance, result: Done | LatticeworkError, outputs: Outputs | None) -> Outcome:
    if not isinstance(result, Done):
        return _failure(utterance, result)
    try:
        if outputs:
            outputs.write(utterance.id, *result)
    except FileError as error:
        if getattr(error.__cause__, "errno", None) in _FULL_DISK:
            raise
        return _failure(utterance, error)
    return Outcome(utterance.id, "done", result.receipt.findings, result.content)


def _failure(utterance: Utterance, error: LatticeworkError) -> Outcome:
    cause = error if isinstance(error, FileError) else FileError(utterance.audio.path, str(error))
    return Outcome(utterance.id, "failed", {}, error=cause)
