"""The first alignment, made without a model."""

import numpy as np

from latticework.acoustic.hmm_model import HmmModel
from latticework.hmm.phones import SILENCE, STATES
from latticework.hmm.pronouncer import UNKNOWN
from latticework.train.trainer import Example

_QUIET_LEVEL = 0.3  # of the way from the quietest frames to the loudest
_LEAST_PAUSE = 12  # frames; the closure of a stop is shorter


def equal_alignment(example: Example, model: HmmModel) -> np.ndarray:
    """int32 [T] monophone columns. Quiet stretches are silence, and the states share the rest equally."""
    words = [model.pronouncer.pronounce(word) or UNKNOWN for word in example.words]
    spoken = model.tree.columns(
        SILENCE, [phone for ways in words for phone in ways[0].phones], SILENCE
    ).ravel()
    columns = np.full(len(example.clip.cepstra), -1, np.int32)
    for start, end in pauses(example.clip.cepstra):
        columns[start:end] = np.arange(end - start) * STATES // (end - start)
    speech = np.flatnonzero(columns < 0)
    columns[speech] = spoken[np.arange(len(speech)) * len(spoken) // max(len(speech), 1)]
    return columns


def pauses(cepstra: np.ndarray) -> np.ndarray:
    """[N, 2], the first frame of each quiet stretch and the frame after it."""
    level = cepstra[:, 0]
    audible = level[level > level.min()] if level.max() > level.min() else level  # not digital silence
    low, high = np.percentile(audible, (3, 97))
    quiet = level < low + _QUIET_LEVEL * (high - low)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    at_an_end = (runs[:, 0] == 0) | (runs[:, 1] == len(level))
    return runs[runs[:, 1] - runs[:, 0] >= np.where(at_an_end, STATES, _LEAST_PAUSE)]
