"""Hotwords as an automaton over characters (Aho and Corasick 1975), so that every tokenisation matches.

A match in progress is advanced a part of its bonus, which keeps it in the beam. The back-off arcs of a match
that fails take the advance back (Zhao et al. 2019, "Shallow-fusion end-to-end contextual biasing").
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework.lm.fitting import PlainTokens
from latticework.lm.scorer import Arcs, Scorer, build_scorer, join_arcs, step
from latticework.lm.trie import BOUNDARY, Strings, Trie, pack
from latticework.text import is_unspaced, plain_words

START = 1
"""The state after a word boundary, with no match in progress."""

_END_OF_TEXT = 0  # a symbol that no state reads

# A short word is easily heard where it was not said, so a word earns by its letters after the first.
_BONUS_PER_LETTER = 2.0
_MOST_LETTERS = 9
_LETTERS_PER_CHINESE_CHARACTER = 2
# A language model holds each letter of a rare word against it, by about this much. The bonus makes that up.
_LM_COST_PER_LETTER = 2.0
_ADVANCED_SHARE = 0.7
# An advance as large as the beam's width would push out every prefix that is not in the match.
_MOST_ADVANCED = 0.9


class Matcher(NamedTuple):
    automaton: Scorer
    spellings: Strings  # what each token feeds it; nothing at all if there are no hotwords


@inline
def match_token(matcher: Matcher, place: np.record, token: int) -> float:
    """Move `place.match` on by a token, and return the change in bonus."""
    offsets, symbols = matcher.spellings
    bonus = 0.0
    for i in range(offsets[token], offsets[token + 1]):
        score, place.match = step(matcher.automaton, place.match, symbols[i])
        bonus += score
    return bonus


@inline
def match_end(matcher: Matcher, place: np.record) -> float:
    """The change in bonus when the text ends: its last word is complete, and open matches fail."""
    bonus = 0.0
    for symbol in (np.int32(BOUNDARY), np.int32(_END_OF_TEXT)):
        score, place.match = step(matcher.automaton, place.match, symbol)
        bonus += score
    return bonus


def spell_phrases(
    phrases: list[tuple[str, float]], tokens: PlainTokens
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Each phrase's weight by its plain spelling, and the phrases that the tokens cannot spell."""
    weights, unspellable = {}, []
    for phrase, weight in phrases:
        words = [
            tokens.spell(word) or tokens.spell("".join(tokens.spell(c) or _unmarked(c) for c in word))
            for word in tokens.fold(" ".join(plain_words(phrase))).split()
        ]
        if words and all(words):
            weights[" ".join(words)] = weight
        elif phrase.strip():
            unspellable.append(phrase)
    return weights, tuple(unspellable)


def _unmarked(symbol: str) -> str:
    """What a model with no accents or apostrophes writes for a character."""
    parts = unicodedata.normalize("NFD", symbol)
    return "".join(part for part in parts if part != "'" and not unicodedata.combining(part))


def compile_matcher(
    weights: dict[str, float], tokens: PlainTokens, lm_weight: float, width: float
) -> Matcher:
    """Build the automaton of `spell_phrases`' result, for a beam that is `width` nats wide."""
    per_letter = _BONUS_PER_LETTER + _LM_COST_PER_LETTER * lm_weight
    bonuses = {phrase: weight * per_letter * _letters(phrase) for phrase, weight in weights.items()}
    # Or a name's bonus would strip its possessive. A model without punctuation would take plurals for those.
    if tokens.vocabulary.is_punctuated:
        bonuses = {f"{phrase}'s": bonus for phrase, bonus in bonuses.items() if phrase[-1] != "s"} | bonuses
    phrases, spellings = [f" {phrase} " for phrase in bonuses], _token_spellings(tokens)
    # A word may begin after an apostrophe, as in "l'Essex". None ends before one: "don" is not in "don't".
    phrases, spellings = ([text.replace("'", "' ") for text in texts] for texts in (phrases, spellings))
    automaton = _build_automaton(phrases, np.array([*bonuses.values()]), _MOST_ADVANCED * width)
    return Matcher(automaton, pack(spellings if weights else [""] * len(spellings)))


def _letters(phrase: str) -> int:
    return sum(
        _LETTERS_PER_CHINESE_CHARACTER if is_unspaced(word) else min(max(len(word) - 1, 1), _MOST_LETTERS)
        for word in phrase.split()
    )


def _token_spellings(tokens: PlainTokens) -> list[str]:
    roles = zip(tokens.pieces, tokens.starts_word, tokens.vocabulary.ends_word, strict=True)
    return [
        f" {' '.join(plain_words(piece))} " if is_chinese else f" {piece}" if starts else piece
        for piece, starts, is_chinese in roles
    ]


def _build_automaton(phrases: list[str], bonuses: np.ndarray, most_advanced: float) -> Scorer:
    """Each phrase begins and ends with a boundary, so that it matches whole words only."""
    trie = Trie.of([*phrases, " "])
    ends = trie.ends[:-1]
    letters = trie.sum_above(trie.symbols != BOUNDARY) - 1  # the root is no letter
    rewards, rates = np.zeros((2, len(trie)))
    rewards[ends] = bonuses
    rates[trie.parents[ends]] = bonuses.clip(0) / letters[ends]
    advances = np.minimum(_ADVANCED_SHARE * trie.best_below(rates) * letters, most_advanced)

    # A state also stands for each of its suffixes: it pays their rewards, and keeps their advances.
    suffixes = trie.longest_suffixes()
    for level in trie.levels:
        rewards[level] += rewards[suffixes[level]]
        advances[level] = np.maximum(advances[level], advances[suffixes[level]])

    # Two boundaries in a row are one.
    closed = np.flatnonzero(trie.symbols == BOUNDARY)
    loops = Arcs(closed, trie.symbols[closed], np.zeros(len(closed)), closed)
    arcs = join_arcs(trie.arcs(rewards + advances - advances[trie.parents]), loops)
    return build_scorer(arcs, suffixes, advances[suffixes] - advances)
