"""The kernels of the prefix beam search."""

from typing import NamedTuple

import numpy as np

from latticework._jit import inline, kernel
from latticework.lm.scorer import ROOT
from latticework.search.fusion import NONE, Fusion, close_word, continues_word, read_word, spell_token
from latticework.search.history import EMPTY_TEXT
from latticework.search.hotwords import Matcher, match_end, match_token
from latticework.search.prefixes import Beam, admit, clear_table, find_twin, keep_best, log_add, mix, select
from latticework.search.words import Spellings
from latticework.trellis.frames import Frames
from latticework.trellis.keyframes import KeyFrames

NO_TEXT = 1
_TOKEN_BITS = np.uint64(21)
_RECOMBINE_EVERY = 32
_SAME_WORD, _NEW_WORD, _NEW_SENTENCE = range(3)


class Rules(NamedTuple):
    spellings: Spellings
    fusion: Fusion
    matcher: Matcher
    blank: int
    word_bonus: float
    pause: int
    token_width: float


@kernel(_nrt=False)
def advance(rules, beam, spikes, links, limit, frames, keys, first, offset):
    tally = beam.tally[0]
    for key in range(first, len(keys.is_run)):
        if tally.nodes + 3 * beam.size > limit:
            return key
        t = keys.starts[key]
        if keys.is_run[key]:
            tally.silence += keys.blank_scores[key]
            for i in range(tally.live):
                beam.live[i].in_blank, beam.live[i].in_token = beam.live[i].total, -np.inf
        else:
            row, normalizer = frames.scores[t], np.float64(frames.normalizers[t])
            _stay(beam, row, normalizer, keys.blank_scores[key], offset + t)
            for i in range(_likely_tokens(beam, row, frames.peaks[t] - rules.token_width, rules.blank)):
                token = beam.tokens[i]
                _extend(rules, beam, spikes, links, token, row[token] - normalizer, offset + t)
            tally.live = keep_best(beam, beam.live)
        due = keys.is_run[key] or tally.live == beam.size or (offset + t + 1) % _RECOMBINE_EVERY == 0
        if due and tally.live > 1 and beam.width < np.inf:
            _recombine(beam, spikes, links, rules.blank)
    return len(keys.is_run)


@inline
def _likely_tokens(beam, row, floor, blank):
    count = 0
    for token in range(len(row)):
        if row[token] > floor and token != blank:
            beam.tokens[count], beam.scratch[count] = token, row[token]
            if row[token] > row[beam.tokens[0]]:
                beam.tokens[0], beam.tokens[count] = token, beam.tokens[0]
            count += 1
    return count


@inline
def _stay(beam, row, normalizer, blank_score, t):
    tally = beam.tally[0]
    tally.fresh, tally.cutoff = 0, -np.inf
    clear_table(beam)
    for i in range(tally.live):
        beam.live[i].saved = EMPTY_TEXT
        beam.fresh[i] = beam.live[i]
        prefix = beam.fresh[i]
        repeat = row[prefix.token] - normalizer
        prefix.in_blank, prefix.in_token = prefix.total + blank_score, prefix.in_token + repeat
        prefix.total = log_add(prefix.in_blank, prefix.in_token)
        if prefix.in_token > prefix.in_blank:
            prefix.end, prefix.peak = t + 1, max(prefix.peak, repeat)
        admit(beam)


@inline
def _extend(rules, beam, spikes, links, token, score, t):
    tally = beam.tally[0]
    writes = rules.spellings.offsets[token + 1] > rules.spellings.offsets[token]
    for i in range(tally.live):
        parent = beam.live[i]
        total = (parent.in_blank if token == parent.token else parent.total) + score
        if total <= tally.cutoff:
            continue
        opens = writes and (rules.spellings.starts_word[token] or not parent.in_word)
        first = _NEW_WORD if opens and not continues_word(rules.fusion, parent.node, token) else _SAME_WORD
        last = (
            _SAME_WORD
            if not opens
            else _NEW_SENTENCE
            if t - parent.last_heard > rules.pause and parent.text != NO_TEXT
            else _NEW_WORD
        )
        for link in range(first, last + 1):
            if tally.fresh == len(beam.fresh):
                _thin_out(beam)
            beam.fresh[tally.fresh] = parent
            child = beam.fresh[tally.fresh]
            child.total = (
                total + _score_token(rules, child, token, link) + (rules.word_bonus if opens else 0.0)
            )
            if child.total <= tally.cutoff:
                continue
            _write_token(rules.spellings, child, token, opens)
            child.in_blank, child.in_token = -np.inf, child.total
            child.past = _save(beam, spikes, links, parent)
            child.start, child.end, child.peak = t, t + 1, score
            child.last_heard = t if writes else parent.last_heard
            admit(beam)


