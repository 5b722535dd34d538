"""From an acoustic model and a grammar to a decoding graph."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress, groupby
from types import SimpleNamespace
from typing import Any

from latticework._runtime.files import StrPath
from latticework.errors import LatticeworkError
from latticework.graph.ctc import compile_ctc
from latticework.graph.decoding import DecodingGraph
from latticework.graph.sources import Source, read_grammar
from latticework.io.lexicon import Lexicon
from latticework.text import is_unspaced, plain_words
from latticework.vocabulary import Vocabulary

_CLAUSE_END = re.compile("[、。，！？,.!?]")


def compile_graph(
    model: Any,
    lm: Source,
    lexicon: Lexicon | Mapping[str, Any] | StrPath | None = None,
    *,
    closed: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
) -> DecodingGraph:
    """Compile what may be said into a graph for `GraphDecoder`. A recording may hold many sentences of it.

    Args:
        model: a CTC model or its `Vocabulary`, or an HMM model.
        lm: an `NGramLM` or an ARPA file; a list of phrases, or a mapping of them to natural-log scores; or an
            `Fst` of words or its .fst file.
        lexicon: each word's pronunciations, in the model's tokens or phones. By default a CTC model's tokens
            spell the words, and an HMM model uses its own lexicon.
        closed: write only the grammar's words. Otherwise a CTC model may spell, at a penalty, words that an
            n-gram model lacks. Phrase lists and FSTs are always closed.
        progress: called with the name of each stage as it begins.
    """
    if isinstance(model, Vocabulary):
        model = SimpleNamespace(vocabulary=model, compile_graph=partial(compile_ctc, model))
    if not hasattr(model, "compile_graph"):
        raise LatticeworkError(
            f"the model must be a Vocabulary or come from load_model, not {type(model).__name__}"
        )
    progress("Reading the grammar")
    grammar = read_grammar(lm, _splitter(model) if lexicon is None else plain_words)
    graph = model.compile_graph(grammar, read_lexicon(lexicon), closed, progress)
    return replace(graph, model_name=str(getattr(model, "name", None) or ""))


def _splitter(model: Any) -> Callable[[str], list[str]]:
    """What cuts a phrase into this model's words. A lexicon decides that: a colon may be a letter."""
    if aligner := getattr(model, "phone_aligner", None):
        return aligner.pronouncer.words
    vocabulary = getattr(model, "vocabulary", None)
    joins_characters = vocabulary and any(
        piece[1:] for piece in compress(vocabulary.pieces, vocabulary.ends_word)
    )
    return _unbroken_words if joins_characters else plain_words


def _unbroken_words(phrase: str) -> list[str]:
    """A token cannot be part of two words, so where one may write several kana, a whole clause is a word."""
    runs = (run for clause in _CLAUSE_END.split(phrase) for run in groupby(plain_words(clause), is_unspaced))
    return [word for is_joined, words in runs for word in (["".join(words)] if is_joined else words)]


def read_lexicon(lexicon: object) -> Lexicon | None:
    if lexicon is None or isinstance(lexicon, Lexicon):
        return lexicon
    if isinstance(lexicon, str | os.PathLike):
        return Lexicon.load(lexicon)
    if not isinstance(lexicon, Mapping):
        raise LatticeworkError(
            f"the lexicon must be a Lexicon, a mapping or a path, not {type(lexicon).__name__}"
        )
    return Lexicon(lexicon)
