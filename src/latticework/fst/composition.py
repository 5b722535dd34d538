"""Composition."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from latticework._jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.fst.arrays import (
    Arrays,
    Builder,
    add_arc,
    begin_state,
    built,
    end_state,
    leaving,
    new_builder,
)
from latticework.fst.containers import Growing, KeyTable, intern, new_table, pair, unpair
from latticework.fst.core import Fst
from latticework.fst.labels import adopt_symbols
from latticework.fst.structure import connect, label_of, sort_arcs, trim
from latticework.fst.symbols import SymbolTable


class _Product(NamedTuple):
    pairs: KeyTable  # the states of the result: one of each FST, and the state of the epsilon filter
    result: Builder


def compose(first: Fst, second: Fst, *more: Fst) -> Fst:
    """Feed the outputs of each FST to the next. The result is connected.

    Each pair of matching paths gives exactly one path, so the result holds in every semiring. Where
    both sides have symbol tables, labels are matched by name.
    """
    if more:
        return compose(compose(first, second), *more)
    _check_overlap(first.output_symbols, second.input_symbols)
    if first.num_arcs < second.num_arcs:
        first = adopt_symbols(first, "output", second.input_symbols)
    else:
        second = adopt_symbols(second, "input", first.output_symbols)
    left, right = sort_arcs(first, "output"), sort_arcs(second, "input")
    # A small FST often picks a small part of a large one, so the table starts from the smaller.
    size = 4 * min(left.num_arcs, right.num_arcs)
    result = new_builder(4 * size, 8 * size)
    if min(left.start, right.start) >= 0:
        product = Growing(_Product(new_table(size), result))
        result = product.run(_compose, left.arrays, right.arrays, left.start, right.start).result
        del product
    fst = Fst(*built(result), 0, first.input_symbols, second.output_symbols)
    # Only an arc with no score can hide a state from the start.
    return trim(fst) if fst.arcs["score"].min(initial=0) > -np.inf else connect(fst)


def _check_overlap(written: SymbolTable | None, read: SymbolTable | None) -> None:
    if written is None or read is None or written is read or min(len(written), len(read)) < 2:
        return
    if not any(read.labels.get(name) for label, name in written.items() if label):
        first, second = (", ".join(map(repr, islice(table.values(), 1, 4))) for table in (written, read))
        raise LatticeworkError(
            f"the FSTs share no symbol: the first writes {first} and the like, and the second reads {second}"
        )


@kernel(_nrt=False)
def _compose(work: _Product, left: Arrays, right: Arrays, left_start: int, right_start: int) -> None:
    """Between two matches, the left FST's epsilons all come before the right one's.

    That picks one of the many orders of the same moves. `blocked` says that the right FST has begun.
    """
    pairs, result = work
    _number(pairs, left_start, right_start, False)
    while begin_state(result) < pairs.keys.size[0]:
        here, rest = unpair(pairs.keys.items[result.states.size[0]])
        there, blocked = rest >> 1, rest & 1
        left_arcs = leaving(left, here)
        left_silent = _count_below(left_arcs, 1, True)
        for arc in left_arcs[: 0 if blocked else left_silent]:
            add_arc(result, arc.ilabel, 0, arc.score, _number(pairs, arc.target, there, False))
        if left_silent == len(left_arcs) and left.finals[here] == -np.inf:
            end_state(result, -np.inf)  # only the left FST can move, as inside a word of a lexicon
            continue
        right_arcs = leaving(right, there)
        right_silent = _count_below(right_arcs, 1, False)
        for arc in right_arcs[:right_silent]:
            add_arc(result, 0, arc.olabel, arc.score, _number(pairs, here, arc.target, left_silent > 0))
        _match(work, left_arcs[left_silent:], right_arcs[right_silent:])
        end_state(result, np.float64(left.finals[here] + right.finals[there]))


@inline
def _match(work: _Product, left: np.ndarray, right: np.ndarray) -> None:
    """Join two sorted runs of arcs. Whichever is behind leaps to the other's label."""
    while len(left) and len(right):
        arc = left[0]
        if arc.olabel < right[0].ilabel:
            left = left[_count_below(left, right[0].ilabel, True) :]
        elif arc.olabel > right[0].ilabel:
            right = right[_count_below(right, arc.olabel, False) :]
        else:
            for other in right:
                if other.ilabel != arc.olabel:
                    break
                target = _number(work.pairs, arc.target, other.target, False)
                add_arc(work.result, arc.ilabel, other.olabel, arc.score + other.score, target)
            left = left[1:]


@inline
def _number(pairs: KeyTable, left: int, right: int, blocked: bool) -> int:
    return intern(pairs, pair(left, 2 * right + blocked))


@inline
def _count_below(arcs: np.ndarray, label: int, by_output: bool) -> int:
    low, size = 0, len(arcs)
    while size > 1:
        half = size >> 1
        low += half * (label_of(arcs[low + half - 1], by_output) < label)
        size -= half
    return low + (size == 1 and label_of(arcs[low], by_output) < label)
