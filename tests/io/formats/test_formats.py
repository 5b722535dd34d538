import json
from dataclasses import replace

import pytest
from praatio import textgrid
from transcripts import CROSSTALK

import latticework as lw
from latticework.io.formats import FORMATS, render, save
from latticework.io.formats.references import read_pair

WORDS = (
    lw.Word('"It', 0.22, 0.34, 0.99),
    lw.Word("never", None, None, 0.0, "unspoken"),
    lw.Word("值", 0.34, 1.0 / 3 + 1, 0.5, "estimated"),
)
TALK = lw.Transcript("my talk", 2.0, '"It never 值', WORDS, (lw.Gap(1.5, 2.0, "and so"),))


def test_json():
    assert json.loads(render(TALK, "json")) == {
        "id": "my talk",
        "duration": 2.0,
        "text": '"It never 值',
        "words": [
            {"word": '"It', "start": 0.22, "end": 0.34, "confidence": 0.99, "status": "aligned"},
            {"word": "never", "start": None, "end": None, "confidence": 0.0, "status": "unspoken"},
            {"word": "值", "start": 0.34, "end": 1.333, "confidence": 0.5, "status": "estimated"},
        ],
        "gaps": [{"start": 1.5, "end": 2.0, "text": "and so"}],
    }


def test_ctm():
    assert render(TALK, "ctm") == 'my_talk 1 0.220 0.120 "It 0.990\nmy_talk 1 0.340 0.993 值 0.500\n'


def test_channels_are_turns_in_a_text_and_channels_in_ctm():
    assert render(CROSSTALK, "txt") == "Speaker 1: we could paint it blue\nSpeaker 2: no not blue\n"
    labelled = replace(CROSSTALK, text=f"ANN: {CROSSTALK.text}")
    assert render(labelled, "txt") == f"{labelled.text}\n"
    rows = [line.split() for line in render(CROSSTALK, "ctm").splitlines()]
    assert [row[1] + row[4] for row in rows[3:]] == ["1it", "1blue", "2no", "2not", "2blue"]


def test_textgrid(tmp_path):
    save(TALK, tmp_path / "a.TextGrid")
    grid = textgrid.openTextgrid(str(tmp_path / "a.TextGrid"), includeEmptyIntervals=False)
    assert [tuple(entry) for entry in grid.getTier("words").entries] == [
        (0.22, 0.34, '"It'),
        (0.34, pytest.approx(4 / 3), "值"),
    ]
    assert [tuple(entry) for entry in grid.getTier("gaps").entries] == [(1.5, 2.0, "and so")]


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "html"])
@pytest.mark.parametrize("words", [(), (lw.Word("a", 0.1, 0.2, 1.0), lw.Word("12", 0.2, 0.6, 1.0))])
def test_every_format_can_be_scored(tmp_path, format, words):
    text = " ".join(word.word for word in words)
    save(lw.Transcript("x", len(words), text, words), tmp_path / f"x.{format}")
    references, _ = read_pair(tmp_path, tmp_path, "utf-8")
    assert references["x"].split() == text.split()


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["Ann - words", "phones", "Bo - Word"], "2 0"), (["Ann"], "0"), (["Ann", "Bo"], None)],
)
def test_which_tiers_of_a_textgrid_hold_the_words(tmp_path, names, expected):
    grid = textgrid.Textgrid()
    for place, name in enumerate(names):
        grid.addTier(textgrid.IntervalTier(name, [(5 - place, 6 - place, str(place))], 0, 6))
    grid.save(str(path := tmp_path / "a.TextGrid"), "short_textgrid", includeBlankSpaces=True)
    if expected:
        assert read_pair(path, path, "utf-8")[0] == {"a": expected}
    else:
        with pytest.raises(lw.FileError, match='a tier named "words"'):
            read_pair(path, path, "utf-8")


SHORT_GRID = """File type = "ooTextFile"
Object class = "TextGrid"
-1 3 <exists> 2 ! 2 tiers, "of which" one has points
"TextTier" "bells" -1 3 1 0.5 "ding"
"IntervalTier" "words" -1 3 2
-0.5 1e-1 "red"
1e-1 3 "item [1]"
"""


def test_a_textgrid_is_read_as_praat_reads_it(tmp_path):
    (path := tmp_path / "a.TextGrid").write_text(SHORT_GRID)
    result = lw.load(path)
    assert (result.text, result.words[0].start, result.words[0].end) == ("red item [1]", 0, 0.1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SHORT_GRID.rpartition("1e-1 3")[0], "line 6: it is cut short"),
        (SHORT_GRID.replace("-0.5", "0,05"), "line 6: a string should stand where 1e-1"),
        (SHORT_GRID.replace("> 2", "> 1"), "more tiers than"),
    ],
)
def test_a_damaged_textgrid_is_refused(tmp_path, content, cause):
    (path := tmp_path / "a.TextGrid").write_text(content)
    with pytest.raises(lw.FileError, match=cause):
        lw.load(path)


def test_words_that_the_text_lacks_are_named():
    with pytest.raises(lw.LatticeworkError, match="lacks 'never'"):
        render(lw.Transcript("x", 2.0, '"It 值', WORDS), "srt")
