import os
from pathlib import Path

import pytest

from latticework import FileError, LatticeworkError
from latticework.io.lexicon import Lexicon, Pronunciation

DATA = Path(os.environ.get("LATTICEWORK_DATA", os.devnull))
CLEAN = "read R IY1 D\nread R EH1 D\nit's IH1 T S\ncafé K AE0 F EY1\n"
EXPECTED = Lexicon({"read": ["R IY1 D", "R EH1 D"], "it's": "IH1 T S", "café": "K AE0 F EY1"})


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "lexicon.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Lexicon.load(tmp_path / "lexicon.txt")

    return read


def after_word(text):
    return "".join(line.replace(" ", text, 1) for line in CLEAN.splitlines(keepends=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + CLEAN,
        "\ufeff" + CLEAN.replace("\n", " \r\n\r\n"),
        CLEAN.replace("'", "’").replace("é", "e\u0301"),
        CLEAN.replace("read R EH", "read(2) R EH"),
        ";;; a header\n# another one\n#and R third\n" + CLEAN.replace("\n", " # place, danish\n"),
        CLEAN.replace("D\n", "D #1\n"),
        CLEAN.replace(" ", "\t"),
        after_word("\t"),
        after_word("  "),
        after_word(" 1 "),
        "Word\tPronunciation\n" + after_word("\t"),
        "sep=\t\n词语\t发音\n" + after_word("\t"),
        f"```text\n{CLEAN}```\n",
        after_word("\t1.0\t"),
        after_word("\t1,0\t"),
        after_word("\t１．０\t"),
        '"' + after_word('"\t"1.0"\t"').replace("\n", '"\n"')[:-1],
        after_word("\t1\t0.07\t1\t1.04\t"),
    ],
)
def test_a_lexicon_as_people_save_it(load, text):
    assert load(text) == EXPECTED


def test_probabilities_on_some_lines(load):
    lexicon = load("a 0.25 AH\na 1 EY\nb B IY\nc 1e-3 S IY\n")
    assert [[each.probability for each in lexicon[word]] for word in "abc"] == [[0.25, 1], [1], [0.001]]


@pytest.mark.parametrize("first", ["!SIL SIL", "<unk> GARBAGE", "oh OW1", "装 zhuang", "hello ▁hello"])
def test_a_first_entry_with_phones_of_its_own_is_no_title(load, first):
    assert load(f"{first}\n{CLEAN}") == Lexicon({**EXPECTED, **dict([first.split()])})


def test_digits_and_hashes_that_are_data(load):
    lexicon = load("m 3 m\ny 1 m\n#m m 3\n(2) m\n;SEMI m\n")
    assert lexicon == Lexicon({"m": "3 m", "y": "1 m", "#m": "m 3", "(2)": "m", ";SEMI": "m"})


def test_a_word_with_a_space_stands_before_a_tab(load):
    assert load("new york\tN UW Y AO R K\nnew\tN UW\n") == Lexicon(
        {"new york": "N UW Y AO R K", "new": "N UW"}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "no entries"),
        ("a AH\nlonely\n", "line 2: 'lonely' has no phones"),
        ("a 0.5\nb 0.5 B\n", "line 1: 'a' has no phones"),
        ("a AH\nb 2.5 B\n", "line 2: the probability of 'b' is 2.5"),
        ("a -0.7 AH\n", "line 1: the probability of 'a' is -0.7"),
        ("a 0.5 0.5 AH\n", "line 1: expected a word, then none, one or four numbers"),
        ("at\t0.5\tAE T\nbe\tn/a\tB IY\nso\t1\tS OW\n", "line 2: 'n/a' stands where other lines have a"),
        ("word,phones\nread,R IY D\n", "line 2: .*commas"),
        ("red;R EH D\nread;R IY D\n", "line 1: .*semicolons"),
        (
            "Project lexicon\n\n" + CLEAN,
            "line 1: it looks like a title, since no other word has .* 'lexicon'",
        ),
        ("word phones\n" + CLEAN, "line 1: it looks like a title"),
        ("发音 词典\n" + CLEAN, "line 1: it looks like a title"),
        (after_word("\t").replace("\n", "\tchecked\n"), "line 1: the columns must be"),
        ("R IY D\tread\nR EH D\tred\nS IY\tsee\n", "line 1: the columns must be"),
        (CLEAN.encode("cp1252"), "not UTF-8 text; name its encoding with --encoding"),
    ],
)
def test_a_fault_is_named(load, text, message):
    with pytest.raises(FileError, match=message):
        load(text)


def test_lookup_prefers_the_case_as_written():
    lexicon = Lexicon({"US": "Y UW EH S", "us": "AH S", "Paris": "P EH R IH S"})
    assert lexicon.lookup("US") == lexicon["US"]
    assert lexicon.lookup("Us") == [*lexicon["us"], *lexicon["US"]]
    assert lexicon.lookup("PARIS") == lexicon["Paris"]
    assert lexicon.lookup("London") == []


def test_removing_stress_merges_pronunciations_and_keeps_tones():
    lexicon = Lexicon({"the": ["DH AH0", "DH AH1"], "妈": "m a1"}).without_stress()
    assert lexicon == Lexicon({"the": "DH AH", "妈": "m a1"})
    assert lexicon.phones == ["AH", "DH", "a1", "m"]


def test_saving_loses_nothing(tmp_path):
    lexicon = Lexicon({**EXPECTED, "two": [Pronunciation(("2", "3"), 1e-7)]})
    lexicon.save(tmp_path / "lexicon.txt")
    assert Lexicon.load(tmp_path / "lexicon.txt") == lexicon


def test_a_word_needs_phones():
    with pytest.raises(LatticeworkError, match="'a' needs phones"):
        Lexicon({"a": ""})


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the files of other tools")
def test_published_lexicons():
    folder = DATA / "formats" / "mfa" / "dictionaries"
    found = {path.stem.removeprefix("test_"): Lexicon.load(path) for path in folder.glob("*.*")}
    assert found["english_us_mfa_reduced"]["'d"][0] == (("ɪ", "d"), 0.03)
    assert found["mixed_format_dictionary"]["i'm"] == [(("ay", "m", "ih"), 0.01), (("ay", "m"), 1)]
    assert found["mixed_format_dictionary"]["this"] == [(("dh", "ih", "s"), 1)]
    assert all(phone.isalpha() for phone in found["mixed_format_dictionary"].phones)
    assert found["frclitics"]["m"][0].phones == ("3", "m")
    assert found["vietnamese_ipa"]["độc giả"][0].phones[0] == "ɗ"
    cmudict = Lexicon.load(DATA / "cmudict" / "cmudict.dict")
    assert (len(cmudict.phones), len(cmudict.without_stress().phones), len(cmudict["read"])) == (69, 39, 2)
