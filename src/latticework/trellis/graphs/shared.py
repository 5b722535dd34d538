"""The forward and backward passes of one graph for WIDTH items, with an item in each lane.

α is plain probabilities with one scale for each frame, which costs one product an arc (Povey et al.,
Interspeech 2016). That would lose a path which lies far below the frame's best state and wins later. So every
state gains a small floor at every frame, which outweighs whatever underflows. The total is then an upper
bound, and floor × Σβ is the share of it that stems from floors. Where that share shows in the last digit, the
item is left to `single.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, Lanes, gather, load, power_of_two, spread, store, where
from latticework._kernels.simd import prefetch
from latticework.trellis.ctc import wide
from latticework.trellis.ctc.threads import ThreadingLayer, for_each_task, launch
from latticework.trellis.ctc.workspace import aligned_empty, copy, fill
from latticework.trellis.graphs.batch import Batch, Graphs, row_of, spans_of

_AHEAD = 24  # arcs, whose sources are fetched into the cache
_TILE = 128  # slots, which are transposed within the nearest cache


class _Incoming(NamedTuple):
    """A graph's arcs by their targets, with probabilities of at most 1. A bundle's arcs also share a label.

    A frame of the table has the lanes of each state's α, and then those of each slot's p.

    Attributes:
        bundles: [states + 1]; the first bundle into each state.
        firsts: [bundles + 1]; each one's first arc.
        slots, sources: [bundles] and [arcs + _AHEAD]; the places of their lanes in a frame.
        weights, finals: [arcs] and [states], as shares of the largest, whose logs are the `scales`.
        columns: the column of each slot.
        limits: the floor, the least binary exponent of p, and the share that floors may have.
    """

    bundles: np.ndarray
    firsts: np.ndarray
    slots: np.ndarray
    sources: np.ndarray
    weights: np.ndarray
    finals: np.ndarray
    scales: tuple[float, float]
    start: int
    columns: np.ndarray
    limits: np.ndarray


def score_together(
    graph: Graphs, batch: Batch, items: np.ndarray, layer: ThreadingLayer, threads: int
) -> None:
    """Fill in the results of `items`, which come longest first. A total that cannot be vouched for is NaN."""
    incoming, threads = _incoming(graph, batch.scores.dtype), layer(threads)[1] if threads > 1 else 1
    threads, size = min(threads, -(-len(items) // WIDTH)), (len(graph.finals) + len(incoming.columns)) * WIDTH
    shape = threads, spans_of(batch, batch.lengths[items[0]], size)[0] + 1, size
    # NumPy asks for huge pages, and Numba does not. Page faults took as long as the arcs.
    tables = aligned_empty(math.prod(shape), batch.scores.dtype).reshape(shape)
    for first in range(0, len(items), threads * WIDTH):
        wave = items[first : first + threads * WIDTH]
        launch(layer, threads, _score_wave, (tuple(incoming), tuple(batch), wave, tables))


def _incoming(graph: Graphs, dtype: np.dtype) -> _Incoming:
    states, columns = len(graph.finals), graph.columns[0]
    order = np.argsort(keys := graph.targets.astype(np.int64) * len(columns) + graph.slots)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    targets, slots = np.divmod(keys[order[firsts[:-1]]], len(columns))
    logs = graph.weights[order].astype(float), graph.finals.astype(float)
    scales = float(np.nan_to_num(logs[0].max())), float(np.nan_to_num(logs[1].max()))
    weights, finals = (np.exp(each - top).astype(dtype) for each, top in zip(logs, scales, strict=True))
    return _Incoming(
        bundles=np.searchsorted(targets, np.arange(states + 1)).astype(np.uintp),
        firsts=firsts.astype(np.uintp),
        slots=(states + slots) * WIDTH,
        sources=np.append(graph.sources[order], np.zeros(_AHEAD, np.int64)) * WIDTH,
        weights=weights,
        finals=finals,
        scales=scales,
        start=int(graph.starts[0]),
        columns=columns,
        limits=np.array((1e-22, -100, 1e-7) if dtype == np.float32 else (1e-140, -500, 1e-16), dtype),
    )


@kernel
def _score_wave(graph: tuple, batch: tuple, items: np.ndarray, tables: np.ndarray, team: np.ndarray) -> None:
    tasks = (len(items) + WIDTH - 1) // WIDTH
    for_each_task(team, tasks, _score, (_Incoming(*graph), Batch(*batch), items, tables))


@inline(forceinline=False)
def _score(task: int, graph: _Incoming, batch: Batch, wave: np.ndarray, tables: np.ndarray) -> None:
    items, table, dtype = wave[task * WIDTH : (task + 1) * WIDTH], tables[task], tables.dtype
    frames, places, span = batch.lengths[items[0]], len(graph.finals) * WIDTH, len(table) - 1
    spans = max((frames + span - 1) // span, 1)
    checkpoints = np.empty((spans, places), dtype)
    norms = np.empty((frames + 1, 2, WIDTH), dtype)  # of each frame: Σα, and the best score
    fill(checkpoints[0], graph.limits[0])
    fill(checkpoints[0, graph.start * WIDTH :][:WIDTH], 1.0)
    fill(norms[0], 1.0)
    for index in range(spans - 1):
        _forward(graph, batch, items, index * span, span, checkpoints[index], table, norms)
        copy(table[span, :places], checkpoints[index + 1])

    betas = aligned_empty(2 * table.shape[1], dtype).reshape(2, -1)  # of the even frames and the odd ones
    doubts = np.zeros(WIDTH, dtype)
    fill(betas, 0.0)
    for index in range(spans - 1, -1, -1):
        start, count = index * span, min(span, frames - index * span)
        _forward(graph, batch, items, start, count, checkpoints[index], table, norms)
        for t in range(start + count, start - 1, -1):
            if t < start + count:
                _step_back(graph, table[t - start], betas[1 - t % 2], betas[t % 2], doubts)
                _write_occupancies(batch, items, t, betas[t % 2, places:])
            if t > start or not index:
                for lane, item in enumerate(items):
                    if batch.lengths[item] == t:
                        batch.totals[item] = _end(graph, lane, table[t - start], norms[:t], betas[t % 2])
    for place in range(0, places, WIDTH):
        _add(doubts, 0, load(betas, (0, place)))
    for lane, item in enumerate(items):
        if not doubts[lane] * graph.limits[0] < graph.limits[2]:
            batch.totals[item] = np.nan


@inline(forceinline=False)
def _forward(
    graph: _Incoming,
    batch: Batch,
    items: np.ndarray,
    start: int,
    count: int,
    alpha: np.ndarray,
    table: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Fill `table` for `count` frames, from the `alpha` before the frame `start`."""
    copy(alpha, table[0])
    rows, scores = np.empty(WIDTH, np.int64), batch.scores.reshape(-1)
    for t in range(start, start + count):
        for lane in range(WIDTH):  # a lane with no frame repeats the longest item's
            has_frame = lane < len(items) and t < batch.lengths[items[lane]]
            rows[lane] = row_of(batch, items[lane if has_frame else 0], t) * batch.scores.shape[1]
        _emit(graph, scores, rows, table[t - start, len(alpha) :], norms[t])
        _step(graph, table[t - start], table[t - start + 1], norms[t + 1, 0])


