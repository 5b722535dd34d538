"""New times for subtitles, against planted speech."""

from itertools import pairwise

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
    assert [first.start, last.start] == pytest.approx(READING.spans[[0, 5], 0] * 1000, abs=150)
    assert (first.duration, last.duration, sound.start) == (2000, 2000, first.end + 1000)
    assert sound.duration == 1000
    timings = [line[:29] for line in document.splitlines() if "-->" in line]
    assert document == layout.format(*timings)


def test_retiming_into_the_other_format_keeps_the_cues():
    document = lw.render(READING.align(SRT.format(*OLD)), "vtt")
    texts = [cue.text for cue in parse_subtitles(document).cues]
    assert texts == ["It was dark. We\nwaited", "[wind howling]", "until\n1984"]


def test_the_times_of_words_move_with_their_cue():
    result = READING.align("WEBVTT\n\n00:20.000 --> 00:22.000\nit was <00:21.000>dark we waited until")
    second_word = f"<00:00:{result.subtitles.cues[0].start + 1:06.3f}>"
    assert lw.render(result, "vtt").endswith(f"\nit was {second_word}dark we waited until\n\n")


def vtt(spans, texts):
    stamps = [[f"00:{time // 60:02.0f}:{time % 60:06.3f}" for time in span] for span in np.round(spans, 3)]
    return "WEBVTT\n\n" + "".join(
        f"{a} --> {b}\n{text}\n\n" for (a, b), text in zip(stamps, texts, strict=True)
    )


LINES = sentences(40)
FILM = read(" ".join(LINES))
_EDGES = np.cumsum([0, *(len(line.split()) for line in LINES)])
GOOD = np.column_stack([FILM.spans[_EDGES[:-1], 0] - 0.1, FILM.spans[_EDGES[1:] - 1, 1] + 0.3])


def retimed(reading, spans, texts=LINES):
    return times(reading.align(vtt(spans, texts)).subtitles.cues)


@pytest.mark.parametrize("kept", [0, 0.3, 1])
def test_a_good_file_stays_as_it_is_however_badly_it_is_heard(kept):
    assert retimed(FILM.drowned(kept=kept), GOOD) == pytest.approx(GOOD, abs=0.001)


@pytest.mark.parametrize(
    "old",
    [GOOD + 7, GOOD * 23.976 / 25 + 2, GOOD * 1.013, GOOD + 20 * (GOOD[:, :1] > 130)],
    ids=["offset", "frame rate", "fast clock", "cut"],
)
def test_cues_that_are_not_heard_move_with_their_neighbours(old):
    assert retimed(FILM.drowned(50, 90), old) == pytest.approx(GOOD, abs=0.2)


def test_rough_cues_move_to_their_own_speech():
    old = GOOD + 3 + np.random.default_rng(0).uniform(-1, 1, (len(GOOD), 1))
    assert retimed(FILM, old)[:, 0] == pytest.approx(GOOD[:, 0], abs=0.2)


def test_unsorted_cues_with_a_sign_and_translations():
    spans = np.vstack([GOOD, GOOD, GOOD[5] + [1, 2]])
    texts = [*LINES, *(f"Строка {'я' * (n + 1)}" for n in range(len(LINES))), "NO ENTRY"]
    order = np.random.default_rng(0).permutation(len(spans))
    result = FILM.align(vtt(spans[order] + 3, [texts[n] for n in order]))
    found = {cue.text: (cue.start, cue.end) for cue in parse_subtitles(lw.render(result, "vtt")).cues}
    assert np.array([found[text] for text in texts]) == pytest.approx(spans, abs=0.2)


@pytest.mark.parametrize("layout", ["{said}\n{other}", "{other}\n{said}"])
def test_cues_in_two_languages_of_one_script(layout):
    texts = [layout.format(said=a, other=b) for a, b in zip(LINES, sentences(40, seed=1), strict=True)]
    assert retimed(FILM, GOOD + 3, texts) == pytest.approx(GOOD, abs=0.2)


def test_rolling_cues_are_said_once():
    starts = np.append(GOOD[:, 0], GOOD[-1, 1])
    spans = np.column_stack([starts[:-1], starts[1:]])
    texts = [LINES[0], *(f"{old}\n{new}" for old, new in pairwise(LINES))]
    result = FILM.align(vtt(spans + 3, texts))
    assert statuses(result) == "a" * _EDGES[-1]
    assert times(result.subtitles.cues) == pytest.approx(spans, abs=0.2)


def test_subtitles_of_another_recording_are_refused():
    with pytest.raises(lw.LatticeworkError, match="does not match"):
        retimed(FILM, GOOD, sentences(40, seed=1))
