"""The `transcribe` and `align` commands on a corpus, as functions."""

from dataclasses import dataclass, field, fields
from typing import Any

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.corpus import files_of, read_corpus
from latticework.io.formats import FORMATS, CueLimits, checked_format
from latticework.io.outputs import Outputs
from latticework.pipeline.batch.jobs import AlignmentJob, ModelJob, TranscriptionJob
from latticework.pipeline.batch.runner import Outcome, run_corpus
from latticework.pipeline.options import AlignmentOptions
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
    cues = _take_cue_limits(options)
    job = TranscriptionJob(TranscriptionOptions(**options), checked_format(format), cues)
    return _run(job, corpus, output, scheduler, overwrite, reads_texts=False)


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
    cues = _take_cue_limits(options)
    job = AlignmentJob(AlignmentOptions(**options), checked_format(format), cues)
    return _run(job, corpus, output, scheduler, overwrite, reads_texts=True)


def _take_cue_limits(options: dict[str, Any]) -> CueLimits:
    return CueLimits(**{each.name: options.pop(each.name, each.default) for each in fields(CueLimits)})


def _run(
    job: ModelJob, corpus: StrPath, output: StrPath, scheduler: str | None, overwrite: bool, reads_texts: bool
) -> RunSummary:
    utterances, summary = read_corpus(corpus, encoding=job.options.encoding), RunSummary()
    inputs = [corpus, *files_of(utterances, texts=reads_texts), *job.options.files()]
    suffix, models = FORMATS[job.format].suffix, job.options.paths("model").values()
    outputs = Outputs(output, suffix, inputs=inputs, models=models, overwrite=overwrite)
    for outcome in run_corpus(job, utterances, outputs, scheduler):
        summary.add(outcome)
    return summary
