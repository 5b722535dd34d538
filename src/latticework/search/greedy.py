"""Greedy decoding: the likeliest token of each frame (Graves et al. 2006, section 3.2). It needs no Numba."""

import bisect
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticework.search.options import checked_count
from latticework.search.word_chain import SettledWords
from latticework.search.words import frame_words, hypothesis_of, require_room, require_vocabulary, spikes_of
from latticework.transcript import FrameWord, Hypothesis
from latticework.trellis.frames import best_tokens
from latticework.vocabulary import Vocabulary


def greedy_decode(log_probs: Any, vocabulary: Vocabulary) -> Hypothesis:
    """The words of the best single path through `log_probs` [T, V], and that path's log-probability.

    Among equal scores, the lowest token wins.
    """
    require_vocabulary(vocabulary)
    path, scores = best_tokens(log_probs, len(vocabulary))
    return hypothesis_of(
        frame_words(spikes_of(path, scores), vocabulary), float(scores.sum(dtype=np.float64))
    )


@dataclass(frozen=True, eq=False)
class GreedyDecoder:
    """`greedy_decode` with the methods of the other decoders. It may be shared between threads."""

    vocabulary: Vocabulary

    def __post_init__(self) -> None:
        require_vocabulary(self.vocabulary)

    def stream(self) -> "GreedyStream":
        """Begin a search that takes its emissions in chunks."""
        return GreedyStream(self.vocabulary)

    def decode(self, log_probs: Any) -> Hypothesis:
        """The best path's text for `log_probs` [T, V], an array or tensor of log-probabilities or logits."""
        return greedy_decode(log_probs, self.vocabulary)

    def nbest(self, log_probs: Any, n: int) -> list[Hypothesis]:
        """A list of the one text that it finds. For rivals, use a `BeamDecoder`."""
        checked_count(n)
        return [self.decode(log_probs)]


class GreedyStream:
    """Takes emissions in chunks of any size; the result is that of one chunk. For one thread at a time."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._settled = vocabulary, SettledWords()
        self._spikes, self._count = spikes_of(np.empty(0, int), np.empty(0)), 0
        self._frames, self._score, self._is_finished = 0, 0.0, False

    def advance(self, chunk: Any) -> None:
        """Read the next frames, [T, V] log-probabilities or logits. A refused chunk changes nothing."""
        path, scores = best_tokens(chunk, len(self._vocabulary))
        require_room(self._is_finished, self._frames + len(path))
        spikes = spikes_of(path, scores)
        spikes["start"] += self._frames
        spikes["end"] += self._frames
        if self._count and len(spikes) and (last := self._spikes[self._count - 1])["token"] == path[0]:
            last["end"], last["score"] = spikes[0]["end"], max(last["score"], spikes[0]["score"])
            spikes = spikes[1:]
        count = self._count + len(spikes)
        if count > len(self._spikes):
            self._spikes = np.resize(self._spikes, 2 * count)
        self._spikes[self._count : count], self._count = spikes, count
        self._frames += len(path)
        self._score += float(scores.sum(dtype=np.float64))

    def partial(self) -> Hypothesis:
        """The text so far. Its last word may be unfinished."""
        return self._settled.partial(self.words_since(self._settled.since), self._score, self._frames)

    def take(self) -> tuple[FrameWord, ...]:
        """Remove the words that no later frame can change, and return them. Later results lack them."""
        return self.take_until(self._frames)

    def take_until(self, frame: int) -> tuple[FrameWord, ...]:
        """`take`, as if no word began after this frame."""
        words_of = functools.partial(frame_words, vocabulary=self._vocabulary)
        words, cut = self._settled.take(self._spikes[: self._count], words_of, frame)
        self._spikes, self._count = self._spikes[cut:], self._count - cut
        return words

    def finish(self) -> Hypothesis:
        """End the input, and return the text."""
        self._is_finished = True
        return self.nbest(1)[0]

    def nbest(self, n: int) -> list[Hypothesis]:
        """A list of the one text that it finds, as if the input ended here."""
        checked_count(n)
        return [hypothesis_of(self.words_since(0), self._score)]

    def words_since(self, frame: int) -> list[FrameWord]:
        """The words of the tokens that start at this frame or later."""
        spikes = self._spikes[: self._count]
        return frame_words(spikes[bisect.bisect_left(spikes["start"], frame) :], self._vocabulary)
