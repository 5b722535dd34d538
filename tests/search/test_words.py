"""Words, their frames and their confidences, from both decoders."""

import itertools

import numpy as np
import pytest
from search.search_helpers import LETTERS, frames, random_log_probs, spoken

import latticework as lw


@pytest.fixture(params=["greedy", "beam"])
def decode(request):
    if request.param == "greedy":
        return lw.greedy_decode
    return lambda log_probs, vocabulary: lw.BeamDecoder(vocabulary).decode(log_probs)


def timed(hypothesis):
    return [(word.word, word.start, word.end) for word in hypothesis.words]


def test_one_piece_words_and_a_bare_word_mark(decode):
    vocabulary = lw.Vocabulary(["▁a", "▁cat", "▁", "s", "at", "<blank>"], blank=-1)
    log_probs = frames(vocabulary, "▁a", "▁cat", "▁cat", "▁", "_", "s", "at", "▁a", "_", "▁a", "▁")
    expected = [("a", 0, 1), ("cat", 1, 3), ("sat", 5, 7), ("a", 7, 8), ("a", 9, 10)]
    assert timed(decode(log_probs, vocabulary)) == expected


def test_times_are_in_original_frames_across_long_silences(decode):
    log_probs = frames(LETTERS, *"_" * 500, *"HH_I", *"_" * 300, *"||ALL__LL", *"_" * 9)
    assert timed(decode(log_probs, LETTERS)) == [("HI", 500, 504), ("ALL", 806, 813)]


def test_special_tokens_stay_out_of_the_text(decode):
    vocabulary = lw.Vocabulary(["<pad>", "<s>", "</s>", "<unk>", "[UNK]", "|", "A", "B"])
    log_probs = frames(vocabulary, "<s>", "A", "<unk>", "A", "|", "[UNK]", "|", "B", "</s>")
    assert decode(log_probs, vocabulary).text == "AA B"


def test_a_chinese_character_is_a_word(decode):
    vocabulary = lw.Vocabulary(["<pad>", "我", "用", "▁GP", "U", "跑"])
    best = decode(frames(vocabulary, "我", "用", "用", "▁GP", "U", "跑"), vocabulary)
    assert best.text == "我用 GPU 跑"
    assert timed(best) == [("我", 0, 1), ("用", 1, 3), ("GPU", 3, 5), ("跑", 5, 6)]


def test_a_doubtful_letter_lowers_the_confidence_of_its_word_alone(decode):
    best = decode(spoken("A C", {"A": 0.6, "U": 0.4}, "T SAT"), LETTERS)
    assert [word.confidence for word in best.words] == pytest.approx([1, 0.6, 1], abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_words_of_noise_are_in_order_and_within_the_input(decode, seed):
    vocabulary = lw.Vocabulary(["<pad>", "▁a", "b", "▁", "好", "<unk>", "▁cd"])
    words = decode(random_log_probs(np.random.default_rng(seed), 200, 7, spread=3), vocabulary).words
    assert len(words) > 20
    assert all(0 <= word.start < word.end <= 200 and 0 < word.confidence <= 1 for word in words)
    assert all(before.end <= after.start for before, after in itertools.pairwise(words))


@pytest.mark.parametrize("seed", range(5))
def test_greedy_decoding_collapses_the_best_path(seed):
    vocabulary = lw.Vocabulary(["▁a", "b", "<pad>", "▁", "好", "<unk>"], blank=2)
    log_probs = random_log_probs(np.random.default_rng(seed), 100, 6)
    best = lw.greedy_decode(log_probs, vocabulary)
    assert best.text == vocabulary.text([token for token, _ in itertools.groupby(log_probs.argmax(axis=1))])
    assert best.score == pytest.approx(log_probs.max(axis=1).sum(), abs=1e-3)


def test_real_speech(decode, model, example):
    best = decode(example.emissions.log_probs, model.vocabulary)
    assert best.text == example.spoken
    assert timed(best) == timed(lw.greedy_decode(example.emissions.log_probs, model.vocabulary))


CASED = lw.Vocabulary(
    [
        *["<unk>", "▁", "▁Qué", "▁hi", "▁Hi", "▁3", "5", "▁$", "t", "▁don", "好", "です", "ね"],
        *[".", ",", "?", "▁?", "▁¿", '▁"', '"', "'", "。", "「", "」", "▁–", "%"],
        *(f"<0x{byte:02X}>" for byte in range(256)),
    ]
)


def in_bytes(data):
    return [token for byte in data for token in (f"<0x{byte:02X}>", "_")]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ("▁Hi _ _ , ▁hi _ .", [("Hi,", 0, 1), ("hi.", 4, 5)]),
        ("▁hi ▁¿ _ ▁Qué ▁?", [("hi", 0, 1), ("¿ Qué ?", 3, 4)]),
        ('▁hi ▁" t . " ▁– ▁Hi', [("hi", 0, 1), ('"t." –', 2, 3), ("Hi", 6, 7)]),
        ("▁3 . 5 % ▁$ 5 ▁don ' t", [("3.5%", 0, 4), ("$5", 4, 6), ("don't", 6, 9)]),
        ("好 「 です ね 。 」 好", [("好", 0, 1), ("「です", 2, 3), ("ね。」", 3, 4), ("好", 6, 7)]),
        ("_ . _", []),
    ],
)
def test_punctuation_belongs_to_its_word_and_takes_no_time(decode, tokens, expected):
    assert timed(decode(frames(CASED, *tokens.split()), CASED)) == expected


def test_doubt_about_a_comma_is_none_about_its_word(decode):
    best = decode(frames(CASED, "▁hi", {",": 0.6, ".": 0.4}, "▁hi"), CASED)
    assert best.text == "hi, hi" and best.words[0].confidence == pytest.approx(1)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("ñü".encode(), [("hiñü", 0, 8)]),
        ("，鑫a".encode(), [("hi，", 0, 1), ("鑫", 7, 12), ("a", 13, 14)]),
        (b"\xe9\x91!\xab\x00\x1b", [("hi!", 0, 1)]),
    ],
)
def test_bytes_spell_characters(decode, data, expected):
    assert timed(decode(frames(CASED, "▁hi", *in_bytes(data)), CASED)) == expected


def test_without_stops_or_commas_a_mark_is_a_letter(decode):
    vocabulary = lw.Vocabulary(["<pad>", "|", "a", ":", "'"])
    assert timed(decode(frames(vocabulary, *"a:|'a"), vocabulary)) == [("a:", 0, 2), ("'a", 3, 5)]
