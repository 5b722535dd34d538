"""A beam search in progress."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from latticework.errors import LatticeworkError
from latticework.search.history import History
from latticework.search.matcher import START
from latticework.search.prefix_search import NODES_PER_PREFIX, Rules, advance, conclude
from latticework.search.prefixes import new_beam
from latticework.search.words import frame_words, hypothesis_of
from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis
from latticework.trellis.frames import checked_frames
from latticework.trellis.keyframes import key_frames
from latticework.vocabulary import Vocabulary

MAX_BEAM = 1 << 14
"""The most prefixes that any beam holds, an infinite one too."""

_MAX_FRAMES = 2**31 - 2
# Clear speech leaves few rivals, so a short input is kept, to be searched again for an n-best list.
_KEPT_FRAMES = 2048
_WIDEST_RETRY = 256
# Detours can spell a text that is already in the list.
_PATHS_PER_TEXT = 10


@dataclass(frozen=True)
class Search:
    """What a stream searches with. `boost` is the highest weight of a hotword, or 0 if there are none."""

    vocabulary: Vocabulary
    rules: Rules
    boost: float


def beam_width(beam: float) -> float:
    """How many nats a prefix may fall behind the best."""
    return 3 * math.sqrt(beam)


def _token_width(beam: float, boost: float) -> float:
    """How many nats a token may fall behind the best of its frame."""
    if boost <= 0:
        return beam_width(beam) / 2
    # This is what stops a bonus from forcing in a word that was not said, so it must grow slowly.
    return beam_width(math.sqrt(beam)) + math.log(max(boost, 1))


class BeamStream:
    """Takes emissions in chunks of any size; the result is that of one chunk. For one thread at a time."""

    def __init__(self, search: Search, beam: float, keeps_input: bool) -> None:
        self._search, self._setting = search, beam
        size = int(min(beam, MAX_BEAM))
        self._beam = new_beam(
            size, beam_width(beam), _token_width(beam, search.boost), len(search.vocabulary)
        )
        empty = self._beam.live[0]
        empty["in_token"], empty["token"] = -np.inf, search.rules.blank
        empty["context"], empty["match"] = search.rules.fusion.start, START
        self._history = History(NODES_PER_PREFIX * size)
        self._frames = 0
        self._input: list[np.ndarray] | None = [] if keeps_input else None
        self._is_finished = False
        # The words that no later frame can change, their text, and the frame at which the others begin.
        self._settled: tuple[FrameWord, ...] = ()
        self._settled_text, self._settled_until = "", 0

    def advance(self, chunk: Any) -> None:
        """Search the next frames, [T, V] log-probabilities or logits. A refused chunk changes nothing."""
        if self._is_finished:
            raise LatticeworkError("this stream is finished; get a new one from the decoder")
        rules, beam, history = self._search.rules, self._beam, self._history
        frames = checked_frames(chunk, len(self._search.vocabulary), rules.blank)
        if self._frames + len(frames.scores) > _MAX_FRAMES:
            raise LatticeworkError(f"a stream takes at most {_MAX_FRAMES:,} frames")
        keys = key_frames(frames, rules.blank, math.exp(-beam.token_width))
        key = 0
        while (key := advance(rules, beam, history.nodes, frames, keys, key, self._frames)) < len(
            keys.is_run
        ):
            pasts = self._pasts()
            pasts[:] = history.make_room(pasts)
        self._frames += len(frames.scores)
        if self._frames > _KEPT_FRAMES:
            self._input = None
        elif self._input is not None and len(frames.scores):
            self._input.append(frames.scores.copy())

    def partial(self) -> Hypothesis:
        """The best text so far. Its last word may be unfinished, and later frames may change its last few."""
        tip, score = self._best(is_final=False)
        words = frame_words(self._history.spikes(tip, self._settled_until), self._search.vocabulary)
        result = Hypothesis(self._after_settled(words), score, self._settled + tuple(words))

        # Of the words that all prefixes agree on, the last may still grow.
        agreed_until = self._history.agreed_until(self._pasts().copy())
        agreed = [word for word in words if word.start <= agreed_until]
        if len(agreed) > 1:
            self._settled_text, self._settled_until = self._after_settled(agreed[:-1]), agreed[-1].start
            self._settled += tuple(agreed[:-1])
        return result

    def finish(self) -> Hypothesis:
        """End the input, and return the best text."""
        self._is_finished = True
        tip, score = self._best(is_final=True)
        return self._hypothesis(self._history.spikes(tip), score)

    def nbest(self, n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first, as if the input ended here. The first is that of `finish`."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise LatticeworkError(f"an n-best list needs a whole n of at least 1, not {n!r}")
        found, beam = self._distinct_texts(n), self._setting
        best = next(iter(found.values()))
        while len(found) < n and self._input and beam < min(max(_WIDEST_RETRY, n), MAX_BEAM):
            beam *= 4
            wider = BeamStream(self._search, beam, keeps_input=False)
            wider.advance(np.concatenate(self._input))
            rivals = {
                text: each for text, each in wider._distinct_texts(n).items() if each.score <= best.score
            }
            found = rivals | {best.text: best} if len(rivals.keys() | {best.text}) > len(found) else found
        return sorted(found.values(), key=lambda each: (each is not best, -each.score))[:n]

    def _distinct_texts(self, n: int) -> dict[str, Hypothesis]:
        found: dict[str, Hypothesis] = {}
        for spikes, score in self._history.best_paths(*self._ends(is_final=True), _PATHS_PER_TEXT * n):
            hypothesis = self._hypothesis(spikes, score)
            found.setdefault(hypothesis.text, hypothesis)
            if len(found) == n:
                break
        return found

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

    def _hypothesis(self, spikes: np.ndarray, score: float) -> Hypothesis:
        return hypothesis_of(frame_words(spikes, self._search.vocabulary), score)

    def _after_settled(self, words: list[FrameWord]) -> str:
        """The settled text with these words after it. The last settled word decides on a space."""
        last = [word.word for word in self._settled[-1:]]
        return self._settled_text + join_words([*last, *(word.word for word in words)])[len("".join(last)) :]
