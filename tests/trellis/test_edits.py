"""The anchors and the edit search, against plain versions of each."""

import functools

import numpy as np
import pytest

from latticework.trellis.anchors import band_around, find_anchors
from latticework.trellis.edits import (
    DROPPED,
    PASSED,
    POINT,
    UNUSED,
    WILDCARD,
    WORD_START,
    SlotCosts,
    cheapest_edits,
)


def cheapest(slots, points, low, high, paired=None):
    """The least cost of any path in the band, by recursion; if given, of those that agree with `paired`."""

    def reading(slot, letter):
        if letter == WILDCARD:
            return slots.wildcard[slot]
        return min([*slots.pair[slot][slots.letters[slot] == letter][:1], slots.unheard[slot]])

    def takes(p, end, how):
        """Whether `paired` has this for the position before `end`, and uses none of the others since `p`."""
        return paired is None or (paired[end - 1] == how and (paired[p : end - 1] == UNUSED).all())

    @functools.cache
    def rest(row, p, adrift, may_switch=True):
        if not low[row] <= p < high[row]:
            return np.inf
        has_slot, bond = row < len(low) - 1, points["bond"][p]
        options = [np.inf if has_slot or p < len(points) - 1 or adrift else 0]
        if may_switch and bond == WORD_START:
            options.append(slots.switch[row] + points["switch"][p] + rest(row, p, not adrift, False))
        if has_slot:
            options.append(
                (slots.passed[row] if adrift else slots.extra[row, bond]) + rest(row + 1, p, adrift)
            )
        for end, point in enumerate(points[p + 1 :], p + 1):
            if end - point["skip"] == p and point["bond"] == WORD_START and takes(p, end, UNUSED):
                options.append(point["toll"] + rest(row, end, adrift))
            if end - point["back"] == p and takes(p, end, PASSED if adrift else DROPPED):
                options.append(point["passed" if adrift else "drop"] + rest(row, end, adrift))
            if end - point["back"] == p and has_slot and not adrift and takes(p, end, row):
                cost = reading(row, point["letter"]) + slots.bond[row, bond]
                options.append(cost + rest(row + 1, end, False))
        return min(options)

    return rest(0, 0, False)


@pytest.mark.parametrize("seed", range(150))
def test_the_edits_are_the_cheapest_in_the_band(seed):
    rng = np.random.default_rng(seed)
    rows, positions = rng.integers(1, 12, 2)

    def costs(*shape, most=6):
        return rng.integers(0, most, shape).astype(np.float32)

    slots = SlotCosts(
        letters=rng.choice(np.array([0, 2, 3, 4], np.int32), (rows, 2)),
        pair=costs(rows, 2),
        unheard=3 + costs(rows),
        wildcard=costs(rows),
        bond=costs(rows, 3),
        extra=costs(rows, 3),
        passed=costs(rows, most=3),
        switch=costs(rows + 1),
    )
    points = np.zeros(positions + 1, POINT)
    for field, most in {"letter": 5, "drop": 8, "passed": 3, "bond": 3, "switch": 3, "toll": 9}.items():
        points[field] = costs(positions + 1, most=most)
    points["back"] = 1
    if seed % 2:  # some words have other spellings, or can be skipped
        reach = np.arange(1, positions + 1)
        points["skip"][1:] = np.minimum(rng.integers(0, 4, positions), reach)
        points["back"][1:] = np.minimum(rng.choice([1, 1, 2, 3], positions), reach)
    corners = np.sort([0, *rng.integers(0, positions + 1, rows), positions])
    margin = seed % 6 + 2 * (seed % 2)
    low, high = np.maximum(corners[:-1] - margin, 0), np.minimum(corners[1:] + margin, positions) + 1
    paired, cost = cheapest_edits(slots, points, (low, high))
    assert cheapest(slots, points, low, high, paired) == cheapest(slots, points, low, high) == cost < np.inf


def test_anchors_follow_a_text_through_cuts_and_insertions():
    rng = np.random.default_rng(0)
    written = rng.integers(1, 20, 50_000)
    origins = np.concatenate([np.arange(9_000, 12_000), np.full(5_000, -1), np.arange(30_000, 31_000)])
    heard = np.where(
        (origins < 0) | (rng.random(len(origins)) < 0.1), rng.integers(1, 20, len(origins)), written[origins]
    )
    anchors = find_anchors(heard, written, np.arange(0, len(written), 5))
    assert np.array_equal(origins[anchors[:, 0]], anchors[:, 1])
    assert np.histogram(anchors[:, 0], [0, 1000, 2000, 3000, 8000, 9000])[0].clip(0, 50).tolist() == [
        50,
        50,
        50,
        0,
        50,
    ]


@pytest.mark.parametrize("count", [0, 3, 50, 20_000])
@pytest.mark.parametrize("size", [(200_000, 150_000), (30_000, 2_000_000), (1_000_000, 20_000)])
def test_the_band_holds_a_path_and_grows_linearly(count, size):
    rng = np.random.default_rng(count)
    anchors = np.column_stack([np.sort(rng.choice(side, count, replace=False)) for side in size])
    low, high = band_around(anchors, *size)
    assert (low[0], high[-1]) == (0, size[1] + 1)
    assert min(np.diff(low).min(), np.diff(high).min(), (high[:-1] - low[1:]).min() - 1) >= 0
    assert (low[anchors[:, 0]] <= anchors[:, 1]).all() and (anchors[:, 1] < high[anchors[:, 0]]).all()
    assert (high - low).sum() < 500 * sum(size)
