"""N-grams as linked lists by order: what reading and training produce, and their way to and from a Scorer."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import Numbering, pair_keys, split_keys
from latticework.lm.scorer import ROOT, Arcs, Scorer, build_scorer, join_arcs, list_arcs

BOS, EOS, UNK = "<s>", "</s>", "<unk>"
MAX_NGRAMS = 2 * 10**9  # they are numbered in 32 bits
MAX_ORDER = 100

_LIKELY_GROWTH = 32  # from one order to the next


class Level(NamedTuple):
    """The n-grams of one order. `context` and `suffix` index the order below.

    Unigram `i` is word `i`; its context and suffix are 0, the empty n-gram.
    """

    context: np.ndarray  # int32: the n-gram without its last word
    word: np.ndarray  # int32: the last word
    suffix: np.ndarray  # int32: the n-gram without its first word
    score: np.ndarray  # float32, natural log; NaN where it is listed only because a longer one needs it
    backoff: np.ndarray  # float32, natural log


class Section(NamedTuple):
    """N-grams of one order, spelled out as a file lists them."""

    words: np.ndarray  # [count, order] int32
    score: np.ndarray
    backoff: np.ndarray


def link_sections(unigrams: Section, longer: Iterable[Section], counts: Sequence[int]) -> list[Level]:
    """Link each n-gram to its context and suffix, adding those that pruning left out.

    `longer` has the other orders in turn, each in any number of parts. `counts` is how many each should have.
    """
    tables = [Numbering() for _ in counts]
    tables[0].number(np.arange(unigrams.words.max() + 1))
    entries: list[list[Section]] = [[] for _ in counts]  # with each n-gram's number in place of its words
    for part in chain([unigrams], longer):
        last, numbers = part.words.shape[1] - 1, part.words[:, 0]
        if last and not entries[last]:  # a count is only believed as far as the order below makes it likely
            tables[last] = Numbering(min(counts[last], _LIKELY_GROWTH * len(tables[last - 1])))
        for table, words in zip(tables[1:], part.words.T[1:], strict=False):
            numbers = table.number(pair_keys(numbers, words))
        entries[last].append(part._replace(words=numbers))
    return [_level(tables.pop(0), suffix, entries.pop(0)) for suffix in _link_suffixes(tables)]


def _level(table: Numbering, suffix: np.ndarray, entries: list[Section]) -> Level:
    score, backoff = np.full(len(table), np.nan, np.float32), np.zeros(len(table), np.float32)
    for part in reversed(entries):  # backwards, so that the first entry counts where a file repeats an n-gram
        score[part.words[::-1]], backoff[part.words[::-1]] = part.score[::-1], part.backoff[::-1]
    return Level(*split_keys(table.keys), suffix, score, backoff)


def _link_suffixes(tables: Sequence[Numbering]) -> list[np.ndarray]:
    suffixes = [np.zeros(len(tables[0]), np.int32)] + [np.empty(0, np.int32) for _ in tables[1:]]
    # A suffix that had to be added needs a suffix in turn, which the next round gives it.
    while unlinked := [n for n, table in enumerate(tables) if len(suffixes[n]) < len(table)]:
        for n in unlinked:
            context, word = split_keys(tables[n].keys[len(suffixes[n]) :])
            found = word if n == 1 else tables[n - 1].number(pair_keys(suffixes[n - 1][context], word))
            suffixes[n] = np.concatenate([suffixes[n], found])
    return suffixes


def compile_levels(levels: list[Level]) -> Scorer:
    """The automaton of a model. Only a history with a continuation or a back-off weight gets a state.

    States are numbered by the length of their history, so a state backs off to one with a lower number.
    This empties `levels`, to have their memory for the tables.
    """
    return build_scorer(*_automaton(levels))


def _automaton(levels: list[Level]) -> tuple[Arcs, np.ndarray, np.ndarray]:
    arcs, backoffs, backoff_scores = [], [np.array([ROOT], np.int32)], [np.zeros(1, np.float32)]
    # For each n-gram of the order below: the state that it leads to, its score and its back-off weight.
    lower_state, lower_score, lower_backoff = backoffs[0], backoff_scores[0], backoff_scores[0]
    while levels:
        level = levels.pop(0)
        is_state = np.zeros(len(level.word), bool)
        if levels:
            is_state |= level.backoff != 0
            is_state[levels[0].context] = True
        state = lower_state[level.suffix]
        new, first = np.flatnonzero(is_state), sum(map(len, backoffs))
        backoffs.append(state[new])
        backoff_scores.append(level.backoff[new])
        state[new] = np.arange(first, first + len(new))

        score = level.score
        implied = np.flatnonzero(np.isnan(score))
        score[implied] = lower_backoff[level.context[implied]] + lower_score[level.suffix[implied]]
        arcs.append(Arcs(lower_state[level.context], level.word, score, state))
        lower_state, lower_score, lower_backoff = state, score, level.backoff
    return join_arcs(*arcs), np.concatenate(backoffs), np.concatenate(backoff_scores)


def recover_levels(scorer: Scorer, order: int) -> list[Level]:
    """The inverse of `compile_levels`, except that suffixes are left empty."""
    arcs, levels = list_arcs(scorer), []
    # The states from `first` up to `end` are the histories of one length, and `places` their n-grams.
    first, end, places = ROOT, ROOT + 1, np.zeros(1, np.int32)
    for _ in range(order):
        span = slice(*np.searchsorted(arcs.source, np.array([first, end], np.int32)))
        context, target = places[arcs.source[span] - first], arcs.target[span]
        new = np.flatnonzero(target >= end)
        backoff = np.zeros(len(target), np.float32)
        backoff[new] = scorer.states["backoff_score"][target[new]]
        score = np.minimum(arcs.score[span], 0)  # a positive back-off weight can imply what no file may state
        levels.append(Level(context, arcs.symbol[span], context[:0], score, backoff))
        places = np.empty(len(new), np.int32)
        places[target[new] - end] = new
        first, end = end, end + len(new)
    return levels
