"""Log mel filterbanks and MFCCs, as Kaldi computes them with `--snip-edges=false --use-energy=false`.

Frame t is a window of 25 ms centred on the t-th 10 ms, and the audio is mirrored at its ends. In place of
Kaldi's random dither, each band gains the power that the dither adds on average. Digital silence then
looks like the quietest noise, and the same audio always gives the same features.

With a frame in each SIMD lane, this is about ten times as fast as kaldi-native-fbank, the tests' oracle.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, load, spread, store
from latticework.errors import LatticeworkError
from latticework.io.audio import Audio, as_source

SAMPLE_RATES = (8000, 16000)
"""Those of the models that we train."""

FRAME_RATE = 100
CEPSTRA, BANDS = 13, 23

_WINDOW_SECONDS = 0.025
_PREEMPHASIS = 0.97
_LOWEST_HZ = 20.0
_LIFTER = 22
_ROUNDING = 0.01
_FULL_SCALE = 32768.0  # Kaldi's samples are 16-bit integers
_REAL, _IMAGINARY = 0, WIDTH  # the halves of a row of the spectrum


class _Analysis(NamedTuple):
    """Tables for an FFT of N real points, which is done as one of N / 2 complex points."""

    hop: int
    window: np.ndarray
    places: np.ndarray  # [N / 2], the bit-reversed order
    turns: np.ndarray  # [N / 2, 2], the real and imaginary part of exp(-2πik / N)
    filters: np.ndarray  # [bands, N / 2]
    extents: np.ndarray  # [bands, 2], the range in which each filter is not 0
    floor: np.ndarray  # [bands], the power of a dither of one step


def filterbank(audio: Audio, sample_rate: int = 16000, bands: int = BANDS) -> np.ndarray:
    """float32 [T, bands] for a file, which is resampled to `sample_rate`, or for samples at that rate."""
    blocks = as_source(audio, sample_rate).blocks(sample_rate)
    return np.concatenate([*filterbank_blocks(blocks, sample_rate, bands)])


def lhotse_filterbank(samples: np.ndarray, sample_rate: int, bands: int) -> np.ndarray:
    """As Lhotse computes them: up to 400 Hz below the Nyquist frequency, at a full scale of 1, undithered."""
    analysis = _analysis(sample_rate, bands, 400)
    size, hop = len(analysis.window), analysis.hop
    power = np.empty(((len(samples) + hop // 2) // hop, bands), np.float32)
    _band_powers(np.pad(samples, (size // 2 - hop // 2, size), "symmetric"), analysis, power)
    return np.log(np.maximum(power / _FULL_SCALE**2, np.finfo(np.float32).eps))


def mfcc(audio: Audio, sample_rate: int = 16000) -> np.ndarray:
    """float32 [T, 13] for a file, which is resampled to `sample_rate`, or for samples at that rate."""
    return mfcc_of_blocks(as_source(audio, sample_rate).blocks(sample_rate), sample_rate)


def mfcc_of_blocks(blocks: Iterable[np.ndarray], sample_rate: int) -> np.ndarray:
    """`mfcc` for consecutive blocks of mono float32 samples."""
    return np.concatenate([bands @ _cosines() for bands in filterbank_blocks(blocks, sample_rate, BANDS)])


def audible(cepstra: np.ndarray) -> np.ndarray:
    """bool [T], the frames above the quietest level among them. That leaves out digital silence."""
    return cepstra[:, 0] > cepstra[:, 0].min(initial=np.inf) + _ROUNDING


def filterbank_blocks(blocks: Iterable[np.ndarray], sample_rate: int, bands: int) -> Iterator[np.ndarray]:
    """At least one block of frames. Where the samples are cut makes no difference."""
    analysis = _analysis(sample_rate, bands)
    size, hop = len(analysis.window), analysis.hop
    lead = size // 2 - hop // 2
    pending, samples, done = np.empty(0, np.float32), 0, 0
    for block in blocks:
        pending, samples = np.concatenate([pending, block]), samples + len(block)
        if len(pending) >= 2 * size:
            pending = pending if done else np.concatenate([pending[:lead][::-1], pending])
            count = (len(pending) - size) // hop  # a window's worth is kept, to be mirrored at the end
            yield _log_bands(pending, count, analysis)
            pending, done = pending[count * hop :], done + count
    count = (samples + hop // 2) // hop - done
    if count:
        pending = np.pad(pending, (0 if done else lead, size), "symmetric")
    yield _log_bands(pending, count, analysis)


def _log_bands(samples: np.ndarray, count: int, analysis: _Analysis) -> np.ndarray:
    power = np.empty((count, len(analysis.filters)), np.float32)
    _band_powers(samples, analysis, power)
    return np.log(np.nan_to_num(power, copy=False) + analysis.floor)


@functools.cache
def _cosines() -> np.ndarray:
    """[BANDS, CEPSTRA]: the orthonormal DCT (Davis and Mermelstein, 1980), and the lifter."""
    orders = np.arange(CEPSTRA)
    cosines = np.cos(np.pi / BANDS * np.outer(np.arange(BANDS) + 0.5, orders))
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER)
    return (cosines / np.linalg.norm(cosines, axis=0) * lifter).astype(np.float32)


@functools.cache
def _analysis(sample_rate: int, bands: int, unused_hz: int = 0) -> _Analysis:
    size = int(sample_rate * _WINDOW_SECONDS)
    bits = math.ceil(math.log2(size)) - 1
    points = np.arange(2**bits)
    filters = _mel_filters(points * sample_rate / 2 / len(points), sample_rate / 2 - unused_hz, max(bands, 0))
    if bands < 1 or not filters.any(axis=1).all():
        raise LatticeworkError(f"audio at {sample_rate} Hz cannot be split into {bands} mel bands")
    window = np.hanning(size) ** 0.85
    turns = np.exp(-1j * np.pi * points / len(points))
    return _Analysis(
        hop=sample_rate // FRAME_RATE,
        window=(window * _FULL_SCALE).astype(np.float32),
        places=np.array([int(f"{point:0{bits}b}"[::-1], 2) for point in points]),
        turns=np.stack([turns.real, turns.imag], axis=1).astype(np.float32),
        filters=filters.astype(np.float32),
        extents=np.array([row.nonzero()[0][[0, -1]] + (0, 1) for row in filters]),
        floor=(filters @ abs(1 - _PREEMPHASIS * turns) ** 2 * (window @ window)).astype(np.float32),
    )


def _mel_filters(frequencies: np.ndarray, highest: float, bands: int) -> np.ndarray:
    mels, (low, high) = np.log1p(frequencies / 700), np.log1p(np.array([_LOWEST_HZ, highest]) / 700)
    corners, step = np.linspace(low, high, bands + 2, retstep=True)
    return (1 - abs(mels - corners[1:-1, None]) / step).clip(0)


@kernel
def _band_powers(samples: np.ndarray, analysis: _Analysis, power: np.ndarray) -> None:
    """Each lane holds one frame, so every step is the plain scalar algorithm."""
    points = len(analysis.places)
    frames = np.zeros((2 * points, WIDTH), np.float32)
    spectrum = np.empty((points, 2 * WIDTH), np.float32)
    bins = np.empty((points, WIDTH), np.float32)
    band_power = np.empty(WIDTH, np.float32)
    for first in range(0, len(power), WIDTH):
        count = min(WIDTH, len(power) - first)
        for lane in range(count):
            frame = samples[(first + lane) * analysis.hop :]
            for i in range(len(analysis.window)):
                frames[i, lane] = frame[i]
        _shape_frames(frames, analysis.window)
        for point in range(points):
            store(spectrum, (analysis.places[point], _REAL), load(frames, (2 * point, 0)))
            store(spectrum, (analysis.places[point], _IMAGINARY), load(frames, (2 * point + 1, 0)))
        _transform(spectrum, analysis.turns)
        _real_power(spectrum, analysis.turns, bins)
        for band in range(len(analysis.filters)):
            total = spread(np.float32(0))
            for point in range(analysis.extents[band, 0], analysis.extents[band, 1]):
                total = total + load(bins, (point, 0)) * analysis.filters[band, point]
            store(band_power, 0, total)
            for lane in range(count):
                power[first + lane, band] = band_power[lane]


@inline
def _shape_frames(frames: np.ndarray, window: np.ndarray) -> None:
    """Remove the mean, emphasise the treble, and apply the window."""
    total = spread(np.float32(0))
    for i in range(len(window)):
        total = total + load(frames, (i, 0))
    mean = total / len(window)
    before = load(frames, (0, 0)) - mean
    for i in range(len(window)):
        sample = load(frames, (i, 0)) - mean
        store(frames, (i, 0), (sample - before * _PREEMPHASIS) * window[i])
        before = sample


@inline
def _complex_at(spectrum: np.ndarray, point: int) -> tuple:
    return load(spectrum, (point, _REAL)), load(spectrum, (point, _IMAGINARY))


@inline
def _turned(number: tuple, turns: np.ndarray, index: int) -> tuple:
    (real, imaginary), cosine, sine = number, turns[index, 0], turns[index, 1]
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@inline
def _transform(spectrum: np.ndarray, turns: np.ndarray) -> None:
    """A complex FFT in place, from the bit-reversed order."""
    half = 1
    while half < len(spectrum):
        step = len(spectrum) // half
        for start in range(0, len(spectrum), 2 * half):
            for i in range(half):
                low, high = start + i, start + i + half
                real, imaginary = _complex_at(spectrum, low)
                odd_real, odd_imaginary = _turned(_complex_at(spectrum, high), turns, i * step)
                store(spectrum, (low, _REAL), real + odd_real)
                store(spectrum, (low, _IMAGINARY), imaginary + odd_imaginary)
                store(spectrum, (high, _REAL), real - odd_real)
                store(spectrum, (high, _IMAGINARY), imaginary - odd_imaginary)
        half *= 2


@inline
def _real_power(spectrum: np.ndarray, turns: np.ndarray, bins: np.ndarray) -> None:
    """The power of the real signal whose even and odd samples were transformed as one complex signal.

    No filter reaches down to bin 0, which is left out.
    """
    for point in range(1, len(spectrum)):
        a, b = _complex_at(spectrum, point)
        c, d = _complex_at(spectrum, len(spectrum) - point)
        odd_real, odd_imaginary = _turned((b + d, c - a), turns, point)
        real, imaginary = a + c + odd_real, b - d + odd_imaginary
        store(bins, (point, 0), (real * real + imaginary * imaginary) * 0.25)
