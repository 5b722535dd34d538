"""Hotwords: what they earn, how they are spelled, and their files."""

import numpy as np
import pytest
from search.search_helpers import LETTERS, frames, spoken

import latticework as lw
from latticework.search.hotwords import read_hotwords

DOUBTFUL = spoken("ASK ", {"C": 0.95, "K": 0.05}, "ARA O'NEIL TO WAIT")


def earned(hotwords, text):
    best = lw.BeamDecoder(LETTERS, hotwords=hotwords).decode(spoken(text))
    assert best.text == text
    return best.score


def test_a_match_after_a_false_start_earns_one_full_bonus():
    bonus = earned(["A B C"], "A B C")
    assert bonus > 1
    assert earned(["A B C"], "A B A B C") == pytest.approx(bonus)
    assert earned(["A B C"], "A B C A B C") == pytest.approx(2 * bonus)
    assert earned([("A B C", 2.5)], "A B C") == earned({"A B C": 2.5}, "A B C") == pytest.approx(2.5 * bonus)


@pytest.mark.parametrize("text", ["NEW", "NEW YOR", "NEW YORKER", "RENEW YORK", "NEW X YORK"])
def test_a_part_of_a_phrase_or_of_a_word_earns_nothing(text):
    assert earned(["NEW YORK"], text) == pytest.approx(0, abs=1e-4)


def test_a_hotword_that_is_a_prefix_of_another():
    both, short, long = ["NEW", "NEW YORK"], earned(["NEW"], "NEW"), earned(["NEW YORK"], "NEW YORK")
    assert earned(both, "NEW YORK") == pytest.approx(short + long)
    assert earned(both, "NEW YOLK") == pytest.approx(short)


@pytest.mark.parametrize("has_lm", [False, True])
@pytest.mark.parametrize("phrase", ["kara", "Kara O’Neil", "“Kára”, O'Neil!", "  KARA-O'NEIL", "ｋａｒａ"])
def test_a_hotword_wins_a_doubt_however_it_is_written(phrase, has_lm):
    lm = lw.NGramLM.train(["ask cara to wait"]) if has_lm else None
    assert lw.BeamDecoder(LETTERS, lm).decode(DOUBTFUL).text == "ASK CARA O'NEIL TO WAIT"
    assert lw.BeamDecoder(LETTERS, lm, [phrase]).decode(DOUBTFUL).text == "ASK KARA O'NEIL TO WAIT"


def test_a_negative_weight_suppresses_a_word():
    assert "KARA" in lw.BeamDecoder(LETTERS, hotwords={"cara": -1}).decode(DOUBTFUL).text


def test_a_heavy_phrase_that_fails_to_match_leaves_the_words_alone():
    assert "CARA" in lw.BeamDecoder(LETTERS, hotwords={"kara o'neil to walk": 100}).decode(DOUBTFUL).text


def test_ten_thousand_unrelated_hotwords_change_no_other_word():
    letters = np.random.default_rng(0).choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), (10_000, 7))
    many = lw.BeamDecoder(LETTERS, hotwords=["KARA", *map("".join, letters)]).decode(DOUBTFUL)
    one = lw.BeamDecoder(LETTERS, hotwords=["KARA"]).decode(DOUBTFUL)
    assert (many.words, many.score) == (one.words, pytest.approx(one.score, abs=1e-4))


@pytest.mark.parametrize("pieces", [["▁kara"], ["▁ka", "ra"], ["▁", "k", "ar", "a"]])
def test_every_tokenisation_matches(pieces):
    vocabulary = lw.Vocabulary(["<pad>", "▁kara", "▁ka", "ra", "▁", "k", "ar", "a", "▁to"])
    best = lw.BeamDecoder(vocabulary, hotwords="Kara").decode(frames(vocabulary, "▁to", *pieces, "▁to"))
    assert (best.text, best.score) == ("to kara to", pytest.approx(earned(["KARA"], "KARA")))


