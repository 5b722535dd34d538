"""`latticework transcribe`."""

from pathlib import Path
from typing import Annotated

import typer

from latticework.cli.common import (
    DeviceOption,
    EncodingOption,
    FormatOption,
    ModelOption,
    OutputOption,
    OverwriteOption,
)
from latticework.pipeline import TRANSCRIPTION_MODEL


def transcribe(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Audio or video files, or corpora.")
    ],
    model: ModelOption = TRANSCRIPTION_MODEL,
    lm: Annotated[Path | None, typer.Option(metavar="ARPA", help="An n-gram model: ARPA or ARPA.gz.")] = None,
    hotwords: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Phrases to favour: one a line, with an optional weight."),
    ] = None,
    nbest: Annotated[int, typer.Option(min=1, metavar="N", help="Give the N best texts (txt and json).")] = 1,
    format: FormatOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    encoding: EncodingOption = "utf-8",
    device: DeviceOption = None,
) -> None:
    """Turn speech into words with times."""
    from latticework.acoustic.load import load_model
    from latticework.cli.batch import Batch
    from latticework.io.corpus import is_corpus, read_corpus
    from latticework.pipeline.transcription import decode_chunks
    from latticework.search.beam import BeamDecoder

    batch = Batch(
        read_corpus(*inputs, encoding=encoding),
        many=len(inputs) > 1 or is_corpus(inputs[0]),
        output=output,
        format=format,
        default_format="txt",
        inputs=[*inputs, lm, hotwords],
        overwrite=overwrite,
    )
    acoustic = load_model(model, device=device)
    decoder = BeamDecoder(acoustic.vocabulary, lm)
    for _ in batch.run(acoustic, lambda item, chunks: decode_chunks(item.id, chunks, decoder, nbest)):
        pass
    batch.finish()
