"""Keeping the trail of links short: what leads nowhere is dropped, and what is old becomes word arcs."""

import numpy as np

from latticework._kernels.containers import filled
from latticework._kernels.jit import kernel
from latticework.search.graph.word_arcs import NONE, WordArcs
from latticework.search.graph.workspace import Tokens


def slacks_of(links: np.ndarray, goals: int, beam: float) -> np.ndarray:
    """For each link, how much the best path through it loses; inf if that is more than `beam`.

    A path loses nothing if it is the best into any token from `goals` on.
    """
    slacks = np.empty(len(links), np.float32)
    _measure(links, goals, np.float32(beam), slacks)
    return slacks


@kernel(_nrt=False)
def _measure(links: np.ndarray, goals: int, beam: float, slacks: np.ndarray) -> None:
    for index in range(len(links)):
        slacks[index] = np.inf if index < goals else 0
    for index in range(len(links) - 1, -1, -1):
        link = links[index]
        slack = slacks[np.uint32(link.target)]
        if slack < np.inf:
            slack += links[link.target].score - link.score
            slacks[index] = slack = slack if slack <= beam else np.float32(np.inf)
            slacks[link.source] = min(slacks[link.source], slack)


@kernel(_nrt=False)
def settle(words: WordArcs, tokens: Tokens, slacks: np.ndarray, old: int, numbers: np.ndarray) -> None:
    """Fix the word arcs that the first `old` links gave, and close the gaps that those and dead links leave.

    The tokens of the last old frame stay, since they hold the drafts.
    """
    links, tally, size = tokens.links.items, tokens.tally[0], 0
    last_frame, layer = links[old - 1].frame, tally.end - tally.layer
    for index in range(tally.end):
        link, numbers[index] = links[index], NONE
        holds_drafts = link.frame == last_frame and link.target == index
        if index >= tally.layer or (slacks[index] < np.inf and (index >= old or holds_drafts)):
            numbers[index] = size
            link.source, link.target = numbers[link.source] if index >= old else size, numbers[link.target]
            links[size] = link
            size += 1
        if index == old - 1:
            words.settled[3] = size
    tally.layer, tally.end, tally.best, tally.stale = size - layer, size, numbers[tally.best], True

    kept = 0
    for draft in filled(words.drafts):
        if draft.token != NONE and numbers[draft.token] != NONE:
            draft.token = numbers[draft.token]
            words.drafts.items[kept] = draft
            kept += 1
    words.settled[0], words.settled[1], words.settled[2] = words.nodes.size[0], words.arcs.size[0], kept
