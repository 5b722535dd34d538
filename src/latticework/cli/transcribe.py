"""`latticework transcribe`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from latticework.cli.common import (
    DeviceOption,
    EncodingOption,
    FormatOption,
    ModelOption,
    OutputOption,
    OverwriteOption,
    SchedulerOption,
)
from latticework.pipeline import TRANSCRIPTION_MODEL, Decoding


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def transcribe(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Audio or video files, or corpora.")
    ],
    model: ModelOption = TRANSCRIPTION_MODEL,
    lm: Annotated[Path | None, _file("An n-gram model: ARPA or ARPA.gz.")] = None,
    lm_text: Annotated[Path | None, _file("A text to train an n-gram model on.")] = None,
    graph: Annotated[Path | None, _file("A graph that `latticework graph` made for this model.")] = None,
    hotwords: Annotated[Path | None, _file("Phrases to favour: one a line, with an optional weight.")] = None,
    rescore: Annotated[
        str | None, typer.Option(metavar="ID|DIR", help="A Whisper model, to choose among the best texts.")
    ] = None,
    decoding: Annotated[
        Decoding | None, typer.Option(help="For a model with an attention decoder. By default, joint.")
    ] = None,
    nbest: Annotated[int, typer.Option(min=1, metavar="N", help="Give the N best texts (txt and json).")] = 1,
    stream: Annotated[
        bool, typer.Option("--stream", help="Give words while the audio arrives. INPUT - is standard input.")
    ] = False,
    sample_rate: Annotated[
        int | None,
        typer.Option(min=1000, max=768_000, metavar="HZ", help="Of 16-bit samples with no header: 16000."),
    ] = None,
    channels: Annotated[
        int | None, typer.Option(min=1, max=64, metavar="N", help="Of 16-bit samples with no header: 1.")
    ] = None,
    format: FormatOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    encoding: EncodingOption = "utf-8",
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
    beam: Annotated[float | None, typer.Option(min=1, help="Wider is slower and more exact.")] = None,
    lm_weight: Annotated[float | None, typer.Option(min=0, help="How much the n-gram model counts.")] = None,
    word_bonus: Annotated[float | None, typer.Option(help="Added to the score for each word.")] = None,
    rescore_weight: Annotated[float | None, typer.Option(min=0, help="How much --rescore counts.")] = None,
) -> None:
    """Turn speech into words with times."""
    if sum(map(bool, (lm, lm_text, graph))) > 1:
        raise typer.BadParameter("give only one of --lm, --lm-text and --graph")

    from latticework.cli.batch import Batch
    from latticework.cli.live import transcribe_live, transcribe_whole
    from latticework.cli.live.views import choose_view
    from latticework.errors import OptionsError
    from latticework.io.audio.pcm import Pcm
    from latticework.io.audio.pipes import STANDARD_INPUT
    from latticework.io.corpus import files_of, is_corpus, read_corpus
    from latticework.pipeline.transcription.transcriber import TranscriptionJob
    from latticework.search.hotwords import read_hotwords

    raw = Pcm(sample_rate or Pcm().sample_rate, channels or 1) if sample_rate or channels else None
    is_live = stream or raw or STANDARD_INPUT in inputs
    if is_live and (len(inputs) > 1 or is_corpus(inputs[0]) or scheduler):
        raise typer.BadParameter("--stream, - and raw samples take one recording, and no --scheduler")
    job = TranscriptionJob(
        model=model,
        lm=lm,
        lm_text=lm_text,
        hotwords=read_hotwords(hotwords, encoding) if hotwords else None,
        graph=graph,
        rescore=rescore,
        decoding=decoding,
        nbest=nbest,
        beam=beam,
        lm_weight=lm_weight,
        word_bonus=word_bonus,
        rescore_weight=rescore_weight,
        encoding=encoding,
        device=device,
    )
    read = [path for path in (*inputs, lm, lm_text, graph, hotwords) if path]
    try:
        if is_live:
            view = choose_view(inputs[0], stream, format, output, read, overwrite)
            (transcribe_live if stream else transcribe_whole)(job, inputs[0], raw, view)
            return
        utterances = read_corpus(*inputs, encoding=encoding)
        with Batch(
            utterances,
            many=len(inputs) > 1 or is_corpus(inputs[0]),
            output=output,
            format=format,
            default_format="txt",
            inputs=read + files_of(utterances, texts=False),
            overwrite=overwrite,
        ) as batch:
            for _ in batch.run(job, scheduler):
                pass
    except OptionsError as error:
        raise typer.BadParameter(str(error)) from None
