"""Viterbi token passing (Young et al. 1989), for CTC and HMM graphs alike.

A token is the best path into one state with one column last read. The search only ever appends to the
traceback, a list of links from one token to another. A token is known by the number of its own link, which
holds its best step so far. Steps that lose to it are appended as rivals, if a lattice is wanted.

Links come in layers, and all links into a token come before all links out of it. A frame has a layer for each
depth of epsilons, and then one that reads the frame. Tokens that an epsilon made cannot stay, so that each
path through the graph takes its epsilons at one time only: just before the arc that follows them.
"""

import numpy as np

from latticework._kernels.containers import filled, push, reserve
from latticework._kernels.jit import inline, kernel
from latticework._kernels.simd import prefetch
from latticework.graph.topology import NO_COLUMN
from latticework.search.graph.selection import select
from latticework.search.graph.steps import (
    Frame,
    describe,
    first_cutoff,
    list_columns,
    list_steps,
    queue_epsilons,
)
from latticework.search.graph.workspace import END, LOOK_AHEAD, LOWEST, STAY, Rules, Tokens, f32
from latticework.trellis.frames import Frames
from latticework.trellis.keyframes import KeyFrames


@kernel(_nrt=False)
def advance(
    tokens: Tokens, rules: Rules, frames: Frames, keys: KeyFrames, first: int, until: tuple[int, int]
) -> None:
    """Search a chunk whose first frame is `first`, from where the tally stands.

    It stops early once the frames and the links have both reached their counts in `until`.
    """
    tally = tokens.tally[0]
    _begin(tokens)
    for key in range(len(keys.is_run)):
        t = keys.starts[key]
        if first + t < tally.frame:
            continue
        if not (keys.is_run[key] and tally.in_silence):
            if first + t >= until[0] and tally.end >= until[1]:
                break
            _read_frame(tokens, rules, frames, t, keys.is_run[key])
        if keys.is_run[key]:
            tally.silence += keys.blank_scores[key]
        tally.frame, tally.in_silence = first + keys.starts[key + 1], keys.is_run[key]
    tally.stale = False


@kernel(_nrt=False)
def conclude(tokens: Tokens, rules: Rules, at_final: bool) -> None:
    """Lead the tokens to one more, whose links end the traceback. There are none if no token is final.

    The tally stays as it is, so the search can go on as if this had not happened.
    """
    links, tally = tokens.links, tokens.tally[0]
    _begin(tokens)
    select(tokens, f32(np.inf), 0, tally.end)
    if at_final:
        _follow_epsilons(tokens, rules, LOWEST)
    layer, step = links.size[0], tokens.steps.items[0]
    for token in filled(tokens.active):
        link = links.items[token]
        final = rules.states[link.state].final if at_final else f32(0)
        if final > -np.inf:
            describe(
                step, token, END if at_final else STAY, 0, NO_COLUMN, link.score + rules.lm_weight * final
            )
            _offer(tokens, rules, layer, step, tally.frame, f32(0))
    if links.size[0] == layer:
        links.size[0] = tally.end


@inline
def _begin(tokens: Tokens) -> None:
    """Drop what was added after the last whole frame."""
    tally = tokens.tally[0]
    tokens.links.size[0] = tally.end
    if tally.stale:
        for slot in range(len(tokens.slots.items)):
            tokens.slots.items[slot] = -1
    tally.stale = True


