"""Mending two habits of CTC networks in their scores, so that every search gains.

Both change log-probabilities [T, V] in place.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from latticework.models.protocol import AcousticModel
from latticework.transcript import Emissions
from latticework.vocabulary import Vocabulary

_STOPS, _COMMAS = (".", "?", "!", "。", "？", "！"), (",", "、", "，")
_MARK_ODDS = 1.5  # a network writes too few marks. These odds suit books, and do single sentences no harm
_POSSIBLE_CAPITAL = np.log(0.01)  # less likely than this, and the stop is an abbreviation's
_LEAST = 1e-13  # probability; it keeps the scores finite
_ALONE_SECONDS = 1.5
_SURE, _FEW = 0.72, 5  # a probability, and a count of tokens
_BLANK_IN_NOISE = 0.99


def cleaned(chunks: Iterable[Emissions], model: AcousticModel) -> Iterator[Emissions]:
    """The same consecutive stretches, with no words for noise, and each stop and comma next to its word."""
    mark = None
    for chunk in chunks:
        if model.guesses_in_noise:
            reach = round(_ALONE_SECONDS * chunk.sample_rate / chunk.stride)
            doubt_lone_guesses(chunk.log_probs, model.vocabulary, reach)
        if model.is_spiky:
            mark = gather_marks(chunk.log_probs, model.vocabulary, _MARK_ODDS, mark)
        yield chunk


def doubt_lone_guesses(scores: np.ndarray, vocabulary: Vocabulary, reach: int) -> None:
    """Favour the blank in each run of tokens, at most `reach` frames apart, that are all wild guesses.

    In an unclear word a network wavers between a few tokens. In a bark or a sneeze it wavers between many.
    """
    best, blank = scores.argmax(axis=1), vocabulary.blank
    frames = np.flatnonzero(
        [bool(vocabulary.pieces[token]) and not vocabulary.is_mark[token] for token in best]
    )
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > reach) + 1):
        if not len(run) or scores[run, best[run]].max() > np.log(_SURE):
            continue
        chances = np.sort(np.delete(np.exp(scores[run]), blank, axis=1))
        if np.mean(chances[:, -_FEW:].sum(axis=1) / -np.expm1(scores[run, blank])) < _SURE:
            doubted = scores[max(run[0] - reach // 2, 0) : run[-1] + reach // 2]
            doubted += np.log(1 - _BLANK_IN_NOISE)
            doubted[:, blank] = np.logaddexp(doubted[:, blank], np.log(_BLANK_IN_NOISE))


def gather_marks(
    scores: np.ndarray, vocabulary: Vocabulary, odds: float = 1, mark: int | None = None
) -> int | None:
    """Move each pause's stops and commas to its first frame, and begin the next sentence with a capital.

    A mark's probability is spread over its pause, so that the best path can miss it, or have it twice.
    `mark` is the one that the frames before these left a pause with. The result is that for the next frames.
    """
    columns = _columns(vocabulary)
    marks = [columns[each] for each in _STOPS + _COMMAS if each in columns]
    if not marks or not len(scores):
        return mark
    best, blank = scores.argmax(axis=1), vocabulary.blank
    is_pause = (best == blank) | np.isin(best, marks)
    edges = np.flatnonzero(np.diff(is_pause, prepend=False, append=False)).reshape(-1, 2)
    for start, end in edges.tolist():
        mark = None if start else mark
        if end < len(best) and not vocabulary.starts_word[best[end]]:  # as in "3.5"
            continue
        chances = np.exp(scores[start:end, marks], dtype=np.float64)
        totals = np.exp(scores[start:end, blank]) + chances.sum(axis=1)
        scores[start:end, blank], scores[start:end, marks] = np.log(totals), np.log(_LEAST)
        if mark is None:
            shares = _shares(chances / totals[:, None], odds)
            scores[start, [blank, *marks]] = np.log(totals[0] * shares + _LEAST)
            mark = marks[chosen - 1] if (chosen := int(shares.argmax())) else None
        if mark is not None and vocabulary.tokens[mark] in _STOPS and end < len(best):
            _capitalize(scores[end:], best[end:], columns.get(vocabulary.tokens[best[end]].title()))
    return mark if is_pause[-1] else None


def _shares(chances: np.ndarray, odds: float) -> np.ndarray:
    """A pause's probabilities [1 + marks] of no mark and of each, from those [T, marks] of its frames."""
    none, each = np.prod(1 - chances.sum(axis=1)), chances.sum(axis=0) + _LEAST
    some = odds * (1 - none) * each / each.sum()
    if some.sum() > none:  # the choice is first whether there is a mark, and only then which
        none /= 2
        some[some.argmax()] += none
    return np.append(none, some) / (none + some.sum())


def _capitalize(scores: np.ndarray, best: np.ndarray, capital: int | None) -> None:
    """Swap the scores of the first token, for as long as it lasts, with those of its capital."""
    small = best[0]
    if capital is not None and capital != small and scores[0, capital] > _POSSIBLE_CAPITAL:
        frames = np.argmax(np.append(best, -1) != small)
        scores[:frames, [small, capital]] = scores[:frames, [capital, small]]


@functools.lru_cache(maxsize=2)
def _columns(vocabulary: Vocabulary) -> dict[str, int]:
    return {token: column for column, token in enumerate(vocabulary.tokens)}
