"""The cheapest way to read a row of uncertain letters as a text, where either may lack parts of the other.

This is an edit distance between slots, each with a few letters that may have been heard there, and the
positions of a text. A path is either in step, where slots are paired with positions, or adrift, where it
passes over both at a flat rate. It changes between the two at a price.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel

DROPPED = -1
"""Stands for a slot: the position was left out while in step."""
PASSED = -2
"""Stands for a slot: the position was passed over while adrift."""

WORD_START, LOOSE, TIGHT = range(3)
"""How a position is bound to the one before it."""

_PAIR, _SLOT, _POSITION, _SWITCH = range(4)  # the step that led into a cell


class SlotCosts(NamedTuple):
    """What each of S slots costs, all in float32.

    Attributes:
        letters: int32 [S, K], the candidates.
        pair: [S, K], to be read as that candidate.
        wildcard: [S], to be read as a wildcard.
        bond: [S, 3], added to either, for a position with each kind of bond.
        extra: [S, 3], to be left out while in step, before a position with each kind of bond.
        passed: [S], to be passed over while adrift.
        switch: [S + 1], to change between in step and adrift before the slot.
    """

    letters: np.ndarray
    pair: np.ndarray
    wildcard: np.ndarray
    bond: np.ndarray
    extra: np.ndarray
    passed: np.ndarray
    switch: np.ndarray


# Entry p describes the point after p positions: the position that ends there, and the bond to the next one.
POINT = np.dtype(
    [("letter", "i4"), ("drop", "f4"), ("passed", "f4"), ("bond", "i4"), ("switch", "f4")], align=True
)


def cheapest_edits(
    slots: SlotCosts, points: np.ndarray, band: tuple[np.ndarray, np.ndarray], wildcard: int, unheard: float
) -> np.ndarray:
    """The slot that each position is paired with, or `DROPPED` or `PASSED`, on the cheapest path in the band.

    Args:
        points: `POINT` [P + 1].
        band: the range of points to search after each number of slots; neither end ever falls.
        wildcard: the letter that stands for any; it is the highest.
        unheard: the cost of reading a slot as a letter that is not among its candidates.
    """
    low, high = band
    steps = np.empty((high - low).sum(), np.uint8)
    in_step, adrift = np.full((2, len(points)), np.inf)
    _fill(slots, points, low, high, np.full(wildcard + 1, unheard, np.float32), in_step, adrift, steps)
    paired = np.empty(len(points) - 1, np.int64)
    _trace(steps, low, high, paired)
    return paired


@kernel(_nrt=False)
def _fill(
    slots: SlotCosts,
    points: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    pair: np.ndarray,
    in_step: np.ndarray,
    adrift: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Row r holds the costs after r slots. Each cell's `steps` has two bits for each of its two states."""
    unheard, cell = pair[0], np.uint64(0)
    in_step[0] = 0  # row 0 has no slot, and what it pays for slot 0 is paid by every path alike
    for row in range(len(low)):
        slot = max(row - 1, 0)
        for k in range(slots.letters.shape[1] - 1, -1, -1):  # the best comes first, and must stay
            pair[slots.letters[slot, k]] = slots.pair[slot, k]
        pair[-1] = slots.wildcard[slot]
        bond, switch = slots.bond[slot], slots.switch[row]
        extra, passed = slots.extra[slot], slots.passed[slot]

        diagonal = left = left_adrift = np.inf
        if row and low[row] > low[row - 1]:
            diagonal = in_step[low[row] - 1] + bond[points[low[row] - 1].bond]
        for p in range(np.uint64(low[row]), np.uint64(high[row])):
            point = points[p]
            above = in_step[p] + bond[point.bond]
            cost, step = diagonal + pair[np.uint32(point.letter)], _PAIR
            other = in_step[p] + extra[point.bond]
            cost, step = (other, _SLOT) if other < cost else (cost, step)
            other = left + point.drop
            cost, step = (other, _POSITION) if other < cost else (cost, step)

            drift, drift_step = adrift[p] + passed, _SLOT
            other = left_adrift + point.passed
            drift, drift_step = (other, _POSITION) if other < drift else (drift, drift_step)

            if point.bond == WORD_START:
                price = switch + point.switch
                if drift + price < cost:
                    cost, step = drift + price, _SWITCH
                elif cost + price < drift:
                    drift, drift_step = cost + price, _SWITCH

            in_step[p], adrift[p], steps[cell] = cost, drift, step | drift_step << 2
            diagonal, left, left_adrift = above if row else np.inf, cost, drift
            cell += np.uint64(1)
        for k in range(slots.letters.shape[1]):
            pair[slots.letters[slot, k]] = unheard


@kernel(_nrt=False)
def _trace(steps: np.ndarray, low: np.ndarray, high: np.ndarray, paired: np.ndarray) -> None:
    row, p, is_adrift = len(low) - 1, len(paired), False
    row_end = len(steps)
    while p > 0:
        step = steps[row_end - (high[row] - p)] >> 2 * is_adrift & 3
        if step == _SWITCH:
            is_adrift = not is_adrift
            continue
        if step != _SLOT:
            p -= 1
            paired[p] = row - 1 if step == _PAIR else PASSED if is_adrift else DROPPED
        if step != _POSITION:
            row_end -= high[row] - low[row]
            row -= 1
