"""The lattice that users hold."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latticework.fst import Fst, SymbolTable
from latticework.fst.symbols import EPSILON
from latticework.lm.ngram import NGramLM
from latticework.search.lattice.arcs import Weights, distances, pruned, weighted
from latticework.search.lattice.mbr import least_risk
from latticework.search.lattice.nbest import distinct_paths
from latticework.search.lattice.oracle import Oracle, closest_path
from latticework.search.lattice.rescoring import rescored
from latticework.search.options import checked_count, checked_option
from latticework.search.styling import ModelStyle
from latticework.search.words import hypothesis_of
from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis

_NEGLIGIBLE = 8  # nats: a path that is 3,000 times less likely than the best swings no vote


@dataclass(frozen=True, eq=False, repr=False)
class Lattice:
    """The paths that a search found, as an acyclic graph of words from node 0 to the last. It is immutable.

    Attributes:
        arcs: records, sorted by `target`, which is above `source`. `word` indexes `words`, and is said over
            the frames `start <= t < end`. `acoustic` and `graph` are the unweighted scores of the best
            alignment between the two nodes, and `alignments` is what summing over all of them adds.
            `is_spelled` marks a word outside the grammar, and `sentence_ends` counts those after the word.
        frames: the frame of each node.
        words: the words of this lattice. The first is "", for arcs with none.
        weights: those of the search.
        is_complete: as in `Hypothesis`.
        style: gives each result the model's case and punctuation, if it writes any. `words` lack them.
    """

    arcs: np.ndarray
    frames: np.ndarray
    words: tuple[str, ...]
    weights: Weights
    is_complete: bool = True
    style: ModelStyle | None = None

    @cached_property
    def scores(self) -> np.ndarray:
        """float64 [arcs]: the weighted score of each arc's best alignment."""
        return weighted(self.arcs, self.weights)

    @cached_property
    def posteriors(self) -> np.ndarray:
        """float64 [arcs]: the probability that the true path takes each arc."""
        forward, backward = distances(self.arcs, self._summed_scores, len(self.frames), sums=True)
        return np.exp(
            forward[self.arcs["source"]] + self._summed_scores + backward[self.arcs["target"]] - forward[-1]
        )

    @cached_property
    def confidences(self) -> np.ndarray:
        """float64 [arcs]: the probability that each arc's word is said at the middle of its frames."""
        # With each word on a stretch of its own, that is what has begun less what has ended.
        stretches = self.arcs["word"].astype(np.int64) << 32
        starts, ends = stretches + self.arcs["start"], stretches + self.arcs["end"]
        events = np.append(starts, ends)
        order = np.argsort(events)
        levels = np.append(self.posteriors, -self.posteriors)[order].cumsum()
        return levels[events[order].searchsorted((starts + ends) >> 1, "right") - 1].clip(0, 1)

    def best(self) -> Hypothesis:
        """The best path, with word posteriors as its confidences."""
        return self.nbest(1)[0]

    def nbest(self, n: int, summed: bool = False) -> list[Hypothesis]:
        """Up to `n` distinct texts, best first: by their best path, or with `summed` by all their paths."""
        n = checked_count(n)
        # A prefix that trails at one node may still add to a text that leads.
        width, scores = (4 * n + 60, self._summed_scores) if summed else (n, self.scores)
        while True:
            paths = distinct_paths(self.arcs, self.scores, scores, summed, int(width))
            # Chinese words can join into one text in several ways.
            texts: dict[str, tuple[np.ndarray, float]] = {}
            for path, score in paths:
                text = join_words([self.words[word] for word in self.arcs["word"][path].tolist()])
                first, total = texts.get(text, (path, -math.inf))
                texts[text] = first, float(np.logaddexp(total, score)) if summed else max(total, score)
            if len(texts) >= n or len(paths) < width:
                break
            width *= 2
        ranked = sorted(texts.values(), key=lambda each: -each[1])[:n]
        return [self._hypothesis(self.arcs[path], self.confidences[path], score) for path, score in ranked]

    def mbr(self, sharpness: float = 2) -> Hypothesis:
        """The text with the fewest expected word errors (minimum Bayes risk, Xu et al. 2011).

        A path's probability comes from `sharpness` times its score. At 1, texts of more words win too often,
        as they have more paths: each word adds its timings and its ways of backing off. The result need not
        be a path, and its score is that of the best.
        """
        sharpness = checked_option("sharpness", sharpness, 2, 1e-3, 1e3)
        likely = self.prune(_NEGLIGIBLE / sharpness)
        arcs, scores = likely.arcs, sharpness * likely.scores
        forward = distances(arcs, scores, len(likely.frames), sums=True)[0]
        shares = np.exp(forward[arcs["source"]] + scores - forward[arcs["target"]])
        [(path, score)] = distinct_paths(arcs, likely.scores, likely.scores, False, 1)
        return self._hypothesis(*least_risk(arcs, likely.frames, shares, path), score)

    def oracle(self, reference: str) -> Oracle:
        """The word errors of the path that is closest to the reference. Case and punctuation do not count."""
        return closest_path(self.arcs, self.words, reference)

    def prune(self, beam: float) -> "Lattice":
        """Keep the arcs whose best path is within `beam` of the best of all."""
        beam = checked_option("beam", beam, math.inf, 0, math.inf)
        arcs, frames = pruned(self.arcs, self.frames, self.weights, beam)
        return replace(self, arcs=arcs, frames=frames)

    def rescore(self, lm: NGramLM, *, old: NGramLM) -> "Lattice":
        """Trade the scores of `old`, the model that the graph was compiled from, for those of `lm`."""
        arcs, frames = rescored(self.arcs, self.frames, self.words, old, lm, self.is_complete)
        return replace(self, arcs=arcs, frames=frames)

    def to_fst(self) -> Fst:
        """An acceptor of the words, with `scores` on its arcs. Its states are the nodes."""
        names, arcs = SymbolTable([EPSILON, *self.words[1:]]), self.arcs
        finals = np.append(np.full(len(self.frames) - 1, -np.inf), 0)
        columns = arcs["source"], arcs["target"], arcs["word"], arcs["word"], self.scores
        return Fst.from_arrays(*columns, finals, 0, names, names)

    def __repr__(self) -> str:
        return f"<Lattice of {len(self.frames):,} nodes and {len(self.arcs):,} arcs>"

    @cached_property
    def _summed_scores(self) -> np.ndarray:
        return self.scores + self.arcs["alignments"]

    def _hypothesis(self, arcs: np.ndarray, confidences: np.ndarray, score: float) -> Hypothesis:
        texts = [self.words[word] for word in arcs["word"].tolist()]
        words = list(
            map(FrameWord, texts, arcs["start"].tolist(), arcs["end"].tolist(), confidences.tolist())
        )
        return hypothesis_of(self.style.apply(words) if self.style else words, score, self.is_complete)
