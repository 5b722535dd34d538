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
    format: FormatOption = None,
    output: OutputOption = None,
    overwrite: OverwriteOption = False,
    encoding: EncodingOption = "utf-8",
    device: DeviceOption = None,
    beam: Annotated[float | None, typer.Option(min=1, help="Wider is slower and more exact.")] = None,
    lm_weight: Annotated[float | None, typer.Option(min=0, help="How much the n-gram model counts.")] = None,
    word_bonus: Annotated[float | None, typer.Option(help="Added to the score for each word.")] = None,
    rescore_weight: Annotated[float | None, typer.Option(min=0, help="How much --rescore counts.")] = None,
) -> None:
    """Turn speech into words with times."""
    if sum(map(bool, (lm, lm_text, graph))) > 1:
        raise typer.BadParameter("give only one of --lm, --lm-text and --graph")

    from latticework.acoustic.judge import load_judge
    from latticework.acoustic.load import load_model
    from latticework.cli.batch import Batch
    from latticework.io.corpus import is_corpus, read_corpus
    from latticework.lm.ngram import NGramLM
    from latticework.pipeline.attention import prepare_attention
    from latticework.pipeline.decoders import OptionsError, prepare_search
    from latticework.pipeline.transcription import decode_chunks
    from latticework.search.hotwords import read_hotwords

    batch = Batch(
        read_corpus(*inputs, encoding=encoding),
        many=len(inputs) > 1 or is_corpus(inputs[0]),
        output=output,
        format=format,
        default_format="txt",
        inputs=[*inputs, lm, lm_text, graph, hotwords],
        overwrite=overwrite,
    )
    # The small files come first, so that a fault in one shows before the model has loaded.
    phrases = read_hotwords(hotwords, encoding) if hotwords else ()
    ngrams = NGramLM.load(lm, encoding=encoding) if lm else None
    if lm_text:
        ngrams = NGramLM.train_on_files(lm_text, encoding=encoding)
    acoustic = load_model(model, device=device)
    judge = None if rescore is None else load_judge(rescore, device=device)
    is_guided = bool(lm or lm_text or graph or phrases)
    try:
        acoustic, decoder = prepare_search(acoustic, ngrams, phrases, graph, beam, lm_weight, word_bonus)
        attention = prepare_attention(acoustic, decoder, is_guided, decoding, judge, rescore_weight, beam)
    except OptionsError as error:
        raise typer.BadParameter(str(error)) from None
    for _ in batch.run(
        acoustic, lambda item, chunks: decode_chunks(item.id, chunks, decoder, nbest, attention)
    ):
        pass
    batch.finish()
