"""The best paths of an FST.

Any path follows the tree of best arcs to the end, but for some detours. The next best path is an
earlier one with one more detour, after its last, so each costs time in proportion to its length.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    MAX_SIZE,
    SCORED_ENTRY,
    Buffer,
    Growing,
    filled,
    heap_pop,
    heap_push,
    new_buffer,
    pair,
    push,
    reserve,
    unpair,
)
from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.fst.arrays import Arrays
from latticework.fst.core import Fst, Label
from latticework.fst.distance import distances_from, shortest_distance, total_weight
from latticework.fst.semiring import Semiring
from latticework.fst.structure import connect, is_acyclic, transpose, with_one_final
from latticework.fst.symbols import names_of

MAX_LISTED = 1_000_000


class Path(NamedTuple):
    """A path's labels, as names where there is a symbol table and without epsilons, and its score."""

    input: tuple[Label, ...]
    output: tuple[Label, ...]
    score: float

    @property
    def probability(self) -> float:
        return math.exp(self.score)


class _Tree(NamedTuple):
    distances: np.ndarray  # [states]: the best score to the end
    best_arcs: np.ndarray  # [states]: the first arc of that path


class _Ranking(NamedTuple):
    steps: Buffer  # the arcs of the paths found, one path after another
    ends: Buffer
    detours: Buffer  # a heap of pair(step to replace, arc), by how far they fall below the best path


def paths(fst: Fst, n: int | None = None) -> list[Path]:
    """The `n` best paths, best first; by default all, if there are at most a million.

    Paths may repeat a string. For distinct strings, determinize first.
    """
    if n is None:
        _check_listable(connect(fst))
    arcs, ends = _best_paths(fst, MAX_LISTED if n is None else n)
    bounds = np.append(0, ends)
    scores = np.add.reduceat(arcs["score"], bounds[:-1], dtype=np.float64).tolist()
    sides = []
    for labels, table in (arcs["ilabel"], fst.input_symbols), (arcs["olabel"], fst.output_symbols):
        spoken = np.flatnonzero(labels)
        names = names_of(labels[spoken].tolist(), table)
        sides.append([names[low:high] for low, high in pairwise(np.searchsorted(spoken, bounds).tolist())])
    return list(map(Path, sides[0], sides[1], scores))


def shortest_path(fst: Fst, n: int = 1) -> Fst:
    """The FST of the `n` best paths: chains that share only the start state. It is empty if there is none."""
    arcs, ends = _best_paths(fst, n)
    # Each path's last arc stands for its final score, so it enters no state.
    is_step = np.ones(len(arcs), bool)
    is_step[ends - 1] = False
    targets = is_step.cumsum()
    sources = np.append(0, np.where(is_step, targets, 0))[:-1]
    finals = np.full(targets[-1] + 1 if len(arcs) else 0, -np.inf)
    finals[sources[~is_step]] = arcs["score"][~is_step]
    steps = arcs[is_step]
    columns = sources[is_step], targets[is_step], steps["ilabel"], steps["olabel"], steps["score"]
    return Fst.from_arrays(*columns, finals, 0, fst.input_symbols, fst.output_symbols)


def _check_listable(fst: Fst) -> None:
    if not is_acyclic(fst):
        raise LatticeworkError("the FST has a cycle, so its paths never end; ask for the n best")
    arcs = fst.arcs.copy()
    arcs["score"] = 0
    unweighted = replace(fst, arcs=arcs, finals=np.where(fst.finals > -np.inf, 0, -np.inf))
    if total_weight(unweighted, Semiring.LOG) > math.log(MAX_LISTED + 0.5):
        raise LatticeworkError(f"the FST has more than {MAX_LISTED:,} paths; ask for the n best")


def _best_paths(fst: Fst, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The arcs of the best paths, and where each path ends, with an arc for its final score."""
    if n < 0:
        raise LatticeworkError(f"the number of paths cannot be {n}")
    fst, tree = _best_tree(fst)
    if fst.start < 0 or n == 0 or tree.distances[fst.start] == -np.inf:
        return fst.arcs[:0], np.arange(0)
    work = _Ranking(new_buffer(np.int32, 4096), new_buffer(np.int32, 256), new_buffer(SCORED_ENTRY, 4096))
    work = Growing(work).run(_rank, fst.arrays, tree, fst.start, int(min(n, MAX_SIZE)))
    return fst.arcs.take(filled(work.steps)), filled(work.ends)


def _best_tree(fst: Fst) -> tuple[Fst, _Tree]:
    """The FST with one final state, and its best paths to there."""
    if is_acyclic(fst):
        fst = with_one_final(fst)
        tree = _Tree(shortest_distance(fst, reverse=True), np.empty(fst.num_states, np.int32))
        _pick_best_arcs(fst.arrays, tree)
        return fst, tree
    # A cycle on no path must do no harm, and only the search knows which of equal arcs lead out of one.
    fst = with_one_final(connect(fst))
    turned, old_index = transpose(fst)
    distances, vias = distances_from(turned, fst.finals, Semiring.TROPICAL)
    return fst, _Tree(distances, old_index[vias] if fst.num_arcs else vias)


@kernel(_nrt=False)
def _pick_best_arcs(fst: Arrays, tree: _Tree) -> None:
    for state in range(len(fst.finals)):
        best = -np.inf
        for index in range(fst.offsets[state], fst.offsets[state + 1]):
            score = fst.arcs[index].score + tree.distances[fst.arcs[index].target]
            if score > best:
                best, tree.best_arcs[state] = score, index


@kernel(_nrt=False)
def _rank(work: _Ranking, fst: Arrays, tree: _Tree, start: int, n: int) -> None:
    steps, ends, detours = work
    while ends.size[0] < n and (detours.size[0] or not ends.size[0]):
        steps.size[0] = ends.items[ends.size[0] - 1] if ends.size[0] else 0
        state, loss = start, 0.0
        if ends.size[0]:
            loss = detours.items[0].key
            step, index = unpair(detours.items[0].value)
            _copy_beginning(steps, fst, step)
            push(steps, index)
            state = fst.arcs[index].target
        first, choices, turn = steps.size[0], 0, state
        while state != len(fst.finals) - 1:
            push(steps, tree.best_arcs[state])
            choices += fst.offsets[state + 1] - fst.offsets[state]
            state = fst.arcs[tree.best_arcs[state]].target
        reserve(detours, choices)  # from here on the step cannot be repeated
        push(ends, steps.size[0])
        if ends.size[0] > 1:
            heap_pop(detours)
        if ends.size[0] < n:
            _offer_detours(work, fst, tree, first, turn, loss)


@inline
def _copy_beginning(steps: Buffer, fst: Arrays, step: int) -> None:
    """Repeat the steps that come before `step` in its path."""
    first = step
    while first > 0 and fst.arcs[steps.items[first - 1]].target != len(fst.finals) - 1:
        first -= 1
    for index in steps.items[first:step]:
        push(steps, index)


@inline
def _offer_detours(work: _Ranking, fst: Arrays, tree: _Tree, first: int, state: int, loss: float) -> None:
    for step in range(first, work.steps.size[0]):
        for index in range(fst.offsets[state], fst.offsets[state + 1]):
            arc = fst.arcs[index]
            extra = tree.distances[state] - arc.score - tree.distances[arc.target]
            if index != tree.best_arcs[state] and extra < np.inf:
                heap_push(work.detours, loss + extra, pair(step, index))
        state = fst.arcs[tree.best_arcs[state]].target
