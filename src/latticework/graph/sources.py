"""The grammars that users give: an n-gram model, a list of phrases, or an FST."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latticework import fst
from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.fst import Fst, SymbolTable
from latticework.fst.labels import adopt_symbols
from latticework.fst.structure import keep_arcs
from latticework.graph.grammar import custom_grammar, ngram_grammar, phrase_grammar
from latticework.io.lists import read_list
from latticework.lm.fitting import require_words
from latticework.lm.ngram import NGramLM
from latticework.text import plain_words

Source = NGramLM | Fst | Iterable[str] | Mapping[str, float] | StrPath

MAX_NGRAMS = 25_000_000
"""The largest n-gram model that is compiled. That takes about 8 GB of memory."""


class Grammar(NamedTuple):
    """G, which writes the words that it reads, and the n-gram model that it came from, if any."""

    fst: Fst
    lm: NGramLM | None = None


def read_grammar(source: Source, split: Callable[[str], list[str]] = plain_words) -> Grammar:
    """`split` cuts a phrase into its words."""
    if isinstance(source, str | os.PathLike):
        source = load_source(source)
    if isinstance(source, NGramLM):
        return Grammar(ngram_grammar(_checked(source)), source)
    if isinstance(source, Fst):
        grammar = custom_grammar(_acceptor(source))
        if not fst.is_acyclic(keep_arcs(grammar, grammar.arcs["olabel"] == 0)):
            raise LatticeworkError("the grammar has a cycle that reads no word; remove its epsilons")
        return Grammar(grammar)
    phrases = source if isinstance(source, Mapping) or not isinstance(source, Iterable) else list(source)
    if not isinstance(phrases, Iterable) or not all(isinstance(phrase, str) for phrase in phrases):
        raise LatticeworkError("lm must be an NGramLM, an Fst, the path of either, or a list of phrases")
    # Silence must not be forced into a phrase.
    grammar = phrase_grammar(phrases, split=split)
    finals = np.where(np.arange(grammar.num_states) == grammar.start, 0, grammar.finals)
    return Grammar(replace(grammar, finals=finals))


def load_source(path: StrPath, symbols: StrPath | None = None, encoding: str = "utf-8") -> Fst | NGramLM:
    """An FST if the file has the suffix .fst or a table of `symbols`, and else an ARPA file."""
    if symbols is None and ".fst" not in Path(path).suffixes:
        return NGramLM.load(path, encoding)
    return Fst.load(path, input_symbols=symbols, output_symbols=symbols, encoding=encoding)


def read_phrases(path: StrPath, encoding: str = "utf-8") -> list[str]:
    """One phrase a line. Blank lines and lines that begin with # are skipped."""
    lines = (line.strip() for line in read_list(path, encoding))
    phrases = [line for line in lines if not line.startswith("#") and plain_words(line)]
    if not phrases:
        raise FileError(path, "it holds no phrases")
    return phrases


def _checked(lm: NGramLM) -> NGramLM:
    size = np.count_nonzero(lm.scorer.slots["symbol"] >= 0)
    if size > MAX_NGRAMS:
        raise LatticeworkError(
            f"the language model has {size:,} n-grams, and a graph takes at most {MAX_NGRAMS:,}; "
            "compile a pruned one, and rescore its lattices with this one"
        )
    require_words(lm, "a graph")
    return lm


def _acceptor(grammar: Fst) -> Fst:
    """Only the words that are said have times, so those are what a graph writes."""
    if (words := grammar.input_symbols) is None:
        return fst.project(grammar)
    if nameless := set(np.unique(grammar.arcs["ilabel"]).tolist()) - {0, *words}:
        raise LatticeworkError(f"the grammar reads label {min(nameless)}, which its table of words lacks")
    arcs = adopt_symbols(grammar, "output", words).arcs
    if ((arcs["olabel"] != arcs["ilabel"]) & (arcs["olabel"] != 0)).any():
        logging.getLogger("latticework").warning(
            "The grammar writes other words than it reads. Transcripts will hold those that it reads."
        )
    # A graph lists its words by label, so the labels must leave no wide gaps.
    dense = SymbolTable().extended(name for label, name in words.items() if label)
    return fst.project(adopt_symbols(grammar, "input", dense))
