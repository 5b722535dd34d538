"""Prefix scores and the joint search, against enumeration."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import latticework as lw
from latticework.search.attention import joint_decode
from latticework.trellis.prefix_scores import CTCPrefixScorer


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def all_texts(log_probs, blank):
    """{tokens: log-probability}, from every path."""
    frames, classes = log_probs.shape
    texts = defaultdict(lambda: -np.inf)
    for path in itertools.product(range(classes), repeat=frames):
        text = tuple(token for token, _ in itertools.groupby(path) if token != blank)
        texts[text] = np.logaddexp(texts[text], log_probs[np.arange(frames), list(path)].sum())
    return dict(texts)


def expected_scores(texts, prefix, classes, blank):
    def total(start):
        return np.logaddexp.reduce(
            [-np.inf, *(s for text, s in texts.items() if text[: len(start)] == start)]
        )

    return [texts.get(prefix, -np.inf) if c == blank else total((*prefix, c)) for c in range(classes)]


@pytest.mark.parametrize("spread", [1, 8, 300])  # the last is far past the range of float32
@pytest.mark.parametrize("frames", [0, 1, 2, 5])
def test_prefix_scores_sum_all_texts_that_begin_so(frames, spread):
    rng = np.random.default_rng(frames + spread)
    for blank in range(3):
        logits = rng.normal(0, spread, (frames, 3)).astype(np.float32) - 2 * spread
        logits[rng.random(frames) < 0.3, rng.integers(3)] = -np.inf
        texts = all_texts(log_softmax(logits.astype(float)), blank)
        scorer, prefixes = CTCPrefixScorer(logits, blank), [()]
        for _ in range(frames + 2):
            expected = [expected_scores(texts, prefix, 3, blank) for prefix in prefixes]
            np.testing.assert_allclose(scorer.scores(), expected, rtol=1e-6, atol=1e-5 * spread)
            steps = rng.permutation([(i, c) for i in range(len(prefixes)) for c in range(3) if c != blank])
            scorer.extend(*steps.T)
            prefixes = [(*prefixes[parent], token) for parent, token in steps]


def test_a_long_unlikely_text_ends_with_its_ctc_score():
    rng = np.random.default_rng(0)
    log_probs, target = log_softmax(rng.normal(0, 6, (900, 20))), rng.integers(1, 20, 200)
    scorer, before = CTCPrefixScorer(log_probs), 0.0
    for token in target:
        scores = scorer.scores()[0]
        assert np.logaddexp.reduce(scores) == pytest.approx(before, abs=1e-3)
        before = scores[token]
        scorer.extend([0], [token])
    assert scorer.scores()[0, 0] == pytest.approx(-lw.ctc_forward_backward(log_probs, target).loss, rel=1e-5)


@pytest.mark.parametrize(
    ("parents", "tokens"), [([1], [1]), ([-1], [1]), ([0], [0]), ([0], [3]), ([0, 0], [1]), ([0.5], [1])]
)
def test_a_step_outside_the_beam_or_vocabulary_is_refused(parents, tokens):
    with pytest.raises(lw.LatticeworkError):
        CTCPrefixScorer(log_softmax(np.zeros((4, 3)))).extend(parents, tokens)


class RandomPredictor:
    """A distribution of its own after each prefix."""

    def __init__(self, seed, classes):
        self.seed, self.classes, self.prefixes = seed, classes, [()]

    def after(self, prefix):
        return log_softmax(np.random.default_rng([self.seed, *prefix]).normal(0, 2, self.classes))

    def total(self, text):
        return sum(self.after(text[:i])[token] for i, token in enumerate((*text, 0)))

    def scores(self):
        return np.array([self.after(prefix) for prefix in self.prefixes])

    def extend(self, parents, tokens):
        self.prefixes = [
            (*self.prefixes[parent], token) for parent, token in zip(parents, tokens, strict=True)
        ]


@pytest.mark.parametrize("weight", [0, 0.3, 1])
@pytest.mark.parametrize("seed", range(6))
def test_an_infinite_beam_finds_the_best_texts(seed, weight):
    vocabulary, predictor = lw.Vocabulary(["_", "a", "b", "|"]), RandomPredictor(seed, 4)
    log_probs = log_softmax(np.random.default_rng(seed).normal(0, 2, (5, 4)))
    best = defaultdict(lambda: -np.inf)
    for tokens, score in all_texts(log_probs, 0).items():
        text = vocabulary.text(tokens)
        best[text] = max(best[text], weight * score + (1 - weight) * predictor.total(tokens))
    expected = sorted(best, key=best.get, reverse=True)[:4]

    found = joint_decode(log_probs, vocabulary, predictor, 4, ctc_weight=weight, beam=np.inf)
    assert [each.text for each in found] == expected
    assert [each.score for each in found] == pytest.approx([best[text] for text in expected], abs=1e-4)


def test_words_have_the_frames_and_confidences_of_ctc():
    vocabulary = lw.Vocabulary(["_", "a", "b", "|"])
    log_probs = log_softmax(12 * np.eye(4)[[0, 1, 1, 0, 2, 3, 0, 0, 2, 0]])
    [found] = joint_decode(log_probs, vocabulary, RandomPredictor(0, 4), ctc_weight=0.7)
    assert found.text == "ab b"
    assert found.words == lw.greedy_decode(log_probs, vocabulary).words


def test_no_frames_give_the_empty_text():
    [found] = joint_decode(np.empty((0, 3)), lw.Vocabulary("_ab"), RandomPredictor(0, 3), 5)
    assert found.text == ""


def test_a_predictor_of_another_vocabulary_is_refused():
    with pytest.raises(lw.LatticeworkError, match=r"shape \(1, 3\)"):
        joint_decode(log_softmax(np.zeros((4, 3))), lw.Vocabulary("_ab"), RandomPredictor(0, 5))
