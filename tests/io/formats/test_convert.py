import json
import subprocess
import sys
from dataclasses import replace

import pytest
from transcripts import UNSPOKEN, transcript

import latticework as lw
from latticework.io.formats import FORMATS, parse_text

TIMED = [name for name, row in FORMATS.items() if row.is_timed]
RICH = replace(
    transcript(
        "ANN: Some blocks never fell.\n\n好！",
        changes={
            "ANN:": UNSPOKEN | {"kind": "label", "speaker": "Ann"},
            "Some": {"speaker": "Ann", "phones": (lw.Phone("S", 0.0, 0.1), lw.Phone("M", 0.1, 0.3))},
            "blocks": {"speaker": "Ann", "confidence": 0.25, "heard": "block"},
            "never": UNSPOKEN | {"speaker": "Ann", "checked": True},
            "fell.": {"speaker": "Ann", "status": "estimated"},
            "好！": {"speaker": "Bo"},
        },
    ),
    gaps=(lw.Gap(2.0, 3.0, "and so", ((2.0, 2.2), (2.5, 3.0)), True),),
    alternatives=(("Some blocks", -1.5), ("Sum blocks", -2.25)),
)
ASS = "[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Loud,Ann,0,0,0,,{\\b1}Hello there\n"


@pytest.fixture
def result(tmp_path):
    lw.save(RICH, tmp_path / "talk.json")
    return tmp_path / "talk.json"


def test_our_json_loses_nothing(result):
    assert lw.load(result) == RICH
    assert lw.convert(result, format="json") == result.read_text("utf-8")


@pytest.mark.parametrize("format", ["txt", *TIMED])
def test_converting_gives_what_the_run_would_have(result, format):
    assert lw.convert(result, format=format, max_line_width=9) == lw.render(RICH, format, max_line_width=9)


@pytest.mark.parametrize("source", TIMED)
@pytest.mark.parametrize("target", TIMED)
def test_any_format_becomes_any_other(tmp_path, source, target):
    lw.save(
        said := transcript("It rained. We sat and waited.", 0.5, {"It": 1, "We": 2}), tmp_path / f"a.{source}"
    )
    lw.convert(tmp_path / f"a.{source}", tmp_path / f"b.{target}")
    words = lw.load(tmp_path / f"b.{target}").words
    assert [word.word for word in words] == said.text.split()
    assert (words[0].start, words[2].start) == (1, 4)


def test_subtitles_keep_their_styles_through_json(tmp_path):
    (tmp_path / "a.ssa").write_text(ASS)
    lw.convert(tmp_path / "a.ssa", tmp_path / "a.json")
    assert lw.convert(tmp_path / "a.json", format="ass") == ASS
    assert parse_text((tmp_path / "a.json").read_text()) == parse_text(ASS)


def test_our_json_is_a_text_to_align(result):
    assert parse_text(result.read_text("utf-8")) == (RICH.text, None, [(0, "Ann"), (30, "Bo")])
    assert parse_text("{laughs} So") == ("{laughs} So", None, [])


def test_a_textgrid_keeps_speakers_phones_gaps_and_words_that_overlap(tmp_path):
    words = (*RICH.words, lw.Word("too", 0.9, 1.2, 1.0, speaker="Bo"))
    lw.save(replace(RICH, text=RICH.text + " too", words=words), tmp_path / "a.TextGrid")
    assert 'name = "Ann - words"' in (tmp_path / "a.TextGrid").read_text("utf-8")
    again = lw.load(tmp_path / "a.TextGrid")
    assert [word.word for word in again.words] == ["Some", "blocks", "fell.", "好！", "too"]
    assert [word.speaker for word in again.words[2:]] == ["Ann", "Bo", "Bo"]
    assert (again.words[0].phones, again.gaps) == (RICH.words[1].phones, (lw.Gap(2.0, 3.0, "and so"),))


