"""The hypotheses of a prefix beam search, and the sets that hold them."""

from typing import NamedTuple

import numpy as np

from latticework._kernels.jit import inline
from latticework._kernels.simd import exp, log

PREFIX = np.dtype(
    [
        # Scores hold the language model and the hotwords too. float64 keeps its digits over any length.
        ("total", "f8"),  # of all the paths that spell the prefix
        ("in_blank", "f8"),  # of those that end in a blank
        ("in_token", "f8"),  # of those that end in the last token
        # Two prefixes are the same if these six are.
        ("text", "u8"),  # a hash of the characters so far
        ("token", "i4"),  # the last one
        ("context", "i4"),  # the n-gram state
        ("node", "i4"),  # in the trie of the language model's words
        ("match", "i4"),  # the hotword state
        ("in_word", "?"),  # the next token may add to the last word
        ("recent", "u8"),  # the last three tokens
        # The last token's spike, which may still grow, and the history node that comes before it.
        ("start", "i4"),
        ("end", "i4"),
        ("peak", "f4"),
        ("past", "i4"),
        ("saved", "i4"),  # a history node that holds this spike as it now is, or 0
        ("last_heard", "i4"),  # the frame after the last token that wrote something, or 0
    ],
    align=True,
)

TALLY = np.dtype(
    [
        ("live", "i8"),  # prefixes in `Beam.live`
        ("fresh", "i8"),  # prefixes in `Beam.fresh`
        ("stamp", "i8"),  # `Beam.table` holds stamp + index; anything lower is an empty slot
        ("cutoff", "f8"),  # a fresh prefix below this will not survive the frame
        ("silence", "f8"),  # the score of the runs of blanks, which all prefixes share
    ]
)

_MIX = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


class Beam(NamedTuple):
    """A stream's buffers. Each frame turns the `live` prefixes into `fresh` ones, and keeps the best."""

    live: np.ndarray  # PREFIX
    fresh: np.ndarray  # PREFIX
    table: np.ndarray  # int64, a hash table; its size is a power of 2
    tokens: np.ndarray  # int32 [V], those worth trying in this frame
    scratch: np.ndarray  # float64
    tally: np.ndarray  # one TALLY
    size: int  # the most prefixes that survive a frame
    width: float  # how far they may fall behind the best, in nats
    token_width: float  # how far a token may fall behind the best of its frame


def new_beam(size: int, width: float, token_width: float, columns: int) -> Beam:
    """Buffers that hold one live prefix, with every field 0."""
    room = 4 * size
    tally = np.zeros(1, TALLY)
    tally["live"] = 1
    table = np.zeros(2 << room.bit_length(), np.int64)
    tokens, scratch = np.empty(columns, np.int32), np.empty(max(room, columns))
    return Beam(
        np.zeros(size, PREFIX),
        np.empty(room, PREFIX),
        table,
        tokens,
        scratch,
        tally,
        size,
        width,
        token_width,
    )


@inline
def log_add(a: float, b: float) -> float:
    high, gap = max(a, b), -abs(a - b)
    return high + log(np.float32(1) + exp(np.float32(gap))) if gap > -17 else high


@inline
def mix(digest: np.uint64, value: int | np.integer) -> np.uint64:
    mixed = (digest ^ np.uint64(value)) * _MIX
    return mixed ^ (mixed >> _HALF)


@inline
def same_state(a: np.record, b: np.record) -> bool:
    """Whether any tokens that follow add the same score to both."""
    return (
        (a.token == b.token)
        & (a.context == b.context)
        & (a.node == b.node)
        & (a.match == b.match)
        & (a.in_word == b.in_word)
    )


@inline
def clear_table(beam: Beam) -> None:
    beam.tally[0].stamp += len(beam.fresh)


@inline
def find_twin(beam: Beam, prefixes: np.ndarray, index: int, by_text: bool) -> int:
    """An earlier prefix in the same state, with the same text or else the same recent tokens.

    If the table has none, this one is entered, and its own index is returned.
    """
    prefix, stamp, mask = prefixes[index], beam.tally[0].stamp, len(beam.table) - 1
    key = prefix.text if by_text else prefix.recent
    slot = np.int64(mix(key, prefix.context + (prefix.token << 32))) & mask
    while beam.table[slot] >= stamp:
        other = prefixes[beam.table[slot] - stamp]
        if (other.text if by_text else other.recent) == key and same_state(prefix, other):
            return beam.table[slot] - stamp
        slot = (slot + 1) & mask
    beam.table[slot] = stamp + index
    return index


@inline
def admit(beam: Beam) -> None:
    """Take in the prefix just past the end of `fresh`, whose paths all end in its token if it has a twin."""
    tally = beam.tally[0]
    new = beam.fresh[tally.fresh]
    index = find_twin(beam, beam.fresh, tally.fresh, np.bool_(True))
    kept = beam.fresh[index]
    if index == tally.fresh:
        tally.fresh += 1
    else:
        in_blank, in_token = kept.in_blank, log_add(kept.in_token, new.in_token)
        if new.total > kept.total:  # times follow the likelier path
            beam.fresh[index] = new
        kept.in_blank, kept.in_token, kept.total = in_blank, in_token, log_add(in_blank, in_token)
    tally.cutoff = max(tally.cutoff, kept.total - beam.width)


@inline
def keep_best(beam: Beam, into: np.ndarray) -> int:
    """Copy the fresh prefixes that survive to the start of `into`, and count them. Ties go to the first."""
    tally = beam.tally[0]
    ties = beam.size
    if tally.fresh > beam.size:
        for i in range(tally.fresh):
            beam.scratch[i] = beam.fresh[i].total
        tally.cutoff = max(tally.cutoff, select(beam.scratch, tally.fresh, beam.size))
        for i in range(tally.fresh):
            ties -= beam.fresh[i].total > tally.cutoff
    count = 0
    for i in range(tally.fresh):
        total = beam.fresh[i].total
        if total > tally.cutoff or (total == tally.cutoff and ties > 0 and total > -np.inf):
            ties -= total == tally.cutoff
            into[count] = beam.fresh[i]
            count += 1
    return count


@inline
def make_room(beam: Beam) -> None:
    """Prune the fresh prefixes in the middle of a frame."""
    tally = beam.tally[0]
    tally.fresh = keep_best(beam, beam.fresh)
    clear_table(beam)
    for i in range(tally.fresh):
        find_twin(beam, beam.fresh, i, np.bool_(True))


@inline(forceinline=False)
def select(values: np.ndarray, count: int, rank: int) -> float:
    """The `rank`-th highest (from 1) of the first `count` values, which it reorders. Hoare's method."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[rank - 1], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank - 1 else low, right if left > rank - 1 else high
    return values[rank - 1]
