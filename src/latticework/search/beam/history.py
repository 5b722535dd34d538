"""The past of a beam search: a tree of spikes that the hypotheses share, and the rivals that they beat.

A node's parent and rival are older than the node, so they have lower numbers. Node 0 is the empty text.
Where two hypotheses were recombined there is a fork: a node that writes nothing, and leads to the winner's
past through `parent` and to the loser's through `rival`. Its spike's score is the loser's less the winner's.
"""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.search.words import SPIKE

EMPTY_TEXT = 0

_LINK = np.dtype([("parent", "i4"), ("rival", "i4")])
_YOUNG_NODES = 4096
# A rival that loses by more than this many others do would enter no n-best list of a useful length.
_CLOSEST_RIVALS = 4096


class Nodes(NamedTuple):
    spikes: np.ndarray  # SPIKE
    links: np.ndarray  # _LINK
    used: np.ndarray  # int64 [1]
    limit: int  # a search stops before `used` passes this
    worst_loss: float  # a rival that loses by this much is forgotten


@inline
def add_node(nodes: Nodes, parent: int, rival: int) -> int:
    """The number of a new node, whose spike the caller fills in."""
    node = nodes.used[0]
    nodes.used[0] += 1
    nodes.links[node].parent, nodes.links[node].rival = parent, rival
    return node


@inline
def add_fork(nodes: Nodes, winner: int, rival: int, loss: float, blank: int) -> int:
    """The node that stands for both pasts."""
    if np.float32(loss) >= nodes.worst_loss:
        return winner
    node = add_node(nodes, winner, rival)
    fork, start = nodes.spikes[node], nodes.spikes[winner].start
    fork.token, fork.start, fork.end, fork.score = blank, start, start, -loss
    return node


class History:
    """Owns the nodes. After `make_room`, at least `headroom` more of them fit."""

    def __init__(self, headroom: int) -> None:
        self._stretch = size = _YOUNG_NODES + 2 * headroom
        self._old = 1
        self.nodes = Nodes(
            np.empty(size, SPIKE), np.empty(size, _LINK), np.array([1], np.int64), size, np.inf
        )
        self._losses = np.empty(0, np.float32)
        self.nodes.spikes[EMPTY_TEXT], self.nodes.links[EMPTY_TEXT] = (0, -1, -1, 0), (EMPTY_TEXT, EMPTY_TEXT)

    def make_room(self, tips: np.ndarray) -> np.ndarray:
        """Drop the nodes that lead to none of `tips`, and return the tips' new numbers.

        A node that outlives one such pass is never looked at again, so every pass takes the same time.
        """
        spikes, links, used, _, worst_loss = self.nodes
        tips, numbers = tips.copy(), np.zeros(used[0] - self._old, np.int32)
        young = slice(self._old, _compact(spikes, links, self._old, numbers, tips))
        used[0] = self._old = young.stop

        losses = -spikes["score"][young][links["rival"][young] != EMPTY_TEXT]
        self._losses = np.sort(np.append(self._losses, losses))[:_CLOSEST_RIVALS]
        if len(self._losses) == _CLOSEST_RIVALS:
            worst_loss = float(self._losses[-1])

        limit = self._old + self._stretch
        if limit > len(spikes):
            spikes, links = (_enlarged(array[: self._old], limit * 3 // 2) for array in (spikes, links))
        self.nodes = Nodes(spikes, links, used, limit, worst_loss)
        return tips

    def forget_before(self, node: int, tips: np.ndarray) -> np.ndarray:
        """`make_room`, with this ancestor of all the tips as the first spike of every path."""
        links, after = self.nodes.links[: self.nodes.used[0]], {node}
        for number, parent in enumerate(links["parent"][node:].tolist(), node):
            if parent in after:
                after.add(number)
        links[node] = EMPTY_TEXT, EMPTY_TEXT
        links["rival"][~np.isin(links["rival"], list(after))] = EMPTY_TEXT
        self._old, self._losses = 1, self._losses[:0]
        self.nodes = self.nodes._replace(worst_loss=np.inf)
        return self.make_room(tips)

    def path(self, tip: int, since: int = 0) -> np.ndarray:
        """The nodes that lead to `tip`, in order, from frame `since` on."""
        return _trace(self.nodes.spikes, self.nodes.links, tip, since)

    def spikes(self, tip: int, since: int = 0) -> np.ndarray:
        """The spikes of that `path`."""
        return self.nodes.spikes.take(self.path(tip, since))

    def agreed_until(self, tips: np.ndarray) -> int:
        """The frame of the last spike that the paths to all of `tips` share."""
        return int(self.nodes.spikes["start"][_common_ancestor(self.nodes.links, tips)])

    def best_paths(
        self, tips: np.ndarray, scores: np.ndarray, most: int
    ) -> Iterator[tuple[np.ndarray, float]]:
        """The spikes and scores of the best paths: those to `tips`, and their detours through rivals."""
        spikes, links = self.nodes.spikes, self.nodes.links
        order, no_tail = count(), np.empty(0, np.int32)
        queue = [
            (-float(score), next(order), int(tip), no_tail) for tip, score in zip(tips, scores, strict=True)
        ]
        heapq.heapify(queue)
        while queue and most:
            cost, _, tip, tail = heapq.heappop(queue)
            head = self.path(tip)
            path = np.concatenate([head, tail])
            yield _without_overlaps(spikes.take(path)), -cost
            most -= 1
            # A further detour lies before all those taken so far, so that no path comes twice.
            rivals, losses = links["rival"][head], -spikes["score"][head]
            forks = np.flatnonzero(rivals != EMPTY_TEXT)
            for fork in forks[np.argsort(losses[forks], kind="stable")[:most]]:
                heapq.heappush(
                    queue, (cost + float(losses[fork]), next(order), int(rivals[fork]), path[fork + 1 :])
                )


def _without_overlaps(spikes: np.ndarray) -> np.ndarray:
    """The spike after a fork has the winner's frames, which may begin before the rival's past has ended."""
    starts, ends = spikes["start"], spikes["end"]
    starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(ends[:-1]))
    ends[:] = np.maximum(ends, starts + 1)
    return spikes


def _enlarged(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger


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