@pytest.mark.parametrize("format", ["srt", "textgrid"])
def test_a_crowd_that_speaks_at_once_loses_no_word(tmp_path, format):
    words = tuple(lw.Word(f"w{n}", 0, 5, 1.0, speaker=f"s{n}" if n % 2 else "Ann") for n in range(60))
    crowd = lw.Transcript("a", 5, " ".join(word.word for word in words), words)
    lw.save(crowd, path := tmp_path / f"a.{format}")
    assert sorted(lw.load(path).text.split()) == sorted(crowd.text.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_a_textgrid_as_other_programs_save_it(tmp_path, encoding):
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    rows = '0 2 <exists> 1 "IntervalTier" "words" 0 2 2 0 1.0000001 "où" 1 2 "ça"'
    (path := tmp_path / "a.TextGrid").write_text(head + rows.replace(" ", "\n"), encoding)
    assert lw.load(path, "latin-1" if encoding == "latin-1" else "utf-8").text == "où ça"


def test_a_result_of_the_first_release_opens_whole(tmp_path):
    (path := tmp_path / "old.json").write_text(
        '{"id": "a b", "duration": 9.0, "text": "HOST: so—re-\\nad", "words": ['
        '{"word": "HOST:", "start": null, "end": null, "confidence": 0.0, "status": "unspoken"}, '
        '{"word": "so—re-", "start": 1.0, "end": 2.0, "confidence": 0.5, "status": "estimated"}, '
        '{"word": "ad", "start": 2.0, "end": 2.5, "confidence": 0.9, "status": "aligned", '
        '"phones": [{"phone": "D", "start": 2.0, "end": 2.5}]}], '
        '"gaps": [{"start": 7.0, "end": 8.0, "text": "OH"}], "nbest": [{"text": "SO", "score": -1.5}]}\n',
        "utf-8",
    )
    assert lw.convert(path, format="json") == path.read_text("utf-8")


def test_each_recording_gets_a_file_inside_the_folder(tmp_path):
    (ctm := tmp_path / "all.ctm").write_text("../a A 1 1 yes\n../a B 0 1 no NA\nb 1 0 1 so 0.5\n")
    with pytest.raises(lw.LatticeworkError, match="need a folder"):
        lw.convert(ctm, tmp_path / "one.vtt")
    lw.convert(ctm, tmp_path / "out", "vtt")
    assert sorted(path.name for path in (tmp_path / "out").glob("*.vtt")) == [".._a.vtt", "b.vtt"]
    assert [word.speaker for word in lw.load(tmp_path / "out" / ".._a.vtt").words] == ["B", "A"]


def test_the_finals_of_a_stream_are_one_result(tmp_path):
    word = {"word": "so", "start": 1, "end": 2}
    lines = [{"final": final, "time": 3, "text": "so", "words": [word]} for final in (False, True, True)]
    (path := tmp_path / "live.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert lw.convert(path) == "so so\n"


def test_only_our_own_files_are_replaced(result):
    for _ in range(2):
        lw.convert(result, target := result.with_suffix(".srt"))
    target.write_text("mine")
    for path, cause in (target, "not as latticework wrote it"), (result, "it is an input"):
        with pytest.raises(lw.FileError, match=cause):
            lw.convert(result, path)
    assert target.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "Just words.", "no times; `latticework align"),
        ("a.srt", "Just words.", "no subtitle cues"),
        ("a.json", '{"id": "a", "text": "so"}', "`latticework align`"),
        ("a.json", '{"text": "so", "words": [{"word": "so"', "damaged"),
        ("a.json", '{"text": "so", "words": [{"word": "so", "start": 2, "end": 1}]}', "from 2 to 1"),
        ("a.json", '{"text": "so", "words": [{"word": "so", "start": NaN, "end": 1}]}', "from nan to 1"),
        ("a.json", '{"text": "so", "words": [{"word": "no", "start": 0, "end": 1}]}', "lacks 'no'"),
        ("a.json", '{"text": "so", "words": [{"start": 0, "end": 1}]}', "lacks 'word'"),
        ("a.json", '{"version": 2, "text": "", "words": []}', "version 2, and this release reads 1"),
        ("a.ctm", "a 1 0 inf so", "line 1"),
        ("a.html", "<html>", "save it as JSON"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(lw.FileError, match=f"{name}.*{cause}"):
        lw.convert(tmp_path / name, tmp_path / "out.vtt")
    assert not (tmp_path / "out.vtt").exists()


def test_a_page_needs_the_sound(result):
    with pytest.raises(lw.LatticeworkError, match="--audio"):
        lw.convert(result, result.with_suffix(".html"))


@pytest.mark.slow
def test_the_command_loads_nothing_heavy(result):
    command = ["-Ximporttime", "-mlatticework", "convert", result, "--format=srt", "--max-lines=1"]
    done = subprocess.run([sys.executable, *command], capture_output=True, encoding="utf-8", check=True)
    assert done.stdout == lw.render(RICH, "srt", max_lines=1)
    assert not {"numpy", "av", "numba", "pysubs2", "praatio", "budoux"} & set(done.stderr.split())
