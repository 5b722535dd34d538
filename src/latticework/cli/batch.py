"""What `transcribe` and `align` do alike: choose outputs, show progress, report failures."""

import functools
import math
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from latticework._runtime.files import write_stdout
from latticework.cli.common import log
from latticework.io.audio import Recording
from latticework.io.corpus import Utterance
from latticework.io.formats import FORMATS
from latticework.io.outputs import Outputs
from latticework.pipeline.batch.corpora import RunSummary
from latticework.pipeline.batch.jobs import Job
from latticework.pipeline.batch.runner import Outcome, run_corpus
from latticework.pipeline.batch.tasks import ID_AND_TEXT

_LINE_FORMATS = ("txt", "json", "ctm")
_REPORT_SECONDS = 60  # between two lines of progress, where there is no terminal for a bar


class Batch:
    """One run of a command over utterances. Leaving it lists the failures, and exits with 1 if there are any.

    Args:
        many: whether the user gave a corpus or several inputs, even if they hold one utterance.
        inputs: the files that the command reads, so that none is overwritten.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        *,
        many: bool,
        output: str | None,
        format: str | None,
        default_format: str,
        inputs: Iterable[Path],
        overwrite: bool,
    ) -> None:
        path = None if output in (None, "-") else Path(str(output))
        in_folder = path is not None and (many or str(output).endswith(("/", "\\")) or path.is_dir())
        suffix = path.suffix[1:].lower() if path and not path.is_dir() else ""
        if path and many and (path.is_file() or suffix in FORMATS):
            raise typer.BadParameter("several recordings need a folder, and --format", param_hint="-o")
        format = str(format or (suffix if suffix in FORMATS else default_format))
        if many and path is None and format not in _LINE_FORMATS:
            raise typer.BadParameter(f"several recordings as {format} need a folder", param_hint="-o")
        self._format = ID_AND_TEXT if many and path is None and format == "txt" else format
        self._outputs = None
        if path:
            self._outputs = Outputs(path, format, in_folder=in_folder, inputs=inputs, overwrite=overwrite)
        self._utterances, self._summary = utterances, RunSummary()
        if many:
            log.info(
                "%d recordings, %d speakers", len(utterances), len({each.speaker for each in utterances})
            )

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        """Also when the run was cut short, since what failed until then would fail again."""
        summary, total = self._summary, len(self._utterances)
        if summary.skipped and total == 1:
            log.info("The result is up to date. To make it again, delete it.")
        elif summary.skipped:
            log.info("%d of %d recordings were up to date, and were skipped", len(summary.skipped), total)
        for utterance in self._utterances:
            if error := summary.failed.get(utterance.id):
                is_part = utterance.audio.start or utterance.audio.end
                log.error("error: %s", f"{error} (in {utterance.id})" if is_part else error)
        if summary.failed and total > 1:
            log.error("%d of %d recordings failed", len(summary.failed), total)
        if summary.failed and kind is None:
            raise typer.Exit(1)

    def run(self, job: Job, scheduler: str | None) -> Iterator[Outcome]:
        """Files are written as soon as they are done. Standard output keeps the order of the input."""
        unprinted, ready = deque(item.id for item in self._utterances), {}
        meter = _Meter(len(self._utterances), self._summary)
        outcomes = run_corpus(job, self._utterances, self._format, self._outputs, scheduler, meter.watch)
        with meter.bar, closing(outcomes):
            for outcome in outcomes:
                self._summary.add(outcome)
                meter.finished(outcome.id)
                if self._outputs is None:
                    ready[outcome.id] = outcome.content
                    while unprinted and unprinted[0] in ready:
                        meter.print(ready.pop(unprinted.popleft()))
                yield outcome


class _Meter:
    """A bar in a terminal, and else a line now and then."""

    def __init__(self, total: int, summary: RunSummary) -> None:
        console = Console(stderr=True)
        self.bar = Progress(
            *(TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._task, self._total, self._summary = self.bar.add_task("", total=total), total, summary
        self._finished, self._reported = 0, time.monotonic()
        self._shares: dict[str, float] = {}  # of the utterances that are under way

    def watch(self, utterance: Utterance, seconds: float) -> None:
        if not self.bar.disable:
            self._shares[utterance.id] = min(seconds / _expected_seconds(utterance.audio), 1)
            self._draw(utterance.id)

    def finished(self, name: str) -> None:
        self._finished += 1
        self._shares.pop(name, None)
        if not self.bar.disable:
            self._draw(name)
        elif time.monotonic() > self._reported + _REPORT_SECONDS and self._finished < self._total:
            log.info("%d of %d recordings, %d failed", self._finished, self._total, len(self._summary.failed))
            self._reported = time.monotonic()

    def print(self, content: bytes) -> None:
        """The bar would draw over a result in the same terminal."""
        shares_terminal = not self.bar.disable and sys.stdout.isatty()
        if shares_terminal:
            self.bar.stop()
        write_stdout(content)
        if shares_terminal and self._finished < self._total:
            self.bar.start()

    def _draw(self, name: str) -> None:
        failed = f"{len(self._summary.failed)} failed  " if self._summary.failed else ""
        completed = self._finished + sum(self._shares.copy().values())
        self.bar.update(self._task, description=failed + name, completed=completed)


@functools.lru_cache(maxsize=1024)
def _expected_seconds(audio: Recording) -> float:
    return audio.expected_duration() or math.inf
