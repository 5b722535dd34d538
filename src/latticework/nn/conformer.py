"""A compact Conformer (arXiv:2005.08100) with a CTC output and, if wanted, an attention decoder.

An item's result does not depend on its batch: padding is masked throughout, and there is no batch norm.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from latticework.nn.attention_decoder import AttentionDecoder
from latticework.nn.layers import HEADS, Attention, SequenceDropout, feed_forward, padding_bias, within

_CHANNELS = 32
_KERNEL = 15


@dataclass(frozen=True)
class Shape:
    """The sizes of a network. Each of its frames stands for `subsampling` frames of `bands` features."""

    bands: int
    tokens: int
    subsampling: int
    width: int
    depth: int
    decoder_depth: int


class Encoded(NamedTuple):
    """CTC logits [B, T, V], the decoder's memory [B, T, width], and the frames [B] of each item."""

    logits: Tensor
    memory: Tensor
    lengths: Tensor


class Conformer(nn.Module):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.front = _Subsampling(shape)
        self.blocks = nn.ModuleList(_Block(shape.width, dropout) for _ in range(shape.depth))
        self.output = nn.Linear(shape.width, shape.tokens)
        self.decoder = (
            AttentionDecoder(shape.tokens, shape.width, shape.decoder_depth, dropout)
            if shape.decoder_depth
            else None
        )

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        """For features [B, frames, bands], which are 0 past their `lengths`."""
        lengths = -(-lengths // self.shape.subsampling)
        hidden = self.front(features, lengths)
        frames = hidden.shape[1]
        bias = _distance_bias(frames, hidden.device) + padding_bias(lengths, frames)
        present = within(lengths, frames)[:, :, None]
        for block in self.blocks:
            hidden = block(hidden, bias, present)
        return Encoded(self.output(hidden), hidden, lengths)


def _distance_bias(frames: int, device: torch.device) -> Tensor:
    """[HEADS, T, T]. Each head discounts distance at a rate of its own, as in ALiBi (arXiv:2108.12409).

    Unlike learned positions, this holds for clips far longer than those of training.
    """
    places = torch.arange(frames, device=device)
    slopes = 0.5 * 0.35 ** torch.arange(HEADS, device=device)
    return -slopes[:, None, None] * (places[:, None] - places).abs()


class _Subsampling(nn.Module):
    """Two convolutions over time and frequency. Frame t is centred on the features that it stands for."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.step = shape.subsampling
        self.first = nn.Conv2d(1, _CHANNELS, (self.step + 4, 5), (self.step, 2), padding=2)
        self.second = nn.Conv2d(_CHANNELS, _CHANNELS, 3, (1, 2), padding=1)
        self.last = nn.Sequential(
            nn.Linear(_CHANNELS * -(-shape.bands // 4), shape.width), nn.LayerNorm(shape.width)
        )

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        image = nn.functional.pad(features, (0, 0, 0, -features.shape[1] % self.step))[:, None]
        hidden = self.first(image).contiguous(memory_format=torch.channels_last).relu()
        hidden = self.second(hidden * within(lengths, hidden.shape[2])[:, None, :, None]).relu()
        return self.last(hidden.permute(0, 2, 3, 1).flatten(2)).float()


class _Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.before, self.after = feed_forward(width), feed_forward(width)
        self.attention_norm, self.attention = nn.LayerNorm(width), Attention(width)
        self.convolution = _Convolution(width)
        self.norm, self.drop = nn.LayerNorm(width), SequenceDropout(dropout)

    def forward(self, hidden: Tensor, bias: Tensor, present: Tensor) -> Tensor:
        hidden = hidden.add(self.drop(self.before(hidden)), alpha=0.5)
        normed = self.attention_norm(hidden)
        hidden = hidden + self.drop(self.attention(normed, self.attention.project(normed), bias))
        hidden = hidden + self.drop(self.convolution(hidden, present))
        return self.norm(hidden.add(self.drop(self.after(hidden)), alpha=0.5))


class _Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU())
        self.depthwise = nn.Conv2d(width, width, (1, _KERNEL), padding=(0, _KERNEL // 2), groups=width)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, hidden: Tensor, present: Tensor) -> Tensor:
        # As an image one row high, [B, T, width] is channels-last, for which torch has its fast kernels.
        image = (self.gate(hidden) * present)[:, None].permute(0, 3, 1, 2)
        # In bfloat16, oneDNN never finishes generating this kernel for some shapes.
        with torch.autocast("cpu", enabled=False):
            mixed = self.depthwise(image.float())
        return self.output(mixed.permute(0, 2, 3, 1)[:, 0])
