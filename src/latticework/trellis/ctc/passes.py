"""The forward and backward passes of CTC, for one item (Graves et al., 2006).

The 2U + 1 states form U + 1 pairs: pair u is the blank before label u, and label u. The last pair's label is
a dummy that nothing reads. In one step, with p the probabilities of the frame:

    arriving[u] = blank[u] + label[u - 1]
    label[u] = (label[u] + (blank[u] if label u repeats label u - 1 else arriving[u])) * p[label u]
    blank[u] = arriving[u] * p[blank]

The forward pass records what share of each of the two sums came from a label. The backward pass starts with
an occupancy of 1 and divides it by those shares, so it needs no β, no scores and no numbers outside [0, 1].
"""

import math
from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework._kernels.lanes import WIDTH, Lanes, gather, load, shift_down, shift_up, spread, store, where
from latticework._kernels.simd import prefetch
from latticework.trellis.ctc import wide
from latticework.trellis.ctc.wide import ZERO_EXPONENT, Wide

# α is [BLANK or LABEL, MANTISSA or EXPONENT, pairs]. Occupancies and a step's shares are [2, pairs].
BLANK, LABEL = MANTISSA, EXPONENT = 0, 1
# An occupancy below this is dropped. That keeps the backward pass to a few states, and free of subnormals.
NEGLIGIBLE_OCCUPANCY = 1e-18
_WELL_OCCUPIED = 0.05
GAVE_UP = (-1, -1)
# In rows of more scores than this, the processor cannot guess which are read next.
_SHORT_ROW, _STEPS_AHEAD = 128, 4


class Steps(NamedTuple):
    """The K frames that the passes visit. The others are taken to be blanks.

    Attributes:
        scores: [N, V], contiguous; the frames of a whole batch.
        rows: int64 [K]; the row of `scores` for each step.
        frames: int64 [K]; the item's frame for each step.
        shifts: [K]; subtracted from every score of the step.
    """

    scores: np.ndarray
    rows: np.ndarray
    frames: np.ndarray
    shifts: np.ndarray


class Pairs(NamedTuple):
    """A target. The arrays have one entry for each pair, padded to whole lanes with the blank's values.

    Attributes:
        last: U, the last pair.
        columns: int64; the label's column of the scores.
        slots: int64; the label's column of the occupancies.
        biases: added to the label's scores.
        repeats: 1 where the label equals the one before, else 0.
    """

    last: int
    columns: np.ndarray
    slots: np.ndarray
    biases: np.ndarray
    repeats: np.ndarray


@inline(_nrt=False)
def start_alpha(alpha: np.ndarray) -> None:
    """Before the first frame, all of the probability is in the first blank."""
    for pair in range(alpha.shape[2]):
        alpha[BLANK, MANTISSA, pair] = alpha[LABEL, MANTISSA, pair] = 1
        alpha[BLANK, EXPONENT, pair] = alpha[LABEL, EXPONENT, pair] = ZERO_EXPONENT
    alpha[BLANK, EXPONENT, 0] = 0


@inline(_nrt=False)
def log_alpha(alpha: np.ndarray, kind: int, pair: int) -> float:
    return wide.to_log(alpha[kind, MANTISSA, pair], alpha[kind, EXPONENT, pair]) if pair >= 0 else -np.inf


@inline(_nrt=False)
def _load_wide(alpha: np.ndarray, kind: int, pair: int) -> Wide:
    return Wide(load(alpha, (kind, MANTISSA, pair)), load(alpha, (kind, EXPONENT, pair)))


@inline(_nrt=False)
def _store_wide(alpha: np.ndarray, kind: int, pair: int, number: Wide) -> None:
    store(alpha, (kind, MANTISSA, pair), number.mantissa)
    store(alpha, (kind, EXPONENT, pair), number.exponent)


@inline(_nrt=False)
def _follows_gap(steps: Steps, step: int) -> int:
    """1 if blank frames were left out before this step: no label lasts, and a repeat may follow at once."""
    return int(step > 0 and steps.frames[step] > steps.frames[step - 1] + 1)


