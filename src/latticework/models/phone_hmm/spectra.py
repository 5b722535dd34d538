"""Log mel spectra with a short window, their normalisation, and the moments at which they change."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latticework.io.audio.samples import excerpts
from latticework.transcript import Sound

SAMPLE_RATE, FRAME_RATE = 16_000, 100
STEPS, BANDS = 2, 24
"""A frame holds the spectra of its two halves."""

_HOP, _WINDOW, _FFT = SAMPLE_RATE // FRAME_RATE // STEPS, 192, 256
_SILENCE = 1e-10
_QUIETEST_SPEECH, _FLOOR = 2e-3, 3e-6  # of the power of loud speech
_CHANGE_STEPS, _CHANGE_FLOOR = 3, 7.0
_SHARPNESS, _REACH = (
    4,
    1.3,
)  # the power of the change, and the deviation in frames, that weigh an edge's places


def _filters() -> np.ndarray:
    mels = np.log1p(np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE) / 700)
    corners, step = np.linspace(np.log1p(50 / 700), np.log1p(7600 / 700), BANDS + 2, retstep=True)
    return (1 - abs(mels[:, None] - corners[1:-1]) / step).clip(0).astype(np.float32)


_FILTERS, _TAPER = _filters(), np.hanning(_WINDOW).astype(np.float32)


def spectra_of(samples: np.ndarray) -> np.ndarray:
    """float32 [STEPS * T, BANDS] for T frames of samples, of which the last may be cut short."""
    count = STEPS * -(-len(samples) // (STEPS * _HOP))
    padded = np.pad(samples, ((_WINDOW - _HOP) // 2 + 1, 2 * _WINDOW), "symmetric")
    windows = sliding_window_view(padded[1:] - 0.97 * padded[:-1], _WINDOW)[::_HOP][:count]
    spectrum = np.fft.rfft(windows * _TAPER, _FFT)
    return np.log((spectrum.real**2 + spectrum.imag**2) @ _FILTERS + np.float32(_SILENCE))


def stretches(sound: Sound, spans: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
    """The spectra of ranges of frames, which are in order."""
    ranges = [(start * STEPS * _HOP, end * STEPS * _HOP) for start, end in spans]
    for (start, end), samples in zip(ranges, excerpts(sound, SAMPLE_RATE, ranges), strict=True):
        yield spectra_of(np.pad(samples, (0, end - start - len(samples))))


class MeanSpectrum(NamedTuple):
    """The mean spectrum [BANDS] of some speech, less its level, and the frames that it comes from."""

    colour: np.ndarray
    frames: float

    @classmethod
    def of(cls, spectra: np.ndarray) -> "MeanSpectrum":
        return _analysed(spectra)[2]

    @classmethod
    def pooled(cls, voices: Iterable["MeanSpectrum"]) -> "MeanSpectrum":
        colours, frames = zip(*voices, strict=True)
        return cls(np.average(colours, axis=0, weights=frames).astype(np.float32), sum(frames))


def normalized(spectra: np.ndarray, prior: MeanSpectrum) -> np.ndarray:
    """Features [T, STEPS * BANDS]. The mean that they lose is that of their own speech and of the prior."""
    floored, level, voice = _analysed(spectra)
    return (floored - level - MeanSpectrum.pooled([voice, prior]).colour).reshape(-1, STEPS * BANDS) / 3


def _analysed(spectra: np.ndarray) -> tuple[np.ndarray, float, MeanSpectrum]:
    """The spectra over a floor, for digital silence and missing bands, and the speech's level and voice."""
    power = np.exp(spectra)
    levels = power.mean(axis=1)
    loud = float(np.percentile(levels, 95))
    floored = np.log(power + _FLOOR * loud)
    speech = floored[levels >= _QUIETEST_SPEECH * loud]
    level = float(speech.mean())
    return floored, level, MeanSpectrum(speech.mean(axis=0) - level, len(speech) / STEPS)


def snapped(edges: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Edges in frames, of any shape, each drawn to where the spectrum changes most. Their order stays."""
    distinct, ranks = np.unique(edges, return_inverse=True)
    floored = np.logaddexp(spectra, np.percentile(spectra, 95, axis=0) - _CHANGE_FLOOR)
    span = _CHANGE_STEPS
    sums = np.pad(floored, ((span + 1, span), (0, 0)), "edge").cumsum(axis=0, dtype=float)
    change = np.linalg.norm(sums[2 * span :] - 2 * sums[span:-span] + sums[: -2 * span], axis=1) + 1e-3
    at, far = distinct[:, None] * STEPS, round(4 * _REACH * STEPS)
    places = np.rint(at).astype(int) + np.arange(-far, far + 1)
    middles = np.concatenate([[[-1]], (at[1:] + at[:-1]) / 2, [[len(change)]]])
    weights = change.take(places, mode="clip") ** _SHARPNESS * np.exp(
        -(((places - at) / _REACH / STEPS) ** 2) / 2
    )
    weights *= (middles[:-1] < places) & (places < middles[1:])
    total = weights.sum(axis=1)
    moved = np.divide((weights * places).sum(axis=1), STEPS * total, out=1.0 * distinct, where=total > 0)
    return moved[ranks]
