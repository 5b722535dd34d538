"""Viterbi token passing, for CTC and HMM graphs alike.

A token is the best path into one state with one column last read. The search only ever appends to a
trail of links, each a step from one token to another. A token is known by the number of its own link, which
holds its best step so far. Steps that lose to it are appended as rivals, if a lattice is wanted.

Links come in layers, and all links into a token come before all links out of it. A frame has a layer for each
depth of epsilons, and then one that reads the frame. Tokens that an epsilon made cannot stay, so that each
path through the graph takes its epsilons at one time only: just before the arc that follows them.
"""

from typing import NamedTuple

import numpy as np

from latticework._jit import inline, kernel
from latticework._simd import prefetch
from latticework.fst.containers import Buffer, append, filled, new_buffer, push, reserve
from latticework.graph.topology import NO_COLUMN
from latticework.trellis.frames import Frames
from latticework.trellis.keyframes import KeyFrames

STAY, END = -1, -2
"""In place of an arc: one more frame in a column, and the end of the input."""

LINK = np.dtype(
    [
        ("state", "i4"),
        ("column", "i4"),
        ("score", "f4"),  # of the whole path, less the best score of each frame before
        ("target", "i4"),
        ("source", "i4"),
        ("arc", "i4"),
        ("frame", "i4"),
        ("acoustic", "f4"),  # of this step, unscaled
    ],
    align=True,
)
_STEP = np.dtype(
    [("state", "i4"), ("column", "i4"), ("score", "f4"), ("source", "i4"), ("arc", "i4")], align=True
)
_TALLY = np.dtype(
    [
        ("layer", "i8"),  # the first link of the last frame's layer
        ("end", "i8"),  # the number of links after the last whole frame
        ("best", "i8"),  # its best token
        ("frame", "i8"),  # how many frames are done
        ("silence", "f8"),  # the score of the runs of blanks, which all paths share and no link holds
        ("in_silence", "?"),
        ("left_out", "?"),  # there was a frame that no token could read
        ("stale", "?"),  # the hash table may name links that are gone
    ],
    align=True,
)
_BINS = 128
_LOOK_AHEAD = 8  # tokens or steps
# Where a count decides the beam, the next frame gets this much more, so that it has enough to choose from.
_MARGIN = np.float32(0.5)
_LOWEST = np.finfo(np.float32).min


class Rules(NamedTuple):
    """The graph and the settings of a search. All scores are float32."""

    states: np.ndarray
    arcs: np.ndarray
    roles: np.ndarray
    loops: np.ndarray
    after_epsilon: np.ndarray  # bool [columns]: some arc that follows an epsilon reads the column
    blank: int
    num_words: int
    spelled: int  # the label of the word that its tokens write, or 0
    acoustic_scale: float
    lm_weight: float
    word_bonus: float
    beam: float
    column_beam: float  # no arc reads a column that is further than this behind the best of its frame
    lattice_beam: float
    min_active: int
    max_active: int


class Tokens(NamedTuple):
    links: Buffer
    slots: Buffer  # a hash table of tokens. Those from before the current layer count as free
    active: Buffer  # the tokens that go on to the next frame
    steps: Buffer  # those that may become links
    columns: Buffer  # those that arcs may read in this frame
    counts: np.ndarray  # a histogram of scores
    tally: np.ndarray


class _Frame(NamedTuple):
    number: int
    scores: np.ndarray
    normalizer: float
    shift: float  # added to every step, to keep the scores near 0
    floor: float  # the lowest of `scores` that an arc may read
    width: float  # the beam, as the limits on the count have changed it


