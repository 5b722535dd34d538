"""From the links of a search to arcs that are whole words.

Each token has a list of drafts: the paths into it since the last word began, of which those with the same
origin and the same labels count as one. Where a word begins on the input side, the drafts become arcs. A
graph may write a word's label before that word or after it, so labels and spans wait until they meet.

Labels from `num_words` on add to the word before them. The first ends a sentence, and the rest are the
tokens of a spelled word.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import (
    Buffer,
    KeyTable,
    append,
    filled,
    intern,
    new_buffer,
    new_table,
    pair,
    pop,
    push,
    unpair,
)
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import exp
from latticework.graph.topology import BEGINS_WORD, BETWEEN_WORDS, NO_COLUMN
from latticework.search.graph.workspace import END, Rules

NONE = -1
EMPTY = 0
"""The string of no numbers. Any other is the number of its pair (string before, last number) in a table."""

WORD_ARC = np.dtype(
    [
        ("source", "i4"),
        ("target", "i4"),
        ("labels", "i4"),  # a string: a word's label and those that add to it, or none
        ("start", "i4"),
        ("end", "i4"),
        ("acoustic", "f4"),
        ("graph", "f4"),
        ("alignments", "f4"),  # the summed probability of all alignments, over that of the best
        ("support", "f4"),  # for CTC, the sum of each token's highest log-probability
    ],
    align=True,
)
NODE = np.dtype([("frame", "i4"), ("best_arc", "i4")], align=True)
DRAFT = np.dtype(
    [
        ("acoustic", "f8"),
        ("graph", "f8"),
        ("token", "i4"),
        ("next", "i4"),
        ("origin", "i4"),
        ("labels", "i4"),
        ("spans", "i4"),  # a string: the start and the end of each earlier word that still has no label
        ("start", "i4"),  # of the word in progress, or NONE
        ("end", "i4"),
        ("loss", "f4"),  # how far it is behind the best path into its token
        ("alignments", "f4"),
        ("support", "f4"),  # without the last token
        ("peak", "f4"),  # of the last token
        ("sounding", "?"),  # the column last read is part of the word
    ],
    align=True,
)
# For each token: its drafts, and the drafts that they leave if a word begins after it.
LISTS = np.dtype([("drafts", "i4"), ("fresh", "i4")], align=True)
# For each token. The spellings of an unknown word multiply with its length, and this keeps the best of them.
_MOST_DRAFTS = 16
_ANY = np.iinfo(np.int32).max


class WordArcs(NamedTuple):
    """All arcs into a node come before all arcs out of it."""

    nodes: Buffer
    arcs: Buffer
    drafts: Buffer
    strings: KeyTable
    stack: Buffer
    settled: np.ndarray  # the counts of nodes, arcs, drafts and links that `settle` has fixed


def new_word_arcs() -> WordArcs:
    nodes, drafts, strings = new_buffer(NODE, 2048), new_buffer(DRAFT, 16384), new_table(2048)
    nodes.items[0] = 0, NONE
    drafts.items[0] = 0, 0, 0, NONE, 0, EMPTY, EMPTY, NONE, NONE, 0, 1, 0, 0, False
    strings.keys.items[EMPTY], strings.keys.size[0] = -1, 1
    stack, settled = new_buffer(np.int32, 64), np.array([1, 0, 1, 1], np.int64)
    return WordArcs(nodes, new_buffer(WORD_ARC, 8192), drafts, strings, stack, settled)


@kernel(_nrt=False)
def gather(
    words: WordArcs, rules: Rules, links: np.ndarray, slacks: np.ndarray, lists: np.ndarray, ends: bool
) -> None:
    """Carry the settled drafts along the links whose slack is finite. Whatever was not settled is dropped.

    If `ends`, the last link leads to the end of the input, and the last node stands for that.
    """
    words.nodes.size[0], words.arcs.size[0], words.drafts.size[0], first = words.settled
    for token in range(first):
        lists[token].drafts = lists[token].fresh = NONE
    for index, draft in enumerate(filled(words.drafts)):
        if draft.token != NONE:
            draft.next, lists[draft.token].drafts = lists[draft.token].drafts, index
    for index in range(first, len(links)):
        if slacks[index] < np.inf:
            _follow(words, rules, links, slacks, lists, index)
    if ends:
        last = links[len(links) - 1]
        _cut(words, rules, lists[last.target].drafts, last.frame, True)


@inline
def _follow(
    words: WordArcs, rules: Rules, links: np.ndarray, slacks: np.ndarray, lists: np.ndarray, index: int
) -> None:
    link, drafts = links[index], words.drafts
    if link.target == index:
        lists[index].drafts = lists[index].fresh = NONE
    source = lists[link.source]
    number = source.drafts
    if link.arc >= 0 and rules.roles[link.arc] == BEGINS_WORD:
        if source.fresh == NONE:
            source.fresh = _cut(words, rules, source.drafts, link.frame, False)
        number = source.fresh
    while number != NONE:
        old = drafts.items[number]
        if old.loss + slacks[index] <= rules.lattice_beam:
            draft = _copy(drafts, old)
            draft.token = link.target
            draft.loss += links[link.target].score - link.score
            _extend(words, rules, draft, link, links[link.source].state)
            _file(
                drafts, lists[link.target], _MOST_DRAFTS if rules.lattice_beam < np.inf else rules.max_active
            )
        number = old.next


@inline
def _copy(drafts: Buffer, old: np.record) -> np.record:
    draft = append(drafts)
    drafts.items[drafts.size[0] - 1] = old
    return draft


@inline
def _extend(words: WordArcs, rules: Rules, draft: np.record, link: np.record, state: int) -> None:
    draft.acoustic += link.acoustic
    if link.arc >= 0:
        arc = rules.arcs[link.arc]
        draft.graph += arc.score
        if arc.word and (arc.word < rules.num_words or draft.labels != EMPTY):
            draft.labels = intern(words.strings, pair(draft.labels, arc.word))
        draft.sounding = arc.column != NO_COLUMN and rules.roles[link.arc] != BETWEEN_WORDS
        if draft.sounding:
            draft.support, draft.peak, draft.end = draft.support + draft.peak, link.acoustic, link.frame + 1
            if rules.spelled and _is_spelling(words.strings, rules, draft.labels):
                draft.labels = intern(words.strings, pair(draft.labels, rules.num_words + 1 + arc.column))
    elif link.arc == END:
        draft.graph += rules.states[state].final
    elif link.column != rules.blank and link.column != NO_COLUMN:
        draft.graph += rules.loops[link.column]
        if draft.sounding:
            draft.peak, draft.end = max(draft.peak, link.acoustic), link.frame + 1


@inline
def _is_spelling(strings: KeyTable, rules: Rules, labels: int) -> bool:
    return labels != EMPTY and (
        _last(strings, labels) == rules.spelled or _last(strings, labels) > rules.num_words
    )


@inline
def _file(drafts: Buffer, lists: np.record, most: int) -> None:
    """Merge the last draft with its like in a token's list, or add it. A full list loses its worst."""
    last = drafts.size[0] - 1
    draft, number, worst, count = drafts.items[last], lists.drafts, last, 0
    while number != NONE:
        other = drafts.items[number]
        if other.origin == draft.origin and other.labels == draft.labels and other.spans == draft.spans:
            better, worse = (draft, other) if draft.loss < other.loss else (other, draft)
            better.alignments = min(
                better.alignments + worse.alignments * exp(better.loss - worse.loss), 1e30
            )
            _drop_last(drafts, number)
            return
        worst = number if other.loss > drafts.items[worst].loss else worst
        number, count = other.next, count + 1
    if count < most:
        draft.next, lists.drafts = lists.drafts, last
    else:
        _drop_last(drafts, worst)


