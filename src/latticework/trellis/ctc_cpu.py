"""Running the CTC kernels: the layout of the scores, the buffers, and how many threads a job is worth."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from latticework._threads import core_count, parallel_map
from latticework.trellis.ctc_batch import NONE, Options
from latticework.trellis.ctc_kernels import fill_gradient, reduce_losses, score_items
from latticework.trellis.ctc_state import state_size
from latticework.trellis.workspace import recycled_empty

# An item whose table of shares would be larger is computed from checkpoints.
TABLE_BYTES = 16 << 20
# Waking a thread takes about as long as this many states or scores.
_CELLS_PER_THREAD = 50_000
# The gradient is dealt out in pieces of about a huge page, which one thread must clear alone.
_TASK_BYTES = 2 << 20
# Beyond this, in nats, a float32 no longer holds every exponent exactly.
_LARGEST_FLOAT32_LOSS = 1e7

# Calls a function on at most this many threads at once, and waits for all of them.
Team = Callable[[Callable[[], None], int], None]


def pool_team(work: Callable[[], None], threads: int) -> None:
    parallel_map(lambda _: work(), range(min(threads, core_count())))


class CpuLoss(NamedTuple):
    """The loss of one batch. Its scores come as [B, T, V] where `batch_first` says so, else as [T, B, V].

    Attributes:
        shape: (T, B, V).
        labels: int64; the flat targets.
        items: int64 [3, B]; see `ctc_batch`.
    """

    shape: tuple[int, ...]
    labels: np.ndarray
    items: np.ndarray
    options: Options
    team: Team

    def forward(
        self, scores: np.ndarray, batch_first: bool, biases: np.ndarray | None, for_gradient: bool
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """The reduced loss, the state that `ctc_state` describes, and whether some item's loss is NaN."""
        shape, labels, items, options, team = self
        state = recycled_empty(
            state_size(shape, len(labels), options.from_logits, for_gradient), scores.dtype
        )
        state.fill(0)
        call = (shape, _as_rows(scores), batch_first, labels, items, state), tuple(options)
        added = np.empty(0, scores.dtype) if biases is None else biases.astype(scores.dtype)
        cells = shape[0] * len(labels) + (scores.size if options.from_logits or options.smoothing else 0)
        _run(team, min(shape[1], cells // _CELLS_PER_THREAD), score_items, *call, added, TABLE_BYTES)
        loss = np.zeros(shape[1] if options.reduction == NONE else (), scores.dtype)
        undefined, largest = reduce_losses(*call, loss.ravel())
        if largest > _LARGEST_FLOAT32_LOSS and scores.dtype == np.float32:
            loss, state, _ = self.forward(scores.astype(np.float64), batch_first, biases, for_gradient)
            return loss.astype(np.float32), state.astype(np.float32), undefined
        return loss, state, undefined

    def gradient(
        self, logits: np.ndarray | None, batch_first: bool, state: np.ndarray, upstream: np.ndarray
    ) -> np.ndarray:
        """The gradient [T, B, V] of the scores, given that of the reduced loss. Only logits are needed again."""
        shape, labels, items, options, team = self
        frames, count, classes = shape
        rows = recycled_empty(frames * count * classes, state.dtype).reshape(-1, classes)
        batch = shape, rows if logits is None else _as_rows(logits), batch_first, labels, items, state
        rows_per_task = min(_TASK_BYTES // (classes * rows.itemsize), len(rows) // 8) + 1
        threads = rows.size // (2 * _CELLS_PER_THREAD)
        _run(team, threads, fill_gradient, batch, tuple(options), upstream.flatten(), rows, rows_per_task)
        return rows.reshape(count, frames, classes).swapaxes(0, 1) if batch_first else rows.reshape(shape)


def _as_rows(scores: np.ndarray) -> np.ndarray:
    return (scores if scores.flags.carray else scores.copy()).reshape(-1, scores.shape[2])


def _run(team: Team, threads: int, kernel: Callable[..., None], *arguments: Any) -> None:
    tickets = np.zeros(1, np.int64)
    if threads > 1:
        team(lambda: kernel(*arguments, tickets), threads)
    else:
        kernel(*arguments, tickets)
