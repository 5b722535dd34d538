"""H, the FST from the states of an HMM system to phones in context, and the whole of H∘C∘L∘G.

The recipe is that of Mohri, Pereira and Riley, "Weighted finite-state transducers in speech recognition"
(2002). Self-loops are left to the decoder.
"""

import heapq
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from latticework import fst
from latticework.errors import LatticeworkError
from latticework.fst import Fst, Semiring, SymbolTable
from latticework.fst.core import Label
from latticework.fst.symbols import EPSILON
from latticework.graph.context import Context, context_fst, from_groups, neighbours
from latticework.graph.decoding import DecodingGraph
from latticework.graph.grammar import SILENT_MOVES
from latticework.graph.lexicon import Spelling, spelling_fst
from latticework.graph.topology import BEGINS_WORD, BETWEEN_WORDS, INSIDE_WORD, NO_COLUMN, Topology
from latticework.io.lexicon import Lexicon
from latticework.lm.fitting import breadth
from latticework.lm.ngram import NGramLM
from latticework.phones.phone_set import ALONE, BEGIN, LOW_RATE_STATES, NOISE, SILENCE, PhoneSet, Transitions
from latticework.phones.pronouncer import Pronouncer, Variant, in_phones
from latticework.phones.tree import ContextTree

_TRANSITION_WEIGHT = 0.1
_NO_LOOP = -1e4  # finite, since the search multiplies it by a weight that may be 0
_LEAST_COVERAGE = 0.5  # of the probability of an n-gram model's words

Pronunciations = Mapping[str, Sequence[Variant]]


class HmmSystem(Protocol):
    """What a graph needs of an HMM model."""

    phones: PhoneSet
    transitions: Transitions
    silence_probability: float
    fingerprint: str

    @property
    def pronouncer(self) -> Pronouncer: ...

    @property
    def scored_tree(self) -> ContextTree: ...

    @property
    def acoustic_scale(self) -> float: ...


def compile_hmm_graph(
    system: HmmSystem,
    grammar: Fst,
    lm: NGramLM | None,
    lexicon: Lexicon | None,
    progress: Callable[[str], object],
) -> DecodingGraph:
    """The graph for a user's G, which is that of `lm` if it is given. `lexicon` replaces the model's own."""
    if lexicon is None:
        pronouncer = system.pronouncer
    else:
        pronouncer = Pronouncer(in_phones(lexicon, system.phones), system.phones, spells=False)
    marks = {*SILENT_MOVES, *(() if lm is None else (lm.words[lm.bos], lm.words[lm.eos], lm.words[lm.unk]))}
    words = [word for label, word in (grammar.input_symbols or {}).items() if label and word not in marks]
    graph = hmm_graph(system, grammar, _pronounce(words, pronouncer, lm), progress)
    return graph if lm is None else replace(graph, breadth=breadth(lm))


def _pronounce(words: list[str], pronouncer: Pronouncer, lm: NGramLM | None) -> Pronunciations:
    """G2P fills the holes in a lexicon that suits the grammar.

    An n-gram model can do without its rare words. Any other grammar means each of its own.
    """
    weights = {word: math.exp(lm.unigrams[lm.ids.get(word, lm.unk)]) if lm else 1.0 for word in words}

    def named(some: list[str], fate: str) -> str:
        examples = ", ".join(map(repr, heapq.nlargest(3, some, weights.__getitem__)))
        return f"{len(some):,} of its {len(words):,} words {fate}, such as {examples}"

    found = {word: pronouncer.pronounce(word, guess=False) for word in words}
    numbers = [word for word in words if not found[word] and any(map(str.isdigit, word))]
    found |= {word: pronouncer.read_aloud(word) for word in numbers}
    unlisted = [word for word in words if not found[word]]
    coverage = 1 - sum(weights[word] for word in unlisted) / (sum(weights.values()) or math.inf)
    if lm and unlisted and (coverage < _LEAST_COVERAGE or len(unlisted) == len(words)):
        raise LatticeworkError(
            f"the language model does not fit the lexicon: its coverage is {coverage:.0%} "
            f"({named(unlisted, 'have no pronunciation')})"
        )
    found |= {word: pronouncer.pronounce(word) for word in unlisted}
    log = logging.getLogger("latticework")
    if missing := [word for word in unlisted if not found[word]]:
        lacking = named(missing, "have no pronunciation")
        if lm is None:
            raise LatticeworkError(f"the grammar does not fit the lexicon: {lacking}")
        log.warning("The graph leaves out a part of the language model: %s", lacking)
    if guessed := [word for word in unlisted if found[word]]:
        log.info("In the graph, %s", named(guessed, "are pronounced by G2P"))
    return found


def phone_lexicon(system: HmmSystem, words: SymbolTable, pronunciations: Pronunciations) -> Fst:
    """L, with optional silence. Its labels are those of `context`."""
    spellings = [
        Spelling(words.label(word), tuple(phone + 1 for phone in variant.phones), variant.score)
        for word, variants in pronunciations.items()
        for variant in variants
    ]
    phones = SymbolTable([EPSILON, *map(str, range(len(system.phones)))])
    return spelling_fst(spellings, phones, words, SILENCE + 1, system.silence_probability)


