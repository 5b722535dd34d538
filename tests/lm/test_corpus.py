import textwrap

import pytest

from latticework.lm.corpus import file_texts, split_sentences, string_texts

PROSE = (
    "Mr. Gray didn’t come to the well-known harbour on the first day of the storm, e.g. on Monday. "
    "“Where is he?” The keeper and J. Smith waited until the last of the small boats had come home… "
    "So did I. Nobody slept!"
)
SENTENCES = [
    "mr gray didn't come to the well known harbour on the first day of the storm e g on monday",
    "where is he",
    "the keeper and j smith waited until the last of the small boats had come home",
    "so did i",
    "nobody slept",
]


def spell(corpus):
    text = " ".join(corpus.words[word] for word in corpus.stream)
    return text.removeprefix("<s> ").removesuffix(" </s>").split(" </s> <s> ")


def split(text, units="words", known=()):
    return spell(split_sentences(string_texts(text), units, known))


@pytest.mark.parametrize("width", [40, 55, 72, 80, 1000])
def test_prose_gives_the_same_sentences_however_it_is_wrapped(width):
    text = "A Title\n\n" + textwrap.fill(PROSE, width) + "\n\n* * *\n\n- one note\n- another\n"
    assert split(text) == ["a title", *SENTENCES, "one note", "another"]


def test_lines_without_stops_inside_are_sentences():
    lines = ["turn on the light in the kitchen please", "what time does the last train leave today?"] * 8
    assert split("\n".join(lines)) == [line.rstrip("?") for line in lines]


def test_strings_are_never_joined():
    assert split([PROSE.rstrip("!"), ["Then", "day", "came"]]) == [*SENTENCES, "then day came"]


def test_the_commoner_case_wins():
    assert split("THE CAT SAT on IT") == ["THE CAT SAT ON IT"]
    assert split("The NASA café") == ["the nasa café"]


def test_a_models_words_keep_their_case_and_marks():
    assert split("'Tis Paris, a.m. Sir", known={"'TIS", "Paris", "a.m.", "sir"}) == ["'TIS Paris a.m. sir"]


def test_marks_in_the_text():
    assert split("<s> A <unk> B </s>\nC <s>, D") == ["A <unk> B", "C D"]


def test_a_chinese_character_is_a_word():
    assert split("他说：“用GPU吧。”好的！OK，𠀀々") == ["他 说 用 GPU 吧", "好 的", "OK 𠀀 々"]
    assert split("你好吗\n再见") == ["你 好 吗", "再 见"]


def test_characters():
    assert split("It's 你好 a cat. No", "characters") == ["i t ' s | 你 好 a | c a t |", "n o |"]


def test_verbatim_tokens():
    assert split("The end . Or, 你好 吗\nnot", "verbatim") == ["The end . Or, 你好 吗", "not"]


def test_a_very_long_token_is_read_whole():
    assert split("." * 200_000 + "x" * 200_000) == ["x" * 200_000]


def test_files_of_many_blocks_with_no_last_newline(tmp_path):
    lines = [f"line {number} of many" for number in range(80_000)]
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    (tmp_path / "b.txt").write_text("the end")
    assert spell(split_sentences(file_texts(sorted(tmp_path.iterdir()), "utf-8"), "words")) == [
        *lines,
        "the end",
    ]