@inline(_nrt=False, forceinline=False)
def _emit(graph: _Incoming, scores: np.ndarray, rows: np.ndarray, p: np.ndarray, norm: np.ndarray) -> None:
    """Write the frame's probabilities, over their largest and over Σα."""
    best, scale = gather(scores[graph.columns[0] :], rows, 0), 1 / load(norm, (0, 0))
    for slot, column in enumerate(graph.columns):
        score = gather(scores[np.uintp(column) :], rows, 0)
        store(p, slot * WIDTH, score)
        best = where(score > best, score, best)
    store(norm, (1, 0), best)
    for place in range(0, len(p), WIDTH):
        mantissa, exponent = wide.exp(load(p, place) - best, p.itemsize)
        store(p, place, mantissa * where(exponent < graph.limits[1], 0, power_of_two(exponent)) * scale)


@inline(_nrt=False, forceinline=False)
def _step(graph: _Incoming, before: np.ndarray, after: np.ndarray, totals: np.ndarray) -> None:
    floor = spread(graph.limits[0])
    total = zero = floor * 0
    for state in range(len(graph.finals)):
        mass = floor
        for bundle in range(graph.bundles[state], graph.bundles[state + 1]):
            arriving = zero
            for arc in range(graph.firsts[bundle], graph.firsts[bundle + np.uintp(1)]):
                prefetch(before, graph.sources[arc + np.uintp(_AHEAD)])
                arriving = arriving + load(before, graph.sources[arc]) * graph.weights[arc]
            mass = mass + arriving * load(before, graph.slots[bundle])
        store(after, state * WIDTH, mass)
        total = total + mass
    store(totals, 0, total)


