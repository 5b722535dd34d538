"""Scoring tokens with an n-gram model of words, of characters or of word pieces.

Tokens spell their way down a trie of the model's words. On the way they are charged the best unigram below
(the look-ahead of Steinbiss et al. 1994), and the boundary that closes a word trades that estimate for the
n-gram's score. A spelling that leaves the trie goes on as an OOV word, which pays for each of its characters.

All of this is over characters, so it holds for any tokenisation. It is too quick to build to need a cache.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework._kernels.simd import prefetch
from latticework.lm.fitting import (
    SPACE_WORDS,
    PlainTokens,
    breadth,
    from_bytes,
    is_of_pieces,
    piece_ids,
    plain_tokens,
    spellable_words,
    with_bytes,
)
from latticework.lm.ngram import NGramLM
from latticework.lm.scorer import ROOT, Arcs, Scorer, build_scorer, join_arcs, step
from latticework.lm.spelling import UNKNOWN, SpellingModel, spelling_strictness
from latticework.lm.trie import BOUNDARY, Strings, Trie, code_points, pack
from latticework.text import is_unspaced, plain_words
from latticework.vocabulary import Vocabulary

_NONE = -1
_FIRST_BYTES = 0xC0  # in UTF-8, those from here on begin a character
_ENDING = np.dtype([("word", "i4"), ("score", "f4")])


class Fusion(NamedTuple):
    """A language model, prepared for one vocabulary. A place in it is an n-gram `context` and a `node`."""

    ngrams: Scorer
    speller: Scorer  # over characters: the trie of known words, then the states of the spelling model
    endings: np.ndarray  # for each node: the word that a boundary closes there, and the score still owed
    spellings: Strings  # what each token feeds the speller
    weight: float
    start: int
    eos: int
    space: int  # the word that follows each word's letters, if it is a model of letters that has one
    known_nodes: int  # if Chinese characters join into longer words, the size of the trie; else 0


@inline
def _read_word(fusion: Fusion, place: np.record, word: int) -> float:
    score, place.context = step(fusion.ngrams, place.context, np.int32(word))
    return fusion.weight * score


@inline
def close_word(fusion: Fusion, place: np.record) -> float:
    """End the model's word, if one is open. This and the next three move `place`, and return the score."""
    if place.node == ROOT:
        return 0.0
    ending = fusion.endings[place.node]
    place.node = ROOT
    return ending.score + _read_word(fusion, place, ending.word)


@inline
def read_space(fusion: Fusion, place: np.record) -> float:
    """End a word of the text, in a model of letters."""
    return 0.0 if fusion.space == _NONE else _read_word(fusion, place, fusion.space)


@inline
def close_sentence(fusion: Fusion, place: np.record) -> float:
    score = 0.0 if fusion.eos == _NONE else _read_word(fusion, place, fusion.eos)
    place.context = fusion.start
    return score


@inline
def spell_token(fusion: Fusion, place: np.record, token: int) -> float:
    offsets, symbols = fusion.spellings
    total = 0.0
    for i in range(offsets[token], offsets[token + 1]):
        if symbols[i] == BOUNDARY:
            total += close_word(fusion, place)
        else:
            score, place.node = step(fusion.speller, place.node, symbols[i])
            total += score
    # The next token is at least a frame away, which is time enough to load these.
    prefetch(fusion.endings, np.int64(place.node))
    prefetch(fusion.ngrams.states, np.int64(place.context))
    return total


@inline
def may_join(fusion: Fusion, node: int, token: int) -> bool:
    """Whether the token, which begins a word of the text, may also go on with a known word of the model."""
    if not ROOT < node < fusion.known_nodes:
        return False
    offsets, symbols = fusion.spellings
    first = symbols[offsets[token]]
    return first != BOUNDARY and step(fusion.speller, node, first)[1] < fusion.known_nodes


def no_fusion(vocabulary: Vocabulary) -> Fusion:
    """Tables that score nothing."""
    empty = build_scorer(Arcs(*np.empty((4, 0))), np.zeros(1), np.zeros(1))
    spellings = pack([""] * len(vocabulary))
    return Fusion(empty, empty, np.zeros(1, _ENDING), spellings, 0.0, ROOT, _NONE, _NONE, 0)


def compile_fusion(lm: NGramLM, vocabulary: Vocabulary, weight: float) -> Fusion:
    """Prepare the model for this vocabulary's tokens, whatever the case of either."""
    if is_of_pieces(lm):
        return _piece_fusion(lm, vocabulary, weight)
    tokens = plain_tokens(vocabulary, lm.words)
    ids = spellable_words(lm, tokens)
    words = from_bytes("\n".join(ids)).split("\n")
    chinese = list(filter(is_unspaced, words))
    joins = any(len(word) > 1 for word in chinese)
    space = next((lm.ids[word] for word in SPACE_WORDS if word in lm.ids), _NONE)
    of_letters = all(len(word) == 1 for word in words) and (space != _NONE or not chinese)
    space = space if of_letters else _NONE
    spellings = pack(_token_spellings(tokens, ids, of_letters, joins))

    trie = Trie.of(list(ids))
    alphabet = np.union1d(spellings.symbols, code_points(" "))
    guesser = SpellingModel(list(ids), alphabet)
    speller, endings = _build_speller(lm, trie, np.array(list(ids.values())), guesser, alphabet, weight)
    return Fusion(lm.scorer, speller, endings, spellings, weight, lm.start, lm.eos, space, len(trie) * joins)


