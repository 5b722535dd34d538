"""The CTC loss and its gradient over a batch, on the CPU.

No result depends on which thread computed it, or on how many there were.
A `Batch` and `Options` come in as plain tuples, which Numba recognises several times as fast.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.trellis.ctc.batch import (
    FRAMES,
    LABELS,
    LOG_TOTAL,
    MEAN,
    NONE,
    PEAK,
    START,
    Options,
    occupancy_start,
    slots_are_classes,
)
from latticework.trellis.ctc.item import Limits, forward_backward, make_pairs
from latticework.trellis.ctc.passes import Steps
from latticework.trellis.ctc.softmax import log_total_of, mean_of, peak_of, write_softmax
from latticework.trellis.ctc.threads import for_each_task
from latticework.trellis.ctc.workspace import fill

# Sparse mode tries these in turn, and takes the first that vouches for its result. Unchecked, key frames put
# a loss up to 44% too high where the text has a word that was not spoken.
KEY_FRAMES, LIKELY_STATES, EVERYTHING = range(3)
# A frame is no key frame when all labels together are less likely than this. That is safe only if the
# alignment found uses no score as low: if it does, the skipped frames might have served it better.
SPEECH_THRESHOLD = 3e-6
# Likely states serve items whose loss, in nats, is within this allowance.
SPARSE_LOSS, SPARSE_LOSS_PER_FRAME = 40.0, 0.12
# A state is unlikely when its α is this many nats below the allowance. As β ≤ 1, its paths cannot matter.
SPARSE_MARGIN = 20.0
# The gradient is dealt out in pieces of about a huge page, which one thread must clear alone.
_TASK_BYTES = 2 << 20


class Batch(NamedTuple):
    """What the kernels read and write.

    Attributes:
        shape: (T, B, V).
        scores: contiguous [T × B, V]; Python passes it with three axes.
        batch_first: the rows are ordered by item and then by frame, not the other way round.
        labels: int64; the flat targets.
        items: int64 [3, B]; see `batch.py`.
        state: see `batch.py`.
    """

    shape: tuple[int, int, int]
    scores: np.ndarray
    batch_first: bool
    labels: np.ndarray
    items: np.ndarray
    state: np.ndarray


@inline
def _as_rows(scores: np.ndarray) -> np.ndarray:
    return scores.reshape(scores.shape[0] * scores.shape[1], scores.shape[2])


@inline
def _unpack(plain: Any) -> Batch:
    return Batch(plain[0], _as_rows(plain[1]), *plain[2:])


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
def _clear_occupancies(batch: Batch, options: Options, item: int) -> None:
    """Up to those of the next item, so that no part of the state is left unwritten."""
    is_last = item == batch.shape[1] - 1
    end = len(batch.state) if is_last else _occupancy_place(batch, options, item + 1)[0]
    fill(batch.state[_occupancy_place(batch, options, item)[0] : end], 0)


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
    if options.from_logits:
        fill(batch.state[_normalizer_index(batch, item, 0) : _normalizer_index(batch, item + 1, 0)], 0)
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
def _choose_steps(batch: Batch, options: Options, item: int, key_only: bool) -> tuple[Steps, float]:
    """All of the item's frames, or its key frames alone; and the loss that the passes will not see.

    `trellis.keyframes` does not serve here: it needs one contiguous item, and a pass over all classes.
    """
    count = batch.items[FRAMES, item]
    rows, frames = np.empty(count, np.int64), np.empty(count, np.int64)
    shifts = np.empty(count, batch.scores.dtype)
    kept, unseen = 0, 0.0
    for frame in range(count):
        peak, log_total = _normalizer(batch, options, item, frame)
        row = _row(batch, item, frame)
        rows[kept], frames[kept], shifts[kept] = row, frame, peak
        blank_loss = log_total - (batch.scores[row, options.blank] - peak) if key_only else np.inf
        is_blank = abs(blank_loss) < SPEECH_THRESHOLD
        unseen += blank_loss if is_blank else log_total
        kept += not is_blank
    return Steps(batch.scores, rows[:kept], frames[:kept], shifts[:kept]), unseen


@inline(forceinline=False)
def _item_loss(
    batch: Batch, options: Options, item: int, biases: np.ndarray, extent: int, table_bytes: int
) -> float:
    """The loss without smoothing, and the occupancies if the state has room. inf if `extent` is too small."""
    count, start = batch.items[FRAMES, item], batch.items[START, item]
    target = batch.labels[start : start + batch.items[LABELS, item]]
    _clear_occupancies(batch, options, item)
    for label in target:
        if label == options.blank or not 0 <= label < batch.shape[2]:
            return np.nan
    pairs = make_pairs(target, options.blank, biases, slots_are_classes(batch.shape, len(batch.labels)))
    first, slots = _occupancy_place(batch, options, item)
    frames = batch.shape[0] if first < len(batch.state) else 0
    by_slot = batch.state[first : first + frames * slots].reshape(frames, slots)
    # This stands for the frames that the passes skip.
    for frame in range(min(frames, count)):
        by_slot[frame, pairs.slots[pairs.last]] = 1
    # Only the backward pass can vouch for key frames.
    steps, unseen = _choose_steps(batch, options, item, extent == KEY_FRAMES and frames > 0)
    allowance = np.inf if extent == EVERYTHING else SPARSE_LOSS + SPARSE_LOSS_PER_FRAME * count
    lowest_score = math.log(SPEECH_THRESHOLD) if len(steps.rows) < count else -np.inf
    limits = Limits(-allowance - SPARSE_MARGIN, lowest_score, table_bytes)
    loss = unseen - forward_backward(steps, pairs, limits, by_slot)
    return np.inf if loss > allowance else loss


@inline
def _score_item(item: int, batch: Batch, options: Options, biases: np.ndarray, table_bytes: int) -> None:
    cross_entropy, loss = _summarize_frames(batch, options, item), np.inf
    # With biases the scores are no longer normalised, and β has no bound.
    for extent in range(KEY_FRAMES if options.sparse and len(biases) == 0 else EVERYTHING, EVERYTHING + 1):
        if loss == np.inf:
            loss = _item_loss(batch, options, item, biases, extent, table_bytes)
    batch.state[item] = (1 - options.smoothing) * loss + options.smoothing * cross_entropy


@kernel
def score_items(
    plain_batch: Any, plain_options: Any, biases: np.ndarray, table_bytes: int, team: np.ndarray
) -> None:
    """Fill the batch's state. An item with a bad label gets a loss of NaN. `biases` is [V] or empty."""
    batch = _unpack(plain_batch)
    for_each_task(team, batch.shape[1], _score_item, (batch, Options(*plain_options), biases, table_bytes))


