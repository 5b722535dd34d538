"""The one-pass L∘G, against the general operations."""

from dataclasses import replace

import numpy as np
import pytest

import latticework as lw
from latticework import fst
from latticework._kernels import containers
from latticework.graph.characters import character_labels
from latticework.graph.grammar import BACKOFF, ngram_grammar
from latticework.graph.orthography import Written
from latticework.graph.word_trees import word_trees


def random_problem(seed):
    """A model of five words, whose spellings repeat and begin each other. Some have two, and some none."""
    rng = np.random.default_rng(seed)
    lm = lw.NGramLM.train(
        [rng.choice(list("vwxyz"), rng.integers(1, 5)) for _ in range(9)], order=1 + seed % 3
    )
    labels = rng.integers(4, len(lm.words) + 1, 8).tolist()
    texts = ["".join(rng.choice(list("ab"), rng.integers(1, 5))) for _ in labels]
    return ngram_grammar(lm), list(map(Written, labels, texts, -rng.random(len(labels))))


def by_composition(grammar, words, is_spaced):
    loops = []
    for label, text, score in words:
        units = character_labels([text], is_spaced)[1][:-1].tolist()
        arcs = [(n, n + 1, unit, 0 if n else label, 0 if n else score) for n, unit in enumerate(units)]
        loops.append(fst.Fst.from_arcs(arcs, [len(arcs)]))
    grammar = replace(fst.relabel(grammar, {BACKOFF: 0}), input_symbols=None, output_symbols=None)
    return fst.compose(fst.closure(fst.union(*loops)), grammar)


def best_scores(graph, length=5):
    """For each input of up to `length` labels and each output."""
    labels = set(graph.arcs["ilabel"].tolist()) - {0}
    short = fst.Fst.from_arcs([(n, n + 1, x, x) for n in range(length) for x in labels], range(length + 1))
    return {path[:2]: path.score for path in reversed(fst.paths(fst.compose(short, graph)))}


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_the_composition_and_is_deterministic(seed, monkeypatch):
    (grammar, words), is_spaced = random_problem(seed), seed % 2 == 0
    expected = best_scores(by_composition(grammar, words, is_spaced))
    with monkeypatch.context() as patch:
        patch.setattr(containers, "_first_capacity", lambda wanted: 1)
        trees = word_trees(grammar, words, is_spaced)
    assert len(expected) > 1
    assert best_scores(trees) == pytest.approx(expected, abs=1e-4)
    reading = trees.arcs["ilabel"] != 0
    choices = list(zip(trees.sources[reading], trees.arcs["ilabel"][reading], strict=True))
    assert len(set(choices)) == len(choices)
