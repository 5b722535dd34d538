"""How the tokens that a search chose become words with frames and confidences."""

from collections.abc import Sequence

import numpy as np

from latticework.errors import LatticeworkError
from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis
from latticework.vocabulary import Vocabulary

SPIKE = np.dtype([("token", "i4"), ("start", "i4"), ("end", "i4"), ("score", "f4")], align=True)
"""A token over the frames `start <= t < end`. `score` is its highest log-probability there."""

_MAX_FRAMES = 2**31 - 2


def require_vocabulary(vocabulary: object) -> None:
    if not isinstance(vocabulary, Vocabulary):
        raise LatticeworkError(
            f"the vocabulary must be a Vocabulary(tokens, blank), not {type(vocabulary).__name__}"
        )


def require_room(is_finished: bool, frames: int) -> None:
    """Raise unless a stream may go on to this many frames."""
    if is_finished:
        raise LatticeworkError("this stream is finished; get a new one from the decoder")
    if frames > _MAX_FRAMES:
        raise LatticeworkError(f"a stream takes at most {_MAX_FRAMES:,} frames")


def spikes_of(path: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The `SPIKE`s of a path [T], blanks included, from the log-probabilities [T] of its tokens."""
    is_edge = np.ones(len(path) + 1, bool)
    np.not_equal(path[1:], path[:-1], is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    spikes, starts = np.empty(len(edges) - 1, SPIKE), edges[:-1]
    spikes["token"], spikes["start"], spikes["end"] = path[starts], starts, edges[1:]
    spikes["score"] = np.maximum.reduceat(scores, starts)
    return spikes


def frame_words(spikes: np.ndarray, vocabulary: Vocabulary) -> list[FrameWord]:
    """Group `SPIKE`s into words. A word's frames and confidence are those of its letters."""
    words, letters, bounds = vocabulary.group(spikes["token"].astype(np.intp))
    said, firsts = spikes.take(letters), bounds[:-1]
    confidences = np.exp(np.minimum(np.add.reduceat(said["score"], firsts, dtype=np.float64), 0))
    starts, ends = said["start"][firsts], said["end"][bounds[1:] - 1]
    return list(map(FrameWord, words, starts.tolist(), ends.tolist(), confidences.tolist()))


def hypothesis_of(words: Sequence[FrameWord], score: float, is_complete: bool = True) -> Hypothesis:
    return Hypothesis(join_words([word.word for word in words]), score, tuple(words), is_complete)
