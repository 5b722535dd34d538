"""A beam search in progress."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latticework._kernels.dispatch import same_types
from latticework.search.beam import prefix_search
from latticework.search.beam.history import History
from latticework.search.beam.matcher import START
from latticework.search.beam.prefix_search import NODES_PER_PREFIX, Rules
from latticework.search.beam.prefixes import new_beam
from latticework.search.nbest import KeptInput, text_key, widened
from latticework.search.options import checked_count
from latticework.search.styling import UserSpellings
from latticework.search.word_chain import SettledWords
from latticework.search.words import frame_words, hypothesis_of, require_room
from latticework.transcript import FrameWord, Hypothesis
from latticework.trellis.frames import checked_frames
from latticework.trellis.keyframes import key_frames
from latticework.vocabulary import Vocabulary

MAX_BEAM = 1 << 14
"""The most prefixes that any beam holds, an infinite one too."""

# Detours can spell a text that is already in the list.
_PATHS_PER_TEXT = 10

advance, conclude = same_types(prefix_search.advance), same_types(prefix_search.conclude)


@dataclass(frozen=True)
class Search:
    """What a stream searches with. The last three are the limits of its `Beam`."""

    vocabulary: Vocabulary
    rules: Rules
    spellings: UserSpellings
    size: int
    width: float
    token_width: float

    def widened(self, factor: int, texts: int) -> "Search":
        """A search that reaches `factor` times as far, with room for this many texts."""
        size = min(max(self.size, factor * texts), MAX_BEAM)
        return replace(self, size=size, width=factor * self.width, token_width=factor * self.token_width)


class BeamStream:
    """Takes emissions in chunks of any size; the result is that of one chunk. For one thread at a time."""

    def __init__(self, search: Search, kept: KeptInput) -> None:
        self._search = search
        self._beam = new_beam(search.size, search.width, search.token_width, len(search.vocabulary))
        empty = self._beam.live[0]
        empty["in_token"], empty["token"] = -np.inf, search.rules.blank
        empty["context"], empty["match"] = search.rules.fusion.start, START
        self._history = History(NODES_PER_PREFIX * search.size)
        self._frames = 0
        self._kept = kept
        self._is_finished = False
        self._settled = SettledWords(max(search.spellings.longest, 1))

    def advance(self, chunk: Any) -> None:
        """Search the next frames, [T, V] log-probabilities or logits. A refused chunk changes nothing."""
        rules, beam, history = self._search.rules, self._beam, self._history
        frames = checked_frames(chunk, len(self._search.vocabulary), rules.blank)
        require_room(self._is_finished, self._frames + len(frames.scores))
        keys = key_frames(frames, rules.blank, math.exp(-beam.token_width))
        key = advance(rules, beam, history.nodes, frames, keys, 0, self._frames)
        while key < len(keys.is_run):
            pasts = self._pasts()
            pasts[:] = history.make_room(pasts)
            key = advance(rules, beam, history.nodes, frames, keys, key, self._frames)
        self._frames += len(frames.scores)
        self._kept.add(frames.scores)

    def partial(self) -> Hypothesis:
        """The best text so far. Its last word may be unfinished, and later frames may change its last few."""
        tip, score = self._best(is_final=False)
        words = self._words(self._history.spikes(tip, self._settled.since))
        return self._settled.partial(words, score, self._history.agreed_until(self._pasts().copy()))

    def take(self) -> tuple[FrameWord, ...]:
        """Remove the words that no later frame can change, and return them. Later results lack them."""
        history, pasts = self._history, self._pasts()
        path = history.path(self._best(is_final=False)[0])
        spikes = history.nodes.spikes.take(path)
        words, cut = self._settled.take(spikes, self._words, history.agreed_until(pasts.copy()))
        if words:
            pasts[:] = history.forget_before(int(path[cut]), pasts)
            self._kept = KeptInput([])
        return words

    def finish(self) -> Hypothesis:
        """End the input, and return the best text."""
        self._is_finished = True
        tip, score = self._best(is_final=True)
        return hypothesis_of(self._words(self._history.spikes(tip)), score)

    def nbest(self, n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first, as if the input ended here. The first is that of `finish`."""
        n = checked_count(n)

        def search_wider(factor: int) -> list[Hypothesis]:
            wider = BeamStream(self._search.widened(factor, n), KeptInput([]))
            for chunk in self._kept.chunks:
                wider.advance(chunk)
            return wider._distinct_texts(n)

        return widened(self._distinct_texts(n), n, search_wider, self._kept, self._search.vocabulary)

    def _distinct_texts(self, n: int) -> list[Hypothesis]:
        found: dict[str, Hypothesis] = {}
        for spikes, score in self._history.best_paths(*self._ends(is_final=True), _PATHS_PER_TEXT * n):
            hypothesis = hypothesis_of(self._words(spikes), score)
            found.setdefault(text_key(hypothesis.text, self._search.vocabulary), hypothesis)
            if len(found) == n:
                break
        return list(found.values())

    def _pasts(self) -> np.ndarray:
        """A view of each live prefix's history node."""
        return self._beam.live["past"][: self._beam.tally["live"][0]]

    def _ends(self, is_final: bool) -> tuple[np.ndarray, np.ndarray]:
        tips, scores = np.empty(self._beam.size, np.int32), np.empty(self._beam.size)
        count = conclude(self._search.rules, self._beam, self._history.nodes, is_final, tips, scores)
        return tips[:count], scores[:count]

    def _best(self, is_final: bool) -> tuple[int, float]:
        tips, scores = self._ends(is_final)
        best = scores.argmax()
        return int(tips[best]), float(scores[best])

    def _words(self, spikes: np.ndarray) -> list[FrameWord]:
        return self._search.spellings.apply(frame_words(spikes, self._search.vocabulary))
