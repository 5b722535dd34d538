"""How likely a spelling is for a word that a language model lacks, judging by the words that it has."""

from collections.abc import Sequence

import numpy as np

from latticework.lm.scorer import ROOT
from latticework.lm.trie import BOUNDARY, Trie, code_points
from latticework.text import is_unspaced

UNKNOWN = -5.0
"""The log-probability that a word is unknown. It replaces a model's own, which toolkits set at will."""

_ORDER = 5
_SAMPLE = 30_000  # words; more would only slow the start
# Witten and Bell (1991) count one unseen event for each kind seen. A word list is sparser than that.
_UNSEEN_PER_KIND = 3
# Letters that no word has, such as English ones in Chinese, are no rarity but another script.
_FOREIGN_LETTER = 1 / 20


def spelling_strictness(breadth: float) -> float:
    """The share of its spelling's score that an unknown word pays. A narrow model lacks even common words."""
    return 0.3 + 0.7 * breadth


class SpellingModel:
    """An interpolated n-gram model of characters, in which each word counts once.

    Attributes:
        arcs, backoff, backoff_score: the automaton, as `build_scorer` takes it. Its root reads every symbol.
        start: the state at the start of a word. `BOUNDARY` ends the word.
    """

    def __init__(self, words: Sequence[str], alphabet: np.ndarray) -> None:
        """`words` has the commonest last. `alphabet` holds every symbol that must be possible."""
        words = words[-_SAMPLE:]
        unused = np.setdiff1d(alphabet, code_points(" ".join([*words, ""])))
        digits = [chr(symbol) for symbol in unused if chr(symbol).isdigit()]
        words = [*words, *digits]
        self._grams = grams = _count_grams(words, alphabet)
        histories = grams.parents[1:]
        unseen = np.bincount(histories, minlength=len(grams)) * _UNSEEN_PER_KIND
        totals = np.bincount(histories, grams.counts[1:], len(grams)) + unseen
        spare = np.divide(unseen, totals, out=np.ones(len(grams)), where=totals > 0)

        self.backoff = grams.longest_suffixes()
        probabilities = np.full(len(grams), 1 / len(alphabet))
        for level in grams.levels:
            history, shorter = grams.parents[level], probabilities[self.backoff[level]]
            probabilities[level] = grams.counts[level] / totals[history] + spare[history] * shorter
        foreign = np.array([symbol for symbol in unused if not is_unspaced(chr(symbol))], np.int64)
        probabilities[grams.children(np.full(len(foreign), ROOT), foreign)] = _FOREIGN_LETTER
        # A model that lacks digits has its numbers in words, so their spelling is held against none.
        is_digit = np.isin(grams.symbols, code_points("".join(digits)))
        probabilities[is_digit | is_digit[grams.parents]] = 1
        self._scores, self.backoff_score = np.log(probabilities), np.log(spare)
        self.arcs = grams.arcs(self._scores)
        self.start = int(grams.children(np.array([ROOT]), np.array([BOUNDARY]))[0])

    def read(self, states: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score of each symbol in its state, and the state that follows."""
        scores, targets = np.zeros(len(states)), np.empty(len(states), np.int64)
        pending = np.arange(len(states))
        while len(pending):
            targets[pending] = found = self._grams.children(states, symbols[pending])
            missing = found == ROOT
            scores[pending] += np.where(missing, self.backoff_score[states], self._scores[found])
            pending, states = pending[missing], self.backoff[states[missing]]
        return scores, targets


def _count_grams(words: Sequence[str], alphabet: np.ndarray) -> Trie:
    """Every stretch of up to `_ORDER` symbols within a word and its boundaries, and each of the alphabet."""
    text = code_points(f" {' '.join(words)} ")
    boundaries = np.flatnonzero(text == BOUNDARY)
    starts = np.arange(len(text) - 1)
    word_ends = np.repeat(boundaries[1:], np.diff(boundaries))
    lengths = np.minimum(word_ends + 1 - starts, _ORDER)
    return Trie(
        np.append(text, alphabet),
        np.append(starts, len(text) + np.arange(len(alphabet))),
        np.append(lengths, np.ones(len(alphabet), np.int64)),
    )
