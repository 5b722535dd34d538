"""Features as torch's front ends compute them, at 16 kHz. `models.features` has Kaldi's."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FFT, WINDOW, HOP = 512, 400, 160  # samples
BANDS, NYQUIST = 80, 8000


def slaney_corners(bands: int = BANDS) -> np.ndarray:
    """Slaney's mel scale is linear up to 15 mel at 1 kHz, and then rises 27 mel for each factor of 6.4."""
    mels = np.linspace(0, 15 + 27 * np.log(NYQUIST / 1000) / np.log(6.4), bands + 2)
    return np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))


class MelBank:
    """Triangular filters between frequencies in Hz, on a window of WINDOW samples that is padded to `fft`."""

    def __init__(self, corners: np.ndarray, window: np.ndarray, fft: int = FFT) -> None:
        self._fft, self.areas = fft, np.float32((corners[2:] - corners[:-2]) / 2)
        bins = np.linspace(0, NYQUIST, fft // 2 + 1)
        filters = np.array([np.interp(bins, each, [0, 1, 0]) for each in sliding_window_view(corners, 3)])
        # They are sparse. As a matrix product they would also wake BLAS's threads, which spin beside ours.
        bands, self._bins = np.nonzero(filters)
        self._weights, self._firsts = (
            filters[bands, self._bins].astype("f4"),
            bands.searchsorted(range(len(filters))),
        )
        self._window = window.astype(np.float32)

    def power(self, padded: np.ndarray, frames: int) -> np.ndarray:
        """float32 [frames, bands]. Frame t is centred on sample t * HOP, after fft / 2 samples of padding."""
        pieces = sliding_window_view(padded[(self._fft - WINDOW) // 2 :], WINDOW)[::HOP][:frames]
        spectra = np.fft.rfft(pieces * self._window, self._fft)
        power = spectra.real**2 + spectra.imag**2
        return np.add.reduceat(power.take(self._bins, axis=1) * self._weights, self._firsts, axis=1)


def standardized(clip: np.ndarray) -> np.ndarray:
    """Samples as wav2vec 2.0 takes them."""
    return (clip - clip.mean()) / np.sqrt(clip.var() + 1e-7)


def nemo_features(clip: np.ndarray, bank: MelBank, normalize: bool = True) -> np.ndarray:
    """Log mel energies [T, bands], by default with each band's mean and variance normalised."""
    emphasised = np.append(clip[:1], clip[1:] - 0.97 * clip[:-1])
    bands = np.log(bank.power(np.pad(emphasised, FFT // 2), len(clip) // HOP) / bank.areas + 2**-24)
    return (bands - bands.mean(axis=0)) / (bands.std(axis=0, ddof=1) + 1e-5) if normalize else bands