@inline(_nrt=False, forceinline=False)
def _end(graph: _Incoming, lane: int, alpha: np.ndarray, norms: np.ndarray, beta: np.ndarray) -> float:
    """Begin one lane's β, so that Σαβ is 1. Returns the log of its total."""
    mass, scale = 0.0, len(norms) * graph.scales[0] + graph.scales[1]
    for state, final in enumerate(graph.finals):
        mass += np.float64(final) * alpha[state * WIDTH + lane]
    for state, final in enumerate(graph.finals):
        beta[state * WIDTH + lane] = final / mass
    for t in range(len(norms)):
        scale += math.log(np.float64(norms[t, 0, lane])) + norms[t, 1, lane]
    return scale + math.log(mass)


@inline(_nrt=False)
def _add(array: np.ndarray, place: int, values: Lanes) -> None:
    store(array, place, load(array, place) + values)


@inline(_nrt=False, forceinline=False)
def _step_back(
    graph: _Incoming, frame: np.ndarray, after: np.ndarray, before: np.ndarray, doubts: np.ndarray
) -> None:
    """`before` gets β and then the slots' occupancies, in the places of α and p. `doubts` gains Σβ."""
    total, zero = load(doubts, 0), spread(graph.limits[0]) * 0
    for place in range(0, len(frame), WIDTH):  # in order, the frame comes from memory far sooner
        prefetch(frame, place)
        store(before, place, zero)
    for state in range(len(graph.finals)):
        beta = load(after, state * WIDTH)
        total, beta = total + beta, where(beta < graph.limits[0], 0, beta)  # subnormal numbers are slow
        for bundle in range(graph.bundles[state], graph.bundles[state + 1]):
            onward, arriving = beta * load(frame, graph.slots[bundle]), zero
            for arc in range(graph.firsts[bundle], graph.firsts[bundle + np.uintp(1)]):
                source, weight, later = graph.sources[arc], graph.weights[arc], arc + np.uintp(_AHEAD)
                prefetch(frame, graph.sources[later])
                prefetch(before, graph.sources[later])
                arriving = arriving + load(frame, source) * weight
                _add(before, source, onward * weight)
            _add(before, graph.slots[bundle], arriving * onward)
    store(doubts, 0, total)


@inline(_nrt=False, forceinline=False)
def _write_occupancies(batch: Batch, items: np.ndarray, t: int, by_slot: np.ndarray) -> None:
    """They are made to sum to 1 again, since rounding errors gather in β over a long input."""
    if not batch.occupancies.size:
        return
    total, slots = load(by_slot, 0), len(by_slot) // WIDTH
    for place in range(WIDTH, len(by_slot), WIDTH):
        total = total + load(by_slot, place)
    scale = 1 / total
    for place in range(0, len(by_slot), WIDTH):
        store(by_slot, place, load(by_slot, place) * scale)
    for first in range(0, slots, _TILE):
        for lane, item in enumerate(items):
            row = batch.occupancies[item, t, first : first + _TILE]
            for slot in range(len(row)):
                row[slot] = by_slot[np.uintp((first + slot) * WIDTH + lane)]
