"""Checking the emissions that a caller passes, in the one pass that also sums up each frame.

This file loads no Numba, which greedy decoding does without.
"""

from typing import Any, NamedTuple

import numpy as np

from latticework.errors import LatticeworkError

# A frame whose total is this near to 1 is left as it is, so that true log-probabilities score exactly.
ROUNDING = 1e-6
# How near to 1 a sum must be to show what an array holds. bfloat16 is this coarse.
NEARLY = 0.01
_BLOCK = 1 << 17  # scores, which stay in the cache from one NumPy pass to the next


class Frames(NamedTuple):
    """Checked CTC emissions. The log-probability of a token is `scores[t, token] - normalizers[t]`.

    Attributes:
        scores: float32 [T, V], contiguous; log-probabilities or logits. It may be the caller's own array.
        normalizers: float32 [T], the log of each frame's total. Exactly 0 for log-probabilities.
        peaks: float32 [T], each frame's highest score.
        speech: float32 [T], the probability that the frame is not a blank. Small values keep their digits.
    """

    scores: np.ndarray
    normalizers: np.ndarray
    peaks: np.ndarray
    speech: np.ndarray


def as_matrix(log_probs: Any, columns: int | None = None) -> np.ndarray:
    """An array, tensor or nested list as contiguous float32 [T, V]. It checks the shape, not the values."""
    if hasattr(log_probs, "detach"):  # a torch tensor, on any device and of any precision
        log_probs = log_probs.detach().float().cpu().numpy()
    try:
        array = np.asarray(log_probs)
    except (ValueError, TypeError, RuntimeError) as error:
        raise LatticeworkError(f"log_probs is not an array: {error}") from error
    if array.dtype.kind not in "fiu":
        raise LatticeworkError(f"log_probs must be an array of numbers, not {type(log_probs).__name__}")
    if array.ndim != 2:
        advice = "; pass the items of a batch one at a time" if array.ndim == 3 else ""
        raise LatticeworkError(f"log_probs has shape {array.shape}, not [frames, tokens]{advice}")
    if columns is not None and array.shape[1] != columns:
        advice = "; transpose it to [frames, tokens]" if len(array) == columns else ""
        raise LatticeworkError(
            f"log_probs has {array.shape[1]} columns, but the vocabulary has {columns} tokens{advice}"
        )
    # Numba would compile every kernel again for a read-only array.
    usable = array.dtype == np.float32 and array.flags.carray
    return array if usable else np.array(array, np.float32, order="C")


def checked_frames(log_probs: Any, columns: int | None, blank: int) -> Frames:
    """Check CTC emissions [T, `columns`]. Logits are normalised; whatever else is amiss is an error."""
    from latticework.trellis.keyframes import summarize

    scores = as_matrix(log_probs, columns)
    frames = Frames(scores, *np.empty((3, len(scores)), np.float32))
    if not summarize(*frames, blank):
        _check_scale(scores, frames.normalizers)
    return frames


def best_tokens(log_probs: Any, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's likeliest token and its log-probability, with the checks of `checked_frames`."""
    scores = as_matrix(log_probs, columns)
    tokens, (peaks, totals) = np.empty(len(scores), np.intp), np.empty((2, len(scores)), np.float32)
    rows, ones = max(_BLOCK // columns, 1), np.ones(columns, np.float32)
    with np.errstate(all="ignore"):
        for start in range(0, len(scores), rows):
            block, span = scores[start : start + rows], slice(start, start + rows)
            peaks[span] = block[np.arange(len(block)), block.argmax(axis=1, out=tokens[span])]
            shares = block - peaks[span, None]
            np.einsum("tv,v->t", np.exp(shares, out=shares), ones, out=totals[span])
        normalizers = peaks + np.log(totals)
    if not np.abs(normalizers).max(initial=0) < NEARLY:
        _check_scale(scores, normalizers)
    return tokens, np.where(np.abs(normalizers) > ROUNDING, peaks - normalizers, peaks)


def _check_scale(scores: np.ndarray, normalizers: np.ndarray) -> None:
    """Of frames that are not log-probabilities, let logits pass. Probabilities and costs add up instead."""
    if not np.isfinite(normalizers).all():
        frame = np.isfinite(normalizers).argmin()
        fault = "is -inf for every token" if scores[frame].max() == -np.inf else "holds NaN or +inf"
        raise LatticeworkError(f"frame {frame} of log_probs {fault}")
    suspects = np.flatnonzero((normalizers > NEARLY) & (scores[:, :8] >= 0).all(axis=1))
    suspects = suspects[scores[suspects].min(axis=1) >= 0]
    rows = scores[suspects].astype(np.float64)
    # With two columns, plain logits such as (0, 20) add up as costs too.
    are_costs = (np.abs(np.exp(-rows).sum(axis=1) - 1) < 1e-5) & (scores.shape[1] > 2)
    for is_faulty, fault in (
        (np.abs(rows.sum(axis=1) - 1) < NEARLY, "holds probabilities; pass their natural log"),
        (are_costs, "holds negative log-probabilities; negate them"),
    ):
        if is_faulty.any():
            raise LatticeworkError(f"frame {suspects[is_faulty][0]} of log_probs {fault}")
    if len(scores) == scores.shape[1] and np.abs(np.logaddexp.reduce(scores, axis=0)).max() < NEARLY:
        raise LatticeworkError("the columns of log_probs sum to 1; transpose it to [frames, tokens]")
