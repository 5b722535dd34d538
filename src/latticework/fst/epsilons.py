"""Epsilon removal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    ENTRY,
    Buffer,
    Growing,
    append,
    filled,
    new_buffer,
    pair,
    sort_entries,
)
from latticework._kernels.jit import inline, kernel
from latticework.fst.arrays import (
    ARC,
    Arrays,
    Builder,
    add_arc,
    begin_state,
    built,
    end_state,
    leaving,
    new_builder,
)
from latticework.fst.core import Fst
from latticework.fst.relaxation import Relaxation, new_relaxation, reset, seed, settle
from latticework.fst.semiring import Semiring, plus
from latticework.fst.structure import connect, keep_arcs, known_connected


class _Removal(NamedTuple):
    search: Relaxation
    arcs: Buffer  # those that leave the closure in hand
    order: Buffer
    result: Builder


def remove_epsilons(fst: Fst, semiring: Semiring | str = Semiring.TROPICAL) -> Fst:
    """An equivalent, connected FST in which every arc reads or writes a label. States keep their order."""
    sums = Semiring(semiring).sums
    fst = connect(fst)
    silent = (fst.arcs["ilabel"] | fst.arcs["olabel"]) == 0
    if not silent.any():
        return fst
    epsilons, labelled = keep_arcs(fst, silent), keep_arcs(fst, ~silent)
    kept = np.zeros(fst.num_states, bool)
    kept[labelled.arcs["target"]] = kept[fst.start] = True
    scratch = new_buffer(ARC, fst.num_arcs), new_buffer(ENTRY, fst.num_arcs)
    work = _Removal(new_relaxation(epsilons), *scratch, new_builder(fst.num_states, 2 * fst.num_arcs))
    work = Growing(work).run(_remove, labelled.arrays, epsilons.arrays, np.flatnonzero(kept), sums)
    offsets, arcs, finals = built(work.result)
    numbers = kept.cumsum() - 1
    arcs["target"] = numbers[arcs["target"]]
    return known_connected(replace(fst, offsets=offsets, arcs=arcs, finals=finals, start=numbers[fst.start]))


@kernel(_nrt=False)
def _remove(work: _Removal, labelled: Arrays, epsilons: Arrays, kept: np.ndarray, sums: bool) -> None:
    search, result = work.search, work.result
    while begin_state(result) < len(kept):
        reset(search)
        seed(search, kept[result.states.size[0]], 0.0)
        settle(search, epsilons, sums)
        work.arcs.size[0] = work.order.size[0] = 0
        final = -np.inf
        for state in filled(search.reached):
            score = search.cells[state].total
            final = plus(final, score + labelled.finals[state], sums)
            for arc in leaving(labelled, state):
                entry, copy = append(work.order), append(work.arcs)
                entry.key, entry.value = pair(arc.ilabel, arc.target), work.arcs.size[0] - 1
                copy.ilabel, copy.olabel, copy.score, copy.target = (
                    arc.ilabel, arc.olabel, score + arc.score, arc.target
                )  # fmt: skip
        _add_merged(result, work.arcs.items, filled(work.order), sums)
        end_state(result, final)


@inline
def _add_merged(result: Builder, arcs: np.ndarray, order: np.ndarray, sums: bool) -> None:
    """Add arcs in sorted order. Neighbours that differ only in their scores become one."""
    sort_entries(order)
    for index, entry in enumerate(order):
        arc = arcs[entry.value]
        if index and entry.key == order[index - 1].key and arc.olabel == arcs[order[index - 1].value].olabel:
            last = result.arcs.items[result.arcs.size[0] - 1]
            last.score = plus(np.float64(last.score), np.float64(arc.score), sums)
        else:
            add_arc(result, arc.ilabel, arc.olabel, arc.score, arc.target)