def new_tokens(rules: Rules, start: int) -> Tokens:
    links, tally = new_buffer(LINK, 1 << 16), np.zeros(1, _TALLY)
    links.items[0], links.size[0] = (start, rules.blank, 0, 0, 0, STAY, -1, 0), 1
    tally[0] = 0, 1, 0, 0, 0, False, False, True
    slots, active, steps = new_buffer(np.int32, 2048), new_buffer(np.int32, 1024), new_buffer(_STEP, 4096)
    columns = new_buffer(np.int32, len(rules.loops))
    return Tokens(links, slots, active, steps, columns, np.empty(_BINS + 1, np.int32), tally)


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
    """Lead the tokens to one more, whose links end the trail. There are none if no token is final.

    The tally stays as it is, so the search can go on as if this had not happened.
    """
    links, tally = tokens.links, tokens.tally[0]
    _begin(tokens)
    _select(tokens, np.float32(np.inf), 0, tally.end)
    if at_final:
        _follow_epsilons(tokens, rules, _LOWEST)
    layer, step = links.size[0], tokens.steps.items[0]
    for token in filled(tokens.active):
        link = links.items[token]
        final = rules.states[link.state].final if at_final else np.float32(0)
        if final > -np.inf:
            _describe(
                step, token, END if at_final else STAY, 0, NO_COLUMN, link.score + rules.lm_weight * final
            )
            _offer(tokens, rules, layer, step, tally.frame, np.float32(0))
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
    width = _select(tokens, rules.beam, rules.min_active, rules.max_active)
    floor = np.float32(np.inf) if is_run else frames.peaks[t] - rules.column_beam
    # A run's score is counted apart, so its blank scores 0 here.
    normalizer = frames.scores[t, rules.blank] if is_run else frames.normalizers[t]
    frame = _Frame(tally.frame, frames.scores[t], normalizer, -links.items[tally.best].score, floor, width)
    peak, peak_after_epsilon = _list_columns(tokens.columns, rules, frame, frames.peaks[t])

    staying, cutoff = tokens.active.size[0], _first_cutoff(rules, frame, links.items[tally.best])
    _follow_epsilons(tokens, rules, cutoff - peak_after_epsilon)
    layer = links.size[0]
    _list_steps(tokens, rules, frame, staying, peak, cutoff)
    steps = filled(tokens.steps)
    for index, step in enumerate(steps):
        prefetch(tokens.slots.items, np.int64(_slot(tokens, steps[min(index + _LOOK_AHEAD, len(steps) - 1)])))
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


@inline
def _select(tokens: Tokens, beam: float, fewest: int, most: int) -> float:
    """List the last frame's tokens that go on, the best first. Returns the beam for the next frame."""
    links, active, tally = tokens.links.items, tokens.active, tokens.tally[0]
    top = links[tally.best].score
    _list_within(tokens, top - beam)
    if active.size[0] < fewest:
        _list_within(tokens, _LOWEST)
        if active.size[0] <= fewest:
            return np.float32(np.inf)
        return max(_keep_best(tokens, fewest) + _MARGIN, beam)
    return min(_keep_best(tokens, most) + _MARGIN, beam) if active.size[0] > most else beam


@inline(forceinline=False)
def _list_within(tokens: Tokens, cutoff: float) -> None:
    links, active, tally = tokens.links.items, tokens.active, tokens.tally[0]
    active.size[0] = 0
    reserve(active, tally.end - tally.layer + 1)
    active.items[0], count, best = tally.best, 1, tally.best
    for index in range(tally.layer, tally.end):
        link = links[index]
        active.items[count] = index
        count += (link.score >= cutoff) & (link.target == index) & (index != best)
    active.size[0] = count


@inline(forceinline=False)
def _keep_best(tokens: Tokens, count: int) -> float:
    """Cut the active tokens down to `count`, by a histogram. Returns how far behind the last one is."""
    links, active, counts = tokens.links.items, filled(tokens.active), tokens.counts
    top, span = links[active[0]].score, np.float32(1e-6)
    for token in active:
        span = max(span, top - links[token].score)
    scale = np.float32(_BINS) / span
    for index in range(len(counts)):
        counts[index] = 0
    for token in active:
        counts[_bin(top - links[token].score, scale)] += 1
    last = 0
    while count > counts[last]:
        count -= counts[last]
        last += 1
    kept = 0
    for token in active:
        place = _bin(top - links[token].score, scale)
        count -= place == last
        active[kept] = token
        kept += (place < last) | ((place == last) & (count >= 0))
    tokens.active.size[0] = kept
    return np.float32(last + 1) / scale