@kernel
def reduce_losses(plain_batch: Any, plain_options: Any, result: np.ndarray) -> tuple[bool, float]:
    """Fill `result`, [B] or [1] by the reduction. Returns whether a loss is NaN, and the largest finite."""
    batch, options = _unpack(plain_batch), Options(*plain_options)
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


@inline(_nrt=False)
def _fill_rows(
    task: int, batch: Batch, options: Options, upstream: np.ndarray, gradient: np.ndarray, rows_per_task: int
) -> None:
    frames, count, _ = batch.shape
    for index in range(task * rows_per_task, min((task + 1) * rows_per_task, len(gradient))):
        if batch.batch_first:
            item, frame = divmod(index, frames)
        else:
            frame, item = divmod(index, count)
        weight = upstream[item if options.reduction == NONE else 0] * _weight(batch, options, item)
        _frame_gradient(batch, options, item, frame, weight, gradient[index])


@kernel
def fill_gradient(
    plain_batch: Any, plain_options: Any, upstream: np.ndarray, gradient: np.ndarray, team: np.ndarray
) -> None:
    """Write every row of `gradient`, laid out as the scores are. Those are read only if they are logits.

    `upstream` is the gradient of the reduced loss, [B] or [1].
    """
    rows = _as_rows(gradient)
    rows_per_task = min(_TASK_BYTES // (rows.shape[1] * rows.itemsize), len(rows) // 8) + 1
    arguments = _unpack(plain_batch), Options(*plain_options), upstream, rows, rows_per_task
    for_each_task(team, len(rows) // rows_per_task + 1, _fill_rows, arguments)
