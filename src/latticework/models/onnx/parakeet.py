"""Parakeet CTC: a Fast Conformer (Rekesh et al., 2023)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from latticework.models import PARAKEET
from latticework.models.onnx import layers
from latticework.models.onnx.layers import half_feed_forward, layer_norm, linear
from latticework.models.onnx.model import OnnxModel
from latticework.models.onnx.spectra import BANDS, HOP, WINDOW, MelBank, nemo_features, slaney_corners

if TYPE_CHECKING:
    from latticework.models.onnx.builder import Value

_BANK = MelBank(slaney_corners(), np.hanning(WINDOW))
_MOST_FRAMES = 384  # that a run takes: the keys of their offsets are computed when the graph is built


class Parakeet(OnnxModel):
    published, stride = PARAKEET, 8 * HOP

    def features(self, clip: np.ndarray) -> np.ndarray:
        return nemo_features(clip, _BANK)

    def logits(self, x: "Value", config: dict[str, Any]) -> "Value":
        config = config["encoder_config"]
        width = config["hidden_size"]
        x = linear(_subsampled(x), "encoder.subsampling.linear", width**0.5, exact=True)
        angles = np.arange(_MOST_FRAMES - 1, -_MOST_FRAMES - 1, -1)[:, None] * 1e4 ** -(
            np.arange(0, width, 2) / width
        )
        offsets = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(-1, width).astype(np.float32)
        for number in x.graph.each_block(config["num_hidden_layers"]):
            block = f"encoder.layers.{number}"
            x += half_feed_forward(x, f"{block}.feed_forward1")
            x += _attention(layer_norm(x, f"{block}.norm_self_att"), f"{block}.self_attn", offsets)
            x += layers.convolution_module(x, block, "pointwise_conv")
            x = layer_norm(x + half_feed_forward(x, f"{block}.feed_forward2"), f"{block}.norm_out")
        return linear(x, "ctc_head", exact=True)

    def _run_network(self, clip: np.ndarray) -> np.ndarray:
        if len(clip) > _MOST_FRAMES * self.stride:
            return self.emissions(clip, self.sample_rate).log_probs
        return self.run_graph(clip)


def _subsampled(bands: "Value") -> "Value":
    """Three strided convolutions over time and frequency, of which the last two are separable."""

    def convolve(image: "Value", number: int, stride: int = 1) -> "Value":
        kernel, bias = bands.graph.layer(f"encoder.subsampling.layers.{number}")
        groups = len(kernel) // kernel.shape[1] if number else 1
        pads = [kernel.shape[2] // 2] * 4
        return bands.graph.op("Conv", image, kernel, bias, group=groups, pads=pads, strides=[stride] * 2)

    image = bands.graph.op("Relu", convolve(bands.reshape(1, 1, -1, BANDS), 0, 2))
    for number in (2, 5):
        image = bands.graph.op("Relu", convolve(convolve(image, number, 2), number + 1))
    return image.transpose(2, 0, 1, 3).reshape(0, -1)


def _attention(x: "Value", name: str, offsets: np.ndarray) -> "Value":
    """With relative positions (Dai et al., 2019). `offsets` holds their sinusoids, the largest first."""
    graph, frames = x.graph, x.size()
    content_bias, offset_bias = (graph.weight(f"{name}.bias_{each}")[:, None] for each in "uv")
    heads, _, size = content_bias.shape
    queries, keys, values = (
        linear(x, f"{name}.{part}_proj", factor).reshape(1, -1, heads, size).transpose(0, 2, 1, 3)
        for part, factor in zip("qkv", (size**-0.5, 1, 1), strict=True)
    )
    offset_keys = (offsets @ graph.weight(f"{name}.relative_k_proj.weight").T).reshape(-1, heads, size)
    first = graph.integers(_MOST_FRAMES) - frames
    offset_keys = graph.constant(offset_keys.transpose(1, 0, 2)).slice(first, frames + _MOST_FRAMES, axis=1)
    by_content = graph.op(".FusedMatMul", queries + content_bias * size**-0.5, keys, transB=1)
    wide = graph.op(".FusedMatMul", queries + offset_bias * size**-0.5, offset_keys, transB=1)
    heard = graph.op("Softmax", by_content + layers.by_offset(wide, frames)) @ values
    return linear(heard.transpose(0, 2, 1, 3).reshape(-1, heads * size), f"{name}.o_proj")
