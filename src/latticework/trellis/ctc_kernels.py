"""The CTC loss and its gradient over a batch, on the CPU.

Threads run the same kernel, and draw their tasks from a shared counter. No result depends on who computed it.
A `Batch` and `Options` come in as plain tuples, which Numba recognises several times as fast.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latticework._jit import inline, kernel
from latticework.trellis.ctc_batch import FRAMES, LABELS, MEAN, NONE, START, Options
from latticework.trellis.ctc_item import forward_backward, make_pairs
from latticework.trellis.ctc_passes import Steps
from latticework.trellis.ctc_state import LOG_TOTAL, PEAK, occupancy_start, slots_are_classes
from latticework.trellis.softmax import log_total_of, mean_of, peak_of, write_softmax
from latticework.trellis.workspace import fill, take_ticket

# Sparse mode takes a frame for a blank when all other classes together are less likely than this.
SPEECH_THRESHOLD = 1e-5
# It serves items whose loss is within this allowance, in nats. Others are computed again, exactly.
SPARSE_LOSS, SPARSE_LOSS_PER_FRAME = 40.0, 0.2
# It drops a state whose α is this many nats below the allowance. As β ≤ 1, its paths cannot matter.
SPARSE_MARGIN = 25.0


class Batch(NamedTuple):
    """What the kernels read and write.

    Attributes:
        shape: (T, B, V).
        scores: contiguous [T × B, V].
        batch_first: the rows are ordered by item and then by frame, not the other way round.
        labels: int64; the flat targets.
        items: int64 [3, B]; see `ctc_batch`.
        state: see `ctc_state`.
    """

    shape: tuple[int, int, int]
    scores: np.ndarray
    batch_first: bool
    labels: np.ndarray
    items: np.ndarray
    state: np.ndarray


@inline(_nrt=False)
def _row(batch: Batch, item: int, frame: int) -> int:
    return item * batch.shape[0] + frame if batch.batch_first else frame * batch.shape[1] + item


@inline(_nrt=False)
def _normalizer_index(batch: Batch, item: int, frame: int) -> int:
    return batch.shape[1] + 2 * (item * batch.shape[0] + frame)


@inline(_nrt=False)
def _occupancy_place(batch: Batch, options: Options, item: int) -> tuple[int, int]:
    """Where the item's occupancies start in the state, and how many slots a frame has."""
    if slots_are_classes(batch.shape, len(batch.labels)):
        before, slots = item * batch.shape[2], batch.shape[2]
    else:
        before, slots = batch.items[START, item] + item, batch.items[LABELS, item] + 1
    return occupancy_start(batch.shape, options.from_logits) + batch.shape[0] * before, slots


@inline(_nrt=False)
def _weight(batch: Batch, options: Options, item: int) -> float:
    """What an item's loss counts for in the reduced loss."""
    return 1 / (batch.shape[1] * max(batch.items[LABELS, item], 1)) if options.reduction == MEAN else 1.0


@inline(_nrt=False)
def _normalizer(batch: Batch, options: Options, item: int, frame: int) -> tuple[float, float]:
    """The two parts of what the frame's scores exceed log-probabilities by."""
    at, zero = _normalizer_index(batch, item, frame), batch.state.dtype.type(0)
    return (batch.state[at + PEAK], batch.state[at + LOG_TOTAL]) if options.from_logits else (zero, zero)


@inline(_nrt=False, forceinline=False)
def _summarize_frames(batch: Batch, options: Options, item: int) -> float:
    """Record the normalisers of logits. With smoothing, returns the cross-entropy against uniform frames."""
    cross_entropy = 0.0
    for frame in range(batch.items[FRAMES, item]):
        row = batch.scores[_row(batch, item, frame)]
        if options.from_logits:
            at, peak = _normalizer_index(batch, item, frame), peak_of(row)
            batch.state[at + PEAK], batch.state[at + LOG_TOTAL] = peak, log_total_of(row, peak)
        if options.smoothing:
            peak, log_total = _normalizer(batch, options, item, frame)
            cross_entropy += peak - mean_of(row) + log_total
    return cross_entropy


@inline(forceinline=False)
def _choose_steps(batch: Batch, options: Options, item: int, sparse: bool) -> tuple[Steps, float]:
    """All of the item's frames, or its key frames alone; and the loss that the passes will not see."""
    count = batch.items[FRAMES, item]
    rows, frames, shifts = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, batch.scores.dtype),
    )
    kept, unseen = 0, 0.0
    for frame in range(count):
        peak, log_total = _normalizer(batch, options, item, frame)
        rows[kept], frames[kept], shifts[kept] = _row(batch, item, frame), frame, peak
        blank_loss = log_total - (batch.scores[rows[kept], options.blank] - peak) if sparse else np.inf
        is_blank = abs(blank_loss) < SPEECH_THRESHOLD
        unseen += blank_loss if is_blank else log_total
        kept += not is_blank
    return Steps(batch.scores, rows[:kept], frames[:kept], shifts[:kept]), unseen


