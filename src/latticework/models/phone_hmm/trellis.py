"""Forward-backward over words whose times are roughly known. An edge is the mean of its posterior.

The recursion runs state by state, over all the frames of a word's window at once. With c the running sum of
a state's scores, and `entering[u]` the score of all paths that reach it at the edge before frame u,

    leaving[t] = c[t] + log Σ exp(entering[u] - c[u])  over u ≤ t,

which is one `logaddexp.accumulate`. The backward pass is the same on the reversed words and frames.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PAUSE, STATES = 0, 4
"""Pdf 0 is a pause. A phone has its first frame, two parts of any length, and its last frame."""

MARGIN = 25
"""The frames by which a word may reach beyond its rough times."""

_PAUSE_COST, _SHORTEST_PAUSE = 2.0, 4
_PULL = 0.4  # of the rough times, in nats for each frame of distance

Way = Sequence[int]
"""A pronunciation, as the numbers of its phones."""


class AlignedWord(NamedTuple):
    """Which way a word was said, and the edges of its N phones in frames, [N + 1]."""

    way: int
    edges: np.ndarray


class _Pass(NamedTuple):
    """For each word, over the edges of its window: for each way [N + 1, window], and the pause before it."""

    ways: list[list[np.ndarray]]
    joined: list[np.ndarray]
    total: float


def place(scores: np.ndarray, words: Sequence[Sequence[Way]], rough: np.ndarray) -> list[AlignedWord] | None:
    """Place W words in scores [T, pdfs], near their `rough` spans [W, 2]. None if they cannot fit."""
    count = len(scores)
    sums = np.zeros((scores.shape[1], count + 1))
    np.cumsum(scores.T, axis=1, out=sums[:, 1:])
    windows = (np.rint(rough).astype(int) + np.array([-MARGIN, MARGIN])).clip(0, count)
    forward = _sweep(sums, words, rough, windows)
    if forward.total == -np.inf:
        return None
    mirrored = [[way[::-1] for way in ways] for ways in words[::-1]]
    # Time runs backwards, and so do the states of each phone.
    order = np.append(PAUSE, np.arange(1, len(sums)).reshape(-1, STATES)[:, ::-1])
    backward = _sweep(-sums[order, ::-1], mirrored, count - rough[::-1, ::-1], count - windows[::-1, ::-1])

    placed: list[AlignedWord] = []
    for index, (low, high) in enumerate(windows.tolist()):
        after = [each[::-1, ::-1] for each in backward.ways[-1 - index]]
        posteriors = [np.exp(a + b - forward.total) for a, b in zip(forward.ways[index], after, strict=True)]
        way = int(np.argmax([each[0].sum() for each in posteriors]))
        edges = posteriors[way] @ np.arange(low, high + 1) / posteriors[way].sum(axis=1)
        joined = np.exp(forward.joined[index] + after[way][0] - forward.total).sum()
        if placed and (joined > posteriors[way][0].sum() / 2 or edges[0] < placed[-1].edges[-1]):
            earlier = placed[-1].edges
            earlier[-1] = edges[0] = np.clip((earlier[-1] + edges[0]) / 2, earlier[-2] + 1, edges[1] - 1)
        placed.append(AlignedWord(way, edges))
    return placed


def _sweep(sums: np.ndarray, words: Sequence[Sequence[Way]], rough: np.ndarray, windows: np.ndarray) -> _Pass:
    pause, ways_of, joined_of = sums[PAUSE], [], []
    ended = np.full(len(pause), -np.inf)  # the score of all paths on which the last word ends at each edge
    ended[0], since = 0, 0
    for index, (ways, (start, end), (low, high)) in enumerate(
        zip(words, rough, windows.tolist(), strict=True)
    ):
        window, reach = slice(low, high + 1), slice(min(since, low), high + 1)
        paused = _paused(ended[reach], pause[reach], is_between=index > 0)[low - reach.start :]
        frames = np.arange(low, high + 1)
        joined = ended[window] - _PULL * abs(frames - start)
        entering = np.logaddexp(joined, paused - _PULL * abs(frames - start))
        ways_of.append([_through(entering, sums[:, window], way) for way in ways])
        joined_of.append(joined)
        ended[since:], since = -np.inf, low
        ended[window] = np.logaddexp.reduce([each[-1] for each in ways_of[-1]]) - _PULL * abs(frames - end)
    return _Pass(ways_of, joined_of, np.logaddexp(ended[-1], _paused(ended, pause, is_between=False)[-1]))


def _paused(entering: np.ndarray, sums: np.ndarray, is_between: bool) -> np.ndarray:
    least, leaving = _SHORTEST_PAUSE if is_between else 1, np.full(len(sums), -np.inf)
    leaving[least:] = np.logaddexp.accumulate(entering - sums)[:-least] + sums[least:]
    return leaving - _PAUSE_COST * is_between


def _through(entering: np.ndarray, sums: np.ndarray, way: Way) -> np.ndarray:
    """The scores [N + 1, edges] of all paths up to the start of each phone, and to the end of the last."""
    reached = np.full((len(way) + 1, len(entering)), -np.inf)
    reached[0] = entering
    for index, phone in enumerate(way):
        first, early, late, last = sums[1 + STATES * phone : 1 + STATES * (phone + 1)]
        inside = np.logaddexp.accumulate((reached[index] - first)[:-2] + (first - early)[1:-1])
        inside = np.logaddexp.accumulate(inside + (early - late)[1:-1])
        reached[index + 1, 2:] = inside + (late - last)[1:-1] + last[2:]
    return reached


def spans_of(path: Sequence[AlignedWord]) -> np.ndarray:
    """[N, 2], the start and the end of every phone."""
    return np.concatenate([np.column_stack([each.edges[:-1], each.edges[1:]]) for each in path])


def pdfs_of(spans: np.ndarray, phones: np.ndarray, count: int) -> np.ndarray:
    """The pdf of each of `count` frames, given the spans [N, 2] of phones [N], in order."""
    starts, ends = np.rint(spans).astype(int).T
    frames = np.arange(count)
    index = np.searchsorted(starts, frames, "right") - 1
    since, left = frames - starts[index], ends[index] - 1 - frames
    states = np.select([since == 0, left == 0, since <= left], [0, 3, 1], 2)
    return np.where((index >= 0) & (left >= 0), 1 + STATES * phones[index] + states, PAUSE)
