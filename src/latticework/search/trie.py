"""Tries of strings, built a level at a time in NumPy, and the symbols that tokens feed them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latticework.lm.scorer import ROOT
from latticework.search.words import code_points

BOUNDARY = ord(" ")
"""The symbol between words. Symbols are code points."""

_SYMBOLS = 0x110000


class Strings(NamedTuple):
    """Strings for kernels: string i is `symbols[offsets[i] : offsets[i + 1]]`. Both are int32."""

    offsets: np.ndarray
    symbols: np.ndarray


def pack(strings: Sequence[str]) -> Strings:
    offsets = np.cumsum([0, *map(len, strings)], dtype=np.int32)
    return Strings(offsets, code_points("".join(strings)))


class Trie:
    """Nodes are numbered by depth, so a parent comes before its children. The root is its own parent.

    Attributes:
        parents, symbols: the arc into each node.
        ends: the node at which each string ends.
        levels: the nodes of each depth from 1 on, as slices.
    """

    def __init__(self, strings: Sequence[str]) -> None:
        offsets, symbols = pack(strings)
        lengths = np.diff(offsets)
        self.ends = np.full(len(strings), ROOT)
        keys, bounds = [np.array([-1])], [1]
        unfinished = np.flatnonzero(lengths)
        for depth in range(lengths.max(initial=0)):
            arcs = self.ends[unfinished] * _SYMBOLS + symbols[offsets[unfinished] + depth]
            distinct, rank = np.unique(arcs, return_inverse=True)
            self.ends[unfinished] = bounds[-1] + rank
            keys.append(distinct)
            bounds.append(bounds[-1] + len(distinct))
            unfinished = unfinished[lengths[unfinished] > depth + 1]
        self._keys = np.concatenate(keys)
        self.parents, self.symbols = np.divmod(self._keys.clip(0), _SYMBOLS)
        self.levels = [slice(*pair) for pair in pairwise(bounds)]

    def __len__(self) -> int:
        return len(self._keys)

    def children(self, nodes: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """Each node's child for its symbol, or the root where there is none."""
        wanted = nodes * _SYMBOLS + symbols
        found = np.searchsorted(self._keys, wanted).clip(max=len(self) - 1)
        return np.where(self._keys[found] == wanted, found, ROOT)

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
