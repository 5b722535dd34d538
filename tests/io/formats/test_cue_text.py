import html

import pysubs2
import pytest
from reading import sentences

import latticework as lw
from latticework.io.formats.subtitles import parse_subtitles
from latticework.text import word_spans

either_format = pytest.mark.parametrize("format", ["srt", "vtt"])


def transcript(text, pause_before=None, pause=2, unspoken=()):
    """Each word takes 0.3 s."""
    words, now = [], 0.0
    for word in (text[start:end] for start, end in word_spans(text)):
        now += pause * (word == pause_before)
        span = (None, None) if word in unspoken else (now, now := now + 0.3)
        words.append(lw.Word(word, *span, 1.0))
    return lw.Transcript("talk", now, text, tuple(words))


def events(document):
    return pysubs2.SSAFile.from_string(document, keep_html_tags=True).events


@either_format
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One\n\nMr. Lee came.\nDid he\nsit? Yes.", ["One", "Mr. Lee came.", "Did he sit?", "Yes."]),
        ("他说：“我国GDP增长了。”你好吗？好！", ["他说：“我国GDP增长了。”", "你好吗？", "好！"]),
        ("The end.\n\n* * *\n\nMore.", ["The end. * * *", "More."]),
    ],
)
def test_cues_break_at_sentences(format, text, expected):
    assert [event.text for event in events(lw.render(transcript(text), format))] == expected


def test_cues_break_at_pauses_and_leave_out_what_was_not_read():
    result = transcript("we sat and waited alone. then left", pause_before="and", unspoken=["alone."])
    cues = [(event.start, event.end, event.text) for event in events(lw.render(result, "srt"))]
    assert cues == [(0, 600, "we sat"), (2600, 3200, "and waited"), (3200, 3800, "then left")]


@pytest.mark.parametrize(
    ("text", "width"), [(" ".join(sentences(300)).replace(".", ""), 42), ("很长的一句话，没有句号" * 50, 21)]
)
def test_cues_are_short_enough_to_read(text, width):
    cues = events(lw.render(transcript(text), "srt"))
    lines = [cue.plaintext.split("\n") for cue in cues]
    assert max(map(len, lines)) <= 2
    assert max(len(line) for cue in lines for line in cue) <= width
    assert all(1000 < cue.duration <= 7000 for cue in cues)
    assert "".join("".join(cue.plaintext.split()) for cue in cues) == text.replace(" ", "")


def test_a_short_pause_ends_a_cue_only_where_the_text_has_no_stops():
    for text, count in ("we sat and waited", 2), ("We sat and waited.", 1):
        assert len(events(lw.render(transcript(text, "and", 0.6), "srt"))) == count


def test_a_line_does_not_end_on_an_article():
    (cue,) = events(lw.render(transcript("Nobody wanted to climb the lighthouse that evening"), "srt"))
    assert cue.plaintext == "Nobody wanted to climb\nthe lighthouse that evening"


@either_format
@pytest.mark.parametrize(
    "text", ["<script> a </i> &amp; & -->", r"{x} {\an8} C:\new\home", "00:00:01,000 --> 00:00:02,000"]
)
def test_text_stays_text(format, text):
    document = lw.render(transcript(text), format)
    (own,) = parse_subtitles(document).cues
    (theirs,) = pysubs2.SSAFile.from_string(document).events
    shown = html.unescape(theirs.text) if format == "vtt" else theirs.text
    assert own.text == shown.replace("\u2060", "") == text


@either_format
def test_no_words(format):
    assert lw.render(transcript(""), format).strip() == {"srt": "", "vtt": "WEBVTT"}[format]


SRT = """7
{} X1:10 X2:90
{{\\an8}}<i>It was dark. We</i>
waited

8
{}
[wind howling]

9
{}
<font color="red">until</font>
1984

"""
OLD = ["00:00:20,000 --> 00:00:22,000", "00:00:23,000 --> 00:00:24,000", "00:00:25,000 --> 00:00:27,000"]


@pytest.mark.parametrize(
    "document",
    [
        "1\n0:00:01,5 --> 0:00:02,0\nOne\n2\n00:00:03.000-->00:01:04.250\n\nTwo",
        "Title\n\n1 \n 00:00:01,500 --> 00:00:02,000 \nOne\\h\n \n\n2\n00:00:03,000 --> 00:01:04,250\nTwo\n",
        "00:01,500 --> 00:02,000\nOne\n\n00:03,000 --> 01:04,250\nTwo",
    ],
)
def test_untidy_srt(document):
    cues = [(cue.start, cue.end, cue.text) for cue in parse_subtitles(document).cues]
    assert cues == [(1.5, 2, "One"), (3, 64.25, "Two")]


def test_an_unknown_tag_is_markup_only_if_it_is_closed():
    (cue,) = parse_subtitles(f"1\n{OLD[0]}\n<span id=a>So <i>it</i></span> <laughs> is").cues
    assert cue.text == "So it <laughs> is"


def test_a_broken_timing_is_named():
    with pytest.raises(lw.LatticeworkError, match="line 7 of the subtitles"):
        parse_subtitles(SRT.format(OLD[0], "00:00:23,000 --> soon", OLD[2]))


@pytest.mark.parametrize("text", ["1\nOnce upon a time", "Plan\n10:30 --> 11:00 lunch", "a --> b"])
def test_plain_text_is_not_taken_for_subtitles(text):
    assert parse_subtitles(text) is None
