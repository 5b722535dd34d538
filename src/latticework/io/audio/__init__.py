"""Audio of any container, rate and channel count, read in blocks as mono samples."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio.mixing import Mixer
from latticework.io.audio.recording import Recording
from latticework.io.audio.samples import Resampler, Samples, checked_rate, float_samples, loudness, resampled

__all__ = [
    "Audio",
    "Recording",
    "Resampler",
    "Samples",
    "Source",
    "as_channels",
    "as_source",
    "checked_rate",
    "float_samples",
    "loudness",
    "read_audio",
    "resampled",
]

Source: TypeAlias = Recording | Samples
Audio: TypeAlias = StrPath | Source | ArrayLike


def read_audio(audio: Audio, sample_rate: int) -> np.ndarray:
    """All of a file as mono float32 samples at this rate."""
    return np.concatenate([np.empty(0, np.float32), *as_source(audio).blocks(sample_rate)])


def as_source(audio: Audio, sample_rate: int | None = None) -> Source:
    """Take a path, or samples with their rate: floats or PCM, [N], [N, channels] or [channels, N]."""
    if isinstance(audio, Recording | Samples):
        return audio
    if isinstance(audio, str | os.PathLike):
        return Recording(Path(audio))
    samples, rate = _array(audio, sample_rate)
    return Samples(Mixer(rate).mix(samples), rate)


def as_channels(audio: Audio, sample_rate: int | None = None) -> list[Source]:
    """Each channel, on its own, of what `as_source` would mix."""
    if not isinstance(audio, Source | str | os.PathLike):
        samples, rate = _array(audio, sample_rate)
        return [Samples(np.ascontiguousarray(channel), rate) for channel in samples.T]
    source = as_source(audio)
    if isinstance(source, Samples) or source.channel is not None:
        return [source]
    if source.path.is_fifo() or source.path.is_char_device():
        raise FileError(source.path, "a pipe can be read only once, so its channels cannot be split")
    return [replace(source, channel=channel) for channel in range(source.channel_count() or 1)]


def _array(audio: ArrayLike, sample_rate: int | None) -> tuple[np.ndarray, int]:
    """float32 [N, channels], and the rate. Of two axes, the channels are the shorter."""
    if sample_rate is None:
        raise LatticeworkError("an array of samples needs sample_rate=")
    rate, samples = checked_rate(sample_rate), float_samples(np.asarray(audio))
    if samples.ndim == 1 or not samples.size:
        return samples.reshape(-1, 1), rate
    return samples.T if len(samples) <= samples.shape[1] else samples, rate
