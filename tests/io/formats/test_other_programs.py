"""What we write, read by the programs that it is for; and what other programs wrote, read by us."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import latticework as lw
from latticework._runtime.files import read_text
from latticework.io.formats.references import read_pair
from latticework.io.formats.subtitles import parse_subtitles
from latticework.text import word_spans

SAMPLES = Path(os.environ.get("LATTICEWORK_DATA", os.devnull)) / "formats"
PLAIN, CHINESE = "the keeper's lamp", "他说：“我国GDP增长了。”"
HOSTILE = r"""<script> </script> <i> --> " a"b"" {\an8} {\p1} {y:i} \N C:\new\home &amp; & ! 00:00:01,000 7"""
any_text = pytest.mark.parametrize(
    "text", [PLAIN, CHINESE, HOSTILE, ""], ids=["plain", "chinese", "hostile", "empty"]
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def saved(text, path):
    """Word i lasts from i + 0.5 to i + 1 seconds."""
    words = tuple(lw.Word(text[a:b], i + 0.5, i + 1.0, 0.9) for i, (a, b) in enumerate(word_spans(text)))
    lw.save(lw.Transcript("my talk", len(words), text, words), path)
    return words


def run(*command):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@needs("sctk")
@any_text
def test_sclite_scores_our_ctm(tmp_path, text):
    words = saved(text, ctm := tmp_path / "a.ctm")
    # The validator's rule for English allows only letters, which a text as written does not keep to.
    run("sctk", "ctmValidator", "-i", ctm, "-l", "english" if text == PLAIN else "any")
    (stm := tmp_path / "a.stm").write_text("my_talk 1 anyone 0 100 the keeper's old lamp\n")
    report = run(
        "sctk", "sclite", "-r", stm, "stm", "-h", ctm, "ctm", "-e", "utf-8", "-o", "pralign", "stdout"
    )
    right, wrong, deleted, inserted = map(int, re.search(r"#I\) (\d+) (\d+) (\d+) (\d+)", report).groups())
    assert (right + wrong + inserted, right + wrong + deleted) == (len(words), 4)
    assert right == 3 * (text == PLAIN)


LIST_INTERVALS = """Read from file: "a.TextGrid"
count = Get number of intervals: 1
for i to count
    start = Get start time of interval: 1, i
    label$ = Get label of interval: 1, i
    if label$ <> ""
        appendInfoLine: start, " ", label$
    endif
endfor
"""


@pytest.mark.slow
@needs("praat")
@any_text
def test_praat_opens_our_textgrid(tmp_path, text):
    words = saved(text, tmp_path / "a.TextGrid")
    (tmp_path / "list.praat").write_text(LIST_INTERVALS)
    listed = run("praat", "--no-pref-files", "--run", tmp_path / "list.praat")
    assert listed.splitlines() == [f"{word.start} {word.word}" for word in words]


@pytest.mark.slow
@needs("ffmpeg")
@pytest.mark.parametrize("format", ["srt", "vtt", "ass", "lrc"])
@any_text
def test_ffmpeg_shows_our_subtitles(tmp_path, text, format):
    words = saved(text, path := tmp_path / f"a.{format}")
    named = ["-f", format] * (not path.stat().st_size)  # an empty file shows no format
    script = run("ffmpeg", "-v", "error", *named, "-i", path, "-f", "ass", "-")
    cues = re.findall(r"^Dialogue: 0,([^,]*),(?:[^,]*,){7}(.*)", script, re.MULTILINE)
    # What FFmpeg took for markup is now a code of ASS, and what it took for a brace is escaped.
    codes = r"(?<!\\)\{(\\[^}]*)?\}|\\[Nnh]|\\(?=[{}])"
    bodies = "".join(body for _, body in cues)
    shown = re.sub(r"\\(.)", r"\1", bodies) if format == "lrc" else re.sub(codes, "", bodies)  # LRC has none
    shown = shown.replace("｛", "{").replace("｝", "}")
    assert re.sub(r"[\s\u2060]", "", shown) == text.replace(" ", "")
    assert [start for start, _ in cues[:1]] == ["0:00:00.50"] * bool(words)


@pytest.mark.parametrize("suffix", ["txt", "json", "srt", "vtt", "ass", "lrc", "sbv", "ctm", "TextGrid"])
@any_text
def test_we_read_our_own_words_back(tmp_path, text, suffix):
    saved(text, tmp_path / f"a.{suffix}")
    assert "".join(read_pair(tmp_path, tmp_path, "utf-8")[0]["a"].split()) == text.replace(" ", "")


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the files of other tools")
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("srt-cdown/ascii.srt", "utf-8"),
        ("srt-cdown/gb2312.srt", "gb2312"),
        ("srt-pysrt/capability_tester.srt", "utf-8"),
    ],
)
def test_other_tools_subtitles_load(name, encoding):
    document = read_text(SAMPLES / name, encoding)
    cues = parse_subtitles(document).cues
    assert len(cues) == document.count(" --> ")
    assert all(line in document for cue in cues for line in re.findall(r"\w+", cue.text))
    assert not re.search(r"-->|<font|\{\\an", "".join(cue.text for cue in cues))
