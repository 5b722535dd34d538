"""wav2vec 2.0, in its base size (Baevski et al., 2020)."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latticework.models import WAV2VEC2
from latticework.models.onnx.layers import GELU_FLOOR, convolve, layer_norm, linear, product
from latticework.models.onnx.model import OnnxModel
from latticework.models.onnx.spectra import standardized

if TYPE_CHECKING:
    from latticework.models.onnx.builder import Value

_PATCH, _HOP = 10, 5  # samples, of the first convolution
_NORM_EPSILON = 1e-5
# The two convolutions after that are three quarters of the work. The others' weights lose too much in 8 bits.
_EARLY, _TILE = 2, 128  # and the frames that they give at a time


class Wav2Vec2(OnnxModel):
    published, stride = WAV2VEC2, 320
    tokenizer_file = "vocab.json"

    def features(self, clip: np.ndarray) -> np.ndarray:
        """The patches of the normalised waveform that the first convolution reads."""
        return sliding_window_view(self.torch_inputs(clip), _PATCH)[::_HOP].copy()

    def torch_inputs(self, clip: np.ndarray) -> np.ndarray:
        return standardized(clip)

    def logits(self, x: "Value", config: dict[str, Any]) -> "Value":
        graph, encoder = x.graph, "wav2vec2.encoder"
        x = layer_norm(_front_end(x, config["conv_stride"]), "wav2vec2.feature_projection.layer_norm")
        x = linear(x, "wav2vec2.feature_projection.projection", exact=True)
        x = layer_norm(x + _positions(x, f"{encoder}.pos_conv_embed.conv"), f"{encoder}.layer_norm")
        for number in graph.each_block(config["num_hidden_layers"]):
            block = f"{encoder}.layers.{number}"
            # Fine-tuning drives the last blocks' attention scores past 100, which takes more than 8 bits.
            is_late = number >= config["num_hidden_layers"] - 2
            x += _attention(x, f"{block}.attention", config["num_attention_heads"], exact=is_late)
            x = layer_norm(x, f"{block}.layer_norm")
            inner = graph.op("Gelu", _balanced(x, f"{block}.feed_forward.intermediate_dense"))
            x += linear(inner, f"{block}.feed_forward.output_dense", floor=GELU_FLOOR)
            x = layer_norm(x, f"{block}.final_layer_norm")
        return linear(x, "lm_head", exact=True)


def _front_end(patches: "Value", strides: list[int]) -> "Value":
    """The first convolutions would give 6 MB for each second, so they take tiles that stay in the cache."""
    graph, name = patches.graph, "wav2vec2.feature_extractor.conv_layers"
    layers = [(graph.weight(f"{name}.{at}.conv.weight"), strides[at]) for at in range(1, len(strides))]
    patches -= graph.op("ReduceMean", patches, [0])
    weight, shift = _first_layer(patches, f"{name}.0")

    def first_layers(tile: "Value") -> "Value":
        x = graph.op("Gelu", graph.op("Gemm", tile, weight, shift))
        for layer in layers[:_EARLY]:
            x = _convolution(x, *layer, exact=False)
        return x

    frames, length, hop = patches.size(), _TILE, _TILE
    for kernel, stride in layers[:_EARLY]:
        frames = (frames - kernel.shape[2]) / stride + 1
    for kernel, stride in reversed(layers[:_EARLY]):
        length, hop = (length - 1) * stride + kernel.shape[2], hop * stride
    starts = graph.op("Range", 0, graph.op("Squeeze", frames * (hop // _TILE)), hop).reshape(-1, 1)
    tiles = graph.op("Gather", patches, graph.op("Min", starts + np.arange(length), patches.size() - 1))
    x = graph.op("Flatten", graph.for_each(tiles, first_layers), axis=2).slice(0, frames)
    for layer in layers[_EARLY:]:
        x = _convolution(x, *layer, exact=True)
    return x


def _first_layer(patches: "Value", name: str) -> tuple["Value", np.ndarray]:
    """Its weight and bias. They normalise each channel over the clip, by the centred patches' moments."""
    graph = patches.graph
    filters, (gain, shift) = graph.weight(f"{name}.conv.weight")[:, 0].T, graph.layer(f"{name}.layer_norm")
    covariance = graph.op(".FusedMatMul", patches, patches, transA=1) / graph.op(
        "CastLike", patches.size(), 1.0
    )
    variance = graph.op("Relu", graph.op("ReduceSum", covariance @ filters * filters, [0]))
    return graph.constant(filters * gain) / graph.op("Sqrt", variance + _NORM_EPSILON), shift


def _convolution(x: "Value", kernel: np.ndarray, stride: int, exact: bool) -> "Value":
    """With no padding, as the product of a kernel [out, in, width] with that many frames side by side."""
    graph, width = x.graph, kernel.shape[2]
    firsts = graph.op("Range", 0, graph.op("Squeeze", x.size() - (width - 1)), stride).reshape(-1, 1)
    frames = graph.op("Gather", x, firsts + np.arange(width)).reshape(0, -1)
    return graph.op(
        "Gelu", product(frames, kernel.transpose(0, 2, 1).reshape(len(kernel), -1), floor=None, exact=exact)
    )


def _positions(x: "Value", name: str) -> "Value":
    """A wide convolution, with weight normalisation (Salimans and Kingma, 2016)."""
    length, direction, bias = (x.graph.weight(f"{name}.{part}") for part in ("weight_g", "weight_v", "bias"))
    kernel = direction * length / np.sqrt(np.square(direction).sum(axis=(0, 1)))
    return x.graph.op("Gelu", convolve(x, kernel, bias).slice(0, x.size()))


def _attention(x: "Value", name: str, heads: int, exact: bool) -> "Value":
    inputs = (linear(x, f"{name}.{part}_proj", exact=exact).reshape(1, x.size(), -1) for part in "qkv")
    heard = x.graph.op(".MultiHeadAttention", *inputs, num_heads=heads)
    return linear(heard.reshape(x.size(), -1), f"{name}.out_proj")


def _balanced(x: "Value", name: str) -> "Value":
    """A linear layer whose input has a few huge channels, which would take up the whole range of 8 bits.

    Their weights are tiny, so evening out the weights' columns shrinks them (after Xiao et al., 2023).
    """
    weight, bias = x.graph.layer(name)
    norms = np.linalg.norm(weight, axis=0)
    factors = np.clip(norms / np.median(norms), 0.1, 10)
    return product(x * factors, weight / factors, bias)
