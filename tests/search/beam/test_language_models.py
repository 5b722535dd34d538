"""What a language model changes, and what it must leave alone."""

import pytest
from search.search_helpers import LETTERS, frames, spoken, write_arpa

import latticework as lw

CHINESE = lw.Vocabulary(["<pad>", *"他她它是在再见公工事式作北京", "北京", "▁OK"])


def test_context_picks_between_two_known_words(tmp_path):
    words = dict.fromkeys(["THE", "A", "CAT", "CUT"], -2)
    path = write_arpa(tmp_path / "lm.arpa", words, {"THE CAT": -0.3, "A CUT": -0.3})
    decoder = lw.BeamDecoder(LETTERS, path)
    assert decoder.decode(spoken("THE C", {"A": 0.35, "U": 0.65}, "T")).text == "THE CAT"
    assert decoder.decode(spoken("A C", {"A": 0.65, "U": 0.35}, "T")).text == "A CUT"


@pytest.mark.parametrize("unknown", [{}, {"<unk>": -0.5}, {"<unk>": -99}])
def test_a_known_word_wins_a_close_call_and_an_unknown_one_a_clear_call(tmp_path, unknown):
    decoder = lw.BeamDecoder(LETTERS, write_arpa(tmp_path / "lm.arpa", {"THE": -1, "CAT": -1.5, **unknown}))
    assert decoder.decode(spoken("THE ", {"C": 0.3, "K": 0.7}, "AT")).text == "THE CAT"
    assert decoder.decode(spoken("THE ", {"C": 0.01, "K": 0.99}, "AT")).text == "THE KAT"
    assert decoder.decode(spoken("THE CATAMARAN OF ZQX CA")).text == "THE CATAMARAN OF ZQX CA"


@pytest.mark.parametrize("word", ["cat's", "CAT'S", "Cat’s"])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_case_is_folded(tmp_path, word, case):
    vocabulary = lw.Vocabulary(["<pad>", *case("ckat's")])
    log_probs = spoken({case("c"): 0.4, case("k"): 0.6}, case("at's"), vocabulary=vocabulary)
    decoder = lw.BeamDecoder(vocabulary, write_arpa(tmp_path / "lm.arpa", {word: -1}))
    assert decoder.decode(log_probs).text == case("cat's")


def test_a_model_that_writes_capitals_and_punctuation_keeps_them(tmp_path):
    vocabulary = lw.Vocabulary(["<pad>", "▁The", "▁cat", "▁cut", ",", "."])
    lm = write_arpa(tmp_path / "lm.arpa", dict.fromkeys(["the", "cat", "cut"], -3), {"the cat": -0.1})
    log_probs = frames(vocabulary, "▁The", ",", {"▁cat": 0.4, "▁cut": 0.6}, ".")
    assert lw.BeamDecoder(vocabulary, lm).decode(log_probs).text == "The, cat."


@pytest.mark.parametrize(
    ("vocabulary", "words", "coverage"),
    [
        (LETTERS, ["кот", "дом", "мир", "ok"], "25%"),
        (LETTERS, ["北京", "大学"], "0%"),
        (LETTERS, [], "0%"),
        (lw.Vocabulary(["<pad>", "a", *map(chr, range(0x4E00, 0x4E40))]), ["a", "aa"], "0%"),
    ],
)
def test_a_model_in_another_script_is_refused_with_its_coverage(tmp_path, vocabulary, words, coverage):
    with pytest.raises(lw.LatticeworkError, match=f"coverage.* {coverage}"):
        lw.BeamDecoder(vocabulary, write_arpa(tmp_path / "lm.arpa", dict.fromkeys(words, -1)))


def test_a_character_model_picks_between_homophones():
    log_probs = frames(CHINESE, {"在": 0.6, "再": 0.4}, "见")
    lm = lw.NGramLM.train(["再见", "他在北京", "她在工作", "再见北京"])
    assert lw.BeamDecoder(CHINESE).decode(log_probs).text == "在见"
    assert lw.BeamDecoder(CHINESE, lm).decode(log_probs).text == "再见"


def test_a_word_model_picks_homophones_in_unspaced_text(tmp_path):
    words = dict.fromkeys(["他", "在", "北京", "工作", "公式", "公", "OK"], -2)
    lm = write_arpa(tmp_path / "lm.arpa", words, {"在 北京": -0.2, "北京 工作": -0.2})
    decoder, gong = lw.BeamDecoder(CHINESE, lm), {"公": 0.6, "工": 0.4}
    for city in (["北", "京"], ["北京"]):
        best = decoder.decode(frames(CHINESE, "他", {"在": 0.4, "再": 0.6}, *city, gong, "作", "▁OK", "它"))
        assert best.text == "他在北京工作 OK 它"
    assert decoder.decode(frames(CHINESE, gong, {"事": 0.6, "式": 0.4})).text == "公式"


@pytest.mark.parametrize("units", ["words", "verbatim"])
def test_english_words_survive_a_model_that_has_only_chinese(units):
    vocabulary = lw.Vocabulary(["<pad>", *"他在用北京", "▁micro", "soft"])
    lm = lw.NGramLM.train(["他 在 北京", "他 在 用"], units=units)
    log_probs = frames(vocabulary, *"他在用", {"▁micro": 0.97, "_": 0.03}, {"soft": 0.97, "_": 0.03})
    assert lw.BeamDecoder(vocabulary, lm).decode(log_probs).text == "他在用 microsoft"


def test_a_sentence_may_end_at_a_pause(tmp_path):
    words = dict.fromkeys(["STOP", "CAT", "CUT"], -3)
    lm = write_arpa(tmp_path / "lm.arpa", words, {"<s> STOP": -0.3, "<s> CUT": -0.3, "STOP </s>": -0.1})
    decoder, last = lw.BeamDecoder(LETTERS, lm), ("C", {"A": 0.6, "U": 0.4}, "T")
    assert decoder.decode(spoken("STOP ", *last)).text == "STOP CAT"
    assert decoder.decode(spoken("STOP ", "_" * 20, *last)).text == "STOP CUT"


def test_a_tiny_model_of_other_text_leaves_real_speech_alone(model, example):
    lm = lw.NGramLM.train(["the price of copper fell sharply", "a keep is the top of a castle"])
    assert lw.BeamDecoder(model.vocabulary, lm).decode(example.emissions.log_probs).text == example.spoken
