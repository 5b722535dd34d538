"""From the traceback, whose links are frames, to a lattice whose arcs are words.

Each token holds a list of open arcs: the paths into it since the last word boundary. The links are read in
order, and each does three things to the open arcs of its source:

1. If it begins a word, they are closed: they become word arcs, and new ones open at their targets.
2. It extends them by its frame.
3. It adds them to its target's list, where those with the same origin and words merge into the best. That
   determinizes the lattice on words as it is made (compare Povey et al. 2012).

A graph may write a word's label before or after the frames of that word. An early label passes on to the next
open arc. A late one keeps its arc open, which remembers the word's frames in `unlabelled`.

A label below `num_words` is a word. `num_words` ends a sentence, and `num_words + 1 + c` is the token of
column c in an OOV word. Both belong to the word before them.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import Buffer, KeyTable, append, filled, new_buffer, pop
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import exp
from latticework.graph.topology import BEGINS_WORD, BETWEEN_WORDS, NO_COLUMN
from latticework.search.graph.label_strings import (
    EMPTY,
    NO_LIMIT,
    appended,
    count_below,
    last_of,
    new_strings,
    split_first,
)
from latticework.search.graph.workspace import END, Rules

NONE = -1

WORD_ARC = np.dtype(
    [
        ("source", "i4"),
        ("target", "i4"),
        ("labels", "i4"),  # a string: a word's label and those that belong to it, or none
        ("start", "i4"),
        ("end", "i4"),
        ("acoustic", "f4"),
        ("graph", "f4"),
        ("alignments", "f4"),  # the summed probability of all alignments, over that of the best
        ("support", "f4"),  # for CTC, the sum of each token's highest log-probability
    ],
    align=True,
)
_NODE = np.dtype([("frame", "i4"), ("best_arc", "i4")], align=True)
_OPEN_ARC = np.dtype(
    [
        ("acoustic", "f8"),
        ("graph", "f8"),
        ("token", "i4"),  # whose list it is in
        ("next", "i4"),  # in that list
        ("origin", "i4"),  # the node that it leaves
        ("labels", "i4"),
        ("unlabelled", "i4"),  # a string: the start and the end of each earlier word that awaits its label
        ("start", "i4"),  # of the word in progress, or NONE
        ("end", "i4"),
        ("extra_cost", "f4"),  # how far it is behind the best path into its token
        ("alignments", "f4"),
        ("support", "f4"),  # without the last token
        ("peak", "f4"),  # the last token's share of the support
        ("in_word", "?"),  # the column last read is part of the word
    ],
    align=True,
)
LISTS = np.dtype([("open", "i4"), ("next_word", "i4")], align=True)
"""For each token, the heads of two lists: its open arcs, and those that open once they have been closed."""

_COUNTS = np.dtype([("nodes", "i8"), ("arcs", "i8"), ("open_arcs", "i8"), ("links", "i8")])
# For each token. The spellings of an OOV word multiply with its length, and this keeps the best of them.
_MOST_OPEN_ARCS = 16


class WordArcs(NamedTuple):
    """All arcs into a node come before all arcs out of it."""

    nodes: Buffer
    arcs: Buffer
    open_arcs: Buffer
    strings: KeyTable
    stack: Buffer
    settled: np.ndarray  # one _COUNTS: what `settle` has fixed. The rest is made anew for each result


def new_word_arcs(spare: WordArcs | None = None) -> WordArcs:
    """One node, and an open arc from it. It takes over the buffers of a `spare`."""
    words = spare or WordArcs(
        nodes=new_buffer(_NODE, 2048),
        arcs=new_buffer(WORD_ARC, 8192),
        open_arcs=new_buffer(_OPEN_ARC, 16384),
        strings=new_strings(),
        stack=new_buffer(np.int32, 64),
        settled=np.empty(1, _COUNTS),
    )
    words.nodes.items[0], words.settled[0] = (0, NONE), (1, 0, 1, 1)
    words.open_arcs.items[0] = 0, 0, 0, NONE, 0, EMPTY, EMPTY, NONE, NONE, 0, 1, 0, 0, False
    return words


@kernel(_nrt=False)
def gather(
    words: WordArcs, rules: Rules, links: np.ndarray, extra_costs: np.ndarray, lists: np.ndarray, ends: bool
) -> None:
    """Go on from what is settled, along the links whose extra cost is finite.

    If `ends`, the last link leads to the end of the input, and the last node stands for that.
    """
    settled = words.settled[0]
    words.nodes.size[0], words.arcs.size[0] = settled.nodes, settled.arcs
    words.open_arcs.size[0] = settled.open_arcs
    for token in range(settled.links):
        lists[token].open = lists[token].next_word = NONE
    for index, arc in enumerate(filled(words.open_arcs)):
        arc.next, lists[arc.token].open = lists[arc.token].open, index

    most = _MOST_OPEN_ARCS if rules.lattice_beam < np.inf else rules.max_active
    for index in range(settled.links, len(links)):
        if extra_costs[index] == np.inf:
            continue
        link = links[index]
        if link.target == index:  # a token's own link comes first
            lists[index].open = lists[index].next_word = NONE
        source = lists[link.source]
        number = source.open
        if link.arc >= 0 and rules.roles[link.arc] == BEGINS_WORD:
            if source.next_word == NONE:
                source.next_word = _close_all(words, rules, source.open, link.frame, False)
            number = source.next_word
        while number != NONE:
            old = words.open_arcs.items[number]
            if old.extra_cost + extra_costs[index] <= rules.lattice_beam:
                arc = _copy(words.open_arcs, old)
                arc.token = link.target
                arc.extra_cost += links[link.target].score - link.score
                _extend(words.strings, rules, arc, link, links[link.source].state)
                _add_last(words.open_arcs, lists[link.target], most)
            number = old.next
    if ends:
        last = links[len(links) - 1]
        _close_all(words, rules, lists[last.target].open, last.frame, True)


# Step 1: closing.


@inline(forceinline=False)
def _close_all(words: WordArcs, rules: Rules, number: int, frame: int, ends: bool) -> int:
    """Close the list of open arcs from `number` on. Returns the list for the word that begins at `frame`."""
    open_arcs, strings, head = words.open_arcs, words.strings, NONE
    while number != NONE:
        old = open_arcs.items[number]
        number = old.next
        spoken = count_below(strings, old.unlabelled, NO_LIMIT) // 2 + (old.start != NONE)
        if ends or count_below(strings, old.labels, rules.num_words) >= spoken:
            early_labels = _write_word_arcs(words, rules, old)
            head = _reopen(words, head, old, EMPTY if ends else early_labels, frame)
        else:  # a label is late
            arc = _copy(open_arcs, old)
            arc.unlabelled = appended(strings, appended(strings, old.unlabelled, old.start), old.end)
            arc.token, arc.start, arc.next, head = NONE, frame, head, open_arcs.size[0] - 1
    return head


@inline
def _write_word_arcs(words: WordArcs, rules: Rules, old: np.record) -> int:
    """Write a chain with an arc for each word of an open arc, and return the labels that are left.

    The last arc takes all the scores, and has no target yet.
    """
    strings, stack = words.strings, words.stack
    source, labels, unlabelled = old.origin, old.labels, old.unlabelled
    while True:
        arc = append(words.arcs)
        arc.source, arc.labels = source, EMPTY
        if old.start != NONE:
            arc.labels, labels = split_first(strings, stack, labels, rules.num_words)
        if unlabelled == EMPTY:
            arc.start, arc.end, arc.support = old.start, old.end, old.support + old.peak
            arc.acoustic, arc.graph, arc.alignments = old.acoustic, old.graph, old.alignments
            return labels
        start, unlabelled = split_first(strings, stack, unlabelled, NO_LIMIT)
        end, unlabelled = split_first(strings, stack, unlabelled, NO_LIMIT)
        arc.start, arc.end = last_of(strings, start), last_of(strings, end)
        arc.acoustic, arc.graph, arc.alignments, arc.support = 0, 0, 1, 0
        arc.target = source = _add_node(words, arc.end)


@inline
def _reopen(words: WordArcs, head: int, old: np.record, early_labels: int, frame: int) -> int:
    """Give the last word arc its target, and return the new head of the next word's list.

    Arcs that leave the same early labels share a target, and the one open arc that starts from it.
    """
    open_arcs, number = words.open_arcs, head
    while number != NONE:
        other = open_arcs.items[number]
        if other.labels == early_labels and other.unlabelled == EMPTY:
            break
        number = other.next
    if number == NONE:
        arc = _copy(open_arcs, old)
        arc.token, arc.origin, arc.labels, arc.unlabelled = NONE, _add_node(words, frame), early_labels, EMPTY
        arc.acoustic, arc.graph, arc.alignments, arc.support, arc.peak = 0, 0, 1, 0, 0
        arc.start, arc.next = frame, head
        number = head = open_arcs.size[0] - 1
    arc, last = open_arcs.items[number], words.arcs.size[0] - 1
    words.arcs.items[last].target = arc.origin
    if old.extra_cost < arc.extra_cost:
        arc.extra_cost, words.nodes.items[arc.origin].best_arc = old.extra_cost, last
    return head


@inline
def _add_node(words: WordArcs, frame: int) -> int:
    """A node whose best arc so far is the last."""
    node = append(words.nodes)
    node.frame, node.best_arc = frame, words.arcs.size[0] - 1
    return words.nodes.size[0] - 1


# Step 2: extending.


@inline
def _copy(open_arcs: Buffer, old: np.record) -> np.record:
    arc = append(open_arcs)
    open_arcs.items[open_arcs.size[0] - 1] = old
    return arc


@inline
def _extend(strings: KeyTable, rules: Rules, arc: np.record, link: np.record, state: int) -> None:
    """Add what a link from this state does: it takes an arc of the graph, ends the input, or stays."""
    arc.acoustic += link.acoustic
    if link.arc >= 0:
        taken = rules.arcs[link.arc]
        arc.graph += taken.score
        if taken.word and (taken.word < rules.num_words or arc.labels != EMPTY):
            arc.labels = appended(strings, arc.labels, taken.word)
        arc.in_word = taken.column != NO_COLUMN and rules.roles[link.arc] != BETWEEN_WORDS
        if arc.in_word:
            arc.support, arc.peak, arc.end = arc.support + arc.peak, link.acoustic, link.frame + 1
            if rules.spelled and _ends_in_oov_word(strings, rules, arc.labels):
                arc.labels = appended(strings, arc.labels, rules.num_words + 1 + taken.column)
    elif link.arc == END:
        arc.graph += rules.states[state].final
    elif link.column != rules.blank and link.column != NO_COLUMN:
        arc.graph += rules.loops[link.column]
        if arc.in_word:
            arc.peak, arc.end = max(arc.peak, link.acoustic), link.frame + 1


@inline
def _ends_in_oov_word(strings: KeyTable, rules: Rules, labels: int) -> bool:
    last = last_of(strings, labels) if labels != EMPTY else NONE
    return last == rules.spelled or last > rules.num_words


# Step 3: merging.


@inline
def _add_last(open_arcs: Buffer, lists: np.record, most: int) -> None:
    """Put the last open arc in a token's list, or merge it with its like. A full list loses its worst."""
    last = open_arcs.size[0] - 1
    arc, number, worst, count = open_arcs.items[last], lists.open, last, 0
    while number != NONE:
        other = open_arcs.items[number]
        if other.origin == arc.origin and other.labels == arc.labels and other.unlabelled == arc.unlabelled:
            better, worse = (arc, other) if arc.extra_cost < other.extra_cost else (other, arc)
            share = exp(better.extra_cost - worse.extra_cost)
            better.alignments = min(better.alignments + share * worse.alignments, 1e30)
            _keep_better(open_arcs, number)
            return
        worst = number if other.extra_cost > open_arcs.items[worst].extra_cost else worst
        number, count = other.next, count + 1
    if count < most:
        arc.next, lists.open = lists.open, last
    else:
        _keep_better(open_arcs, worst)


@inline
def _keep_better(open_arcs: Buffer, rival: int) -> None:
    """Remove the last open arc. If it is better than its rival, it takes that one's place."""
    arc = pop(open_arcs)
    if arc.extra_cost < open_arcs.items[rival].extra_cost:
        arc.next = open_arcs.items[rival].next
        open_arcs.items[rival] = arc
