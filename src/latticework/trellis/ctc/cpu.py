"""Running the CTC kernels: the layout of the scores, the buffers, and how many threads a job is worth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from latticework.trellis.ctc.batch import NONE, Options, state_size
from latticework.trellis.ctc.kernels import fill_gradient, reduce_losses, score_items
from latticework.trellis.ctc.threads import ThreadingLayer, launch
from latticework.trellis.ctc.workspace import recycled_empty

# An item whose table of shares would be larger is computed from checkpoints.
TABLE_BYTES = 16 << 20
# Waking a thread takes about as long as this many states or scores.
_CELLS_PER_THREAD = 20_000
# Beyond this, in nats, a float32 no longer holds every exponent exactly.
_LARGEST_FLOAT32_LOSS = 1e7


@dataclass(slots=True)
class CpuLoss:
    """The loss of one batch. Its scores come as [B, T, V] where `batch_first` says so, else as [T, B, V].

    Attributes:
        shape: (T, B, V).
        labels: int64; the flat targets.
        items: int64 [3, B]; see `batch.py`.
    """

    shape: tuple[int, ...]
    labels: np.ndarray
    items: np.ndarray
    options: Options
    threading: ThreadingLayer

    def forward(
        self, scores: np.ndarray, batch_first: bool, biases: np.ndarray | None, for_gradient: bool
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """The reduced loss, the state that `batch.py` describes, and whether some item's loss is NaN."""
        shape, labels, options, dtype = self.shape, self.labels, self.options, scores.dtype
        state = recycled_empty((state_size(shape, len(labels), options.from_logits, for_gradient),), dtype)
        batch = shape, _contiguous(scores), batch_first, labels, self.items, state
        added = state[:0] if biases is None else biases.astype(dtype)
        cells = shape[0] * len(labels) + (scores.size if options.from_logits or options.smoothing else 0)
        threads = cells // _CELLS_PER_THREAD if shape[1] > 1 else 1
        launch(self.threading, threads, score_items, (batch, tuple(options), added, TABLE_BYTES))

        loss = np.zeros(shape[1] if options.reduction == NONE else (), dtype)
        undefined, largest = reduce_losses(batch, tuple(options), loss.ravel())
        if largest > _LARGEST_FLOAT32_LOSS and dtype == np.float32:
            loss, state, _ = self.forward(scores.astype(np.float64), batch_first, biases, for_gradient)
            return loss.astype(dtype), state.astype(dtype), undefined
        return loss, state, undefined

    def gradient(
        self, logits: np.ndarray | None, batch_first: bool, state: np.ndarray, upstream: ArrayLike
    ) -> np.ndarray:
        """The gradient [T, B, V], given that of the reduced loss. Only logits are needed again."""
        frames, count, classes = shape = self.shape
        out = recycled_empty((count, frames, classes) if batch_first else shape, state.dtype)
        batch = (
            shape,
            out if logits is None else _contiguous(logits),
            batch_first,
            self.labels,
            self.items,
            state,
        )
        arguments = batch, tuple(self.options), np.array(upstream, np.float64, ndmin=1), out
        launch(self.threading, out.size // (2 * _CELLS_PER_THREAD), fill_gradient, arguments)
        return out.swapaxes(0, 1) if batch_first else out


def _contiguous(scores: np.ndarray) -> np.ndarray:
    return scores if scores.flags.carray else scores.copy()
