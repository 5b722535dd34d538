"""Aligning an utterance's graph with its frames: the best path, or every state's posterior.

The forward pass keeps the band of units that are within the beam, and scores a pdf only when a live
state asks for it, a tile of frames at a time. It stores the band's scores and no pointers: from them, the
backward passes can work out where each state's score came from. So Viterbi and Baum-Welch share it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.models.gmm_hmm.gmm import TILE, Gmm, Tables, fill_tile, new_tile, score_tile
from latticework.phones.phone_set import STATES, Transitions
from latticework.phones.tree import CENTRE
from latticework.phones.utterance import UtteranceGraph

BEAMS = (160.0, 640.0, 2560.0)
"""In log-likelihood. Each is tried if the one before lets no path reach the end."""

GRAPH_WEIGHT = 10
"""Of the choices among pronunciations and pauses, against the log-likelihoods."""

_MOST_CELLS = 1 << 25  # units over all frames, at 12 bytes each
_LEAST_POSTERIOR = 0.001
_LAST = STATES - 1
_LOW, _HIGH, _OFFSET = range(3)
_NEVER = np.float32(-np.inf)


class Alignment(NamedTuple):
    """The best path, as int32 [T] each: the pdf, the phone, its state, the word and the graph's unit.

    `words` holds indices, and -1 in silence. `scores` holds each frame's log-likelihood.
    """

    pdfs: np.ndarray
    phones: np.ndarray
    states: np.ndarray
    words: np.ndarray
    units: np.ndarray
    scores: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        """The column of the model's scores that each frame reads, which is its pdf."""
        return self.pdfs

    @property
    def score(self) -> float:
        return float(self.scores.sum(dtype=float))


class Occupancy(NamedTuple):
    """Frame `frames[i]` is in `pdfs[i]` with probability `weights[i]`, having just `arrived[i]` or not."""

    frames: np.ndarray
    pdfs: np.ndarray
    weights: np.ndarray
    arrived: np.ndarray


class _Units(NamedTuple):
    """An `UtteranceGraph` with a model's pdfs and transition scores, [U, STATES] each."""

    pdfs: np.ndarray
    stay: np.ndarray
    leave: np.ndarray
    before: np.ndarray
    reach: np.ndarray
    entry: np.ndarray


class _Trellis(NamedTuple):
    """At frame t, the units `_LOW <= u < _HIGH` of `bands[t]` have their scores in `cells[_OFFSET + u]`.

    Each frame's scores are relative to the best of the frame before.
    """

    units: _Units
    bands: np.ndarray
    cells: np.ndarray


class Aligner(NamedTuple):
    """One utterance under one model. `pdfs` is [U, STATES], and `features` is float32 [T, DIMS]."""

    graph: UtteranceGraph
    pdfs: np.ndarray
    transitions: Transitions
    gmm: Gmm
    features: np.ndarray

    def best_path(self, beams: Sequence[float] = BEAMS) -> Alignment | None:
        """Viterbi. None if no path fits the frames."""
        if (found := self.best_states(beams)) is None:
            return None
        units, states = found
        pdfs = self.pdfs[units, states]
        scores, _ = self.gmm.follow(self.features, pdfs)
        return Alignment(
            pdfs, self.graph.contexts[units, CENTRE], states, self.graph.words[units], units, scores
        )

    def best_states(self, beams: Sequence[float] = BEAMS) -> tuple[np.ndarray, np.ndarray] | None:
        """Only the units and the states of `best_path`, which saves scoring its frames again."""
        if (found := self._forward(beams, summing=False)) is None:
            return None
        trellis, endings = found
        units, states = np.empty((2, len(self.features)), np.int32)
        _backtrace(trellis, int(endings.argmax()), units, states)
        return units, states

    def occupancy(self, beams: Sequence[float] = BEAMS) -> Occupancy | None:
        """Forward-backward, without the posteriors under 0.1%. None if no path fits the frames."""
        if (found := self._forward(beams, summing=True)) is None:
            return None
        trellis, endings = found
        mass = np.zeros(self.pdfs.shape)
        mass[:, _LAST] = np.exp(endings - np.logaddexp.reduce(endings))
        arrivals = np.zeros_like(trellis.cells)
        _spread_back(trellis, mass, arrivals)
        cells, states = np.nonzero(trellis.cells > _LEAST_POSTERIOR)
        frames = np.searchsorted(trellis.bands[:, _OFFSET] + trellis.bands[:, _HIGH], cells, "right")
        pdfs = self.pdfs[cells - trellis.bands[frames, _OFFSET], states]
        weights = trellis.cells[cells, states]
        return Occupancy(frames.astype(np.int32), pdfs, weights, arrivals[cells, states] / weights)

    def _forward(self, beams: Sequence[float], summing: bool) -> tuple[_Trellis, np.ndarray] | None:
        """The trellis, and the score [U] of ending in each unit."""
        graph, pdfs = self.graph, self.pdfs
        stay, leave = (scores[pdfs] for scores in self.transitions)
        units = _Units(pdfs, stay, leave, graph.before, graph.reach, GRAPH_WEIGHT * graph.entry)
        for beam in beams if len(self.features) else ():
            bands, last = np.empty((len(self.features), 3), np.int64), np.full(pdfs.shape, _NEVER)
            cells = _forward(units, self.gmm.tables, self.features, np.float32(beam), summing, bands, last)
            if not len(cells):
                break
            endings = last[:, _LAST] + leave[:, _LAST] + GRAPH_WEIGHT * graph.exit
            if endings.max() > _NEVER:
                return _Trellis(units, bands, cells), endings
        return None


