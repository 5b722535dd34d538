"""`latticework align`."""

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
    log,
)
from latticework.errors import LatticeworkError
from latticework.pipeline import ALIGNMENT_MODEL
from latticework.transcript import Transcript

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
) -> None:
    """Time each word of a text, and find where text and recording differ."""
    from latticework.acoustic.load import load_model
    from latticework.cli.batch import Batch
    from latticework.pipeline.alignment import align_chunks, for_alignment, trust

    utterances = _utterances(source, text_file, encoding)
    batch = Batch(
        utterances,
        many=text_file is None,
        output=output,
        format=format,
        default_format="json",
        inputs=[source, text_file, *(item.text_file for item in utterances)],
        overwrite=overwrite,
    )
    acoustic = for_alignment(load_model(model, device=device))
    results = batch.run(
        acoustic,
        lambda item, chunks: align_chunks(item.id, chunks, item.read_text(encoding).strip(), acoustic),
    )
    findings = {item.id: (trust(result), _differences(result)) for item, result in results}
    if text_file is None:
        rows = sorted((*findings.get(item.id, (0.0, "failed")), item.id) for item in utterances)
        log.info("The least trustworthy recordings, from 0 to 1:")
        for score, differences, name in rows[:_LISTED]:
            log.info("  %.2f  %s", score, f"{name}  {differences}".rstrip())
    else:
        for name, (_, differences) in findings.items():
            if differences:
                log.info("%s: %s", name, differences)
    batch.finish()


def _utterances(source: Path, text_file: Path | None, encoding: str) -> "list[Utterance]":
    from latticework.io.corpus import is_corpus, read_corpus
    from latticework.io.files import blame, read_text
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


def _differences(transcript: Transcript) -> str:
    """How the text differs from the recording, in a few words. Empty if it does not."""
    found = []
    if unspoken := sum(word.status == "unspoken" for word in transcript.words):
        found.append(f"{unspoken} of {len(transcript.words)} words unspoken")
    if transcript.gaps:
        seconds = sum(gap.end - gap.start for gap in transcript.gaps)
        found.append(f"{seconds:.1f} s of speech not in the text, first at {transcript.gaps[0].start:.1f} s")
    return "; ".join(found)
