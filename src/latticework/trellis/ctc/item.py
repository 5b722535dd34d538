"""Forward-backward for one item: its buffers, and checkpoints when its shares would not fit."""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework._kernels.lanes import WIDTH
from latticework.trellis.ctc.passes import (
    GAVE_UP,
    Pairs,
    Steps,
    backward,
    end_occupancy,
    forward,
    start_alpha,
)
from latticework.trellis.ctc.workspace import aligned_empty, copy, fill


class Limits(NamedTuple):
    """Where to give up, and how much memory to use. The first two are -inf for an exact result.

    Attributes:
        floor: drop states whose log α is below this.
        lowest_score: give up on an alignment that uses a score below this.
        table_bytes: use checkpoints where the shares of all steps would take more.
    """

    floor: float
    lowest_score: float
    table_bytes: int


@inline(forceinline=False)
def make_pairs(labels: np.ndarray, blank: int, biases: np.ndarray, by_class: bool) -> Pairs:
    """`biases` is [V] or empty. A label's slot is its class if `by_class`, else its position."""
    last = len(labels)
    width = (last // WIDTH + 1) * WIDTH
    pairs = Pairs(
        last,
        np.empty(width, np.int64),
        np.empty(width, np.int64),
        aligned_empty(width, biases.dtype),
        aligned_empty(width, biases.dtype),
    )
    for pair in range(width):
        pairs.columns[pair] = column = labels[pair] if pair < last else blank
        pairs.slots[pair] = column if by_class else min(pair, last)
        pairs.biases[pair] = biases[column] if len(biases) else 0
        pairs.repeats[pair] = pair > 0 and column == pairs.columns[pair - 1]
    return pairs


@inline(forceinline=False)
def forward_backward(steps: Steps, pairs: Pairs, limits: Limits, by_slot: np.ndarray) -> float:
    """The log of the sum over all paths, or -inf on giving up. `by_slot`, unless empty, gets the occupancies.

    With checkpoints, α is kept at the start of each segment, and the backward pass computes a segment's
    shares again. That is cheap, since it knows by then which few states matter.
    """
    count, width, dtype = len(steps.rows), len(pairs.columns), steps.scores.dtype
    # A checkpoint is as large as the shares of two steps, so the square root takes the least memory.
    length = max(limits.table_bytes // (2 * width * steps.scores.itemsize), int(math.sqrt(2 * count)))
    length = max(min(length, count), 1)
    segments = (count + length - 1) // length if len(by_slot) else 0
    checkpoints = aligned_empty((segments + 1) * 4 * width, dtype).reshape(segments + 1, 2, 2, width)
    rows = length if segments else 1
    shares = aligned_empty((rows + 1) * 2 * width, dtype).reshape(rows + 1, 2, width)
    alpha, occupancy = checkpoints[segments], shares[rows]

    start_alpha(alpha)
    for start in range(0, count, length):
        stop = min(start + length, count)
        if segments > 1:
            copy(alpha, checkpoints[start // length])
        goal = (pairs.last - 1 - (count - stop), pairs.last)
        # With checkpoints, or with no backward pass, the shares of this pass are not needed.
        kept = shares[: rows if segments == 1 else 1]
        forward(steps, (start, stop), pairs, goal, limits.floor / math.log(2), alpha, kept)

    fill(occupancy, 0)
    total = end_occupancy(alpha, pairs.last, occupancy)
    occupied = (max(pairs.last - 1, 0), pairs.last)
    for segment in range(segments - 1 if total > limits.floor else -1, -1, -1):
        span = (segment * length, min((segment + 1) * length, count))
        if segments > 1:
            forward(steps, span, pairs, occupied, -np.inf, checkpoints[segment], shares[:rows])
        occupied = backward(steps, span, pairs, occupied, limits.lowest_score, shares, occupancy, by_slot)
        if occupied == GAVE_UP:
            return -np.inf
    return total
