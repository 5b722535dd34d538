"""Reading hypotheses and lattices off a search's word arcs."""

import math
from typing import NamedTuple

import numpy as np

from latticework.fst.containers import filled, unpair
from latticework.graph.decoding import SPELLED, DecodingGraph
from latticework.search.graph.tokens import Rules
from latticework.search.graph.word_arcs import EMPTY, NONE, WordArcs
from latticework.search.lattice import ARC, Lattice, Weights
from latticework.text import join_words
from latticework.transcript import FrameWord, Hypothesis


class _Meaning(NamedTuple):
    """What a string of labels says."""

    word: str
    is_spelled: bool
    sentence_ends: int


class _Prefix(NamedTuple):
    """The best path up to one of its arcs."""

    arc: int
    num_words: int
    text_length: int
    score: float


class Results:
    """Keeps the last best path, so that the next one takes time only for what has changed."""

    def __init__(self, graph: DecodingGraph, rules: Rules) -> None:
        self._graph, self._lattice_beam = graph, float(rules.lattice_beam)
        self._weights = Weights(float(rules.acoustic_scale), float(rules.lm_weight), float(rules.word_bonus))
        self._meanings: dict[int, _Meaning] = {}
        self._prefixes = [_Prefix(NONE, 0, 0, 0.0)]
        self._places = {NONE: 0}  # of the prefixes whose arcs are settled
        self._words: list[FrameWord] = []
        self._text = ""

    def best(self, words: WordArcs, silence: float, is_complete: bool) -> Hypothesis:
        """The best path. `silence` is the acoustic score that no arc holds."""
        path = self._rewind(words)
        prefix, (scale, weight, bonus) = self._prefixes[-1], self._weights
        score, length, texts = prefix.score, prefix.text_length, [self._text[: prefix.text_length]]
        columns = ["labels", "start", "end", "acoustic", "graph", "support"]
        for arc, row in zip(path, words.arcs.items.take(path)[columns].tolist(), strict=True):
            labels, start, end, acoustic, graph, support = row
            score += scale * acoustic + weight * graph
            if word := self._meaning(words, labels).word:
                before = [self._words[-1].word] if self._words else []
                texts.append(join_words([*before, word])[len("".join(before)) :])
                score, length = score + bonus, length + len(texts[-1])
                self._words.append(FrameWord(word, start, end, self._confidence(support)))
            if arc < words.settled[1]:
                self._places[arc] = len(self._prefixes)
                self._prefixes.append(_Prefix(arc, len(self._words), length, score))
        self._text = "".join(texts)
        return Hypothesis(self._text, score + scale * float(silence), tuple(self._words), is_complete)

    def lattice(self, words: WordArcs, silence: float, is_complete: bool) -> Lattice:
        found = filled(words.arcs)
        strings, kinds = np.unique(found["labels"], return_inverse=True)
        texts, spelled, ends = zip(*(self._meaning(words, each) for each in strings.tolist()), strict=True)
        numbers = {text: number for number, text in enumerate(dict.fromkeys(("", *texts)))}
        arcs = np.empty(len(found), ARC)
        for name in "source", "target", "start", "end", "acoustic", "graph":
            arcs[name] = found[name]
        arcs["word"], arcs["is_spelled"], arcs["sentence_ends"] = np.array(
            [[numbers[text] for text in texts], spelled, ends]
        )[:, kinds]
        arcs["alignments"] = np.log(found["alignments"])
        arcs["acoustic"][found["source"] == 0] += silence
        frames = filled(words.nodes)["frame"]
        lattice = Lattice.from_arcs(arcs, frames, tuple(numbers), self._weights, is_complete)
        return lattice.prune(self._lattice_beam)

    def _rewind(self, words: WordArcs) -> list[int]:
        """Go back to where the best path leaves the last one. Returns its arcs from there on."""
        sources, best_arcs = words.arcs.items["source"], words.nodes.items["best_arc"]
        path, arc = [], best_arcs.item(filled(words.arcs)["target"][-1])
        while arc not in self._places:
            path.append(arc)
            arc = best_arcs.item(sources.item(arc))
        while self._prefixes[-1].arc != arc:
            del self._places[self._prefixes.pop().arc]
        del self._words[self._prefixes[-1].num_words :]
        return path[::-1]

    def _confidence(self, support: float) -> float:
        return 1.0 if self._graph.vocabulary is None else math.exp(min(support, 0))

    def _meaning(self, words: WordArcs, string: int) -> _Meaning:
        if string not in self._meanings:
            labels, rest = [], string
            while rest != EMPTY:
                rest, label = unpair(words.strings.keys.items.item(rest))
                labels.append(label)
            self._meanings[string] = _read_labels(self._graph, labels[::-1])
        return self._meanings[string]


def _read_labels(graph: DecodingGraph, labels: list[int]) -> _Meaning:
    sentence_end = len(graph.words)
    tokens = [label - sentence_end - 1 for label in labels if label > sentence_end]
    if tokens and graph.vocabulary:
        word = "".join([graph.vocabulary.pieces[token] for token in tokens])
    else:
        word = graph.words[labels[0]] if labels and labels[0] < sentence_end else ""
    return _Meaning("" if word == SPELLED else word, bool(tokens), labels.count(sentence_end))
