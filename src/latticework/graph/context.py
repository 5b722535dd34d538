"""C, the FST from phones in context to phones.

An FST's label for a phone is its number plus 1. Labels after the phones' are marks (disambiguation
symbols), which take no time.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latticework import fst
from latticework.fst import Fst
from latticework.phones.phone_set import SILENCE
from latticework.phones.tree import ContextTree


class Context(NamedTuple):
    """C reads a label for each of U units, from 1, and after those a label for each of its `marks`.

    A unit is a phone with the pdfs that its neighbours give it, so contexts that the tree ties share one.

    Attributes:
        phones: [U].
        pdfs: [U, states].
    """

    fst: Fst
    phones: np.ndarray
    pdfs: np.ndarray
    marks: int


def neighbours(pronunciations: Iterable[tuple[int, ...]], num_phones: int) -> np.ndarray:
    """bool [P, P]: whether the second phone can follow the first, in these words with silence between."""
    words = {(SILENCE,), *pronunciations}
    follows = np.zeros((num_phones, num_phones), bool)
    follows[np.ix_(list({word[-1] for word in words}), list({word[0] for word in words}))] = True
    inside = np.array(list({pair for word in words for pair in pairwise(word)}), int).reshape(-1, 2)
    follows[inside[:, 0], inside[:, 1]] = True
    return follows


def context_fst(tree: ContextTree, follows: np.ndarray, marks: int) -> Context:
    """C for the contexts that `follows` allows. It passes on `marks` marks, and writes one more at its end.

    A phone's unit is known only once the next phone is, so C writes one phone ahead of what it reads. With
    the first phone it reads a mark of its own, and with the last unit it writes the closing mark.
    """
    # A state is the last two phones written. Then come the start and the final state.
    lefts, centres = np.nonzero(follows)
    numbers = np.cumsum(follows).reshape(follows.shape) - 1
    start, final = len(lefts), len(lefts) + 1
    sources, rights = np.nonzero(follows[centres])
    contexts = lefts[sources], centres[sources], rights
    phones, pdfs, units = _units(contexts[1], tree.pdfs(*contexts))

    first_read, first_written = len(phones) + 1, len(follows) + 1
    opening, closing = first_read + marks, first_written + marks
    firsts, is_last = np.flatnonzero(follows[SILENCE]), rights == SILENCE
    looping, passed = np.indices((start + 1, marks)).reshape(2, -1)
    arcs = [
        (sources, numbers[contexts[1], rights], units + 1, rights + 1),
        (start, numbers[SILENCE, firsts], opening, firsts + 1),
        (sources[is_last], final, units[is_last] + 1, closing),
        ([start], final, opening, closing),
        (looping, looping, first_read + passed, first_written + passed),
    ]
    return Context(fst.minimize(from_groups(arcs, start, final), push=False), phones, pdfs, marks + 1)


def from_groups(groups: Iterable[Sequence[Any]], start: int, final: int) -> Fst:
    """An FST with no scores, from groups of (sources, targets, inputs, outputs) that broadcast."""
    columns = zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
    sources, targets, inputs, outputs = (np.concatenate(column, axis=None) for column in columns)
    finals = np.where(np.arange(max(start, targets.max()) + 1) == final, 0, -np.inf)
    return Fst.from_arrays(sources, targets, inputs, outputs, 0, finals, start)


def _units(phones: np.ndarray, pdfs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct phones and pdfs among these, and the number of each among them."""
    rows = phones, *pdfs.T
    keys = np.ravel_multi_index(rows, [row.max() + 1 for row in rows])
    _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return phones[examples], pdfs[examples], numbers
