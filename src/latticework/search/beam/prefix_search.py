"""The kernels of the prefix beam search (Hannun et al. 2014): each frame, and the end of the text."""

from typing import Any, NamedTuple

import numpy as np

from latticework._kernels.jit import inline, kernel
from latticework.lm.trie import BOUNDARY
from latticework.search.beam.fusion import (
    Fusion,
    close_sentence,
    close_word,
    may_join,
    read_space,
    spell_token,
)
from latticework.search.beam.history import EMPTY_TEXT, Nodes, add_fork, add_node
from latticework.search.beam.matcher import Matcher, match_end, match_token
from latticework.search.beam.pieces import Pieces
from latticework.search.beam.prefixes import (
    Beam,
    admit,
    clear_table,
    find_twin,
    keep_best,
    log_add,
    make_room,
    mix,
    select,
)
from latticework.trellis.frames import Frames
from latticework.trellis.keyframes import KeyFrames

NODES_PER_PREFIX = 3
"""The most history nodes that one frame, and then `conclude`, add for each place in the beam."""

# How the language model may take a token that begins a word of the text.
_SAME_WORD, _NEW_WORD, _NEW_SENTENCE = range(3)
_RECOMBINE_EVERY = 32  # frames
_TOKEN_BITS, _THREE_TOKENS = np.uint64(21), np.uint64(2**63 - 1)


class Rules(NamedTuple):
    """All that a decoder's streams share."""

    pieces: Pieces
    fusion: Fusion
    matcher: Matcher
    blank: int
    word_bonus: float
    pause: int  # a sentence may end where no token writes anything for more frames than this


@kernel(_nrt=False)
def advance(
    rules: Rules, beam: Beam, nodes: Nodes, frames: Frames, keys: KeyFrames, first: int, offset: int
) -> int:
    """Search from key frame `first` until the history is full, and return the key frame reached.

    `offset` is the number of frames that came before `frames`.
    """
    tally = beam.tally[0]
    for key in range(first, len(keys.is_run)):
        if nodes.used[0] + NODES_PER_PREFIX * beam.size > nodes.limit:
            return key
        t = keys.starts[key]
        if keys.is_run[key]:
            tally.silence += keys.blank_scores[key]
            for i in range(tally.live):
                beam.live[i].in_blank, beam.live[i].in_token = beam.live[i].total, -np.inf
        else:
            row, normalizer = frames.scores[t], np.float64(frames.normalizers[t])
            floor = np.float32(frames.peaks[t] - beam.token_width)
            _stay(beam, row, normalizer, floor, rules.blank, offset + t)
            for i in range(_pick_tokens(beam, row, floor, rules.blank)):
                token = beam.tokens[i]
                _extend(rules, beam, nodes, token, row[token] - normalizer, offset + t)
            tally.live = keep_best(beam, beam.live)
        # After a run of blanks, recombining loses next to nothing. Elsewhere it waits until it is needed.
        is_due = keys.is_run[key] or tally.live == beam.size or (offset + t + 1) % _RECOMBINE_EVERY == 0
        if is_due and tally.live > 1 and beam.width < np.inf:
            _recombine(beam, nodes, rules.blank)
    return len(keys.is_run)


@inline
def _pick_tokens(beam: Beam, row: np.ndarray, floor: np.float32, blank: int) -> int:
    """List the tokens that reach the floor, or the best `beam.size` of them, with the very best first."""
    count, start, stop = 0, 0, len(row)
    while True:  # from both ends inwards
        first, last = _outermost(row[start:stop], floor, blank - start)
        if last < 0:
            break
        start, stop = start + first + 1, start + last
        beam.tokens[count], beam.tokens[count + 1] = start - 1, stop
        count += 1 + (last > first)
    for i in range(count):
        beam.scratch[i] = row[beam.tokens[i]]
    if count > beam.size:
        floor = np.float32(select(beam.scratch, count, beam.size))
    kept = 0
    for i in range(count):
        token = beam.tokens[i]
        if row[token] >= floor:
            beam.tokens[kept] = token
            if row[token] > row[beam.tokens[0]]:
                beam.tokens[0], beam.tokens[kept] = token, beam.tokens[0]
            kept += 1
    return kept


@inline
def _outermost(scores: np.ndarray, floor: np.float32, skipped: int) -> tuple[Any, Any]:
    """The first and last index that reach the floor, or -1 for the last. Unlike a filter, this vectorises."""
    first, last = np.int32(len(scores)), np.int32(-1)
    for i in range(len(scores)):
        index = np.int32(i)
        reaches = (scores[i] >= floor) & (index != np.int32(skipped))
        first = min(first, index if reaches else np.int32(len(scores)))
        last = max(last, index if reaches else np.int32(-1))
    return first, last


@inline
def _stay(beam: Beam, row: np.ndarray, normalizer: float, floor: np.float32, blank: int, t: int) -> None:
    """Begin a frame with the prefixes that do not grow: they take a blank, or their last token again."""
    tally = beam.tally[0]
    tally.fresh, tally.cutoff = 0, -np.inf
    clear_table(beam)
    blank_score = row[blank] - normalizer if row[blank] >= floor else -np.inf
    for i in range(tally.live):
        old, new = beam.live[i], beam.fresh[tally.fresh]
        old.saved = EMPTY_TEXT
        repeat_score = row[old.token] - normalizer if row[old.token] >= floor else -np.inf
        in_blank, in_token = old.total + blank_score, old.in_token + repeat_score
        if max(in_blank, in_token) == -np.inf:
            continue
        beam.fresh[tally.fresh] = old
        new.in_blank, new.in_token, new.total = in_blank, in_token, log_add(in_blank, in_token)
        if in_token > in_blank:
            new.end, new.peak = t + 1, max(new.peak, repeat_score)
        admit(beam)


