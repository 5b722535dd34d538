"""The weighted subset construction, as a kernel.

A state of the result is a subset of elements: a state of the input, with the score and the output that
paths into it still owe. Subsets are stored before their epsilon closure, which keeps them small.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    ENTRY,
    Buffer,
    KeyTable,
    append,
    filled,
    intern,
    mix,
    new_buffer,
    new_table,
    pair,
    push,
    reserve,
    slicer,
    sort_entries,
    unpair,
)
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.fst.arrays import Arrays, Builder, add_arc, begin_state, end_state, leaving, new_builder
from latticework.fst.core import Fst
from latticework.fst.relaxation import Relaxation, new_relaxation, reset, seed, settle
from latticework.fst.semiring import plus, quantize
from latticework.fst.strings import Strings, common_prefix, extend, new_strings, without_prefix

END = 0x7FFFFFFF
"""The target of the move that ends a path, and of an arc that writes what is still owed at the end."""

_ELEMENT = np.dtype([("state", np.int32), ("output", np.int32), ("score", np.float64)])
_EFFORT_PER_STATE = 100


class ClashError(Exception):
    """One input has two outputs. `Construction.clash` holds the last input label and the two strings."""


class GrowthError(Exception):
    """The construction has passed its limit."""


class Settings(NamedTuple):
    sums: bool
    keep_best: bool
    tolerance: float
    max_states: int


class Subsets(NamedTuple):
    offsets: Buffer  # where each subset's elements begin, and where the last one's end
    elements: Buffer
    singles: np.ndarray  # [states]: 1 + the number of the subset that holds only that state, or 0
    hashes: KeyTable  # of the larger subsets
    numbers: Buffer  # for each of those hashes, its subset


class Closure(NamedTuple):
    search: Relaxation
    members: Buffer
    places: np.ndarray  # [states]: where a state is among the members, if it is one


class Construction(NamedTuple):
    subsets: Subsets
    closure: Closure
    moves: Buffer  # the elements that the subset in hand leads to
    order: Buffer  # an entry for each move, with the key (input label, state)
    strings: Strings
    result: Builder
    effort: np.ndarray  # a count of steps, which ends a search whose states are few but ever more costly
    clash: np.ndarray


def new_construction(fst: Fst, epsilons: Fst) -> Construction:
    size = fst.num_states + 1
    elements = new_buffer(_ELEMENT, 8 * size)
    hashed = new_table(size // 8), new_buffer(np.int32, size)
    subsets = Subsets(new_buffer(np.int32, 4 * size), elements, np.zeros(size, np.int32), *hashed)
    push(subsets.offsets, 0)
    closure = Closure(new_relaxation(epsilons), new_buffer(_ELEMENT, size), np.zeros(size, np.int32))
    moves, order = new_buffer(_ELEMENT, fst.num_arcs + size), new_buffer(ENTRY, fst.num_arcs + size)
    result = new_builder(4 * size, 4 * fst.num_arcs)
    counters = np.zeros(1, np.int64), np.zeros(3, np.int64)
    return Construction(subsets, closure, moves, order, new_strings(), result, *counters)


@kernel(_nrt=False)
def construct(work: Construction, fst: Arrays, epsilons: Arrays, start: int, settings: Settings) -> None:
    """Expand subsets in order of discovery. `epsilons` holds those arcs of `fst` that read nothing."""
    subsets, result = work.subsets, work.result
    if _count(subsets) == 0:
        _begin_subset(subsets)
        _add_element(subsets.elements, start, 0, 0.0)
        _number_subset(subsets, settings.tolerance)
    while begin_state(result) < _count(subsets):
        state = result.states.size[0]
        if state >= settings.max_states or work.effort[0] > _EFFORT_PER_STATE * settings.max_states:
            raise GrowthError
        _look_ahead(subsets, state, fst, epsilons)
        members = elements_of(subsets, state)
        if len(epsilons.arcs) and _has_epsilons(members, epsilons):
            work.effort[0] += _close(work.closure, work.strings, work.clash, members, epsilons, settings)
            members = filled(work.closure.members)
        _gather_moves(work.moves, work.order, work.strings, members, fst)
        order, final = filled(work.order), -np.inf
        work.effort[0] += len(members) + len(order)
        while len(order):
            label = order[0].key >> 32
            fresh, used = _merge_moves(subsets, work.moves.items, order, work.clash, settings)
            order = order[used:]
            score, output = _factor_out(fresh, work.strings, work.effort, settings.sums)
            if label != 0:
                add_arc(result, label, output, score, _number_subset(subsets, settings.tolerance))
            elif output != 0:
                add_arc(result, label, output, score, END)
            else:
                final = score
        end_state(result, final)


@slicer
def elements_of(subsets: Subsets, number: int) -> np.ndarray:
    return subsets.elements.items[subsets.offsets.items[number] : subsets.offsets.items[number + 1]]


@inline
def _look_ahead(subsets: Subsets, number: int, fst: Arrays, epsilons: Arrays) -> None:
    """Fetch what the coming subsets will read, one link of the chain at each distance."""
    if number + 12 < _count(subsets):
        for element in elements_of(subsets, number + 12):
            prefetch(fst.offsets, element.state)
            prefetch(fst.finals, element.state)
            prefetch(epsilons.offsets, element.state)
        for element in elements_of(subsets, number + 6):
            prefetch(fst.arcs, fst.offsets[element.state])
        for arc in leaving(fst, elements_of(subsets, number + 2)[0].state)[:8]:
            prefetch(subsets.singles, arc.target)


@inline
def _add_element(elements: Buffer, state: int, output: int, score: float) -> None:
    element = append(elements)
    element.state, element.output, element.score = state, output, score


@inline
def _has_epsilons(members: np.ndarray, epsilons: Arrays) -> bool:
    for member in members:  # noqa: SIM110 (kernels have no generators)
        if epsilons.offsets[member.state] < epsilons.offsets[member.state + 1]:
            return True
    return False


@inline(forceinline=False)
def _close(
    closure: Closure,
    strings: Strings,
    clash: np.ndarray,
    elements: np.ndarray,
    epsilons: Arrays,
    settings: Settings,
) -> int:
    """Fill `closure.members` with all that epsilons lead to: scores, then outputs. Returns the effort."""
    search, members, places = closure
    reset(search)
    for element in elements:
        seed(search, np.int64(element.state), element.score)
    effort = settle(search, epsilons, settings.sums)
    for state in filled(search.reached):
        places[state] = -1
    members.size[0] = 0
    for element in elements:
        if not settings.keep_best or search.cells[element.state].via < 0:
            places[element.state] = members.size[0]
            _add_element(members, element.state, element.output, search.cells[element.state].total)
    done = 0
    while done < members.size[0]:
        member = members.items[done]
        done += 1
        for index in range(epsilons.offsets[member.state], epsilons.offsets[member.state + 1]):
            arc = epsilons.arcs[index]
            if settings.keep_best and search.cells[arc.target].via != index:
                continue
            output = extend(strings, member.output, arc.olabel)
            if places[arc.target] < 0:
                places[arc.target] = members.size[0]
                _add_element(members, arc.target, output, search.cells[arc.target].total)
            elif members.items[places[arc.target]].output != output:
                clash[0], clash[1], clash[2] = 0, members.items[places[arc.target]].output, output
                raise ClashError
    return effort


@inline
def _gather_moves(moves: Buffer, order: Buffer, strings: Strings, members: np.ndarray, fst: Arrays) -> None:
    """List where each arc leads, in order of label and state. To end is a move with label 0."""
    moves.size[0] = order.size[0] = 0
    for member in members:
        if fst.finals[member.state] > -np.inf:
            entry = append(order)
            entry.key, entry.value = END, moves.size[0]
            _add_element(moves, END, member.output, member.score + fst.finals[member.state])
        for arc in leaving(fst, member.state):
            if arc.ilabel != 0:
                entry = append(order)
                entry.key, entry.value = pair(arc.ilabel, arc.target), moves.size[0]
                output = extend(strings, member.output, arc.olabel)
                _add_element(moves, arc.target, output, member.score + arc.score)
    sort_entries(filled(order))


@inline
def _merge_moves(
    subsets: Subsets, moves: np.ndarray, order: np.ndarray, clash: np.ndarray, settings: Settings
) -> tuple[np.ndarray, int]:
    """Make the moves with the first label into a subset. Returns its elements, and the number of moves."""
    elements, first = subsets.elements, _begin_subset(subsets)
    label, used = unpair(order[0].key)[0], 0
    while used < len(order) and order[used].key >> 32 == label:
        move = moves[order[used].value]
        if used == 0 or order[used].key != order[used - 1].key:
            _add_element(elements, move.state, move.output, move.score)
        else:
            element = elements.items[elements.size[0] - 1]
            if move.output != element.output and not settings.keep_best:
                clash[0], clash[1], clash[2] = label, element.output, move.output
                raise ClashError
            if move.score > element.score:
                element.output = move.output
            element.score = plus(element.score, move.score, settings.sums)
        used += 1
    return elements.items[first : elements.size[0]], used


@inline
def _factor_out(elements: np.ndarray, strings: Strings, effort: np.ndarray, sums: bool) -> tuple[float, int]:
    """Take from the elements the score and the output that they share, and return those."""
    score, output = elements[0].score, np.int64(elements[0].output)
    for element in elements[1:]:
        score = plus(score, element.score, sums)
        output, steps = common_prefix(strings, output, np.int64(element.output))
        effort[0] += steps
    for element in elements:
        element.score -= score
        element.output = without_prefix(strings, np.int64(element.output), output)
    return score, int(output)


@inline
def _count(subsets: Subsets) -> int:
    return subsets.offsets.size[0] - 1


@inline
def _begin_subset(subsets: Subsets) -> int:
    """Drop whatever follows the last numbered subset. Returns the index of the next element."""
    subsets.elements.size[0] = subsets.offsets.items[_count(subsets)]
    return subsets.elements.size[0]


@inline
def _number_subset(subsets: Subsets, tolerance: float) -> int:
    """The number of the subset in hand: that of an earlier, equal one if there is one."""
    count = _count(subsets)
    reserve(subsets.offsets, 1)
    fresh = filled(subsets.elements)[subsets.offsets.items[count] :]
    if len(fresh) == 1:  # most are, and they need no search of the table
        number = subsets.singles[fresh[0].state] - 1 if subsets.singles[fresh[0].state] else count
        subsets.singles[fresh[0].state] = number + 1
    else:
        number = _look_up(subsets, fresh, tolerance)
    if number == count:
        push(subsets.offsets, subsets.elements.size[0])
    return number


@inline
def _look_up(subsets: Subsets, fresh: np.ndarray, tolerance: float) -> int:
    reserve(subsets.numbers, 1)
    key = 0
    for element in fresh:
        key = mix(key ^ pair(element.output, element.state)) + quantize(element.score, tolerance)
    while True:
        index = intern(subsets.hashes, key)
        if index == subsets.numbers.size[0]:
            push(subsets.numbers, _count(subsets))
        number = subsets.numbers.items[index]
        if number == _count(subsets) or _equal(elements_of(subsets, number), fresh, tolerance):
            return number
        key += 1  # two subsets with one hash


@inline
def _equal(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    if len(a) != len(b):
        return False
    for index, element in enumerate(a):
        other = b[index]
        if element.state != other.state or element.output != other.output:
            return False
        if abs(element.score - other.score) > tolerance:
            return False
    return True
