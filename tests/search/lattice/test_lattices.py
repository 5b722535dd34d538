"""What is read from lattices, against their listed paths."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from search.search_helpers import LETTERS, mumbled, spoken

import latticework as lw
from latticework import fst
from latticework._kernels import containers as _containers
from latticework.search.lattice import ARC, Weights

WORDS = ("", "a", "b", "c", "d")


def lattice_of(*rows):
    """From (source, target, word, probability). Node n is at frame 10 n."""
    arcs = np.array(
        [(a, b, WORDS.index(w), 10 * a, 10 * b, math.log(p), 0, 0, 0, 0) for a, b, w, p in rows], ARC
    )
    return lw.Lattice(
        np.sort(arcs, order="target"), 10 * np.arange(arcs["target"].max() + 1), WORDS, Weights(1, 1, 0)
    )


@pytest.fixture(params=range(8))
def lattice(request):
    rng = np.random.default_rng(request.param)
    ends = [(a, a + 1) for a in range(6)] + [
        (a, min(a + rng.integers(1, 4), 6)) for a in rng.integers(0, 6, 9)
    ]
    return lattice_of(*((a, b, rng.choice(WORDS), rng.uniform(0.05, 1)) for a, b in ends))


def paths_of(lattice, node=0):
    """Each path as a list of arcs' indices."""
    leaving = np.flatnonzero(lattice.arcs["source"] == node)
    return [[arc, *rest] for arc in leaving for rest in paths_of(lattice, lattice.arcs["target"][arc])] or [
        []
    ]


def texts_of(lattice):
    """Each sequence of words, with its probability."""
    texts = defaultdict(float)
    for path in fst.paths(lattice.to_fst()):
        texts[path.output] += path.probability
    return {text: each / sum(texts.values()) for text, each in texts.items()}


def test_posteriors_and_confidences_sum_over_paths(lattice):
    arcs, expected = lattice.arcs, np.zeros(len(lattice.arcs))
    for path in paths_of(lattice):
        expected[path] += np.exp(lattice.scores[path].sum())
    expected /= expected[arcs["source"] == 0].sum()
    assert lattice.posteriors == pytest.approx(expected)
    for word in lattice.best().words:
        middle = (word.start + word.end) // 2
        same = (arcs["word"] == WORDS.index(word.word)) & (arcs["start"] <= middle) & (middle < arcs["end"])
        assert word.confidence == pytest.approx(expected[same].sum())


@pytest.mark.parametrize("beam", [0, 1])
def test_pruning_keeps_the_arcs_of_the_paths_within_the_beam(lattice, beam):
    scores = {tuple(path): lattice.scores[path].sum() for path in paths_of(lattice)}
    kept = {arc for path, score in scores.items() if score >= max(scores.values()) - beam for arc in path}
    assert sorted(lattice.prune(beam).scores) == sorted(lattice.scores[list(kept)])


def test_the_oracle_is_the_closest_path(lattice):
    for reference in "A, b c d", "d d", "", "x a a a b x c c":
        truth = reference.lower().replace(",", "").split()
        errors = min(Levenshtein.distance(text, truth) for text in texts_of(lattice))
        assert lattice.oracle(reference) == (errors, len(truth))


def test_mbr_expects_no_more_errors_than_the_best_path(lattice):
    def risk(hypothesis):
        return sum(
            p * Levenshtein.distance(text, hypothesis.text.split()) for text, p in texts_of(lattice).items()
        )

    assert risk(lattice.mbr(1)) <= risk(lattice.best()) + 1e-9


def test_mbr_takes_the_word_that_most_paths_agree_on_all_along_a_long_lattice():
    block = [
        (0, 1, "a", 0.4),
        (1, 4, "b", 1),
        (0, 2, "c", 0.3),
        (2, 4, "d", 1),
        (0, 3, "c", 0.3),
        (3, 4, "b", 1),
    ]
    lattice = lattice_of(*((a + n, b + n, word, p) for n in range(0, 400, 4) for a, b, word, p in block))
    found = lattice.mbr(sharpness=1)
    assert (lattice.best().text.split(), found.text.split()) == (["a", "b"] * 100, ["c", "b"] * 100)
    assert [word.confidence for word in found.words] == pytest.approx([0.6, 0.7] * 100)
    bounds = [frame for word in found.words for frame in (word.start, word.end)]
    assert bounds == sorted(bounds)


def test_rescoring_gives_the_scores_of_the_larger_model():
    sentences = ["the cat sat", "a cot sat", "the cat ate", "a cot ate a cat", "the cot"]
    small, large = (lw.NGramLM.train(sentences, order=order) for order in (1, 3))
    decoder = lw.GraphDecoder(lw.compile_graph(LETTERS, small, closed=True), lm_weight=1)
    lattice = decoder.lattice(spoken("A C", {"A": 0.55, "O": 0.45}, "T SAT"))
    before = {each.text: each.score for each in lattice.nbest(2)}
    after = {each.text: each.score for each in lattice.rescore(large, old=small).nbest(2)}
    assert (next(iter(before)), next(iter(after))) == ("A CAT SAT", "A COT SAT")
    for text, score in before.items():
        assert after[text] == pytest.approx(
            score - small.score(text.lower()) + large.score(text.lower()), abs=1e-4
        )


def test_rescoring_with_the_same_model_changes_nothing():
    lm = lw.NGramLM.train(["the cat sat", "the dog ate"])
    log_probs = mumbled(np.random.default_rng(0), "THE CAT SAT THE YAK ATE THE DOG ATE")
    lattice = lw.GraphDecoder(lw.compile_graph(LETTERS, lm)).lattice(log_probs)
    assert lattice.arcs["is_spelled"].any() and lattice.arcs["sentence_ends"].any()
    again = lattice.rescore(lm, old=lm)
    assert [(each.text, each.score) for each in again.nbest(5)] == [
        (each.text, each.score) for each in lattice.nbest(5)
    ]


def test_the_oracle_counts_each_character_of_a_chinese_word():
    lattice = replace(
        lattice_of((0, 1, "a", 1), (1, 2, "b", 0.5), (1, 2, "c", 0.5)), words=("", "北京", "大学生", "的")
    )
    for reference in "北京大学生", "北的京大生", "大", "北京的大的学的生":
        errors = min(Levenshtein.distance(text, reference) for text in ("北京大学生", "北京的"))
        assert lattice.oracle(reference) == (errors, len(reference))


def test_pruning_keeps_the_best_path_whole_however_large_the_scores():
    lattice = lattice_of(
        *((n, n + 1, word, p) for n in range(200) for word, p in (("a", 1 / (n + 3)), ("b", 0.001)))
    )
    assert replace(lattice, weights=Weights(1e12 / 7, 1, 0.1)).prune(0).best().text.split() == ["a"] * 200


def test_an_nbest_list_does_not_depend_on_when_buffers_grow(lattice, monkeypatch):
    expected = lattice.nbest(20, summed=True)
    monkeypatch.setattr(_containers, "_first_capacity", lambda wanted: 1)
    assert lattice.nbest(20, summed=True) == expected
