"""Decoding graphs for CTC models.

L∘G is built and minimized over characters, and only then read in tokens: one arc for each token that writes
some path. So every tokenisation of a word is there, and none has to be listed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latticework import fst
from latticework.errors import LatticeworkError
from latticework.fst import Fst, SymbolTable
from latticework.fst.arrays import make_arcs
from latticework.fst.structure import add_arcs, final_arcs
from latticework.graph.characters import SPACE, begins_word, character_labels, read_in_tokens
from latticework.graph.decoding import SPELLED, DecodingGraph, repeating
from latticework.graph.lexicon import Spelling, erase_disambiguation, spelling_fst
from latticework.graph.orthography import Orthography, Written, orthography_of
from latticework.graph.sources import Grammar
from latticework.graph.topology import Topology
from latticework.graph.unknown import STAND_IN, with_speller
from latticework.io.lexicon import Lexicon
from latticework.lm.fitting import breadth
from latticework.lm.scorer import ROOT
from latticework.lm.spelling import UNKNOWN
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
    coverage, words = None if grammar.lm is None else breadth(grammar.lm), writing.words
    names = SymbolTable(
        {
            label: vocabulary.match_case(name) if writing.is_literal else name
            for label, name in (graph.input_symbols or {}).items()
        }
    )
    spells = coverage is not None and writing.is_literal and not closed
    if spells:
        names = SymbolTable({**names, len(names): SPELLED})
        graph, words = _with_unknown_word(graph, len(names) - 1), [*words, Written(len(names) - 1, STAND_IN)]

    progress("Composing words with the grammar")
    graph = fst.compose(_lexicon_fst(words, writing, graph), graph)
    if not graph.arcs["olabel"].any():
        raise LatticeworkError(
            "nothing is left of the grammar: each of its sentences has a word that is left out"
        )
    progress("Determinizing")
    graph = fst.determinize(graph)
    progress("Minimizing")
    graph = erase_disambiguation(fst.minimize(graph, push=False))
    progress("Reading it in tokens")
    graph = replace(graph, input_symbols=None, output_symbols=names)
    if spells and coverage is not None:
        graph = with_speller(graph, writing, coverage)
    graph = _with_free_spaces(repeating(graph), writing.is_spaced)
    graph = read_in_tokens(graph, writing.tokens, vocabulary)
    progress("Laying it out")
    return DecodingGraph.from_fst(graph, Topology.ctc(vocabulary), repeat=False, breadth=coverage)


def _with_unknown_word(grammar: Fst, label: int) -> Fst:
    """One more word in an n-gram model's G. It needs no history and leaves none, so one speller serves."""
    names = SymbolTable({**(grammar.input_symbols or {}), label: f"{SPELLED} "})  # no word holds a space
    arc = make_arcs(label, label, UNKNOWN, np.array([ROOT]))
    grammar = add_arcs(grammar, np.array([ROOT], np.int32), arc, grammar.finals, grammar.start)
    return replace(grammar, input_symbols=names, output_symbols=names)


def _lexicon_fst(words: list[Written], writing: Orthography, grammar: Fst) -> Fst:
    """L over characters. The space comes before its word, as the mark of a word piece does."""
    opening = (SPACE,) * int(writing.is_spaced)
    spellings = [Spelling(label, (*opening, *character_labels(text)), score) for label, text, score in words]
    units = SymbolTable(
        {label: str(label) for label in {0, *(unit for each in spellings for unit in each.units)}}
    )
    return spelling_fst(spellings, units, grammar.input_symbols or SymbolTable())


def _with_free_spaces(graph: Fst, is_spaced: bool) -> Fst:
    """Allow any number of spaces before a word and at the end, and ask for none before the first word."""
    end, start = graph.num_states, graph.num_states + 1
    waiting = np.append(np.unique(graph.sources[begins_word(graph.arcs["ilabel"])]), end)
    finishing, exits = final_arcs(graph, end)
    exits["ilabel"] = SPACE
    sources, arcs = [waiting, finishing], [make_arcs(SPACE, 0, 0, waiting), exits]
    finals = np.append(graph.finals, np.array([0, -np.inf], np.float32))
    if is_spaced:
        openings, finals[start] = _openings(graph)
        arcs += [
            openings,
            make_arcs(SPACE, 0, finals[start], np.array([end]))[: int(finals[start] > -np.inf)],
        ]
        sources += [np.full(len(part), start) for part in arcs[2:]]
    start = start if is_spaced else graph.start
    return add_arcs(graph, np.concatenate(sources, dtype=np.int32), np.concatenate(arcs), finals, start)


def _openings(graph: Fst) -> tuple[np.ndarray, float]:
    """The arcs and the final score of a start that reads the first word with or without its space."""
    scores, pending = {graph.start: 0.0}, [graph.start]
    found = [graph.arcs[:0]]
    while pending:
        state = pending.pop()
        for label, word, score, target in _leaving(graph, state).tolist():
            if label == 0 and not word and scores[state] + score > scores.get(target, -np.inf):
                scores[target] = scores[state] + score
                pending.append(target)
    for state, reached in scores.items():
        for label, word, score, target in _leaving(graph, state).tolist():
            if label == SPACE:
                arcs = np.append(_leaving(graph, target), make_arcs(SPACE, 0, 0, np.array([target])))
                arcs["olabel"] += word
                arcs["score"] += reached + score
                found.append(arcs)
    return np.concatenate(found), max(score + graph.finals[state] for state, score in scores.items())


def _leaving(graph: Fst, state: int) -> np.ndarray:
    return graph.arcs[graph.offsets[state] : graph.offsets[state + 1]]
