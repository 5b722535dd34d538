"""The sum over all paths through any graph, and its gradient: the forward-backward algorithm on a batch."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.trellis.ctc.threads import ThreadingLayer, for_each_task, launch
from latticework.trellis.ctc.workspace import fill, recycled_empty
from latticework.trellis.graphs.batch import Batch, Graphs, row_of
from latticework.trellis.graphs.shared import score_together
from latticework.trellis.graphs.single import score_singly

TABLE_BYTES = 128 << 20
_CELLS_PER_THREAD = 20_000  # waking a thread takes about as long as this many arcs or scores
_LEAST_TOGETHER = 3  # items; fewer leave too many lanes idle
_LARGEST_FLOAT32_TOTAL = 1e7  # beyond this, in nats, a float32 no longer holds every exponent exactly


class Graph(Protocol):
    """The arrays of an `Fst`."""

    @property
    def offsets(self) -> np.ndarray: ...
    @property
    def arcs(self) -> np.ndarray: ...
    @property
    def finals(self) -> np.ndarray: ...
    @property
    def start(self) -> int: ...


class PathSums:
    """The sums for float32 or float64 `scores` [B, T, V], with int64 `lengths` [B] of at most T.

    There is one graph, or one for each item.

    Attributes:
        totals: float64 [B]; -inf with no path, and NaN if a column that the graph reads has NaN or +inf.
    """

    def __init__(
        self,
        scores: np.ndarray,
        graphs: Sequence[Graph],
        lengths: np.ndarray,
        for_gradient: bool,
        threading: ThreadingLayer,
    ) -> None:
        count, frames, columns = self._shape = scores.shape
        self._graphs, self._threading, self.totals = _joined(graphs, columns), threading, np.empty(count)
        self._is_time_major = not scores.flags.c_contiguous and scores.swapaxes(0, 1).flags.c_contiguous
        rows = np.require(scores.swapaxes(0, 1) if self._is_time_major else scores, None, ["C", "A", "W"])
        rows = rows.reshape(count * frames, columns)
        strides = (1, count) if self._is_time_major else (frames, 1)
        shape = count, frames * for_gradient, self._graphs.columns.shape[1]
        batch = Batch(rows, strides, lengths, self.totals, recycled_empty(shape, rows.dtype), TABLE_BYTES)

        items = np.argsort(-lengths, kind="stable")
        threads = int(lengths.sum()) * len(self._graphs.slots) // len(graphs) // _CELLS_PER_THREAD
        if len(graphs) == 1 and count >= _LEAST_TOGETHER and len(graphs[0].arcs) and graphs[0].start >= 0:
            score_together(self._graphs, batch, items, threading, threads)
            items = items[~np.isfinite(self.totals[items])]
        score_singly(self._graphs, batch, items, threading, threads)
        sizes = np.abs(self.totals[items])
        items = items[(sizes > _LARGEST_FLOAT32_TOTAL) & (sizes < np.inf)]
        if len(items) and rows.dtype == np.float32:
            wider = batch._replace(scores=rows.astype(float), occupancies=np.zeros(shape))
            score_singly(self._graphs, wider, items, threading, threads)
            batch.occupancies[items] = wider.occupancies[items]
        self._batch = batch._replace(scores=rows[:0].copy())

    def gradient(self, upstream: np.ndarray) -> np.ndarray:
        """[B, T, V], given the gradient [B] of the totals. It is 0 for a total that is not finite."""
        count, frames, columns = self._shape
        out = recycled_empty((count * frames, columns), self._batch.scores.dtype)
        batch = self._batch._replace(scores=out)
        arguments = tuple(self._graphs), tuple(batch), np.array(upstream, out.dtype)
        launch(self._threading, out.size // (2 * _CELLS_PER_THREAD), _fill_gradient, arguments)
        if self._is_time_major:
            return out.reshape(frames, count, columns).swapaxes(0, 1)
        return out.reshape(self._shape)


def _joined(graphs: Sequence[Graph], columns: int) -> Graphs:
    firsts = np.array([(0, 0), *((len(graph.finals), len(graph.arcs)) for graph in graphs)]).cumsum(axis=0)
    # NumPy is slow to join records.
    arcs = np.frombuffer(b"".join([graph.arcs.tobytes() for graph in graphs]), graphs[0].arcs.dtype)
    labels, weights, targets = (arcs[name].copy() for name in ("ilabel", "score", "target"))
    if len(faults := np.flatnonzero((labels < 1) | (labels > columns))):
        label, item = labels[faults[0]], np.searchsorted(firsts[:, 1], faults[0], "right") - 1
        which = f"the graph of item {item}" + " (and of every other)" * (len(graphs) == 1)
        raise LatticeworkError(
            f"{which} has the label {label}, and the scores have {columns} columns; k reads column k - 1"
            if label
            else f"{which} has arcs that read epsilon; remove them with "
            'fst.remove_epsilons(fst.project(graph, "input"), "log")'
        )
    sources, widths = np.empty_like(labels), np.zeros(len(graphs), np.int64)
    read = np.zeros((len(graphs), min(columns, np.diff(firsts[:, 1]).max())), np.int32)
    offsets = np.concatenate([graph.offsets for graph in graphs])
    _number(firsts, offsets, np.zeros(columns, np.int32), sources, labels, read, widths)
    starts, finals = np.array([graph.start for graph in graphs]), [graph.finals for graph in graphs]
    read = read[:, : widths.max()].copy()
    return Graphs(firsts, starts, np.concatenate(finals), sources, targets, labels, weights, read, widths)


@kernel(_nrt=False)
def _number(
    firsts: np.ndarray,
    offsets: np.ndarray,
    slot_of: np.ndarray,
    sources: np.ndarray,
    labels: np.ndarray,
    columns: np.ndarray,
    widths: np.ndarray,
) -> None:
    """Fill in the sources, turn the labels into slots, and list those in the order of their columns."""
    for graph in range(len(widths)):
        own = offsets[firsts[graph, 0] + graph : firsts[graph + 1, 0] + graph + 1]
        for state in range(len(own) - 1):
            for arc in range(firsts[graph, 1] + own[state], firsts[graph, 1] + own[state + 1]):
                sources[arc], slot_of[labels[arc] - 1] = state, -1
        for column in range(len(slot_of)):
            if slot_of[column] < 0:
                slot_of[column], columns[graph, widths[graph]] = widths[graph], column
                widths[graph] += 1
        for arc in range(firsts[graph, 1], firsts[graph + 1, 1]):
            labels[arc] = slot_of[labels[arc] - 1]


@kernel
def _fill_gradient(graphs: tuple, batch: tuple, upstream: np.ndarray, team: np.ndarray) -> None:
    for_each_task(team, len(upstream), _fill_item, (Graphs(*graphs), Batch(*batch), upstream))


@inline(_nrt=False, forceinline=False)
def _fill_item(item: int, graphs: Graphs, batch: Batch, upstream: np.ndarray) -> None:
    """The batch's scores are the gradient."""
    graph = min(item, len(graphs.starts) - 1)
    for t in range(batch.occupancies.shape[1]):
        row, by_slot = batch.scores[row_of(batch, item, t)], batch.occupancies[item, t]
        fill(row, 0.0)
        if t < batch.lengths[item] and np.isfinite(batch.totals[item]):
            for slot in range(graphs.widths[graph]):
                row[np.uintp(graphs.columns[graph, slot])] = upstream[item] * by_slot[slot]
