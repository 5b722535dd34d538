"""`latticework align`."""

import heapq
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import click

from latticework.cli.common import FormatOption, OutputOption, OverwriteOption, SchedulerOption, log
from latticework.cli.signatures import Argument, command
from latticework.errors import LatticeworkError, OptionsError
from latticework.io.formats import CueLimits
from latticework.pipeline.options import AlignmentOptions

if TYPE_CHECKING:
    from latticework.io.corpus import Utterance
    from latticework.pipeline.batch.runner import Outcome

_LISTED = 10


@command
def align(
    source: Annotated[
        Path, Argument(metavar="AUDIO|CORPUS", help="An audio or video file, or a corpus with texts.")
    ],
    text_file: Annotated[
        Path | None, Argument(metavar="[TEXT_FILE]", help="Plain text, a TextGrid, or subtitles to re-time.")
    ] = None,
    *,
    output: OutputOption = None,
    format: FormatOption = None,
    overwrite: OverwriteOption = False,
    options: AlignmentOptions,
    cues: CueLimits,
    scheduler: SchedulerOption = None,
) -> None:
    """Time each word of a text, and find where text and recording differ."""
    from latticework.cli.batch import run_job
    from latticework.io.corpus import files_of
    from latticework.io.outputs import resolve_output
    from latticework.pipeline.batch.jobs import AlignmentJob

    utterances, many = utterances_with_texts(source, text_file, options.encoding), text_file is None
    rules = options.protected(source, text_file, *files_of(utterances, texts=True))
    format, outputs = resolve_output(output, format, "json", many=many, overwrite=overwrite, **rules)
    job = AlignmentJob(options, format, cues)
    run_job(job, utterances, many, outputs, scheduler, _list_least_trusted if many else _state_differences)


def _list_least_trusted(outcomes: "Iterable[Outcome]") -> None:
    least = heapq.nsmallest(_LISTED, outcomes, lambda each: (each.findings.get("trust", 0.0), each.id))
    log.info("The least trustworthy recordings, from 0 to 1:")
    for each in least:
        row = f"{each.id}  {'failed' if each.error else each.findings.get('differences', '')}"
        log.info("  %.2f  %s", each.findings.get("trust", 0.0), row.rstrip())


def _state_differences(outcomes: "Iterable[Outcome]") -> None:
    [outcome] = outcomes
    if differences := outcome.findings.get("differences"):
        log.info("%s: %s", outcome.id, differences)


def utterances_with_texts(source: Path, text_file: Path | None, encoding: str) -> "list[Utterance]":
    from latticework._runtime.files import blame
    from latticework.io.corpus import is_corpus, read_corpus
    from latticework.io.corpus_textgrids import with_textgrids
    from latticework.pipeline.alignment.checks import check_arguments, read_alignment_text

    if text_file is None:
        with blame(source):
            source.stat()
        if not is_corpus(source):
            usage = f"{click.get_current_context().info_name} AUDIO TEXT_FILE"
            raise OptionsError(f"one recording needs its text, as in: {usage}")
        return with_textgrids(read_corpus(source, encoding=encoding))
    if is_corpus(source):
        raise OptionsError("a corpus holds its own texts, so it takes no TEXT_FILE")
    try:
        check_arguments(source, text_file)
    except LatticeworkError as error:
        raise OptionsError(str(error)) from None
    return [replace(read_corpus(source)[0], text=read_alignment_text(text_file, encoding))]
