"""A file is replaced only if it is empty, or what we wrote from this recording, or on demand."""

import json
import os
import shutil
from pathlib import Path

import pytest
from media import write_audio
from tone_model import ToneModel, say

import latticework as lw
from latticework.io.outputs import RECEIPTS, Outputs

WAYS = pytest.mark.parametrize("way", [[], ["--stream"]])


@pytest.fixture(autouse=True)
def _recordings(tones):
    for day, text in ("mon", "oak"), ("tue", "elm"):
        Path(day).mkdir()
        write_audio(Path(day, "rec.wav"), say(0.3, text, 0.3))


@WAYS
@pytest.mark.parametrize("name", ["a.flac", "a.srt", "a", "a.raw"])
@pytest.mark.parametrize("options", [[], ["--format", "txt", "--overwrite"]])
def test_a_recording_is_never_replaced_whatever_its_name(tones, name, options, way):
    content = Path("mon/rec.wav").read_bytes()[44 * (name == "a.raw") :]
    Path(name).write_bytes(content)
    run = tones("-o", name, "tue/rec.wav", *options, *way)
    assert (run.status, Path(name).read_bytes(), tones.loads) == (1, content, [])
    assert "it is a recording" in run.err


@WAYS
@pytest.mark.parametrize("option", ["--hotwords", "--lm-text", "link", "model"])
def test_an_input_is_never_replaced(tones, option, way):
    Path("list.txt").write_text("oak\n")
    os.link("list.txt", "link.txt")
    target = Path({"link": "link.txt", "model": "model/lexicon.txt"}.get(option, "list.txt"))
    before, reading = target.read_text(), option if option.startswith("-") else "--hotwords"
    run = tones("mon/rec.wav", reading, "list.txt", "-o", target, "--overwrite", *way)
    assert (run.status, target.read_text()) == (1, before) and "it is an input" in run.err


@WAYS
def test_corrections_are_kept_and_no_work_is_done(tones, way):
    fixed = Path("fixed.vtt")
    fixed.touch()
    assert [tones("mon/rec.wav", "-o", fixed, "--beam", beam, *way).status for beam in (8, 9)] == [0, 0]
    fixed.write_text(fixed.read_text().replace("oak", "Oak"))
    tones.loads.clear()
    run = tones("mon/rec.wav", "-o", fixed, *way)
    assert (run.status, tones.loads) == (1, []) and "--overwrite" in run.err and "Oak" in fixed.read_text()
    assert tones("mon/rec.wav", "-o", fixed, "--overwrite", *way).status == 0 and "oak" in fixed.read_text()


@WAYS
@pytest.mark.parametrize("output", ["week/rec.txt", "week/"])
def test_another_recordings_result_is_kept_even_if_it_had_the_same_path(tones, output, way):
    assert tones("mon/rec.wav", "-o", output, *way).status == 0
    shutil.copy("tue/rec.wav", "mon/rec.wav")
    tones.loads.clear()
    run = tones("mon/rec.wav", "-o", output, *way)
    assert (run.status, tones.loads, Path("week/rec.txt").read_text()) == (1, [], "oak\n")
    assert "another recording" in run.err
    assert tones("mon/rec.wav", "-o", output, "--overwrite", *way).status == 0
    assert Path("week/rec.txt").read_text() == "elm\n"


def test_in_a_corpus_only_that_utterance_is_refused(tones):
    write_audio(Path("tue/new.wav"), say("ash"))
    assert lw.transcribe_corpus("mon", "week", model="model", format="txt").done == ["rec"]
    summary = lw.transcribe_corpus("tue", "week", model="model", format="txt")
    assert (summary.done, list(summary.failed)) == (["new"], ["rec"])
    assert Path("week/rec.txt").read_text() == "oak\n"
    Path("mon").rename("moved")
    assert lw.transcribe_corpus("moved", "week", model="model", format="txt", beam=9).done == ["rec"]


def test_for_a_receipt_that_names_no_recording_unchanged_content_is_enough(tones):
    tones("mon", "-o", "week")
    [receipt] = Path("week", RECEIPTS).iterdir()
    record = json.loads(receipt.read_text())
    del record["recording"]
    receipt.write_text(json.dumps(record))
    assert "up to date" in tones("mon", "-o", "week").err
    assert tones("tue", "-o", "week").status == 0


@WAYS
def test_a_suffix_that_names_no_format_needs_one(tones, way):
    run = tones("mon/rec.wav", "-o", "new/out.docx", *way)
    assert run.status == 2 and "--format" in run.err and not Path("new").exists()
    assert tones("mon/rec.wav", "-o", "out.docx", "--format", "txt", *way).status == 0
    assert tones("mon/rec.wav", "-o", "out", *way).status == 0
    assert Path("out.docx").read_text() == Path("out").read_text() == "oak\n"


def test_a_stream_rewrites_its_file_with_no_cache(tones, monkeypatch):
    monkeypatch.setenv("LATTICEWORK_CACHE", "model/lexicon.txt/cache")
    write_audio(Path("two.wav"), say("oak", 2.5, "elm", 2.5))
    assert tones("two.wav", "--stream", "-o", "two.txt").status == 0
    assert Path("two.txt").read_text() == "oak elm\n"


def test_a_command_with_no_recording_replaces_only_what_is_unchanged():
    def write(content):
        with Outputs("model/words.graph", models=["model"]).replacing():
            Path("model/words.graph").write_text(content)

    write("first")
    write("second")
    Path("model/words.graph").write_text("edited")
    with pytest.raises(lw.FileError):
        write("third")
    assert Path("model/words.graph").read_text() == "edited"


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (["lm", "list.txt"], "out.arpa"),
        (["graph", "--phrases", "list.txt", "--model", "model"], "out.graph"),
        (["convert", "list.txt", "--format", "vtt"], "out.vtt"),
        (["align", "mon/rec.wav", "list.txt", "--model", "model", "--format", "ctm"], "out.ctm"),
    ],
    ids=lambda value: value[0],
)
@pytest.mark.slow
def test_every_command_follows_the_rule(cli, monkeypatch, command, target):
    monkeypatch.setattr("latticework.models.registry._load", lambda *_: ToneModel())
    text = "1\n00:00:00,300 --> 00:00:00,700\noak\n" if command[0] == "convert" else "oak\n"
    Path("list.txt").write_text(text)
    assert [cli(*command, "-o", target).status for _ in range(2)] == [0, 0]
    Path(target).write_text("mine")
    assert cli(*command, "-o", target).status == 1 and Path(target).read_text() == "mine"
    assert cli(*command, "-o", target, "--overwrite").status == 0
    for kept in Path("list.txt"), Path("tue/rec.wav"):
        before = kept.read_bytes()
        assert cli(*command, "-o", kept, "--overwrite").status == 1 and kept.read_bytes() == before
