"""New times for subtitles, against planted speech."""

import numpy as np
import pysubs2
import pytest
from reading import read, sentences, statuses, times

import latticework as lw
from latticework.io.formats.subtitles import parse_subtitles


def events(document):
    return pysubs2.SSAFile.from_string(document, keep_html_tags=True).events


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
READING = read("it was dark . we waited 3s until nineteen eighty four")


@pytest.mark.parametrize(("format", "layout", "point"), [("srt", SRT, ","), ("vtt", VTT, ".")])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.strip])
def test_retiming_changes_nothing_but_the_times(format, layout, point, saved):
    result = READING.align(saved(layout.format(*(times.replace(",", point) for times in OLD))))
    assert " ".join(word.word for word in result.words) == "It was dark. We waited [wind howling] until 1984"
    assert statuses(result) == "aaaaauuaa"
    document = lw.render(result, format)
    first, sound, last = events(document)
    expected = READING.spans[[0, 4, 5, 8], [0, 1, 0, 1]] * 1000
    assert [first.start, first.end, last.start, last.end] == pytest.approx(expected, abs=120)
    assert first.end < sound.start == pytest.approx(first.end + 1000, abs=120)
    assert sound.duration == 1000
    timings = [line[:29] for line in document.splitlines() if "-->" in line]
    assert document == layout.format(*timings)


def test_retiming_into_the_other_format_keeps_the_cues():
    document = lw.render(READING.align(SRT.format(*OLD)), "vtt")
    texts = [cue.text for cue in parse_subtitles(document).cues]
    assert texts == ["It was dark. We\nwaited", "[wind howling]", "until\n1984"]


def test_stale_word_times_are_taken_out():
    result = READING.align("WEBVTT\n\n00:20.000 --> 00:22.000\nit was <00:21.000>dark we waited until")
    assert lw.render(result, "vtt").endswith("\nit was dark we waited until\n\n")


