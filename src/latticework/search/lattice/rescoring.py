"""Trading one n-gram model's scores in a lattice for another's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from latticework._kernels.containers import (
    Buffer,
    Growing,
    KeyTable,
    append,
    filled,
    intern,
    new_buffer,
    new_table,
    pair,
)
from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.lm.fitting import lm_ids, require_words
from latticework.lm.ngram import NGramLM
from latticework.lm.scorer import Scorer, step
from latticework.search.lattice.arcs import ARC, NO_WORD

# A spelled word keeps the score of its spelling, and pays each model only for backing off all the way.
_NO_SYMBOL = np.int32(2**31 - 1)
_COPY = np.dtype([("node", "i4"), ("old", "i4"), ("new", "i4")], align=True)


class _Model(NamedTuple):
    scorer: Scorer
    symbols: np.ndarray  # for each word of the lattice
    start: int
    eos: int


class _Product(NamedTuple):
    """A copy of each node for each pair of the models' states that reaches it."""

    copies: Buffer
    arcs: Buffer
    histories: KeyTable
    numbers: KeyTable
    firsts: np.ndarray  # [nodes + 1]: where each node's copies begin


def rescored(
    arcs: np.ndarray, frames: np.ndarray, words: Sequence[str], old: NGramLM, new: NGramLM, ends: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The new arcs and frames. If `ends`, the paths end a sentence."""
    size = 4 * len(arcs)
    firsts = np.empty(len(frames) + 1, np.int64)
    work = _Product(new_buffer(_COPY, size), new_buffer(ARC, size), new_table(size), new_table(size), firsts)
    work = Growing(work).run(_compose, arcs, _model(old, words), _model(new, words), ends)
    arcs = filled(work.arcs)
    return arcs.take(np.argsort(arcs["target"], kind="stable")), frames[filled(work.copies)["node"]]


def _model(lm: NGramLM, words: Sequence[str]) -> _Model:
    if not isinstance(lm, NGramLM):
        raise LatticeworkError(f"rescoring takes an NGramLM, not {type(lm).__name__}")
    require_words(lm, "rescoring")
    return _Model(lm.scorer, lm_ids(lm, words), lm.start, lm.eos)


@kernel(_nrt=False)
def _compose(work: _Product, arcs: np.ndarray, old: _Model, new: _Model, ends: bool) -> None:
    copies, firsts, last = work.copies, work.firsts, len(work.firsts) - 2
    copies.size[0] = work.arcs.size[0] = 0
    _number(work, 0, old.start, new.start)
    firsts[0], firsts[1] = 0, 1
    for arc in arcs:
        sentence_ends = arc.sentence_ends + (ends and arc.target == last)
        for source in range(firsts[arc.source], firsts[arc.source + 1]):
            old_score, old_state = _read(old, copies.items[source].old, arc, sentence_ends)
            new_score, new_state = _read(new, copies.items[source].new, arc, sentence_ends)
            if arc.target == last:
                old_state = new_state = 0
            copy = append(work.arcs)
            work.arcs.items[work.arcs.size[0] - 1] = arc
            copy.source, copy.target = source, _number(work, arc.target, old_state, new_state)
            copy.graph += new_score - old_score
        firsts[arc.target + 1] = copies.size[0]


@inline
def _number(work: _Product, node: int, old: int, new: int) -> int:
    number = intern(work.numbers, pair(node, intern(work.histories, pair(old, new))))
    if number == work.copies.size[0]:
        copy = append(work.copies)
        copy.node, copy.old, copy.new = node, old, new
    return number


@inline
def _read(model: _Model, state: Any, arc: np.record, sentence_ends: int) -> tuple[float, int]:
    total: Any = np.float32(0)
    if arc.word != NO_WORD:
        total, state = step(model.scorer, state, _NO_SYMBOL if arc.is_spelled else model.symbols[arc.word])
    for _ in range(sentence_ends):
        total += step(model.scorer, state, np.int32(model.eos))[0]
        state = np.int32(model.start)
    return total, state
