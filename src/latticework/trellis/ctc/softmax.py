"""The pieces of a softmax over one contiguous row, in float32 (vectorised) or float64."""

import math

import numpy as np

from latticework._kernels import simd
from latticework._kernels.jit import inline


@inline(_nrt=False)
def _exp(x: float) -> float:
    if isinstance(x, np.float32):
        return simd.exp(x)
    return math.exp(x)


@inline(_nrt=False)
def peak_of(row: np.ndarray) -> float:
    peak = row[0]
    if isinstance(peak, np.float32):
        return simd.row_max(row)
    for i in range(len(row)):
        peak = max(peak, row[i])
    return peak


@inline(_nrt=False, fastmath={"reassoc"})
def log_total_of(row: np.ndarray, peak: float) -> float:
    """ln Σ e^(x - peak). Kept apart from the peak, it keeps its digits when one class has nearly all."""
    total = row.dtype.type(0)
    for i in range(len(row)):
        total += _exp(row[i] - peak)
    return math.log(total)


@inline(_nrt=False, fastmath={"reassoc"})
def mean_of(row: np.ndarray) -> float:
    total = 0.0
    for i in range(len(row)):
        total += row[i]
    return total / len(row)


@inline(_nrt=False, fastmath={"contract"})
def write_softmax(
    row: np.ndarray, peak: float, log_total: float, weight: float, base: float, out: np.ndarray
) -> None:
    """out = base + weight × softmax(row)"""
    scale = row.dtype.type(weight * math.exp(-log_total))
    for i in range(len(row)):
        out[i] = base + scale * _exp(row[i] - peak)