@inline
def _read_frame(tokens: Tokens, rules: Rules, frames: Frames, t: int, is_run: bool) -> None:
    links, tally = tokens.links, tokens.tally[0]
    width = select(tokens, rules.beam, rules.min_active, rules.max_active)
    floor = f32(np.inf) if is_run else frames.peaks[t] - rules.column_beam
    # A run's score is counted apart, so its blank scores 0 here.
    normalizer = frames.scores[t, rules.blank] if is_run else frames.normalizers[t]
    frame = Frame(tally.frame, frames.scores[t], normalizer, -links.items[tally.best].score, floor, width)
    peak, peak_after_epsilon = list_columns(tokens.columns, rules, frame, frames.peaks[t])

    staying, cutoff = tokens.active.size[0], first_cutoff(rules, frame, links.items[tally.best])
    _follow_epsilons(tokens, rules, cutoff - peak_after_epsilon)
    layer = links.size[0]
    list_steps(tokens, rules, frame, staying, peak, cutoff)
    steps = filled(tokens.steps)
    for index, step in enumerate(steps):
        prefetch(tokens.slots.items, np.int64(_slot(tokens, steps[min(index + LOOK_AHEAD, len(steps) - 1)])))
        _offer(
            tokens, rules, layer, step, frame.number, frame.scores[np.uint32(step.column)] - frame.normalizer
        )

    if links.size[0] == layer:
        links.size[0], tally.left_out = tally.end, True
        _begin(tokens)
    else:
        tally.layer, tally.end, tally.best = layer, links.size[0], _best(filled(links), layer)


@inline
def _best(links: np.ndarray, layer: int) -> int:
    """The first token with the highest score. Its rivals come after it."""
    best, score = layer, links[layer].score
    for index in range(layer, len(links)):
        if links[index].score > score:
            best, score = index, links[index].score
    return best


@inline(forceinline=False)
def _follow_epsilons(tokens: Tokens, rules: Rules, cutoff: float) -> None:
    """Add to the active tokens all that epsilons lead to, one depth after another."""
    links, active, steps = tokens.links, tokens.active, tokens.steps
    steps.size[0] = done = 0
    while cutoff < np.inf:
        for token in filled(active)[done:]:
            queue_epsilons(steps, rules, links.items[token], cutoff)
        if not steps.size[0]:
            return
        depth, layer, done, waiting = np.int32(2**31 - 1), links.size[0], active.size[0], 0
        for step in filled(steps):
            depth = min(depth, rules.states[step.state].depth)
        for step in filled(steps):
            if rules.states[step.state].depth == depth:
                _offer(tokens, rules, layer, step, tokens.tally[0].frame, f32(0))
            else:
                steps.items[waiting] = step
                waiting += 1
        steps.size[0] = waiting
        for index in range(layer, links.size[0]):
            if links.items[index].target == index:
                push(active, index)


@inline
def _slot(tokens: Tokens, step: np.record) -> int:
    mixed = np.int64(step.state) * 0x9E3779B1 + np.int64(step.column) * 0x85EBCA6B
    return int(mixed >> 14) & (len(tokens.slots.items) - 1)


@inline
def _offer(tokens: Tokens, rules: Rules, layer: int, step: np.record, frame: int, acoustic: float) -> None:
    """Give a step to the layer's token for its state and column. Of equal steps, the first wins."""
    links, slots, slot = tokens.links, tokens.slots.items, _slot(tokens, step)
    size = links.size[0]
    reserve(links, 1)
    new = links.items[np.uint64(size)]
    new.state, new.column, new.score, new.target = step.state, step.column, step.score, size
    new.source, new.arc, new.frame, new.acoustic = step.source, step.arc, frame, acoustic
    while slots[np.uint64(slot)] >= layer:
        token = links.items[np.uint32(slots[np.uint64(slot)])]
        if token.state == step.state and token.column == step.column:
            new.target = token.target
            links.size[0] = size + (abs(step.score - token.score) < rules.lattice_beam)
            if step.score > token.score:
                new.score, new.source, new.arc = token.score, token.source, token.arc
                token.score, token.source, token.arc = step.score, step.source, step.arc
            return
        slot = (slot + 1) & (len(slots) - 1)
    reserve(tokens.slots, 2 * (size - layer + 1))
    prefetch(rules.states, np.int64(step.state))
    slots[np.uint64(slot)], links.size[0] = size, size + 1
