import textwrap

import pytest

from latticework._runtime import files, memory
from latticework.errors import LatticeworkError
from latticework.io.lexicon import Lexicon
from latticework.lm.corpus import file_texts, split_sentences, string_texts
from latticework.lm.ngram import NGramLM
from latticework.phones.pronouncer import Pronouncer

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


def test_labels_and_tags_are_no_words_unless_the_model_has_them():
    text = "HOST: A light-\nhouse [music] stood—there.\n>> ♪ Yes (laughs)"
    assert split(text) == ["a lighthouse stood there", "yes"]
    assert split("KA: to [noise]", known={"KA:", "to", "[noise]"}) == ["KA: to [noise]"]


def test_turkish_keeps_its_dots():
    assert split("Irmak İzmir'e akıyor") == ["ırmak izmir'e akıyor"]


def test_a_word_that_is_broken_between_two_blocks(tmp_path):
    (tmp_path / "a.txt").write_text("a " * (files.BLOCK_CHARACTERS // 2 - 2) + "\nlight-\nhouse\n")
    assert spell(split_sentences(file_texts(tmp_path / "a.txt", "utf-8"), "words"))[1:] == ["lighthouse"]


@pytest.mark.parametrize(("stop", "expected"), [(".", ["the boats came home", "late"]), ("", None)])
@pytest.mark.parametrize("header", ["", "WEBVTT\n\nNOTE by us\n\n"])
def test_subtitles_give_their_words_alone(tmp_path, header, stop, expected):
    cues = ["ANN: <i>The boats</i>", f"came home{stop}", "[gulls]", f"Late{stop}"]
    blocks = (f"{n + 1}\n00:00:0{n}.000 --> 00:00:0{n}.900\n{cue}\n\n" for n, cue in enumerate(cues))
    (tmp_path / "a.txt").write_text(header + "".join(blocks))
    sentences = spell(split_sentences(file_texts(tmp_path / "a.txt", "utf-8"), "words"))
    assert sentences == (expected or ["the boats", "came home", "late"])


def test_a_text_too_large_for_the_memory_is_refused_before_its_end(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 1e6)
    with pytest.raises(LatticeworkError, match="needs more memory"):
        split_sentences(string_texts(iter(lambda: "a " * 50, None)), "words")


def test_a_lexicon_says_which_marks_and_capitals_are_letters(tmp_path):
    lexicon = Lexicon({"ka": "k a", "ka:": "k a a", "so'": "s o t", "Tis": "t i s", "tis": "l i s"})
    (tmp_path / "text").write_text("Ka: so', Tis (ka:). Ka tis New.\n")
    lm = NGramLM.train_on_files(tmp_path / "text", pronouncer=Pronouncer.of(lexicon))
    assert lm.words[3:] == ["ka:", "so'", "Tis", "ka", "tis", "new"]
