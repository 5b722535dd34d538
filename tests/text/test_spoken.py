import random

import pytest

from latticework.text.spoken import MOST_WAYS, spoken_forms


def can_say(written, said, language):
    words, ways = written.split(), {""}
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        forms = spoken_forms(word, language, before, after) or [word.lower()]
        ways = {
            longer for way in ways for form in forms if said.startswith(longer := f"{way} {form}".strip())
        }
    return said in ways


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "(1871),", "eighteen seventy one"),
        ("en", "1905", "nineteen oh five"),
        ("en-GB", "120", "a hundred and twenty"),
        ("en", "2,500,000", "two million five hundred thousand"),
        ("en", "12 000", "twelve thousand"),
        ("en", "-0.75", "minus point seven five"),
        ("en", "$4.99", "four ninety nine"),
        ("en", "$1.05", "one dollar and five cents"),
        ("en", "£3 billion", "three billion pounds"),
        ("en", "$2.5m", "two and a half million dollars"),
        ("en", "22nd", "twenty second"),
        ("en", "1960s", "nineteen sixties"),
        ("en", "Oct. 4, 1957", "october the fourth nineteen fifty seven"),
        ("en", "4 October", "the fourth of october"),
        ("en", "2020-02-29", "february twenty ninth twenty twenty"),
        ("en", "7:45pm", "quarter to eight p m"),
        ("en", "6:00", "six o'clock"),
        ("en", "10-15%", "ten to fifteen percent"),
        ("en", "3/4", "three quarters"),
        ("en", "80 km/h", "eighty kilometers an hour"),
        ("en", "St. John St.", "saint john street"),
        ("en", "No. 9", "number nine"),
        ("en", "Louis XIV", "louis the fourteenth"),
        ("en", "R&D", "r and d"),
        ("de", "am 3. Mai 1989", "am dritten mai neunzehnhundertneunundachtzig"),
        ("de", "2,5 Mio.", "zwei komma fünf millionen"),
        ("fr", "1er 80 %", "premier quatre vingts pour cent"),
        ("es", "200 €", "doscientos euros"),
        ("zh", "10015", "一万零一十五"),
        ("zh-TW", "2.5%", "百分之二點五"),
        ("sv", "12", "tolv"),
    ],
)
def test_ways_to_say(language, written, said):
    assert can_say(written, said, language)


def test_another_number_is_not_among_them():
    assert not can_say("1999", "fourteen fifty five", "en")
    assert not can_say("Then I", "then one", "en")


@pytest.mark.parametrize(
    ("word", "language"), [("cat.", "en"), ("no.", "en"), ("—", "en"), ("5%", "sv"), ("5", "tlh")]
)
def test_nothing_for_plain_words_and_unknown_names(word, language):
    assert spoken_forms(word, language) == ()


@pytest.mark.parametrize("language", ["en", "de", "fr", "es", "zh", "ja", "ru", "ar"])
def test_any_word_has_few_ways_and_no_digits_in_them(language):
    rng = random.Random(0)
    pieces = [*"0011259.,:/-$€%'hsm²٣", "000", "th", "May", "9" * 9]
    for _ in range(300):
        before, word, after = ("".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(3))
        ways = spoken_forms(word, language, before, after)
        assert len(ways) <= MOST_WAYS and not any(map(str.isdigit, "".join(ways)))
