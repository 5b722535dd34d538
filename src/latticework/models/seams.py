"""Joining the scores of two windows that overlap.

Near a window's edge a CTC network places its tokens up to a quarter of a second from where it otherwise
would. A seam at a fixed frame would double or drop some, so it is put at a token that both windows have.
"""

from collections.abc import Iterator

import numpy as np

from latticework.models.windows import Window

_TOKEN_IN_SILENCE = -30.0  # finite, so that any text can still be aligned
_MOST_LAG = 5  # frames

Scored = tuple[Window, np.ndarray]
"""A window, and the log-probabilities [T, V] of all of it."""


def blank_frames(frames: int, columns: int, blank: int) -> np.ndarray:
    """Log-probabilities [frames, columns] of no token at all."""
    scores = np.full((frames, columns), _TOKEN_IN_SILENCE, np.float32)
    scores[:, blank] = 0
    return scores


def stitched(windows: Iterator[Scored], stride: int, blank: int) -> Iterator[Scored]:
    """Consecutive windows, at least one, whose scores are changed to be the same wherever they overlap."""
    before = next(windows)
    for window, scores in windows:
        context = window.start // stride
        old = before[1][before[0].end // stride - context :]
        new = scores[: len(old)]
        # In a pause, the earlier window ends the sentence, which the later one has not heard.
        is_pause = (new.argmax(axis=1) == blank).all()
        old[:] = new[:] = old if is_pause else spliced(old, new, context, blank)
        yield before
        before = window, scores
    yield before


def spliced(old: np.ndarray, new: np.ndarray, near: int, blank: int) -> np.ndarray:
    """`old` [T, V] up to a seam, and `new` from there. Both begin at one frame, and `new` is no shorter.

    The seam is as close to the frame `near` as it can be, in the midst of tokens that both have.
    """
    (ours, starts, ends), (theirs, places, _) = _spikes(old, blank), _spikes(new, blank)
    same = (ours[:, None] == theirs) & (abs(starts[:, None] - places) <= _MOST_LAG)
    same &= np.append(0, ends[:-1])[: len(ours), None] <= places  # or the token before would be cut
    if not same.any():
        return np.concatenate([old[:near], new[near:]])
    around = np.pad(same, 1)
    neighbours = around[:-2, :-2].astype(int) + around[2:, 2:]
    costs = abs(places - near) + abs(starts[:, None] - places) - 2 * _MOST_LAG * neighbours
    mine, yours = np.unravel_index(np.where(same, costs, np.inf).argmin(), same.shape)
    kept, seam = min(starts[mine], places[yours]), places[yours]
    return np.concatenate([old[:kept], blank_frames(seam - kept, new.shape[1], blank), new[seam:]])


def _spikes(scores: np.ndarray, blank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tokens of the best path, their first frames, and the frames after their last."""
    path = scores.argmax(axis=1)
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    is_token = path[edges[:-1]] != blank
    return path[edges[:-1]][is_token], edges[:-1][is_token], edges[1:][is_token]
