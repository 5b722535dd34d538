"""The `transcribe` and `align` commands on a corpus, as functions."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.corpus import files_of, read_corpus
from latticework.io.corpus_textgrids import with_textgrids
from latticework.io.formats import CueLimits
from latticework.io.outputs import resolve_output
from latticework.pipeline.batch.jobs import AlignmentJob, ModelJob, TranscriptionJob
from latticework.pipeline.batch.runner import Outcome, run_corpus
from latticework.pipeline.options import AlignmentOptions, Options
from latticework.pipeline.transcription.options import TranscriptionOptions


@dataclass
class RunSummary:
    """The ids that a run made and those that were up to date, and the cause for each that failed."""

    done: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, FileError] = field(default_factory=dict)

    def add(self, outcome: Outcome) -> None:
        if outcome.error:
            self.failed[outcome.id] = outcome.error
        else:
            (self.done if outcome.status == "done" else self.skipped).append(outcome.id)

    def __repr__(self) -> str:
        return f"<{len(self.done):,} done, {len(self.skipped):,} skipped, {len(self.failed):,} failed>"


def transcribe_corpus(
    corpus: StrPath,
    output: StrPath,
    *,
    format: str = "json",
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> RunSummary:
    """Write `<id>.<format>` into the folder `output` for each utterance that is not up to date there.

    Args:
        scheduler: the address of a Dask scheduler. By default the work runs on this machine's cores.
        overwrite: replace files that were changed since, or that latticework did not make of this recording.
        options: those of `transcribe`, with names and paths for models, and the limits of cues of `save`.
    """
    return _run(TranscriptionJob, TranscriptionOptions, corpus, output, format, scheduler, overwrite, options)


def align_corpus(
    corpus: StrPath,
    output: StrPath,
    *,
    format: str = "json",
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> RunSummary:
    """As `transcribe_corpus`, to time the corpus's own texts with the options of `align`."""
    return _run(AlignmentJob, AlignmentOptions, corpus, output, format, scheduler, overwrite, options)


def _run(
    job: type[ModelJob],
    kind: type[Options],
    corpus: StrPath,
    output: StrPath,
    format: str,
    scheduler: str | None,
    overwrite: bool,
    given: dict[str, Any],
) -> RunSummary:
    cues = CueLimits(**{each.name: given.pop(each.name, each.default) for each in fields(CueLimits)})
    options, summary = kind(**given), RunSummary()
    utterances = read_corpus(corpus, encoding=options.encoding)
    utterances = with_textgrids(utterances) if job is AlignmentJob else utterances
    rules = options.protected(corpus, *files_of(utterances, texts=job is AlignmentJob))
    format, outputs = resolve_output(f"{Path(output)}/", format, "json", overwrite=overwrite, **rules)
    for outcome in run_corpus(job(options, format, cues), utterances, outputs, scheduler):
        summary.add(outcome)
    return summary
