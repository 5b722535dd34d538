"""Operations on labels, and the matching of symbol tables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from latticework.errors import LatticeworkError
from latticework.fst.arrays import concatenated
from latticework.fst.core import Fst, Label, as_integers, rearranged
from latticework.fst.structure import Side, label_field
from latticework.fst.symbols import SymbolTable


def project(fst: Fst, side: Side = "input") -> Fst:
    """The acceptor of an FST's inputs, or of its outputs."""
    arcs, symbols = concatenated(fst.arcs), symbols_of(fst, side)
    arcs["ilabel"] = arcs["olabel"] = fst.arcs[label_field(side)]
    return rearranged(fst, arcs=arcs, input_symbols=symbols, output_symbols=symbols)


def invert(fst: Fst) -> Fst:
    """Swap inputs and outputs."""
    arcs = concatenated(fst.arcs)
    arcs["ilabel"], arcs["olabel"] = fst.arcs["olabel"], fst.arcs["ilabel"]
    return rearranged(fst, arcs=arcs, input_symbols=fst.output_symbols, output_symbols=fst.input_symbols)


def relabel(fst: Fst, changes: Mapping[Label, Label], side: Side = "input") -> Fst:
    """Replace labels on one side, by number or by name. A change to 0 erases a label."""
    table = symbols_of(fst, side) or SymbolTable()
    pairs = [
        [table.label(label) if isinstance(label, str) else label for label in change]
        for change in changes.items()
    ]
    if not pairs:
        return fst
    old, new = as_integers(sorted(pairs), "label").T
    arcs = concatenated(fst.arcs)
    labels = arcs[label_field(side)]
    places = np.searchsorted(old[:-1], labels)
    labels[:] = np.where(old[places] == labels, new[places], labels)
    return rearranged(fst, arcs=arcs)


def symbols_of(fst: Fst, side: Side) -> SymbolTable | None:
    return fst.input_symbols if label_field(side) == "ilabel" else fst.output_symbols


def adopt_symbols(fst: Fst, side: Side, table: SymbolTable | None) -> Fst:
    """Renumber one side so that its names have the labels of `table`, which gains the names that it lacks.

    Where either table is missing, labels are taken to agree already.
    """
    own = symbols_of(fst, side)
    if table is None or own == table:
        return fst
    if own is not None:
        used = [label for label in np.unique(fst.arcs[label_field(side)]).tolist() if label]
        if nameless := [label for label in used if label not in own]:
            raise LatticeworkError(
                f"the symbol tables differ, and {side} label {nameless[0]} has no name to be matched by"
            )
        table = table.extended(name for label, name in own.items() if label)
        fst = relabel(fst, {label: table.label(own[label]) for label in used}, side)
    return replace(fst, input_symbols=table) if side == "input" else replace(fst, output_symbols=table)