@inline
def _drop_last(drafts: Buffer, rival: int) -> None:
    """Remove the last draft. If it is better than its rival, it takes that one's place."""
    draft = pop(drafts)
    if draft.loss < drafts.items[rival].loss:
        draft.next = drafts.items[rival].next
        drafts.items[rival] = draft


@inline(forceinline=False)
def _cut(words: WordArcs, rules: Rules, number: int, frame: int, ends: bool) -> int:
    """Turn a list of drafts into arcs. Returns the list of drafts for the word that begins at `frame`."""
    drafts, strings, fresh = words.drafts, words.strings, NONE
    while number != NONE:
        old = drafts.items[number]
        number = old.next
        begun = _count(strings, old.spans, _ANY) // 2 + (old.start != NONE)
        if not ends and _count(strings, old.labels, rules.num_words) < begun:
            draft = _copy(drafts, old)
            draft.spans = intern(strings, pair(intern(strings, pair(old.spans, old.start)), old.end))
            draft.token, draft.start, draft.next, fresh = NONE, frame, fresh, drafts.size[0] - 1
            continue
        early = _write_arcs(words, rules, old)
        fresh = _join(words, fresh, old, EMPTY if ends else early, frame)
    return fresh


@inline
def _write_arcs(words: WordArcs, rules: Rules, draft: np.record) -> int:
    """Write an arc for each of the draft's spans, the last with no target yet. Returns the labels left."""
    source, labels, spans = draft.origin, draft.labels, draft.spans
    while True:
        arc = append(words.arcs)
        arc.source, arc.labels = source, EMPTY
        if draft.start != NONE:
            arc.labels, labels = _split(words, labels, rules.num_words)
        if spans == EMPTY:
            arc.start, arc.end, arc.support = draft.start, draft.end, draft.support + draft.peak
            arc.acoustic, arc.graph, arc.alignments = draft.acoustic, draft.graph, draft.alignments
            return labels
        start, spans = _split(words, spans, _ANY)
        end, spans = _split(words, spans, _ANY)
        arc.start, arc.end = _last(words.strings, start), _last(words.strings, end)
        arc.acoustic, arc.graph, arc.alignments, arc.support = 0, 0, 1, 0
        arc.target = source = _add_node(words, arc.end)


