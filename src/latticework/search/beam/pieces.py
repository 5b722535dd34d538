"""What tokens write, for the kernels."""

import functools
from typing import NamedTuple

import numpy as np

from latticework.lm.fitting import plain_tokens, with_bytes
from latticework.lm.trie import pack
from latticework.vocabulary import Vocabulary


class Pieces(NamedTuple):
    """What each token adds to the text by which hypotheses are told apart, and its place in a word."""

    offsets: np.ndarray
    symbols: np.ndarray
    starts_word: np.ndarray
    ends_word: np.ndarray


@functools.lru_cache(16)
def pieces_of(vocabulary: Vocabulary) -> Pieces:
    """A punctuated model's texts count as one if their words are the same, whatever their case and marks.

    Their probabilities are then summed, and the beam has room for other words. The likeliest is written.
    """
    tokens = plain_tokens(vocabulary)
    pieces = tokens.pieces if vocabulary.is_punctuated else with_bytes(vocabulary.pieces, vocabulary)
    starts = tokens.starts_word | [piece[:1] == " " for piece in pieces]
    ends = vocabulary.ends_word | [piece[-1:] == " " for piece in pieces]
    texts = [
        " ".join(piece.replace(" ", "")) if is_unspaced else piece.strip(" ")
        for piece, is_unspaced in zip(pieces, vocabulary.ends_word.tolist(), strict=True)
    ]
    return Pieces(*pack(texts), starts, ends)
