"""What tokens write, for the kernels."""

import functools
from typing import NamedTuple

import numpy as np

from latticework.lm.trie import pack
from latticework.vocabulary import Vocabulary


class Pieces(NamedTuple):
    """What each token writes: `pieces`, `starts_word` and `ends_word` of a `Vocabulary`, for kernels."""

    offsets: np.ndarray
    symbols: np.ndarray
    starts_word: np.ndarray
    ends_word: np.ndarray


@functools.lru_cache(16)
def pieces_of(vocabulary: Vocabulary) -> Pieces:
    # A NUL would be taken for the mark between words.
    pieces = [piece.replace("\0", "\N{REPLACEMENT CHARACTER}") for piece in vocabulary.pieces]
    return Pieces(*pack(pieces), vocabulary.starts_word, vocabulary.ends_word)
