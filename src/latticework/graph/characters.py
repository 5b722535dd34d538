"""FSTs that read characters, and how they come to read a CTC model's tokens."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import Buffer, Growing, append, new_buffer, pop
from latticework._kernels.jit import inline, kernel
from latticework.fst import Fst
from latticework.fst.arrays import (
    Arrays,
    Builder,
    add_arc,
    begin_state,
    built,
    count_below,
    end_state,
    group,
    leaving,
    new_builder,
)
from latticework.graph.topology import BEGINS_WORD, BETWEEN_WORDS, INSIDE_WORD, ctc_labels
from latticework.lm.scorer import ROOT
from latticework.lm.trie import Trie, code_points
from latticework.vocabulary import Vocabulary

SPACE = 2 * ord(" ")
"""A character's label is twice its code point, plus 1 if it begins a word."""

# A path through the graph that spells the beginning of a token.
_WALK = np.dtype([("state", "i4"), ("node", "i4"), ("role", "i4"), ("word", "i4"), ("score", "f4")])


class _Tokens(NamedTuple):
    """A trie of what the tokens write. Several may write the same, as in another case."""

    trie: Arrays  # it reads code points
    offsets: np.ndarray  # the tokens that end at node n are those from offsets[n] up to offsets[n + 1]
    labels: np.ndarray  # [roles, tokens], in that order


class _Reading(NamedTuple):
    walks: Buffer
    result: Builder


def character_labels(words: Sequence[str], is_spaced: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where each word begins in the second array, which holds their labels, with a 0 after each word."""
    texts = [" " * bool(is_spaced and word) + word + "\0" for word in words]
    starts, labels = np.cumsum([0, *map(len, texts[:-1])], dtype=np.int32), 2 * code_points("".join(texts))
    labels[starts[[bool(word) for word in words]] + int(is_spaced)] += 1
    return starts, labels


@inline
def begins_word(labels: np.ndarray) -> np.ndarray:
    return labels & 1 == 1


def read_in_tokens(graph: Fst, texts: Sequence[str], vocabulary: Vocabulary) -> Fst:
    """Give each state an arc for each path from it that one token writes. Labels become `ctc_labels`."""
    trie = Trie.of(texts)
    sources, symbols, _, targets = trie.arcs(np.zeros(len(trie)))
    steps = Fst.from_arrays(sources, targets, symbols, 0, 0, np.zeros(len(trie)))
    offsets, ids = group(trie.ends, len(trie))
    tokens = _Tokens(steps.arrays, offsets, ctc_labels(vocabulary, ids, np.arange(3)[:, None]))
    work = _Reading(new_buffer(_WALK, 1024), new_builder(graph.num_states, 4 * graph.num_arcs))
    offsets, arcs, _ = built(Growing(work).run(_read_tokens, graph.arrays, tokens).result)
    return replace(graph, offsets=offsets, arcs=arcs)


@kernel(_nrt=False)
def _read_tokens(work: _Reading, graph: Arrays, tokens: _Tokens) -> None:
    """Walk the graph and the trie together, a character at a time."""
    while begin_state(work.result) < len(graph.finals):
        state = work.result.states.size[0]
        for arc in leaving(graph, state):
            if arc.ilabel == 0:
                add_arc(work.result, 0, arc.olabel, arc.score, arc.target)
        work.walks.size[0] = 0
        _add_walk(work.walks, state, ROOT, BETWEEN_WORDS, 0, 0.0)
        while work.walks.size[0]:
            walk = pop(work.walks)
            _step(work, leaving(graph, walk.state), tokens, walk.node, walk.role, walk.word, walk.score)
        end_state(work.result, graph.finals[state])


@inline
def _step(
    work: _Reading, arcs: np.ndarray, tokens: _Tokens, node: int, role: int, word: int, score: float
) -> None:
    children = leaving(tokens.trie, node)
    for arc in arcs:
        place = count_below(children, arc.ilabel >> 1, False)
        if arc.ilabel == 0 or place == len(children) or children[place].ilabel != arc.ilabel >> 1:
            continue
        # A token has one time, so it cannot be part of two words.
        if (begins_word(arc.ilabel) and role != BETWEEN_WORDS) or (word and arc.olabel):
            continue
        child, next_role = children[place].target, _role_after(role, arc.ilabel)
        for token in range(tokens.offsets[child], tokens.offsets[child + 1]):
            add_arc(
                work.result, tokens.labels[next_role, token], word + arc.olabel, score + arc.score, arc.target
            )
        if len(leaving(tokens.trie, child)):
            _add_walk(work.walks, arc.target, child, next_role, word + arc.olabel, score + arc.score)


@inline
def _role_after(role: int, label: int) -> int:
    if begins_word(label):
        return BEGINS_WORD
    return INSIDE_WORD if role == BETWEEN_WORDS and label != SPACE else role


@inline
def _add_walk(walks: Buffer, state: int, node: int, role: int, word: int, score: float) -> None:
    walk = append(walks)
    walk.state, walk.node, walk.role, walk.word, walk.score = state, node, role, word, score
