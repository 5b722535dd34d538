"""The first layers of pretrained networks, run a second or so at a time.

Their outputs are by far the largest of a network. In tiles they stay in the cache, and need no fresh pages.
"""

from typing import Any

import torch
from torch import Tensor, nn


class TiledWaveEncoder(nn.Module):
    """wav2vec2's convolutions over the waveform.

    The first layer's output is normalised over the whole clip. It is linear in patches of the waveform,
    so its mean and variance follow from theirs, and fold into its weights.
    """

    _TILE_FRAMES = 50

    def __init__(self, layers: Any) -> None:
        super().__init__()
        first = layers[0]
        self.filters, self.norm, self.activation = (
            first.conv.weight[:, 0].clone(),
            first.layer_norm,
            first.activation,
        )
        self.patch, self.hop = first.conv.kernel_size[0], first.conv.stride[0]
        self.rest = nn.Sequential(*layers[1:])
        self.reach = self.stride = 1  # of one output frame, in patches
        for layer in layers[1:]:
            self.reach += (layer.conv.kernel_size[0] - 1) * self.stride
            self.stride *= layer.conv.stride[0]

    def forward(self, waveforms: Tensor) -> Tensor:
        return torch.cat([self._encode(waveform) for waveform in waveforms]).transpose(1, 2)

    def _encode(self, waveform: Tensor) -> Tensor:
        """[samples] to [1, frames, channels]."""
        patches = waveform.unfold(0, self.patch, self.hop)
        patches = patches - patches.mean(0)
        variance = (self.filters @ (patches.T @ patches / len(patches)) * self.filters).sum(1)
        filters = self.filters * (self.norm.weight / (variance.clamp_min(0) + self.norm.eps).sqrt())[:, None]

        step = self._TILE_FRAMES * self.stride
        tiles = []
        for start in range(0, len(patches) - self.reach + 1, step):
            tile = patches[start : start + step - self.stride + self.reach]
            hidden = self.activation(nn.functional.linear(tile, filters, self.norm.bias))
            tiles.append(self.rest(hidden.T[None]).transpose(1, 2))
        return torch.cat(tiles, 1)


class TiledSubsampling(nn.Module):
    """Parakeet's strided convolutions over its features, [1, channels, T, bands]."""

    _TILE_FRAMES = 16

    def __init__(self, subsampling: Any) -> None:
        super().__init__()
        self.layers = nn.Sequential(*subsampling.layers)
        self.factor = subsampling.stride**subsampling.num_layers
        self.margin = subsampling.padding  # output frames that a tile's own padding can reach

    def forward(self, features: Tensor) -> Tensor:
        tiles = []
        for start in range(0, -(-features.shape[2] // self.factor), self._TILE_FRAMES):
            first, stop = max(start - self.margin, 0), start + self._TILE_FRAMES + self.margin
            tile = self.layers(features[:, :, first * self.factor : stop * self.factor])
            tiles.append(tile[:, :, start - first :][:, :, : self._TILE_FRAMES])
        return torch.cat(tiles, 2)
