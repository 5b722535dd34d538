"""Union, concatenation, closure and reversal. They only add epsilon arcs, so they hold in every semiring."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latticework.fst.arrays import check_size, concatenated, make_arcs
from latticework.fst.core import Fst
from latticework.fst.labels import adopt_symbols, symbols_of
from latticework.fst.structure import Side, add_arcs, final_arcs, keep_states, transpose, with_one_final
from latticework.fst.symbols import SymbolTable


def union(first: Fst, *others: Fst) -> Fst:
    """The paths of any of the FSTs. Symbol tables are merged by name."""
    joined, starts, _ = _side_by_side([first, *others])
    return with_new_start(joined, starts[starts >= 0])


def concatenate(first: Fst, *others: Fst) -> Fst:
    """A path of each FST, one after the other. Symbol tables are merged by name."""
    joined, starts, owners = _side_by_side([first, *others])
    if starts.min() < 0:
        return keep_states(joined, np.arange(0))
    last = owners == len(others)
    sources = np.flatnonzero((joined.finals > -np.inf) & ~last)
    links = make_arcs(0, 0, joined.finals[sources], starts[owners[sources] + 1])
    return add_arcs(joined, sources, links, np.where(last, joined.finals, -np.inf), starts[0])


def closure(fst: Fst, *, at_least_once: bool = False) -> Fst:
    """Any number of paths of the FST, one after the other."""
    if fst.start >= 0:
        fst = add_arcs(fst, *final_arcs(fst, fst.start), fst.finals, fst.start)
    if at_least_once:
        return fst
    return with_new_start(fst, np.array([fst.start] if fst.start >= 0 else [], int), final=0.0)


def reverse(fst: Fst) -> Fst:
    """The paths of the FST, read backwards."""
    turned, _ = transpose(with_one_final(fst))
    finals = np.where(np.arange(turned.num_states) == fst.start, 0.0, -np.inf)
    return replace(turned, finals=finals, start=fst.num_states)


def with_new_start(fst: Fst, targets: np.ndarray, score: float = 0.0, final: float = -np.inf) -> Fst:
    """Add a start state with an epsilon arc to each of `targets`."""
    sources = np.full(len(targets), fst.num_states)
    finals = np.append(fst.finals, final)
    return add_arcs(fst, sources, make_arcs(0, 0, score, targets), finals, fst.num_states)


def _side_by_side(parts: Sequence[Fst]) -> tuple[Fst, np.ndarray, np.ndarray]:
    """One FST that holds the parts unlinked; each part's start in it, or -1; and each state's part."""
    states, arc_counts = np.array([(part.num_states, part.num_arcs) for part in parts]).T
    check_size(states.sum(), "states")
    check_size(arc_counts.sum(), "arcs")
    inputs, outputs = _merged_symbols(parts, "input"), _merged_symbols(parts, "output")
    parts = [adopt_symbols(adopt_symbols(part, "input", inputs), "output", outputs) for part in parts]
    bases = states.cumsum() - states
    arcs = concatenated(*(part.arcs for part in parts))
    arcs["target"] += bases.astype(np.int32).repeat(arc_counts)
    counts = np.concatenate([[0], *(part.offsets[1:] - part.offsets[:-1] for part in parts)], dtype=np.int32)
    finals = np.concatenate([part.finals for part in parts])
    joined = Fst(counts.cumsum(dtype=np.int32), arcs, finals, -1, inputs, outputs)
    starts = np.array([part.start for part in parts])
    return joined, np.where(starts < 0, -1, starts + bases), np.arange(len(parts)).repeat(states)


def _merged_symbols(parts: Sequence[Fst], side: Side) -> SymbolTable | None:
    tables = [table for part in parts if (table := symbols_of(part, side)) is not None]
    if not tables:
        return None
    others = (table for table in tables if table is not tables[0])
    return tables[0].extended(name for table in others for label, name in table.items() if label)
