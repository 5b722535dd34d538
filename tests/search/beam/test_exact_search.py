"""An infinite beam against enumeration of every path."""

import itertools
import math

import numpy as np
import pytest
from search.search_helpers import enumerate_texts, frames, random_log_probs, scores_of

import latticework as lw

VOCABULARIES = {
    "letters": lw.Vocabulary(["a", "b", "<pad>", "|"], blank=2),
    "pieces": lw.Vocabulary(["▁a", "b", "▁ab", "▁", "a", "<blank>"], blank=5),
    "specials": lw.Vocabulary(["<pad>", "<unk>", "a", " "]),
    "chinese": lw.Vocabulary(["<pad>", "北", "京", "北京", "a"]),
}


def problem(name, seed):
    vocabulary = VOCABULARIES[name]
    log_probs = random_log_probs(
        np.random.default_rng(seed), 6 if len(vocabulary) < 5 else 5, len(vocabulary)
    )
    return vocabulary, log_probs, enumerate_texts(log_probs, vocabulary)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", VOCABULARIES)
def test_every_text_has_the_sum_of_its_paths(name, seed):
    vocabulary, log_probs, expected = problem(name, seed)
    decoder = lw.BeamDecoder(vocabulary, beam=math.inf)
    assert scores_of(decoder, log_probs) == pytest.approx(expected, abs=1e-4)
    assert decoder.decode(log_probs).text == max(expected, key=expected.get)
    assert lw.BeamDecoder(vocabulary).decode(log_probs).score <= max(expected.values()) + 1e-4


def test_impossible_tokens_stay_impossible():
    vocabulary, log_probs, _ = problem("letters", 0)
    log_probs[[0, 2, 3], [0, 2, 1]] = -np.inf
    log_probs -= np.logaddexp.reduce(log_probs, axis=1, keepdims=True)
    found = scores_of(lw.BeamDecoder(vocabulary, beam=math.inf), log_probs)
    assert found == pytest.approx(enumerate_texts(log_probs, vocabulary), abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("name", ["letters", "pieces"])
def test_a_word_model_adds_its_weighted_score(name, order):
    vocabulary, log_probs, acoustic = problem(name, order)
    lm = lw.NGramLM.train(["a ab b", "ab ab a aba", "b a ab", "bab a"], order=order)
    found = scores_of(lw.BeamDecoder(vocabulary, lm, beam=math.inf, lm_weight=0.7, word_bonus=0.4), log_probs)
    expected = {
        text: score + 0.7 * lm.score(text.split()) + 0.4 * len(text.split())
        for text, score in acoustic.items()
        if set(text.split()) <= set(lm.words)
    }
    assert found.keys() == acoustic.keys(), "words outside the model stay possible"
    assert {text: found[text] for text in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["letters", "pieces"])
def test_a_letter_model_scores_each_letter_and_each_end_of_a_word(name):
    vocabulary, log_probs, acoustic = problem(name, 1)
    lm = lw.NGramLM.train(["a ab b", "ab ab a aba", "b a ab"], order=4, units="characters")
    found = scores_of(lw.BeamDecoder(vocabulary, lm, beam=math.inf, lm_weight=0.7, word_bonus=0), log_probs)
    expected = {
        text: score + 0.7 * lm.score([letter for word in text.split() for letter in f"{word}|"])
        for text, score in acoustic.items()
    }
    assert found == pytest.approx(expected, abs=1e-4)


def test_chinese_words_are_summed_over_their_segmentations(tmp_path):
    vocabulary = lw.Vocabulary(["<pad>", *"北京大学"])
    lm = lw.NGramLM.train(["北京 大学", "北京大学", "北 京 大 学", "北京大 京大 京大学"], units="verbatim")
    cuts = itertools.product(["", " "], repeat=3)
    segmentations = ["北{}京{}大{}学".format(*cut).split() for cut in cuts]
    decoder = lw.BeamDecoder(vocabulary, lm, beam=math.inf, lm_weight=1, word_bonus=0)
    expected = np.logaddexp.reduce([lm.score(words) for words in segmentations])
    assert decoder.decode(frames(vocabulary, *"北京大学")).score == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["letters", "pieces"])
def test_each_hotword_match_earns_one_bonus(name, seed):
    vocabulary, log_probs, acoustic = problem(name, seed)
    hotwords = {"a": 0.5, "ab": 1, "a a": 2, "a b a": 1.5, "b a": -1, "abb": 3}
    plain_bonuses = {"a": 2, "ab": 2, "a a": 4, "a b a": 6, "b a": 4, "abb": 4}

    def bonus(text):
        starts = [f"{text} "[i:] for i in range(len(text)) if f" {text}"[i] == " "]
        matches = [phrase for phrase in hotwords for rest in starts if rest.startswith(f"{phrase} ")]
        return sum(plain_bonuses[phrase] * hotwords[phrase] for phrase in matches)

    found = scores_of(lw.BeamDecoder(vocabulary, hotwords=hotwords, beam=math.inf), log_probs)
    assert found == pytest.approx({text: score + bonus(text) for text, score in acoustic.items()}, abs=1e-4)


def test_a_sum_of_paths_beats_the_best_path():
    vocabulary = lw.Vocabulary(["a", "<pad>"], blank=1)
    log_probs = np.log([[0.45, 0.55], [0.45, 0.55]])
    best = lw.BeamDecoder(vocabulary).decode(log_probs)
    assert (best.text, math.exp(best.score)) == ("a", pytest.approx(0.6975))
    greedy = lw.greedy_decode(log_probs, vocabulary)
    assert (greedy.text, math.exp(greedy.score)) == ("", pytest.approx(0.3025))
