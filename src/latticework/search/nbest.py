"""Filling an n-best list. Clear speech leaves few rivals in a beam, so a wider one searches it again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latticework.text import fold_case, plain_words
from latticework.transcript import Hypothesis
from latticework.vocabulary import Vocabulary

_FACTORS = (2, 4)
# A longer input has close calls enough.
_MOST_FRAMES, _MOST_SCORES = 1 << 13, 1 << 24


class KeptInput:
    """The emissions to search again: the `chunks` that a caller has in hand, or else copies of a stream's."""

    def __init__(self, chunks: list[Any] | None = None) -> None:
        self.chunks, self._is_copying, self._frames = chunks or [], chunks is None, 0

    def add(self, scores: np.ndarray) -> None:
        if self._is_copying and len(scores):
            self._frames += len(scores)
            if self._frames <= min(_MOST_FRAMES, _MOST_SCORES // scores.shape[1]):
                self.chunks.append(scores.copy())
            else:
                self.chunks, self._is_copying = [], False


def text_key(text: str, vocabulary: Vocabulary | None) -> str:
    """What two texts of a list must differ in. For a punctuated model, that is more than case and marks."""
    return fold_case(" ".join(plain_words(text))) if vocabulary and vocabulary.is_punctuated else text


def widened(
    found: list[Hypothesis],
    n: int,
    search_wider: Callable[[int], list[Hypothesis]],
    kept: KeptInput,
    vocabulary: Vocabulary | None,
) -> list[Hypothesis]:
    """`found`, or if it is short of `n` texts, its best with the rivals of a search some factor wider."""
    best = found[0]

    def with_rivals(rivals: list[Hypothesis]) -> list[Hypothesis]:
        texts: dict[str, Hypothesis] = {}
        for each in best, *rivals:
            if each.score <= best.score:
                texts.setdefault(text_key(each.text, vocabulary), each)
        return list(texts.values())[:n]

    found = with_rivals(found)
    for factor in _FACTORS:
        if len(found) < n and kept.chunks:
            found = max(found, with_rivals(search_wider(factor)), key=len)
    return found
