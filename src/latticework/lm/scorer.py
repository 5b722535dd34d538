"""A deterministic automaton with back-off, in flat tables: (state, symbol) -> (score, state).

N-gram models and hotword lists both compile to it. Each state has a small hash table of its own, so
the many look-ups that a search makes from one state share a few cache lines. A slot holds its symbol and
not a hash of it, so nothing can collide unseen.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch

ROOT = 0
STATE = np.dtype([("first", "u4"), ("slots", "u4"), ("backoff", "i4"), ("backoff_score", "f4")])
SLOT = np.dtype([("symbol", "i4"), ("score", "f4"), ("target", "i4")])
_EMPTY = -1
_LOOK_AHEAD = 16  # arcs


class Arcs(NamedTuple):
    """Arcs as parallel arrays. No two have the same source and symbol."""

    source: np.ndarray  # int32
    symbol: np.ndarray  # int32, never negative
    score: np.ndarray  # float32, natural log
    target: np.ndarray  # int32


class Scorer(NamedTuple):
    """The tables that `step` reads. State `s` owns `states[s].slots` slots from `states[s].first` on.

    The root's slots come first, indexed by the symbol itself. Every chain of back-offs ends at the root.
    """

    states: np.ndarray  # STATE records
    slots: np.ndarray  # SLOT records


def join_arcs(*groups: Arcs) -> Arcs:
    return Arcs(*map(np.concatenate, zip(*groups, strict=True)))


def build_scorer(arcs: Arcs, backoff: np.ndarray, backoff_score: np.ndarray) -> Scorer:
    """Lay out an automaton whose state `s` falls back to `backoff[s]`, adding `backoff_score[s]`.

    The root's own back-off is never taken: a symbol that has no arc there scores 0 and stays there.
    """
    source, symbol, score, target = map(np.ascontiguousarray, arcs, ("i4", "i4", "f4", "i4"))
    sizes = np.zeros(len(backoff), np.uint32)
    np.add.at(sizes, source, np.uint32(1))
    sizes += sizes * 3 // 4
    sizes[ROOT] = symbol.max(initial=0) + 1
    states = np.empty(len(backoff), STATE)
    states["first"], states["slots"] = sizes.cumsum(dtype=np.uint32) - sizes, sizes
    states["backoff"], states["backoff_score"] = backoff, backoff_score
    slots = np.empty(sizes.sum(), SLOT)
    _place_arcs(states, slots, source, symbol, score, target)
    return Scorer(states, slots)


def list_arcs(scorer: Scorer) -> Arcs:
    """The arcs that the scorer was built from, in order of their source."""
    source = np.repeat(np.arange(len(scorer.states), dtype=np.int32), scorer.states["slots"])
    used = np.flatnonzero(scorer.slots["symbol"] != _EMPTY)
    return Arcs(source[used], *(scorer.slots[field][used] for field in ("symbol", "score", "target")))


@inline(_nrt=False)
def step(scorer: Scorer, state: int, symbol: int) -> tuple[np.float32, np.int32]:
    """Read a symbol (0 or more), backing off as far as needed. Return its score and the next state."""
    total = np.float32(0)
    current = np.uint32(state)
    while current != ROOT:
        entry = scorer.states[current]
        prefetch(scorer.states, np.int64(entry.backoff))
        if entry.slots:
            slot = scorer.slots[_probe(scorer.slots, entry, symbol)]
            if slot.symbol == symbol:
                return total + slot.score, slot.target
        total += entry.backoff_score
        current = np.uint32(entry.backoff)
    if symbol >= scorer.states[ROOT].slots:
        return total, np.int32(ROOT)
    slot = scorer.slots[np.uint32(symbol)]
    return total + slot.score, slot.target


@inline(_nrt=False)
def _probe(slots: np.ndarray, entry: np.record, symbol: int) -> np.uint32:
    """The state's slot that holds the symbol, or else an empty one. A full table gives any."""
    first, size = np.int64(entry.first), np.int64(entry.slots)
    offset = ((np.int64(symbol) * 0x9E3779B1 & 0xFFFFFFFF) * size) >> 32
    for _ in range(size - 1):
        found = slots[np.uint32(first + offset)].symbol
        if found == symbol or found == _EMPTY:  # noqa: SIM109
            break
        offset = (offset + 1) * (offset + 1 < size)
    return np.uint32(first + offset)


@kernel(_nrt=False)
def _place_arcs(
    states: np.ndarray,
    slots: np.ndarray,
    source: np.ndarray,
    symbol: np.ndarray,
    score: np.ndarray,
    target: np.ndarray,
) -> None:
    for slot in slots:
        slot.symbol, slot.score, slot.target = _EMPTY, 0, ROOT
    for arc in range(len(source)):
        prefetch(states, source[min(arc + 2 * _LOOK_AHEAD, len(source) - 1)])
        prefetch(slots, states[source[min(arc + _LOOK_AHEAD, len(source) - 1)]].first)
        at_root = source[arc] == ROOT
        slot = slots[np.uint32(symbol[arc]) if at_root else _probe(slots, states[source[arc]], symbol[arc])]
        slot.symbol, slot.score, slot.target = symbol[arc], score[arc], target[arc]


@kernel(_nrt=False)
def is_sound(scorer: Scorer, symbols: int) -> bool:
    """Whether the root reads this many symbols, and `step` stays within the tables and comes to an end."""
    states, slots = scorer
    sound, end = len(states) > 0 and states[ROOT].slots == symbols, 0
    for number, state in enumerate(states):
        sound &= (
            (state.first == end) & (0 <= state.backoff < max(number, 1)) & (abs(state.backoff_score) < np.inf)
        )
        end += state.slots
    for slot in slots:
        sound &= (
            (_EMPTY <= slot.symbol < symbols) & (0 <= slot.target < len(states)) & (abs(slot.score) < np.inf)
        )
    return sound and end == len(slots)


@kernel(_nrt=False)
def walk(scorer: Scorer, start: int, end: int, symbols: np.ndarray, scores: np.ndarray) -> float:
    """Fill `scores` with each symbol's score, from state `start` and again from there after each `end`.

    Returns their sum.
    """
    state, total = start, 0.0
    for position in range(len(symbols)):
        scores[position], target = step(scorer, state, symbols[position])
        state = start if symbols[position] == end else target
        total += scores[position]
    return total
