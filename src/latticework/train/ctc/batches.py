"""The order of training, which follows from the corpus and the epoch's number alone.

A row is one utterance, or a few short ones joined. A part is rows of like length, which go through the
network together. A step learns from a fixed number of parts, and each part has a seed of its own. So it
makes no difference which process takes a part, or whether training was interrupted before it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from latticework.train.ctc.augment import Take, random_takes
from latticework.train.ctc.corpus import Example

# A network that only ever learned from single words would not learn to part them.
_SHORT_SECONDS = 1.5
_JOINED = (1, 1, 1, 2, 2, 3, 5)
# Parts come in few shapes, because torch compiles kernels for each, at more cost than a small part's work.
_LENGTH_RATIO = 1.2

Row = list[Take]


class Part(NamedTuple):
    """Rows that are to be padded to `length` samples."""

    rows: list[Row]
    length: int
    seed: int


class Batches(NamedTuple):
    """Each step takes `parts` parts, and about `seconds` of audio in all."""

    examples: Sequence[Example]
    sample_rate: int
    seconds: float
    parts: int

    def epoch(self, number: int) -> list[list[Part]]:
        """The steps of one epoch. The last is filled up with parts that have been seen."""
        rng = np.random.default_rng(number)
        groups = list(self._by_length(list(self._rows(rng))))
        order = np.resize(rng.permutation(len(groups)), (-(-len(groups) // self.parts), self.parts))
        steps = ([groups[index] for index in step] for step in order)
        return [[Part(rows, length, int(rng.integers(2**32))) for rows, length in step] for step in steps]

    def _rows(self, rng: np.random.Generator) -> Iterator[Row]:
        short = []
        for take in random_takes(self.examples, self.sample_rate, rng):
            if take.example.length < _SHORT_SECONDS * self.sample_rate:
                short.append(take)
            else:
                yield [take]
        while short:
            yield [short.pop() for _ in range(min(rng.choice(_JOINED), len(short)))]

    def _by_length(self, rows: list[Row]) -> Iterator[tuple[list[Row], int]]:
        rows.sort(key=_length)
        while rows:
            length = math.ceil(_LENGTH_RATIO ** math.ceil(math.log(_length(rows[-1]), _LENGTH_RATIO)))
            count = math.ceil(self.seconds * self.sample_rate / self.parts / length)
            yield [rows.pop() for _ in range(min(count, len(rows)))], length


def _length(row: Row) -> int:
    return sum(take.length for take in row)
