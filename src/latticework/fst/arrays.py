"""An FST as kernels see it, and as they build it."""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import MAX_SIZE, Buffer, append, filled, new_buffer, slicer
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.errors import LatticeworkError

# OpenFst's layout, with a score in place of its cost.
ARC = np.dtype(
    [("ilabel", np.int32), ("olabel", np.int32), ("score", np.float32), ("target", np.int32)], align=True
)
LOOK_AHEAD = 48  # arcs
_BUILT_STATE = np.dtype([("end", np.int32), ("final", np.float32)], align=True)


class Arrays(NamedTuple):
    offsets: np.ndarray
    arcs: np.ndarray
    finals: np.ndarray


class Builder(NamedTuple):
    """An FST that is written one state after another."""

    states: Buffer
    arcs: Buffer


@slicer
def leaving(fst: Arrays, state: int) -> np.ndarray:
    return fst.arcs[fst.offsets[state] : fst.offsets[state + 1]]


@inline
def fetch_target(values: np.ndarray, fst: Arrays, index: int) -> None:
    """Start fetching the value [states] at the target of an arc that a pass will soon reach, if there is one.

    In a large FST, nearly every such read would otherwise wait for memory.
    """
    if 0 <= index < len(fst.arcs):
        prefetch(values, fst.arcs[np.uint64(index)].target)


@inline
def label_of(arc: np.record, by_output: bool) -> int:
    return arc.olabel if by_output else arc.ilabel


@inline
def count_below(arcs: np.ndarray, label: int, by_output: bool) -> int:
    """How many of the sorted arcs have a lower label."""
    low, size = 0, len(arcs)
    while size > 1:
        half = size >> 1
        low += half * (label_of(arcs[low + half - 1], by_output) < label)
        size -= half
    return low + (size == 1 and label_of(arcs[low], by_output) < label)


def check_size(count: int, what: str) -> None:
    if count > MAX_SIZE:
        raise LatticeworkError(f"an FST can have at most {MAX_SIZE:,} {what}, and this one has {count:,}")


def new_builder(states: int, arcs: int) -> Builder:
    return Builder(new_buffer(_BUILT_STATE, states), new_buffer(ARC, arcs))


@inline
def begin_state(builder: Builder) -> int:
    """Drop the arcs of an attempt that was cut short. Returns the number of the state."""
    state = builder.states.size[0]
    builder.arcs.size[0] = builder.states.items[state - 1].end if state else 0
    return state


@inline
def add_arc(builder: Builder, ilabel: int, olabel: int, score: float, target: int) -> None:
    arc = append(builder.arcs)
    arc.ilabel, arc.olabel, arc.score, arc.target = ilabel, olabel, score, target


@inline
def end_state(builder: Builder, final: float) -> None:
    state = append(builder.states)
    state.end, state.final = builder.arcs.size[0], final


def built(builder: Builder) -> Arrays:
    states = filled(builder.states)
    offsets = np.zeros(len(states) + 1, np.int32)
    offsets[1:] = states["end"]
    return Arrays(offsets, builder.arcs.items[: offsets[-1]], states["final"].copy())


def make_arcs(ilabels: object, olabels: object, scores: object, targets: np.ndarray) -> np.ndarray:
    """Arcs from their columns. All but `targets` may be one value."""
    arcs = np.empty(len(targets), ARC)
    for field, column in zip(ARC.names or (), (ilabels, olabels, scores, targets), strict=True):
        arcs[field] = column
    return arcs


def concatenated(*parts: np.ndarray) -> np.ndarray:
    """A new array of all these arcs. NumPy would copy records a field at a time."""
    return np.concatenate([np.ascontiguousarray(part).view(np.int32) for part in parts]).view(ARC)


def expand_ranges(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index from `offsets[row]` up to `offsets[row + 1]`, second, and first its place in `rows`."""
    firsts = offsets[rows]
    counts = offsets[rows + 1] - firsts
    owners = np.arange(len(rows), dtype=np.int32).repeat(counts)
    return owners, np.arange(len(owners), dtype=np.int32) + (firsts - counts.cumsum(dtype=np.int32) + counts)[
        owners
    ]


def group(states: np.ndarray, num_states: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort arcs by a state of each, keeping ties in order. Returns the offsets, and the arcs' indices."""
    offsets, order = np.zeros(num_states + 2, np.int32), np.empty(len(states), np.int32)
    _counting_sort(np.array(states, np.int32), offsets, order)
    return offsets[:-1], order


@kernel(_nrt=False)
def _counting_sort(states: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> None:
    # Counted two places on, offsets[state + 1] runs from the state's first arc to its end.
    for state in states:
        offsets[state + 2] += 1
    for state in range(2, len(offsets)):
        offsets[state] += offsets[state - 1]
    for index, state in enumerate(states):
        order[offsets[state + 1]] = index
        offsets[state + 1] += 1
