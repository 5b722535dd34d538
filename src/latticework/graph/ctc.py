"""Decoding graphs for CTC models.

L∘G is built over characters, and only then read in tokens: one arc for each token that writes
some path. So every tokenisation of a word is there, and none has to be listed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latticework.fst import Fst, SymbolTable
from latticework.fst.arrays import concatenated, leaving, make_arcs
from latticework.fst.structure import add_arcs, final_arcs
from latticework.graph.characters import SPACE, begins_word, read_in_tokens
from latticework.graph.decoding import SPELLED, DecodingGraph
from latticework.graph.layout import repeating
from latticework.graph.orthography import Written, merged_columns, orthography_of
from latticework.graph.sources import Grammar
from latticework.graph.topology import Topology
from latticework.graph.unknown import STAND_IN, with_speller
from latticework.graph.word_trees import word_trees
from latticework.io.lexicon import Lexicon
from latticework.lm.fitting import breadth
from latticework.lm.scorer import ROOT
from latticework.lm.spelling import UNKNOWN
from latticework.text import lower_case, upper_case
from latticework.vocabulary import Vocabulary


def compile_ctc(
    vocabulary: Vocabulary,
    grammar: Grammar,
    lexicon: Lexicon | None,
    closed: bool,
    progress: Callable[[str], None],
) -> DecodingGraph:
    """The arguments are those of `compile_graph`."""
    writing, graph = orthography_of(vocabulary, grammar, lexicon), grammar.fst
    lm_breadth, words = None if grammar.lm is None else breadth(grammar.lm), writing.words
    merged, names = merged_columns(vocabulary, writing), dict((graph.input_symbols or {}).items())
    if writing.is_literal:
        names = _in_models_case(names, vocabulary)
    spells_unknown_words = lm_breadth is not None and writing.is_literal and not closed
    if spells_unknown_words:
        label = len(names)
        names[label], words = SPELLED, [*words, Written(label, STAND_IN)]
        graph = _with_unknown_word(graph, label)

    progress("Spelling its words")
    graph = replace(word_trees(graph, words, writing.is_spaced), output_symbols=SymbolTable(names))
    if spells_unknown_words:
        graph = with_speller(graph, writing, lm_breadth or 0)
    graph = _with_free_spaces(repeating(graph), writing.is_spaced)
    progress("Reading it in tokens")
    texts = [
        text * (merged is None or merged.item(token) == token) for token, text in enumerate(writing.tokens)
    ]
    graph = read_in_tokens(graph, texts, vocabulary)
    progress("Laying it out")
    laid_out = DecodingGraph.from_fst(graph, Topology.ctc(vocabulary), repeat=False, breadth=lm_breadth)
    return replace(laid_out, merged=merged)


def _in_models_case(names: dict[int, str], vocabulary: Vocabulary) -> dict[int, str]:
    """A cased model's search adds the capitals, so a grammar that has nothing but capitals loses them."""
    if vocabulary.is_cased and any(name[:1].isalpha() and name != name.upper() for name in names.values()):
        return names
    case = upper_case if vocabulary.match_case("a") == "A" else lower_case
    language = vocabulary.case_language("".join(names.values()))
    return {label: case(name, language) for label, name in names.items()}


def _with_unknown_word(grammar: Fst, label: int) -> Fst:
    """One more word in an n-gram model's G. It needs no history and leaves none, so one speller serves."""
    arc = make_arcs(label, label, UNKNOWN, np.array([ROOT]))
    return add_arcs(grammar, np.array([ROOT]), arc, grammar.finals, grammar.start)


def _with_free_spaces(graph: Fst, is_spaced: bool) -> Fst:
    """Allow any number of spaces before a word and at the end, and ask for none before the first word."""
    end, start = graph.num_states, graph.num_states + 1
    waiting = np.append(_sources_of(graph, begins_word(graph.arcs["ilabel"])), end)
    finishing, exits = final_arcs(graph, end)
    exits["ilabel"] = SPACE
    sources, arcs = [waiting, finishing], [make_arcs(SPACE, 0, 0, waiting), exits]
    finals = np.append(graph.finals, np.array([0, -np.inf], np.float32))
    if is_spaced:
        openings, finals[start] = _openings(graph)
        if finals[start] > -np.inf:  # nothing need be said, so spaces alone will do
            openings = concatenated(openings, make_arcs(SPACE, 0, finals[start], np.array([end])))
        sources.append(np.full(len(openings), start))
        arcs.append(openings)
    start = start if is_spaced else graph.start
    return add_arcs(graph, np.concatenate(sources), concatenated(*arcs), finals, start)


def _sources_of(graph: Fst, marked: np.ndarray) -> np.ndarray:
    """The states that some marked arc leaves."""
    is_source = np.zeros(graph.num_states, bool)
    is_source[graph.sources.compress(marked)] = True
    return np.flatnonzero(is_source)


def _openings(graph: Fst) -> tuple[np.ndarray, float]:
    """The arcs and the final score of a start that reads the first word with or without its space."""
    scores, pending = {graph.start: 0.0}, [graph.start]
    found = [graph.arcs[:0]]
    while pending:
        state = pending.pop()
        for label, word, score, target in leaving(graph.arrays, state).tolist():
            if label == 0 and not word and scores[state] + score > scores.get(target, -np.inf):
                scores[target] = scores[state] + score
                pending.append(target)
    for state, reached in scores.items():
        for label, word, score, target in leaving(graph.arrays, state).tolist():
            if label == SPACE:
                arcs = concatenated(leaving(graph.arrays, target), make_arcs(SPACE, 0, 0, np.array([target])))
                arcs["olabel"] += word
                arcs["score"] += reached + score
                found.append(arcs)
    return concatenated(*found), max(score + graph.finals[state] for state, score in scores.items())
