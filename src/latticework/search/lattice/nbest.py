"""The best distinct sequences of words in a lattice.

Each node keeps its best distinct prefixes. One that many others beat at a node is beaten by them, with the
same continuation, at the end.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    ENTRY,
    SCORED_ENTRY,
    Buffer,
    Growing,
    KeyTable,
    append,
    filled,
    intern,
    new_buffer,
    new_table,
    pair,
    push,
    sort_entries,
)
from latticework._kernels.jit import inline, kernel
from latticework.fst.semiring import plus
from latticework.search.lattice.arcs import NO_WORD

_PREFIX = np.dtype(
    [
        ("key", "i8"),  # pair(number of the prefix without its last word, that word)
        ("total", "f8"),  # what it is ranked by
        ("best", "f8"),  # the score of its best path, which `arc` ends and `before` leads to
        ("arc", "i4"),
        ("before", "i4"),
        ("number", "i4"),
    ],
    align=True,
)


class _Ranking(NamedTuple):
    kept: Buffer  # the prefixes of one node after another
    offered: Buffer  # those that reach the current node
    by_key: Buffer
    by_total: Buffer
    numbers: KeyTable
    paths: Buffer  # the arcs with words of each whole path, backwards, and then -1
    firsts: np.ndarray  # [nodes + 1]: where each node's prefixes begin
    progress: np.ndarray  # the next node and the next arc


def distinct_paths(
    arcs: np.ndarray, scores: np.ndarray, totals: np.ndarray, sums: bool, n: int
) -> list[tuple[np.ndarray, float]]:
    """For up to `n` sequences: the arcs with words of the best path by `scores`, and its paths' `totals`."""
    kinds = _PREFIX, _PREFIX, ENTRY, SCORED_ENTRY, np.int32
    kept, offered, by_key, by_total, steps = (new_buffer(kind, 1024) for kind in kinds)
    firsts = np.empty(arcs["target"][-1] + 2, np.int64)
    firsts[:2] = 0, 1  # node 0 has the empty prefix
    work = _Ranking(
        kept, offered, by_key, by_total, new_table(1024), steps, firsts, np.array([1, 0], np.int64)
    )
    work = Growing(work).run(_rank, arcs, scores, totals, bool(sums), min(n, 2**31))
    paths, ends = filled(work.paths), np.flatnonzero(filled(work.paths) < 0).tolist()
    found = [paths[start + 1 : end][::-1] for start, end in zip([-1, *ends], ends, strict=False)]
    return list(zip(found, filled(work.kept)["total"][firsts[-2] :].tolist(), strict=True))


@kernel(_nrt=False)
def _rank(
    work: _Ranking, arcs: np.ndarray, scores: np.ndarray, totals: np.ndarray, sums: bool, n: int
) -> None:
    kept, offered, firsts = work.kept, work.offered, work.firsts
    first_node, index = work.progress[0], work.progress[1]
    kept.size[0], offered.size[0], work.paths.size[0] = firsts[first_node], 0, 0
    empty = kept.items[0]
    empty.key, empty.total, empty.best, empty.number = -1, 0, 0, intern(work.numbers, -1)
    for node in range(first_node, len(firsts) - 1):
        while index < len(arcs) and arcs[index].target == node:
            arc = arcs[index]
            for before in range(firsts[arc.source], firsts[arc.source + 1]):
                old, new = kept.items[before], append(offered)
                new.key = old.key if arc.word == NO_WORD else pair(old.number, arc.word)
                new.total, new.best = old.total + totals[index], old.best + scores[index]
                new.arc, new.before = index, before
            index += 1
        _merge_offers(work, sums)
        _keep_best(work, n)
        firsts[node + 1], work.progress[0], work.progress[1] = kept.size[0], node + 1, index
    for last in range(firsts[len(firsts) - 2], kept.size[0]):
        _trace(work, arcs, last)


@inline
def _merge_offers(work: _Ranking, sums: bool) -> None:
    """Merge the offers that have the same words, and list what is left in `by_total`."""
    offered, by_key, by_total = work.offered.items, work.by_key, work.by_total
    by_key.size[0] = by_total.size[0] = first = 0
    for index in range(work.offered.size[0]):
        entry = append(by_key)
        entry.key, entry.value = offered[index].key, index
    sort_entries(filled(by_key))
    for entry in filled(by_key):
        offer, leader = offered[entry.value], offered[first]
        if by_total.size[0] and offer.key == leader.key:
            leader.total = plus(leader.total, offer.total, sums)
            if offer.best > leader.best:
                leader.best, leader.arc, leader.before = offer.best, offer.arc, offer.before
        else:
            append(by_total).value = first = entry.value


@inline
def _keep_best(work: _Ranking, n: int) -> None:
    offered, ranked, kept = work.offered, filled(work.by_total), work.kept
    for entry in ranked:
        entry.key = -offered.items[entry.value].total
    sort_entries(ranked)
    for entry in ranked[:n]:
        prefix = append(kept)
        kept.items[kept.size[0] - 1] = offered.items[entry.value]
        prefix.number = intern(work.numbers, prefix.key)
    offered.size[0] = 0


@inline
def _trace(work: _Ranking, arcs: np.ndarray, number: int) -> None:
    while number:
        prefix = work.kept.items[number]
        if arcs[prefix.arc].word != NO_WORD:
            push(work.paths, prefix.arc)
        number = prefix.before
    push(work.paths, -1)
