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
_MOVE = np.dtype([("source", "i4"), ("arc", "i4"), ("score", "f4"), ("depth", "i4")], align=True)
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
_LOOK_AHEAD = 6  # tokens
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
    moves: Buffer  # epsilons that wait for their layer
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
    slots, active, moves = new_buffer(np.int32, 2048), new_buffer(np.int32, 1024), new_buffer(_MOVE, 1024)
    columns = new_buffer(np.int32, len(rules.loops))
    return Tokens(links, slots, active, moves, columns, np.empty(_BINS + 1, np.int32), tally)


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
    layer = links.size[0]
    for token in filled(tokens.active):
        link = links.items[token]
        final = rules.states[link.state].final if at_final else np.float32(0)
        if final > -np.inf:
            step = token, END if at_final else STAY, tally.frame, np.float32(0)
            _offer(tokens, rules, layer, 0, NO_COLUMN, link.score + rules.lm_weight * final, step)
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
    layer, active = links.size[0], filled(tokens.active)
    for index, token in enumerate(active):
        ahead = links.items[active[min(index + _LOOK_AHEAD, len(active) - 1)]]
        prefetch(rules.arcs, np.int64(rules.states[ahead.state].first))
        if links.items[token].score + peak >= cutoff:
            cutoff = _take_arcs(tokens, rules, frame, layer, token, cutoff)
        if index < staying:
            cutoff = _stay(tokens, rules, frame, layer, token, cutoff)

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
    links, active, moves = tokens.links, tokens.active, tokens.moves
    moves.size[0] = done = 0
    while cutoff < np.inf:
        for token in filled(active)[done:]:
            _queue_epsilons(moves, rules, links.items[token], cutoff)
        if not moves.size[0]:
            return
        depth, layer, done, waiting = moves.items[0].depth, links.size[0], active.size[0], 0
        for move in filled(moves):
            depth = min(depth, move.depth)
        for move in filled(moves):
            if move.depth > depth:
                moves.items[waiting] = move
                waiting += 1
                continue
            # Only CTC needs to know the column that was left.
            column = NO_COLUMN if rules.blank == NO_COLUMN else links.items[move.source].column
            step = move.source, move.arc, tokens.tally[0].frame, np.float32(0)
            _offer(tokens, rules, layer, rules.arcs[move.arc].target, column, move.score, step)
        moves.size[0] = waiting
        for index in range(layer, links.size[0]):
            if links.items[index].target == index:
                push(active, index)


@inline
def _queue_epsilons(moves: Buffer, rules: Rules, token: np.record, cutoff: float) -> None:
    for index in range(rules.states[token.state].epsilons, rules.states[token.state + 1].first):
        arc = rules.arcs[index]
        score = token.score + _gain(rules, arc)
        if score >= cutoff:
            move = append(moves)
            move.source, move.arc, move.score = token.target, index, score
            move.depth = rules.states[arc.target].depth


@inline
def _stay(tokens: Tokens, rules: Rules, frame: _Frame, layer: int, source: int, cutoff: float) -> float:
    """Read the token's own column again, or the blank. This and the next two return the new cutoff."""
    token = tokens.links.items[source]
    state, column, score = token.state, token.column, token.score
    if column != rules.blank and frame.floor < np.inf:
        looped = score + rules.lm_weight * rules.loops[np.uint32(column)]
        cutoff = _read(tokens, rules, frame, layer, source, STAY, state, column, looped, cutoff)
    if rules.blank != NO_COLUMN:
        cutoff = _read(tokens, rules, frame, layer, source, STAY, state, rules.blank, score, cutoff)
    return cutoff


@inline
def _take_arcs(tokens: Tokens, rules: Rules, frame: _Frame, layer: int, source: int, cutoff: float) -> float:
    """Go through the state's arcs. Where they far outnumber the frame's columns, leap from one to the next."""
    token, columns = tokens.links.items[source], filled(tokens.columns)
    barred, score = NO_COLUMN if rules.blank == NO_COLUMN else token.column, token.score
    index, end = np.int64(rules.states[token.state].first), np.int64(rules.states[token.state].epsilons)
    leaps, place = frame.floor > -np.inf and end - index > 4 * len(columns), 0
    while index < end:
        arc = rules.arcs[np.uint64(index)]
        if frame.scores[np.uint32(arc.column)] >= frame.floor:
            if arc.column != barred:
                moved = score + _gain(rules, arc)
                cutoff = _read(
                    tokens, rules, frame, layer, source, index, arc.target, arc.column, moved, cutoff
                )
        elif leaps:
            while place < len(columns) and columns[place] <= arc.column:
                place += 1
            if place == len(columns):
                break
            index = _last_below(rules.arcs, index, end, columns[place])
        index += 1
    return cutoff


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
def _read(
    tokens: Tokens,
    rules: Rules,
    frame: _Frame,
    layer: int,
    source: int,
    arc: int,
    state: int,
    column: int,
    score: float,
    cutoff: float,
) -> float:
    score += _reading(rules, frame, column)
    if not score >= cutoff:
        return cutoff
    step = source, arc, frame.number, frame.scores[np.uint32(column)] - frame.normalizer
    _offer(tokens, rules, layer, state, column, score, step)
    return max(cutoff, score - frame.width)


@inline
def _offer(
    tokens: Tokens, rules: Rules, layer: int, state: int, column: int, score: float, step: tuple
) -> None:
    """Give a step to the layer's token for this state and column. Of equal steps, the first wins."""
    links, slots = tokens.links, tokens.slots.items
    size, mask = links.size[0], np.uint64(len(slots) - 1)
    reserve(links, 1)
    slot = np.uint64((np.int64(state) * 0x9E3779B1 + np.int64(column) * 0x85EBCA6B) >> 14) & mask
    while slots[slot] >= layer:
        token = links.items[np.uint32(slots[slot])]
        if token.state == state and token.column == column:
            if abs(score - token.score) < rules.lattice_beam:
                rival = links.items[np.uint64(size)]
                links.items[np.uint64(size)] = token
                links.size[0] = size + 1
                if score <= token.score:
                    _set_step(rival, score, step)
            if score > token.score:
                _set_step(token, score, step)
            return
        slot = (slot + np.uint64(1)) & mask
    reserve(tokens.slots, 3 * (size - layer + 1))
    prefetch(rules.states, np.int64(state))
    token = links.items[np.uint64(size)]
    token.state, token.column, token.target = state, column, size
    _set_step(token, score, step)
    slots[slot], links.size[0] = size, size + 1


@inline
def _set_step(link: np.record, score: float, step: tuple) -> None:
    link.score = score
    link.source, link.arc, link.frame, link.acoustic = step