@pytest.mark.parametrize("name", [[{"张": 0.1, "章": 0.9}, "伟"], [{"叫张": 0.1, "叫章": 0.9}, "伟"]])
def test_chinese_phrases_match_in_unspaced_text(name):
    vocabulary = lw.Vocabulary(["<pad>", *"我张章伟的", "叫张", "叫章", "▁AI"])
    log_probs = frames(vocabulary, "我", *name, "的", "▁AI")
    for phrase in "张伟", "张 伟。", "张伟的AI":
        assert "张伟的 AI" in lw.BeamDecoder(vocabulary, hotwords=[phrase]).decode(log_probs).text


def test_unspellable_phrases_are_reported_and_the_rest_work(caplog):
    decoder = lw.BeamDecoder(LETTERS, hotwords=["R2-D2", "kara", "北京", "?!", ""])
    assert decoder.unspellable == ("R2-D2", "北京", "?!")
    assert "'R2-D2', '北京', '?!'" in caplog.text
    assert "KARA" in decoder.decode(DOUBTFUL).text


@pytest.mark.parametrize(
    "hotwords", [[3], [("a", "b")], [("a", np.nan)], {"a": 101}, [("a", 1, 2)], 7], ids=str
)
def test_bad_hotwords_are_refused(hotwords):
    with pytest.raises(lw.LatticeworkError):
        lw.BeamDecoder(LETTERS, hotwords=hotwords)


@pytest.mark.parametrize(
    ("line", "phrase", "weight"),
    [
        ("New York", "New York", 1),
        ("New York\t2.5", "New York", 2.5),
        ("Ruby 2.5", "Ruby 2.5", 1),
        ("Area 51", "Area 51", 1),
        ("Ruby 2.5,3", "Ruby 2.5", 3),
        ("Ruby 2.5, 3", "Ruby 2.5", 3),
        ("Ruby 2.5;0,5", "Ruby 2.5", 0.5),
        ("Area 51:1.5", "Area 51", 1.5),
        ('"Area: 51"', "Area: 51", 1),
        ('"Lee, Ann",2', "Lee, Ann", 2),
        ("Lee, Ann\t2", "Lee, Ann", 2),
        ("New York :2", "New York", 2),
        ('"New York","2"', "New York", 2),
        ("New York;0,5;", "New York", 0.5),
        ("New York\t-1", "New York", -1),
        ("New York,", "New York", 1),
        ("北京：2", "北京", 2),
        ("Apollo 13\t2", "Apollo 13", 2),
        ('"Apollo 13"', "Apollo 13", 1),
        ("Boeing 747", "Boeing 747", 1),
        ("COVID-19", "COVID-19", 1),
        ("top 10,000", "top 10,000", 1),
        ("at 10:30", "at 10:30", 1),
        ("1984", "1984", 1),
    ],
)
def test_lines_of_a_file(tmp_path, line, phrase, weight):
    path = tmp_path / "hotwords.txt"
    path.write_bytes(f"\ufeff# names\r\n\r\n {line} \r\n".encode())
    assert read_hotwords(path) == [(phrase, weight)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ada, Kara Lee,Bo", {"Ada": 1, "Kara Lee": 1, "Bo": 1}),
        ("Ada:2, Bo:0.5; Cy", {"Ada": 2, "Bo": 0.5, "Cy": 1}),
        ('"Lee, Ann", Area 51, top 10,000', {"Lee, Ann": 1, "Area 51": 1, "top 10,000": 1}),
        ("张伟、李娜，王芳", {"张伟": 1, "李娜": 1, "王芳": 1}),
        ("Ada,2\nArea 51,3\nRuby 2.5,0.5", {"Ada": 2, "Area 51": 3, "Ruby 2.5": 0.5}),
        ("Ada:2\nArea 51:3", {"Ada": 2, "Area 51": 3}),
    ],
)
def test_several_phrases(tmp_path, text, expected):
    path = tmp_path / "hotwords.txt"
    path.write_text(text, "utf-8")
    assert dict(read_hotwords(path)) == expected


def test_a_lone_string_is_read_as_a_line():
    assert "KARA" in lw.BeamDecoder(LETTERS, hotwords="Ada, Kara").decode(DOUBTFUL).text


