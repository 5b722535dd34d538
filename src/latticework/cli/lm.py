"""`latticework lm`: train an n-gram model, or measure one."""

from typing import Annotated, Literal

from latticework.cli.common import EncodingOption, OverwriteOption, log
from latticework.cli.signatures import Argument, Option, command
from latticework.errors import LatticeworkError, OptionsError

Units = Literal["words", "characters", "verbatim"]  # as in lm.corpus, which --help must not load


@command
def lm(
    texts: Annotated[
        list[str],
        Argument(metavar="TEXT...", help="Prose, a sentence a line, or subtitles; plain or gzipped."),
    ],
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="The ARPA or ARPA.gz file to write.")
    ] = None,
    order: Annotated[int, Option(metavar="N", help="The length of the longest n-grams.")] = 3,
    prune: Annotated[
        str, Option(metavar="0,1,1", help="For each order, drop n-grams seen this often or less.")
    ] = "0",
    vocab_size: Annotated[int | None, Option(metavar="N", help="Keep the N commonest words.")] = None,
    vocab: Annotated[str | None, Option(metavar="FILE", help="Keep only the words in this file.")] = None,
    units: Annotated[
        Units,
        Option(
            help="Words in one case without punctuation (a Chinese character is a word), their characters, "
            "or the tokens between spaces as they are."
        ),
    ] = "words",
    perplexity: Annotated[
        str | None, Option(metavar="ARPA", help="Do not train: print this model's perplexity on TEXT.")
    ] = None,
    encoding: EncodingOption = "utf-8",
    overwrite: OverwriteOption = False,
) -> None:
    """Train an n-gram language model on text, or measure one."""
    if perplexity is not None and output is None:
        _print_perplexity(perplexity, texts, encoding, units)
        return
    if perplexity is not None or output is None:
        raise OptionsError("give either -o FILE to train a model, or --perplexity ARPA to measure one")
    if vocab is not None and vocab_size is not None:
        raise OptionsError("give either --vocab or --vocab-size")
    if not all(count.strip().isdecimal() for count in prune.split(",")):
        raise OptionsError("--prune takes whole numbers with commas between, such as 0,1,1")

    from latticework.io.outputs import Outputs

    outputs = Outputs(output, inputs=[*texts, vocab], overwrite=overwrite)
    outputs.check()

    from latticework._runtime.files import read_text
    from latticework.lm.arpa_writer import write_arpa
    from latticework.lm.corpus import file_texts, split_sentences
    from latticework.lm.kneser_ney import Training, estimate

    vocabulary = vocab_size if vocab is None else read_text(vocab, encoding).split()
    try:
        training = Training(order, [int(count) for count in prune.split(",")], vocabulary, units)
    except LatticeworkError as error:
        raise OptionsError(str(error)) from error
    words, levels = estimate(split_sentences(file_texts(texts, encoding), training.units), training)
    with outputs.replacing():
        write_arpa(output, words, levels)
    sizes = ", ".join(f"{len(level.word):,} {n}-grams" for n, level in enumerate(levels, 1))
    log.info("Wrote %s: %s", output, sizes)


def _print_perplexity(model: str, texts: list[str], encoding: str, units: Units) -> None:
    from latticework.lm.ngram import NGramLM

    result = NGramLM.load(model).perplexity_on_files(texts, encoding, units)
    print(f"perplexity: {result.value:.6g}")
    print(f"perplexity without unknown words: {result.known_only:.6g}")
    print(f"sentences: {result.sentences}")
    print(f"words: {result.words}")
    print(f"unknown words: {result.unknown_words} ({result.unknown_words / result.words:.2%})")
