"""A graph search in progress."""

import bisect
import math
from dataclasses import replace
from typing import Any

import numpy as np

from latticework._kernels.containers import Growing, filled
from latticework.errors import LatticeworkError
from latticework.graph.decoding import DecodingGraph
from latticework.search.graph.results import Results
from latticework.search.graph.tokens import advance, conclude
from latticework.search.graph.traceback import settle, slacks_of
from latticework.search.graph.word_arcs import LISTS, gather, new_word_arcs
from latticework.search.graph.workspace import Rules, new_tokens
from latticework.search.lattice import Lattice
from latticework.transcript import Hypothesis
from latticework.trellis.frames import Frames, as_matrix, checked_frames
from latticework.trellis.keyframes import KeyFrames, key_frames

_MAX_FRAMES = 2**31 - 2
# The trail is swept once it has grown by this many frames and by this many links.
_SWEEP_FRAMES, _SWEEP_LINKS = 50, 1 << 15
# After this many frames, few links still lead anywhere, and those are worth turning into words.
_LAG = 100


class GraphStream:
    """Takes emissions in chunks of any size; the result is that of one chunk. For one thread at a time."""

    def __init__(self, graph: DecodingGraph, rules: Rules, texts: np.ndarray) -> None:
        self._graph, self._rules = graph, rules
        self._tokens, self._words = Growing(new_tokens(rules, graph.start)), Growing(new_word_arcs())
        self._tally = self._tokens.workspace.tally[0]
        self._results = Results(rules, texts)
        self._next_sweep = _SWEEP_FRAMES, _SWEEP_LINKS
        self._is_finished = False

    def advance(self, chunk: Any) -> None:
        """Search the next frames [T, V]. A refused chunk changes nothing."""
        if self._is_finished:
            raise LatticeworkError("this stream is finished; get a new one from the decoder")
        frames, keys = self._checked(chunk)
        first = int(self._tally["frame"])
        if first + len(frames.scores) > _MAX_FRAMES:
            raise LatticeworkError(f"a stream takes at most {_MAX_FRAMES:,} frames")
        while True:
            self._tokens.run(advance, self._rules, frames, keys, first, self._next_sweep)
            done = self._tally["frame"] - first
            if done == len(frames.scores):
                return
            self._sweep()
            key = keys.starts.searchsorted(done)
            keys = KeyFrames(*(column[key:] for column in keys))

    def partial(self) -> Hypothesis:
        """The best text so far. Later frames may change its last few words."""
        self._conclude(at_final=False, beam=0)
        return self._results.best(self._words.workspace, self._tally["silence"], is_complete=False)

    def finish(self) -> Hypothesis:
        """End the input, and return the best text."""
        self._is_finished = True
        return self.lattice().best() if self._graph.vocabulary is None else self._best()

    def nbest(self, n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first, as if the input ended here. The first is that of `finish`."""
        found = self.lattice().nbest(n)
        if self._graph.vocabulary is None:
            return found
        best = self._best()
        rivals = [
            replace(each, score=min(each.score, best.score)) for each in found if each.text != best.text
        ]
        return [best, *rivals][:n]

    def lattice(self) -> Lattice:
        """The paths within the lattice beam of the best, as if the input ended here."""
        is_complete = self._conclude(at_final=True, beam=self._rules.lattice_beam)
        return self._results.lattice(self._words.workspace, self._tally["silence"], is_complete)

    def _best(self) -> Hypothesis:
        is_complete = self._conclude(at_final=True, beam=0)
        best = self._results.best(self._words.workspace, self._tally["silence"], is_complete)
        return replace(best, words=tuple(best.words))

    def _checked(self, chunk: Any) -> tuple[Frames, KeyFrames]:
        graph = self._graph
        scores = as_matrix(chunk)
        if scores.shape[1] != graph.num_columns != len(scores):
            raise LatticeworkError(
                f"log_probs has {scores.shape[1]:,} columns, and the graph was made for another model, "
                f"which has {graph.num_columns:,}"
            )
        if graph.vocabulary is None:
            return _unnormalized(as_matrix(scores, graph.num_columns))
        frames = checked_frames(scores, graph.num_columns, graph.blank)
        return frames, key_frames(frames, graph.blank, math.exp(-self._rules.column_beam))

    def _conclude(self, at_final: bool, beam: float) -> bool:
        """Gather the word arcs as if the input ended here. Returns whether they end in final states."""
        links = filled(self._tokens.run(conclude, self._rules, at_final).links)
        if len(links) == self._tally["end"]:
            return self._conclude(False, beam)
        self._gather(links, slacks_of(links, int(links[-1]["target"]), beam), ends=True)
        return at_final and not self._tally["left_out"]

    def _sweep(self) -> None:
        tokens = self._tokens.workspace
        links = tokens.links.items[: self._tally["end"]]
        slacks = slacks_of(links, int(self._tally["layer"]), self._rules.lattice_beam)
        frames, settled = links["frame"], int(self._words.workspace.settled[-1])
        old = bisect.bisect(frames, frames[-1] - _LAG, lo=settled)
        self._gather(links[:old], slacks, ends=False)
        settle(self._words.workspace, tokens, slacks, old, np.empty(len(links), np.int32))
        self._next_sweep = int(self._tally["frame"]) + _SWEEP_FRAMES, int(self._tally["end"]) + _SWEEP_LINKS

    def _gather(self, links: np.ndarray, slacks: np.ndarray, ends: bool) -> None:
        self._words.run(gather, self._rules, links, slacks, np.empty(len(links), LISTS), ends)


def _unnormalized(scores: np.ndarray) -> tuple[Frames, KeyFrames]:
    """An HMM's emissions, which are likelihoods on any scale. Each frame is a key frame."""
    peaks, zeros = scores.max(axis=1), np.zeros(len(scores), np.float32)
    if not np.isfinite(peaks).all():
        frame = np.isfinite(peaks).argmin()
        fault = "is -inf in every column" if peaks[frame] == -np.inf else "holds NaN or +inf"
        raise LatticeworkError(f"frame {frame} of log_probs {fault}")
    keys = KeyFrames(np.arange(len(scores) + 1), zeros.astype(bool), zeros.astype(np.float64))
    return Frames(scores, zeros, peaks, zeros), keys
