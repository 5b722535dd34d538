"""What CTC training needs of a network, whether it is new or pretrained."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from latticework.nn import ctc_loss
from latticework.text import join_words
from latticework.train.ctc.corpus import Example
from latticework.vocabulary import Vocabulary

BLANK, SPACE = "<pad>", "|"  # as transformers names them

_SMOOTHING = 0.01  # of each frame: far less than suits a decoder, since there are many frames to a token

Random = np.random.Generator | None
"""What augments the audio in training. None leaves it as it is."""


class Batch(NamedTuple):
    """Padded inputs [B, T, ...], the length [B] of each, and its labels."""

    inputs: Tensor
    lengths: Tensor
    labels: list[list[int]]


class Recipe(NamedTuple):
    """How long and how boldly to train. `batch_seconds` is the audio of one step, over all processes."""

    epochs: int
    learning_rate: float
    batch_seconds: float

    @classmethod
    def of(cls, hours: float, learning_rate: float, fewest_epochs: int, fewest_steps: int) -> "Recipe":
        """A batch is 16 s for ten minutes of speech, a minute for five hours, and 200 s for a hundred."""
        seconds = min(max(32 * hours**0.4, 8), hours * 3600)
        epochs = round(fewest_steps * seconds / (hours * 3600))
        return cls(max(epochs, fewest_epochs), learning_rate, seconds)


class Learner(nn.Module, ABC):
    """A network with its way of taking audio and text.

    Attributes:
        origin: the name of the pretrained model that it began as, if any.
        stride: samples per frame.
    """

    origin: str | None = None
    vocabulary: Vocabulary
    sample_rate: int
    stride: int

    @abstractmethod
    def recipe(self, hours: float) -> Recipe:
        """The defaults for a corpus of this size."""

    @abstractmethod
    def batch(self, clips: list[np.ndarray], labels: list[list[int]], length: int, rng: Random) -> Batch:
        """The inputs are padded as for `length` samples."""

    @abstractmethod
    def logits(self, clip: np.ndarray) -> Tensor:
        """[T, V] for one clip as it is."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over the batch."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what `load_model` reads."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def labels(self, words: Sequence[str]) -> list[int]:
        """Raises KeyError if the vocabulary cannot spell the words."""
        return [self._columns[token] for token in self.vocabulary.match_case(spell(words))]

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {token: column for column, token in enumerate(self.vocabulary.tokens)}

    def ctc_loss(self, logits: Tensor, frames: Tensor, labels: list[list[int]]) -> Tensor:
        """For logits [B, T, V], of which each item has so many `frames`."""
        return ctc_loss(
            logits.transpose(0, 1),
            torch.tensor([label for row in labels for label in row], dtype=torch.long),
            frames,
            [len(row) for row in labels],
            self.vocabulary.blank,
            reduction="sum",
            from_logits=True,
            label_smoothing=_SMOOTHING,
        )


def character_vocabulary(examples: Iterable[Example]) -> Vocabulary:
    characters = {character for example in examples for word in example.words for character in word}
    return Vocabulary([BLANK, SPACE, *sorted(characters)])


def spell(words: Sequence[str]) -> str:
    """One character for each token. Two Chinese characters need no mark between them."""
    return join_words(words).replace(" ", SPACE)