@inline(_nrt=False)
def _step_forward(
    steps: Steps, step: int, pairs: Pairs, low: int, high: int, alpha: np.ndarray, shares: np.ndarray
) -> None:
    """Take α one step on, in the lanes that cover the pairs from `low` to `high`."""
    row, shift, gap = steps.scores[steps.rows[step]], steps.shifts[step], _follows_gap(steps, step)
    blank_score = row[pairs.columns[pairs.last]] - shift + pairs.biases[pairs.last]
    blank_probability = wide.exp(spread(blank_score), row.itemsize)
    # Nothing comes from below the first lane: any mantissa will do.
    below = Wide(blank_probability.mantissa, blank_probability.exponent + ZERO_EXPONENT)
    for pair in range(low & -WIDTH, high + 1, WIDTH):
        blank, label = _load_wide(alpha, BLANK, pair), _load_wide(alpha, LABEL, pair)
        previous = Wide(shift_up(below.mantissa, label.mantissa), shift_up(below.exponent, label.exponent))
        arriving, moved = wide.add(previous, blank)
        repeats = load(pairs.repeats, pair) > gap
        entering = Wide(
            where(repeats, blank.mantissa, arriving.mantissa),
            where(repeats, blank.exponent, arriving.exponent),
        )
        total, stayed = wide.add(Wide(label.mantissa, label.exponent + gap * ZERO_EXPONENT), entering)
        scores = gather(row, pairs.columns, pair) - shift + load(pairs.biases, pair)
        _store_wide(alpha, BLANK, pair, wide.multiply(arriving, blank_probability))
        _store_wide(alpha, LABEL, pair, wide.multiply(total, wide.exp(scores, row.itemsize)))
        store(shares, (BLANK, pair), moved)
        store(shares, (LABEL, pair), stayed)
        below = label


@inline(_nrt=False)
def _prefetch_scores(steps: Steps, step: int, pairs: Pairs, low: int, high: int) -> None:
    if steps.scores.shape[1] > _SHORT_ROW and step < len(steps.rows):
        row = steps.scores[steps.rows[step]]
        for pair in range(np.uintp(low), np.uintp(high + 1)):
            prefetch(row, pairs.columns[pair])
        prefetch(row, pairs.columns[pairs.last])


@inline(_nrt=False)
def _drop_if_below(alpha: np.ndarray, pair: int, floor: float) -> bool:
    is_below = max(alpha[BLANK, EXPONENT, pair], alpha[LABEL, EXPONENT, pair]) < floor
    if is_below:
        alpha[BLANK, EXPONENT, pair] = alpha[LABEL, EXPONENT, pair] = ZERO_EXPONENT
    return is_below


