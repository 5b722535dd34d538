"""Reading hypotheses and lattices off a search's word arcs."""

import bisect
import math
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np

from latticework._kernels.containers import filled, unpair
from latticework._kernels.jit import kernel
from latticework.graph.decoding import SPELLED, DecodingGraph
from latticework.lm.fitting import from_bytes, with_bytes
from latticework.search.graph.label_strings import EMPTY
from latticework.search.graph.word_arcs import NONE, WordArcs
from latticework.search.graph.workspace import Rules
from latticework.search.lattice import ARC, Lattice, Weights
from latticework.search.lattice.arcs import pruned
from latticework.search.word_chain import WordChain
from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis

_SEPARATOR = "\0"


class _Prefix(NamedTuple):
    """The best path up to one of its arcs."""

    arc: int
    words: WordChain
    text_length: int
    score: float


def label_texts(graph: DecodingGraph) -> np.ndarray:
    """What each label of a word arc adds to its word. Label 0 gives the separator."""
    words = ["" if word == SPELLED else word for word in graph.words[1:]]
    pieces = with_bytes(graph.vocabulary.pieces, graph.vocabulary) if graph.vocabulary else []
    texts = [*words, "", *pieces]
    return np.array([_SEPARATOR, *(text.replace(_SEPARATOR, "") for text in texts)], object)


class Results:
    """Keeps the last best path, so that the next one takes time only for what has changed."""

    def __init__(self, rules: Rules, texts: np.ndarray) -> None:
        self._rules, self._texts = rules, texts
        self.weights = Weights(float(rules.acoustic_scale), float(rules.lm_weight), float(rules.word_bonus))
        # By their arcs, which are settled; the longest last.
        self._prefixes = {NONE: _Prefix(NONE, WordChain(), 0, 0.0)}
        self._text = ""

    def best(self, words: WordArcs, silence: float, is_complete: bool) -> Hypothesis:
        """The best path. `silence` is the acoustic score that no arc holds."""
        prefix, path = self._rewind(words)
        settled = bisect.bisect_left(path, words.settled["arcs"].item())
        if settled:
            self._prefixes[path[settled - 1]] = prefix = self._extend(prefix, words, path[:settled])
        whole = self._extend(prefix, words, path[settled:])
        score = whole.score + self.weights.acoustic_scale * silence
        return Hypothesis(self._text, float(score), whole.words, is_complete)

    def lattice(self, words: WordArcs, silence: float, is_complete: bool) -> Lattice:
        found, kinds = filled(words.arcs), np.full(words.strings.keys.size[0], NONE, np.int32)
        arcs, strings = np.empty(len(found), ARC), np.empty(len(found), np.int32)
        distinct = _copy_arcs(found, silence, kinds, strings, arcs)
        texts, is_spelled, ends = self._read(words, strings[:distinct])
        numbers, kind = defaultdict(count(1).__next__, {"": 0}), arcs["word"]
        arcs["is_spelled"], arcs["sentence_ends"] = is_spelled[kind], ends[kind]
        arcs["word"] = np.fromiter(map(numbers.__getitem__, texts), np.int32, distinct)[kind]
        frames = filled(words.nodes)["frame"].copy()
        arcs, frames = pruned(arcs, frames, self.weights, float(self._rules.lattice_beam))
        return Lattice(arcs, frames, tuple(numbers), self.weights, is_complete)

    def _rewind(self, words: WordArcs) -> tuple[_Prefix, list[int]]:
        """The longest known prefix of the best path, and the arcs after it."""
        sources, best_arcs = words.arcs.items["source"], words.nodes.items["best_arc"]
        path, arc = [], best_arcs.item(filled(words.arcs)["target"][-1])
        while arc not in self._prefixes:
            path.append(arc)
            arc = best_arcs.item(sources.item(arc))
        while next(reversed(self._prefixes)) != arc:
            self._prefixes.popitem()
        return self._prefixes[arc], path[::-1]

    def _extend(self, prefix: _Prefix, words: WordArcs, path: list[int]) -> _Prefix:
        """Put the words of these arcs after those of the prefix, in place of any others."""
        arcs, (scale, weight, bonus) = words.arcs.items.take(path), self.weights
        found, before = [], [prefix.words[-1].word] if prefix.words else []  # it decides on a space
        texts, score = self._read(words, arcs["labels"].copy())[0], prefix.score
        for text, (*_, start, end, acoustic, graph, _, support) in zip(texts, arcs.tolist(), strict=True):
            score += scale * acoustic + weight * graph + bonus * bool(text)
            if text:
                confidence = math.exp(min(support, 0)) if self._rules.blank >= 0 else 1.0
                found.append(FrameWord(text, start, end, confidence))
        added = join_words([*before, *filter(None, texts)])[len("".join(before)) :]
        self._text = self._text[: prefix.text_length] + added
        return _Prefix(path[-1], prefix.words.extended(found), len(self._text), score)

    def _read(self, words: WordArcs, strings: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
        """For each string of labels: its word, whether that is spelled, and the sentence ends after it."""
        labels, is_spelled, ends = _unwind(words.strings.keys.items, strings, self._rules.num_words)
        return from_bytes("".join(self._texts[labels].tolist())).split(_SEPARATOR)[1:], is_spelled, ends


@kernel(_nrt=False)
def _copy_arcs(
    found: np.ndarray, silence: float, kinds: np.ndarray, strings: np.ndarray, arcs: np.ndarray
) -> int:
    """List and count the distinct strings of labels. Each arc's word is its place in that list."""
    size = 0
    for index, old in enumerate(found):
        if kinds[old.labels] == NONE:
            kinds[old.labels], strings[size] = size, old.labels
            size += 1
        arc = arcs[index]
        arc.source, arc.target, arc.start, arc.end = old.source, old.target, old.start, old.end
        arc.acoustic = old.acoustic + (silence if old.source == 0 else 0)
        arc.word, arc.graph, arc.alignments = kinds[old.labels], old.graph, np.log(old.alignments)
    return size


@kernel
def _unwind(
    keys: np.ndarray, strings: np.ndarray, sentence_end: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels of all the strings, with a 0 before each string, and the last two results of `_read`."""
    size = len(strings)
    for first in strings:
        string = np.int64(first)
        while string != EMPTY:
            string, size = unpair(keys[string])[0], size + 1
    labels, is_spelled = np.empty(size, np.int32), np.empty(len(strings), np.bool_)
    ends = np.empty(len(strings), np.int32)
    for index in range(len(strings) - 1, -1, -1):
        string, is_spelled[index], ends[index] = np.int64(strings[index]), False, 0
        while string != EMPTY:
            size -= 1
            string, labels[size] = unpair(keys[string])
            is_spelled[index] |= labels[size] > sentence_end
            ends[index] += labels[size] == sentence_end
        size -= 1
        labels[size] = 0
    return labels, is_spelled, ends
