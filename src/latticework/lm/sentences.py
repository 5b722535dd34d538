"""Scoring a sentence straight from its bytes. Splitting it in Python would take longer than the scoring.

Words are looked up by a 64-bit key. Up to seven bytes, it is exact. Longer words share one with a chance of
2⁻⁶⁴ for a pair.
"""

from collections.abc import Sequence

import numpy as np

from latticework._kernels.containers import mix, new_table, slot_for
from latticework._kernels.dispatch import same_types
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.lm.scorer import Scorer, step


def word_slots(words: Sequence[str]) -> np.ndarray:
    """The hash table in which `score_sentence` finds each word's id."""
    slots = new_table(2 * len(words)).slots
    _enter_words(slots, " ".join(words).encode("utf-8", "surrogatepass"))
    return slots


def score_sentence(scorer: Scorer, slots: np.ndarray, start: int, eos: int, unk: int, text: str) -> float:
    """What `walk` gives for the words that `str.split` finds, with `eos` after them."""
    spaced = text if text.isascii() else " ".join(text.split())
    return _score_quickly(scorer, slots, start, eos, unk, spaced.encode("utf-8", "surrogatepass"))


@inline
def _read_key(text: bytes, at: int) -> tuple[int, int]:
    """The key of the word that begins at `at`, and its end."""
    key, piece = 0, 1
    while at < len(text) and not (9 <= text[at] <= 13 or 28 <= text[at] <= 32):  # ASCII's white space
        if piece >> 56:
            key, piece = mix(key ^ piece), 1
        piece, at = piece << 8 | text[at], at + 1
    return key ^ piece, at


@kernel(_nrt=False)
def _enter_words(slots: np.ndarray, text: bytes) -> None:
    at = count = 0
    while at < len(text):
        key, end = _read_key(text, at)
        slot, at, count = slot_for(slots, key), end + 1, count + 1
        slot.key, slot.rank = key, count


@kernel(_nrt=False)
def _score(scorer: Scorer, slots: np.ndarray, start: int, eos: int, unk: int, text: bytes) -> float:
    total, state, at = 0.0, start, 0
    while at < len(text):
        key, end = _read_key(text, at)
        if end > at:
            rank = slot_for(slots, key).rank
            word = rank - 1 if rank else unk
            score, target = step(scorer, state, word)
            total, state = total + score, start if word == eos else target
            prefetch(scorer.states, np.int64(state))
        at = end + 1
    return total + step(scorer, state, eos)[0]


_score_quickly = same_types(_score)
