"""Minimum-Bayes-risk decoding, by a recursion for the expected edit distance to a lattice.

The hypothesis is a row of slots: its words, with an empty slot before, between and after them. The recursion
aligns the whole lattice to the slots, and each slot then takes the word that is most often aligned to it.
That never raises the recursion's estimate, and is repeated until nothing changes. A node is only compared
with the slots near it in time, so the cost is linear in the length.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import Buffer, Growing, append, filled, new_buffer, pair_keys
from latticework._kernels.jit import inline, kernel
from latticework.search.lattice.arcs import NO_WORD

_REACH = 8  # slots on each side of a node
_MOST_ROUNDS = 10
# A word outside every slot costs a little more than one in an empty slot, where it can be counted.
_INSERTION = 1.0001
_MATCH, _INSERT, _DELETE = range(3)
_VOTE = np.dtype([("slot", "i4"), ("arc", "i4"), ("weight", "f8")], align=True)


class _Alignment(NamedTuple):
    """Place q is after q slots. Node n has the places from `lows[n]` to `highs[n]`."""

    votes: Buffer
    slots: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    errors: np.ndarray  # [nodes, places]: expected, up to there
    visits: np.ndarray  # [nodes, places]: the probability that the alignment passes there
    row: np.ndarray  # one arc's errors
    moves: np.ndarray  # and how it came by them


def least_risk(
    arcs: np.ndarray, frames: np.ndarray, shares: np.ndarray, path: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Improve on the arcs of `path`. Returns an arc for each word, and the probability of each in its slot.

    `shares` [arcs] is each arc's part of the probability of reaching its target.
    """
    for _ in range(_MOST_ROUNDS):
        votes = filled(Growing(_new_alignment(arcs[path], frames)).run(_align, arcs, shares).votes)
        before, (path, probabilities) = path, _winners(votes, arcs["word"])
        if np.array_equal(arcs["word"][before], arcs["word"][path]):
            break
    # Neighbours may come from different paths, so their frames are put in order.
    chosen, owed = arcs[path], (np.arange(2 * len(path)) + 1) // 2
    bounds = np.maximum.accumulate(np.column_stack([chosen["start"], chosen["end"]]).ravel() - owed)
    chosen["start"], chosen["end"] = (bounds.clip(0, frames[-1] - len(path)) + owed).reshape(-1, 2).T
    return chosen, probabilities


def _new_alignment(words: np.ndarray, frames: np.ndarray) -> _Alignment:
    slots = np.full(2 * len(words) + 1, NO_WORD, np.int32)
    slots[1::2] = words["word"]
    middles = 2 * np.maximum.accumulate(words["start"]).searchsorted(frames)
    lows, highs = (middles - _REACH).clip(0), (middles + _REACH).clip(0, len(slots))
    errors, visits = np.empty((2, len(frames), 2 * _REACH + 1))
    row, moves = np.empty(len(slots) + 1), np.empty(len(slots) + 1, np.int8)
    return _Alignment(new_buffer(_VOTE, 4 * len(frames)), slots, lows, highs, errors, visits, row, moves)


def _winners(votes: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each slot that a word wins, the word's heaviest arc and its votes. What no word has is for none."""
    votes = votes[np.argsort(-votes["weight"], kind="stable")]
    keys = pair_keys(votes["slot"], words[votes["arc"]])
    _, heaviest, rivals = np.unique(keys, return_index=True, return_inverse=True)
    totals, slots = np.bincount(rivals, votes["weight"]), votes["slot"][heaviest]
    order = np.lexsort([-totals, slots])
    leaders = order[np.diff(slots[order], prepend=-1) > 0]
    leaders = leaders[totals[leaders] > 1 - np.bincount(slots, totals)[slots[leaders]]]
    return votes["arc"][heaviest[leaders]], totals[leaders].clip(0, 1).astype(np.float64)


@kernel(_nrt=False)
def _align(work: _Alignment, arcs: np.ndarray, shares: np.ndarray) -> None:
    lows, highs, errors, last = work.lows, work.highs, work.errors, len(work.lows) - 1
    for node in range(len(lows)):
        for place in range(errors.shape[1]):
            errors[node, place], work.visits[node, place] = place // 2 if node == 0 else 0, 0
    for index, arc in enumerate(arcs):
        _fill_row(work, arc)
        for place in range(lows[arc.target], highs[arc.target] + 1):
            errors[arc.target, place - lows[arc.target]] += shares[index] * work.row[place]
    work.votes.size[0], work.visits[last, len(work.slots) - lows[last]] = 0, 1
    for index in range(len(arcs) - 1, -1, -1):
        _fill_row(work, arcs[index])
        _vote(work, arcs[index], index, shares[index])


@inline(forceinline=False)
def _fill_row(work: _Alignment, arc: np.record) -> None:
    """The errors after an arc, from the lowest place of its source to the highest of its target."""
    low, high, before = work.lows[arc.source], work.highs[arc.source], work.errors[arc.source]
    for place in range(low, work.highs[arc.target] + 1):
        best = before[place - low] + _INSERTION * (arc.word != NO_WORD) if place <= high else np.inf
        work.moves[place] = _INSERT
        if place > low:
            slot = work.slots[place - 1]
            if place <= high + 1 and before[place - 1 - low] + (slot != arc.word) <= best:
                best, work.moves[place] = before[place - 1 - low] + (slot != arc.word), _MATCH
            if work.row[place - 1] + (slot != NO_WORD) < best:
                best, work.moves[place] = work.row[place - 1] + (slot != NO_WORD), _DELETE
        work.row[place] = best


@inline
def _vote(work: _Alignment, arc: np.record, index: int, share: float) -> None:
    """Follow the arc's moves back, and pass the target's visits on to the source."""
    low, weight = work.lows[arc.source], 0.0
    for place in range(work.highs[arc.target], low - 1, -1):
        if place >= work.lows[arc.target]:
            weight += share * work.visits[arc.target, place - work.lows[arc.target]]
        if work.moves[place] == _DELETE or weight == 0:
            continue
        is_match = work.moves[place] == _MATCH
        work.visits[arc.source, place - is_match - low] += weight
        if is_match and arc.word != NO_WORD:
            vote = append(work.votes)
            vote.slot, vote.arc, vote.weight = place - 1, index, weight
        weight = 0.0
