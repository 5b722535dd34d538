"""FSTs that read characters, and how they come to read a CTC model's tokens."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework._threads import parallel_map
from latticework.fst import Fst
from latticework.fst.arrays import group, make_arcs
from latticework.fst.containers import check_size
from latticework.graph.topology import BEGINS_WORD, BETWEEN_WORDS, INSIDE_WORD, ctc_labels
from latticework.lm.scorer import ROOT
from latticework.lm.trie import Trie
from latticework.vocabulary import Vocabulary

SPACE = 2 * ord(" ")
"""A character's label is twice its code point, plus 1 if it begins a word."""

_BLOCK = 1 << 14  # states


class _Tokens(NamedTuple):
    """A trie of what the tokens write. Several may write the same, as in another case."""

    trie: Trie
    has_children: np.ndarray
    offsets: np.ndarray  # the tokens that end at node n are ids[offsets[n] : offsets[n + 1]]
    ids: np.ndarray


def character_labels(word: str) -> list[int]:
    return [2 * ord(character) + (index == 0) for index, character in enumerate(word)]


def begins_word(labels: np.ndarray) -> np.ndarray:
    return labels & 1 == 1


def read_in_tokens(graph: Fst, texts: Sequence[str], vocabulary: Vocabulary) -> Fst:
    """Give each state an arc for each path from it that one token writes. Labels become `ctc_labels`."""
    trie = Trie.of(texts)
    has_children = np.bincount(trie.parents[1:], minlength=len(trie)) > 0
    tokens = _Tokens(trie, has_children, *group(trie.ends, len(trie)))
    size = 0

    def read_block(first: int) -> tuple[np.ndarray, np.ndarray]:
        nonlocal size
        check_size(size, "arcs")
        counts, arcs = _token_arcs(
            graph, np.arange(first, min(first + _BLOCK, graph.num_states)), tokens, vocabulary
        )
        size += len(arcs)
        return counts, arcs

    counts, arcs = zip(*parallel_map(read_block, range(0, graph.num_states, _BLOCK)), strict=True)
    return replace(graph, offsets=np.concatenate([[0], *counts]).cumsum(), arcs=np.concatenate(arcs))


def _token_arcs(
    graph: Fst, states: np.ndarray, tokens: _Tokens, vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """Walk the graph and the trie together, a character at a time. Returns each state's count, and arcs."""
    sources, indices = _ranges(graph.offsets, states)
    paths = graph.arcs.take(indices)  # each as one arc, with the label of its last character
    is_epsilon = paths["ilabel"] == 0
    found_sources, found = [sources[is_epsilon]], [paths[is_epsilon]]
    nodes, roles = np.full(len(paths), ROOT), np.full(len(paths), BETWEEN_WORDS)
    fits = ~is_epsilon
    while len(paths):
        labels = paths["ilabel"]
        nodes = tokens.trie.children(nodes, labels >> 1)
        # A token has one time, so it cannot be part of two words.
        fits &= (nodes != ROOT) & ~(begins_word(labels) & (roles != BETWEEN_WORDS))
        roles[(roles == BETWEEN_WORDS) & (labels != SPACE)] = INSIDE_WORD
        roles[begins_word(labels)] = BEGINS_WORD
        kept = np.flatnonzero(fits)

        whole, places = _ranges(tokens.offsets, nodes[kept])
        whole = kept[whole]
        found_sources.append(sources[whole])
        found.append(paths.take(whole))
        found[-1]["ilabel"] = ctc_labels(vocabulary, tokens.ids[places], roles[whole])

        kept = kept[tokens.has_children[nodes[kept]]]
        growing, indices = _ranges(graph.offsets, paths["target"][kept])
        kept = kept[growing]
        before, step = paths.take(kept), graph.arcs.take(indices)
        sources, nodes, roles = sources[kept], nodes[kept], roles[kept]
        fits = (step["ilabel"] != 0) & ((before["olabel"] == 0) | (step["olabel"] == 0))
        words, scores = before["olabel"] + step["olabel"], before["score"] + step["score"]
        paths = make_arcs(step["ilabel"], words, scores, step["target"])
    offsets, order = group(np.concatenate(found_sources), len(states))
    return np.diff(offsets), np.concatenate(found).take(order)


def _ranges(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index from `offsets[row]` up to `offsets[row + 1]`, second, and first its place in `rows`."""
    firsts = offsets[rows]
    counts = offsets[rows + 1] - firsts
    owners = np.arange(len(rows)).repeat(counts)
    return owners, np.arange(len(owners)) + (firsts - (counts.cumsum() - counts))[owners]
