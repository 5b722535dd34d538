"""Greedy decoding: the likeliest token of each frame."""

from typing import Any

import numpy as np

from latticework.search.words import SPIKE, frame_words, hypothesis_of, require_vocabulary
from latticework.transcript import Hypothesis
from latticework.trellis.frames import checked_frames
from latticework.vocabulary import Vocabulary


def greedy_decode(log_probs: Any, vocabulary: Vocabulary) -> Hypothesis:
    """The words of the best single path through `log_probs` [T, V], and that path's log-probability.

    Among equal scores, the lowest token wins.
    """
    require_vocabulary(vocabulary)
    frames = checked_frames(log_probs, len(vocabulary), vocabulary.blank)
    path = frames.scores.argmax(axis=1)
    scores = frames.peaks - frames.normalizers
    starts = np.flatnonzero(np.diff(path, prepend=-1))

    # Blanks write nothing, so they need not be taken out.
    spikes = np.empty(len(starts), SPIKE)
    spikes["token"], spikes["start"] = path[starts], starts
    spikes["end"] = np.append(starts[1:], len(path))
    spikes["score"] = np.maximum.reduceat(scores, starts)
    return hypothesis_of(frame_words(spikes, vocabulary), float(scores.sum(dtype=np.float64)))
