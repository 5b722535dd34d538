"""The arcs of a lattice, and sums over their paths.

Arcs are sorted by their target, and each leads to a higher node. Paths run from node 0 to the last.
"""

import sys
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel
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


def weighted(arcs: np.ndarray, weights: Weights) -> np.ndarray:
    """float64 [arcs]: the score of each arc's best alignment."""
    scores = np.empty(len(arcs))
    _weigh(arcs, *map(float, weights), scores)
    return scores


def distances(arcs: np.ndarray, scores: np.ndarray, num_nodes: int, sums: bool) -> np.ndarray:
    """[2, nodes]: the best or the summed score of the paths to each node, and of those from it."""
    both = np.full((2, num_nodes), -np.inf)
    _spread(arcs, scores, sums, both[0], both[1])
    return both


def pruned(
    arcs: np.ndarray, frames: np.ndarray, weights: Weights, beam: float
) -> tuple[np.ndarray, np.ndarray]:
    """The arcs whose best path is within `beam` of the best of all, and the frames of their nodes.

    Here any order of the arcs will do in which those into a node come before those out of it, and the last
    ends the paths. Nodes are numbered anew by their frames; those of one frame must be in order.
    """
    scores, order = weighted(arcs, weights), np.argsort(frames, kind="stable")
    forward, kept = distances(arcs, scores, len(frames), False)[0], np.empty_like(arcs)
    _find_losses(arcs, scores, forward, np.full(len(frames), np.inf))
    is_kept = scores <= min(beam, sys.float_info.max)
    num_arcs, num_nodes = _keep(arcs, is_kept, order, np.zeros((2, len(frames)), np.int64), kept)
    return kept[:num_arcs], frames[order[:num_nodes]]


@kernel(_nrt=False)
def _weigh(arcs: np.ndarray, scale: float, weight: float, bonus: float, scores: np.ndarray) -> None:
    for index, arc in enumerate(arcs):
        scores[index] = scale * arc.acoustic + weight * arc.graph + bonus * (arc.word != NO_WORD)


@kernel(_nrt=False)
def _spread(
    arcs: np.ndarray, scores: np.ndarray, sums: bool, forward: np.ndarray, backward: np.ndarray
) -> None:
    forward[0] = backward[arcs[len(arcs) - 1].target] = 0
    for index, arc in enumerate(arcs):
        forward[arc.target] = plus(forward[arc.target], forward[arc.source] + scores[index], sums)
    for index in range(len(arcs) - 1, -1, -1):
        arc = arcs[index]
        backward[arc.source] = plus(backward[arc.source], backward[arc.target] + scores[index], sums)


@kernel(_nrt=False)
def _find_losses(arcs: np.ndarray, scores: np.ndarray, forward: np.ndarray, node_losses: np.ndarray) -> None:
    """Turn each score into how far the best path through the arc falls behind the best of all.

    A node's best way in loses exactly what the node does, so rounding can never cut a path in two.
    """
    node_losses[arcs[len(arcs) - 1].target] = 0
    for index in range(len(arcs) - 1, -1, -1):
        arc, score = arcs[index], forward[arcs[index].source] + scores[index]
        behind = forward[arc.target] - score if score < forward[arc.target] else 0.0
        scores[index] = node_losses[arc.target] + behind
        node_losses[arc.source] = min(node_losses[arc.source], scores[index])


@kernel(_nrt=False)
def _keep(
    arcs: np.ndarray, is_kept: np.ndarray, order: np.ndarray, scratch: np.ndarray, kept: np.ndarray
) -> tuple[int, int]:
    """Sort the arcs that stay into `kept`, and leave the nodes that stay in `order`. Counts both."""
    places, numbers = scratch[0], scratch[1]
    for index, arc in enumerate(arcs):
        places[arc.target] += is_kept[index]
    num_arcs = num_nodes = 0
    for node in order:
        if places[node] or node == 0:
            places[node], num_arcs = num_arcs, num_arcs + places[node]
            numbers[node], order[num_nodes] = num_nodes, node
            num_nodes += 1
    for index, arc in enumerate(arcs):
        if is_kept[index]:
            kept[places[arc.target]] = arc
            new = kept[places[arc.target]]
            new.source, new.target = numbers[arc.source], numbers[arc.target]
            places[arc.target] += 1
    return num_arcs, num_nodes
