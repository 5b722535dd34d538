"""Shortcuts that pass a value back along the arcs, in a few sweeps from the last state to the first.

Operations number states as they find them, so most arcs lead to a higher state and few sweeps are needed. A
sweep reads memory in order and needs no reversed FST, so on a large FST it costs a tenth of a search. Each
kernel returns whether another sweep could change anything.
"""

from collections.abc import Callable

import numpy as np

from latticework._kernels.jit import kernel
from latticework.fst.arrays import LOOK_AHEAD, Arrays, fetch_target, leaving
from latticework.fst.core import Fst

UNSEEN, VARIOUS = 0, -1
"""In place of the one label that all paths from a state write first."""

_MOST_SWEEPS = 12


def settles(sweep: Callable[[Arrays, np.ndarray], bool], fst: Fst, values: np.ndarray) -> bool:
    """Sweep over `values` [states] until they stop changing. If that takes long, give up and return False."""
    return not all(sweep(fst.arrays, values) for _ in range(_MOST_SWEEPS))


@kernel(_nrt=False)
def mark_sources(fst: Arrays, marked: np.ndarray) -> bool:
    """Mark the states that have an arc to a marked one."""
    added = left = False
    for state in range(len(marked) - 1, -1, -1):
        if not marked[state]:
            for arc in leaving(fst, state):
                if marked[arc.target] and arc.score > -np.inf:
                    marked[state] = added = True
                    break
            left |= not marked[state]
    return added and left


@kernel(_nrt=False)
def raise_scores(fst: Arrays, scores: np.ndarray) -> bool:
    """Give each state the best score to the end that its arcs offer."""
    changed = False
    for state in range(len(scores) - 1, -1, -1):
        best = scores[state]
        for index in range(fst.offsets[state + 1] - 1, fst.offsets[state] - 1, -1):
            fetch_target(scores, fst, index - LOOK_AHEAD)
            arc = fst.arcs[np.uint64(index)]
            best = max(best, arc.score + scores[np.uint32(arc.target)])
        changed |= best > scores[state]
        scores[state] = best
    return changed


@kernel(_nrt=False)
def find_first_labels(fst: Arrays, firsts: np.ndarray) -> bool:
    """Note the output that all paths from each state begin with."""
    changed = False
    for state in range(len(firsts) - 1, -1, -1):
        first = firsts[state]
        if first != VARIOUS:
            for arc in leaving(fst, state):
                label = arc.olabel if arc.olabel else firsts[arc.target]
                if label != UNSEEN and label != first:
                    first = label if first == UNSEEN else VARIOUS
            changed |= first != firsts[state]
            firsts[state] = first
    return changed