@inline
def _join(words: WordArcs, fresh: int, old: np.record, early: int, frame: int) -> int:
    """Lead the last arc to the node of those that leave the same labels. Returns the list of fresh drafts."""
    drafts, number = words.drafts, fresh
    while number != NONE and (drafts.items[number].labels != early or drafts.items[number].spans != EMPTY):
        number = drafts.items[number].next
    if number == NONE:
        draft = _copy(drafts, old)
        draft.token, draft.origin, draft.labels, draft.spans = NONE, _add_node(words, frame), early, EMPTY
        draft.acoustic, draft.graph, draft.alignments, draft.support, draft.peak = 0, 0, 1, 0, 0
        draft.start, draft.next = frame, fresh
        number = fresh = drafts.size[0] - 1
    draft = drafts.items[number]
    words.arcs.items[words.arcs.size[0] - 1].target = draft.origin
    if old.loss < draft.loss:
        draft.loss, words.nodes.items[draft.origin].best_arc = old.loss, words.arcs.size[0] - 1
    return fresh


@inline
def _add_node(words: WordArcs, frame: int) -> int:
    """A node whose best arc so far is the last."""
    node = append(words.nodes)
    node.frame, node.best_arc = frame, words.arcs.size[0] - 1
    return words.nodes.size[0] - 1


@inline
def _last(strings: KeyTable, string: int) -> int:
    return unpair(strings.keys.items[string])[1]


@inline
def _count(strings: KeyTable, string: int, limit: int) -> int:
    """How many of the string's numbers are below the limit."""
    count = 0
    while string != EMPTY:
        string, number = unpair(strings.keys.items[string])
        count += number < limit
    return count


@inline(forceinline=False)
def _split(words: WordArcs, string: int, limit: int) -> tuple[int, int]:
    """Cut a string in two, before the second of its numbers that are below the limit."""
    strings, stack = words.strings, words.stack
    stack.size[0], count, head, tail = 0, _count(strings, string, limit), np.int64(string), EMPTY
    while count > 1:
        head, number = unpair(strings.keys.items[head])
        push(stack, number)
        count -= number < limit
    while stack.size[0]:
        tail = intern(strings, pair(tail, pop(stack)))
    return int(head), tail
