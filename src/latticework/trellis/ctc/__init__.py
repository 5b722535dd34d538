"""CTC forward-backward on NumPy arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import kernel
from latticework.errors import LatticeworkError
from latticework.trellis.ctc.batch import (
    as_lengths,
    check_items,
    check_labels,
    check_options,
    occupancy_start,
)
from latticework.trellis.ctc.cpu import CpuLoss
from latticework.trellis.ctc.item import make_pairs
from latticework.trellis.ctc.passes import BLANK, LABEL, Steps, forward, log_alpha, start_alpha
from latticework.trellis.ctc.threads import from_pool
from latticework.trellis.targets import as_integers, check_blank, check_target


class CTCResult:
    """The arrays have the shape of the scores, and are computed when first read.

    Attributes:
        loss: minus the log-probability of the target; for a batch, [B]. It is inf if no path spells the
            target, and the arrays then are 0, as they are past an item's length.
    """

    def __init__(self, job: CpuLoss, scores: np.ndarray, is_batch: bool) -> None:
        losses, self._state, undefined = job.forward(scores, False, None, True)
        if undefined:
            check_labels(job.labels, job.items, job.shape[2], job.options.blank)
        self.loss = losses if is_batch else losses[0]
        self._job, self._is_batch = job, is_batch
        # The caller may change the logits, so what needs them cannot wait.
        if job.options.from_logits:
            self.gradient = self._weighted_gradient(job, scores, self._state, 1)

    @cached_property
    def gradient(self) -> np.ndarray:
        """Of the loss: minus the occupancy, plus the softmax for logits."""
        return self._weighted_gradient(self._job, None, self._state, 1)

    @cached_property
    def occupancy(self) -> np.ndarray:
        """γ: the probability that a frame has a class, given the target."""
        job, state = self._job, self._state
        if job.options.from_logits:
            state = np.delete(state, slice(job.shape[1], occupancy_start(job.shape, True)))
        return self._weighted_gradient(
            replace(job, options=job.options._replace(from_logits=False)), None, state, -1
        )

    def _weighted_gradient(
        self, job: CpuLoss, logits: np.ndarray | None, state: np.ndarray, weight: int
    ) -> np.ndarray:
        gradient = job.gradient(logits, False, state, [weight] * job.shape[1])
        return gradient if self._is_batch else gradient[:, 0]


def ctc_forward_backward(
    log_probs: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    blank: int = 0,
    *,
    from_logits: bool = False,
    sparse: bool = False,
) -> CTCResult:
    """The CTC loss, its gradient and the occupancies: in float64 for float64 scores, else in float32.

    Args:
        log_probs: [T, V], or a batch [T, B, V].
        targets: labels [U]; for a batch, padded [B, S] or concatenated.
        input_lengths: the frames of each item; by default all.
        target_lengths: the labels of each item; by default all of its row.
        blank: the class of the blank.
        from_logits: `log_probs` are logits.
        sparse: allow an approximation that skips near-certain blanks. It needs normalised scores.
    """
    scores, labels = _as_scores(log_probs, (2, 3)), as_integers(targets, "the targets")
    is_batch = scores.ndim == 3
    if not is_batch:
        scores, labels = scores[:, None], np.atleast_2d(labels)
    frames, count, classes = scores.shape
    items = check_items(
        scores.shape,
        labels.shape,
        [frames] * count if input_lengths is None else as_lengths(input_lengths, "input_lengths"),
        [labels.shape[-1]] * count
        if target_lengths is None
        else as_lengths(target_lengths, "target_lengths"),
    )
    options = check_options(classes, blank, "none", False, from_logits, 0, sparse)
    return CTCResult(CpuLoss(scores.shape, labels.flatten(), items, options, from_pool), scores, is_batch)


def _as_scores(log_probs: ArrayLike, axes: tuple[int, ...]) -> np.ndarray:
    try:
        scores = np.asarray(log_probs)
    except (ValueError, TypeError, RuntimeError) as error:
        raise LatticeworkError(f"log_probs is not an array: {error}") from error
    if scores.dtype.kind not in "fiu":
        raise LatticeworkError(f"log_probs must be an array of numbers, not of {scores.dtype}")
    if scores.ndim not in axes:
        batch = " or [frames, batch, classes]" if 3 in axes else ""
        raise LatticeworkError(f"log_probs has shape {scores.shape}, not [frames, classes]{batch}")
    return scores.astype(np.float64 if scores.itemsize >= 8 else np.float32, copy=False)


@dataclass(frozen=True)
class CTCTrellis:
    """The 2U + 1 states of a target, blanks and labels in turn. Their occupancy is exp(α + β - score).

    Attributes:
        classes: int64 [2U + 1]; the class of each state.
        alpha: float64 [T, 2U + 1]; the log-probability of the frames up to and with t, ending in the state.
        beta: float64 [T, 2U + 1]; the log-probability of the frames after t, going on from the state.
        score: the log-probability of the target.
    """

    classes: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    score: float


def ctc_trellis(log_probs: ArrayLike, target: ArrayLike, blank: int = 0) -> CTCTrellis:
    """The whole tables α and β, to inspect, for log-probabilities [T, V] and labels [U]."""
    scores = _as_scores(log_probs, (2,))
    blank = check_blank(blank, scores.shape[1])
    labels = check_target(target, scores.shape[1], blank)
    classes = np.insert(labels, np.arange(len(labels) + 1), blank)
    alpha = _alpha(scores, labels, blank)
    # α of the problem in reverse is β with the frame's own score. One more transition takes that out.
    onward = np.pad(
        _alpha(scores[::-1], labels[::-1], blank)[-2::-1, ::-1], ((0, 0), (0, 2)), constant_values=-np.inf
    )
    can_skip = np.append(classes[2:] != classes[:-2], [False, False])[: len(classes)]
    beta = np.logaddexp.reduce([onward[:, :-2], onward[:, 1:-1], np.where(can_skip, onward[:, 2:], -np.inf)])
    return CTCTrellis(classes, alpha[1:], beta, float(np.logaddexp.reduce(alpha[-1, -2:])))


def _alpha(scores: np.ndarray, labels: np.ndarray, blank: int) -> np.ndarray:
    """[T + 1, 2U + 1]: before the first frame, and after each."""
    frames = np.arange(len(scores))
    table = np.empty((len(scores) + 1, 2 * len(labels) + 1))
    steps = Steps(np.array(scores, np.float64, order="C"), frames, frames, np.zeros(len(scores)))
    _fill_alpha(steps, labels.copy(), blank, table)
    return table


@kernel
def _fill_alpha(steps: Steps, labels: np.ndarray, blank: int, table: np.ndarray) -> None:
    pairs = make_pairs(labels, blank, np.empty(0), True)
    alpha, shares = np.empty((2, 2, len(pairs.columns))), np.empty((1, 2, len(pairs.columns)))
    start_alpha(alpha)
    for frame in range(len(table)):
        if frame:
            forward(steps, (frame - 1, frame), pairs, (0, pairs.last), -np.inf, alpha, shares)
        for state in range(table.shape[1]):
            table[frame, state] = log_alpha(alpha, LABEL if state % 2 else BLANK, state // 2)
