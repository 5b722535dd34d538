"""Random changes that keep a network from learning its corpus by heart."""

from collections.abc import Sequence

import numpy as np

_SPEEDS = (0.88, 1.12)
_PAUSE_SECONDS = 0.3
_NOISE_DB = (-60, -20)  # against the speech
_BAND_MASKS, _BAND_MASK_SHARE = 2, 0.2
_TIME_MASKS_A_SECOND, _TIME_MASK_SECONDS = 1.5, 0.1
_CHANNEL_TERMS, _CHANNEL_SIZE = 4, 0.1


def perturbed(clips: Sequence[np.ndarray], sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """The clips one after the other, each at a speed of its own, perhaps with pauses and with noise."""

    def pause() -> np.ndarray:
        return np.zeros(round(max(rng.uniform(-1, 1), 0) * _PAUSE_SECONDS * sample_rate))

    pieces = [pause()]
    for clip in clips:
        times = np.arange(0, len(clip), rng.uniform(*_SPEEDS))
        pieces += [np.interp(times, np.arange(len(clip)), clip / np.abs(clip).max()), pause()]
    samples = np.concatenate(pieces, dtype=np.float32) * np.abs(clips[0]).max()
    if rng.random() < 0.5:
        level = float(samples.std() * 10 ** (rng.uniform(*_NOISE_DB) / 20))
        samples += level * rng.standard_normal(len(samples), np.float32)
    return samples


def recoloured(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Normalised filterbanks [T, bands] as another microphone, at another level, might give them."""
    angles = np.outer(np.linspace(0, np.pi, features.shape[1]), np.arange(_CHANNEL_TERMS))
    return features + (np.cos(angles) @ rng.normal(0, _CHANNEL_SIZE, _CHANNEL_TERMS)).astype(np.float32)


def spec_augment(inputs: np.ndarray, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Hide stretches of time in features [T, bands] or samples [T], and of frequency in features."""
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
