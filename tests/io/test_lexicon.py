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
        after_word("\t\t"),
        after_word("\xa0"),
        after_word("\u3000"),
        CLEAN.replace(" ", "\xa0"),
        "  " + CLEAN.replace("\n", "\n  "),
        after_word(" 1.0\t"),
        after_word("\t1 "),
        after_word("\t\t0.07\t\t\t"),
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


@pytest.mark.parametrize(
    ("text", "word", "phones", "probability"),
    [
        ("10\xa0000 T EH N\nten T EH N\n", "10\xa0000", "T EH N", 1),
        ("10\u202f000 0.5 T EH N\n20\u202f000 0.5 T UW\n", "10\u202f000", "T EH N", 0.5),
        ("10 000\tT EH N\nten\tT EH N\n", "10 000", "T EH N", 1),
        ("new\xa0york N UW\nnew N UW\n", "new\xa0york", "N UW", 1),
        ("new york\tN\tUW\nnew\tN\tUW\n", "new york", "N UW", 1),
        ("vitamin B\tV B IY\nbe\tB IY\n", "vitamin B", "V B IY", 1),
        ("Web 1.0\tW EH B\nbe\tB IY\n", "Web 1.0", "W EH B", 1),
        ("Apollo 1\t0.5\tAH P\nbe\t1\tB IY\n", "Apollo 1", "AH P", 0.5),
        ("y\t1 m\nbe\t0.5\tb i\n", "y", "1 m", 1),
        ("y\t\t1 m\nbe\t0.5\tb i\n", "y", "1 m", 1),
        ("y\t0.5\t1 2 3 m\n", "y", "1 2 3 m", 0.5),
        ("y 1 1 m\nbe 0.5 b 1\n", "y", "1 m", 1),
        ("y 12 45 7 1 9\nbe 1 33\n", "y", "12 45 7 1 9", 1),
        ("y 0.5 2 1 9 m\nbe 0.5 b 9\n", "y", "2 1 9 m", 0.5),
        ("y 1\tm a\nbe 1\tb i\n", "y", "m a", 1),
        ("10\xa0000 0.5\tT EH N\nten T EH N\n", "10\xa0000", "T EH N", 0.5),
        ("y 2 m\nbe 0.5 b 9\n", "y", "2 m", 1),
        ('say\t"""s e"\nbe\t"b i\n', "say", '"s e', 1),
    ],
)
def test_each_field_stays_in_its_column(load, text, word, phones, probability):
    lexicon = load(text)
    assert (len(lexicon), lexicon[word]) == (text.count("\n"), [(tuple(phones.split()), probability)])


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
        ("a 0.5 a\ny 1 m\nb b 1\n", "line 2: 1 may be a phone, a probability"),
        ("a 1 AH\nb B IY\n", "line 1: 1 may be a phone, a probability"),
        ("a 0.5 AH\nb 2 B IY\n", "line 2: 2 may be"),
        ("a 523 AH\nb 7 B IY\n", "line 1: 523 may be"),
        ("a\t523\tAH\nb\t7\tB IY\n", "line 1: the probability of 'a' is 523"),
        ("a AH\n10 000 T EH N\n", "line 2: 000 may be"),
        ("a AH\nbe B IY\nvitamin\xa0B V B IY\n", "line 3: 'B' may be part of the word"),
        ("a 0.5\tAH\nbe\t1\tB IY\nso\t1\tS OW\n", "line 1: '0.5' may be part of the word"),
        ("a 0.5\tAH\nbe\tB IY\nso\tS OW\n", "line 1: '0.5' may be part of the word"),
        ("read\tR IY D\n\tR EH D\n", "line 2: it seems to lack its word"),
        ("read\t0.5\tR IY D\n\t0.4\tR EH D\n", "line 2: it seems to lack its word"),
        ("read R IY D\n     R EH D\near IY R\n", "line 2: it seems to lack its word"),
        ("a\t1\t\nbe\t1\tB IY\n", "line 1: 'a' has no phones"),
        ("read\tverb\tR IY D\nred\tadj\tR EH D\nsee\tverb\tS IY\n", "line 1: 'verb' stands in a column"),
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
    assert Lexicon({"Ti's": "T", "ti's": "D"}).headwords("Ti’s") == ["Ti's"]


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


@pytest.mark.slow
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
