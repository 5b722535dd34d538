"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), with the conventions of KenLM's lmplz.

Discounts and totals come from all the n-grams. The mass of those that are pruned, or that hold a word
outside the vocabulary, goes to the back-off weight, so every distribution still sums to 1.
"""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import Numbering, pair, split_keys
from latticework._kernels.jit import kernel
from latticework._runtime.memory import require_memory
from latticework.errors import LatticeworkError
from latticework.lm.corpus import BOS_ID, EOS_ID, MARKS, Corpus, Units, split_token
from latticework.lm.levels import MAX_ORDER, Level
from latticework.text import case_language, fold_case

# For counts 0, 1, 2 and more, where a text is too small or too regular to give its own.
_FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])
_MOST_DISCOUNTS = np.array([0, 0.97, 1.9, 2.9])
_DROPPED = -1
_BYTES_A_WORD = {1: 1, 2: 13, 3: 17}  # the least that counting takes, by order; distinct n-grams add to it
_NEVER = -99 * math.log(10)  # the customary score of <s>, which no model predicts


@dataclass(frozen=True)
class Training:
    """How to train a model.

    Attributes:
        order: the length of the longest n-grams.
        prune: for each order from 1, n-grams seen this often or less are dropped. The last value repeats.
        vocabulary: keep only these words, or only this many of the commonest.
        units: "words" in one case and without punctuation, where a Chinese character is a word; their
            "characters"; or the "verbatim" tokens between spaces, with a sentence a line.
    """

    order: int = 3
    prune: Sequence[int] = (0,)
    vocabulary: int | Collection[str] | None = None
    units: Units = "words"

    def __post_init__(self) -> None:
        if not 1 <= self.order <= MAX_ORDER:
            raise LatticeworkError(f"the order must be from 1 to {MAX_ORDER}, not {self.order}")
        if not 1 <= len(self.prune) <= self.order:
            raise LatticeworkError(f"order {self.order} takes 1 to {self.order} counts to prune at")
        if self.prune[0] < 0 or list(self.prune) != sorted(self.prune):
            raise LatticeworkError(
                "the counts to prune at must be 0 or more, and must not fall with the order"
            )
        if isinstance(self.vocabulary, str) or (isinstance(self.vocabulary, int) and self.vocabulary < 1):
            raise LatticeworkError("the vocabulary must be a collection of words, or a size of 1 or more")


class _Counts(NamedTuple):
    """The distinct n-grams of one order, linked as in a `Level`, and how often each occurs."""

    context: np.ndarray
    word: np.ndarray
    suffix: np.ndarray
    occurrences: np.ndarray


class _Selection(NamedTuple):
    """Which n-grams of one order the model keeps, and their indices there. The rest are `_DROPPED`."""

    threshold: int  # an n-gram must occur more often than this
    word_ids: np.ndarray  # by the corpus's id
    lower_places: np.ndarray  # by n-gram of the order below
    places: np.ndarray  # by n-gram of this order; `_discount` fills it


def estimate(corpus: Corpus, training: Training, caution: float = 1.0) -> tuple[list[str], list[Level]]:
    """The words and n-grams of the model. Orders that no sentence is long enough for are left out.

    With a `caution` over 1, the discounts are about that many times their estimates.
    """
    orders = _count(corpus, training.order)
    allowed = _allowed_words(corpus.words, orders[0].occurrences, training)
    words = [corpus.words[word] for word in np.flatnonzero(allowed).tolist()]
    word_ids = np.where(allowed, np.cumsum(allowed) - 1, _DROPPED).astype(np.int32)
    # Below the unigrams lies the empty n-gram, which gives every word but <s> the same probability.
    levels = [_empty_level(1)]
    levels[0].score[:] = 1 / (len(words) - 1)
    places = np.zeros(1, np.int32)
    while orders:
        counts, order = orders.pop(0), len(levels)
        adjusted = _adjust(counts, orders[0]) if orders else counts.occurrences
        # Rare words are already dropped from `word_ids`.
        threshold = min(training.prune[:order][-1], len(corpus.stream)) if order > 1 else -1
        selection = _Selection(int(threshold), word_ids, places, np.empty(len(adjusted), np.int32))
        levels.append(_smooth(counts, adjusted, selection, levels[-1], caution))
        places = selection.places
    for level in levels:
        np.log(np.minimum(level.score, 1, out=level.score), out=level.score)
        np.log(level.backoff, out=level.backoff)
    levels[1].score[BOS_ID] = _NEVER
    return words, [level for level in levels[1:] if len(level.word)]


def _count(corpus: Corpus, order: int) -> list[_Counts]:
    """Count each order from the one below: an n-gram is a pair of neighbouring (n-1)-grams."""
    size, task = len(corpus.words), f"counting the n-grams of {len(corpus.stream):,} words"
    require_memory(_BYTES_A_WORD[min(order, 3)] * len(corpus.stream), task)
    occurrences, nothing = _tally(corpus.stream, size), np.zeros(size, np.int32)
    occurrences[BOS_ID] = 0
    orders = [_Counts(nothing, np.arange(size, dtype=np.int32), nothing, occurrences)]
    # For each n-gram of the text in turn: its number, and whether its sentence goes on.
    numbers, continues = corpus.stream, corpus.stream != EOS_ID
    pairs = np.empty(len(numbers), np.int64)
    while len(orders) < order and (size := _pair_neighbours(numbers, continues, pairs)):
        pairs = pairs[:size]
        del numbers  # the peak of memory comes next
        if len(orders) + 1 < order:
            distinct, occurrences, numbers = _count_by_hashing(pairs)
        else:  # nothing builds on the last order, so it needs no numbers
            distinct, occurrences = _count_by_sorting(pairs)
        context, suffix = split_keys(distinct)
        orders.append(_Counts(context, orders[-1].word[suffix], suffix, occurrences))
    return orders


def _count_by_hashing(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys, how often each occurs, and each key's index among them."""
    numbering = Numbering(len(keys) // 4)
    numbers = numbering.number(keys)
    return numbering.keys, _tally(numbers, len(numbering)), numbers


def _count_by_sorting(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys and how often each occurs. This overwrites `keys`."""
    keys.sort()
    occurrences = np.empty(len(keys), np.int32)
    size = _collapse_runs(keys, occurrences)
    return keys[:size], occurrences[:size]


def _tally(numbers: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount` without its 64-bit copy of the input."""
    counts = np.zeros(size, np.int32)
    np.add.at(counts, numbers, np.int32(1))
    return counts


def _allowed_words(words: list[str], occurrences: np.ndarray, training: Training) -> np.ndarray:
    """Which words the model keeps, as a mask."""
    allowed = occurrences > training.prune[0]
    if isinstance(training.vocabulary, int):
        by_frequency = np.argsort(-occurrences[len(MARKS) :], kind="stable") + len(MARKS)
        allowed[by_frequency[training.vocabulary :]] = False
    elif training.vocabulary is not None:
        in_one_case = functools.partial(fold_case, language=case_language("".join(words)))
        fold = str if training.units == "verbatim" else in_one_case
        tokens = " ".join(training.vocabulary).split()
        listed = {word for token in tokens for word in split_token(token, training.units, fold)}
        allowed &= np.array([fold(word) in listed for word in words])
    if not allowed[len(MARKS) :].any():
        raise LatticeworkError("the vocabulary and the pruning leave no word of the text")
    allowed[: len(MARKS)] = True
    return allowed


def _smooth(
    counts: _Counts, adjusted: np.ndarray, selection: _Selection, lower: Level, caution: float
) -> Level:
    """One order's probabilities. This also sets the back-off weights of the order below."""
    require_memory(20 * len(adjusted) + 16 * len(lower.word), f"smoothing {len(adjusted):,} n-grams")
    level, sums = _empty_level(len(adjusted)), np.zeros((2, len(lower.word)))
    usual = _discounts(adjusted)
    discounts = np.maximum(usual, np.minimum(caution * usual, _MOST_DISCOUNTS))
    size = _discount(counts, adjusted, discounts, selection, level, *sums)
    level, (totals, leftovers) = Level(*(array[:size] for array in level)), sums
    np.divide(leftovers, totals, out=lower.backoff, where=totals > 0)
    _interpolate(level, lower, totals)
    return level


def _adjust(counts: _Counts, longer: _Counts) -> np.ndarray:
    """How many distinct words precede each n-gram. Where none can, as after <s>, how often it occurs."""
    preceding = _tally(longer.suffix, len(counts.word))
    return np.where(preceding > 0, preceding, counts.occurrences)


def _discounts(adjusted: np.ndarray) -> np.ndarray:
    """What to take from an adjusted count of 0, 1, 2, and 3 or more."""
    frequencies = np.array([np.count_nonzero(adjusted == count) for count in (1, 2, 3, 4)])
    if not frequencies[:3].all():
        return _FALLBACK_DISCOUNTS
    count, scale = np.arange(1, 4), frequencies[0] / (frequencies[0] + 2 * frequencies[1])
    discounts = count - (count + 1) * scale * frequencies[1:] / frequencies[:3]
    return np.r_[0, discounts] if (discounts > 0).all() else _FALLBACK_DISCOUNTS


def _empty_level(size: int) -> Level:
    """A level that holds probabilities until the end of training, when they become logs."""
    context, word, suffix = np.empty((3, size), np.int32)
    return Level(context, word, suffix, np.empty(size, np.float32), np.ones(size, np.float32))


@kernel(_nrt=False)
def _pair_neighbours(numbers: np.ndarray, continues: np.ndarray, pairs: np.ndarray) -> int:
    """Fill `pairs` with the keys of neighbours in a sentence, make `continues` theirs, and count them."""
    size = 0
    for at in range(len(numbers) - 1):
        if continues[at]:
            pairs[size], continues[size] = pair(numbers[at], numbers[at + 1]), continues[at + 1]
            size += 1
    return size


@kernel(_nrt=False)
def _collapse_runs(keys: np.ndarray, lengths: np.ndarray) -> int:
    """Move one key of each run of equal keys to the front, and note the run's length. Return how many."""
    last = length = 0
    for key in keys:
        is_new = key != keys[last]
        last, length = last + is_new, length * (not is_new) + 1
        keys[last], lengths[last] = key, length
    return last + 1


@kernel(_nrt=False)
def _discount(
    counts: _Counts,
    adjusted: np.ndarray,
    discounts: np.ndarray,
    selection: _Selection,
    level: Level,
    totals: np.ndarray,
    leftovers: np.ndarray,
) -> int:
    """Copy the n-grams that are kept into `level`, with discounted counts as scores. Return how many.

    For each context, `totals` gets the sum of the adjusted counts and `leftovers` the part taken away.
    """
    threshold, word_ids, lower_places, places = selection
    size = 0
    for ngram in range(len(adjusted)):
        places[ngram] = _DROPPED
        context, count = lower_places[counts.context[ngram]], adjusted[ngram]
        if context == _DROPPED:
            continue
        word, taken = word_ids[counts.word[ngram]], np.float64(count)
        if word != _DROPPED and counts.occurrences[ngram] > threshold:
            taken = discounts[min(count, 3)]
            level.context[size], level.word[size] = context, word
            level.suffix[size], level.score[size] = lower_places[counts.suffix[ngram]], count - taken
            places[ngram] = size
            size += 1
        totals[context] += count
        leftovers[context] += taken
    return size


@kernel(_nrt=False)
def _interpolate(level: Level, lower: Level, totals: np.ndarray) -> None:
    """Turn discounted counts into probabilities, given those of the order below and its back-off weights."""
    for ngram in range(len(level.word)):
        context = level.context[ngram]
        fallback = lower.backoff[context] * lower.score[level.suffix[ngram]]
        level.score[ngram] = level.score[ngram] / totals[context] + fallback