@inline(forceinline=False)
def _item_loss(
    batch: Batch, options: Options, item: int, biases: np.ndarray, sparse: bool, table_bytes: int
) -> float:
    """The loss without smoothing, and the occupancies if the state has room. inf if `sparse` cannot serve."""
    count, start = batch.items[FRAMES, item], batch.items[START, item]
    target = batch.labels[start : start + batch.items[LABELS, item]]
    for label in target:
        if label == options.blank or not 0 <= label < batch.shape[2]:
            return np.nan
    pairs = make_pairs(target, options.blank, biases, slots_are_classes(batch.shape, len(batch.labels)))
    first, slots = _occupancy_place(batch, options, item)
    frames = batch.shape[0] if first < len(batch.state) else 0
    by_slot = batch.state[first : first + frames * slots].reshape(frames, slots)
    if options.sparse:
        fill(by_slot, 0)  # of a first attempt
    # This stands for the frames that the passes skip.
    for frame in range(min(frames, count)):
        by_slot[frame, pairs.slots[pairs.last]] = 1
    steps, unseen = _choose_steps(batch, options, item, sparse)
    allowance = SPARSE_LOSS + SPARSE_LOSS_PER_FRAME * count if sparse else np.inf
    loss = unseen - forward_backward(steps, pairs, -allowance - SPARSE_MARGIN, table_bytes, by_slot)
    return np.inf if loss > allowance else loss


@kernel
def score_items(
    plain_batch: Any, plain_options: Any, biases: np.ndarray, table_bytes: int, tickets: np.ndarray
) -> None:
    """Fill the batch's state. An item with a bad label gets a loss of NaN. `biases` is [V] or empty."""
    batch, options = Batch(*plain_batch), Options(*plain_options)
    while True:
        item = take_ticket(tickets)
        if item >= batch.shape[1]:
            return
        cross_entropy = _summarize_frames(batch, options, item)
        # With biases the scores are no longer normalised, and β has no bound.
        sparse = options.sparse and len(biases) == 0
        loss = _item_loss(batch, options, item, biases, sparse, table_bytes)
        if sparse and loss == np.inf:
            loss = _item_loss(batch, options, item, biases, not sparse, table_bytes)
        batch.state[item] = (1 - options.smoothing) * loss + options.smoothing * cross_entropy


@kernel(_nrt=False)
def reduce_losses(plain_batch: Any, plain_options: Any, result: np.ndarray) -> tuple[bool, float]:
    """Fill `result`, which is [B] or [1] by the reduction. Returns whether a loss is NaN, and the largest finite."""
    batch, options = Batch(*plain_batch), Options(*plain_options)
    total = largest = 0.0
    for item in range(batch.shape[1]):
        loss = 0.0 if options.zero_infinity and batch.state[item] == np.inf else batch.state[item]
        largest = max(largest, abs(loss)) if math.isfinite(loss) else largest
        total += loss * _weight(batch, options, item)
        result[item if options.reduction == NONE else 0] = loss if options.reduction == NONE else total
    return math.isnan(total), largest


@inline(_nrt=False)
def _subtract_occupancy(
    batch: Batch, options: Options, item: int, frame: int, scale: float, row: np.ndarray
) -> None:
    first, slots = _occupancy_place(batch, options, item)
    occupancy = batch.state[first + frame * slots :]
    if slots_are_classes(batch.shape, len(batch.labels)):
        for i in range(slots):
            row[i] -= scale * occupancy[i]
    else:
        target = batch.labels[batch.items[START, item] :]
        for i in range(slots - 1):
            row[np.uintp(target[i])] -= scale * occupancy[i]
        row[options.blank] -= scale * occupancy[slots - 1]


@inline(_nrt=False)
def _frame_gradient(
    batch: Batch, options: Options, item: int, frame: int, weight: float, row: np.ndarray
) -> None:
    loss, real = batch.state[item], row.dtype.type
    if frame >= batch.items[FRAMES, item] or math.isinf(loss):
        fill(row, real(0))
    elif math.isnan(loss):
        fill(row, loss)
    else:
        uniform = real(-weight * options.smoothing / len(row))
        if options.from_logits:
            peak, log_total = _normalizer(batch, options, item, frame)
            write_softmax(batch.scores[_row(batch, item, frame)], peak, log_total, weight, uniform, row)
        elif options.smoothing:
            fill(row, uniform)
        else:
            fill(row, real(0))  # a constant 0 becomes a memset, which is faster
        _subtract_occupancy(batch, options, item, frame, real(weight * (1 - options.smoothing)), row)


@kernel(_nrt=False)
def fill_gradient(
    plain_batch: Any,
    plain_options: Any,
    upstream: np.ndarray,
    gradient: np.ndarray,
    rows_per_task: int,
    tickets: np.ndarray,
) -> None:
    """Write every row of `gradient`, laid out as the scores are. Those are read only if they are logits.

    `upstream` is the gradient of the reduced loss, [B] or [1].
    """
    batch, options = Batch(*plain_batch), Options(*plain_options)
    frames, count, _ = batch.shape
    while True:
        first = take_ticket(tickets) * rows_per_task
        if first >= len(gradient):
            return
        for index in range(first, min(first + rows_per_task, len(gradient))):
            item, frame = (
                (index // frames, index % frames) if batch.batch_first else (index % count, index // count)
            )
            weight = upstream[item if options.reduction == NONE else 0] * _weight(batch, options, item)
            _frame_gradient(batch, options, item, frame, weight, gradient[index])
