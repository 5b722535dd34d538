"""Keeping the traceback short: links that lead nowhere are dropped, and old ones become word arcs."""

import numpy as np

from latticework._kernels.containers import filled
from latticework._kernels.jit import kernel
from latticework.search.graph.word_arcs import NONE, WordArcs
from latticework.search.graph.workspace import Tokens


def extra_costs_of(links: np.ndarray, goals: int, beam: float) -> np.ndarray:
    """For each link, how much the best path through it loses; inf if that is more than `beam`.

    A path loses nothing if it is the best into any token from `goals` on. This is the pruning of Kaldi's
    lattice decoder (Povey et al. 2012, "Generating exact lattices in the WFST framework").
    """
    extra_costs = np.empty(len(links), np.float32)
    _measure(links, goals, np.float32(beam), extra_costs)
    return extra_costs


@kernel(_nrt=False)
def _measure(links: np.ndarray, goals: int, beam: float, extra_costs: np.ndarray) -> None:
    for index in range(len(links)):
        extra_costs[index] = np.inf if index < goals else 0
    for index in range(len(links) - 1, -1, -1):
        link = links[index]
        extra_cost = extra_costs[np.uint32(link.target)]
        if extra_cost < np.inf:
            extra_cost += links[link.target].score - link.score
            extra_costs[index] = extra_cost = extra_cost if extra_cost <= beam else np.float32(np.inf)
            extra_costs[link.source] = min(extra_costs[link.source], extra_cost)


@kernel(_nrt=False)
def settle(words: WordArcs, tokens: Tokens, extra_costs: np.ndarray, old: int, numbers: np.ndarray) -> None:
    """Fix the word arcs that the first `old` links gave, and close the gaps that those and dead links leave.

    The tokens of the last old frame stay, since they hold the open arcs.
    """
    links, tally, size = tokens.links.items, tokens.tally[0], 0
    last_frame, layer = links[old - 1].frame, tally.end - tally.layer
    for index in range(tally.end):
        link, numbers[index] = links[index], NONE
        holds_open_arcs = link.frame == last_frame and link.target == index
        if index >= tally.layer or (extra_costs[index] < np.inf and (index >= old or holds_open_arcs)):
            numbers[index] = size
            link.source, link.target = numbers[link.source] if index >= old else size, numbers[link.target]
            links[size] = link
            size += 1
        if index == old - 1:
            words.settled[0].links = size
    tally.layer, tally.end, tally.best, tally.stale = size - layer, size, numbers[tally.best], True

    kept = 0
    for arc in filled(words.open_arcs):
        if arc.token != NONE and numbers[arc.token] != NONE:
            arc.token = numbers[arc.token]
            words.open_arcs.items[kept] = arc
            kept += 1
    settled = words.settled[0]
    settled.nodes, settled.arcs, settled.open_arcs = words.nodes.size[0], words.arcs.size[0], kept
