"""Audio of any container, rate and channel count, read in blocks as mono samples."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from latticework.errors import FileError, LatticeworkError
from latticework.io.files import StrPath, blame
from latticework.transcript import LOUDNESS_RATE

_BLOCK = 1 << 16
_SILENCE = 1e-10


def loudness(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The power in dB below full scale, float32, `LOUDNESS_RATE` values a second. Silence is -100.

    The signal is differenced first, so that hum and a constant offset count little and consonants count.
    """
    hop = sample_rate // LOUDNESS_RATE
    change = np.zeros(len(samples) + -len(samples) % hop, np.float32)
    change[1 : len(samples)] = np.diff(samples)
    steps = change.reshape(-1, hop)
    return 10 * np.log10(np.einsum("ij,ij->i", steps, steps) / hop + np.float32(_SILENCE))
