"""Minimization, by refining a partition of the states.

A state's signature is the sum of a 64-bit hash of each arc: of its labels, its score, and the block of its
target. The first blocks hold the states that look alike for a few steps, and most hold one. The rest are
split by signature. As in Hopcroft's algorithm the largest part keeps its number, so a state moves O(log n)
times, and each move only adjusts the signatures of its predecessors.

A sum needs no order among the arcs, so the FST need not be deterministic. Two states that differ merge only
if their signatures collide, a chance of about 2⁻⁶⁴ for a pair.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    ENTRY,
    Buffer,
    Numbering,
    append,
    filled,
    mix,
    new_buffer,
    pair,
    pop,
    sort_entries,
)
from latticework._kernels.containers import push as push_item
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.fst.arrays import LOOK_AHEAD, Arrays, fetch_target, group, leaving
from latticework.fst.core import Fst
from latticework.fst.distance import shortest_distance
from latticework.fst.pushing import push_labels, reweight
from latticework.fst.relaxation import DivergenceError
from latticework.fst.semiring import Semiring, check_tolerance, quantize
from latticework.fst.structure import connect, is_acyclic, keep_arcs, keep_states, known_connected, transpose

_STATE = np.dtype([("signature", np.int64), ("block", np.int32), ("place", np.int32)])
# A block is members[first:end]. The first `changed` of those have new signatures, and the rest share one.
_BLOCK = np.dtype([("first", np.int32), ("end", np.int32), ("changed", np.int32)])
_FIRST_STEPS = 5


class _Partition(NamedTuple):
    states: np.ndarray
    members: np.ndarray
    blocks: Buffer
    unsettled: Buffer  # the blocks with changed members


def minimize(
    fst: Fst, semiring: Semiring | str = Semiring.TROPICAL, *, push: bool = True, tolerance: float = 2**-14
) -> Fst:
    """Merge the states that have the same future. Each path keeps its labels and its weight.

    A deterministic acceptor becomes the smallest one there is. Any other FST is accepted too, and never
    grows. So a transducer can stay larger than its minimum with strings of outputs on its arcs.

    Args:
        semiring: the one that weights are pushed in. Around cycles, where sums are slow to settle, the
            tropical one stands in: it merges the same states. A cycle with a positive score leaves
            the weights in place.
        push: first move weights and outputs toward the start, so that more states agree. Without it,
            (input, output, weight) counts as one label, and every arc stays as it is.
        tolerance: scores that differ by less may count as equal.
    """
    sums, tolerance = Semiring(semiring).sums, check_tolerance(tolerance)
    fst, total = connect(fst), 0.0
    if fst.start < 0:
        return fst
    if push:
        fst = push_labels(fst)
        semiring = Semiring.LOG if sums and is_acyclic(fst) else Semiring.TROPICAL
        with suppress(DivergenceError):
            potentials = shortest_distance(fst, semiring, reverse=True)
            fst, total = reweight(fst, potentials), potentials[fst.start]
            del potentials
    fst = _merge(fst, _find_blocks(fst, tolerance))
    if total != 0:  # pushing took this from every path, and the start gives it back
        fst = reweight(fst, np.where(np.arange(fst.num_states) == fst.start, -total, 0.0))
    return known_connected(fst)


def _find_blocks(fst: Fst, tolerance: float) -> np.ndarray:
    """int32 [states]: numbers that equivalent states share."""
    size = fst.num_states
    blocks = Numbering(size).number(_fingerprints(fst, tolerance))
    offsets, members = group(blocks, int(blocks.max()) + 1)
    # Only the states that share a block can still move, so only their arcs are followed back.
    is_shared = (np.diff(offsets) > 1).take(blocks)
    if not is_shared.any():
        return blocks
    incoming = transpose(keep_arcs(fst, is_shared.repeat(np.diff(fst.offsets))))[0]

    signatures = np.empty(size, np.int64)
    _sign(fst.arrays, blocks.astype(np.int64), signatures, tolerance)
    states = np.empty(size, _STATE)
    states["signature"], states["block"] = signatures, blocks
    del signatures, blocks
    partition = _Partition(states, members, new_buffer(_BLOCK, size), new_buffer(np.int32, size))
    _refine(partition, offsets, incoming.arrays, np.empty(size, ENTRY), new_buffer(np.int32, size), tolerance)
    return states["block"].copy()


def _fingerprints(fst: Fst, tolerance: float) -> np.ndarray:
    """int64 [states]: a hash of each state's next few steps. Sweeps in order spare most of the splitting."""
    prints, following = np.zeros((2, fst.num_states), np.int64)
    for _ in range(_FIRST_STEPS):
        _sign(fst.arrays, prints, following, tolerance)
        prints, following = following, prints
    return prints


