"""What the kernels that sum over a graph's paths work on."""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline


class Graphs(NamedTuple):
    """G graphs end to end, each with its own numbers for its states. Every arc reads a frame.

    Attributes:
        firsts: int64 [G + 1, 2]; each graph's first state and first arc.
        starts: int64 [G]; the start state, or -1.
        finals: float32 [states].
        sources, targets: int32 [arcs], in the order of the sources.
        slots: int32 [arcs]; the place of the arc's column among those that its graph reads.
        weights: float32 [arcs].
        columns: int32 [G, most slots]; the column of each slot.
        widths: int64 [G]; the number of slots.
    """

    firsts: np.ndarray
    starts: np.ndarray
    finals: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    slots: np.ndarray
    weights: np.ndarray
    columns: np.ndarray
    widths: np.ndarray


class Batch(NamedTuple):
    """B items, and the room for their results.

    Attributes:
        scores: [B × T, V], contiguous. An item's frame is the row `item * strides[0] + frame * strides[1]`.
        lengths: int64 [B].
        totals: float64 [B]; the log of the sum over all paths.
        occupancies: [B, T, most slots]; each slot's share of that sum. T is 0 if they are not wanted.
        table_bytes: what a task may keep for its backward pass before it turns to checkpoints.
    """

    scores: np.ndarray
    strides: tuple[int, int]
    lengths: np.ndarray
    totals: np.ndarray
    occupancies: np.ndarray
    table_bytes: int


@inline(_nrt=False)
def row_of(batch: Batch, item: int, frame: int) -> int:
    return item * batch.strides[0] + frame * batch.strides[1]


@inline(_nrt=False)
def spans_of(batch: Batch, frames: int, frame_size: int) -> tuple[int, int]:
    """The length and the number of the spans, each of which the backward pass recomputes from a checkpoint.

    Memory then grows with the root of the length (Zweig and Padmanabhan, ICSLP 2000).
    """
    fitting = batch.table_bytes // (max(frame_size, 1) * batch.scores.itemsize)
    span = max(min(frames, max(fitting, int(math.sqrt(frames)))), 1)
    return span, max((frames + span - 1) // span, 1)
