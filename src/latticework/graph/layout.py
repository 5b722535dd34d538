"""The arrays of a decoding graph: how an FST becomes them, and what makes them safe to search."""

import numpy as np

from latticework._kernels.jit import kernel
from latticework.errors import LatticeworkError
from latticework.fst import Fst
from latticework.fst.arrays import concatenated, expand_ranges
from latticework.fst.semiring import is_score
from latticework.fst.structure import add_arcs, arcs_in_order, final_arcs
from latticework.graph.topology import NO_COLUMN, Topology

ARC = np.dtype([("column", "i4"), ("word", "i4"), ("score", "f4"), ("target", "i4")], align=True)
STATE = np.dtype([("first", "i4"), ("epsilons", "i4"), ("depth", "i4"), ("final", "f4")], align=True)


def repeating(graph: Fst) -> Fst:
    """Lead each final state back to the start, with the label that ends a sentence.

    It enters copies, which are not final, of the states that the start reaches without a frame. The
    originals could close a cycle of epsilons.
    """
    opening, first_copy = _reached_without_a_frame(graph), graph.num_states
    owners, copied = expand_ranges(graph.offsets, opening)
    arcs = graph.arcs[copied]
    is_epsilon = arcs["ilabel"] == 0
    arcs["target"][is_epsilon] = first_copy + opening.searchsorted(arcs["target"][is_epsilon])
    ends, returns = final_arcs(graph, first_copy + int(opening.searchsorted(graph.start)))
    returns["olabel"] = max(graph.output_symbols or [0]) + 1
    finals = np.append(graph.finals, np.full(len(opening), -np.inf, np.float32))
    sources = np.append(first_copy + owners, ends).astype(np.int32)
    return add_arcs(graph, sources, concatenated(arcs, returns), finals, graph.start)


def _reached_without_a_frame(graph: Fst) -> np.ndarray:
    """The start, and the states that its epsilons lead to, in order."""
    is_reached, latest = np.zeros(graph.num_states, bool), np.array([graph.start])
    while len(latest):
        is_reached[latest] = True
        arcs = graph.arcs[expand_ranges(graph.offsets, latest)[1]]
        latest = np.unique(arcs["target"][(arcs["ilabel"] == 0) & ~is_reached[arcs["target"]]])
    return np.flatnonzero(is_reached)


def laid_out(graph: Fst, topology: Topology) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The graph's states, arcs and roles."""
    columns = np.array(topology.columns, np.int32)
    if not 0 <= columns[1:].min(initial=0) <= columns[1:].max(initial=0) < len(topology.loops):
        raise LatticeworkError(f"the topology's labels must read columns from 0 to {len(topology.loops) - 1}")
    columns[0] = NO_COLUMN
    # Number the labels in the order of their columns, with epsilon last, and sort by that.
    labels = np.roll(np.argsort(columns, kind="stable"), -1)
    ranks = np.argsort(labels).astype(np.int32)
    arcs = arcs_in_order(graph, ranks.take(graph.arcs["ilabel"]))
    roles, arcs = np.asarray(topology.roles, np.uint8).take(arcs["ilabel"]), arcs.view(ARC)

    states = np.zeros(graph.num_states + 1, STATE)
    states["first"], states["final"][:-1] = graph.offsets, graph.finals
    waiting = np.zeros(graph.num_states, np.int32)
    _read_columns(states, arcs, columns, np.array(topology.exits, np.float32), waiting)
    if _find_depths(states, arcs, waiting, np.empty_like(waiting)) < graph.num_states:
        raise LatticeworkError("the graph has a cycle that reads no frame; remove its epsilons")
    return states, arcs, roles


@kernel(_nrt=False)
def _read_columns(
    states: np.ndarray, arcs: np.ndarray, columns: np.ndarray, exits: np.ndarray, epsilons_into: np.ndarray
) -> None:
    """Turn each arc's label into its column, and count the epsilons into each state."""
    for number in range(len(states) - 1):
        state = states[number]
        state.epsilons = state.first
        for arc in arcs[state.first : states[number + 1].first]:
            arc.column = columns[arc.column]
            if arc.column == NO_COLUMN:
                epsilons_into[arc.target] += 1
            else:  # a column is left once for each time that it is entered, so this arc pays for both
                arc.score += exits[arc.column]
                state.epsilons += 1


@kernel(_nrt=False)
def _find_depths(states: np.ndarray, arcs: np.ndarray, waiting: np.ndarray, queue: np.ndarray) -> int:
    """Give each state the length of the longest path of epsilons into it. Returns how many have one."""
    head = tail = 0
    for number, count in enumerate(waiting):
        if count == 0:
            queue[tail] = number
            tail += 1
    while head < tail:
        number = queue[head]
        for arc in arcs[states[number].epsilons : states[number + 1].first]:
            states[arc.target].depth = max(states[arc.target].depth, states[number].depth + 1)
            waiting[arc.target] -= 1
            if waiting[arc.target] == 0:
                queue[tail] = arc.target
                tail += 1
        head += 1
    return tail


@kernel(_nrt=False)
def is_sound(states: np.ndarray, arcs: np.ndarray, num_columns: int, num_labels: int) -> bool:
    for number in range(len(states) - 1):
        state, end = states[number], states[number + 1].first
        if not (state.first <= state.epsilons <= end <= len(arcs) and is_score(state.final)):
            return False
        for index in range(state.first, end):
            arc = arcs[index]
            if not (0 <= arc.target < len(states) - 1 and 0 <= arc.word < num_labels and is_score(arc.score)):
                return False
            if index < state.epsilons and not 0 <= arc.column < num_columns:
                return False
            if index >= state.epsilons and (
                arc.column != NO_COLUMN or states[arc.target].depth <= state.depth
            ):
                return False
    return True
