"""Operations on the shape of an FST, which hold in every semiring."""

from dataclasses import replace
from typing import Literal

import numpy as np

from latticework._kernels.containers import ENTRY, pair, sort_entries
from latticework._kernels.jit import kernel
from latticework._kernels.simd import prefetch
from latticework.errors import LatticeworkError
from latticework.fst.arrays import ARC, LOOK_AHEAD, Arrays, fetch_target, group, label_of, leaving, make_arcs
from latticework.fst.core import Fst, rearranged
from latticework.fst.sweeps import mark_sources, settles

Side = Literal["input", "output"]

_VISIT = np.dtype([("rank", np.int32), ("low", np.int32), ("parent", np.int32), ("next_arc", np.int32)])
_CLOSED = np.iinfo(np.int32).max


def label_field(side: Side) -> str:
    if side not in ("input", "output"):
        raise LatticeworkError(f"the side must be 'input' or 'output', not {side!r}")
    return "ilabel" if side == "input" else "olabel"


def connect(fst: Fst) -> Fst:
    """Keep only the states and arcs that lie on a path from the start to a final state, in their order."""
    if fst._known_connected:
        return fst
    return trim(fst, reachable(fst, np.arange(fst.num_states) == fst.start))


def trim(fst: Fst, accessible: np.ndarray | bool = True) -> Fst:
    """`connect`, for an FST whose states are known to be reachable from the start, or are marked so."""
    useful = fst.finals > -np.inf
    if not settles(mark_sources, fst, useful):
        useful = reachable(transpose(fst)[0], useful)
    useful &= accessible
    if not useful.all() or fst.arcs["score"].min(initial=0) == -np.inf:
        fst = keep_states(fst, np.flatnonzero(useful))
    return known_connected(fst)


def known_connected(fst: Fst) -> Fst:
    """Note that `connect` has nothing to remove."""
    object.__setattr__(fst, "_known_connected", True)
    return fst


def sort_arcs(fst: Fst, side: Side = "input") -> Fst:
    """Order each state's arcs by their label on one side. Ties keep their order."""
    by_output = label_field(side) == "olabel"
    if _is_sorted(fst.arrays, by_output):
        return fst
    return rearranged(fst, arcs=arcs_in_order(fst, fst.arcs[label_field(side)].copy()))


def arcs_in_order(fst: Fst, keys: np.ndarray) -> np.ndarray:
    """A copy of the arcs, with each state's sorted by the int32 `keys` [arcs]."""
    arcs, widest = np.empty_like(fst.arcs), (fst.offsets[1:] - fst.offsets[:-1]).max(initial=0)
    _sort_arcs(fst.arrays, keys, np.empty(widest, ENTRY), arcs)
    return arcs


def sort_states(fst: Fst) -> Fst:
    """Number the states of an acyclic FST so that every arc leads to a higher one."""
    if not is_acyclic(fst):
        raise LatticeworkError("the FST has a cycle, so its states have no topological order")
    return keep_states(fst, np.argsort(components(fst)))


def is_acyclic(fst: Fst) -> bool:
    if _direction(fst.arrays):
        return True
    component = components(fst)
    return not (component[fst.sources] == component[fst.arcs["target"]]).any()


def is_deterministic(fst: Fst) -> bool:
    """Whether no state has two arcs with one input label. Epsilon counts as a label here."""
    labels, sources = sort_arcs(fst).arcs["ilabel"], fst.sources
    return not ((labels[1:] == labels[:-1]) & (sources[1:] == sources[:-1])).any()


def transpose(fst: Fst) -> tuple[Fst, np.ndarray]:
    """Turn every arc around, keeping the start and the finals. Also returns each arc's old index."""
    offsets, order = group(fst.arcs["target"], fst.num_states)
    arcs = fst.arcs.take(order)
    arcs["target"] = fst.sources.take(order)
    return rearranged(fst, offsets=offsets, arcs=arcs), order


def keep_arcs(fst: Fst, kept: np.ndarray) -> Fst:
    """Drop the arcs that the mask `kept` [arcs] leaves out. The states keep their numbers."""
    before = np.zeros(fst.num_arcs + 1, np.int32)
    np.cumsum(kept, dtype=np.int32, out=before[1:])
    return rearranged(fst, offsets=before[fst.offsets], arcs=fst.arcs.compress(kept))