@kernel
def _forward(
    units: _Units,
    tables: Tables,
    features: np.ndarray,
    beam: float,
    summing: bool,
    bands: np.ndarray,
    now: np.ndarray,
) -> np.ndarray:
    """Fill `bands`, leave the last frame's scores in `now`, and return the cells, or none if too many."""
    tile = new_tile(tables)
    emissions = np.empty((len(tables.first), TILE), np.float32)
    scored_from = np.full(len(tables.first), -1, np.int64)  # the frame at which each row of emissions starts
    cells = np.empty((16 * len(features), STATES), np.float32)
    low, high, used, best = 0, 0, 0, np.float32(0)
    for t in range(len(features)):
        lane = t % TILE
        if lane == 0:
            fill_tile(tile, features, t)
        end = max(high, units.reach[high - 1]) if t else _past_first_units(units)
        start, low, high, top = low, end, 0, _NEVER
        # Downwards, so that each state still finds the last frame's scores below it.
        for unit in range(end - 1, start - 1, -1):
            for state in range(_LAST, -1, -1):
                score = _incoming(units, now, unit, state, t == 0, summing) - best
                if score > -beam:
                    pdf = units.pdfs[unit, state]
                    if scored_from[pdf] != t - lane:
                        scored_from[pdf] = t - lane
                        score_tile(tables, pdf, tile, emissions[pdf])
                    now[unit, state] = score = score + emissions[pdf, lane]
                    low, high, top = unit, max(high, unit + 1), max(top, score)
                else:
                    now[unit, state] = _NEVER
        if low >= high or used + high - low > _MOST_CELLS:
            return cells[:0]
        cells = _stored(cells, used, now, low, high)
        bands[t, _LOW], bands[t, _HIGH], bands[t, _OFFSET] = low, high, used - low
        used, best = used + high - low, top
    return cells[:used]


@inline(_nrt=False)
def _past_first_units(units: _Units) -> int:
    end = len(units.before)
    while units.before[end - 1, 0] < units.before[end - 1, 1]:
        end -= 1
    return end


@inline(_nrt=False)
def _incoming(units: _Units, now: np.ndarray, unit: int, state: int, opening: bool, summing: bool) -> float:
    """The score of being in a state at the next frame, before that frame is scored."""
    if state:
        arriving = now[unit, state - 1] + units.leave[unit, state - 1]
    else:
        low, high = units.before[unit, 0], units.before[unit, 1]
        arriving = np.float32(0) if opening and low == high else _NEVER
        for source in range(low, high):
            arriving = _combine(arriving, now[source, _LAST] + units.leave[source, _LAST], summing)
        arriving += units.entry[unit]
    return _combine(arriving, now[unit, state] + units.stay[unit, state], summing)


