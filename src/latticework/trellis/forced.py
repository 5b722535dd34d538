"""Exact CTC alignment, in memory that grows with frames + labels.

Position p holds two states: the p-th label (counted from 1), and the blank after it. Three things keep the
search small, and none of them changes its result:

- Scores are taken relative to each frame's best, so a path's score never rises. A quick, narrow search finds
  some path, and no cell that already scores less can lie on the best one.
- Only a few columns of the trellis are kept. The stretch between two of them is searched again when the
  path is traced back through it.
- By then the position where that stretch ends is known, and a path moves by at most one position a frame.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.trellis.frames import as_matrix, checked_frames
from latticework.trellis.targets import check_blank, check_target, frames_needed

_LABEL, _BLANK = range(2)
_NARROW = 96  # positions in the quick search
_CHECKPOINTS = 32  # columns kept at each level of the recursion
_WHOLE = 1 << 17  # a stretch of this many cells is kept whole
_NO_HISTORY = np.empty((0, 2, 0))


@dataclass(frozen=True, slots=True)
class Alignment:
    """The best path, int64 [T], a token for each frame; and the sum of the scores along it."""

    path: np.ndarray
    score: float


def forced_align(log_probs: Any, targets: ArrayLike, blank: int = 0) -> Alignment:
    """The best path through `log_probs` [T, V] that spells `targets` [U].

    Among equal paths, the one that reaches each state first wins.
    """
    scores = as_matrix(log_probs)
    blank = check_blank(blank, scores.shape[1])
    labels = check_target(targets, scores.shape[1], blank)
    if (needed := frames_needed(labels)) > len(scores):
        raise LatticeworkError(
            f"the target needs {needed} frames, and {len(scores)} are available "
            "(each label takes one, and so does the blank between two equal labels)"
        )
    search = _Search(scores, checked_frames(scores, None, blank).peaks, labels, blank)
    path = search.best_path()
    return Alignment(path, float(scores[np.arange(len(path)), path].sum(dtype=np.float64)))


class _Column(NamedTuple):
    """The scores [2, n] of the positions from `first` on, between two frames. All others are -inf."""

    first: int
    scores: np.ndarray


class _Search:
    def __init__(self, scores: np.ndarray, peaks: np.ndarray, labels: np.ndarray, blank: int) -> None:
        self.scores, self.peaks, self.blank = scores, peaks, blank
        self.tokens = np.append(blank, labels).astype(np.uint32)
        self.repeats = np.diff(self.tokens, prepend=blank) == 0
        self.floor = -np.inf
        self.path = np.empty(len(scores), np.int64)

    def best_path(self) -> np.ndarray:
        frames, last = len(self.scores), len(self.tokens) - 1
        start = _Column(0, np.array([[-np.inf], [0.0]]))
        if frames * len(self.tokens) > _WHOLE:
            quick = self.advance(start, 0, frames, last, frames, _NARROW)
            self.floor = quick.scores[:, last - quick.first :].max(initial=-np.inf)
        self.trace(start, 0, frames, last, None)
        return self.path

    def trace(self, column: _Column, start: int, stop: int, goal: int, kind: int | None) -> tuple[int, int]:
        """Fill in the path over frames `start` to `stop`, given the column before them and its last state.

        A state is a position and a kind; with `kind` None, either kind will do. Returns the state before.
        """
        first = max(column.first, goal - (stop - start))
        column = _Column(first, column.scores[:, first - column.first : goal + 1 - column.first])
        cells = (stop - start) * (goal + 1 - first)
        if cells <= _WHOLE:
            return self.trace_whole(column, start, stop, goal, kind)
        count = min(_CHECKPOINTS, cells // _WHOLE + 1)
        stretches = list(pairwise(start + (stop - start) * index // count for index in range(count + 1)))
        columns = [column]
        for begin, end in stretches[:-1]:
            columns.append(self.advance(columns[-1], begin, end, goal, stop, len(self.tokens)))
        for begin, end in reversed(stretches):
            goal, kind = self.trace(columns.pop(), begin, end, goal, kind)
        return goal, int(kind or 0)

    def trace_whole(
        self, column: _Column, start: int, stop: int, goal: int, kind: int | None
    ) -> tuple[int, int]:
        history = np.full((stop - start, 2, goal + 1 - column.first), -np.inf)
        end = self.advance(column, start, stop, goal, stop, len(self.tokens), history)
        if kind is None:
            ending = end.scores[:, goal - end.first :]
            if ending.max(initial=-np.inf) == -np.inf:
                raise LatticeworkError("no path spells the target: each one crosses a score of -inf")
            kind = _LABEL if ending[_LABEL, 0] > ending[_BLANK, 0] else _BLANK
        window = slice(column.first, goal + 1)
        position, kind = _backtrack(
            history, self.tokens[window], self.repeats[window], self.blank, kind, self.path[start:stop]
        )
        return column.first + position, kind

    def advance(
        self,
        column: _Column,
        start: int,
        stop: int,
        goal: int,
        deadline: int,
        widest: int,
        history: np.ndarray = _NO_HISTORY,
    ) -> _Column:
        """The column after frames `start` to `stop`, for paths that can reach `goal` by frame `deadline`."""
        first, live = column.first, column.scores.shape[1]
        window = slice(first, min(goal + 1, first + live + stop - start))
        cells = np.full((2, window.stop - first), -np.inf)
        cells[:, :live] = column.scores
        low, high = _advance(
            self.scores[start:stop],
            self.peaks[start:stop],
            self.tokens[window],
            self.repeats[window],
            self.blank,
            cells,
            live,
            goal - first - (deadline - start),
            self.floor,
            widest,
            history,
            np.empty(cells.shape[1], np.float32),
        )
        return _Column(first + low, cells[:, low:high].copy())


@kernel(_nrt=False)
def _advance(
    scores: np.ndarray,
    peaks: np.ndarray,
    tokens: np.ndarray,
    repeats: np.ndarray,
    blank: int,
    cells: np.ndarray,
    high: int,
    lowest: int,
    floor: float,
    widest: int,
    history: np.ndarray,
    emitted: np.ndarray,
) -> tuple[int, int]:
    """Move `cells` [2, n] over the frames, in place, and return the range of positions that is still live.

    A position below `lowest`, which rises by one each frame, can no longer reach the goal. If `history` has
    rows, row t receives the cells as they were before frame t.
    """
    label, after = cells[_LABEL], cells[_BLANK]
    low = 0
    for t in range(len(scores)):
        if len(history):
            _copy(label[low:high], history[t, _LABEL, low:high])
            _copy(after[low:high], history[t, _BLANK, low:high])
        high = min(high + 1, len(tokens))
        _gather(scores[t], tokens[low:high], emitted)
        _step(label[low:high], after[low:high], repeats[low:high], emitted, scores[t, blank], peaks[t])

        low = min(max(low, lowest + t + 1), high)
        while low < high:
            bottom, top = max(label[low], after[low]), max(label[high - 1], after[high - 1])
            if high - low <= widest and min(bottom, top) >= floor:
                break
            if bottom < top:
                low += 1
            else:
                high -= 1
                label[high] = after[high] = -np.inf
    return low, high


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def _gather(row: np.ndarray, tokens: np.ndarray, emitted: np.ndarray) -> None:
    """A loop of its own, because a look-up would keep `_step` from being vectorised."""
    for i in range(len(tokens)):
        emitted[i] = row[tokens[i]]


@inline
def _step(
    label: np.ndarray, after: np.ndarray, repeats: np.ndarray, emitted: np.ndarray, blank: float, peak: float
) -> None:
    best = np.float64(peak)
    label_before = blank_before = -np.inf
    for p in range(len(label)):
        own_label, own_blank = label[p], after[p]
        entering = _larger(blank_before, -np.inf if repeats[p] else label_before)
        label[p] = _larger(own_label, entering) + (emitted[p] - best)
        after[p] = _larger(own_blank, own_label) + (blank - best)
        label_before, blank_before = own_label, own_blank


@inline
def _larger(a: float, b: float) -> float:
    """One instruction, unlike `max`, which also cares for NaN."""
    return a if a > b else b


@kernel(_nrt=False)
def _backtrack(
    history: np.ndarray, tokens: np.ndarray, repeats: np.ndarray, blank: int, kind: int, path: np.ndarray
) -> tuple[int, int]:
    """Follow the best path back from the last position, and return its state before the first frame."""
    p = len(tokens) - 1
    for t in range(len(path) - 1, -1, -1):
        label, after = history[t, _LABEL], history[t, _BLANK]
        if kind == _BLANK:
            path[t] = blank
            kind = _LABEL if label[p] > after[p] else _BLANK
            continue
        path[t] = tokens[p]
        if p > 0:
            skipping = -np.inf if repeats[p] else label[p - 1]
            if max(after[p - 1], skipping) > label[p]:
                p -= 1
                kind = _LABEL if skipping > after[p] else _BLANK
    return p, kind
