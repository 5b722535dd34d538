"""Tries of strings, built a level at a time in NumPy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latticework.lm.scorer import ROOT, Arcs

BOUNDARY = ord(" ")
"""The symbol between words. Symbols are code points."""

_SYMBOLS = 0x110000


class Strings(NamedTuple):
    """Strings for kernels: string i is the code points `symbols[offsets[i] : offsets[i + 1]]`, all int32."""

    offsets: np.ndarray
    symbols: np.ndarray


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), "<i4")


def pack(strings: Sequence[str]) -> Strings:
    return Strings(np.cumsum([0, *map(len, strings)], dtype=np.int32), code_points("".join(strings)))


class Trie:
    """Nodes are numbered by depth, so a parent comes before its children. The root is its own parent.

    Attributes:
        parents, symbols: the arc into each node.
        counts: how many of the strings pass through each node.
        ends: the node at which each string ends.
        levels: the nodes of each depth from 1 on, as slices.
    """

    def __init__(self, symbols: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
        """String i is `symbols[starts[i] : starts[i] + lengths[i]]`. Strings may overlap."""
        self.ends = np.full(len(starts), ROOT)
        keys, counts, bounds = [np.array([-1])], [np.array([len(starts)])], [1]
        unfinished = np.flatnonzero(lengths)
        for depth in range(lengths.max(initial=0)):
            arcs = self.ends[unfinished] * _SYMBOLS + symbols[starts[unfinished] + depth]
            distinct, rank, count = np.unique(arcs, return_inverse=True, return_counts=True)
            self.ends[unfinished] = bounds[-1] + rank
            keys.append(distinct)
            counts.append(count)
            bounds.append(bounds[-1] + len(distinct))
            unfinished = unfinished[lengths[unfinished] > depth + 1]
        self._keys, self.counts = np.concatenate(keys), np.concatenate(counts)
        self.parents, self.symbols = np.divmod(self._keys.clip(0), _SYMBOLS)
        self.levels = [slice(*pair) for pair in pairwise(bounds)]

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Trie":
        offsets, symbols = pack(strings)
        return cls(symbols, offsets[:-1], np.diff(offsets))

    def __len__(self) -> int:
        return len(self._keys)

    def children(self, nodes: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """Each node's child for its symbol, or the root where there is none."""
        wanted = nodes * _SYMBOLS + symbols
        found = np.searchsorted(self._keys, wanted).clip(max=len(self) - 1)
        return np.where(self._keys[found] == wanted, found, ROOT)

    def arcs(self, scores: np.ndarray) -> Arcs:
        """The arc into each node but the root, with that node's entry of `scores`."""
        return Arcs(self.parents[1:], self.symbols[1:], scores[1:], np.arange(1, len(self)))

    def sum_above(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of `values` from the root down to it."""
        sums = values.astype(np.float64)
        for level in self.levels:
            sums[level] += sums[self.parents[level]]
        return sums

    def best_below(self, values: np.ndarray) -> np.ndarray:
        """For each node, the highest of `values` at it or below it."""
        best = values.astype(np.float64)
        for level in reversed(self.levels):
            np.maximum.at(best, self.parents[level], best[level].copy())
        return best

    def longest_suffixes(self) -> np.ndarray:
        """For each node, the node of its longest proper suffix in the trie."""
        suffixes = np.full(len(self), ROOT)
        for level in self.levels[1:]:
            nodes, tried = np.arange(level.start, level.stop), suffixes[self.parents[level]]
            while len(nodes):
                suffixes[nodes] = self.children(tried, self.symbols[nodes])
                again = (suffixes[nodes] == ROOT) & (tried != ROOT)
                nodes, tried = nodes[again], suffixes[tried[again]]
        return suffixes
