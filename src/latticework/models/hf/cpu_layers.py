"""Layers that stand in for torch's on x86 CPUs, at inference.

Each keeps its weights in the layout that oneDNN multiplies by. torch's own layers rearrange them on
every call, which on a short clip costs as much as the product.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import bits_float, float_bits

MakeLinear = Callable[[Tensor, Tensor | None], nn.Module]
"""Makes a linear layer from its weight [out, in] and bias [out]."""

_TYPICAL_ROWS = 256


class PackedLinear(nn.Module):
    """A linear layer in the weight's own precision, float32 or bfloat16."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        self.offset = None if bias is None else bias.clone()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), self.packed, self.offset, "none", [], "")


class Int8Linear(nn.Module):
    """A float32 linear layer that multiplies in 8 bits.

    Each output channel and each frame has a scale of its own, so that a loud frame does not coarsen
    the others, and no frame's result depends on what else is in the batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        levels = np.empty(weight.shape, np.int8)
        scales, self.sums = np.empty((2, len(weight)), np.float32)
        _quantize_weights(weight.contiguous().numpy(), levels, scales, self.sums)
        self.scales = torch.from_numpy(scales)
        self.packed = torch.ops.onednn.qlinear_prepack(torch.from_numpy(levels), None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self.offset = np.zeros(len(weight), np.float32) if bias is None else bias.numpy().copy()

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).contiguous().numpy()
        levels = np.empty(rows.shape, np.uint8)
        steps, lows = np.empty((2, len(rows)), np.float32)
        _quantize(rows, levels, steps, lows)
        product = torch.ops.onednn.qlinear_pointwise.default(
            torch.from_numpy(levels), 1.0, 0, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        _dequantize(product.numpy(), steps, lows, self.sums, self.offset)
        return product.view(*x.shape[:-1], -1)


@inline(_nrt=False)
def _range_with_zero(row: np.ndarray) -> tuple[float, float]:
    """Compared as integers, which vectorises: bits grow with the magnitude, on either side of zero."""
    most_negative, most_positive = np.uint32(0x80000000), np.int32(0)
    for i in range(len(row)):
        bits = float_bits(row[i])
        most_negative, most_positive = max(most_negative, np.uint32(bits)), max(most_positive, bits)
    return bits_float(most_negative), bits_float(most_positive)


@kernel(fastmath=True, _nrt=False)  # weights and activations are finite
def _quantize_weights(rows: np.ndarray, levels: np.ndarray, scales: np.ndarray, sums: np.ndarray) -> None:
    """Write each row as scale * level, and sum it."""
    for r in range(len(rows)):
        row, out = rows[r], levels[r]
        low, high = _range_with_zero(row)
        scales[r] = scale = max(-low, high, np.float32(1e-12)) / np.float32(127)
        total = np.float32(0)
        for i in range(len(row)):
            level = np.rint(row[i] / scale)
            out[i] = np.int32(level)
            total += level
        sums[r] = total * scale


@kernel(fastmath=True, _nrt=False)
def _quantize(rows: np.ndarray, levels: np.ndarray, steps: np.ndarray, lows: np.ndarray) -> None:
    """Write each row as low + step * level. Zero is exactly a level, since most activations are near it."""
    for r in range(len(rows)):
        row, out = rows[r], levels[r]
        low, high = _range_with_zero(row)
        step = (high - low) / np.float32(254) + np.float32(1e-20)
        zero = np.ceil(-low / step)
        steps[r], lows[r] = step, -zero * step
        scale, shift = np.float32(1) / step, zero + np.float32(0.5)
        for i in range(len(row)):
            out[i] = min(np.int32(row[i] * scale + shift), np.int32(255))


@kernel(fastmath=True, _nrt=False)
def _dequantize(
    product: np.ndarray, steps: np.ndarray, lows: np.ndarray, sums: np.ndarray, bias: np.ndarray
) -> None:
    for r in range(len(product)):
        row, step, low = product[r], steps[r], lows[r]
        for i in range(len(row)):
            row[i] = row[i] * step + low * sums[i] + bias[i]


class PointwiseConv(nn.Module):
    """A convolution of width 1 over [B, C, ...], as the linear layer that it is."""

    def __init__(self, conv: nn.Conv1d | nn.Conv2d, make_linear: MakeLinear) -> None:
        super().__init__()
        self.linear = make_linear(conv.weight.flatten(1), conv.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x.movedim(1, -1)).movedim(-1, 1)


class ChannelsLastConv(nn.Module):
    """A convolution over [B, C, T] that leaves the channels adjacent in memory, as linear layers do."""

    def __init__(self, conv: nn.Conv1d) -> None:
        super().__init__()
        # Padded by oneDNN, wav2vec2's wide bfloat16 kernel takes 200 times as long on a clip under 2 s.
        self.padding = 0, 0, int(conv.padding[0]), int(conv.padding[0])
        self.settings = [0, 0], [1, conv.stride[0]], [1, conv.dilation[0]], conv.groups
        shape = [1, conv.in_channels, 1, _TYPICAL_ROWS]
        self.packed = torch.ops.mkldnn._reorder_convolution_weight(
            conv.weight[:, :, None].contiguous(), *self.settings, shape
        )
        self.offset = None if conv.bias is None else conv.bias.clone()

    def forward(self, x: Tensor) -> Tensor:
        frames = nn.functional.pad(x.mT, self.padding) if any(self.padding) else x.mT
        image = frames.contiguous()[:, None].permute(0, 3, 1, 2)
        convolve = torch.ops.mkldnn._convolution_pointwise
        return convolve(image, self.packed, self.offset, *self.settings, "none", [], "")[:, :, 0]
