"""Fitting a pretrained network to the hardware, for inference."""

import copy
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.fusion import fuse_conv_bn_eval

from latticework.models.hf.cpu_layers import (
    ChannelsLastConv,
    Int8Linear,
    MakeLinear,
    PackedLinear,
    PointwiseConv,
)
from latticework.models.hf.relative_attention import RelativeAttention
from latticework.models.hf.tiles import TiledSubsampling, TiledWaveEncoder
from latticework.nn.hardware import Hardware

# Families whose code calls its layers and never reads their weights, so that the layers can be replaced.
# Every other network runs as transformers made it, in float32.
_WAV2VEC2_FAMILY = ("wav2vec2", "hubert", "data2vec-audio", "unispeech", "unispeech-sat")


def tune(network: Any, hardware: Hardware) -> None:
    """Change a float32 network in place. It still takes float32."""
    if network.config.model_type == "parakeet_ctc":
        _tune_parakeet(network, hardware)
    elif network.config.model_type in _WAV2VEC2_FAMILY:
        _tune_wav2vec2(network, hardware)
    elif network.config.model_type == "whisper":
        _tune_whisper(network, hardware)


def _tune_parakeet(network: Any, hardware: Hardware) -> None:
    encoder = network.encoder
    if hardware.bfloat16 and not hardware.int8:
        _compute_in(torch.bfloat16, encoder.subsampling, *encoder.layers)
        _compute_in(torch.float32, network.ctc_head)
    if hardware.packing:
        network.register_forward_pre_hook(_without_padding, with_kwargs=True)
        _replace_layers(encoder.subsampling.to(memory_format=torch.channels_last), PackedLinear)
        encoder.subsampling.layers = nn.ModuleList([TiledSubsampling(encoder.subsampling)])
        for block in encoder.layers:
            _tune_parakeet_block(block, hardware)


def _tune_parakeet_block(block: Any, hardware: Hardware) -> None:
    make_linear = Int8Linear if hardware.int8 else PackedLinear
    dtype = torch.bfloat16 if hardware.bfloat16 else torch.float32
    block.self_attn = RelativeAttention(block.self_attn, make_linear, dtype)
    block.conv.depthwise_conv = fuse_conv_bn_eval(block.conv.depthwise_conv, block.conv.norm)
    block.conv.norm = nn.Identity()
    _replace_layers(block, make_linear)


def _without_padding(
    network: nn.Module, _: Any, inputs: dict[str, Tensor]
) -> tuple[tuple[Tensor], dict[str, Any]]:
    """The feature extractor masks a clip's last frame. With that frame cut off, no layer needs a mask."""
    return (inputs["input_features"][:, : int(inputs["attention_mask"].sum())],), {}


def _tune_wav2vec2(network: Any, hardware: Hardware) -> None:
    base = network.base_model
    convolutions, blocks = base.feature_extractor.conv_layers, base.encoder.layers
    _fix_weights(base.encoder.pos_conv_embed)
    if hardware.bfloat16:
        # What needs more than 8 bits stays float32: the waveform, the sums between the layers, and the last
        # blocks' attention, whose scores fine-tuning drives past 100.
        _compute_in(torch.bfloat16, *convolutions[1:], base.encoder.pos_conv_embed)
        _compute_in(torch.bfloat16, *(block.attention for block in blocks[:-2]))
        _compute_in(torch.bfloat16, *(block.feed_forward for block in blocks))
        _compute_in(torch.float32, base.feature_projection)
        _choose_attention(network, hardware)
    if hardware.packing:
        if getattr(network.config, "feat_extract_norm", None) == "group":
            base.feature_extractor = TiledWaveEncoder(convolutions)
        _replace_layers(base, PackedLinear)


def _fix_weights(parent: nn.Module) -> None:
    """Apply weight norms now, on one thread: their sums, and so all scores, would vary with the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for layer in filter(parametrize.is_parametrized, list(parent.modules())):
        parametrize.remove_parametrizations(layer, "weight")
    torch.set_num_threads(threads)


def _tune_whisper(network: Any, hardware: Hardware) -> None:
    """Its input must have the type of its embeddings."""
    # The logits stay float32, so the output layer can no longer share the embeddings' weights.
    network.proj_out = copy.deepcopy(network.proj_out)
    if hardware.bfloat16:
        network.model.to(torch.bfloat16)
        _choose_attention(network, hardware)
    if hardware.packing:
        _replace_layers(network.model, PackedLinear)
        network.proj_out = (Int8Linear if hardware.int8 else PackedLinear)(network.proj_out.weight, None)
    _compute_in(torch.float32, network.proj_out)


def _choose_attention(network: Any, hardware: Hardware) -> None:
    if not hardware.fused_attention:
        transformers.AttentionInterface.register("latticework", _attend_head_by_head)
        network.set_attn_implementation("latticework")


def _compute_in(dtype: torch.dtype, *layers: nn.Module) -> None:
    for layer in layers:
        layer.to(dtype).register_forward_pre_hook(lambda _, given: (given[0].to(dtype), *given[1:]))


def _replace_layers(parent: nn.Module, make_linear: MakeLinear) -> None:
    for name, layer in list(parent.named_children()):
        if isinstance(layer, nn.Linear):
            setattr(parent, name, make_linear(layer.weight, layer.bias))
        elif not isinstance(layer, nn.Conv1d | nn.Conv2d):
            _replace_layers(layer, make_linear)
        elif {*layer.kernel_size, *layer.stride, layer.groups} == {1}:
            setattr(parent, name, PointwiseConv(layer, make_linear))
        elif isinstance(layer, nn.Conv1d):
            setattr(parent, name, ChannelsLastConv(layer))


def _attend_head_by_head(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, *, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """[1, heads, T, size] to [1, T, heads, size]. torch's fused kernel needs AMX for bfloat16 products."""
    heads = zip(query[0] * scaling, key[0], value[0], strict=True)
    product = torch.mm if mask is None else mask[0, 0].addmm
    return torch.stack([product(q, k.T).softmax(-1) @ v for q, k, v in heads], 1)[None], None
