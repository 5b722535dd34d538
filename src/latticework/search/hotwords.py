"""Hotwords: phrases that earn a bonus, compiled to an Aho-Corasick automaton over characters.

Characters, not tokens, so that every tokenisation of a phrase matches. A match in progress is advanced a part
of its bonus, which keeps it in the beam; the back-off arcs of a failed match take that back.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from latticework._jit import inline
from latticework.errors import FileError, LatticeworkError
from latticework.io.files import StrPath, read_text
from latticework.lm.scorer import ROOT, Arcs, Scorer, build_scorer, step
from latticework.search.trie import BOUNDARY, Strings, Trie, pack
from latticework.text import is_han, plain_words
from latticework.vocabulary import Vocabulary

Hotwords = Iterable[str | tuple[str, float]] | Mapping[str, float]

START = 1
"""The state after a word boundary, with no match in progress."""

_END_OF_TEXT = 0
P = dict(base=2.0, per=0.6, cap=12, lm=1.0, credit=0.7, size=0.0)


class Matcher(NamedTuple):
    """The automaton, and the symbols that each token feeds it. With no hotwords, tokens feed it none."""

    automaton: Scorer
    spellings: Strings


@inline
def match_token(matcher: Matcher, state: int, token: int) -> tuple[float, int]:
    """The change in bonus that a token brings, and the next state."""
    offsets, symbols = matcher.spellings
    bonus = 0.0
    for i in range(offsets[token], offsets[token + 1]):
        score, state = step(matcher.automaton, state, symbols[i])
        bonus += score
    return bonus, state


@inline
def match_end(matcher: Matcher, state: int) -> float:
    """The change in bonus when the text ends: its last word is complete, and open matches fail."""
    completed, state = step(matcher.automaton, state, np.int32(BOUNDARY))
    return completed + step(matcher.automaton, state, np.int32(_END_OF_TEXT))[0]


def compile_hotwords(
    hotwords: Hotwords, vocabulary: Vocabulary, lm_weight: float
) -> tuple[Matcher, tuple[str, ...]]:
    """The matcher, and the phrases that the vocabulary cannot spell."""
    alphabet = set(" ".join(map(_plain, vocabulary.pieces))) | {" "}
    weights, unspellable = {}, []
    for phrase, weight in _weighted(hotwords):
        if spelling := _spell(phrase, alphabet):
            weights[f" {spelling} "] = weight
        elif phrase.strip():
            unspellable.append(phrase)
    bonuses = [weight * _bonus(phrase, lm_weight, len(weights)) for phrase, weight in weights.items()]
    spellings = _token_spellings(vocabulary) if weights else [""] * len(vocabulary)
    return Matcher(_automaton(list(weights), np.array(bonuses)), pack(spellings)), tuple(unspellable)


def _weighted(hotwords):
    for entry in hotwords.items() if isinstance(hotwords, Mapping) else hotwords:
        yield (entry, 1.0) if isinstance(entry, str) else entry


def _plain(text: str) -> str:
    return " ".join(plain_words(text)).casefold()


def _spell(phrase: str, alphabet: set[str]) -> str:
    spelling = _plain(phrase)
    return spelling if alphabet.issuperset(spelling) else ""


def _token_spellings(vocabulary: Vocabulary) -> list[str]:
    return [
        " " * bool(starts) + " ".join(piece.casefold()).replace(" ", " " if ends else "") + " " * bool(ends)
        for piece, starts, ends in zip(
            vocabulary.pieces, vocabulary.starts_word, vocabulary.ends_word, strict=True
        )
    ]


def _bonus(phrase: str, lm_weight: float, count: int) -> float:
    n = len(phrase) - 2
    return P["base"] + P["per"] * min(n, P["cap"]) + P["lm"] * lm_weight * n


def _automaton(phrases: list[str], bonuses: np.ndarray) -> Scorer:
    """Each phrase begins and ends with a boundary, so it matches whole words only."""
    trie = Trie([*phrases, " "])
    ends = trie.ends[:-1]
    depths = trie.sum_above(trie.symbols != BOUNDARY)
    rewards, rates = np.zeros((2, len(trie)))
    rewards[ends] = bonuses
    np.maximum.at(rates, trie.parents[ends], bonuses / depths[ends])
    advances = P["credit"] * trie.best_below(rates) * depths

    # A state also stands for each of its suffixes: it pays their rewards, and keeps their advances.
    fallbacks = _longest_suffixes(trie)
    for level in trie.levels:
        rewards[level] += rewards[fallbacks[level]]
        advances[level] = np.maximum(advances[level], advances[fallbacks[level]])

    nodes = np.arange(len(trie))
    scores = rewards + advances - advances[trie.parents]
    inward = Arcs(trie.parents[1:], trie.symbols[1:], scores[1:], nodes[1:])
    # Two boundaries in a row are one.
    closed = nodes[trie.symbols == BOUNDARY]
    loops = Arcs(closed, trie.symbols[closed], np.zeros(len(closed)), closed)
    arcs = Arcs(*map(np.concatenate, zip(inward, loops, strict=True)))
    return build_scorer(arcs, fallbacks, advances[fallbacks] - advances)


def _longest_suffixes(trie: Trie) -> np.ndarray:
    """For each node, the node of its longest proper suffix in the trie."""
    suffixes = np.full(len(trie), ROOT)
    for level in trie.levels[1:]:
        nodes, tried = np.arange(level.start, level.stop), suffixes[trie.parents[level]]
        while len(nodes):
            suffixes[nodes] = trie.children(tried, trie.symbols[nodes])
            again = (suffixes[nodes] == ROOT) & (tried != ROOT)
            nodes, tried = nodes[again], suffixes[tried[again]]
    return suffixes
