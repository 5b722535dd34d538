"""Checking the emissions that a caller passes, in the one pass that also sums up each frame."""

from typing import Any, NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import exp, log, row_max
from latticework.errors import LatticeworkError

# A frame whose total is this near to 1 is left as it is, so that true log-probabilities score exactly.
_ROUNDING = 1e-6
# How near to 1 a sum must be to show what an array holds. bfloat16 is this coarse.
_NEARLY = 0.01

_SOUND, _NOT_A_NUMBER, _IMPOSSIBLE, _PROBABILITIES, _COSTS = range(5)
_FAULTS = {
    _NOT_A_NUMBER: "holds NaN or +inf",
    _IMPOSSIBLE: "is -inf for every token",
    _PROBABILITIES: "holds probabilities; pass their natural log",
    _COSTS: "holds negative log-probabilities; negate them",
}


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
    scores = as_matrix(log_probs, columns)
    frames = Frames(scores, *np.empty((3, len(scores)), np.float32))
    fault, frame = _summarize(*frames, blank)
    if fault != _SOUND:
        raise LatticeworkError(f"frame {frame} of log_probs {_FAULTS[fault]}")
    if scores.shape[0] == scores.shape[1] and _only_columns_sum_to_one(frames):
        raise LatticeworkError("the columns of log_probs sum to 1; transpose it to [frames, tokens]")
    return frames


def _only_columns_sum_to_one(frames: Frames) -> bool:
    column_totals = np.logaddexp.reduce(frames.scores, axis=0)
    return bool(np.abs(column_totals).max(initial=0) < _NEARLY < np.abs(frames.normalizers).max(initial=0))


@kernel(_nrt=False)
def _summarize(
    scores: np.ndarray, normalizers: np.ndarray, peaks: np.ndarray, speech: np.ndarray, blank: int
) -> tuple[int, int]:
    """Fill in the three summaries. Returns the first fault and its frame."""
    for t in range(len(scores)):
        row = scores[t]
        peak = row_max(row)
        tokens = _mass_without(row, peak, blank)
        total = tokens + exp(row[blank] - peak)
        if not total >= 1:
            return _IMPOSSIBLE if peak == -np.inf else _NOT_A_NUMBER, t
        normalizer = peak + log(total)
        fault = _other_scale(row) if normalizer > _NEARLY else _SOUND
        if fault != _SOUND:
            return fault, t
        normalizers[t] = normalizer if abs(normalizer) > _ROUNDING else 0
        peaks[t] = peak
        speech[t] = tokens / total
    return _SOUND, 0


@inline(fastmath={"reassoc"})
def _mass_without(row: np.ndarray, peak: float, blank: int) -> np.float32:
    mass = np.float32(0)
    for i in range(len(row)):
        share = exp(row[i] - peak)
        mass += np.float32(0) if np.int32(i) == np.int32(blank) else share
    return mass


@inline
def _other_scale(row: np.ndarray) -> int:
    """Tell probabilities and costs from logits: they are never negative, and they add up."""
    as_probabilities = as_costs = 0.0
    for i in range(len(row)):
        if row[i] < 0:
            return _SOUND
        as_probabilities += row[i]
        as_costs += exp(-row[i])
    if abs(as_probabilities - 1) < _NEARLY:
        return _PROBABILITIES
    # With two columns, plain logits such as (0, 20) add up as costs too.
    return _COSTS if abs(as_costs - 1) < 1e-5 and len(row) > 2 else _SOUND
