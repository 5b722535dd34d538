import numpy as np
import pytest

from latticework.text import (
    Break,
    breaks,
    case_language,
    fold_case,
    is_han,
    join_words,
    lower_case,
    plain_words,
    upper_case,
    word_spans,
)


def words(text):
    return [text[start:end] for start, end in word_spans(text)]


@pytest.mark.parametrize(
    "expected",
    [
        "他|说：|“你|好！”|我|笑|了。",
        "我|国|GDP|增|长|3.5%，|约|¥1,200|元。",
        "《红|楼|梦》|（上）",
        '他|说:|"好"|吗?',
        "……好",
        "用|Wi-Fi、|USB|和|cafe\u0301s。",
        "好——|真|的……|ＯＫ！",
        "今|日|は|「コー|ヒー」|を|ちょっ|と。",
        "𠮷|野|〇|年",
    ],
)
def test_unspaced_chinese_is_split_by_character(expected):
    assert words(expected.replace("|", "")) == expected.split("|")


def test_other_text_is_split_at_white_space_alone():
    text = " “Well—it’s  $3.50,\u00a0(isn't)\r\nit ?” a，b\t"
    assert words(text) == text.split()
    assert words(text + "好") == [*text.split(), "好"]


@pytest.mark.parametrize("seed", range(50))
def test_only_white_space_is_left_out(seed):
    text = "".join(np.random.default_rng(seed).choice(list("好的aB3 \n。，“”（）\"'$-.:…\u0301"), 60))
    found = words(text)
    assert "".join(found) == "".join(text.split())
    assert all(word and sum(map(is_han, word)) <= 1 for word in found)


@pytest.mark.parametrize(
    "marked",
    [
        "It rained.| We left!| Why?|",
        "it rained.| we left|",
        "Mr. J. Smith met Dr. Jones at 9 a.m. in the U.S. embassy.|",
        "Rep. Ó. Lee of Elm Blvd. paid approx. 9 on Jan. 5 at No. 3.| No.| Ask Jan.| Go.|",
        "It is in the U.K.| They take plan B.| The misc. items stay.|",
        "Am 3. Mai kam z.B. Herr Alt zum 2. Mal.| Es waren 3.| Gut.|",
        "So did I.| It cost $3.50.| Pay.|",
        '"Why?"/ he said,/ and sat.| "Go."| She went.../ slowly.|',
        "Chapter One|\n\nA line that is/\nwrapped.|",
        "Quoi ?| Rien.|",
        "他说：/“好！”|我笑了，/走吧。|对吗？|",
    ],
)
def test_breaks(marked):
    text = marked.replace("|", "").replace("/", "")
    spans, signs = word_spans(text), {Break.NONE: "", Break.CLAUSE: "/", Break.SENTENCE: "|"}
    starts = [0, *(end for _, end in spans)]
    parts = (
        text[a:b] + signs[kind] for a, (_, b), kind in zip(starts, spans, breaks(text, spans), strict=False)
    )
    assert "".join(parts) == marked


def test_no_words():
    assert word_spans(" \n") == breaks(" \n", []) == []


def test_joining_leaves_chinese_unspaced():
    assert join_words(["你", "好。", "我", "OK", "then", "走"]) == "你好。我 OK then 走"


def test_plain_words_lose_punctuation_but_not_apostrophes():
    assert plain_words("“Don’t,” he said—'twice'. 好的。") == ["Don't", "he", "said", "twice", "好", "的"]


def test_joining_leaves_japanese_unspaced():
    assert join_words(["2020", "年", "に", "iPhone", "を", "とても"]) == "2020年にiPhoneをとても"


def test_case():
    assert {fold_case(word) for word in ("Fuß", "FUSS", "FUẞ")} == {"fuss"}
    assert fold_case("ΛΌΓΟΣ") == fold_case("λόγος")
    assert fold_case("İZMİR") == fold_case("I\u0307zmir") == "izmir"
    assert fold_case("KIR", "tr") == "kır" != fold_case("KİR", "tr")
    assert (lower_case("ILIK İÇ", "tr"), upper_case("ılık iç", "az-Latn")) == ("ılık iç", "ILIK İÇ")
    assert [case_language(text) for text in ("ılık bir gün", "it is " * 9 + "İzmir")] == ["tr", ""]


@pytest.mark.parametrize(
    "sentences",
    [
        [
            "Ask Dr. A. I. Lee or John I. Wit.",
            "So did I.",
            "Wm. Brown of Acme Mfg. Co. left.",
            "Hmm.",
            "Bo came.",
        ],
        ["Das sagte z. B. Dipl.-Ing. Š. Novak: „Gut.“", "Er ging."],
        ["Он жил в г. Твери на ул. Мира.", "Это я.", "Всё."],
        ["Il dit : « Non ! »", "Puis il part."],
        ["یہ پہلا ہے۔", "یہ دوسرا"],
    ],
)
def test_sentences_of_other_languages_and_rarer_abbreviations(sentences):
    text = " ".join(sentences)
    spans = word_spans(text)
    ends = [end for (_, end), kind in zip(spans, breaks(text, spans), strict=True) if kind == Break.SENTENCE]
    assert [text[start:end].strip() for start, end in zip([0, *ends], ends, strict=False)] == sentences