@inline(_nrt=False, forceinline=False)
def forward(
    steps: Steps,
    span: tuple[int, int],
    pairs: Pairs,
    goal: tuple[int, int],
    floor: float,
    alpha: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Take α through the steps of `span`, recording `shares` [its steps or the last one, 2, pairs].

    Only the states that can reach the pairs `goal` (both ends included) come out right. Pairs at the edges
    with an α under 2^`floor` are dropped.
    """
    start, stop = span
    low, high = 0, start
    for step in range(start, stop):
        # A path gains one pair a step at most.
        low, high = max(low, goal[0] - (stop - step)), min(high + 1, goal[1])
        _prefetch_scores(steps, step + _STEPS_AHEAD, pairs, low, high)
        _step_forward(steps, step, pairs, low, high, alpha, shares[min(step - start, len(shares) - 1)])
        if step % wide.RESCALE_PERIOD == 0:
            for pair in range(low & -WIDTH, high + 1, WIDTH):
                _store_wide(alpha, BLANK, pair, wide.rescale(_load_wide(alpha, BLANK, pair)))
                _store_wide(alpha, LABEL, pair, wide.rescale(_load_wide(alpha, LABEL, pair)))
            while low < high and _drop_if_below(alpha, high, floor):
                high -= 1
            while low < high and _drop_if_below(alpha, low, floor):
                low += 1


@inline(_nrt=False)
def end_occupancy(alpha: np.ndarray, last: int, occupancy: np.ndarray) -> float:
    """Divide an occupancy of 1 between the two final states. Returns the log of their total α."""
    in_blank, in_label = log_alpha(alpha, BLANK, last), log_alpha(alpha, LABEL, last - 1)
    top = max(in_blank, in_label)
    if top == -np.inf:
        return in_blank + in_label
    blank, label = math.exp(in_blank - top), math.exp(in_label - top)
    occupancy[BLANK, last] = blank / (blank + label)
    occupancy[LABEL, max(last - 1, 0)] = label / (blank + label)
    return top + math.log(blank + label)


@inline
def _significant(occupancy: Lanes) -> Lanes:
    """This also clears the NaN that an occupancy of 0 makes with a share that was never written."""
    return where(occupancy > NEGLIGIBLE_OCCUPANCY, occupancy, 0)


@inline(_nrt=False)
def _step_back(
    pairs: Pairs, gap: int, low: int, high: int, shares: np.ndarray, occupancy: np.ndarray
) -> None:
    """Turn the occupancies of a step into those of the step before."""
    moved_above = load(occupancy, (BLANK, 0)) * 0
    for pair in range(high & -WIDTH, low - WIDTH, -WIDTH):
        blank, label = load(occupancy, (BLANK, pair)), load(occupancy, (LABEL, pair))
        stayed = _significant(label * load(shares, (LABEL, pair)))
        entered = _significant(label - stayed)
        from_blank = where(load(pairs.repeats, pair) > gap, entered, 0)
        arrived = blank + (entered - from_blank)
        moved = _significant(arrived * load(shares, (BLANK, pair)))
        store(occupancy, (BLANK, pair), _significant(arrived - moved + from_blank))
        store(occupancy, (LABEL, pair), stayed + shift_down(moved, moved_above))
        moved_above = moved


@inline(_nrt=False)
def _sum_by_slot(
    steps: Steps,
    step: int,
    pairs: Pairs,
    low: int,
    high: int,
    lowest_score: float,
    occupancy: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """Returns whether a well-occupied state has a score below `lowest_score`."""
    row, limit = steps.scores[steps.rows[step]], lowest_score + steps.shifts[step]
    in_blanks, too_low = 0.0, False
    for pair in range(np.uintp(low), np.uintp(high + 1)):
        in_blanks += occupancy[BLANK, pair]
        sums[np.uintp(pairs.slots[pair])] += occupancy[LABEL, pair]
        if limit > -np.inf:
            too_low |= (occupancy[LABEL, pair] > _WELL_OCCUPIED) & (
                row[np.uintp(pairs.columns[pair])] < limit
            )
    sums[pairs.slots[pairs.last]] = in_blanks
    return too_low or (
        limit > -np.inf and row[pairs.columns[pairs.last]] < limit and in_blanks > _WELL_OCCUPIED
    )


@inline(_nrt=False)
def backward(
    steps: Steps,
    span: tuple[int, int],
    pairs: Pairs,
    occupied: tuple[int, int],
    lowest_score: float,
    shares: np.ndarray,
    occupancy: np.ndarray,
    by_slot: np.ndarray,
) -> tuple[int, int]:
    """Take the occupancies back through the steps of `span`, and write their sums to `by_slot` [T, slots].

    They are 0 outside the pairs `occupied`. Returns that range as it is before the span, or `GAVE_UP` on
    meeting a well-occupied state whose score is below `lowest_score`.
    """
    low, high = occupied
    for step in range(span[1] - 1, span[0] - 1, -1):
        if _sum_by_slot(steps, step, pairs, low, high, lowest_score, occupancy, by_slot[steps.frames[step]]):
            return GAVE_UP
        low = max(low - 1, 0)
        _step_back(pairs, _follows_gap(steps, step), low, high, shares[step - span[0]], occupancy)
        while low < high and occupancy[BLANK, high] + occupancy[LABEL, high] == 0:
            high -= 1
        while low < high and occupancy[BLANK, low] + occupancy[LABEL, low] == 0:
            low += 1
    return low, high