@inline
def _bin(behind: float, scale: float) -> int:
    place = behind * scale
    return int(place) if 0 <= place < _BINS else _BINS


@inline
def _reading(rules: Rules, frame: _Frame, column: int) -> float:
    """What a step gains by reading this column."""
    return rules.acoustic_scale * (frame.scores[np.uint32(column)] - frame.normalizer) + frame.shift


@inline
def _gain(rules: Rules, arc: np.record) -> float:
    return rules.lm_weight * arc.score + (
        rules.word_bonus if 0 < arc.word < rules.num_words else np.float32(0)
    )


@inline
def _list_columns(columns: Buffer, rules: Rules, frame: _Frame, peak: float) -> tuple[float, float]:
    """List the columns above the floor. Returns the best reading of any, and of those after an epsilon."""
    best = after_epsilon = np.float32(-np.inf)
    columns.size[0] = 0
    if frame.floor == -np.inf:
        columns.size[0] = len(frame.scores)
        best = after_epsilon = rules.acoustic_scale * (peak - frame.normalizer) + frame.shift
    elif frame.floor < np.inf:
        for column, score in enumerate(frame.scores):
            if score >= frame.floor and column != rules.blank:
                push(columns, column)
                best = max(best, _reading(rules, frame, column))
                if rules.after_epsilon[column]:
                    after_epsilon = max(after_epsilon, _reading(rules, frame, column))
    return best, after_epsilon


@inline
def _first_cutoff(rules: Rules, frame: _Frame, best: np.record) -> float:
    """A cutoff that is sure to hold, since the best token can stay."""
    reading = np.float32(-np.inf)
    if rules.blank != NO_COLUMN:
        reading = _reading(rules, frame, rules.blank)
    if best.column != rules.blank and frame.floor < np.inf:
        reading = max(
            reading, _reading(rules, frame, best.column) + rules.lm_weight * rules.loops[best.column]
        )
    return max(best.score + reading - frame.width, _LOWEST)


@inline(forceinline=False)
def _follow_epsilons(tokens: Tokens, rules: Rules, cutoff: float) -> None:
    """Add to the active tokens all that epsilons lead to, one depth after another."""
    links, active, steps = tokens.links, tokens.active, tokens.steps
    steps.size[0] = done = 0
    while cutoff < np.inf:
        for token in filled(active)[done:]:
            _queue_epsilons(steps, rules, links.items[token], cutoff)
        if not steps.size[0]:
            return
        depth, layer, done, waiting = np.int32(2**31 - 1), links.size[0], active.size[0], 0
        for step in filled(steps):
            depth = min(depth, rules.states[step.state].depth)
        for step in filled(steps):
            if rules.states[step.state].depth == depth:
                _offer(tokens, rules, layer, step, tokens.tally[0].frame, np.float32(0))
            else:
                steps.items[waiting] = step
                waiting += 1
        steps.size[0] = waiting
        for index in range(layer, links.size[0]):
            if links.items[index].target == index:
                push(active, index)


@inline
def _queue_epsilons(steps: Buffer, rules: Rules, token: np.record, cutoff: float) -> None:
    state = np.uint32(token.state)
    for index in range(rules.states[state].epsilons, rules.states[state + np.uint32(1)].first):
        arc = rules.arcs[index]
        score = token.score + _gain(rules, arc)
        if score >= cutoff:
            _describe(append(steps), token.target, index, arc.target, _barred(rules, token), score)


@inline
def _barred(rules: Rules, token: np.record) -> int:
    """The column that the token's next arc may not read."""
    return NO_COLUMN if rules.blank == NO_COLUMN else token.column


