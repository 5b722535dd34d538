"""The steps that tokens can take, and their scores. This is where the topology comes in."""

from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import Buffer, append, filled, push, reserve
from latticework._kernels.jit import inline
from latticework._kernels.simd import prefetch
from latticework.graph.topology import NO_COLUMN
from latticework.search.graph.workspace import LOOK_AHEAD, LOWEST, STAY, Rules, Tokens, f32


class Frame(NamedTuple):
    number: int
    scores: np.ndarray
    normalizer: float
    shift: float  # added to every step, to keep the scores near 0
    floor: float  # the lowest of `scores` that an arc may read
    width: float  # the beam, as the limits on the count have changed it


@inline
def list_columns(columns: Buffer, rules: Rules, frame: Frame, peak: float) -> tuple[float, float]:
    """List the columns above the floor. Returns the best reading of any, and of those after an epsilon."""
    best = after_epsilon = f32(-np.inf)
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
def first_cutoff(rules: Rules, frame: Frame, best: np.record) -> float:
    """A cutoff that is sure to hold, since the best token can stay."""
    reading = f32(-np.inf)
    if rules.blank != NO_COLUMN:
        reading = _reading(rules, frame, rules.blank)
    if best.column != rules.blank and frame.floor < np.inf:
        reading = max(
            reading, _reading(rules, frame, best.column) + rules.lm_weight * rules.loops[best.column]
        )
    return max(best.score + reading - frame.width, LOWEST)


@inline
def queue_epsilons(steps: Buffer, rules: Rules, token: np.record, cutoff: float) -> None:
    state = np.uint32(token.state)
    for index in range(rules.states[state].epsilons, rules.states[state + np.uint32(1)].first):
        arc = rules.arcs[index]
        score = token.score + _gain(rules, arc)
        if score >= cutoff:
            describe(append(steps), token.target, index, arc.target, _barred(rules, token), score)


@inline
def list_steps(tokens: Tokens, rules: Rules, frame: Frame, staying: int, peak: float, cutoff: float) -> None:
    """List the steps that read this frame and end within the beam. The first `staying` tokens may stay.

    Whether a step passes the cutoff is as good as random, so each is written down, and counted if it does.
    """
    links, active, steps, count = tokens.links.items, filled(tokens.active), tokens.steps, 0
    steps.size[0] = 0
    for index, number in enumerate(active):
        ahead = links[np.uint32(active[min(index + LOOK_AHEAD, len(active) - 1)])]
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
    steps: np.ndarray, rules: Rules, frame: Frame, token: np.record, count: int, cutoff: float
) -> tuple[int, float]:
    """Read the token's own column again, or the blank. This and the next two return `count` and `cutoff`."""
    if token.column != rules.blank and frame.floor < np.inf:
        looped = token.score + rules.lm_weight * rules.loops[np.uint32(token.column)]
        describe(steps[np.uint64(count)], token.target, STAY, token.state, token.column, looped)
        count, cutoff = _read(steps, rules, frame, count, cutoff)
    if rules.blank != NO_COLUMN:
        describe(steps[np.uint64(count)], token.target, STAY, token.state, rules.blank, token.score)
        count, cutoff = _read(steps, rules, frame, count, cutoff)
    return count, cutoff


@inline
def _take_arcs(
    steps: np.ndarray,
    rules: Rules,
    frame: Frame,
    columns: np.ndarray,
    token: np.record,
    count: int,
    cutoff: float,
) -> tuple[int, float]:
    """Go through the state's arcs. Where they far outnumber the frame's columns, leap between those."""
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
                describe(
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
def _read(steps: np.ndarray, rules: Rules, frame: Frame, count: int, cutoff: float) -> tuple[int, float]:
    """Add the frame's score to the step that was last written down."""
    step = steps[np.uint64(count)]
    step.score = score = step.score + _reading(rules, frame, step.column)
    return count + (score >= cutoff), max(cutoff, score - frame.width)


@inline
def _reading(rules: Rules, frame: Frame, column: int) -> float:
    """What a step gains by reading this column."""
    return rules.acoustic_scale * (frame.scores[np.uint32(column)] - frame.normalizer) + frame.shift


@inline
def _gain(rules: Rules, arc: np.record) -> float:
    return rules.lm_weight * arc.score + (rules.word_bonus if 0 < arc.word < rules.num_words else f32(0))


@inline
def _barred(rules: Rules, token: np.record) -> int:
    """The column that the token's next arc may not read."""
    return NO_COLUMN if rules.blank == NO_COLUMN else token.column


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
def describe(step: np.record, source: int, arc: int, state: int, column: int, score: float) -> None:
    step.source, step.arc, step.state, step.column, step.score = source, arc, state, column, score