def _merge(fst: Fst, blocks: np.ndarray) -> Fst:
    """Keep the first state of each block."""
    states = np.arange(fst.num_states, dtype=np.int32)
    firsts = np.full(blocks.max() + 1, fst.num_states, np.int32)
    np.minimum.at(firsts, blocks, states)
    leaders = firsts[blocks]
    kept = leaders == states
    return keep_states(fst, np.flatnonzero(kept), (kept.cumsum(dtype=np.int32) - 1)[leaders])


@inline
def _hash_arc(arc: np.record, block: int, tolerance: float) -> int:
    return mix(mix(mix(~pair(arc.ilabel, arc.olabel)) + quantize(arc.score, tolerance)) + block)


@kernel(_nrt=False)
def _sign(fst: Arrays, blocks: np.ndarray, signatures: np.ndarray, tolerance: float) -> None:
    for state, final in enumerate(fst.finals):
        signature = mix(quantize(final, tolerance))
        for index in range(fst.offsets[state], fst.offsets[state + 1]):
            fetch_target(blocks, fst, index + LOOK_AHEAD)
            signature += _hash_arc(fst.arcs[index], blocks[fst.arcs[index].target], tolerance)
        signatures[state] = signature


@kernel(_nrt=False)
def _refine(
    partition: _Partition,
    offsets: np.ndarray,
    incoming: Arrays,
    entries: np.ndarray,
    moved: Buffer,
    tolerance: float,
) -> None:
    states = partition.states
    _begin(partition, offsets)
    while partition.unsettled.size[0]:
        old = pop(partition.unsettled)
        moved.size[0] = 0
        _split(partition, old, entries, moved)
        for state in filled(moved):
            prefetch(incoming.arcs, incoming.offsets[state])
        for state in filled(moved):
            for arc in leaving(incoming, state):
                prefetch(states, arc.target)
        for state in filled(moved):
            new = states[state].block
            for arc in leaving(incoming, state):
                change = _hash_arc(arc, new, tolerance) - _hash_arc(arc, old, tolerance)
                states[arc.target].signature += change
                _mark_changed(partition, arc.target)


@inline
def _begin(partition: _Partition, offsets: np.ndarray) -> None:
    """Make the blocks that lie between `offsets`, with all their members counted as changed."""
    for number in range(len(offsets) - 1):
        block = append(partition.blocks)
        block.first, block.end, block.changed = offsets[number], offsets[number + 1], 0
        if block.end - block.first > 1:
            block.changed = block.end - block.first
            push_item(partition.unsettled, number)
    for place, state in enumerate(partition.members):
        partition.states[state].place = place


@inline
def _split(partition: _Partition, number: int, entries: np.ndarray, moved: Buffer) -> None:
    """Give all parts of a block but the largest a new number, and list their states in `moved`."""
    states, members, block = partition.states, partition.members, partition.blocks.items[number]
    first, changed = block.first, entries[: block.changed]
    for index, entry in enumerate(changed):
        entry.key, entry.value = states[members[first + index]].signature, members[first + index]
    sort_entries(changed)
    for index, entry in enumerate(changed):
        members[first + index], states[entry.value].place = entry.value, first + index
    block.first, block.changed = first + len(changed), 0  # the unchanged states are the largest part so far
    run = 0
    for index in range(1, len(changed) + 1):
        if index < len(changed) and changed[index].key == changed[run].key:
            continue
        low, high, run = first + run, first + index, index
        if high - low > block.end - block.first:
            low, high, block.first, block.end = block.first, block.end, low, high
        if high > low:
            part = append(partition.blocks)
            part.first, part.end, part.changed = low, high, 0
            for state in members[low:high]:
                states[state].block = partition.blocks.size[0] - 1
                push_item(moved, state)


@inline
def _mark_changed(partition: _Partition, number: int) -> None:
    state, members = partition.states[number], partition.members
    block = partition.blocks.items[state.block]
    boundary = block.first + block.changed
    if state.place < boundary or block.end - block.first == 1:
        return
    if block.changed == 0:
        push_item(partition.unsettled, state.block)
    block.changed += 1
    other = members[boundary]
    members[state.place], partition.states[other].place = other, state.place
    members[boundary], state.place = number, boundary