@inline
def _list_steps(
    tokens: Tokens, rules: Rules, frame: _Frame, staying: int, peak: float, cutoff: float
) -> None:
    """List the steps that read this frame and end within the beam. The first `staying` tokens may stay.

    Whether a step passes the cutoff is as good as random, so each is written down, and counted if it does.
    """
    links, active, steps, count = tokens.links.items, filled(tokens.active), tokens.steps, 0
    steps.size[0] = 0
    for index, number in enumerate(active):
        ahead = links[np.uint32(active[min(index + _LOOK_AHEAD, len(active) - 1)])]
        prefetch(rules.arcs, np.int64(rules.states[np.uint32(ahead.state)].first))
        token = links[np.uint32(number)]
        state = rules.states[np.uint32(token.state)]
        reserve(steps, count + state.epsilons - state.first + 2)
        if index < staying:
            count, cutoff = _stay(steps.items, rules, frame, token, count, cutoff)
        if token.score + peak >= cutoff:
            count, cutoff = _take_arcs(
                steps.items, rules, frame, filled(tokens.columns), token, count, cutoff
            )
    kept = 0
    for step in steps.items[:count]:
        passes = step.score >= cutoff
        steps.items[np.uint64(kept)] = step
        kept += passes
    steps.size[0] = kept


@inline
def _stay(
    steps: np.ndarray, rules: Rules, frame: _Frame, token: np.record, count: int, cutoff: float
) -> tuple[int, float]:
    """Read the token's own column again, or the blank. This and the next two return `count` and `cutoff`."""
    if token.column != rules.blank and frame.floor < np.inf:
        looped = token.score + rules.lm_weight * rules.loops[np.uint32(token.column)]
        _describe(steps[np.uint64(count)], token.target, STAY, token.state, token.column, looped)
        count, cutoff = _read(steps, rules, frame, count, cutoff)
    if rules.blank != NO_COLUMN:
        _describe(steps[np.uint64(count)], token.target, STAY, token.state, rules.blank, token.score)
        count, cutoff = _read(steps, rules, frame, count, cutoff)
    return count, cutoff


@inline
def _take_arcs(
    steps: np.ndarray,
    rules: Rules,
    frame: _Frame,
    columns: np.ndarray,
    token: np.record,
    count: int,
    cutoff: float,
) -> tuple[int, float]:
    """Go through the state's arcs. Where they far outnumber the frame's columns, leap from one to the next."""
    state, barred, source, score = (
        rules.states[np.uint32(token.state)],
        _barred(rules, token),
        token.target,
        token.score,
    )
    index, end, place = np.int64(state.first), np.int64(state.epsilons), 0
    leaps = end - index > 4 * len(columns)
    while index < end:
        arc = rules.arcs[np.uint64(index)]
        if frame.scores[np.uint32(arc.column)] >= frame.floor:
            if arc.column != barred:
                _describe(
                    steps[np.uint64(count)], source, index, arc.target, arc.column, score + _gain(rules, arc)
                )
                count, cutoff = _read(steps, rules, frame, count, cutoff)
        elif leaps:
            while place < len(columns) and columns[place] <= arc.column:
                place += 1
            if place == len(columns):
                break
            index = _last_below(rules.arcs, index, end, columns[place])
        index += 1
    return count, cutoff


@inline
def _read(steps: np.ndarray, rules: Rules, frame: _Frame, count: int, cutoff: float) -> tuple[int, float]:
    """Add the frame's score to the step that was last written down."""
    step = steps[np.uint64(count)]
    step.score = score = step.score + _reading(rules, frame, step.column)
    return count + (score >= cutoff), max(cutoff, score - frame.width)


@inline
def _last_below(arcs: np.ndarray, index: int, end: int, column: int) -> int:
    """The last arc from `index` on whose column is below this one."""
    size = end - index
    while size > 1:
        half = size >> 1
        index += half * (arcs[np.uint64(index + half)].column < column)
        size -= half
    return index


@inline
def _describe(step: np.record, source: int, arc: int, state: int, column: int, score: float) -> None:
    step.source, step.arc, step.state, step.column, step.score = source, arc, state, column, score


@inline
def _slot(tokens: Tokens, step: np.record) -> int:
    mixed = np.int64(step.state) * 0x9E3779B1 + np.int64(step.column) * 0x85EBCA6B
    return (mixed >> 14) & (len(tokens.slots.items) - 1)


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
