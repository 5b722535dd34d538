"""`latticework align`."""

import heapq
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from latticework.cli.common import (
    DeviceOption,
    EncodingOption,
    FormatOption,
    ModelOption,
    OutputOption,
    OverwriteOption,
    SchedulerOption,
    log,
)
from latticework.errors import LatticeworkError
from latticework.pipeline import ALIGNMENT_MODEL

if TYPE_CHECKING:
    from latticework.io.corpus import Utterance

_LISTED = 10


def align(
    source: Annotated[
        Path, typer.Argument(metavar="AUDIO|CORPUS", help="An audio or video file, or a corpus with texts.")
    ],
    text_file: Annotated[
        Path | None, typer.Argument(metavar="[TEXT_FILE]", help="Plain text, or SRT or VTT to re-time.")
    ] = None,
    model: ModelOption = ALIGNMENT_MODEL,
    format: FormatOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    encoding: EncodingOption = "utf-8",
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Time each word of a text, and find where text and recording differ."""
    from latticework.cli.batch import Batch
    from latticework.io.corpus import files_of
    from latticework.pipeline.batch.jobs import AlignmentJob

    utterances = _utterances(source, text_file, encoding)
    with Batch(
        utterances,
        many=text_file is None,
        output=output,
        format=format,
        default_format="json",
        inputs=[source, text_file or source, *files_of(utterances, texts=True)],
        overwrite=overwrite,
    ) as batch:
        outcomes = batch.run(AlignmentJob(model=model, encoding=encoding, device=device), scheduler)
        rows = (
            (each.findings.get("trust", 0.0), each.findings.get("differences", "failed"), each.id)
            for each in outcomes
        )
        least = heapq.nsmallest(_LISTED, rows)
        if text_file is None:
            log.info("The least trustworthy recordings, from 0 to 1:")
            for score, differences, name in least:
                log.info("  %.2f  %s", score, f"{name}  {differences}".rstrip())
        else:
            [(_, differences, name)] = least
            if differences not in ("", "failed"):
                log.info("%s: %s", name, differences)


def _utterances(source: Path, text_file: Path | None, encoding: str) -> "list[Utterance]":
    from latticework._runtime.files import blame, read_text
    from latticework.io.corpus import is_corpus, read_corpus
    from latticework.pipeline.alignment.checks import check_arguments

    if text_file is None:
        with blame(source):
            source.stat()
        if not is_corpus(source):
            raise typer.BadParameter("one recording needs its text, as in: align AUDIO TEXT_FILE")
        return read_corpus(source, encoding=encoding)
    if is_corpus(source):
        raise typer.BadParameter("a corpus holds its own texts, so it takes no TEXT_FILE")
    try:
        check_arguments(source, text_file)
    except LatticeworkError as error:
        raise typer.BadParameter(str(error)) from None
    return [replace(read_corpus(source)[0], text=read_text(text_file, encoding))]
