"""Choosing the tokens that go on from a frame: by the beam, and by limits on their count."""

import numpy as np

from latticework._kernels.containers import filled, reserve
from latticework._kernels.jit import inline
from latticework.search.graph.workspace import BINS, LOWEST, Tokens, f32

# Where a count decides the beam, the next frame gets this much more, so that it has enough to choose from.
_MARGIN = f32(0.5)


@inline
def select(tokens: Tokens, beam: float, fewest: int, most: int) -> float:
    """List the last frame's tokens that go on, the best first. Returns the beam for the next frame."""
    links, active, tally = tokens.links.items, tokens.active, tokens.tally[0]
    top = links[tally.best].score
    _list_within(tokens, top - beam)
    if active.size[0] < fewest:
        _list_within(tokens, LOWEST)
        if active.size[0] <= fewest:
            return f32(np.inf)
        return max(_keep_best(tokens, fewest) + _MARGIN, beam)
    return min(_keep_best(tokens, most) + _MARGIN, beam) if active.size[0] > most else beam


@inline(forceinline=False)
def _list_within(tokens: Tokens, cutoff: float) -> None:
    links, active, tally = tokens.links.items, tokens.active, tokens.tally[0]
    active.size[0] = 0
    reserve(active, tally.end - tally.layer + 1)
    active.items[0], count, best = tally.best, 1, tally.best
    for index in range(tally.layer, tally.end):
        link = links[index]
        active.items[count] = index
        count += (link.score >= cutoff) & (link.target == index) & (index != best)
    active.size[0] = count


@inline(forceinline=False)
def _keep_best(tokens: Tokens, count: int) -> float:
    """Cut the active tokens down to `count`, by a histogram. Returns how far behind the last one is."""
    links, active, counts = tokens.links.items, filled(tokens.active), tokens.counts
    top, span = links[active[0]].score, f32(1e-6)
    for token in active:
        span = max(span, top - links[token].score)
    scale = f32(BINS) / span
    for index in range(len(counts)):
        counts[index] = 0
    for token in active:
        counts[_bin(top - links[token].score, scale)] += 1
    last = 0
    while count > counts[last]:
        count -= counts[last]
        last += 1
    kept = 0
    for token in active:
        place = _bin(top - links[token].score, scale)
        count -= place == last
        active[kept] = token
        kept += (place < last) | ((place == last) & (count >= 0))
    tokens.active.size[0] = kept
    return f32(last + 1) / scale


@inline
def _bin(behind: float, scale: float) -> int:
    place = behind * scale
    return int(place) if 0 <= place < BINS else BINS
