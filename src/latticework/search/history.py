"""The past of a beam search: a tree of spikes that the hypotheses share, and the rivals that they beat.

A node's parent and rival are older than the node, so they have lower numbers. Node 0 is the empty text.
Where two hypotheses were recombined, a node that writes nothing leads to the winner's past through `parent`
and to the loser's through `rival`; its spike's score is the loser's, less the winner's.
"""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from latticework._jit import kernel
from latticework.search.words import SPIKE

LINK = np.dtype([("parent", "i4"), ("rival", "i4")])
EMPTY_TEXT = 0

_YOUNG_NODES = 4096


class History:
    """Nodes `< size` of `spikes` and `links` are in use, and a search may append up to `limit`."""

    def __init__(self, headroom: int) -> None:
        self._stretch = _YOUNG_NODES + 2 * headroom
        self._old = self.size = 1
        self.limit = self._stretch
        self.spikes, self.links = np.empty(self.limit, SPIKE), np.empty(self.limit, LINK)
        self.spikes[EMPTY_TEXT], self.links[EMPTY_TEXT] = (0, -1, -1, 0), (EMPTY_TEXT, EMPTY_TEXT)

    def make_room(self, tips: np.ndarray) -> np.ndarray:
        """Drop the nodes that lead to none of `tips`, and return the tips' new numbers.

        A node that outlives one such pass is never looked at again, so each takes the same time.
        """
        numbers = np.zeros(self.size - self._old, np.int32)
        tips = tips.copy()
        self._old = self.size = _compact(self.spikes, self.links, self._old, numbers, tips)
        self.limit = self.size + self._stretch
        if self.limit > len(self.spikes):
            self.spikes, self.links = (
                _grown(nodes, self.size, self.limit * 3 // 2) for nodes in (self.spikes, self.links)
            )
        return tips

    def path(self, tip: int, since: int = 0) -> np.ndarray:
        """The nodes that lead to `tip`, oldest first, from frame `since` on."""
        return _trace(self.spikes, self.links, tip, since)

    def agreed_until(self, tips: np.ndarray) -> int:
        """The frame of the last spike that the paths to all of `tips` share."""
        return int(self.spikes["start"][_common_ancestor(self.links, tips)])

    def best_paths(
        self, tips: np.ndarray, scores: np.ndarray, limit: int
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Up to `limit` paths with their scores, best first: those to `tips`, and their detours by rivals."""
        order = count()
        no_nodes = np.empty(0, np.int32)
        queue = [
            (-score, next(order), tip, no_nodes)
            for tip, score in zip(tips.tolist(), scores.tolist(), strict=True)
        ]
        heapq.heapify(queue)
        while queue and limit:
            cost, _, tip, tail = heapq.heappop(queue)
            head = self.path(tip)
            path = np.concatenate([head, tail])
            yield path, -cost
            limit -= 1
            # Each detour is taken before the last one taken, so that no path comes twice.
            rivals, losses = self.links["rival"][head], -self.spikes["score"][head]
            forks = np.flatnonzero(rivals != EMPTY_TEXT)
            for fork in forks[np.argsort(losses[forks], kind="stable")[:limit]].tolist():
                heapq.heappush(
                    queue, (cost + float(losses[fork]), next(order), int(rivals[fork]), path[fork + 1 :])
                )


def _grown(nodes: np.ndarray, used: int, size: int) -> np.ndarray:
    grown = np.empty(size, nodes.dtype)
    grown[:used] = nodes[:used]
    return grown


@kernel(_nrt=False)
def _compact(spikes: np.ndarray, links: np.ndarray, old: int, numbers: np.ndarray, tips: np.ndarray) -> int:
    """Close the gaps among the nodes from `old` on. `numbers` first marks them, then renumbers them."""
    for i in range(len(tips)):
        if tips[i] >= old:
            numbers[tips[i] - old] = 1
    for young in range(len(numbers) - 1, -1, -1):
        link = links[old + young]
        if numbers[young] and link.parent >= old:
            numbers[link.parent - old] = 1
        if numbers[young] and link.rival >= old:
            numbers[link.rival - old] = 1
    size = old
    for young in range(len(numbers)):
        if numbers[young]:
            parent, rival = links[old + young].parent, links[old + young].rival
            links[size].parent = numbers[parent - old] if parent >= old else parent
            links[size].rival = numbers[rival - old] if rival >= old else rival
            spikes[size] = spikes[old + young]
            numbers[young] = size
            size += 1
    for i in range(len(tips)):
        if tips[i] >= old:
            tips[i] = numbers[tips[i] - old]
    return size


@kernel
def _trace(spikes: np.ndarray, links: np.ndarray, tip: int, since: int) -> np.ndarray:
    length, node = 0, tip
    while spikes[node].start >= since:
        length, node = length + 1, links[node].parent
    path = np.empty(length, np.int32)
    for i in range(length):
        path[length - 1 - i], tip = tip, links[tip].parent
    return path


@kernel(_nrt=False)
def _common_ancestor(links: np.ndarray, tips: np.ndarray) -> int:
    ancestor = tips[0]
    for i in range(len(tips)):
        node = tips[i]
        while node != ancestor:
            if node > ancestor:
                node = links[node].parent
            else:
                ancestor = links[ancestor].parent
    return ancestor
