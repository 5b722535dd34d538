"""The order of training, which follows from the corpus and the epoch's number alone.

A row is one utterance, or a few short ones joined. A part is rows of like length, which go through the
network together. A step learns from a fixed number of parts, and each part has a seed of its own. So it
makes no difference which process takes a part, or whether training was interrupted before it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from latticework.train.ctc.corpus import Example

# A network that only ever heard single words would not learn to part them.
_SHORT_SECONDS = 1.5
_JOINED = (1, 1, 1, 2, 2, 3, 5)


class Part(NamedTuple):
    rows: list[list[Example]]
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
        groups = list(self._by_length(list(self._rows(rng)), rng))
        order = np.resize(rng.permutation(len(groups)), (-(-len(groups) // self.parts), self.parts))
        return [[Part(groups[index], int(rng.integers(2**32))) for index in step] for step in order]

    def _rows(self, rng: np.random.Generator) -> Iterator[list[Example]]:
        short, limit = [], _SHORT_SECONDS * self.sample_rate
        for index in rng.permutation(len(self.examples)):
            if (example := self.examples[index]).length < limit:
                short.append(example)
            else:
                yield [example]
        while short:
            yield [short.pop() for _ in range(min(rng.choice(_JOINED), len(short)))]

    def _by_length(
        self, rows: list[list[Example]], rng: np.random.Generator
    ) -> Iterator[list[list[Example]]]:
        """A little noise in the lengths gives each row other neighbours in each epoch."""
        seconds = np.array([sum(example.length for example in row) for row in rows]) / self.sample_rate
        group: list[list[Example]] = []
        for index in np.argsort(seconds * rng.uniform(0.95, 1.05, len(rows))):
            if group and (len(group) + 0.5) * seconds[index] > self.seconds / self.parts:
                yield group
                group = []
            group.append(rows[index])
        yield group
