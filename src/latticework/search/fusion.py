"""Scoring tokens with an n-gram model of words or characters.

Tokens spell their way down a trie of the model's words. On the way they are charged the best unigram below,
and the boundary that closes a word trades that estimate for the n-gram's score. A spelling that leaves the
trie goes on as an unknown word, and pays for each of its characters.
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._jit import inline
from latticework.errors import LatticeworkError
from latticework.lm.ngram import NGramLM
from latticework.lm.scorer import ROOT, Arcs, Scorer, build_scorer, step
from latticework.search.trie import BOUNDARY, Strings, Trie, pack
from latticework.text import is_han
from latticework.vocabulary import Vocabulary

NONE = -1
ENDING = np.dtype([("word", "i4"), ("score", "f4")])
P = dict(oov=0.0, char=1.0)


class Fusion(NamedTuple):
    ngrams: Scorer
    trie: Scorer
    endings: np.ndarray
    spellings: Strings
    weight: float
    start: int
    eos: int
    space: int
    joins: bool


@inline
def read_word(fusion: Fusion, context: int, word: int) -> tuple[float, int]:
    score, context = step(fusion.ngrams, context, np.int32(word))
    return fusion.weight * max(score, _FLOOR), context


_FLOOR = -250.0


@inline
def close_word(fusion: Fusion, context: int, node: int) -> tuple[float, int]:
    if node == ROOT:
        return 0.0, context
    ending = fusion.endings[node]
    score, context = read_word(fusion, context, ending.word)
    return score + ending.score, context


@inline
def spell_token(fusion: Fusion, context: int, node: int, token: int) -> tuple[float, int, int]:
    offsets, symbols = fusion.spellings
    total = 0.0
    for i in range(offsets[token], offsets[token + 1]):
        if symbols[i] == BOUNDARY:
            score, context = close_word(fusion, context, node)
            node = np.int32(ROOT)
        else:
            score, node = step(fusion.trie, node, symbols[i])
        total += score
    return total, context, node


@inline
def continues_word(fusion: Fusion, node: int, token: int) -> bool:
    if not fusion.joins or node == ROOT:
        return False
    offsets, symbols = fusion.spellings
    return step(fusion.trie, node, symbols[offsets[token]])[1] != len(fusion.endings) - 1


def no_fusion(vocabulary):
    nothing = np.empty(0)
    empty = build_scorer(Arcs(nothing, nothing, nothing, nothing), np.zeros(1), np.zeros(1))
    return Fusion(
        empty, empty, np.zeros(1, ENDING), pack([""] * len(vocabulary)), 0.0, ROOT, NONE, NONE, False
    )


def compile_fusion(lm, vocabulary, weight):
    alphabet = set("".join(vocabulary.pieces).lower())
    ids = {}
    for i in np.argsort(lm.unigrams, kind="stable").tolist():
        word = lm.words[i].lower()
        if alphabet.issuperset(word):
            ids[word] = i
    spellings = [p.lower() if p or not s else " " for p, s in zip(vocabulary.pieces, vocabulary.starts_word)]
    trie = Trie(list(ids))
    words = np.array(list(ids.values()))
    symbols = np.unique(pack(spellings).symbols)
    used = pack(list(ids)).symbols
    counts = np.bincount(used, minlength=symbols.max() + 1) + 1.0
    total = len(used) + len(ids) + len(symbols)
    letter = P["char"] * np.log(counts / total)
    unknown = math.log(min(0.5, 5 / len(ids) ** 0.55)) + math.log(len(ids) / total) + P["oov"]
    costs = letter[trie.symbols]
    costs[ROOT] = unknown
    outside = len(trie)
    as_unknown = np.append(trie.sum_above(costs), 0)
    ahead = np.full(len(trie), -np.inf)
    ahead[trie.ends] = lm.unigrams[words]
    ahead = np.maximum(np.append(trie.best_below(ahead), 0), as_unknown)
    ahead[ROOT] = 0
    endings = np.empty(len(trie) + 1, ENDING)
    endings["word"] = lm.unk
    endings["score"] = weight * (as_unknown - ahead - max(lm.unigrams[lm.unk], _FLOOR))
    endings["word"][trie.ends] = words
    endings["score"][trie.ends] = -weight * ahead[trie.ends]
    nodes = np.arange(1, len(trie))
    inward = Arcs(trie.parents[1:], trie.symbols[1:], ahead[nodes] - ahead[trie.parents[1:]], nodes)
    strange = np.setdiff1d(symbols, trie.symbols[trie.levels[0]])
    a = Arcs(np.full(len(strange), ROOT), strange, unknown + letter[strange], np.full(len(strange), outside))
    b = Arcs(np.full(len(symbols), outside), symbols, letter[symbols], np.full(len(symbols), outside))
    arcs = Arcs(*map(np.concatenate, zip(inward, a, b, strict=True)))
    backoff = np.full(len(trie) + 1, outside)
    backoff[outside] = ROOT
    scorer = build_scorer(arcs._replace(score=weight * arcs.score), backoff, weight * (as_unknown - ahead))
    return Fusion(lm.scorer, scorer, endings, pack(spellings), weight, lm.start, lm.eos, NONE, False)
