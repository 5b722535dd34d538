"""What `transcribe` and `align` do alike: show progress, print results, report failures."""

import functools
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from latticework.cli.common import log
from latticework.cli.terminal import printable, show
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance
from latticework.io.outputs import Outputs
from latticework.pipeline.batch import Job
from latticework.pipeline.batch.corpora import RunSummary
from latticework.pipeline.batch.runner import Outcome, run_corpus

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1  # before a bar shows, so that a short clip does not wait for its import
_REPORT_SECONDS = 60  # between two lines of progress, where there is no terminal for a bar


def run_job(
    job: Job,
    utterances: Sequence[Utterance],
    many: bool,
    outputs: Outputs | None,
    scheduler: str | None,
    summarize: Callable[[Iterator[Outcome]], object] = lambda outcomes: deque(outcomes, 0),
) -> None:
    """Run to the end, list the failures, and exit with 1 if there are any.

    Args:
        many: whether the user gave a corpus or several inputs, even if they hold one utterance.
        summarize: takes all the outcomes, as they come.
    """
    summary, unprinted, ready = RunSummary(), deque(each.id for each in utterances), {}

    def outcomes() -> Generator[Outcome, None, None]:
        """Files are written as soon as they are done. Standard output keeps the order of the input."""
        meter = _Meter(len(utterances), summary)
        with closing(meter), closing(run_corpus(job, utterances, outputs, scheduler, meter.watch)) as run:
            for outcome in run:
                summary.add(outcome)
                meter.finished(outcome.id)
                if outputs is None:
                    ready[outcome.id] = outcome.content
                    while unprinted and unprinted[0] in ready:
                        meter.print(ready.pop(unprinted.popleft()))
                yield outcome

    if many:
        log.info("%d recordings, %d speakers", len(utterances), len({each.speaker for each in utterances}))
    try:
        with closing(outcomes()) as each:
            summarize(each)
    finally:  # also when the run is cut short, since what failed until then would fail again
        _report(summary, utterances)
    if summary.failed:
        sys.exit(1)


def _report(summary: RunSummary, utterances: Sequence[Utterance]) -> None:
    total = len(utterances)
    if summary.skipped and total == 1:
        log.info("The result is up to date. To make it again, delete it.")
    elif summary.skipped:
        log.info("%d of %d recordings were up to date, and were skipped", len(summary.skipped), total)
    for utterance in utterances:
        if error := summary.failed.get(utterance.id):
            is_part = utterance.audio.start or utterance.audio.end
            log.error("error: %s", f"{error} (in {utterance.id})" if is_part else error)
    if summary.failed and total > 1:
        log.error("%d of %d recordings failed", len(summary.failed), total)


class _Meter:
    """A bar in a terminal, and else a line now and then. The pool's threads call `watch`."""

    def __init__(self, total: int, summary: RunSummary) -> None:
        self._total, self._summary, self._has_terminal = total, summary, sys.stderr.isatty()
        self._finished, self._reported = 0, time.monotonic()
        self._shares: dict[str, float] = {}  # of the utterances that are under way
        self._bar: Progress | None = None
        self._lock = threading.Lock()

    def watch(self, utterance: Utterance, seconds: float) -> None:
        if self._is_due():
            self._shares[utterance.id] = min(seconds / _expected_seconds(utterance.audio), 1)
            self._draw(utterance.id)

    def finished(self, name: str) -> None:
        self._finished += 1
        self._shares.pop(name, None)
        if self._is_due():
            self._draw(name)
        elif time.monotonic() > self._reported + _REPORT_SECONDS and self._finished < self._total:
            log.info("%d of %d recordings, %d failed", self._finished, self._total, len(self._summary.failed))
            self._reported = time.monotonic()

    def print(self, content: bytes) -> None:
        """The bar would draw over a result in the same terminal. It comes back when it is next drawn."""
        with self._lock:
            if self._bar and sys.stdout.isatty():
                self._bar.stop()
            show(content)

    def close(self) -> None:
        with self._lock:
            self._has_terminal = False
            if self._bar:
                self._bar.stop()

    def _is_due(self) -> bool:
        return self._has_terminal and time.monotonic() > self._reported + _QUIET_SECONDS

    def _draw(self, name: str) -> None:
        failed = f"{len(self._summary.failed)} failed  " if self._summary.failed else ""
        completed = self._finished + sum(self._shares.copy().values())
        with self._lock:
            if self._has_terminal and (self._bar or completed < 0.99 * self._total):
                self._bar = bar = self._bar or _new_bar(self._total)
                bar.update(bar.task_ids[0], description=failed + printable(name), completed=completed)
                bar.start()


def _new_bar(total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    bar = Progress(*columns, TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    return bar


@functools.lru_cache(maxsize=1024)
def _expected_seconds(audio: Recording) -> float:
    return audio.expected_duration() or math.inf
