"""The forward and backward passes of one graph for WIDTH items, with an item in each lane.

α is plain probabilities with one scale for each frame, which costs two products an arc (Povey et al.,
Interspeech 2016). That would lose a path which lies far below the frame's best state and wins later. So every
state gains a small floor at every frame, which outweighs whatever underflows. The total is then an upper
bound, and floor × Σβ is the share of it that stems from floors. Where that share shows in the last digit, the
item is left to `single.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, Lanes, load, power_of_two, spread, store, where
from latticework.trellis.ctc import wide
from latticework.trellis.ctc.threads import for_each_task
from latticework.trellis.ctc.workspace import aligned_empty, copy, fill
from latticework.trellis.graphs.batch import Batch, Graphs, row_of, spans_of


class Incoming(NamedTuple):
    """A graph's arcs by their targets, with probabilities of at most 1.

    Attributes:
        firsts: [states + 1]; the first arc into each state.
        sources, slots: [arcs]; where their lanes lie in a frame of the table, which has α and then p.
        weights, finals: [arcs] and [states], as shares of the largest, whose logs are the `scales`.
        columns: the column of each slot.
        limits: the floor, the least binary exponent of p, and the share that floors may have.
    """

    firsts: np.ndarray
    sources: np.ndarray
    slots: np.ndarray
    weights: np.ndarray
    finals: np.ndarray
    scales: tuple[float, float]
    start: int
    columns: np.ndarray
    limits: np.ndarray

    @classmethod
    def of(cls, graph: Graphs, dtype: np.dtype) -> "Incoming":
        states, order = len(graph.finals), np.empty(len(graph.targets), np.int64)
        firsts = np.append(0, np.bincount(graph.targets, minlength=states).cumsum())
        _sort(graph.targets, firsts.copy(), order)
        logs = graph.weights[order].astype(float), graph.finals.astype(float)
        scales = float(np.nan_to_num(logs[0].max())), float(np.nan_to_num(logs[1].max()))
        weights, finals = (np.exp(each - top).astype(dtype) for each, top in zip(logs, scales, strict=True))
        places = (each[order].astype(np.int64) * WIDTH for each in (graph.sources, states + graph.slots))
        limits = np.array((1e-22, -100, 1e-7) if dtype == np.float32 else (1e-140, -500, 1e-16), dtype)
        sources, slots = places
        start, columns = int(graph.starts[0]), graph.columns[0, : graph.widths[0]]
        return cls(firsts, sources, slots, weights, finals, scales, start, columns, limits)


@kernel(_nrt=False)
def _sort(targets: np.ndarray, free: np.ndarray, order: np.ndarray) -> None:
    for arc, target in enumerate(targets):
        order[free[target]] = arc
        free[target] += 1


@kernel
def score_together(graph: tuple, batch: tuple, items: np.ndarray, team: np.ndarray) -> None:
    """Fill in the results of `items`, the longest first. A total that cannot be vouched for is NaN."""
    for_each_task(team, (len(items) + WIDTH - 1) // WIDTH, _score, (Incoming(*graph), Batch(*batch), items))


@inline(forceinline=False)
def _score(task: int, graph: Incoming, batch: Batch, every_item: np.ndarray) -> None:
    items, dtype = every_item[task * WIDTH : (task + 1) * WIDTH], batch.scores.dtype
    frames, places = batch.lengths[items[0]], len(graph.finals) * WIDTH
    size = places + len(graph.columns) * WIDTH
    span, spans = spans_of(batch, frames, size)
    table = aligned_empty((span + 1) * size, dtype).reshape(span + 1, size)
    checkpoints = np.empty((spans, places), dtype)
    norms = np.empty((frames + 1, 2, WIDTH), dtype)  # of each frame: Σα, and the best score
    fill(checkpoints[0], graph.limits[0])
    fill(checkpoints[0, graph.start * WIDTH :][:WIDTH], 1.0)
    fill(norms[0], 1.0)
    for index in range(spans - 1):
        _forward(graph, batch, items, index * span, span, checkpoints[index], table, norms)
        copy(table[span, :places], checkpoints[index + 1])

    betas = aligned_empty(2 * size, dtype).reshape(2, size)  # of the even frames and the odd ones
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
        store(doubts, 0, load(doubts, 0) + load(betas, (0, place)))
    for lane, item in enumerate(items):
        if not doubts[lane] * graph.limits[0] < graph.limits[2]:
            batch.totals[item] = np.nan


@inline(_nrt=False, forceinline=False)
def _forward(
    graph: Incoming,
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
    floor = spread(graph.limits[0])
    for t in range(start, start + count):
        before, after, total = table[t - start], table[t - start + 1], floor * 0
        _emit(graph, batch, items, t, before[len(alpha) :], norms[t])
        for state in range(len(graph.finals)):
            mass = floor
            for arc in range(np.uintp(graph.firsts[state]), np.uintp(graph.firsts[state + 1])):
                mass = mass + load(before, graph.slots[arc]) * graph.weights[arc] * load(
                    before, graph.sources[arc]
                )
            store(after, state * WIDTH, mass)
            total = total + mass
        store(norms, (t + 1, 0, 0), total)


@inline(_nrt=False)
def _emit(graph: Incoming, batch: Batch, items: np.ndarray, t: int, p: np.ndarray, norm: np.ndarray) -> None:
    """Write the frame's probabilities, over their largest and over Σα. Lanes with no frame read zeros."""
    fill(p, 0.0)
    for lane, item in enumerate(items):
        if t < batch.lengths[item]:
            frame = batch.scores[row_of(batch, item, t)]
            for slot in range(len(graph.columns)):
                p[np.uintp(slot * WIDTH + lane)] = frame[np.uintp(graph.columns[slot])]
    best, scale = load(p, 0), 1 / load(norm, (0, 0))
    for place in range(0, len(p), WIDTH):
        best = where(load(p, place) > best, load(p, place), best)
    store(norm, (1, 0), best)
    for place in range(0, len(p), WIDTH):
        mantissa, exponent = wide.exp(load(p, place) - best, p.itemsize)
        store(p, place, mantissa * where(exponent < graph.limits[1], 0, power_of_two(exponent)) * scale)


