"""Reading subtitles, and printing new times and texts into them."""

import html
from dataclasses import replace

import pysubs2
import pytest
from transcripts import transcript

import latticework as lw
from latticework.io.formats.subtitles import parse_subtitles, transcript_of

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
VTT = """WEBVTT - A title

STYLE
::cue {{ color: red }}

opening
{} line:0 align:start
<v Ann>It was dark. We
waited

NOTE nobody says this

{}
[wind howling]

3
{}
until&nbsp;
1984

"""
OLD = ["00:00:20,000 --> 00:00:22,000", "00:00:23,000 --> 00:00:24,000", "00:00:25,000 --> 00:00:27,000"]
ASS = """[Script Info]
Title: A night

[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Sign,Georgia,31

[Events]
Format: Layer, Style, Actor, Start, End, Text
Comment: 0,Sign,,0:00:01.00,0:00:02.00,nobody says this
Dialogue: 1,Sign,,{2},until\\N1984
Dialogue: 0,Default,Ann,{0},{{\\i1}}It was dark{{\\i0}}. We\\Nwaited
Dialogue: 0,Sign,,{1},{{\\p1}}m 0 0 l 9 9{{\\p0}}[wind howling]
"""
SBV = "{}\nIt was dark. We[br]waited\n\n{}\n[wind howling]\n\n{}\nuntil\n1984\n\n"
TEXTS = ["It was dark. We\nwaited", "[wind howling]", "until\n1984"]
SPANS = [(20, 22), (23, 24), (25, 27)]
LAYOUTS = {
    "srt": (SRT, "00:00:{:02},000 --> 00:00:{:02},000"),
    "vtt": (VTT, "00:00:{:02}.000 --> 00:00:{:02}.000"),
    "ass": (ASS, "0:00:{:02}.00,0:00:{:02}.00"),
    "sbv": (SBV, "0:00:{:02}.000,0:00:{:02}.000"),
}
LRC = "[ti:Night]\n[offset:+500]\n[{}][{}]Row <00:21.00>on\n[{}]Far out\n[{}]\n"


def document(format, shift=0):
    layout, times = LAYOUTS[format]
    return layout.format(*(times.format(start + shift, end + shift) for start, end in SPANS))


def written(subtitles, cues, format=None, **limits):
    result = transcript_of("x", replace(subtitles, cues=tuple(cues)))
    return lw.render(result, format or subtitles.format, **limits)


def shifted(subtitles, seconds):
    return [replace(cue, start=cue.start + seconds, end=cue.end + seconds) for cue in subtitles.cues]


@pytest.mark.parametrize("format", LAYOUTS)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.strip])
def test_new_times_change_nothing_else(format, saved):
    found = parse_subtitles(saved(document(format)))
    assert found.format == format
    assert [((cue.start, cue.end), cue.text) for cue in found.cues] == list(zip(SPANS, TEXTS, strict=True))
    assert written(found, shifted(found, -15)) == document(format, -15)


@pytest.mark.parametrize("format", LAYOUTS)
@pytest.mark.parametrize("other", [*LAYOUTS, "lrc"])
def test_cues_are_kept_in_any_other_format(format, other):
    found = parse_subtitles(document(format))
    again = parse_subtitles(written(found, found.cues, other)).cues
    assert [(cue.start, cue.end) for cue in again] == SPANS
    assert [cue.text for cue in again] == [
        text.replace("\n", " " if other == "lrc" else "\n") for text in TEXTS
    ]
    assert bool(again[0].voices) == ({format, other} <= {"vtt", "ass"})


@pytest.mark.parametrize("format", LAYOUTS)
def test_a_changed_word_and_a_new_cue_keep_the_markup(format):
    found = parse_subtitles(document(format))
    first, *rest = found.cues
    new = replace(first, start=22, end=23, text="So <b>", voices=(), place=None)
    result = written(found, [replace(first, text=first.text.replace("was", "got")), new, *rest])
    texts = [cue.text for cue in parse_subtitles(result).cues]
    assert texts == ["It got dark. We\nwaited", "So <b>", *TEXTS[1:]]
    kept = [line for line in document(format).replace("was", "got").split("\n") if not line.isdigit()]
    assert format == "sbv" or set(kept) <= set(result.split("\n"))


def test_lrc_has_an_offset_a_chorus_and_lines_that_clear():
    found = parse_subtitles(LRC.format("00:20.50", "00:30.5", "00:24:50", "00:27.500"))
    expected = [(20, 24, "Row on"), (24, 27, "Far out"), (30, 37, "Row on")]
    assert [(cue.start, cue.end, cue.text) for cue in found.cues] == expected
    later = LRC.format("01:20.50", "01:30.50", "01:24.50", "01:27.50").replace("<00:21.00>", "<01:21.00>")
    assert written(found, shifted(found, 60)) == later
    reworded = written(found, [replace(found.cues[0], text="Row off"), *found.cues[1:]])
    assert reworded.startswith("[ti:Night]\n")
    assert [(cue.start, cue.text) for cue in parse_subtitles(reworded).cues] == [
        (20, "Row off"),
        (24, "Far out"),
        (30, "Row on"),
    ]


