"""Fitting a pretrained network to the hardware, for inference."""

from typing import Any

import torch
from torch import Tensor, nn

from latticework.acoustic.cpu_layers import (
    ChannelsLastConv,
    Int8Linear,
    MakeLinear,
    PackedLinear,
    PointwiseConv,
)

# Families whose code calls its layers and never reads their weights, so that the layers can be replaced.
_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "data2vec-audio", "unispeech", "unispeech-sat")
_PARAKEET = "parakeet_ctc"


def tune(network: Any, device: torch.device, exact: bool) -> torch.dtype:
    """Change a float32 network in place, and return the type of the input that it now takes.

    With `exact`, all arithmetic stays float32.
    """
    if device.type == "cuda" and not exact and torch.cuda.is_bf16_supported(including_emulation=False):
        network.to(torch.bfloat16)
        return torch.bfloat16
    cpu, model_type = torch.cpu.get_capabilities(), network.config.model_type
    if device.type != "cpu" or not cpu.get("avx2") or not torch.backends.mkldnn.is_available():
        return torch.float32
    import os

    # Without these instructions, bfloat16 is emulated slowly and sums of 8-bit products saturate.
    int8 = (
        not exact
        and model_type == _PARAKEET
        and (cpu.get("avx512_vnni") or cpu.get("avx_vnni"))
        and not os.environ.get("NO8")
    )
    dtype = torch.bfloat16 if not exact and not int8 and cpu.get("avx512_bf16") else torch.float32
    network.to(dtype)
    if model_type == _PARAKEET:
        for block in network.encoder.layers:
            _replace_layers(block, Int8Linear if int8 else PackedLinear)
            block.self_attn.relative_k_proj = _RelativeKeys(block.self_attn.relative_k_proj)
        network.encoder.subsampling.to(memory_format=torch.channels_last)
        _replace_layers(network.encoder.subsampling, PackedLinear)
    elif model_type in _WAV2VEC2_FAMILY:
        base = network.base_model
        if getattr(network.config, "feat_extract_norm", None) == "group":
            base.feature_extractor = _TiledWaveEncoder(base.feature_extractor.conv_layers)
        _replace_layers(base, PackedLinear)
    return dtype


def _replace_layers(parent: nn.Module, make_linear: MakeLinear) -> None:
    for name, layer in list(parent.named_children()):
        if isinstance(layer, nn.Linear):
            setattr(parent, name, make_linear(layer.weight, layer.bias))
        elif not isinstance(layer, nn.Conv1d):
            _replace_layers(layer, make_linear)
        elif layer.kernel_size == layer.stride == (1,) and layer.groups == 1:
            setattr(parent, name, PointwiseConv(layer, make_linear))
        else:
            setattr(parent, name, ChannelsLastConv(layer))


class _RelativeKeys(nn.Module):
    """Projects the embeddings of the offsets T - 1 down to 1 - T. Those of a shorter clip are the middle rows."""

    def __init__(self, projection: nn.Module) -> None:
        super().__init__()
        self.projection = projection
        self.longest = torch.empty(0)

    def forward(self, embeddings: Tensor) -> Tensor:
        batch, rows, _ = embeddings.shape
        keys = self.longest
        if len(keys) < rows:
            keys = self.longest = self.projection(embeddings[0])
        return keys.narrow(0, (len(keys) - rows) // 2, rows).expand(batch, -1, -1)


class _TiledWaveEncoder(nn.Module):
    """wav2vec2's convolutions over the waveform, a second at a time, so that they run in the cache.

    The first layer's output is normalised over the whole clip. It is linear in patches of the waveform,
    so its mean and variance follow from theirs, and fold into its weights.
    """

    _TILE_FRAMES = 50

    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        first = layers[0]
        self.filters, self.norm, self.activation = first.conv.weight[:, 0], first.layer_norm, first.activation
        self.patch, self.hop = first.conv.kernel_size[0], first.conv.stride[0]
        self.rest = nn.Sequential(*layers[1:])
        self.reach = self.stride = 1  # of one output frame, in patches
        for layer in self.rest:
            self.reach += (layer.conv.kernel_size[0] - 1) * self.stride
            self.stride *= layer.conv.stride[0]

    def forward(self, waveforms: Tensor) -> Tensor:
        return torch.cat([self._encode(waveform) for waveform in waveforms]).transpose(1, 2)

    def _encode(self, waveform: Tensor) -> Tensor:
        """[samples] to [1, frames, channels]."""
        patches = waveform.unfold(0, self.patch, self.hop).float()
        patches = patches - patches.mean(0)
        filters = self.filters.float()
        variance = (filters @ (patches.T @ patches / len(patches)) * filters).sum(1)
        filters = filters * (self.norm.weight / (variance.clamp_min(0) + self.norm.eps).sqrt())[:, None]
        patches, filters = patches.to(waveform.dtype), filters.to(waveform.dtype)

        step = self._TILE_FRAMES * self.stride
        tiles = []
        for start in range(0, len(patches) - self.reach + 1, step):
            tile = patches[start : start + step - self.stride + self.reach]
            hidden = self.activation(nn.functional.linear(tile, filters, self.norm.bias))
            tiles.append(self.rest(hidden.T[None]).transpose(1, 2))
        return torch.cat(tiles, 1)
