import numpy as np
import pytest

from latticework.io.lexicon import Lexicon
from latticework.phones.phone_set import ALONE, BEGIN, END, INSIDE, NOISE, SILENCE, PhoneSet
from latticework.train.data import Clip
from latticework.train.gmm_hmm.examples import new_pronouncer


def for_texts(*texts, lexicon=None):
    return new_pronouncer(lexicon, [Clip("", "", text, np.empty(0)) for text in texts])


def said(pronouncer, word):
    return [" ".join(pronouncer.phones.names[p] for p in each.phones) for each in pronouncer.pronounce(word)]


def test_phones_know_their_position_and_family():
    phones = PhoneSet(["a1", "a2", "b", "2", "a˥˩"])
    assert list(phones.position[[*phones.of_word(["b", "b", "b"]), *phones.of_word(["b"])]]) == [
        BEGIN,
        INSIDE,
        END,
        ALONE,
    ]
    a1, a2, b, two, falling = phones.family[list(phones.of_word(phones.bases))]
    assert a1 == a2 == falling
    assert len({a1, b, two}) == 3


def test_a_lexicon_loses_its_stress_and_meets_written_text():
    entries = {
        "a": ["AH0", "AH1", "EY1"],
        "well": "W EH1 L",
        "read": "R EH1 D",
        "a.m.": "EY2 EH1 M",
        "we'd": "W D",
    }
    pronouncer = for_texts(lexicon=Lexicon(entries))
    assert said(pronouncer, "A") == ["AH", "EY"]
    assert said(pronouncer, "“Well-read,”") == ["W EH L R EH D"]
    assert said(pronouncer, "[read]") == said(pronouncer, "well-fed") == said(pronouncer, "—") == []
    words = pronouncer.words("“We’d read—well—at 9 a.m. [laughs] …")
    assert words == ["We’d", "read", "well", "at", "9", "a.m.", "[laughs]"]
    assert said(pronouncer, words[0]) == ["W D"]


def test_tones_are_not_taken_for_stress():
    assert said(for_texts(lexicon=Lexicon({"爱": "AI4", "哀": "AI1"})), "哀") == ["AI1"]


@pytest.mark.parametrize(
    ("word", "expected"),
    [("Tête", ["t ê t e"]), ("CITÉ", ["c i t e"]), ("c'est", ["c e s t"]), ("zut", []), ("1984", [])],
)
def test_letters_spell_new_words_as_far_as_they_are_known(word, expected):
    assert said(for_texts("C'est la tête, ici. " * 3, "1984"), word) == expected


def test_digits_are_phones_in_a_corpus_of_numbers():
    assert said(for_texts("7", "1"), "17") == ["1 7"]


def test_chinese_gets_initials_and_toned_finals():
    pronouncer = for_texts("我去银行。", "行走 OK")
    assert pronouncer.words("我去银行。OK") == ["我", "去", "银", "行", "OK"]
    assert said(pronouncer, "去") == ["q u4"]
    assert sorted(said(pronouncer, "行")) == ["h ang2", "x ing2"]
    assert said(pronouncer, "熊") == ["x iong2"]
    assert said(pronouncer, "爱") == ["ai4"]


def test_latin_letters_in_chinese_are_never_pinyin_initials():
    assert said(for_texts("他用 B 站"), "b") == ["B"]
    assert said(for_texts("他用 B 站" + "看新闻" * 5), "b") == []


MARKED = {"ma": "m a", "ma:": "m a a", "ne'": "n e q", "'ne": "q n e", "Da": "d a", "da": "t a", "?": "q"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ma ma: Da da ?", ["ma", "ma:", "Da", "da", "?"]),
        ("“Ma:,” ('ne) ne’... (ma:)!", ["Ma:", "'ne", "ne’", "ma:"]),
        ("ma:—ne'-da,ma:/'ne", ["ma:", "ne'", "da", "ma:", "'ne"]),
        ("ma:da, ma\u00a0ma: 10\u00a0000.", ["ma:da", "ma", "ma:", "10\u00a0000"]),
        ("[da]. {breath} : --", ["[da]", "{breath}"]),
    ],
)
def test_the_lexicon_decides_what_a_word_is(text, words):
    assert for_texts(lexicon=Lexicon(MARKED | {"10\u00a0000": "m e"})).words(text) == words


def test_marks_that_are_letters_change_the_pronunciation():
    pronouncer = for_texts(lexicon=Lexicon(MARKED))
    assert [said(pronouncer, word) for word in ("«ma:»,", "ma.", "Da,", "ne'-da", "ma:da")] == [
        ["m a a"],
        ["m a"],
        ["d a"],
        ["n e q t a"],
        [],
    ]


def test_sil_and_spn_are_the_models_own_silence_and_noise():
    pronouncer = for_texts(lexicon=Lexicon({"!SIL": "SIL", "<unk>": "spn", "ah": "sil a h sil"}))
    assert pronouncer.phones.bases == ("a", "h")
    assert [pronouncer.pronounce(word)[0].phones for word in ("!SIL", "<UNK>", "ah")] == [
        (SILENCE,),
        (NOISE,),
        (SILENCE, *pronouncer.phones.of_word("ah"), SILENCE),
    ]


def test_a_model_that_was_trained_with_sil_as_a_phone_of_its_own_keeps_it():
    assert PhoneSet(["a", "sil"]).of_word(["sil"])[0] > NOISE