@pytest.mark.parametrize(("phrase", "said"), [("IRMAK", "ırmak"), ("İrmak", "irmak"), ("STRASSE", "straße")])
def test_case_is_folded_by_the_language(phrase, said):
    vocabulary = lw.Vocabulary(["<pad>", "|", *"ıirmakstßeo"])
    doubt = [
        {letter: 0.3, "o": 0.3, "ıi".replace(letter, "")[0]: 0.4} if letter in "ıiß" else letter
        for letter in said
    ]
    log_probs = spoken(*doubt, vocabulary=vocabulary)
    assert lw.BeamDecoder(vocabulary, hotwords=[phrase]).decode(log_probs).text == said
    assert lw.BeamDecoder(vocabulary, lw.NGramLM.train([phrase]), lm_weight=1).decode(log_probs).text == said


@pytest.mark.parametrize(
    "line", ["kara\thigh", "kara\tnan", "kara\t1e9", "kara " * 300, "Area 51,2", "a,2,b"]
)
def test_a_bad_line_is_named(tmp_path, line):
    path = tmp_path / "hotwords.txt"
    path.write_text(f"fine\n{line}\n")
    with pytest.raises(lw.FileError, match=r"hotwords\.txt, line 2"):
        read_hotwords(path)


@pytest.mark.parametrize(
    "head",
    [
        "Phrase,Weight\r\n",
        "Names for May,\r\n,\r\nPhrase,Weight\r\n",
        "sep=,\r\n",
        '"hotword","boost",\r\n',
        "热词,权重\r\n",
    ],
)
def test_a_spreadsheets_header_is_no_hotword(tmp_path, head):
    (tmp_path / "list.csv").write_text(
        head + 'keeper,2\r\nword,3\r\nAda,1\r\n"Lee, Ann"\r\nlamp,\r\n', "utf-8-sig"
    )
    assert lw.read_hotwords(tmp_path / "list.csv") == [
        ("keeper", 2),
        ("word", 3),
        ("Ada", 1),
        ("Lee, Ann", 1),
        ("lamp", 1),
    ]


@pytest.mark.parametrize("total", ["Total,120.5", "TOTAL:,121", "合计,120.5", ",120.5", "Total,3"])
def test_a_spreadsheets_total_is_no_hotword(tmp_path, total):
    (tmp_path / "list.csv").write_text(f"keeper,60\nlamp,60\nAda,0.5\n,\n{total}\n", "utf-8")
    assert read_hotwords(tmp_path / "list.csv") == [("keeper", 60), ("lamp", 60), ("Ada", 0.5)]


@pytest.mark.parametrize(("phrase", "weight"), [("Total", 1.5), ("Esso", 5)])
def test_a_last_row_that_only_resembles_a_total_stays(tmp_path, phrase, weight):
    (tmp_path / "list.csv").write_text(f"Shell,2\nAral,3\n{phrase},{weight}\n")
    assert read_hotwords(tmp_path / "list.csv")[-1] == (phrase, weight)


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "about 2"])
def test_a_weight_that_is_no_number_does_not_join_its_phrase(tmp_path, cell):
    (tmp_path / "list.csv").write_text(f"keeper,2\nlamp,{cell}\nstorm,0.5\n")
    with pytest.raises(lw.FileError, match=r"line 2: .* is not a phrase and a number"):
        lw.read_hotwords(tmp_path / "list.csv")


def test_weights_before_their_phrases_are_not_taken_for_phrases(tmp_path):
    (tmp_path / "list.csv").write_text("weight,phrase\n2.5,keeper\n-1,lamp\n")
    with pytest.raises(lw.FileError, match=r"line 2: .* put the phrase first"):
        lw.read_hotwords(tmp_path / "list.csv")


def test_arabic_commas_part_phrases(tmp_path):
    (tmp_path / "names").write_text("أحمد، علي؛ ليلى\n", "utf-8")
    assert read_hotwords(tmp_path / "names") == [("أحمد", 1), ("علي", 1), ("ليلى", 1)]
