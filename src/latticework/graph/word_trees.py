"""L∘G over characters, made deterministic and small in one pass, with no general FST operation.

G is deterministic already, so each of its states only needs a tree of the words that leave it. Where a word
parts from all the others, its arc writes it. The rest of its spelling is a tail that is shared by all arcs
with that word and that target. Each arc of a tree is charged the best score below it.

Equal states of G are not merged. That leaves a pruned trigram's graph within 1% of the minimal one, and an
unpruned 4-gram's about 15% larger.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework import fst
from latticework._kernels.containers import (
    Buffer,
    Growing,
    Numbering,
    append,
    filled,
    new_buffer,
    pair_keys,
    push,
    reserve,
    split_keys,
)
from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.fst import Fst
from latticework.fst.arrays import (
    Arrays,
    Builder,
    add_arc,
    begin_state,
    built,
    concatenated,
    end_state,
    expand_ranges,
    group,
    make_arcs,
    new_builder,
)
from latticework.fst.structure import keep_arcs
from latticework.graph.characters import character_labels
from latticework.graph.grammar import SILENT_MOVES
from latticework.graph.orthography import Written

# A state of a tree: the arcs of G that pass through it, the characters read, and the score charged so far.
_BRANCH = np.dtype([("first", "i4"), ("end", "i4"), ("depth", "i4"), ("charged", "f4")])
_NO_TAIL = -1


class _Spellings(NamedTuple):
    """The labels of spelling `i` begin at `labels[starts[i]]`, and a 0 follows them. Spelling 0 is empty."""

    starts: np.ndarray
    labels: np.ndarray


class _Forest(NamedTuple):
    branches: Buffer  # the states after those of G
    result: Builder
    tails: Buffer  # for each arc: where the rest of its spelling begins in the labels, or _NO_TAIL


def word_trees(grammar: Fst, words: Sequence[Written], is_spaced: bool) -> Fst:
    """An FST that reads the characters of what G allows, and writes its words. G's silent moves read nothing.

    With `is_spaced` a space comes before each word, as the mark of a word piece does.
    """
    words = sorted(words, key=lambda word: word.text)
    spellings = _Spellings(*character_labels(["", *(word.text for word in words)], is_spaced))
    grammar = _read_spellings(grammar, words)
    states, arcs = grammar.num_states + grammar.num_arcs, 3 * grammar.num_arcs
    forest = _Forest(new_buffer(_BRANCH, states), new_builder(states, arcs), new_buffer(np.int32, arcs))
    forest = Growing(forest).run(_grow_trees, grammar.arrays, spellings)
    return Fst(*_with_tails(built(forest.result), filled(forest.tails), spellings.labels), grammar.start)


def _read_spellings(grammar: Fst, words: Sequence[Written]) -> Fst:
    """G with an arc for each spelling of each word. It reads the spelling's number, and is sorted by that."""
    names = (grammar.input_symbols or fst.SymbolTable()).labels
    moves = [names[move] for move in SILENT_MOVES if move in names]
    labels = np.array([*moves, *(word.label for word in words)])
    numbers = np.append([0] * len(moves), 1 + np.arange(len(words))).astype(np.int32)
    scores = np.array([0] * len(moves) + [word.score for word in words], np.float32)
    offsets, order = group(labels, max(labels.max(), grammar.arcs["ilabel"].max(initial=0)) + 1)

    grammar = fst.connect(keep_arcs(grammar, (np.diff(offsets) > 0).take(grammar.arcs["ilabel"])))
    if not grammar.arcs["olabel"].any():
        raise LatticeworkError(
            "nothing is left of the grammar: each of its sentences has a word that is left out"
        )
    owners, places = expand_ranges(offsets, grammar.arcs["ilabel"])
    arcs, chosen = grammar.arcs.take(owners), order.take(places)
    arcs["ilabel"] = numbers.take(chosen)
    arcs["score"] += scores.take(chosen)
    return fst.sort_arcs(Fst(owners.searchsorted(grammar.offsets), arcs, grammar.finals, grammar.start))


@kernel(_nrt=False)
def _grow_trees(forest: _Forest, grammar: Arrays, spellings: _Spellings) -> None:
    branches, result, roots = forest.branches, forest.result, len(grammar.finals)
    while begin_state(result) < roots + branches.size[0]:
        state = result.states.size[0]
        if state < roots:
            first, end, depth, charged = (
                grammar.offsets[state],
                grammar.offsets[state + 1],
                np.int32(0),
                np.float32(0),
            )
        else:
            branch = branches.items[state - roots]
            first, end, depth, charged = branch.first, branch.end, branch.depth, branch.charged
        _make_room(forest, end - first)
        while first < end:
            first = _add_branch(forest, grammar, spellings, first, end, depth, charged)
        end_state(result, grammar.finals[state] if state < roots else np.float32(-np.inf))


@inline
def _make_room(forest: _Forest, arcs: int) -> None:
    """A state cannot be begun again once it has added branches."""
    reserve(forest.branches, arcs)
    reserve(forest.tails, arcs)
    reserve(forest.result.arcs, arcs)
    reserve(forest.result.states, 1)


@inline
def _add_branch(
    forest: _Forest, grammar: Arrays, spellings: _Spellings, first: int, end: int, depth: int, charged: float
) -> int:
    """Add one arc for those from `first` on that go on with the same character. Returns the next arc."""
    arc, after = grammar.arcs[first], first + 1
    place = spellings.starts[arc.ilabel] + depth
    label, best = spellings.labels[place], arc.score
    while (
        label
        and after < end
        and spellings.labels[spellings.starts[grammar.arcs[after].ilabel] + depth] == label
    ):
        best, after = max(best, grammar.arcs[after].score), after + 1
    if after - first == 1:
        add_arc(forest.result, label, arc.olabel, best - charged, arc.target)
        push(forest.tails, place + 1 if label and spellings.labels[place + 1] else _NO_TAIL)
    else:
        add_arc(forest.result, label, 0, best - charged, len(grammar.finals) + forest.branches.size[0])
        push(forest.tails, _NO_TAIL)
        branch = append(forest.branches)
        branch.first, branch.end, branch.depth, branch.charged = first, after, depth + 1, best
    return after


def _with_tails(trees: Arrays, places: np.ndarray, labels: np.ndarray) -> Arrays:
    """Lead arcs through the rest of their spellings. A state there is a place in `labels` and a target."""
    tails, parts, first = Numbering(len(trees.finals) + len(trees.arcs) // 2), [trees.arcs], len(trees.finals)
    while len(unfinished := np.flatnonzero(places != _NO_TAIL)):
        known, targets = len(tails), parts[-1]["target"]
        targets[unfinished] = first + tails.number(pair_keys(places[unfinished], targets[unfinished]))
        places, targets = split_keys(tails.keys[known:])
        parts.append(make_arcs(labels[places], 0, 0, targets))
        places = np.where(labels[places + 1] != 0, places + 1, _NO_TAIL)
    offsets = np.append(trees.offsets, trees.offsets[-1] + np.arange(1, len(tails) + 1, dtype=np.int32))
    return Arrays(
        offsets, concatenated(*parts), np.append(trees.finals, np.full(len(tails), -np.inf, np.float32))
    )
