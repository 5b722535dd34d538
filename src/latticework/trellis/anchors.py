"""Where two long letter sequences surely agree, and the band of cells around those places."""

import numpy as np

from latticework._kernels.jit import inline, kernel

_SEED_BITS = 30  # a seed is a run of letters that carries about this much information
_COPIES = 32  # of a seed that the text repeats, only so many are tried
_JUMP = 4  # the seeds that a chain must gain to pay for leaving its diagonal
_DRIFT = 16  # letters by which misheard words can move a chain off its diagonal
_REACH = 400  # letters over which a chain goes on without a seed

_MARGIN = 24  # positions searched on each side of an anchor
_RETAKE = 200  # letters by which a jump may be moved, when the words before it come again after it
_LARGEST_BOX = 1_000_000  # cells between two anchors that are searched in full
_THIN_BOX = 64  # and so is a box with a side this short
_CORNER = 500  # the side of the square that is searched at each end of a larger box


def find_anchors(heard: np.ndarray, written: np.ndarray, word_starts: np.ndarray) -> np.ndarray:
    """Pairs [N, 2] of indices into `heard` and `written`, both rising, at which the same letters begin.

    Only the indices `word_starts` of `written` are tried. The time is O(n log n), with repeats too.
    """
    shares = np.bincount(written) / len(written)
    bits_per_letter = -np.log2(shares @ shares)
    length = int(np.ceil(_SEED_BITS / np.clip(bits_per_letter, 2.5, 10)))
    if min(len(heard), len(written)) < length:
        return np.empty((0, 2), np.int64)
    word_starts = word_starts[word_starts <= len(written) - length]
    seeds = _seeds(_hashes(heard, length), _hashes(written, length)[word_starts], word_starts)
    return seeds[_best_chain(seeds, len(heard), len(written))]


def _hashes(letters: np.ndarray, length: int) -> np.ndarray:
    """A number for each run of `length` letters. A collision would only propose a poor anchor."""
    hashes = np.zeros(len(letters) - length + 1, np.int64)
    for offset in range(length):
        hashes = hashes * 1_000_003 + letters[offset : offset + len(hashes)]
    return hashes


def _seeds(heard: np.ndarray, written: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Pairs (index into `heard`, place) with equal hashes, by rising index and then by falling place."""
    order = np.argsort(written, kind="stable")
    written, places = written[order], places[order]
    order = np.argsort(heard, kind="stable")
    heard = heard[order]
    first, stop = np.searchsorted(written, heard), np.searchsorted(written, heard, "right")
    order, heard, first, copies = (each[first < stop] for each in (order, heard, first, stop - first))

    # The copy that was heard a third of the way through is likely a third of the way through the text's.
    earliest = np.searchsorted(heard, heard)
    progress = (np.arange(len(heard)) - earliest + 0.5) / (np.searchsorted(heard, heard, "right") - earliest)
    tried = np.minimum(copies, _COPIES)
    last = first + np.clip((progress * copies).astype(np.int64) + tried // 2, tried - 1, copies - 1)

    by_time = np.argsort(order)
    order, last, tried = order[by_time], last[by_time], tried[by_time]
    copy = np.repeat(last + np.cumsum(tried) - tried, tried) - np.arange(tried.sum())
    return np.column_stack([np.repeat(order, tried), places[copy]])


def _best_chain(seeds: np.ndarray, heard: int, written: int) -> np.ndarray:
    """A mask of the seeds that form the best rising chain: one point a seed, less `_JUMP` for each jump.

    That price keeps a refrain with its own verse.
    """
    chosen = np.zeros(len(seeds), np.bool_)
    scores, before = np.zeros((2, len(seeds) + 1), np.int32)
    tree, lanes = np.full(written + 1, -1, np.int32), np.full((heard + written) // _DRIFT + 3, -1, np.int32)
    _chain(seeds, heard, scores, before, tree, lanes, chosen)
    return chosen


@inline(_nrt=False)
def _lane(seeds: np.ndarray, seed: int, heard: int) -> int:
    return (seeds[seed, 1] - seeds[seed, 0] + heard) // _DRIFT + 1


@kernel(_nrt=False)
def _chain(
    seeds: np.ndarray,
    heard: int,
    scores: np.ndarray,
    before: np.ndarray,
    tree: np.ndarray,
    lanes: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """`tree` is a Fenwick tree of the best seed before each place, and `lanes` has the best on each diagonal.

    Seed -1 stands for none, and has the score 0.
    """
    best, entered = -1, 0
    for seed in range(len(seeds)):
        index, place = seeds[seed, 0], seeds[seed, 1]
        # Seeds of one index cannot follow each other, so none may take a lane from the others' forerunner.
        while seeds[entered, 0] < index:
            lane = _lane(seeds, entered, heard)
            if scores[entered] >= scores[lanes[lane]] or seeds[entered, 0] - seeds[lanes[lane], 0] > _REACH:
                lanes[lane] = entered
            entered += 1

        source, node = -1, place
        while node > 0:
            if scores[tree[node]] > scores[source]:
                source = tree[node]
            node &= node - 1
        score = scores[source] - _JUMP
        if score <= 0:
            source, score = -1, 0

        # A jump wins a tie. So it comes as late as it can: after a refrain, not in the middle of it.
        lane = _lane(seeds, seed, heard)
        for near in lanes[lane - 1 : lane + 2]:
            if scores[near] > score and 0 < index - seeds[near, 0] <= _REACH and seeds[near, 1] < place:
                source, score = near, scores[near]
        scores[seed], before[seed] = score + 1, source

        node = place + 1
        while node < len(tree) and scores[seed] > scores[tree[node]]:
            tree[node] = seed
            node += node & -node
        if scores[seed] > scores[best]:
            best = seed
    while best >= 0:
        chosen[best] = True
        best = before[best]


def band_around(anchors: np.ndarray, rows: int, positions: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row from 0 to `rows`, the first position to search and the one after the last.

    The band holds a path from (0, 0) to (`rows`, `positions`), and its area is linear in their sum.
    """
    corners = np.vstack([[0, 0], anchors, [rows, positions]])
    sides = np.diff(corners, axis=0)
    margins = np.full(rows + 1, _MARGIN)
    jumps = np.minimum(np.abs(sides[:, 0] - sides[:, 1]), _RETAKE)
    for box in np.flatnonzero(jumps > _MARGIN // 2):
        for row in corners[box : box + 2, 0]:
            near = margins[max(row - jumps[box], 0) : row + jumps[box]]
            np.maximum(near, _MARGIN + jumps[box], out=near)

    # So much speech without one anchor is not in the text. Only its two ends are searched.
    large = np.flatnonzero((sides.prod(axis=1) > _LARGEST_BOX) & (sides.min(axis=1) > _THIN_BOX))
    inset = np.minimum(sides[large] // 2, _CORNER)
    near_end, far_end = corners[large] + inset, corners[large + 1] - inset
    detours = np.stack([near_end, np.column_stack([far_end[:, 0], near_end[:, 1]]), far_end], axis=1)
    corner_rows, places = np.insert(corners, np.repeat(large + 1, 3), detours.reshape(-1, 2), axis=0).T

    each_row = np.arange(rows + 1)
    low = places.take(np.searchsorted(corner_rows, each_row) - 1, mode="clip") - margins
    high = places.take(np.searchsorted(corner_rows, each_row, "right"), mode="clip") + margins
    low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    return np.maximum(low, 0), np.minimum(high, positions) + 1
