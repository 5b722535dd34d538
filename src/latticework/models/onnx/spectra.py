"""Mel spectra as torch's front ends compute them, at 16 kHz. `models.features` has Kaldi's."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FFT, WINDOW, HOP = 512, 400, 160  # samples
BANDS, NYQUIST = 80, 8000


class MelBank:
    """Triangular filters between BANDS + 2 frequencies in Hz, on a window of WINDOW samples."""

    def __init__(self, corners: np.ndarray, window: np.ndarray) -> None:
        bins = np.linspace(0, NYQUIST, FFT // 2 + 1)
        filters = np.array([np.interp(bins, each, [0, 1, 0]) for each in sliding_window_view(corners, 3)])
        # They are sparse. As a matrix product they would also wake BLAS's threads, which spin beside ours.
        bands, self._bins = np.nonzero(filters)
        self._weights, self._firsts = (
            filters[bands, self._bins].astype("f4"),
            bands.searchsorted(range(BANDS)),
        )
        self._window = window.astype(np.float32)

    def power(self, padded: np.ndarray, frames: int) -> np.ndarray:
        """float32 [frames, BANDS]. Frame t is centred on sample t * HOP, after FFT / 2 samples of padding."""
        pieces = sliding_window_view(padded[(FFT - WINDOW) // 2 :], WINDOW)[::HOP][:frames]
        spectra = np.fft.rfft(pieces * self._window, FFT)
        power = spectra.real**2 + spectra.imag**2
        return np.add.reduceat(power.take(self._bins, axis=1) * self._weights, self._firsts, axis=1)
