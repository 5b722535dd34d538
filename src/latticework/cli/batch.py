"""What `transcribe` and `align` do alike: choose outputs, show progress, report failures."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from latticework.acoustic.model import AcousticModel
from latticework.cli.common import log
from latticework.errors import FileError
from latticework.io.corpus import Utterance
from latticework.io.files import blame
from latticework.io.formats import FORMATS
from latticework.io.outputs import Outputs
from latticework.pipeline.runs import Search, run_corpus
from latticework.transcript import Emissions, Transcript

_LINE_FORMATS = ("txt", "json", "ctm")


class Batch:
    """One run of a command over utterances. Making it checks all that can be checked without a model.

    Args:
        many: whether the user gave a corpus or several inputs, even if they hold one utterance.
        inputs: the files that the command reads besides the audio, so that none is overwritten.
    """

    def __init__(
        self,
        utterances: Sequence[Utterance],
        *,
        many: bool,
        output: str | None,
        format: str | None,
        default_format: str,
        inputs: Iterable[Path | None] = (),
        overwrite: bool = False,
    ) -> None:
        path = None if output in (None, "-") else Path(str(output))
        in_folder = path is not None and (many or str(output).endswith(("/", "\\")) or path.is_dir())
        suffix = path.suffix[1:].lower() if path and not path.is_dir() else ""
        if path and many and (path.is_file() or suffix in FORMATS):
            raise typer.BadParameter("several recordings need a folder, and --format", param_hint="-o")
        format = str(format or (suffix if suffix in FORMATS else default_format))
        if many and path is None and format not in _LINE_FORMATS:
            raise typer.BadParameter(f"several recordings as {format} need a folder", param_hint="-o")
        read = [*filter(None, inputs), *(item.audio.path for item in utterances)]
        self._outputs = Outputs(
            path, format, many=in_folder if path else many, inputs=read, overwrite=overwrite
        )

        self._total, self._failed = len(utterances), 0
        if many:
            log.info("%d recordings, %d speakers", self._total, len({item.speaker for item in utterances}))
        self._utterances = [item for item in utterances if self._attempt(self._check, item)]
        if not self._utterances:
            self.finish()

    def run(self, model: AcousticModel, search: Search) -> Iterator[tuple[Utterance, Transcript]]:
        """Write each result as soon as it is done, and then yield it. Failures are reported and left out."""
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        console = Console(stderr=True)
        bar = Progress(
            *columns,
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        task, done = bar.add_task(self._utterances[0].id, total=len(self._utterances)), 0

        def with_progress(utterance: Utterance, chunks: Iterator[Emissions]) -> Iterator[Emissions]:
            seconds, expected = 0.0, None
            for chunk in chunks:
                yield chunk
                seconds += chunk.duration
                if not bar.disable:
                    expected = expected or utterance.audio.expected_duration() or math.inf
                    bar.update(task, description=utterance.id, completed=done + min(seconds / expected, 1))

        with bar:
            results = run_corpus(
                self._utterances, model, lambda item, chunks: search(item, with_progress(item, chunks))
            )
            for utterance, result in results:
                done += 1
                if isinstance(result, FileError):
                    self.fail(result)
                    continue
                if self._outputs.target(utterance) is None:
                    bar.stop()  # the bar would draw over a result in the same terminal
                if self._attempt(self._outputs.write, utterance, result):
                    yield utterance, result
                if done < len(self._utterances):
                    bar.start()

    def fail(self, error: FileError) -> None:
        """Report one utterance as failed."""
        self._failed += 1
        log.error("error: %s", error)

    def finish(self) -> None:
        """End the command with status 1 if anything failed."""
        if self._failed:
            if self._total > 1:
                log.error("%d of %d recordings failed", self._failed, self._total)
            raise typer.Exit(1)

    def _check(self, utterance: Utterance) -> None:
        if utterance.fault:
            raise utterance.fault
        with blame(utterance.audio.path):
            utterance.audio.path.stat()
        self._outputs.check(utterance)

    def _attempt(self, action: Callable[..., None], *arguments: object) -> bool:
        try:
            action(*arguments)
        except FileError as error:
            self.fail(error)
            return False
        return True
