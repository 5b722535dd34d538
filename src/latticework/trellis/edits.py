"""The cheapest way to read a row of uncertain letters as a text, where either may lack parts of the other.

This is an edit distance between slots, each with a few letters that may have been heard there, and the
positions of a text. A path is either in step, where slots are paired with positions, or adrift, where it
passes over both at a flat rate. It changes between the two at a price.

A word may have several spellings, which lie one after the other. Each begins at the point before the word,
and its end can be reached from the end of the one before. The same step skips a whole word.
"""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import kernel

DROPPED = -1
"""Stands for a slot: the position was left out while in step."""
PASSED = -2
"""Stands for a slot: the position was passed over while adrift."""
UNUSED = -3
"""Stands for a slot: the position is in a spelling that the path did not take."""

WILDCARD = 1
"""The letter that stands for any."""

WORD_START, LOOSE, TIGHT = range(3)
"""How a position is bound to the one before it."""

_PAIR, _SLOT, _POSITION, _SWITCH, _SKIP = range(5)  # the step that led into a cell


class SlotCosts(NamedTuple):
    """What each of S slots costs, all in float32.

    Attributes:
        letters: int32 [S, K], the candidates.
        pair: [S, K], to be read as that candidate.
        unheard: [S], to be read as any other letter, and the most for a candidate.
        wildcard: [S], to be read as a wildcard.
        bond: [S, 3], added to either, for a position with each kind of bond.
        extra: [S, 3], to be left out while in step, before a position with each kind of bond.
        passed: [S], to be passed over while adrift.
        switch: [S + 1], to change between in step and adrift before the slot.
    """

    letters: np.ndarray
    pair: np.ndarray
    unheard: np.ndarray
    wildcard: np.ndarray
    bond: np.ndarray
    extra: np.ndarray
    passed: np.ndarray
    switch: np.ndarray


# Entry p describes the point after p positions: the position that ends there, and the bond to the next one.
# That position begins at point p - back. If `skip` is not 0, point p - skip leads here for the `toll`.
POINT = np.dtype(
    [
        *((name, "i4") for name in ("letter", "bond", "back", "skip")),
        *((name, "f4") for name in ("drop", "passed", "switch", "toll")),
    ],
    align=True,
)


def cheapest_edits(
    slots: SlotCosts, points: np.ndarray, band: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, float]:
    """The cheapest path in the band: each position's slot, or `DROPPED`, `PASSED` or `UNUSED`; and its cost.

    Args:
        points: `POINT` [P + 1].
        band: the range of points to search after each number of slots; neither end ever falls.
    """
    low, high = band
    steps = np.empty((high - low).sum(), np.uint8)
    in_step, adrift, diagonals = np.full((3, len(points)), np.inf)
    pair = np.full(max(slots.letters.max(), points["letter"].max(), WILDCARD) + 1, np.inf, np.float32)
    _fill(slots, points, low, high, pair, in_step, adrift, diagonals, steps)
    paired = np.full(len(points) - 1, UNUSED)
    _trace(steps, points, low, high, paired)
    return paired, float(in_step[-1])


@kernel(_nrt=False)
def _fill(
    slots: SlotCosts,
    points: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    pair: np.ndarray,
    in_step: np.ndarray,
    adrift: np.ndarray,
    diagonals: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Row r holds the costs after r slots. Each cell's `steps` has three bits for each of its two states.

    The rows share `in_step` and `adrift`. `diagonals` keeps what the row before offers to a pairing.
    """
    cell = np.uint64(0)
    for row in range(len(low)):
        slot = max(row - 1, 0)  # row 0 has none, and finds only infinite costs before it
        for k in range(slots.letters.shape[1] - 1, -1, -1):  # the best comes first, and must stay
            pair[slots.letters[slot, k]] = slots.pair[slot, k]
        bond, switch, unheard = slots.bond[slot], slots.switch[row], slots.unheard[slot]
        extra, passed, wildcard = slots.extra[slot], slots.passed[slot], slots.wildcard[slot]

        diagonal = left = left_adrift = np.inf
        for p in range(np.uint64(low[row]), np.uint64(high[row])):
            point = points[p]
            if point.back != 1 or p == low[row]:
                source = np.int64(p) - point.back
                diagonal = left = left_adrift = np.inf
                if source >= low[row]:
                    diagonal, left, left_adrift = diagonals[source], in_step[source], adrift[source]
                elif source >= low[slot]:
                    diagonal = in_step[source] + bond[points[source].bond]
            reading = wildcard if point.letter == WILDCARD else min(pair[np.uint32(point.letter)], unheard)
            cost, step = diagonal + reading, _PAIR
            other = in_step[p] + extra[point.bond]
            cost, step = (other, _SLOT) if other < cost else (cost, step)
            other = left + point.drop if cell else 0.0
            cost, step = (other, _POSITION) if other < cost else (cost, step)

            drift, drift_step = adrift[p] + passed, _SLOT
            other = left_adrift + point.passed
            drift, drift_step = (other, _POSITION) if other < drift else (drift, drift_step)

            if point.bond == WORD_START:
                source = np.int64(p) - point.skip
                if point.skip and source >= low[row]:
                    if in_step[source] + point.toll <= cost:
                        cost, step = in_step[source] + point.toll, _SKIP
                    if adrift[source] + point.toll <= drift:
                        drift, drift_step = adrift[source] + point.toll, _SKIP
                price = switch + point.switch
                if drift + price < cost:
                    cost, step = drift + price, _SWITCH
                elif cost + price < drift:
                    drift, drift_step = cost + price, _SWITCH

            diagonals[p] = diagonal = in_step[p] + bond[point.bond]
            in_step[p], adrift[p], steps[cell] = cost, drift, step | drift_step << 3
            left, left_adrift = cost, drift
            cell += np.uint64(1)
        for k in range(slots.letters.shape[1]):
            pair[slots.letters[slot, k]] = np.inf


@kernel(_nrt=False)
def _trace(
    steps: np.ndarray, points: np.ndarray, low: np.ndarray, high: np.ndarray, paired: np.ndarray
) -> None:
    row, p, is_adrift = len(low) - 1, len(paired), False
    row_end = len(steps)
    while p > 0:
        step = steps[row_end - (high[row] - p)] >> 3 * is_adrift & 7
        if step == _SWITCH:
            is_adrift = not is_adrift
        elif step == _SKIP:
            p -= points[p].skip
        else:
            if step != _SLOT:
                paired[p - 1] = row - 1 if step == _PAIR else PASSED if is_adrift else DROPPED
                p -= points[p].back
            if step != _POSITION:
                row_end -= high[row] - low[row]
                row -= 1
