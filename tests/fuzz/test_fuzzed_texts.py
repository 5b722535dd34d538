import html
import random
import re

import pytest
from fuzz.fuzz_texts import SPLINTERS, fuzz

import latticework as lw
from latticework.io.formats import FORMATS, CueLimits, page
from latticework.text import word_spans

SYNTAX = [
    *(each for each in SPLINTERS if each.isprintable() and len(each) < 20),
    *(
        "<b>",
        "<br>",
        "&lt;",
        "\\h",
        "{y:i}",
        "[br]",
        "1:02",
        "0:00:01.000",
        "->",
        "→",
        "<00:01.00>",
        "[ti:a]",
    ),
    *("WEBVTT", "NOTE", "[Events]", "Dialogue:", "intervals [", '"IntervalTier"', "ooTextFile short"),
    *" " * 12,
]


def test_a_damaged_text_gives_a_result_or_a_message(tmp_path):
    loaded = fuzz(tmp_path, range(40))
    assert all(loaded.values()), loaded


def transcripts(count):
    """Texts of what is syntax in some format."""
    for rng in map(random.Random, range(count)):
        text = " ".join("".join(rng.choices(SYNTAX, k=rng.randint(1, 8))).split()) or "a"
        spans = enumerate(word_spans(text))
        words = tuple(lw.Word(text[a:b], at / 2, at / 2 + 0.5, rng.random()) for at, (a, b) in spans)
        yield lw.Transcript(rng.choice(SYNTAX), len(words), text, words)


@pytest.mark.parametrize("format", [name for name, row in FORMATS.items() if row.is_timed])
def test_any_text_is_read_back_as_it_was_written(tmp_path, format):
    for transcript in transcripts(200):
        lw.save(transcript, path := tmp_path / f"a.{format}")
        assert "".join(lw.load(path).text.split()) == transcript.text.replace(" ", "")


def test_any_text_is_shown_on_the_page_as_it_was_written():
    for transcript in transcripts(200):
        markup = "".join(page.paragraphs(page.slots_and_cues(transcript, CueLimits())[0]))
        shown = re.sub(r'</?(?:p|span|mark)(?: [\w-]+="[^"<>]*")*>|\s', "", markup)
        assert "<" not in shown and html.unescape(shown) == transcript.text.replace(" ", "")
