"""What tokens write, and how the tokens that a search chose become words with frames and confidences."""

import functools
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel
from latticework.errors import LatticeworkError
from latticework.lm.trie import pack
from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis
from latticework.trellis.frames import Frames
from latticework.vocabulary import Vocabulary

SPIKE = np.dtype([("token", "i4"), ("start", "i4"), ("end", "i4"), ("score", "f4")], align=True)
"""A token over the frames `start <= t < end`. `score` is its highest log-probability there."""


class Pieces(NamedTuple):
    """What each token writes: `pieces`, `starts_word` and `ends_word` of a `Vocabulary`, for kernels."""

    offsets: np.ndarray
    symbols: np.ndarray
    starts_word: np.ndarray
    ends_word: np.ndarray


def require_vocabulary(vocabulary: object) -> None:
    if not isinstance(vocabulary, Vocabulary):
        raise LatticeworkError(
            f"the vocabulary must be a Vocabulary(tokens, blank), not {type(vocabulary).__name__}"
        )


@functools.lru_cache(16)
def pieces_of(vocabulary: Vocabulary) -> Pieces:
    # A NUL would be taken for the mark between words.
    pieces = [piece.replace("\0", "\N{REPLACEMENT CHARACTER}") for piece in vocabulary.pieces]
    return Pieces(*pack(pieces), vocabulary.starts_word, vocabulary.ends_word)


def frame_words(spikes: np.ndarray, vocabulary: Vocabulary) -> list[FrameWord]:
    """Group `SPIKE`s into words, as `Vocabulary.words` groups tokens."""
    characters, starts, ends, confidences = _group(spikes, *pieces_of(vocabulary))
    words = characters.tobytes().decode("utf-32-le", "surrogatepass").split("\0")[1:]
    return list(map(FrameWord, words, starts.tolist(), ends.tolist(), confidences.tolist()))


def path_words(path: np.ndarray, frames: Frames, vocabulary: Vocabulary) -> list[FrameWord]:
    """The words of a path [T], which has a token for each frame."""
    scores = frames.scores[np.arange(len(path)), path] - frames.normalizers
    starts = np.flatnonzero(np.diff(path, prepend=-1))

    # Blanks write nothing, so they need not be taken out.
    spikes = np.empty(len(starts), SPIKE)
    spikes["token"], spikes["start"] = path[starts], starts
    spikes["end"] = np.append(starts[1:], len(path))
    spikes["score"] = np.maximum.reduceat(scores, starts)
    return frame_words(spikes, vocabulary)


def hypothesis_of(words: list[FrameWord], score: float) -> Hypothesis:
    return Hypothesis(join_words([word.word for word in words]), score, tuple(words))


@kernel
def _group(
    spikes: np.ndarray,
    offsets: np.ndarray,
    characters: np.ndarray,
    starts_word: np.ndarray,
    ends_word: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the text, with a 0 before each word, and each word's start, end and confidence."""
    room = len(spikes)
    for spike in spikes:
        room += offsets[spike.token + 1] - offsets[spike.token]
    text = np.empty(room, np.int32)
    starts, ends = np.empty(len(spikes), np.int32), np.empty(len(spikes), np.int32)
    confidences = np.empty(len(spikes), np.float64)
    size = count = 0
    in_word = False
    for spike in spikes:
        in_word &= not starts_word[spike.token]
        if offsets[spike.token] == offsets[spike.token + 1]:
            continue
        if not in_word:
            text[size], starts[count], confidences[count] = 0, spike.start, 1.0
            size += 1
            count += 1
        for i in range(offsets[spike.token], offsets[spike.token + 1]):
            text[size] = characters[i]
            size += 1
        ends[count - 1] = spike.end
        confidences[count - 1] *= np.exp(min(spike.score, 0.0))
        in_word = not ends_word[spike.token]
    return text[:size], starts[:count], ends[:count], confidences[:count]
