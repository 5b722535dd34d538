"""What a graph search works with: its settings, and the buffers of one stream."""

from typing import Any, NamedTuple

import numpy as np

from latticework._kernels.containers import Buffer, new_buffer

f32: Any = np.float32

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
BINS = 128
LOOK_AHEAD = 8  # tokens or steps
LOWEST = f32(np.finfo(np.float32).min)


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


def new_tokens(rules: Rules, start: int, spare: Tokens | None = None) -> Tokens:
    """One token in the start state. It takes over the buffers of a `spare` from the same graph."""
    tokens = spare or Tokens(
        links=new_buffer(LINK, 1 << 16),
        slots=new_buffer(np.int32, 2048),
        active=new_buffer(np.int32, 1024),
        steps=new_buffer(_STEP, 4096),
        columns=new_buffer(np.int32, len(rules.loops)),
        counts=np.empty(BINS + 1, np.int32),
        tally=np.zeros(1, _TALLY),
    )
    tokens.links.items[0] = start, rules.blank, 0, 0, 0, STAY, -1, 0
    tokens.tally[0] = 0, 1, 0, 0, 0, False, False, True
    return tokens
