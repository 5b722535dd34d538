"""The fewest word errors of any path in a lattice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.text import fold_case, plain_words

_MANY = 1 << 30


class Oracle(NamedTuple):
    """`errors` against a reference of `words` words. A Chinese character is a word."""

    errors: int
    words: int

    @property
    def wer(self) -> float:
        return self.errors / max(self.words, 1)


def closest_path(arcs: np.ndarray, words: Sequence[str], reference: str) -> Oracle:
    if not isinstance(reference, str):
        raise LatticeworkError(f"the reference must be a string, not {type(reference).__name__}")
    numbers: dict[str, int] = {}
    truth = np.array([numbers.setdefault(word, len(numbers)) for word in _plain(reference)], np.int32)
    parts = [[numbers.get(part, -1) for part in _plain(word)] for word in words]
    offsets = np.cumsum([0, *map(len, parts)])
    # No arc spans more nodes than there are rows, so the rows can be used in turn.
    rows = np.empty(((arcs["target"] - arcs["source"]).max() + 1, len(truth) + 1), np.int32)
    rows[0] = np.arange(len(truth) + 1)
    flat = np.array([part for word in parts for part in word], np.int32)
    return Oracle(_edit(arcs, offsets, flat, truth, rows, np.empty_like(rows[:2])), len(truth))


def _plain(text: str) -> list[str]:
    return plain_words(fold_case(text))


@kernel(_nrt=False)
def _edit(
    arcs: np.ndarray,
    offsets: np.ndarray,
    parts: np.ndarray,
    truth: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
) -> int:
    """A node's row holds its fewest errors against each beginning of the truth.

    Deletions are the one step that cannot be vectorised, so they wait until all arcs into a node are in.
    """
    node = 0
    for arc in arcs:
        source, target = rows[arc.source % len(rows)], rows[arc.target % len(rows)]
        if arc.target != node:
            _delete(rows[node % len(rows)])
            node = arc.target
            for i in range(len(target)):
                target[i] = _MANY
        for index in range(offsets[arc.word], offsets[arc.word + 1]):
            _say(source, truth, parts[index], spare[index % 2])
            source = spare[index % 2]
            if index + 1 < offsets[arc.word + 1]:
                _delete(source)
        for i in range(len(target)):
            target[i] = min(target[i], source[i])
    _delete(rows[node % len(rows)])
    return rows[node % len(rows), len(truth)]


@inline
def _say(before: np.ndarray, truth: np.ndarray, word: int, after: np.ndarray) -> None:
    after[0] = before[0] + 1
    for i in range(len(truth)):
        after[i + 1] = min(np.int32(before[i] + (truth[i] != word)), np.int32(before[i + 1] + 1))


@inline
def _delete(row: np.ndarray) -> None:
    # Counted as savings against the place, the running minimum is a chain of one instruction.
    least = row[0]
    for i in range(len(row)):
        least = min(least, np.int32(row[i] - i))
        row[i] = least + i
