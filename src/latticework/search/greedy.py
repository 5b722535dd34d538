"""Greedy decoding: the likeliest token of each frame."""

from typing import Any

import numpy as np

from latticework.search.words import hypothesis_of, path_words, require_vocabulary
from latticework.transcript import Hypothesis
from latticework.trellis.frames import checked_frames
from latticework.vocabulary import Vocabulary


def greedy_decode(log_probs: Any, vocabulary: Vocabulary) -> Hypothesis:
    """The words of the best single path through `log_probs` [T, V], and that path's log-probability.

    Among equal scores, the lowest token wins.
    """
    require_vocabulary(vocabulary)
    frames = checked_frames(log_probs, len(vocabulary), vocabulary.blank)
    score = float((frames.peaks - frames.normalizers).sum(dtype=np.float64))
    return hypothesis_of(path_words(frames.scores.argmax(axis=1), frames, vocabulary), score)