@inline(_nrt=False, forceinline=False)
def _end(graph: Incoming, lane: int, alpha: np.ndarray, norms: np.ndarray, beta: np.ndarray) -> float:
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
    graph: Incoming, frame: np.ndarray, after: np.ndarray, before: np.ndarray, doubts: np.ndarray
) -> None:
    """`before` gets β and then the slots' occupancies, in the places of α and p. `doubts` gains Σβ."""
    fill(before, 0.0)
    total = load(doubts, 0)
    for state in range(len(graph.finals)):
        beta = load(after, state * WIDTH)
        total, beta = total + beta, where(beta < graph.limits[0], 0, beta)  # subnormal numbers are slow
        for arc in range(np.uintp(graph.firsts[state]), np.uintp(graph.firsts[state + 1])):
            source, slot = graph.sources[arc], graph.slots[arc]
            flow = load(frame, slot) * graph.weights[arc] * beta
            _add(before, source, flow)
            _add(before, slot, flow * load(frame, source))
    store(doubts, 0, total)


@inline(_nrt=False)
def _write_occupancies(batch: Batch, items: np.ndarray, t: int, by_slot: np.ndarray) -> None:
    """They are made to sum to 1 again, since rounding errors gather in β over a long input."""
    if not batch.occupancies.size:
        return
    total = load(by_slot, 0)
    for place in range(WIDTH, len(by_slot), WIDTH):
        total = total + load(by_slot, place)
    for place in range(0, len(by_slot), WIDTH):
        store(by_slot, place, load(by_slot, place) / total)
    for lane, item in enumerate(items):
        row = batch.occupancies[item, t]
        for slot in range(len(row)):
            row[slot] = by_slot[np.uintp(slot * WIDTH + lane)]
