"""The best path through any HMM. `dense` describes the arrays.

δ[t, j] is the best score of a path that is in state j at frame t, and ψ[t, j] the state that it came from.
A full scan for each frame is bound by memory traffic, so the predecessors are taken in bands of falling δ.
Once δ plus the best transition into j is below what j already has, for every j, the rest cannot win.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from numpy.typing import ArrayLike

from latticework._kernels.jit import inline, kernel
from latticework._kernels.lanes import WIDTH, load, spread, store, where
from latticework.trellis.dense import checked_trellis, find_spans, in_blocks, no_path

_FEW_STATES = 5
_FIRST_BAND = 1.0  # nats; each further band is twice as wide
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class StatePath:
    """The best path, int64 [T], a state for each frame; and the sum of the scores along it."""

    path: np.ndarray
    score: float


class _Matrix(NamedTuple):
    transitions: np.ndarray
    spans: np.ndarray  # [N, 2], as `find_spans` writes them
    # Self-loops are kept out of the bound, which a sticky model's strong diagonal would make useless.
    loops: np.ndarray
    ceilings: np.ndarray  # [N], the best transition into each state from another


def viterbi(log_start: ArrayLike, log_transitions: ArrayLike, log_emissions: ArrayLike) -> StatePath:
    """The most probable sequence of states, exactly. Among equal choices the lowest state wins.

    Args:
        log_start: [N].
        log_transitions: [N, N], from the row's state to the column's.
        log_emissions: [T, N].
    """
    start, transitions, emissions = checked_trellis(log_start, log_transitions, log_emissions)
    frames, states = emissions.shape
    path = np.empty(frames, np.int64)
    if not frames:
        return StatePath(path, 0.0)
    # With few states a full scan is quicker than any bookkeeping. The last scan says where all paths end.
    if states <= WIDTH:
        scan, first = (_scan_few, tuple(start.tolist())) if states <= _FEW_STATES else (_scan_lanes, start)
        if (score := scan(first, transitions, emissions, path)) > -np.inf:
            return StatePath(path, score)
    delta, psi = start + emissions[0], np.empty((frames, states), np.int32)
    if (reached := _scan_bands(_matrix(transitions), emissions, np.empty(states), delta, psi)) < frames:
        raise no_path(reached)
    return StatePath(path, _backtrace(delta, psi, path))


def _matrix(transitions: np.ndarray) -> _Matrix:
    states = len(transitions)
    loops, ceilings = transitions.diagonal().copy(), np.full(states, -np.inf)
    matrix = _Matrix(transitions, np.empty((states, 2), np.int64), loops, ceilings)
    find_spans(transitions, matrix.spans)
    _find_ceilings(transitions, ceilings)
    return matrix


@kernel(_nrt=False)
def _find_ceilings(transitions: np.ndarray, ceilings: np.ndarray) -> None:
    for source, row in enumerate(transitions):
        own = ceilings[source]
        for target in range(len(row)):
            ceilings[target] = row[target] if row[target] > ceilings[target] else ceilings[target]
        ceilings[source] = own


@kernel
def _scan_few(
    now: tuple[float, ...], transitions: np.ndarray, emissions: np.ndarray, path: np.ndarray
) -> float:
    """Write the best path and return its score.

    `now` is the start as a tuple. Its length is part of its type, so loops unroll and δ stays in registers.
    """
    states = len(now)
    psi = np.empty((len(emissions), states), np.uint8)
    for state in range(states):
        now = tuple_setitem(now, state, now[state] + emissions[0, state])
    for t in range(1, len(emissions)):
        before = now
        for target in range(states):
            best, winner = before[0] + transitions[0, target], 0
            for source in range(1, states):
                score = before[source] + transitions[source, target]
                winner = source if score > best else winner
                best = score if score > best else best
            now, psi[t, target] = tuple_setitem(now, target, best + emissions[t, target]), winner
    return _backtrace(now, psi, path)


@kernel
def _scan_lanes(start: np.ndarray, transitions: np.ndarray, emissions: np.ndarray, path: np.ndarray) -> float:
    """The same with a state in each lane. In the loop, `delta` lacks the last emission."""
    frames, states = emissions.shape
    rows, delta = in_blocks(transitions, -np.inf)[0], np.empty(WIDTH)
    psi = np.empty((frames + WIDTH, states))  # the lanes that pass a row's end fall in rows yet to come
    for state in range(states):
        delta[state] = start[state]
    for t in range(1, frames):
        best, winners = load(rows, (0, 0)) + (delta[0] + emissions[t - 1, 0]), spread(0.0)
        for source in range(1, states):
            offers = load(rows, (source, 0)) + (delta[source] + emissions[t - 1, source])
            best, winners = where(offers > best, offers, best), where(offers > best, source, winners)
        store(delta, 0, best)
        store(psi, (t, 0), winners)
    for state in range(states):
        delta[state] += emissions[-1, state]
    return _backtrace(delta[:states], psi, path)


@kernel(_nrt=False)
def _scan_bands(
    matrix: _Matrix, emissions: np.ndarray, now: np.ndarray, delta: np.ndarray, psi: np.ndarray
) -> int:
    """Fill in ψ, and take `delta` on to the last frame. Returns how many frames a path reaches."""
    for t in range(1, len(emissions)):
        top = _highest(delta)
        if top == -np.inf:
            return t - 1
        for state in range(len(now)):
            now[state], psi[t, state] = delta[state] + matrix.loops[state], state
        floor, width = -np.inf, _FIRST_BAND
        while top > -np.inf and top >= floor:
            top = _offer_band(matrix, delta, max(top - width, floor), top, now, psi[t])
            floor, width = _least_useful(now, matrix.ceilings), 2 * width
        for state in range(len(now)):
            delta[state] = now[state] + emissions[t, state]
    return len(emissions) - (_highest(delta) == -np.inf)


@inline
def _offer_band(
    matrix: _Matrix, before: np.ndarray, low: float, high: float, now: np.ndarray, winners: np.ndarray
) -> float:
    """Try each predecessor whose δ is from `low` to `high`. Returns the highest δ below those."""
    rest = -np.inf
    for source, score in enumerate(before):
        if score < low:
            rest = max(rest, score)
        elif score <= high:
            start, stop = matrix.spans[source, 0], matrix.spans[source, 1]
            row = matrix.transitions[source, start:stop]
            _offer(np.int32(source), score, row, now[start:stop], winners[start:stop])
    return rest


@inline
def _offer(source: int, score: float, row: np.ndarray, best: np.ndarray, winners: np.ndarray) -> None:
    for index in range(len(row)):
        offer, held, holder = score + row[index], best[index], winners[index]
        wins = (offer > held) | ((offer == held) & (source < holder))
        best[index], winners[index] = offer if wins else held, source if wins else holder


@inline
def _least_useful(now: np.ndarray, ceilings: np.ndarray) -> float:
    """A predecessor with a lower δ can neither beat nor tie any state's best."""
    floor = np.inf
    for state in range(len(now)):
        needed = now[state] - ceilings[state] - _ROUNDING * abs(now[state])
        floor = needed if needed < floor else floor  # NaN, for a state that nothing enters, is passed over
    return floor


@inline
def _highest(scores: np.ndarray) -> float:
    top = -np.inf
    for index in range(len(scores)):
        top = scores[index] if scores[index] > top else top
    return top


@kernel(_nrt=False)
def _backtrace(last: np.ndarray | tuple, psi: np.ndarray, path: np.ndarray) -> float:
    state = 0
    for rival in range(len(last)):
        state = rival if last[rival] > last[state] else state
    score, path[-1] = last[state], state
    for t in range(len(path) - 1, 0, -1):
        path[t - 1] = state = int(psi[t, np.uint32(state)])
    return score