def hmm_graph(
    system: HmmSystem,
    grammar: Fst,
    pronunciations: Pronunciations,
    progress: Callable[[str], object] = lambda stage: None,
) -> DecodingGraph:
    """H∘C∘L∘G, without the words of G that have no pronunciation. One that is silence is not written."""
    words = grammar.input_symbols or SymbolTable()
    pronunciations = {word: _timeable(ways) for word, ways in pronunciations.items() if word in words.labels}
    silent = [word for word, ways in pronunciations.items() if ways and ways[0].phones == (SILENCE,)]
    grammar = fst.relabel(grammar, dict.fromkeys(silent, 0), "output")
    lexicon = phone_lexicon(system, words, pronunciations)
    labels = len(lexicon.input_symbols or ())

    progress("Compiling L∘G")
    graph = fst.minimize(fst.determinize(fst.compose(lexicon, grammar), Semiring.LOG), push=False)

    progress("Compiling C∘L∘G")
    sequences = (variant.phones for variants in pronunciations.values() for variant in variants)
    context = context_fst(
        system.scored_tree, neighbours(sequences, len(system.phones)), labels - 1 - len(system.phones)
    )
    closing = Fst.from_arcs([(0, 1, labels, 0)], finals=[1])
    graph = fst.concatenate(replace(graph, input_symbols=None, output_symbols=None), closing)
    graph = fst.compose(context.fst, graph)

    # Minimizing this would take a third of the time, and save one state in 400.
    progress("Compiling H∘C∘L∘G")
    states, plain_labels = hmm_fst(system, context)
    graph = fst.compose(states, graph)
    graph = fst.relabel(fst.determinize(graph, Semiring.LOG), plain_labels)
    return DecodingGraph.from_fst(replace(graph, output_symbols=grammar.output_symbols), _topology(system))


def _timeable(variants: Sequence[Variant]) -> Sequence[Variant]:
    """The search times a word from the one phone that begins it, which noise always does and silence never.

    So noise stays only where it is the whole word, and a word is silence only if it is nothing else.
    """
    if all(min(variant.phones) > NOISE for variant in variants):
        return variants
    sounding = [
        Variant(
            tuple(phone for phone in phones if phone != NOISE) if max(phones) > NOISE else (NOISE,), score
        )
        for phones, score in variants
        if max(phones) > SILENCE
    ]
    return sounding or [Variant((SILENCE,), max(variant.score for variant in variants))]


def hmm_fst(system: HmmSystem, context: Context) -> tuple[Fst, dict[Label, Label]]:
    """H without self-loops, and the topology's label for each of H's own.

    The topology has a label for each pdf, and another for where it begins a word. Two phones can have the
    same pdfs, so to be determinized H reads a label of its own for the last state of each phone.
    Only for the last, so that phones that sound alike share their first states. At the low frame rate the
    last state can be skipped, by a label of the phone's own that becomes epsilon.
    """
    count, size, phones = system.scored_tree.num_pdfs, system.scored_tree.num_states, context.phones
    begins_word = np.isin(system.phones.position[phones], (BEGIN, ALONE)) & (phones != SILENCE)
    labels = context.pdfs + 1
    labels[:, 0] += count * begins_word
    lasts, own = np.unique(labels[:, -1] * len(system.phones) + phones, return_inverse=True)
    labels[:, -1] = 2 * count + 1 + own
    first_mark = 2 * count + 1 + len(lasts)
    plain = [*(lasts // len(system.phones)).tolist(), *[0] * (context.marks + len(system.phones))]

    # Each unit is a loop through state 0, and is written on its first arc.
    units, marks = np.arange(len(phones))[:, None], np.arange(context.marks)
    states = np.where(np.arange(size), (size - 1) * units + np.arange(size), 0)
    arcs: list[tuple] = [
        (states, np.roll(states, -1, axis=1), labels, np.where(states, 0, units + 1)),
        (0, 0, first_mark + marks, len(phones) + 1 + marks),
    ]
    if size == LOW_RATE_STATES:
        arcs.append((states[:, -1], 0, first_mark + context.marks + phones, 0))
    return fst.minimize(from_groups(arcs, 0, 0), push=False), dict(enumerate(plain, 2 * count + 1))


def _topology(system: HmmSystem) -> Topology:
    phones, states = system.scored_tree.owners().T
    pdfs, roles = np.arange(len(phones)), np.where(phones == SILENCE, BETWEEN_WORDS, INSIDE_WORD)
    loops, exits = (_TRANSITION_WEIGHT * scores for scores in system.transitions)
    if system.scored_tree.num_states == LOW_RATE_STATES:  # the network has learned the durations
        loops, exits = np.where(states, 0, _NO_LOOP), np.zeros(len(pdfs))
    return Topology(
        model=system.fingerprint,
        columns=np.concatenate([[NO_COLUMN], pdfs, pdfs]),
        roles=np.concatenate([[INSIDE_WORD], roles, np.full_like(roles, BEGINS_WORD)]),
        loops=loops,
        exits=exits,
        acoustic_scale=system.acoustic_scale,
    )
