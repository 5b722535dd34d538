"""A graph search in progress."""

import bisect
import math
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from latticework._kernels.containers import Growing, filled
from latticework._kernels.dispatch import same_types
from latticework._kernels.jit import kernel
from latticework.errors import LatticeworkError
from latticework.graph.decoding import DecodingGraph
from latticework.search.graph import tokens, word_arcs
from latticework.search.graph.forgetting import agreed_nodes, drop_tokens, starting_at
from latticework.search.graph.results import Results
from latticework.search.graph.traceback import extra_costs_of, settle
from latticework.search.graph.word_arcs import LISTS, WordArcs, new_word_arcs
from latticework.search.graph.workspace import Rules, Tokens, f32, new_tokens
from latticework.search.greedy import GreedyStream
from latticework.search.lattice import Lattice
from latticework.search.nbest import KeptInput, widened
from latticework.search.styling import ModelStyle
from latticework.search.word_chain import SettledWords
from latticework.search.words import hypothesis_of, require_room
from latticework.transcript import FrameWord, Hypothesis
from latticework.trellis.frames import Frames, as_matrix, checked_frames
from latticework.trellis.keyframes import KeyFrames, key_frames

# The traceback is swept once it has grown by this many frames and by this many links.
_SWEEP_FRAMES, _SWEEP_LINKS = 50, 1 << 15
# After this many frames, few links still lead anywhere, and those are worth turning into words.
_LAG = 100
_BEAMS = "beam", "column_beam", "lattice_beam"
# A small graph keeps all its paths, even one that is silent throughout. `take` drops those this far behind.
_HOPELESS = 30  # beams
_SPARE_STRINGS = 1 << 14

Spare = tuple[Tokens | None, WordArcs | None]

advance, conclude, gather = map(same_types, (tokens.advance, tokens.conclude, word_arcs.gather))


