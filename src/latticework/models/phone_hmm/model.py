"""What scores the states of phones: a few convolutions over time, or Gaussians, which are one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticework._runtime.files import StrPath
from latticework._runtime.store import load_arrays, save_arrays
from latticework.errors import FileError
from latticework.models.phone_hmm.spectra import BANDS, STEPS, MeanSpectrum, normalized
from latticework.models.phone_hmm.trellis import STATES

_KIND, _VERSION = "phone HMM", 1
_PRIOR_FRAMES = 50  # as which the training data's voice counts, so that one word is a safe recording
_LARGEST = 1e4  # of any number in a file, so that scores stay finite


class Layer(NamedTuple):
    """`weights` is [taps, inputs, outputs]. The taps are centred, and `dilation` frames apart."""

    weights: np.ndarray
    bias: np.ndarray
    dilation: int


@dataclass(frozen=True)
class PhoneHmm:
    """Monophones.

    Attributes:
        layers: with ReLUs between them. They end in a log-likelihood for each pdf.
        colour: that of the `MeanSpectrum` of the training data.
        acoustic_scale: what the trellis multiplies the scores by. Frames are far from independent.
        least_fit: the mean score along a path below which the network's edges are the better ones.
    """

    phones: tuple[str, ...]
    layers: Sequence[Layer]
    colour: np.ndarray
    acoustic_scale: float
    least_fit: float

    @property
    def voice(self) -> MeanSpectrum:
        """What is assumed of a speaker who is not known."""
        return MeanSpectrum(self.colour, _PRIOR_FRAMES)

    def scores(self, spectra: np.ndarray, voice: MeanSpectrum | None = None) -> np.ndarray:
        """float32 [T, pdfs]. The log of the ratio of each likelihood to the mean of its frame's."""
        values = normalized(spectra, voice or self.voice)
        for index, (weights, bias, dilation) in enumerate(self.layers):
            inputs = spliced(np.maximum(values, 0) if index else values, len(weights), dilation)
            values = inputs @ weights.reshape(-1, len(bias)) + bias
        values -= values.max(axis=1, keepdims=True)
        return values - np.log(np.exp(values.clip(-50)).mean(axis=1, keepdims=True))

    def save(self, path: StrPath) -> None:
        """The weights are rounded to float16."""
        arrays = {"colour": self.colour}
        for index, layer in enumerate(self.layers):
            arrays |= {f"weights.{index}": layer.weights.astype(np.float16), f"bias.{index}": layer.bias}
        dilations = [layer.dilation for layer in self.layers]
        meta: dict[str, object] = {"phones": self.phones, "dilations": dilations}
        meta |= {"acoustic_scale": self.acoustic_scale, "least_fit": self.least_fit}
        save_arrays(path, _KIND, _VERSION, arrays, meta)

    @classmethod
    def load(cls, path: StrPath) -> "PhoneHmm":
        arrays, meta = load_arrays(path, _KIND, _VERSION)
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            layers = [
                Layer(arrays[f"weights.{index}"].astype(np.float32), arrays[f"bias.{index}"], dilation)
                for index, dilation in enumerate(meta["dilations"])
            ]
            scale, fit = float(meta["acoustic_scale"]), float(meta["least_fit"])
            model = cls(tuple(meta["phones"]), layers, arrays["colour"], scale, fit)
            if all(np.abs(each).max() < _LARGEST for each in (np.array([scale, fit]), *arrays.values())):
                trial = model.scores(np.zeros((STEPS, BANDS), np.float32))
                if trial.shape == (1, 1 + STATES * len(model.phones)):
                    return model
        raise FileError(path, "the model is damaged: its parts do not fit together")


def spliced(values: np.ndarray, taps: int, dilation: int) -> np.ndarray:
    """[T, taps * D] from [T, D]. The first and the last frame repeat."""
    frames = np.arange(len(values))[:, None] + dilation * (np.arange(taps) - taps // 2)
    return values.take(frames, axis=0, mode="clip").reshape(len(values), -1)