def keep_states(fst: Fst, kept: np.ndarray, numbers: np.ndarray | None = None) -> Fst:
    """Keep the listed states, in that order, and their arcs that have a score and lead to a kept state.

    `numbers` [states] merges states: it gives the new state that arcs into each old one lead to.
    """
    if numbers is None:
        numbers = np.full(fst.num_states, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
    offsets, arcs = np.zeros(len(kept) + 1, np.int32), np.empty(fst.num_arcs, ARC)
    _copy_states(fst.arrays, kept, numbers, offsets, arcs)
    start = int(numbers[fst.start]) if fst.start >= 0 else -1
    return rearranged(fst, offsets=offsets, arcs=arcs[: offsets[-1]], finals=fst.finals[kept], start=start)


def add_arcs(fst: Fst, sources: np.ndarray, arcs: np.ndarray, finals: np.ndarray, start: int) -> Fst:
    """Give an FST more arcs, a new start, and new finals, which may add states."""
    offsets, order = group(sources, len(finals))
    merged = np.empty(fst.num_arcs + len(arcs), ARC)
    _interleave(fst.arrays, offsets, arcs.take(order), merged)
    return replace(fst, offsets=offsets, arcs=merged, finals=finals, start=start)


def final_arcs(fst: Fst, target: int) -> tuple[np.ndarray, np.ndarray]:
    """The sources and the arcs of epsilons that carry each final score to `target`."""
    sources = np.flatnonzero(fst.finals > -np.inf)
    return sources, make_arcs(0, 0, fst.finals[sources], np.full(len(sources), target))


def with_one_final(fst: Fst) -> Fst:
    """An equivalent FST whose only final state is a new last one, with score 0."""
    finals = np.append(np.full(fst.num_states, -np.inf), 0)
    return add_arcs(fst, *final_arcs(fst, fst.num_states), finals, fst.start)


def reachable(fst: Fst, seeds: np.ndarray) -> np.ndarray:
    """The mask of states that some path leads to from the mask `seeds`."""
    seen = seeds.copy()
    _spread(fst.arrays, seen, np.empty(fst.num_states, np.int32))
    return seen


def components(fst: Fst) -> np.ndarray:
    """int32 [states]: a number for each strongly connected component, which never falls along an arc."""
    if direction := _direction(fst.arrays):
        return np.arange(fst.num_states, dtype=np.int32)[::direction]
    component = np.empty(fst.num_states, np.int32)
    _tarjan(fst.arrays, np.zeros(fst.num_states, _VISIT), np.empty_like(component), component)
    return component


@kernel(_nrt=False)
def _spread(fst: Arrays, seen: np.ndarray, queue: np.ndarray) -> None:
    head = tail = 0
    for state, is_seed in enumerate(seen):
        if is_seed:
            queue[tail] = state
            tail += 1
    while head < tail:
        prefetch(fst.offsets, queue[min(head + 16, tail - 1)])
        prefetch(fst.arcs, fst.offsets[queue[min(head + 8, tail - 1)]])
        for arc in leaving(fst, queue[head]):
            if not seen[arc.target] and arc.score > -np.inf:
                seen[arc.target] = True
                queue[tail] = arc.target
                tail += 1
        head += 1


@kernel(_nrt=False)
def _direction(fst: Arrays) -> int:
    """1 if every arc leads to a higher state, as in most lattices; -1 if to a lower one; else 0."""
    rises = falls = True
    for state in range(len(fst.finals)):
        for arc in leaving(fst, state):
            rises, falls = rises & (arc.target > state), falls & (arc.target < state)
        if not (rises or falls):
            return 0
    return 1 if rises else -1


@kernel(_nrt=False)
def _interleave(fst: Arrays, offsets: np.ndarray, added: np.ndarray, merged: np.ndarray) -> None:
    """Put each state's added arcs after its own. `offsets` are those of `added`, and become `merged`'s."""
    size = taken = 0
    for state in range(len(offsets) - 1):
        if state < len(fst.finals):
            for arc in leaving(fst, state):
                merged[size] = arc
                size += 1
        while taken < offsets[state + 1]:
            merged[size] = added[taken]
            size, taken = size + 1, taken + 1
        offsets[state + 1] = size


@kernel(_nrt=False)
def _copy_states(
    fst: Arrays, kept: np.ndarray, numbers: np.ndarray, offsets: np.ndarray, arcs: np.ndarray
) -> None:
    size = 0
    for number, state in enumerate(kept):
        for index in range(fst.offsets[state], fst.offsets[state + 1]):
            fetch_target(numbers, fst, index + LOOK_AHEAD)
            arc = fst.arcs[index]
            if numbers[arc.target] >= 0 and arc.score > -np.inf:
                arcs[size] = arc
                arcs[size].target = numbers[arc.target]
                size += 1
        offsets[number + 1] = size


@kernel(_nrt=False)
def _is_sorted(fst: Arrays, by_output: bool) -> bool:
    for state in range(len(fst.finals)):
        for index in range(fst.offsets[state] + 1, fst.offsets[state + 1]):
            if label_of(fst.arcs[index - 1], by_output) > label_of(fst.arcs[index], by_output):
                return False
    return True


@kernel(_nrt=False)
def _sort_arcs(fst: Arrays, keys: np.ndarray, entries: np.ndarray, result: np.ndarray) -> None:
    for state in range(len(fst.finals)):
        first = fst.offsets[state]
        order = entries[: fst.offsets[state + 1] - first]
        for index, entry in enumerate(order):
            entry.key, entry.value = pair(keys[first + index], index), first + index
        sort_entries(order)
        for index, entry in enumerate(order):
            result[first + index] = fst.arcs[entry.value]


@kernel(_nrt=False)
def _tarjan(fst: Arrays, visits: np.ndarray, stack: np.ndarray, component: np.ndarray) -> None:
    """Tarjan's depth-first search, without recursion. A state's rank is its height on the stack, from 1."""
    height, number = 0, len(visits)
    for root in range(len(visits)):
        state = -1 if visits[root].rank else root
        visits[root].parent = -1
        while state >= 0:
            visit = visits[state]
            if not visit.rank:
                stack[height] = state
                height += 1
                visit.rank, visit.low, visit.next_arc = height, height, fst.offsets[state]
                for arc in leaving(fst, state):
                    prefetch(visits, arc.target)
                    prefetch(fst.offsets, arc.target)
            if visit.next_arc < fst.offsets[state + 1]:
                target = fst.arcs[visit.next_arc].target
                if visits[target].rank:
                    visit.low = min(visit.low, visits[target].low)
                    visit.next_arc += 1
                else:  # descend, and look at this arc again on the way back
                    visits[target].parent, state = state, target
                continue
            if visit.low == visit.rank:
                number -= 1
                for member in stack[visit.rank - 1 : height]:
                    component[member], visits[member].low = number, _CLOSED
                height = visit.rank - 1
            state = visit.parent
