"""The forward and backward passes of one item, with a state in each lane. They are exact at any range.

    α'[target] = Σ α[source] × weight × p[label], over the arcs into the target

States come in blocks of WIDTH, and row k of a block holds the k-th arc into each of its states. As in
`trellis/ctc/passes.py`, α has an exponent of its own, and the forward pass records each term's share of the
sum so far. The backward pass divides an occupancy of 1 by those shares.
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, Lanes, gather, load, spread, store, where
from latticework.trellis.ctc import wide
from latticework.trellis.ctc.passes import EXPONENT, MANTISSA, NEGLIGIBLE_OCCUPANCY
from latticework.trellis.ctc.threads import ThreadingLayer, for_each_task, launch
from latticework.trellis.ctc.wide import ZERO_EXPONENT, Wide
from latticework.trellis.ctc.workspace import aligned_empty, copy, fill
from latticework.trellis.graphs.batch import Batch, Graphs, row_of, spans_of

_SCATTERED = -1


class _Rows(NamedTuple):
    """The R rows of a graph. A lane with no arc has the weight 0.

    State s has the place s + WIDTH, and a spare block lies at each end, so that any row can be read whole.

    Attributes:
        firsts: [blocks + 1]; each block's first row.
        sources, slots: [R × WIDTH].
        weights: [MANTISSA or EXPONENT, R × WIDTH].
        runs: [R]; the first lane's source if the others' follow it, as in a chain; else `_SCATTERED`.
        is_fresh: [R]; whether its slots differ from those of the row before. Mostly a state has one label.
        columns: the column of each slot.
    """

    firsts: np.ndarray
    sources: np.ndarray
    slots: np.ndarray
    weights: np.ndarray
    runs: np.ndarray
    is_fresh: np.ndarray
    columns: np.ndarray


def score_singly(
    graphs: Graphs, batch: Batch, items: np.ndarray, layer: ThreadingLayer, threads: int
) -> None:
    """Fill in the results of `items`. The kernel takes plain tuples, since named ones are slow to pass."""
    if len(items):
        launch(layer, min(threads, len(items)), _score_items, (tuple(graphs), tuple(batch), items))


@kernel
def _score_items(graphs: tuple, batch: tuple, items: np.ndarray, team: np.ndarray) -> None:
    for_each_task(team, len(items), _score, (Graphs(*graphs), Batch(*batch), items))


@inline(forceinline=False)
def _score(task: int, graphs: Graphs, batch: Batch, items: np.ndarray) -> None:
    item, dtype = items[task], batch.scores.dtype
    graph, frames = min(item, len(graphs.starts) - 1), batch.lengths[item]
    batch.totals[item] = -np.inf
    if graphs.starts[graph] < 0:
        return
    rows = _lay_out(graphs, graph, batch.scores)
    places, size = (len(rows.firsts) + 1) * WIDTH, len(rows.slots)
    span, spans = spans_of(batch, frames, size)
    shares = aligned_empty(span * size, dtype).reshape(span, size)
    alphas = aligned_empty(4 * places, dtype).reshape(2, 2, places)  # of the even frames and the odd ones
    checkpoints = np.empty((spans, 2, places), dtype)
    for parity in range(2):
        fill(alphas[parity, MANTISSA], 1.0)
        fill(alphas[parity, EXPONENT], ZERO_EXPONENT)
    alphas[0, EXPONENT, WIDTH + graphs.starts[graph]] = 0
    for index in range(spans):
        start = index * span
        copy(alphas[start % 2], checkpoints[index])
        if not _forward(rows, batch, item, start, min(start + span, frames), alphas, shares):
            batch.totals[item] = np.nan
            return
    occupancy = np.zeros((2, places), dtype)
    finals = graphs.finals[graphs.firsts[graph, 0] : graphs.firsts[graph + 1, 0]]
    batch.totals[item] = _end(alphas[frames % 2], finals, occupancy[frames % 2])
    if batch.totals[item] > -np.inf and batch.occupancies.size:
        for index in range(spans - 1, -1, -1):
            start, stop = index * span, min((index + 1) * span, frames)
            if stop < frames:
                copy(checkpoints[index], alphas[start % 2])
                _forward(rows, batch, item, start, stop, alphas, shares)
            for t in range(stop - 1, start - 1, -1):
                by_slot = batch.occupancies[item, t]
                _step_back(rows, shares[t - start], occupancy[1 - t % 2], occupancy[t % 2], by_slot)


@inline(forceinline=False)
def _lay_out(graphs: Graphs, graph: int, like: np.ndarray) -> _Rows:
    first, stop = graphs.firsts[graph, 1], graphs.firsts[graph + 1, 1]
    blocks = (graphs.firsts[graph + 1, 0] - graphs.firsts[graph, 0] + WIDTH - 1) // WIDTH
    degrees, firsts = np.zeros(blocks * WIDTH, np.int64), np.zeros(blocks + 1, np.int64)
    for target in graphs.targets[first:stop]:
        degrees[target] += 1
        firsts[target // WIDTH + 1] = max(firsts[target // WIDTH + 1], degrees[target])
    for block in range(blocks):
        firsts[block + 1] += firsts[block]
    size = firsts[-1] * WIDTH
    sources, slots = np.zeros(size, np.int64), np.zeros(size, np.int64)
    weights = aligned_empty(2 * size, like.dtype).reshape(2, size)
    fill(weights, -np.inf)
    for arc in range(first, stop):  # the highest source gets the first row, so a chain's rows are runs
        target = graphs.targets[arc]
        degrees[target] -= 1
        lane = (firsts[target // WIDTH] + degrees[target]) * WIDTH + target % WIDTH
        sources[lane], slots[lane] = graphs.sources[arc] + WIDTH, graphs.slots[arc]
        weights[MANTISSA, lane] = graphs.weights[arc]
    runs, is_fresh = np.empty(firsts[-1], np.int64), np.empty(firsts[-1], np.bool_)
    rows = _Rows(
        firsts, sources, slots, weights, runs, is_fresh, graphs.columns[graph, : graphs.widths[graph]]
    )
    for block in range(blocks):
        for row in range(firsts[block], firsts[block + 1]):
            _finish_row(rows, row, row == firsts[block])
    return rows


@inline(_nrt=False)
def _finish_row(rows: _Rows, row: int, is_first: bool) -> None:
    at, run, is_run, is_fresh = row * WIDTH, 0, True, is_first
    for lane in range(at, at + WIDTH):
        if rows.sources[lane]:
            own = rows.sources[lane] - (lane - at)
            run, is_run = own, is_run and (run == 0 or run == own)
            is_fresh = is_fresh or rows.slots[lane] != rows.slots[lane - WIDTH]
        elif not is_first:
            rows.slots[lane] = rows.slots[lane - WIDTH]
    rows.runs[row], rows.is_fresh[row] = run if is_run else _SCATTERED, is_fresh
    _store_wide(rows.weights, at, wide.exp(load(rows.weights, (MANTISSA, at)), rows.weights.itemsize))


@inline(_nrt=False)
def _load_wide(array: np.ndarray, at: int) -> Wide:
    return Wide(load(array, (MANTISSA, at)), load(array, (EXPONENT, at)))


@inline(_nrt=False)
def _store_wide(array: np.ndarray, at: int, number: Wide) -> None:
    store(array, (MANTISSA, at), number.mantissa)
    store(array, (EXPONENT, at), number.exponent)


@inline(forceinline=False)
def _forward(
    rows: _Rows, batch: Batch, item: int, start: int, stop: int, alphas: np.ndarray, shares: np.ndarray
) -> bool:
    """Take α through these frames. Returns False on reading NaN or +inf."""
    by_slot = np.empty(len(rows.columns), shares.dtype)
    for t in range(start, stop):
        frame, is_defined = batch.scores[row_of(batch, item, t)], True
        for slot in range(len(by_slot)):
            by_slot[slot] = frame[np.uintp(rows.columns[slot])]
            is_defined &= by_slot[slot] < np.inf
        if not is_defined:
            return False
        _step(rows, by_slot, alphas[t % 2], alphas[1 - t % 2], shares[t - start])
    return True


@inline(_nrt=False)
def _step(rows: _Rows, scores: np.ndarray, before: np.ndarray, after: np.ndarray, shares: np.ndarray) -> None:
    zero = _load_wide(before, 0)
    for block in range(len(rows.firsts) - 1):
        total = probability = zero
        for row in range(rows.firsts[block], rows.firsts[block + 1]):
            at, run = row * WIDTH, rows.runs[np.uintp(row)]
            if rows.is_fresh[np.uintp(row)]:
                probability = wide.exp(gather(scores, rows.slots, at), scores.itemsize)
            if run == _SCATTERED:
                sources = rows.sources
                alpha = Wide(gather(before[MANTISSA], sources, at), gather(before[EXPONENT], sources, at))
            else:
                alpha = _load_wide(before, run)
            term = wide.multiply(wide.multiply(alpha, _load_wide(rows.weights, at)), probability)
            total, share = wide.add(term, total)
            store(shares, at, share)
        _store_wide(after, (block + 1) * WIDTH, wide.rescale(total))


@inline(forceinline=False)
def _end(alpha: np.ndarray, finals: np.ndarray, occupancy: np.ndarray) -> float:
    """Divide an occupancy of 1 among the final states. Returns the log of their total."""
    ends, top, total = np.empty(len(finals)), -np.inf, 0.0
    for state, final in enumerate(finals):
        ends[state] = final
        if final > -np.inf:
            ends[state] += wide.to_log(alpha[MANTISSA, WIDTH + state], alpha[EXPONENT, WIDTH + state])
        top = max(top, ends[state])
    if top == -np.inf:
        return top
    for end in ends:
        total += math.exp(end - top)
    for state, end in enumerate(ends):
        occupancy[WIDTH + state] = math.exp(end - top) / total
    return top + math.log(total)


@inline
def _significant(occupancy: Lanes) -> Lanes:
    return where(occupancy > NEGLIGIBLE_OCCUPANCY, occupancy, 0)


@inline(_nrt=False, forceinline=False)
def _step_back(
    rows: _Rows, shares: np.ndarray, after: np.ndarray, before: np.ndarray, by_slot: np.ndarray
) -> None:
    """Move the occupancies of `after` back along the arcs. Its first block, being spare, is scratch."""
    fill(before, 0.0)
    fill(by_slot, 0.0)
    zero = spread(before[0])
    for block in range(len(rows.firsts) - 1):
        place, is_occupied = (block + 1) * WIDTH, False
        for lane in range(WIDTH):
            is_occupied |= after[np.uintp(place + lane)] > 0
        if not is_occupied:
            continue
        rest, of_label = load(after, place), zero
        for row in range(rows.firsts[block + 1] - 1, rows.firsts[block] - 1, -1):
            at, run = row * WIDTH, rows.runs[np.uintp(row)]
            flow = _significant(rest * load(shares, at))
            rest, of_label = rest - flow, of_label + flow
            if run == _SCATTERED:
                _scatter(flow, rows.sources, at, before, after)
            else:
                store(before, run, load(before, run) + flow)
            if rows.is_fresh[np.uintp(row)]:
                _scatter(of_label, rows.slots, at, by_slot, after)
                of_label = zero


@inline(_nrt=False)
def _scatter(values: Lanes, places: np.ndarray, at: int, sums: np.ndarray, scratch: np.ndarray) -> None:
    store(scratch, 0, values)
    for lane in range(WIDTH):
        sums[np.uintp(places[np.uintp(at + lane)])] += scratch[lane]