class GraphStream:
    """Takes emissions in chunks of any size; the result is that of one chunk. For one thread at a time."""

    def __init__(
        self,
        graph: DecodingGraph,
        rules: Rules,
        texts: np.ndarray,
        kept: KeptInput,
        spare: Spare = (None, None),
    ) -> None:
        self._graph, self._rules, self._texts, self._kept = graph, rules, texts, kept
        self._tokens = Growing(new_tokens(rules, graph.start, spare[0]))
        self._words = Growing(new_word_arcs(spare[1]))
        self._tally = self._tokens.workspace.tally[0]
        self._results = Results(rules, texts)
        self._next_sweep = _SWEEP_FRAMES, _SWEEP_LINKS
        self._is_finished = False
        # For the case and punctuation: the model's own best path, and the partial words that have theirs.
        self._heard = (
            GreedyStream(graph.vocabulary) if graph.vocabulary and graph.merged is not None else None
        )
        self._styled = SettledWords()

    def advance(self, chunk: Any) -> None:
        """Search the next frames [T, V]. A refused chunk changes nothing."""
        frames = self._checked(chunk)
        first = int(self._tally["frame"])
        require_room(self._is_finished, first + len(frames.scores))
        self._kept.add(frames.scores)
        if self._heard:
            self._heard.advance(frames.scores)
            frames = frames._replace(scores=frames.scores.copy())
            _merge_columns(frames.scores, frames.peaks, self._graph.merged)
        keys = self._key_frames(frames)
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
        best = self._results.best(self._words.workspace, self._tally["silence"], is_complete=False)
        if self._heard is None:
            return best
        since = self._styled.since  # it may lie inside a word of the graph that the model writes as several
        recent = list(takewhile(lambda word: word.end > since, reversed(best.words)))[::-1]
        style = self._style(min([since, *(word.start for word in recent)]))
        assert style is not None
        styled = self._styled.partial(style.apply(recent), best.score, self._tally["frame"] - _LAG)
        return replace(styled, is_complete=False)

    def take(self) -> tuple[FrameWord, ...]:
        """Remove the words that no later frame can change, and return them. Later results lack them."""
        drop_tokens(self._tokens.workspace, _HOPELESS * self._rules.beam)
        self._sweep()
        heard = self._heard.words_since(0) if self._heard else []
        for node, frame in agreed_nodes(self._words.workspace):
            if not any(word.start < frame < word.end for word in heard):  # it styles all words under it
                words = tuple(takewhile(lambda word: word.start < frame, self._final().words))  # noqa: B023
                self._forget_before(node, frame)
                return words
        return ()

    def finish(self) -> Hypothesis:
        """End the input, and return the best text."""
        self._is_finished = True
        return self._final()

    def nbest(self, n: int) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first, as if the input ended here. The first is that of `finish`."""
        found = self.lattice().nbest(n)
        if self._graph.reads_posteriors:  # the lattice sums the same scores in another order
            best = self._best()
            found = [best, *(replace(each, score=min(each.score, best.score)) for each in found)]

        def search_wider(factor: int) -> list[Hypothesis]:
            if not 0 < (width := factor * self._rules.lattice_beam) < math.inf:
                return []
            rules = self._rules._replace(
                **{name: f32(max(getattr(self._rules, name), width)) for name in _BEAMS}
            )
            wider = GraphStream(self._graph, rules, self._texts, KeptInput([]))
            for chunk in self._kept.chunks:
                wider.advance(chunk)
            return wider.lattice().nbest(n + 1)

        return widened(found, n, search_wider, self._kept, self._graph.vocabulary)

    def lattice(self) -> Lattice:
        """The paths within the lattice beam of the best, as if the input ended here."""
        is_complete = self._conclude(at_final=True, beam=self._rules.lattice_beam)
        lattice = self._results.lattice(self._words.workspace, self._tally["silence"], is_complete)
        return replace(lattice, style=self._style())

    def spare(self) -> Spare:
        """The buffers, for another stream once this one is dropped. None that may have grown large."""
        words = self._words.workspace
        is_small = self._next_sweep[0] == _SWEEP_FRAMES and words.strings.keys.size[0] < _SPARE_STRINGS
        return (self._tokens.workspace, words) if is_small else (None, None)

    def _final(self) -> Hypothesis:
        return self._best() if self._graph.reads_posteriors else self.lattice().best()

    def _forget_before(self, node: int, frame: int) -> None:
        self._words = Growing(starting_at(self._words.workspace, node, self._results.weights))
        self._results, self._styled = Results(self._rules, self._texts), SettledWords()
        self._kept, self._tally["silence"] = KeptInput([]), 0
        if self._heard:
            self._heard.take_until(frame)

    def _best(self) -> Hypothesis:
        is_complete = self._conclude(at_final=True, beam=0)
        best = self._results.best(self._words.workspace, self._tally["silence"], is_complete)
        if style := self._style():
            return hypothesis_of(style.apply(best.words), best.score, is_complete)
        return Hypothesis(best.text, best.score, tuple(best.words), is_complete)

    def _checked(self, chunk: Any) -> Frames:
        graph = self._graph
        scores = as_matrix(chunk)
        if scores.shape[1] != graph.num_columns != len(scores):
            raise LatticeworkError(
                f"log_probs has {scores.shape[1]:,} columns, and the graph was made for another model, "
                f"which has {graph.num_columns:,}"
            )
        if graph.reads_posteriors:
            return checked_frames(scores, graph.num_columns, graph.blank)
        return _unnormalized(as_matrix(scores, graph.num_columns))

    def _key_frames(self, frames: Frames) -> KeyFrames:
        """Without a blank the column beam is infinite, so each frame is a key frame."""
        return key_frames(frames, max(self._graph.blank, 0), math.exp(-self._rules.column_beam))

    def _style(self, since: int = 0) -> ModelStyle | None:
        """An n-gram model's capitals are those of its text, and a grammar's are its user's wish."""
        if self._heard is None:
            return None
        return ModelStyle(self._heard.words_since(since), self._graph.breadth is None)

    def _conclude(self, at_final: bool, beam: float) -> bool:
        """Gather the word arcs as if the input ended here. Returns whether they end in final states."""
        links = filled(self._tokens.run(conclude, self._rules, at_final).links)
        if len(links) == self._tally["end"]:
            return self._conclude(False, beam)
        self._gather(links, extra_costs_of(links, int(links[-1]["target"]), beam), ends=True)
        return at_final and not self._tally["left_out"]

    def _sweep(self) -> None:
        workspace = self._tokens.workspace
        links = workspace.links.items[: self._tally["end"]]
        extra_costs = extra_costs_of(links, int(self._tally["layer"]), self._rules.lattice_beam)
        frames, settled = links["frame"], int(self._words.workspace.settled["links"][0])
        old = bisect.bisect(frames, frames[-1] - _LAG, lo=settled)
        self._gather(links[:old], extra_costs, ends=False)
        settle(self._words.workspace, workspace, extra_costs, old, np.empty(len(links), np.int32))
        self._next_sweep = int(self._tally["frame"]) + _SWEEP_FRAMES, int(self._tally["end"]) + _SWEEP_LINKS

    def _gather(self, links: np.ndarray, extra_costs: np.ndarray, ends: bool) -> None:
        self._words.run(gather, self._rules, links, extra_costs, np.empty(len(links), LISTS), ends)


def _unnormalized(scores: np.ndarray) -> Frames:
    """An HMM's emissions, which are likelihoods on any scale."""
    peaks, zeros = scores.max(axis=1), np.zeros(len(scores), np.float32)
    if not np.isfinite(peaks).all():
        frame = np.isfinite(peaks).argmin()
        fault = "is -inf in every column" if peaks[frame] == -np.inf else "holds NaN or +inf"
        raise LatticeworkError(f"frame {frame} of log_probs {fault}")
    return Frames(scores, zeros, peaks, zeros)


@kernel(_nrt=False)
def _merge_columns(scores: np.ndarray, peaks: np.ndarray, merged: np.ndarray) -> None:
    """Move each column's probability to the column that stands for it."""
    for t, row in enumerate(scores):
        for column, target in enumerate(merged):
            if column != target:
                high, gap = max(row[column], row[target]), -abs(row[column] - row[target])
                # Far behind the frame's best, the larger of the two will do for their sum.
                row[target] = high + np.log1p(np.exp(gap)) if high > peaks[t] - 8 and gap > -16 else high
                row[column], peaks[t] = -np.inf, max(peaks[t], row[target])
