import math
from collections import Counter, defaultdict

import numpy as np
import pytest

import latticework as lw
from latticework.lm.scorer import walk


def textbook_model(sentences, order):
    """Interpolated modified Kneser-Ney straight from its definition, as a function of an n-gram."""
    padded = [("<s>", *sentence.split(), "</s>") for sentence in sentences]
    raw = Counter(s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1))
    del raw["<s>",]
    preceded = Counter(ngram[1:] for ngram in raw)
    counts = {g: raw[g] if len(g) == order or g[0] == "<s>" else preceded[g] for g in raw}
    t = Counter((len(ngram), count) for ngram, count in counts.items())
    followers = defaultdict(list)
    for ngram, count in counts.items():
        followers[ngram[:-1]].append(count)

    def discount(n, count):
        k = min(count, 3)
        return k and k - (k + 1) * t[n, 1] / (t[n, 1] + 2 * t[n, 2]) * t[n, k + 1] / t[n, k]

    def probability(ngram):
        lower = probability(ngram[1:]) if len(ngram) > 1 else 1 / (len(followers[()]) + 1)
        if not (seen := followers[ngram[:-1]]):
            return lower
        count, freed = counts.get(ngram, 0), sum(discount(len(ngram), other) for other in seen)
        return (count - discount(len(ngram), count) + freed * lower) / sum(seen)

    return probability


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_scores_equal_the_definition(sentences, order):
    lm, probability = lw.NGramLM.train(sentences[:850], order=order), textbook_model(sentences[:850], order)
    for sentence in sentences[820:]:
        padded = ("<s>", *sentence.split(), "</s>")
        expected = sum(math.log(probability(padded[: end + 1][-order:])) for end in range(1, len(padded)))
        assert lm.score(sentence.split()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (1, {}),
        (20, {}),
        (20, {"order": 50}),
        (20, {"prune": [0, 10**30]}),
        (60, {"units": "characters", "order": 4}),
        (900, {"prune": [1, 1, 2]}),
        (900, {"vocabulary": 30, "order": 4, "prune": [0, 0, 1]}),
    ],
)
def test_every_distribution_sums_to_one(sentences, size, options):
    lm = lw.NGramLM.train(sentences[:size], **options)
    symbols = np.delete(np.arange(len(lm.words), dtype=np.int32), lm.bos)
    scores = np.empty(len(symbols), np.float32)
    for state in range(0, len(lm.scorer.states), 3):
        for index in range(len(symbols)):
            walk(lm.scorer, state, -1, symbols[index : index + 1], scores[index:])
        assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5)


def test_pruning_goes_by_how_often_an_ngram_occurs():
    lm = lw.NGramLM.train(["a b", "a b", "a c"], order=2, prune=[0, 1])
    arcs = lm.arcs()
    assert sorted(lm.words[word] for word in arcs.symbol[arcs.source > 0]) == ["</s>", "a", "b"]


def test_vocabulary_limits():
    text = ["B A C", "A B D", "A"]
    assert lw.NGramLM.train(text, vocabulary=2).words[3:] == ["B", "A"]
    assert lw.NGramLM.train(text, vocabulary=["d", "A", "unseen"]).words[3:] == ["A", "D"]
    assert lw.NGramLM.train(["你好吗"], vocabulary=["你好"]).words[3:] == ["你", "好"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ([], {}, "no words"),
        (["", "... ?"], {}, "no words"),
        (["a"], {"order": 0}, "order must be"),
        (["a"], {"prune": [0, 1, 1, 1]}, "1 to 3 counts"),
        (["a"], {"prune": [0, 2, 1]}, "must not fall"),
        (["a"], {"vocabulary": "words.txt"}, "collection of words"),
        (["a"], {"vocabulary": ["b"]}, "leave no word"),
        (["a"], {"units": "syllables"}, "units must be"),
    ],
)
def test_bad_input_is_explained(text, options, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        lw.NGramLM.train(text, **options)


def test_perplexity_counts_ends_and_unknown_words():
    lm = lw.NGramLM.train(["THE CAT SAT", "THE DOG SAT"])
    result = lm.perplexity(["The cat sat. The bird sat!"])
    total = lm.score(["THE", "CAT", "SAT"]) + lm.score(["THE", "BIRD", "SAT"])
    assert result.value == pytest.approx(math.exp(-total / 8))
    assert result.known_only < result.value
    assert (result.sentences, result.words, result.unknown_words) == (2, 6, 1)


@pytest.mark.parametrize(("order", "name"), [(1, "a.arpa"), (3, "a.arpa.gz"), (5, "a.arpa")])
def test_kenlm_reads_what_we_write(sentences, tmp_path, order, name):
    kenlm = pytest.importorskip("kenlm")
    lm = lw.NGramLM.train(sentences[:850], order=order, vocabulary=200)
    lm.save(tmp_path / name)
    peer = kenlm.Model(str(tmp_path / name))
    for sentence in sentences[800:]:
        assert lm.score(sentence.split()) == pytest.approx(peer.score(sentence) * math.log(10), rel=1e-5)


def test_perplexity_is_that_of_the_sentences_scores(sentences):
    lm = lw.NGramLM.train(sentences[:300], order=3)
    predictions = sum(len(sentence.split()) + 1 for sentence in sentences)
    assert lm.perplexity(sentences).value == pytest.approx(
        math.exp(-sum(map(lm.score, sentences)) / predictions)
    )
