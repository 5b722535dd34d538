"""Sums over the paths of graphs, for torch: the score of any graph, and the MMI loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from latticework.errors import LatticeworkError
from latticework.fst import Fst
from latticework.nn.openmp import from_torch
from latticework.trellis.graphs import PathSums

Lengths = Tensor | np.ndarray | Sequence[int] | None


def graph_score(scores: Tensor, graphs: Fst | Sequence[Fst], lengths: Lengths = None) -> Tensor:
    """[B], the log of the sum over all paths that read an item's frames, one with each arc.

    A path's score is the sum of its arcs' scores, its final score and the scores that it reads. The gradient
    is each column's occupancy. An item with no path gets -inf, and a gradient of 0.

    Args:
        scores: [B, T, V], natural logs that need not be normalised. The sums are made on the CPU, in float64
            for float64 and else in float32.
        graphs: one for all items, or one for each. Input label k reads column k - 1, and none is epsilon.
        lengths: [B], the frames of each item. By default all T.
    """
    if not isinstance(scores, Tensor) or not scores.is_floating_point():
        found = scores.dtype if isinstance(scores, Tensor) else type(scores).__name__
        raise LatticeworkError(f"the scores must be a tensor of floats, not {found}")
    if scores.dim() != 3:
        raise LatticeworkError(f"the scores have shape {tuple(scores.shape)}, not [batch, frames, columns]")
    count, frames, _ = scores.shape
    listed, counted = _checked_graphs(graphs, count), _checked_lengths(lengths, count, frames)
    scores = scores if scores.dtype == torch.float64 else scores.float()
    if not count:
        return scores.sum(dim=(1, 2))
    return _GraphScore.apply(scores, listed, counted, scores.requires_grad and torch.is_grad_enabled())


def mmi_loss(
    scores: Tensor,
    numerators: Sequence[Fst],
    denominator: Fst,
    lengths: Lengths = None,
    reduction: str = "mean",
) -> Tensor:
    """Lattice-free MMI: the denominator's `graph_score` less the numerator's (Povey et al., 2016).

    An item whose numerator has no path of its length has no gradient. Its loss is inf with the `reduction`
    "none". "sum" leaves it out, and so does "mean", which divides by the frames of the other items.
    """
    if reduction not in ("none", "sum", "mean"):
        raise LatticeworkError(f"the reduction must be none, sum or mean, not {reduction!r}")
    right, every = graph_score(scores, numerators, lengths), graph_score(scores, denominator, lengths)
    is_unfit = right.isneginf()
    if (faults := (every.isneginf() & ~is_unfit).nonzero()).numel():
        raise LatticeworkError(
            f"item {int(faults[0])} has a path in its numerator and none in the denominator"
        )
    losses = (every - right).masked_fill(is_unfit, torch.inf if reduction == "none" else 0)
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    frames = torch.from_numpy(_checked_lengths(lengths, *scores.shape[:2]))
    return losses.sum() / max(int(frames[~is_unfit.cpu()].sum()), 1)


class _GraphScore(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, graphs: list[Fst], lengths: np.ndarray, for_gradient: bool
    ) -> Tensor:
        ctx.sums = PathSums(scores.numpy(force=True), graphs, lengths, for_gradient, from_torch)
        return torch.tensor(ctx.sums.totals, dtype=scores.dtype, device=scores.device)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        gradient = torch.from_numpy(ctx.sums.gradient(upstream.numpy(force=True)))
        return gradient.to(upstream.device), None, None, None


def _checked_graphs(graphs: object, count: int) -> list[Fst]:
    if isinstance(graphs, Fst):
        return [graphs]
    if not isinstance(graphs, Sequence):
        raise LatticeworkError(f"the graphs must be an Fst or a list of them, not {type(graphs).__name__}")
    _check_count("graph", len(graphs), count)
    for item, graph in enumerate(graphs):
        if not isinstance(graph, Fst):
            raise LatticeworkError(f"the graph of item {item} must be an Fst, not {type(graph).__name__}")
    return list(graphs[:1] if all(graph is graphs[0] for graph in graphs) else graphs)


def _checked_lengths(lengths: Lengths, count: int, frames: int) -> np.ndarray:
    if lengths is None:
        return np.full(count, frames, np.int64)
    array = lengths.numpy(force=True) if isinstance(lengths, Tensor) else np.asarray(lengths)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise LatticeworkError(f"the lengths must be whole numbers [batch], not {array.dtype} {array.shape}")
    _check_count("length", len(array), count)
    if len(faults := np.flatnonzero((array < 0) | (array > frames))):
        item = faults[0]
        raise LatticeworkError(
            f"item {item} has the length {array[item]}, and the scores have {frames} frames"
        )
    return array.astype(np.int64)


def _check_count(what: str, given: int, count: int) -> None:
    if given != count:
        fault = f"item {given} has no {what}" if given < count else f"{what} {count} has no item"
        raise LatticeworkError(f"{fault}: there are {given} {what}s for {count} items")
