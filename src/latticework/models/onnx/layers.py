"""The layers that the networks share. Activations are [T, channels], with no batch."""

from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:  # the onnx package is imported only to build a graph
    from latticework.models.onnx.builder import Value

Arithmetic = Literal["float32", "int8", "paired"]
"""The type of the weights in products. "paired" is int8 in which each two neighbours also sum to 8 bits."""

SWISH_FLOOR, GELU_FLOOR = -0.28, -0.17
"""The least that each activation gives."""
NO_FLOOR = -np.inf
"""As a `floor`, it gives each frame its own scale, which is the same for both signs."""

_LEVELS_BELOW_ZERO, _LEVELS_BELOW_ZERO_IF_FAINT = 16.0, 40.0  # of 255
_BATCH_NORM_EPSILON = 1e-5


def quantized(weight: np.ndarray, paired: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """[out, in] as int8, and the scale of each row.

    Without VNNI, x86 adds two neighbouring products in 16 bits. `paired` weights cannot saturate those.
    """
    bounded = [weight, weight[:, ::2] + weight[:, 1::2]] if paired else [weight]
    scales = np.max([(each.max(axis=1), -each.min(axis=1)) for each in bounded], axis=(0, 1)) / 127 + 1e-20
    scaled = weight / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales


def product(
    x: "Value",
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    floor: float | None = 0,
    exact: bool = False,
) -> "Value":
    """x @ weight.T + bias, in 8 bits if the graph allows that and it need not be `exact`.

    One scale serves all of an input that was just normalised. An activation's output, which lies above a
    `floor`, is ten times as large in some frames as in the rest, so there each frame has its own. With None,
    each frame's floor is measured, since it may be too faint to come near the activation's.
    """
    graph = x.graph
    if exact or graph.arithmetic == "float32":
        y = x @ weight.T
    else:
        levels, scales = quantized(weight, graph.arithmetic == "paired")
        if floor == 0:
            return graph.op(".DynamicQuantizeMatMul", x, levels.T, scales, None, bias)
        below = {None: _LEVELS_BELOW_ZERO_IF_FAINT, NO_FLOOR: 128.0}.get(floor, _LEVELS_BELOW_ZERO)
        least = (floor if floor not in (None, NO_FLOOR) else graph.op("ReduceMin", x, [1]) - 1e-9) / -below
        steps, zero = graph.op("Max", graph.op("ReduceMax", x, [1]) / (255 - below), least), np.uint8(below)
        x = graph.op("QuantizeLinear", x, steps.reshape(-1), graph.op("Expand", zero, x.size()), axis=0)
        y = graph.op(".MatMulIntegerToFloat", x, levels.T, 1.0, scales, zero) * steps
    return y if bias is None else y + bias


def linear(x: "Value", name: str, factor: float = 1, *, floor: float = 0, exact: bool = False) -> "Value":
    """A stored linear layer, or a convolution of width 1, times `factor`. The rest is as for `product`."""
    weight, bias = x.graph.layer(name)
    if factor != 1:
        weight, bias = weight * factor, bias * factor
    return product(x, weight.reshape(len(weight), -1), bias, floor=floor, exact=exact)


def layer_norm(x: "Value", name: str) -> "Value":
    return x.graph.op("LayerNormalization", x, *x.graph.layer(name))


def swish(x: "Value") -> "Value":
    return x.graph.op(".QuickGelu", x, alpha=1.0)


def half_feed_forward(x: "Value", name: str) -> "Value":
    """One of the two that a Conformer block adds at half weight (Gulati et al., 2020)."""
    block, _, part = name.rpartition(".")
    inner = swish(linear(layer_norm(x, f"{block}.norm_{part}"), f"{name}.linear1"))
    return linear(inner, f"{name}.linear2", 0.5, floor=SWISH_FLOOR)


def convolution_module(x: "Value", block: str, pointwise: str, stride: int = 1) -> "Value":
    """A Conformer's gated, depthwise convolution, with its batch norm folded in."""
    graph, name = x.graph, f"{block}.conv"
    halves = linear(layer_norm(x, f"{block}.norm_conv"), f"{name}.{pointwise}1")
    values, gates = graph.ops(2, "Split", halves, axis=1, num_outputs=2)
    (kernel, bias), (gain, shift) = graph.layer(f"{name}.depthwise_conv"), graph.layer(f"{name}.norm")
    gain = gain / np.sqrt(graph.weight(f"{name}.norm.running_var") + _BATCH_NORM_EPSILON)
    bias = (bias - graph.weight(f"{name}.norm.running_mean")) * gain + shift
    mixed = convolve(values * graph.op("Sigmoid", gates), kernel * gain[:, None, None], bias, stride)
    return linear(swish(mixed), f"{name}.{pointwise}2", floor=SWISH_FLOOR)


def convolve(x: "Value", kernel: np.ndarray, bias: np.ndarray, stride: int = 1) -> "Value":
    """Over time, padded by half of the kernel [channels, channels in a group, width].

    As an image with its channels last, it reaches the runtime's blocked kernels with no transposition.
    """
    channels, in_group, width = kernel.shape
    settings = {"group": channels // in_group, "pads": [0, width // 2] * 2, "strides": [1, stride]}
    image = x.reshape(1, 1, -1, channels).transpose(0, 3, 1, 2)
    image = x.graph.op("Conv", image, kernel[:, :, None], bias, **settings)
    return image.transpose(0, 2, 3, 1).reshape(-1, channels)


def by_offset(wide: "Value", frames: "Value") -> "Value":
    """Scores [B, H, T, 2T] for the offsets from T - 1 down, as scores [B, H, T, T] for the keys.

    Row i needs the T columns from T - 1 - i on. Read as rows that are one column shorter, each begins one
    column further left (Dai et al., 2019, appendix B).
    """
    shorter = frames * 2 - 1
    flat = wide.reshape(0, 0, -1).slice(frames - 1, frames - 1 + frames * shorter, axis=2)
    return flat.reshape(0, 0, frames, shorter).slice(0, frames, axis=3)