def vtt(*texts):
    cues = (f"00:{2 * i:02}.000 --> 00:{2 * i + 2:02}.000\n{text}\n\n" for i, text in enumerate(texts))
    return parse_subtitles("WEBVTT\n\n" + "".join(cues))


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ([" \nso we", "so we\n ", "so we\nno", "no\n ", "no\nno", "no\nleft"], "so we|no|no|left"),
        (["\nso we", "so we\nsat", "sat\nthere"], "so we|sat|there"),
        (["so", "so we", "so we sat", "sow"], "so|we|sat|sow"),
        (["No.", "No.", "No. Never.", "Yes."], "No.|No.|No. Never.|Yes."),
    ],
)
def test_rolling_captions_say_each_line_once(texts, said):
    found = vtt(*texts)
    assert found.text.split("\n\n") == said.split("|")
    assert [found.text[start:end] for start, end in found.spans()] == [cue.said for cue in found.cues]


def test_voices_and_labels_name_the_speakers():
    result = transcript_of("x", vtt("<v.loud Ann &amp; Co>Hi</v>\n<v Bo>there", "you", "HOST: [laughs] Go"))
    spoken = [(word.word, word.speaker) for *_, word in result.timed_words()]
    assert spoken == [("Hi", "Ann & Co"), ("there", "Bo"), ("you", None), ("Go", "HOST")]


def test_only_a_given_limit_cuts_the_users_own_cues():
    found = vtt("a line that is longer than any broadcaster would allow", "<i>short</i>")
    assert written(found, found.cues) == found.document
    cut = written(found, found.cues, max_line_width=30, max_lines=1)
    cues = parse_subtitles(cut).cues
    assert " ".join(cue.text for cue in cues) == " ".join(cue.text for cue in found.cues)
    assert all(len(cue.text) <= 30 and "\n" not in cue.text for cue in cues)
    assert (cues[0].start, cues[-2].end, "<i>short</i>" in cut) == (0, 2, True)


@pytest.mark.parametrize("format", [*LAYOUTS, "lrc"])
@pytest.mark.parametrize(
    "text",
    [
        "<script> a </i> &amp; & -->",
        r"{x} {\an8} C:\new\home",
        "00:00:01,000 --> 00:00:02,000",
        "[00:01.00] <00:02.00> [br]",
        "0:00:01.000,0:00:02.000",
        "10:30 --> 11:00",
        "1:23,4 → 1:20,1",
    ],
)
def test_text_stays_text(format, text):
    content = lw.render(transcript(text), format)
    (own,) = parse_subtitles(content).cues
    assert own.text == text
    if format in ("srt", "vtt", "ass"):
        (theirs,) = pysubs2.SSAFile.from_string(content).events
        shown = {"srt": theirs.text, "vtt": html.unescape(theirs.text), "ass": theirs.plaintext}[format]
        assert shown.replace("\u2060", "").replace("｛", "{").replace("｝", "}") == text


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_no_words(format):
    assert lw.render(transcript(""), format).strip() == {"srt": "", "vtt": "WEBVTT"}[format]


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


def test_an_arrow_between_times_of_day_is_text():
    (cue,) = parse_subtitles(f"1\n{OLD[0]}\nLunch\n12:30 -> 13:00").cues
    assert cue.text == "Lunch\n12:30 -> 13:00"


def test_the_times_of_words_move_with_their_cue_and_stay_in_it():
    found = vtt("so <00:00.500>we <00:01.900>sat")
    moved = written(found, [replace(found.cues[0], start=10, end=11.5)])
    assert moved.endswith("\nso <00:00:10.500>we <00:00:11.500>sat\n\n")


def test_an_unknown_tag_is_markup_only_if_it_is_closed():
    (cue,) = parse_subtitles(f"1\n{OLD[0]}\n<span id=a>So <i>it</i></span> <laughs> is").cues
    assert cue.text == "So it <laughs> is"


def test_a_broken_timing_is_named():
    with pytest.raises(lw.LatticeworkError, match="line 12 of the subtitles"):
        parse_subtitles(document("ass").replace("0:00:22.00", "soon"))
    with pytest.raises(lw.LatticeworkError, match="line 7 of the subtitles"):
        parse_subtitles(SRT.format(OLD[0], "00:00:23,000 --> soon", OLD[2]))


@pytest.mark.parametrize(
    "text",
    [
        "1\nOnce upon a time",
        "Plan\n10:30 --> 11:00 lunch",
        "a --> b",
        "[00:01:05] Ann: Hi",
        "One\n[01:05] two",
        "[01:05] so\n" * 9 + "it goes on",
    ],
)
def test_plain_text_is_not_taken_for_subtitles(text):
    assert parse_subtitles(text) is None


@pytest.mark.parametrize(
    ("document", "first"),
    [
        (
            "1\n0:00:01,000 --> 0:00:02,000\nOne<br>two\n\n\u200f2\n\u200f0:00:03,000 --> 0:00:04,000\nEnd\n",
            "One\ntwo",
        ),
        ("1\n00:00:01,000 –> 00:00:02,000\nOne\n\n2\n00:00:03,000 → 00:00:04,000\nEnd\n\x1a", "One"),
        ("00:00:01,000 --> 00:00:02,000\n1984\n\n00:00:03,000 --> 00:00:04,000\nEnd\n", "1984"),
        (
            "WEBVTT\n\n00:01.000 --> 00:02.000\n<ruby>山<rt>やま</rt></ruby>\n\n"
            "WEBVTT\n\n00:03.000 --> 00:04.000\nEnd\n",
            "山",
        ),
        ("[00:01:00]One[00:01:75] two\n[00:03:00]End\n[00:04:80]\n", "One two"),
    ],
)
def test_dialects_of_other_programs(document, first):
    assert [(cue.start, cue.text) for cue in parse_subtitles(document).cues] == [(1, first), (3, "End")]
