"""Moving weights and output labels along paths."""

from dataclasses import replace
from typing import Literal

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.errors import LatticeworkError
from latticework.fst.arrays import LOOK_AHEAD, Arrays, concatenated, fetch_target, leaving
from latticework.fst.core import Fst
from latticework.fst.distance import shortest_distance
from latticework.fst.rational import with_new_start
from latticework.fst.semiring import Semiring
from latticework.fst.structure import connect, known_connected, transpose
from latticework.fst.sweeps import UNSEEN, VARIOUS, find_first_labels, settles

# Each state has a sample: the output of one path from it to the end, as a linked list through states.
_OUTLOOK = np.dtype(
    [
        ("label", np.int32),  # the sample's first label, or 0 if it is empty
        ("rest", np.int32),  # a state whose sample is the rest of this one
        ("early", np.int16),  # how many labels of the sample will have been written on arrival
        ("sampled", np.bool_),
        ("queued", np.bool_),
    ],
    align=True,
)
_MOST_EARLY = 64  # bounds the work for each arc


def push(
    fst: Fst, semiring: Semiring | str = Semiring.TROPICAL, *, toward: Literal["start", "end"] = "start"
) -> Fst:
    """Move weights as far as they go toward one end. Each path keeps its weight, and the result is connected.

    Toward the start, the weights that leave any other state then combine to 1 (a score of 0), its final
    weight included. Toward the end, those that enter it do.
    """
    if toward not in ("start", "end"):
        raise LatticeworkError(f"weights are pushed toward 'start' or 'end', not {toward!r}")
    semiring = Semiring.LOG if Semiring(semiring).sums else Semiring.TROPICAL
    fst = connect(fst)
    if fst.start < 0:
        return fst
    distances = shortest_distance(fst, semiring, reverse=toward == "start")
    potentials = distances if toward == "start" else -distances
    if potentials[fst.start] != 0 and (fst.arcs["target"] == fst.start).any():
        return with_new_start(reweight(fst, potentials), np.array([fst.start]), potentials[fst.start])
    potentials[fst.start] = 0
    return reweight(fst, potentials)


def reweight(fst: Fst, potentials: np.ndarray) -> Fst:
    """Give each state's potential to the arcs into it, and take it from those that leave."""
    arcs = np.empty_like(fst.arcs)
    _reweight(fst.arrays, potentials, arcs)
    return replace(fst, arcs=arcs, finals=fst.finals - potentials)


def push_labels(fst: Fst) -> Fst:
    """Write outputs as early as is possible with one label on each arc. The result is connected."""
    fst = connect(fst)
    firsts = np.where(fst.finals > -np.inf, np.int32(VARIOUS), np.int32(UNSEEN))
    settles(find_first_labels, fst, firsts)
    if fst.arcs["olabel"].all() or (firsts == VARIOUS).all():  # as is usual after determinization
        return fst
    outlooks = np.zeros(fst.num_states, _OUTLOOK)
    queue = np.empty(1 << fst.num_states.bit_length(), np.int32)
    incoming = transpose(fst)[0].arrays
    _sample_outputs(incoming, outlooks, queue)
    outlooks["early"][fst.start] = 0
    _limit_early(fst.arrays, incoming, outlooks, queue)
    del incoming
    if not outlooks["early"].any():
        return fst
    arcs = concatenated(fst.arcs)
    _write_early(fst.arrays, outlooks, arcs)
    return known_connected(replace(fst, arcs=arcs))


@kernel(_nrt=False)
def _reweight(fst: Arrays, potentials: np.ndarray, arcs: np.ndarray) -> None:
    for state, potential in enumerate(potentials):
        for index in range(fst.offsets[state], fst.offsets[state + 1]):
            fetch_target(potentials, fst, index + LOOK_AHEAD)
            arc = fst.arcs[index]
            arcs[index] = arc
            arcs[index].score = arc.score + (potentials[arc.target] - potential)


@kernel(_nrt=False)
def _sample_outputs(incoming: Arrays, outlooks: np.ndarray, queue: np.ndarray) -> None:
    """Search backwards from the final states. `early` starts as the length of the sample."""
    head = tail = 0
    for state, final in enumerate(incoming.finals):
        if final > -np.inf:
            outlooks[state].sampled, queue[tail] = True, state
            tail += 1
    while head < tail:
        state = queue[head]
        head += 1
        for arc in leaving(incoming, state):
            source = outlooks[arc.target]
            if not source.sampled:
                outlooks[arc.target] = outlooks[state]
                if arc.olabel != 0:
                    source.label, source.rest = arc.olabel, state
                    source.early = min(source.early + 1, _MOST_EARLY)
                queue[tail] = arc.target
                tail += 1


@kernel(_nrt=False)
def _limit_early(fst: Arrays, incoming: Arrays, outlooks: np.ndarray, queue: np.ndarray) -> None:
    """Lower `early` until all paths from a state agree on those labels, and no arc has to write two."""
    head, tail, mask = 0, len(outlooks), len(queue) - 1
    for state in range(len(outlooks)):
        outlooks[state].queued, queue[state] = True, state
    while head < tail:
        state = queue[head & mask]
        head += 1
        outlooks[state].queued = False
        for arc in leaving(incoming, state):
            if _lower(outlooks[arc.target], _agreement(outlooks, arc.target, arc.olabel, state)):
                queue[tail & mask] = arc.target
                tail += 1
        for arc in leaving(fst, state):
            if _lower(outlooks[arc.target], outlooks[state].early + (arc.olabel == 0)):
                queue[tail & mask] = arc.target
                tail += 1


@inline
def _lower(outlook: np.record, limit: int) -> bool:
    """Returns whether the state must be queued."""
    if limit >= outlook.early:
        return False
    was_queued, outlook.early, outlook.queued = outlook.queued, limit, True
    return not was_queued


@inline
def _agreement(outlooks: np.ndarray, source: int, label: int, target: int) -> int:
    """How many early labels of `source` are also written by an arc's label and its target's early labels."""
    count, most = 0, min(outlooks[source].early, outlooks[target].early + (label != 0))
    if label != 0 and most > 0:
        if outlooks[source].label != label:
            return 0
        count, source = 1, outlooks[source].rest
    while count < most and outlooks[source].label == outlooks[target].label:
        count, source, target = count + 1, outlooks[source].rest, outlooks[target].rest
    return count


@kernel(_nrt=False)
def _write_early(fst: Arrays, outlooks: np.ndarray, arcs: np.ndarray) -> None:
    for state, outlook in enumerate(outlooks):
        for arc in arcs[fst.offsets[state] : fst.offsets[state + 1]]:
            early = outlooks[arc.target].early
            if early + (arc.olabel != 0) == outlook.early:
                arc.olabel = 0
            elif early > 0:  # the arc writes the last of its target's early labels
                holder = arc.target
                for _ in range(early - 1):
                    holder = outlooks[holder].rest
                arc.olabel = outlooks[holder].label
