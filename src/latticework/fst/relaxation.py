"""The one shortest-distance routine, behind distances, pushing, best paths and epsilon closures.

It is Mohri's generic algorithm, over the strongly connected components in topological order: outside
cycles each state is visited once, and the result is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    ENTRY,
    Buffer,
    append,
    filled,
    heap_pop,
    heap_push,
    new_buffer,
    push,
)
from latticework._kernels.jit import inline
from latticework.errors import LatticeworkError
from latticework.fst.arrays import Arrays
from latticework.fst.core import Fst
from latticework.fst.semiring import plus
from latticework.fst.structure import components

# All zeros is a state that has not been reached.
_CELL = np.dtype(
    [
        ("total", np.float64),
        ("pending", np.float64),  # the part of the total that has not been passed on
        ("peak", np.float32),  # the most that one visit has passed on
        ("via", np.int32),  # in the tropical semiring the last arc of the best path, or -1
        ("component", np.int32),
        ("reached", np.bool_),
        ("queued", np.bool_),
    ],
    align=True,
)
_ENTRANCE = np.dtype([("state", np.int32), ("score", np.float32)])

# Inside a cycle, smaller gains are not passed on. The first absorbs float32 rounding on cycles of score 0.
_LEAST_GAIN = 1e-5
_LEAST_SHARE = math.log(1e-9)
# A sum that still moves after this many visits counts as divergent.
_VISITS, _VISITS_PER_STATE = 10_000_000, 3000


class DivergenceError(LatticeworkError):
    """A cycle leaves the paths with no best score, or with no finite sum."""


class Relaxation(NamedTuple):
    cells: np.ndarray
    reached: Buffer
    later: Buffer  # a heap of queued states in later components
    queue: np.ndarray  # a ring of queued states in the present component
    entrances: Buffer  # the states by which the present component was entered


def new_relaxation(fst: Fst) -> Relaxation:
    """Room for any number of searches over `fst`. Its buffers never have to grow."""
    cells, size = np.zeros(fst.num_states, _CELL), fst.num_states + 1
    if fst.num_arcs:
        # States with no arcs stay in component 0, the last, so that their cells take no memory yet.
        active = np.flatnonzero(fst.offsets[1:] > fst.offsets[:-1])
        cells["component"][active] = components(fst)[active] - size
    queue = np.empty(1 << size.bit_length(), np.int32)
    return Relaxation(
        cells, new_buffer(np.int32, size), new_buffer(ENTRY, size), queue, new_buffer(_ENTRANCE, size)
    )


@inline
def reset(search: Relaxation) -> None:
    """Forget the last search, in time proportional to what it reached."""
    for state in filled(search.reached):
        search.cells[state].reached = False
    search.reached.size[0] = 0


@inline
def seed(search: Relaxation, state: int, score: float) -> None:
    """Start from a state that has not been reached yet."""
    cell = search.cells[state]
    _reach(search, state)
    cell.total, cell.pending, cell.via, cell.queued = score, score, -1, True
    heap_push(search.later, cell.component, state)


@inline(forceinline=False)
def settle(search: Relaxation, fst: Arrays, sums: bool) -> int:
    """Carry the seeds' scores along all paths, into each reached cell's `total`. Returns the visits made."""
    cells, queue, mask, visits = search.cells, search.queue, len(search.queue) - 1, 0
    while search.later.size[0]:
        component = search.later.items[0].key
        head, tail = 0, _enter(search, component)
        visited, next_check = 0, 16
        while head < tail:
            state = queue[head & mask]
            head += 1
            cell = cells[state]
            score = cell.pending
            visited += cell.peak == -np.inf
            cell.pending, cell.peak, cell.queued = -np.inf, max(cell.peak, score), False
            for index in range(fst.offsets[state], fst.offsets[state + 1]):
                arc = fst.arcs[index]
                target = cells[arc.target]
                if arc.score == -np.inf:
                    continue
                if not target.reached:
                    _reach(search, arc.target)
                inside = target.component == component
                if _receive(target, score + arc.score, index, inside, sums) and not target.queued:
                    target.queued = True
                    if inside:
                        queue[tail & mask] = arc.target
                        tail += 1
                    else:
                        heap_push(search.later, target.component, arc.target)
            if head == next_check:
                next_check += visited + 16
                if sums:
                    _check_sum(search, head, visited)
                else:
                    _check_best_path(cells, fst, state, visited)
        visits += head
    return visits


@inline
def _reach(search: Relaxation, state: int) -> None:
    cell = search.cells[state]
    cell.total, cell.pending, cell.peak, cell.reached = -np.inf, -np.inf, -np.inf, True
    push(search.reached, state)


@inline
def _enter(search: Relaxation, component: int) -> int:
    """Move a component's states from the heap to the queue. Returns how many there are."""
    search.entrances.size[0] = 0
    while search.later.size[0] and search.later.items[0].key == component:
        state = heap_pop(search.later)
        search.queue[search.entrances.size[0]] = state
        entrance = append(search.entrances)
        entrance.state, entrance.score = state, search.cells[state].total
    return search.entrances.size[0]


@inline
def _receive(cell: np.record, score: float, via: int, in_cycle: bool, sums: bool) -> bool:
    """Add a score to a cell. Returns whether the cell now has enough to pass on."""
    if sums:
        cell.total, cell.pending = plus(cell.total, score, sums), plus(cell.pending, score, sums)
        return cell.pending - cell.total > _LEAST_SHARE
    if score <= cell.total + (_LEAST_GAIN if in_cycle else 0.0):
        return False
    cell.total, cell.pending, cell.via = score, score, via
    return True


@inline
def _check_best_path(cells: np.ndarray, fst: Arrays, state: int, visited: int) -> None:
    """A best path with more arcs in the component than there are states runs in a circle."""
    component = cells[state].component
    for _ in range(visited + 1):
        via = cells[state].via
        if via < 0 or cells[state].component != component:
            return
        state, beyond = 0, len(cells)
        while beyond - state > 1:  # bisect for the arc's source
            middle = (state + beyond) >> 1
            state, beyond = (middle, beyond) if fst.offsets[middle] <= via else (state, middle)
    raise DivergenceError("a cycle has a positive score (a negative cost), so no path is the best")


@inline
def _check_sum(search: Relaxation, visits: int, visited: int) -> None:
    """Once every entrance has had far more come back to it than came in, the sum is infinite.

    With A the arcs and p the mass passed on so far, Ap - p = pending - entered. Mix the moments of the
    entrances' peaks with weights entered / peak: if those add up to less than 1, some p has Ap >= p.
    """
    weights = 0.0
    for entrance in filled(search.entrances):
        weights += math.exp(entrance.score - search.cells[entrance.state].peak)
    if weights < 0.5 or visits > _VISITS + _VISITS_PER_STATE * visited:
        raise DivergenceError(
            "the sum over all paths does not converge: the cycles through some state have a total "
            "probability of 1 or more, or very nearly"
        )
