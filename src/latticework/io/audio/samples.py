"""Samples in memory: their scale, their rate and their loudness."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np

from latticework.errors import LatticeworkError
from latticework.io.audio.mixing import Mixer
from latticework.transcript import LOUDNESS_RATE, Sound

BLOCK = 1 << 16  # samples
SAMPLE_RATES = range(1_000, 768_001)
_SILENCE = 1e-10


@dataclass(frozen=True)
class Samples:
    """Mono float32 audio in memory."""

    samples: np.ndarray
    sample_rate: int

    def expected_duration(self) -> float:
        return len(self.samples) / self.sample_rate

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Mono float32 samples at this rate, a few seconds at a time."""
        starts = range(0, len(self.samples), BLOCK)
        pieces = (Samples(self.samples[start : start + BLOCK], self.sample_rate) for start in starts)
        return resampled(pieces, sample_rate)


class Resampler:
    """Makes mono at another rate, block by block. Where the blocks are cut makes no difference."""

    def __init__(self, given_rate: int, sample_rate: int) -> None:
        self._given_rate, self._filter = given_rate, av.AudioResampler(rate=sample_rate, threads=1)
        self._mixer, self._is_needed = Mixer(given_rate), given_rate != sample_rate

    def convert(self, samples: np.ndarray) -> np.ndarray:
        """`samples` is float32, [N] or [N, channels]."""
        samples = self._mixer.mix(samples)
        if not (self._is_needed and len(samples)):
            return samples
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = self._given_rate
        return self._filtered(frame)

    def flush(self) -> np.ndarray:
        """The last few samples, which waited for what might follow them."""
        return self._filtered(None)

    def _filtered(self, frame: av.AudioFrame | None) -> np.ndarray:
        blocks = [block.to_ndarray()[0] for block in self._filter.resample(frame)]
        return np.concatenate([np.empty(0, np.float32), *blocks])


def resampled(pieces: Iterable[Samples], sample_rate: int) -> Iterator[np.ndarray]:
    """Consecutive pieces of one rate as blocks at this rate."""
    resampler = None
    for piece in pieces:
        resampler = resampler or Resampler(piece.sample_rate, sample_rate)
        yield resampler.convert(piece.samples)
    if resampler and len(last := resampler.flush()):
        yield last


def excerpts(sound: Sound, sample_rate: int, ranges: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
    """Ranges of samples, in the order of their starts, as far as the sound goes. It is never held whole."""
    blocks, held, position = sound.blocks(sample_rate), np.empty(0, np.float32), 0
    for start, end in ranges:
        while position + len(held) < end and (block := next(blocks, None)) is not None:
            passed = min(start - position, len(held))
            held, position = np.concatenate([held[passed:], block]), position + passed
        yield held[start - position : end - position]


def checked_rate(sample_rate: int) -> int:
    if sample_rate not in SAMPLE_RATES:
        raise LatticeworkError(f"sample_rate is {sample_rate!r}, and must be whole Hz from 1,000 to 768,000")
    return int(sample_rate)


def float_samples(given: np.ndarray) -> np.ndarray:
    """float32 with a full scale of 1, from floats or PCM in one or two axes."""
    if given.dtype.kind not in "iuf" or given.ndim not in (1, 2):
        raise LatticeworkError(
            f"audio must be a path or samples in 1 or 2 axes, not {given.dtype} {given.shape}"
        )
    samples = given.astype(np.float32, copy=False)
    if given.dtype.kind != "f":
        # Python's own integers arrive as 64 bits wide, and nobody records those: they are 16-bit samples.
        full_scale = 2.0 ** (8 * given.itemsize - 1) if given.itemsize < 8 else 2.0**15
        return samples / full_scale - (given.dtype.kind == "u")
    if not np.isfinite(samples).all():
        raise LatticeworkError("the audio holds NaN or infinite samples")
    return samples


def loudness(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The power in dB below full scale, float32, `LOUDNESS_RATE` values a second. Silence is -100.

    The signal is differenced first, so that hum and a constant offset count little and consonants count.
    """
    count = -(-len(samples) * LOUDNESS_RATE // sample_rate)
    edges = np.arange(count + 1) * sample_rate // LOUDNESS_RATE  # unevenly spaced at 22,050 Hz
    squares = np.zeros(edges[-1], np.float32)
    np.square(np.diff(samples), out=squares[1 : len(samples)])
    power = np.add.reduceat(squares, edges[:-1]) / np.diff(edges).astype(np.float32)
    return 10 * np.log10(power + np.float32(_SILENCE))
