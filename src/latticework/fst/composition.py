"""Composition."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    Buffer,
    Growing,
    KeyTable,
    expect,
    filled,
    intern,
    new_buffer,
    new_table,
    pair,
    push,
    unpair,
)
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.errors import LatticeworkError
from latticework.fst.arrays import (
    Arrays,
    Builder,
    add_arc,
    begin_state,
    built,
    count_below,
    end_state,
    leaving,
    new_builder,
)
from latticework.fst.core import Fst
from latticework.fst.labels import adopt_symbols
from latticework.fst.structure import connect, sort_arcs, trim
from latticework.fst.symbols import SymbolTable

_BATCH = 64  # arcs. Their targets are looked up together, so that the waits for memory overlap.


class _Product(NamedTuple):
    pairs: KeyTable  # the states of the result: one of each FST, and the state of the epsilon filter
    result: Builder
    targets: Buffer  # the pairs that the last arcs lead to
    numbered: np.ndarray  # int64 [1]: how many arcs come before those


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
    fst = Fst(*_product(left, right), 0, first.input_symbols, second.output_symbols)
    # Only an arc with no score can hide a state from the start.
    return trim(fst) if fst.arcs["score"].min(initial=0) > -np.inf else connect(fst)


def _product(left: Fst, right: Fst) -> Arrays:
    # A small FST often picks a small part of a large one, so the buffers start from the smaller.
    states, arcs = min(left.num_states, right.num_states), min(left.num_arcs, right.num_arcs)
    scratch = new_buffer(np.int64, 1024), np.zeros(1, np.int64)
    product = Growing(_Product(new_table(2 * states), new_builder(16 * arcs, 32 * arcs), *scratch))
    if min(left.start, right.start) >= 0:
        product.run(_compose, left.arrays, right.arrays, left.start, right.start)
    return built(product.workspace.result)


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
    pairs, result, targets, numbered = work
    intern(pairs, pair(left_start, 2 * right_start))
    while True:
        state = begin_state(result)
        targets.size[0] = result.arcs.size[0] - numbered[0]
        if state == pairs.keys.size[0] or targets.size[0] > _BATCH:
            for index, key in enumerate(filled(targets)):
                result.arcs.items[numbered[0] + index].target = intern(pairs, key)
            numbered[0], targets.size[0] = result.arcs.size[0], 0
        if state == pairs.keys.size[0]:
            return
        _look_ahead(filled(pairs.keys)[state:], left, right)
        here, rest = unpair(pairs.keys.items[state])
        end_state(result, _expand(work, left, right, here, rest >> 1, rest & 1))


@inline
def _look_ahead(waiting: np.ndarray, left: Arrays, right: Arrays) -> None:
    """Fetch what the coming pairs will read, one link of the chain at each distance."""
    if len(waiting) > 16:
        here, rest = unpair(waiting[16])
        prefetch(left.offsets, here)
        prefetch(left.finals, here)
        prefetch(right.offsets, rest >> 1)
        here, rest = unpair(waiting[8])
        prefetch(left.arcs, left.offsets[here])
        prefetch(right.arcs, right.offsets[rest >> 1])


@inline
def _expand(work: _Product, left: Arrays, right: Arrays, here: int, there: int, blocked: int) -> float:
    """Add the arcs of a pair of states, and return its final score.

    Between two matches, the left FST's epsilons all come before the right one's. That picks one of the many
    orders of the same moves. `blocked` says that the right FST has begun.
    """
    left_arcs = leaving(left, here)
    left_silent = count_below(left_arcs, 1, True)
    for arc in left_arcs[: 0 if blocked else left_silent]:
        _add(work, arc.ilabel, 0, arc.score, pair(arc.target, 2 * there))
    if left_silent == len(left_arcs) and left.finals[here] == -np.inf:
        return -np.inf  # only the left FST can move, as inside a word of a lexicon
    right_arcs = leaving(right, there)
    right_silent = count_below(right_arcs, 1, False)
    for arc in right_arcs[:right_silent]:
        _add(work, 0, arc.olabel, arc.score, pair(here, 2 * arc.target + (left_silent > 0)))
    _match(work, left_arcs[left_silent:], right_arcs[right_silent:])
    return left.finals[here] + right.finals[there]


@inline
def _match(work: _Product, left: np.ndarray, right: np.ndarray) -> None:
    """Join two sorted runs of arcs. Whichever is behind leaps to the other's label."""
    while len(left) and len(right):
        arc = left[0]
        if arc.olabel < right[0].ilabel:
            left = left[count_below(left, right[0].ilabel, True) :]
        elif arc.olabel > right[0].ilabel:
            right = right[count_below(right, arc.olabel, False) :]
        else:
            for other in right:
                if other.ilabel != arc.olabel:
                    break
                _add(
                    work,
                    arc.ilabel,
                    other.olabel,
                    arc.score + other.score,
                    pair(arc.target, 2 * other.target),
                )
            left = left[1:]


@inline
def _add(work: _Product, ilabel: int, olabel: int, score: float, target: int) -> None:
    expect(work.pairs, target)
    push(work.targets, target)
    add_arc(work.result, ilabel, olabel, score, 0)
