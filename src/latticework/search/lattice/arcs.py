"""The arcs of a lattice, and sums over their paths.

Arcs are sorted by their target, and each leads to a higher node. Paths run from node 0 to the last.
"""

from typing import NamedTuple

import numpy as np

from latticework._jit import kernel
from latticework.fst.semiring import plus

NO_WORD = 0
ARC = np.dtype(
    [
        ("source", "i4"),
        ("target", "i4"),
        ("word", "i4"),
        ("start", "i4"),
        ("end", "i4"),
        ("acoustic", "f4"),
        ("graph", "f4"),
        ("alignments", "f4"),
        ("is_spelled", "?"),
        ("sentence_ends", "i2"),
    ],
    align=True,
)


class Weights(NamedTuple):
    """How an arc's scores add up, as in `GraphDecoder`."""

    acoustic_scale: float
    lm_weight: float
    word_bonus: float


def distances(arcs: np.ndarray, scores: np.ndarray, sums: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each node, the best or the summed score of the paths from the start, and of those to the end."""
    forward, backward = np.full((2, arcs["target"][-1] + 1), -np.inf)
    _spread(arcs, scores, sums, forward, backward)
    return forward, backward


@kernel(_nrt=False)
def _spread(
    arcs: np.ndarray, scores: np.ndarray, sums: bool, forward: np.ndarray, backward: np.ndarray
) -> None:
    forward[0] = backward[len(backward) - 1] = 0
    for index, arc in enumerate(arcs):
        forward[arc.target] = plus(forward[arc.target], forward[arc.source] + scores[index], sums)
    for index in range(len(arcs) - 1, -1, -1):
        arc = arcs[index]
        backward[arc.source] = plus(backward[arc.source], backward[arc.target] + scores[index], sums)