@inline
def _combine(a: float, b: float, summing: bool) -> float:
    if summing and min(a, b) > _NEVER:
        return max(a, b) + math.log1p(math.exp(-abs(a - b)))
    return max(a, b)


@inline
def _stored(cells: np.ndarray, used: int, now: np.ndarray, low: int, high: int) -> np.ndarray:
    """The cells, with the band after the used ones."""
    if used + high - low > len(cells):
        larger = np.empty((min(2 * (used + high - low), _MOST_CELLS), STATES), np.float32)
        _copy_rows(larger, 0, cells, 0, used)
        cells = larger
    _copy_rows(cells, used, now, low, high)
    return cells


@inline(_nrt=False)
def _copy_rows(target: np.ndarray, start: int, source: np.ndarray, low: int, high: int) -> None:
    for row in range(high - low):
        for state in range(STATES):
            target[start + row, state] = source[low + row, state]


@inline(_nrt=False)
def _sources(units: _Units, unit: int, state: int) -> range:
    """The units that a state can be entered from, each by its state `(state - 1) % STATES`."""
    low, high = (
        (unit, unit + 1) if state else (np.int64(units.before[unit, 0]), np.int64(units.before[unit, 1]))
    )
    return range(low, high)


@inline(_nrt=False)
def _cell(trellis: _Trellis, t: int, unit: int, state: int) -> np.float32:
    if trellis.bands[t, _LOW] <= unit < trellis.bands[t, _HIGH]:
        return trellis.cells[trellis.bands[t, _OFFSET] + unit, state]
    return _NEVER


@inline(_nrt=False)
def _by_staying(trellis: _Trellis, t: int, unit: int, state: int) -> float:
    """The score that a state passes to itself after frame t."""
    return _cell(trellis, t, unit, state) + trellis.units.stay[unit, state]


@inline(_nrt=False)
def _by_moving(trellis: _Trellis, t: int, source: int, unit: int, state: int) -> float:
    """The score that a state gets from one of its `_sources` after frame t."""
    left = (state + _LAST) % STATES
    score = _cell(trellis, t, source, left) + trellis.units.leave[source, left]
    return score if state else score + trellis.units.entry[unit]


@kernel(_nrt=False)
def _backtrace(trellis: _Trellis, unit: int, units: np.ndarray, states: np.ndarray) -> None:
    state = _LAST
    units[-1], states[-1] = unit, state
    for t in range(len(units) - 2, -1, -1):
        best, came_from = _by_staying(trellis, t, unit, state), -1
        for source in _sources(trellis.units, unit, state):
            score = _by_moving(trellis, t, source, unit, state)
            if score > best:
                best, came_from = score, source
        if came_from >= 0:
            unit, state = came_from, (state + _LAST) % STATES
        units[t], states[t] = unit, state


@kernel(_nrt=False)
def _spread_back(trellis: _Trellis, mass: np.ndarray, arrivals: np.ndarray) -> None:
    """Turn the cells into posteriors, given the last frame's `mass` [U, STATES].

    A state hands its posterior to the states of the frame before, in the shares that they had in its
    score. Upwards, so that what a state receives is not handed on in the same frame.
    """
    for t in range(len(trellis.bands) - 1, -1, -1):
        for unit in range(trellis.bands[t, _LOW], trellis.bands[t, _HIGH]):
            for state in range(STATES):
                cell, posterior = trellis.bands[t, _OFFSET] + unit, mass[unit, state]
                mass[unit, state] = 0
                if t and posterior > 0:
                    _hand_back(trellis, t - 1, unit, state, posterior, mass)
                trellis.cells[cell, state], arrivals[cell, state] = posterior, posterior - mass[unit, state]


@inline(_nrt=False)
def _hand_back(trellis: _Trellis, t: int, unit: int, state: int, posterior: float, mass: np.ndarray) -> None:
    total = staying = _by_staying(trellis, t, unit, state)
    for source in _sources(trellis.units, unit, state):
        total = _combine(total, _by_moving(trellis, t, source, unit, state), True)
    mass[unit, state] = posterior * math.exp(staying - total)
    for source in _sources(trellis.units, unit, state):
        share = math.exp(_by_moving(trellis, t, source, unit, state) - total)
        mass[source, (state + _LAST) % STATES] += posterior * share
