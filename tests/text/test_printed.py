import random

import pytest

from latticework.text.printed import Kind, read_printed, words_alone


def said(text, is_word=None):
    return " ".join(token.text for token in read_printed(text, is_word) if token.kind is Kind.WORD)


@pytest.mark.parametrize(
    ("label", "speaker"),
    [
        ("HOST: ", "HOST"),
        ("Speaker 2: ", "Speaker 2"),
        ("Speaker\xa02:\xa0", "Speaker 2"),
        ("SPEAKER_00: ", "SPEAKER_00"),
        ("- Dr. Ann de Wit: ", "Dr. Ann de Wit"),
        ("[00:01:02] Bo (off): ", "Bo"),
        ("**Élise :** ", "Élise"),
        ("[Ann]:\n", "Ann"),
        (">> ANN: ", "ANN"),
        ("<v.loud Ann Lee>", "Ann Lee"),
        (">> ", None),
    ],
)
def test_a_label_names_the_speaker_of_what_follows(label, speaker):
    text = f"GUEST: Well.\n{label}Good day."
    assert said(text).replace("- ", "") == "Well. Good day."
    assert [token.speaker for token in read_printed(text) if token.text in ("Well.", "day.")] == [
        "GUEST",
        speaker,
    ]


def test_labels_that_need_company():
    assert said("ann: hi\nbo: hello\nann: so\nbo: yes") == "hi hello so yes"
    assert said("主持人：好\n来宾：对") == "好 对"
    assert said("ANN: Ready? BO: Yes.") == "Ready? Yes."


@pytest.mark.parametrize(
    "text",
    [
        "She said: Go.",
        "HE SAID: GO",
        "Note: This is read.",
        "Chapter 1: Dawn",
        "They came to\nParis: a city of light.",
        "At 9:30 see http://a.org",
        "Bring your friend(s) (all of them) if a < b > c.",
        "A well-known 3–4 split",
    ],
)
def test_what_only_resembles_a_label_or_tag(text):
    assert said(text).split() == text.split()
    assert words_alone(text) == text


def test_tags():
    text = "(door slams) So [loud\nmusic], we <sil> left (both laughing) ♪now♪ *sighs* {\\an8}<i>then</i>"
    assert said(text) == " ".join(words_alone(text).split()) == "So we left now then"


def test_a_lexicon_has_the_last_word():
    text = "KA: to [noise] re-\ncover a--b"
    assert said(text) == "to recover a-- b"
    assert said(text, {"KA:", "[noise]", "re-cover", "a--b"}.__contains__) == "KA: to [noise] re-cover a--b"


def test_dashes_part_words():
    assert said("one—two--“three”...Four–five…six") == "one— two-- “three”... Four– five… six"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a light-\r\n  house, yes", "a lighthouse, yes"),
        ("in\xad\ncom-\nplete", "incomplete"),
        ("twenty-\none", "twenty-one"),
        ("son-in-\nlaw", "son-in-law"),
        ("a sea-\nwall, a sea-wall", "a sea-wall, a sea-wall"),
        ("I was-\nWhat?", "I was- What?"),
        ("Ein-\nund Ausgang", "Ein- und Ausgang"),
        ("wait--\nno -\nyes", "wait-- no - yes"),
    ],
)
def test_hyphens_at_the_end_of_a_line(text, expected):
    assert said(text) == " ".join(words_alone(text).split()) == expected


def test_only_white_space_is_left_out():
    rng = random.Random(0)
    pieces = [*"ab好 \n\n-—.:：[]()<>♪*", "ANN:", "<v B>", ">>", "laughs", "-\n"]
    for _ in range(1000):
        text = "".join(rng.choices(pieces, k=30))
        assert "".join("".join(text[a:b] for a, b, *_ in read_printed(text)).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "speakers"),
    [
        ("Ann Lee  0:03\nWell.\n\nSpeaker 2  1:10:09\nGood day.\n", ["Ann Lee", "Speaker 2"]),
        ("LEE, ANN: Well.\nWIT, BO: Good day.", ["LEE, ANN", "WIT, BO"]),
        ("00:00:03 Ann: Well.\n00:00:09 Bo: Good day.", ["Ann", "Bo"]),
        ("A. Well.\nQ. Good day.", ["A", "Q"]),
    ],
)
def test_labels_of_meeting_programs_and_courts(text, speakers):
    assert said(text) == " ".join(words_alone(text).split()) == "Well. Good day."
    assert [token.speaker for token in read_printed(text) if token.text in ("Well.", "day.")] == speakers
