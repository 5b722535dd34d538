"""G, the FST of what may be said.

Every G here is deterministic, reads no epsilon, and has symbol tables, so that its composition with a
lexicon can be determinized. Where it must move without a word it reads one of `SILENT_MOVES`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from latticework import fst
from latticework.errors import LatticeworkError
from latticework.fst import Fst, SymbolTable
from latticework.fst.symbols import EPSILON, EPSILON_NAMES
from latticework.lm.ngram import NGramLM
from latticework.lm.scorer import ROOT
from latticework.text import plain_words

BACKOFF, ALTERNATIVE = SILENT_MOVES = "#0", "#alt"
_SENTENCE_MARKS = "<s>", "</s>"  # `arpa2fst` puts them on arcs, unless it is given a disambiguation symbol


def ngram_grammar(lm: NGramLM) -> Fst:
    """G for an n-gram model. Word `i` has the label `i + 1`, and back-off arcs read #0 and write nothing.

    `</s>` becomes the final scores. A path can back off past an n-gram that exists, so a sentence's best
    score is at least the model's.
    """
    # A word that is spelled like a reserved symbol can be in no lexicon, and must not be matched by name.
    names = [f"<word {word}>" if word in (*SILENT_MOVES, *EPSILON_NAMES) else word for word in lm.words]
    words = SymbolTable([EPSILON, *names, BACKOFF])
    arcs, states = lm.arcs(), lm.scorer.states
    ending = arcs.symbol == lm.eos
    finals = np.full(len(states), -np.inf, np.float32)
    finals[arcs.source[ending]] = arcs.score[ending]
    spoken = ~ending & (arcs.symbol != lm.bos)
    labels = arcs.symbol[spoken] + 1
    histories = np.flatnonzero(np.arange(len(states)) != ROOT).astype(np.int32)
    grammar = Fst.from_arrays(
        sources=np.append(arcs.source[spoken], histories),
        targets=np.append(arcs.target[spoken], states["backoff"][histories]),
        ilabels=np.append(labels, np.full_like(histories, len(words) - 1)),
        olabels=np.append(labels, np.zeros_like(histories)),
        scores=np.append(arcs.score[spoken], states["backoff_score"][histories]),
        finals=finals,
        start=lm.start,
        input_symbols=words,
        output_symbols=words,
    )
    return fst.sort_arcs(fst.connect(grammar))


def phrase_grammar(
    phrases: Iterable[str | Sequence[str]] | Mapping[str, float],
    repeat: bool = False,
    split: Callable[[str], list[str]] = plain_words,
) -> Fst:
    """G that allows one of the phrases, or with `repeat` any number of them in a row.

    A phrase is a list of words, or a string, which `split` cuts into words. A mapping gives each a score.
    """
    if isinstance(phrases, str):
        raise LatticeworkError("the phrases must be a list of strings, not one string")
    scored = phrases.items() if isinstance(phrases, Mapping) else ((phrase, 0.0) for phrase in phrases)
    cut = [(split(phrase) if isinstance(phrase, str) else phrase, score) for phrase, score in scored]
    cut = [(phrase, score) for phrase, score in cut if phrase]
    if not cut:
        raise LatticeworkError("the list of phrases has no words")
    tokens = [word for phrase, _ in cut for word in phrase]
    words = SymbolTable().extended(tokens)
    labels = np.array([words.label(word) for word in tokens])
    # Each phrase is a chain from state 0, and word k of the list leads to state k + 1.
    ends = np.cumsum([len(phrase) for phrase, _ in cut])
    sources, finals = np.arange(len(tokens)), np.full(len(tokens) + 1, -np.inf)
    sources[ends[:-1]], finals[ends] = 0, [score for _, score in cut]
    chains = Fst.from_arrays(sources, np.arange(1, len(finals)), labels, labels, 0, finals, 0, words, words)
    grammar = fst.minimize(fst.determinize(chains))
    return _disambiguated(fst.closure(grammar)) if repeat else grammar


def custom_grammar(grammar: Fst) -> Fst:
    """G from any FST that reads words, and perhaps #0, <s> and </s> as Kaldi's do. It keeps its output."""
    if grammar.input_symbols is None:
        raise LatticeworkError("the grammar's labels are bare numbers; load it with the table of its words")
    if grammar.output_symbols is None:
        grammar = replace(grammar, output_symbols=grammar.input_symbols)
    read, written = (
        (table or SymbolTable()).labels for table in (grammar.input_symbols, grammar.output_symbols)
    )
    grammar = fst.relabel(grammar, {mark: 0 for mark in _SENTENCE_MARKS if mark in read})
    unsaid = (*SILENT_MOVES, *_SENTENCE_MARKS)
    grammar = fst.connect(fst.relabel(grammar, {name: 0 for name in unsaid if name in written}, "output"))
    if grammar.start < 0:
        raise LatticeworkError("the grammar allows nothing: no path leads from its start to a final state")
    with suppress(fst.DeterminizationError):  # then its rival paths stay apart
        grammar = fst.determinize(grammar)
    return _disambiguated(grammar)


def _disambiguated(grammar: Fst) -> Fst:
    """Read #0 for epsilon, and spread the arcs of a state that share a label over a chain of #alt arcs."""
    words = (grammar.input_symbols or SymbolTable()).extended(SILENT_MOVES)
    grammar = fst.sort_arcs(fst.relabel(replace(grammar, input_symbols=words), {0: BACKOFF}))
    arcs, sources, index = grammar.arcs, grammar.sources, np.arange(grammar.num_arcs)
    repeats = (np.diff(sources, prepend=-1) == 0) & (np.diff(arcs["ilabel"], prepend=-1) == 0)
    depths = index - np.maximum.accumulate(np.where(repeats, 0, index))
    lengths = np.zeros(grammar.num_states, np.int64)
    np.maximum.at(lengths, sources, depths)
    # A state is followed by the states of its chain.
    numbers = np.arange(grammar.num_states) + lengths.cumsum() - lengths
    finals = np.full(grammar.num_states + lengths.sum(), -np.inf)
    finals[numbers] = grammar.finals
    links = np.setdiff1d(np.arange(len(finals)), numbers)
    return Fst.from_arrays(
        sources=np.append(numbers[sources] + depths, links - 1),
        targets=np.append(numbers[arcs["target"]], links),
        ilabels=np.append(arcs["ilabel"], np.full_like(links, words.label(ALTERNATIVE))),
        olabels=np.append(arcs["olabel"], np.zeros_like(links)),
        scores=np.append(arcs["score"], np.zeros_like(links)),
        finals=finals,
        start=numbers[grammar.start],
        input_symbols=words,
        output_symbols=grammar.output_symbols,
    )
