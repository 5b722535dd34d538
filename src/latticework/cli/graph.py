"""`latticework graph`: compile a decoding graph."""

from pathlib import Path
from typing import Annotated

from latticework.cli.common import EncodingOption, ModelOption, OverwriteOption, log
from latticework.cli.signatures import Option, command
from latticework.errors import OptionsError
from latticework.pipeline import TRANSCRIPTION_MODEL


@command
def graph(
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The graph file to write.")],
    model: ModelOption = TRANSCRIPTION_MODEL,
    lm: Annotated[
        str | None,
        Option(
            metavar="FILE", help="An n-gram model (ARPA or ARPA.gz), or an FST of words (.fst or .fst.txt)."
        ),
    ] = None,
    phrases: Annotated[
        str | None,
        Option(metavar="FILE", help="In place of --lm: all that may be said, a phrase a line."),
    ] = None,
    symbols: Annotated[
        str | None,
        Option(metavar="FILE", help="The words of an FST whose labels are numbers (words.txt)."),
    ] = None,
    lexicon: Annotated[
        str | None, Option(metavar="FILE", help="Pronunciations, in the model's tokens or phones.")
    ] = None,
    closed: Annotated[
        bool, Option("--closed", help="Do not spell words that the n-gram model lacks.")
    ] = False,
    encoding: EncodingOption = "utf-8",
    overwrite: OverwriteOption = False,
) -> None:
    """Compile a language model, a phrase list or an FST into a graph for `transcribe --graph`."""
    if (lm is None) == (phrases is None):
        raise OptionsError("give either --lm FILE or --phrases FILE")
    if symbols is not None and lm is None:
        raise OptionsError("--symbols goes with an FST in --lm")

    from rich.console import Console

    from latticework.graph.compile import compile_graph
    from latticework.graph.sources import load_source, read_phrases
    from latticework.io.lexicon import Lexicon
    from latticework.io.outputs import Outputs
    from latticework.models.registry import load_model

    outputs = Outputs(output, inputs=[lm, phrases, symbols, lexicon], models=[model], overwrite=overwrite)
    outputs.check()
    console = Console(stderr=True)
    with console.status("") as spinner:
        progress = spinner.update if console.is_terminal else log.info
        source = (
            load_source(lm, symbols, encoding) if lm is not None else read_phrases(str(phrases), encoding)
        )
        words = None if lexicon is None else Lexicon.load(lexicon, encoding)
        progress("Loading the model")
        compiled = compile_graph(load_model(model), source, words, closed=closed, progress=progress)
        with outputs.replacing():
            compiled.save(output)
    megabytes = Path(output).stat().st_size / 1e6
    log.info(
        "Wrote %s: %s states, %s arcs, %.1f MB",
        output,
        f"{compiled.num_states:,}",
        f"{compiled.num_arcs:,}",
        megabytes,
    )