def _piece_fusion(lm: NGramLM, vocabulary: Vocabulary, weight: float) -> Fusion:
    """Each token is a word of the model. Its spelling is a symbol of its own, which leads to its own node."""
    ids, nodes = piece_ids(lm, vocabulary), np.arange(1, len(vocabulary) + 1)
    arcs = Arcs(np.full(len(nodes), ROOT), BOUNDARY + nodes, np.zeros(len(nodes)), nodes)
    speller = build_scorer(arcs, np.full(len(nodes) + 1, ROOT), np.zeros(len(nodes) + 1))
    endings = np.zeros(len(nodes) + 1, _ENDING)
    endings["word"][nodes] = ids
    # A token that the model lacks scores as its rarest does, whatever the file gives to <unk>.
    rarest = lm.unigrams[ids[ids != lm.unk]].min()
    endings["score"][nodes[ids == lm.unk]] = weight * (rarest - lm.unigrams[lm.unk])
    is_read = vocabulary.starts_word | [bool(piece) for piece in with_bytes(vocabulary.pieces, vocabulary)]
    spellings = pack(
        [
            f"{chr(BOUNDARY + node)} " * read
            for node, read in zip(nodes.tolist(), is_read.tolist(), strict=True)
        ]
    )
    return Fusion(lm.scorer, speller, endings, spellings, weight, lm.start, lm.eos, _NONE, 0)


def _token_spellings(tokens: PlainTokens, ids: dict[str, int], of_letters: bool, joins: bool) -> list[str]:
    """What each token feeds the speller. A space closes a word where the token leaves no doubt of it."""
    vocabulary, spellings = tokens.vocabulary, []
    for token, piece in enumerate(tokens.pieces):
        if token in vocabulary.bytes:
            piece = " " * (of_letters and vocabulary.bytes[token] >= _FIRST_BYTES) + piece
        elif of_letters:
            piece = " " * bool(vocabulary.bytes and piece) + " ".join(piece) + " "
        elif vocabulary.ends_word[token]:
            piece = (piece if piece in ids else " ".join(plain_words(piece))) + ("" if joins else " ")
        elif vocabulary.starts_word[token] and (joins or not piece):
            piece = " " + piece
        spellings.append(piece)
    return spellings


def _build_speller(
    lm: NGramLM, trie: Trie, ids: np.ndarray, guesser: SpellingModel, alphabet: np.ndarray, weight: float
) -> tuple[Scorer, np.ndarray]:
    """The trie, backing off into the spelling model, and each of their nodes' endings.

    The scores on the way to a trie node add up to `charged`: the best that a word which begins so can get.
    """
    strictness = spelling_strictness(breadth(lm))
    guesses, letter_scores = np.full(len(trie), guesser.start), np.zeros(len(trie))
    for level in trie.levels:
        letter_scores[level], guesses[level] = guesser.read(guesses[trie.parents[level]], trie.symbols[level])
    as_unknown = UNKNOWN + strictness * trie.sum_above(letter_scores)
    as_known = np.full(len(trie), -np.inf)
    as_known[trie.ends] = lm.unigrams[ids]
    charged = np.maximum(trie.best_below(as_known), as_unknown)
    charged[ROOT] = 0

    # The root of a Scorer does not back off, so it needs arcs for the symbols that begin no word.
    shift = len(trie)
    strangers = np.setdiff1d(alphabet, trie.symbols[trie.levels[0]])
    scores, targets = guesser.read(np.full(len(strangers), guesser.start), strangers)
    source, symbol, score, target = guesser.arcs
    arcs = join_arcs(
        trie.arcs(charged - charged[trie.parents]),
        Arcs(np.full(len(strangers), ROOT), strangers, UNKNOWN + strictness * scores, shift + targets),
        Arcs(shift + source, symbol, strictness * score, shift + target),
    )
    backoff = shift + np.append(guesses, guesser.backoff)
    backoff[[ROOT, shift + ROOT]] = ROOT
    backoff_score = np.append(as_unknown - charged, strictness * guesser.backoff_score)
    speller = build_scorer(arcs._replace(score=weight * arcs.score), backoff, weight * backoff_score)

    # The n-gram score of <unk> then adds only what the context makes of it.
    states = np.arange(len(guesser.backoff))
    stops = strictness * guesser.read(states, np.full(len(states), BOUNDARY))[0] - lm.unigrams[lm.unk]
    endings = np.empty(len(backoff), _ENDING)
    endings["word"] = lm.unk
    endings["score"] = weight * np.append(as_unknown - charged + stops[guesses], stops)
    endings["word"][trie.ends], endings["score"][trie.ends] = ids, -weight * charged[trie.ends]
    return speller, endings
