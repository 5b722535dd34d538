"""Prefix beam search with a language model and hotwords."""

import math

import numpy as np

from latticework.lm.ngram import NGramLM
from latticework.search import hotwords as hot
from latticework.search.fusion import compile_fusion, no_fusion
from latticework.search.history import History
from latticework.search.prefix_search import NO_TEXT, Rules, advance, conclude
from latticework.search.prefixes import PREFIX, TALLY, Beam
from latticework.search.words import frame_words, hypothesis_of, spellings_of
from latticework.trellis.frames import checked_frames
from latticework.trellis.keyframes import key_frames

P = dict(width=None, token=None, pause=25)


class BeamDecoder:
    def __init__(self, vocabulary, lm=None, hotwords=(), beam=24, lm_weight=0.4, word_bonus=None):
        self.vocabulary = vocabulary
        if lm is not None and not isinstance(lm, NGramLM):
            lm = NGramLM.load(lm)
        fusion = compile_fusion(lm, vocabulary, float(lm_weight)) if lm else no_fusion(vocabulary)
        matcher, self.unspellable = hot.compile_hotwords(hotwords, vocabulary, fusion.weight)
        self.size, self.width = int(min(beam, 1 << 14)), P["width"] or 2.5 * math.sqrt(beam)
        word_bonus = 4 * fusion.weight if word_bonus is None else word_bonus
        self.rules = Rules(
            spellings_of(vocabulary),
            fusion,
            matcher,
            vocabulary.blank,
            float(word_bonus),
            P["pause"] if lm else 1 << 40,
            P["token"] or 0.8 * self.width,
        )

    def stream(self):
        return BeamStream(self)

    def decode(self, log_probs):
        stream = self.stream()
        stream.advance(log_probs)
        return stream.finish()

    def nbest(self, log_probs, n):
        stream = self.stream()
        stream.advance(log_probs)
        return stream.nbest(n)


class BeamStream:
    def __init__(self, decoder):
        self.d = d = decoder
        room = 4 * d.size
        self.beam = Beam(
            np.zeros(d.size, PREFIX),
            np.empty(room, PREFIX),
            np.zeros(2 << room.bit_length(), np.int64),
            np.empty(len(d.vocabulary), np.int32),
            np.empty(max(room, len(d.vocabulary))),
            np.zeros(1, TALLY),
            d.size,
            d.width,
        )
        self.beam.live[0] = (
            0,
            0,
            -np.inf,
            NO_TEXT,
            d.vocabulary.blank,
            d.rules.fusion.start,
            0,
            hot.START,
            False,
            0,
            0,
            0,
            0,
            0,
            0,
            0,
        )
        self.beam.tally[0] = (1, 0, 1, 0, 0, 0)
        self.history = History(3 * d.size)
        self.frames = 0

    def advance(self, chunk):
        d, h, tally = self.d, self.history, self.beam.tally[0]
        frames = checked_frames(chunk, len(d.vocabulary), d.vocabulary.blank)
        keys = key_frames(frames, d.vocabulary.blank, math.exp(-d.rules.token_width))
        done = 0
        while (
            done := advance(d.rules, self.beam, h.spikes, h.links, h.limit, frames, keys, done, self.frames)
        ) < len(keys.is_run):
            h.size = int(tally["nodes"])
            tips = self.beam.live["past"][: tally["live"]]
            tips[:] = h.make_room(tips)
            tally["nodes"] = h.size
        self.frames += len(frames.scores)

    def _ends(self, final):
        h = self.history
        tips, scores = np.empty(self.d.size, np.int32), np.empty(self.d.size)
        nodes = self.beam.tally[0]["nodes"]
        count = conclude(self.d.rules, self.beam, h.spikes, h.links, final, tips, scores)
        self.beam.tally[0]["nodes"] = nodes
        return tips[:count], scores[:count]

    def _hypothesis(self, path, score):
        return hypothesis_of(frame_words(self.history.spikes.take(path), self.d.vocabulary), float(score))

    def finish(self, final=True):
        tips, scores = self._ends(final)
        best = scores.argmax()
        return self._hypothesis(self.history.path(int(tips[best])), scores[best])

    def partial(self):
        return self.finish(False)

    def nbest(self, n):
        found = {}
        for path, score in self.history.best_paths(*self._ends(True), 10 * n):
            each = self._hypothesis(path, score)
            found.setdefault(each.text, each)
            if len(found) == n:
                break
        return list(found.values())