@inline
def _score_token(rules, prefix, token, link):
    fusion = rules.fusion
    total = 0.0
    if link != _SAME_WORD:
        total, prefix.context = close_word(fusion, prefix.context, prefix.node)
        prefix.node = ROOT
        between = fusion.eos if link == _NEW_SENTENCE else fusion.space
        if between != NONE and prefix.text != NO_TEXT:
            score, context = read_word(fusion, prefix.context, between)
            prefix.context = fusion.start if link == _NEW_SENTENCE else context
            total += score
    spelled, prefix.context, prefix.node = spell_token(fusion, prefix.context, prefix.node, token)
    bonus, prefix.match = match_token(rules.matcher, prefix.match, token)
    return total + spelled + bonus


@inline
def _write_token(spellings, prefix, token, opens):
    first, last = spellings.offsets[token], spellings.offsets[token + 1]
    if opens:
        prefix.text = mix(prefix.text, np.int64(32))
    for i in range(first, last):
        prefix.text = mix(prefix.text, np.int64(spellings.characters[i]))
    if last > first or spellings.starts_word[token]:
        prefix.in_word = last > first and not spellings.ends_word[token]
    prefix.token = token
    prefix.recent = prefix.recent << _TOKEN_BITS | np.uint64(token)


@inline
def _save(beam, spikes, links, prefix):
    if prefix.saved == EMPTY_TEXT:
        prefix.saved = node = beam.tally[0].nodes
        beam.tally[0].nodes += 1
        spike = spikes[node]
        spike.token, spike.start, spike.end, spike.score = prefix.token, prefix.start, prefix.end, prefix.peak
        links[node].parent, links[node].rival = prefix.past, EMPTY_TEXT
    return prefix.saved


@inline
def _thin_out(beam):
    tally = beam.tally[0]
    tally.fresh = keep_best(beam, beam.fresh)
    clear_table(beam)
    for i in range(tally.fresh):
        find_twin(beam, beam.fresh, i, np.bool_(True))


@inline
def _recombine(beam, spikes, links, blank):
    tally = beam.tally[0]
    clear_table(beam)
    count = 0
    for i in range(tally.live):
        beam.live[count] = beam.live[i]
        twin = find_twin(beam, beam.live, count, np.bool_(False))
        if twin == count:
            count += 1
            continue
        winner, new = beam.live[twin], beam.live[count]
        rival, gap = new.past, new.total - winner.total
        if gap > 0:
            rival = winner.past
            beam.live[twin] = new
        spike, link = spikes[tally.nodes], links[tally.nodes]
        spike.token, spike.start, spike.score = blank, spikes[winner.past].start, -abs(gap)
        link.parent, link.rival = winner.past, rival
        winner.past = tally.nodes
        tally.nodes += 1
    tally.live = count


@kernel(_nrt=False)
def conclude(rules, beam, spikes, links, final, tips, scores):
    tally = beam.tally[0]
    tally.fresh = 0
    clear_table(beam)
    for i in range(tally.live):
        beam.fresh[tally.fresh] = beam.live[i]
        prefix = beam.fresh[tally.fresh]
        prefix.saved = EMPTY_TEXT
        _save(beam, spikes, links, prefix)
        if final:
            closing, context = close_word(rules.fusion, prefix.context, prefix.node)
            prefix.total += closing + match_end(rules.matcher, prefix.match)
            if rules.fusion.eos != NONE:
                prefix.total += read_word(rules.fusion, context, rules.fusion.eos)[0]
        prefix.in_blank, prefix.in_token = -np.inf, prefix.total
        prefix.token = prefix.context = prefix.node = prefix.match = prefix.in_word = 0
        admit(beam)
    for i in range(tally.fresh):
        tips[i], scores[i] = beam.fresh[i].saved, beam.fresh[i].total + tally.silence
    return tally.fresh
