"""Random changes that keep a network from learning its corpus by heart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework.train.ctc.corpus import Example

_SPEEDS = (0.88, 1.12)
_PAUSE_SECONDS = 0.3
_GAIN_DB = (-35, 0)  # of the peak, against full scale
_NOISE_DB = (-60, -20)  # against the speech
_BAND_MASKS, _BAND_MASK_SHARE = 2, 0.2
_TIME_MASKS_A_SECOND, _TIME_MASK_SECONDS = 1.5, 0.1
_CHANNEL_TERMS, _CHANNEL_SIZE = 4, 0.1


class Take(NamedTuple):
    """An example as one epoch plays it: stretched to `spoken` samples, and between two pauses."""

    example: Example
    spoken: int
    before: int
    after: int

    @property
    def length(self) -> int:
        return self.before + self.spoken + self.after


def random_takes(examples: Sequence[Example], sample_rate: int, rng: np.random.Generator) -> list[Take]:
    """A take of each example, in a random order and at a random speed (Ko et al., 2015). Few have pauses."""
    shuffled = [examples[index] for index in rng.permutation(len(examples))]
    spoken = [example.length for example in shuffled] / rng.uniform(*_SPEEDS, len(shuffled))
    pauses = rng.uniform(-2, 1, (2, len(shuffled))).clip(0) * _PAUSE_SECONDS * sample_rate
    return [*map(Take, shuffled, *np.vstack([spoken, pauses]).astype(int).tolist())]


def played(takes: Sequence[Take], sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """The samples of the takes, one after the other and equally loud, and perhaps with noise."""
    pieces = []
    for example, spoken, before, after in takes:
        clip = example.samples(sample_rate)
        stretched = np.interp(np.linspace(0, len(clip) - 1, spoken), np.arange(len(clip)), clip)
        pieces.append(np.pad(stretched / np.abs(clip).max(), (before, after)))
    samples = np.concatenate(pieces, dtype=np.float32) * 10 ** (rng.uniform(*_GAIN_DB) / 20)
    if rng.random() < 0.5:
        level = float(samples.std() * 10 ** (rng.uniform(*_NOISE_DB) / 20))
        samples += level * rng.standard_normal(len(samples), np.float32)
    return samples


def recoloured(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Normalised filterbanks [T, bands] as another microphone, at another level, might give them."""
    angles = np.outer(np.linspace(0, np.pi, features.shape[1]), np.arange(_CHANNEL_TERMS))
    return features + (np.cos(angles) @ rng.normal(0, _CHANNEL_SIZE, _CHANNEL_TERMS)).astype(np.float32)


def spec_augment(inputs: np.ndarray, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """SpecAugment (arXiv:1904.08779), for features [T, bands] or, with masks in time alone, samples [T]."""
    masked, mean = inputs.copy(), inputs.mean(axis=0)
    for _ in range(rng.poisson(_TIME_MASKS_A_SECOND * seconds)):
        masked[_stretch(len(inputs), min(_TIME_MASK_SECONDS / seconds, 0.2), rng)] = mean
    for _ in range(_BAND_MASKS if inputs.ndim == 2 else 0):
        masked[:, _stretch(inputs.shape[1], _BAND_MASK_SHARE, rng)] = mean.mean()
    return masked


def _stretch(size: int, largest_share: float, rng: np.random.Generator) -> slice:
    width = round(rng.uniform(0, largest_share) * size)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)
