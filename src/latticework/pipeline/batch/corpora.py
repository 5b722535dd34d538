"""The `transcribe` and `align` commands on a corpus, as functions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.corpus import files_of, read_corpus
from latticework.io.formats import checked_format
from latticework.io.outputs import Outputs
from latticework.pipeline.batch.jobs import AlignmentJob, Job
from latticework.pipeline.batch.runner import Outcome, run_corpus
from latticework.pipeline.transcription.transcriber import TranscriptionJob
from latticework.search.hotwords import read_hotwords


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
        overwrite: replace files that latticework did not write, or that were changed since.
        options: those of `transcribe`, with names and paths for models, and `lm_text`, `encoding`, `device`.
    """
    job = TranscriptionJob(**options)
    if isinstance(hotwords := job.hotwords, str | os.PathLike):
        job = replace(job, hotwords=read_hotwords(hotwords, job.encoding))
    elif hotwords is not None:
        job = replace(job, hotwords=list(hotwords.items() if isinstance(hotwords, Mapping) else hotwords))
    return _run(job, corpus, output, format, scheduler, overwrite)


def align_corpus(
    corpus: StrPath,
    output: StrPath,
    *,
    format: str = "json",
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> RunSummary:
    """As `transcribe_corpus`, to time the corpus's own texts. The options: `model`, `encoding`, `device`."""
    return _run(AlignmentJob(**options), corpus, output, format, scheduler, overwrite)


def _run(
    job: Job, corpus: StrPath, output: StrPath, format: str, scheduler: str | None, overwrite: bool
) -> RunSummary:
    format = checked_format(format.lower())
    utterances, summary = read_corpus(corpus, encoding=job.encoding), RunSummary()
    inputs = [Path(corpus), *files_of(utterances, texts=isinstance(job, AlignmentJob))]
    outputs = Outputs(Path(output), format, in_folder=True, inputs=inputs, overwrite=overwrite)
    for outcome in run_corpus(job, utterances, format, outputs, scheduler):
        summary.add(outcome)
    return summary