@inline
def _extend(rules: Rules, beam: Beam, nodes: Nodes, token: int, score: float, t: int) -> None:
    """Add the token, whose log-probability is `score`, to each live prefix."""
    tally, pieces = beam.tally[0], rules.pieces
    writes = pieces.offsets[token + 1] > pieces.offsets[token]
    for i in range(tally.live):
        parent = beam.live[i]
        total = score + (parent.in_blank if token == parent.token else parent.total)
        if total <= tally.cutoff:
            continue
        opens_word = writes and (pieces.starts_word[token] or not parent.in_word)
        first = last = _SAME_WORD
        if opens_word:
            total += rules.word_bonus
            first = _SAME_WORD if may_join(rules.fusion, parent.node, token) else _NEW_WORD
            last = _NEW_SENTENCE if 0 < parent.last_heard < t - rules.pause else _NEW_WORD
        for reading in range(first, last + 1):
            if tally.fresh == len(beam.fresh):
                make_room(beam)
            beam.fresh[tally.fresh] = parent
            child = beam.fresh[tally.fresh]
            child.total = total + _score_token(rules, child, token, reading)
            if child.total > tally.cutoff:
                _write_token(pieces, child, token, opens_word)
                child.in_blank, child.in_token = -np.inf, child.total
                child.past, child.start, child.end, child.peak = _save_spike(nodes, parent), t, t + 1, score
                child.last_heard = t + 1 if writes else parent.last_heard
                admit(beam)


@inline
def _score_token(rules: Rules, prefix: np.record, token: int, reading: int) -> float:
    """Move the prefix through the language model and the hotwords, and return what they add."""
    score = match_token(rules.matcher, prefix, token)
    if prefix.in_word and rules.pieces.starts_word[token]:
        score += read_space(rules.fusion, prefix)
    if reading != _SAME_WORD:
        score += close_word(rules.fusion, prefix)
    if reading == _NEW_SENTENCE:
        score += close_sentence(rules.fusion, prefix)
    return score + spell_token(rules.fusion, prefix, token)


@inline
def _write_token(pieces: Pieces, prefix: np.record, token: int, opens_word: bool) -> None:
    """Only the text enters the hash, so that its tokenisations and stray delimiters are summed."""
    first, last = pieces.offsets[token], pieces.offsets[token + 1]
    if opens_word:
        prefix.text = mix(prefix.text, np.int64(BOUNDARY))
    for i in range(first, last):
        prefix.text = mix(prefix.text, np.int64(pieces.symbols[i]))
    if last > first or pieces.starts_word[token]:
        prefix.in_word = last > first and not pieces.ends_word[token]
    prefix.token = token
    prefix.recent = (prefix.recent << _TOKEN_BITS | np.uint64(token)) & _THREE_TOKENS


@inline
def _save_spike(nodes: Nodes, prefix: np.record) -> int:
    """The history node of the prefix's last spike, made once in a frame for all of its children."""
    if prefix.saved == EMPTY_TEXT:
        prefix.saved = add_node(nodes, prefix.past, np.int32(EMPTY_TEXT))
        spike = nodes.spikes[prefix.saved]
        spike.token, spike.start, spike.end, spike.score = prefix.token, prefix.start, prefix.end, prefix.peak
    return prefix.saved


@inline
def _recombine(beam: Beam, nodes: Nodes, blank: int) -> None:
    """Of prefixes that differ only in a past that no score can see any more, keep the best.

    Otherwise old doubts would fill the beam of a long input. The others live on in the history, as rivals.
    """
    tally = beam.tally[0]
    clear_table(beam)
    count = 0
    for i in range(tally.live):
        beam.live[count] = beam.live[i]
        twin = find_twin(beam, beam.live, count, np.bool_(False))
        if twin == count:
            count += 1
            continue
        winner, newcomer = beam.live[twin], beam.live[count]
        rival, lead = newcomer.past, winner.total - newcomer.total
        if lead < 0:
            rival = winner.past
            beam.live[twin] = newcomer
        winner.past = add_fork(nodes, winner.past, rival, abs(lead), blank)
    tally.live = count


@kernel(_nrt=False)
def conclude(
    rules: Rules, beam: Beam, nodes: Nodes, is_final: bool, tips: np.ndarray, scores: np.ndarray
) -> int:
    """Fill in the last history node and the score of each distinct text, and count them.

    The search can go on afterwards. It then overwrites those nodes.
    """
    tally, used = beam.tally[0], nodes.used[0]
    tally.fresh = 0
    clear_table(beam)
    for i in range(tally.live):
        beam.fresh[tally.fresh] = beam.live[i]
        prefix = beam.fresh[tally.fresh]
        prefix.saved = EMPTY_TEXT
        _save_spike(nodes, prefix)
        if is_final:
            prefix.total += read_space(rules.fusion, prefix) if prefix.in_word else 0.0
            prefix.total += close_word(rules.fusion, prefix)
            prefix.total += close_sentence(rules.fusion, prefix) + match_end(rules.matcher, prefix)
        # From here on, nothing but the text tells two prefixes apart.
        prefix.token = prefix.context = prefix.node = prefix.match = prefix.in_word = 0
        prefix.in_blank, prefix.in_token = -np.inf, prefix.total
        admit(beam)
    for i in range(tally.fresh):
        tips[i], scores[i] = beam.fresh[i].saved, beam.fresh[i].total + tally.silence
    nodes.used[0] = used
    return tally.fresh
