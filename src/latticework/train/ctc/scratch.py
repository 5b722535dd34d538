"""Training a Conformer from scratch, in a size that suits the corpus."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from latticework.models.conformer import normalized, save_conformer
from latticework.models.features import FRAME_RATE, filterbank
from latticework.nn.attention_decoder import teacher_forcing
from latticework.nn.conformer import Conformer, Shape
from latticework.train.ctc.augment import recoloured, spec_augment
from latticework.train.ctc.corpus import Example
from latticework.train.ctc.learner import Batch, Learner, Random, Recipe, character_vocabulary, spell
from latticework.trellis.targets import frames_needed

# Up to so many hours: the width, the encoder's depth and the decoder's.
_SIZES = ((2, 144, 4, 2), (20, 144, 8, 2), (200, 256, 12, 4), (np.inf, 384, 12, 6))
_HERTZ_A_BAND = 200  # of the sample rate: 40 bands at 8 kHz, and 80 at 16 kHz
_DROPOUT, _DECODER_SMOOTHING = 0.1, 0.1
_HEADROOM = 1.0  # on average, in the natural log of power
_FINEST, _COARSEST = 2, 4
_FITTING_SHARE = 0.999


class ConformerLearner(Learner):
    def __init__(self, examples: Sequence[Example], sample_rate: int, attention_weight: float) -> None:
        super().__init__()
        self.vocabulary, self.sample_rate = character_vocabulary(examples), sample_rate
        self._attention_weight = attention_weight
        seconds = np.array([example.length for example in examples]) / sample_rate
        self._longest_seconds = float(seconds.max())
        width, depth, decoder_depth = next(size for most, *size in _SIZES if seconds.sum() <= most * 3600)
        shape = Shape(
            bands=sample_rate // _HERTZ_A_BAND,
            tokens=len(self.vocabulary),
            subsampling=_subsampling(examples, seconds),
            width=width,
            depth=depth,
            decoder_depth=decoder_depth if attention_weight else 0,
        )
        self.network = Conformer(shape, _DROPOUT)
        self.stride = shape.subsampling * sample_rate // FRAME_RATE

    def recipe(self, hours: float) -> Recipe:
        return Recipe.of(hours, 0.3 / self.network.shape.width, fewest_epochs=30, fewest_steps=2000)

    def batch(self, clips: list[np.ndarray], labels: list[list[int]], length: int, rng: Random) -> Batch:
        rows = [self._features(clip, rng) for clip in clips]
        frames = length * FRAME_RATE // self.sample_rate + 1
        inputs = torch.from_numpy(np.stack([np.pad(row, ((0, frames - len(row)), (0, 0))) for row in rows]))
        return Batch(inputs.to(self.device), torch.tensor([*map(len, rows)], device=self.device), labels)

    def _features(self, clip: np.ndarray, rng: Random) -> np.ndarray:
        bands = filterbank(clip, self.sample_rate, self.network.shape.bands)
        if rng is None:
            return normalized(bands)
        features = recoloured(normalized(bands, rng.exponential(_HEADROOM)), rng)
        return spec_augment(features, len(bands) / FRAME_RATE, rng)

    def logits(self, clip: np.ndarray) -> Tensor:
        inputs, lengths, _ = self.batch([clip], [[]], len(clip), None)
        return self.network(inputs, lengths).logits[0]

    def forward(self, batch: Batch) -> Tensor:
        logits, memory, frames = self.network(batch.inputs, batch.lengths)
        loss = self.ctc_loss(logits, frames, batch.labels)
        if self.network.decoder is None:
            return loss
        inputs, targets = (each.to(self.device) for each in teacher_forcing(batch.labels))
        predicted = self.network.decoder(inputs, memory, frames).float()
        attention_loss = torch.nn.functional.cross_entropy(
            predicted.flatten(0, 1), targets.flatten(), reduction="sum", label_smoothing=_DECODER_SMOOTHING
        )
        return loss.lerp(attention_loss, self._attention_weight)  # joint CTC and attention, arXiv:1609.06773

    def save(self, folder: Path) -> None:
        save_conformer(self.network, self.vocabulary, self.sample_rate, folder, self._longest_seconds)


def _subsampling(examples: Sequence[Example], seconds: np.ndarray) -> int:
    """The longest frames, which are the cheapest, that leave room for the tokens of the fastest speech."""
    needed = np.array([frames_needed([*spell(example.words)]) for example in examples])
    room = seconds * FRAME_RATE / needed.clip(1)
    plausible = room[room >= _FINEST]
    tightest = np.quantile(plausible, 1 - _FITTING_SHARE, method="lower") if len(plausible) else _FINEST
    return min(int(tightest), _COARSEST)
