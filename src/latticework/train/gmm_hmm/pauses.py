"""Finding pauses by loudness alone, before there is any model."""

import numpy as np

from latticework.models.features import FRAME_RATE, audible
from latticework.phones.phone_set import STATES

_QUIET_LEVEL = 0.3  # of the way from the quietest frames to the loudest
_LEAST_PAUSE = 12  # frames; the closure of a stop is shorter
_SHORTEST_PIECE, _LONGEST_PIECE = 6 * FRAME_RATE, 15 * FRAME_RATE
_SMOOTHING = np.hanning(41)


def find_pauses(cepstra: np.ndarray) -> np.ndarray:
    """[N, 2], the first frame of each quiet stretch and the frame after it. Some frame must be `audible`."""
    level = cepstra[:, 0]
    low, high = np.percentile(level[audible(cepstra)], (3, 97))
    quiet = level < low + _QUIET_LEVEL * (high - low)
    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    at_an_end = (runs[:, 0] == 0) | (runs[:, 1] == len(level))
    return runs[runs[:, 1] - runs[:, 0] >= np.where(at_an_end, STATES, _LEAST_PAUSE)]


def cut_points(cepstra: np.ndarray) -> np.ndarray:
    """The frames from 0 to T that part a recording into pieces of 6 to 15 s, where it is quietest."""
    level, cuts = np.convolve(cepstra[:, 0], _SMOOTHING, "same"), [0]
    while len(level) - cuts[-1] > _LONGEST_PIECE:
        first, last = cuts[-1] + _SHORTEST_PIECE, min(cuts[-1] + _LONGEST_PIECE, len(level) - _SHORTEST_PIECE)
        cuts.append(first + int(level[first:last].argmin()))
    return np.array([*cuts, len(cepstra)])
