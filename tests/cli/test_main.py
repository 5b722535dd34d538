"""What all commands share: options from dataclasses, one-line errors, and a safe terminal."""

import inspect
import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from media import write_audio
from tone_model import ToneModel, say

import latticework as lw
from latticework.cli import batch
from latticework.cli.terminal import show
from latticework.io.formats import CueLimits
from latticework.pipeline.options import AlignmentOptions
from latticework.pipeline.transcription import transcriber
from latticework.pipeline.transcription.options import TranscriptionOptions

NASTY = "a\x1b]0;title\x07\x9b2J\r"


@pytest.mark.parametrize(
    ("command", "kind"), [("transcribe", TranscriptionOptions), ("align", AlignmentOptions)]
)
def test_each_field_is_an_option(cli, command, kind):
    shown = cli(command, "--help").out.split()
    assert all(f"--{each.name.replace('_', '-')}" in shown for each in fields(kind) + fields(CueLimits))


def test_the_command_and_the_functions_take_the_same_options(tones):
    write_audio(Path("a.wav"), say("oak"))
    options = {"model": "model", "device": "cpu", "precision": "float32", "encoding": "big5"}
    assert tones("a.wav", "--device", "cpu", "--precision", "float32", "--encoding", "big5").out == "oak\n"
    assert lw.transcribe("a.wav", **options).text == "oak"
    lw.stream(sample_rate=16000, **options)
    lw.transcribe_corpus("a.wav", "out", **options)
    assert tones.loads == [{"device": "cpu", "precision": "float32"}] * 4
    assert list(inspect.signature(lw.transcribe).parameters)[:4] == ["audio", "model", "lm", "hotwords"]


@pytest.mark.parametrize("way", [[], ["--stream"]])
def test_the_limits_of_cues(tones, way):
    write_audio(Path("a.wav"), say("oak elm ash fir yew box bay"))
    cues = tones("a.wav", "--format", "srt", "--max-line-width", 8, "--max-lines", 1, *way).out
    texts = [cue.splitlines()[2:] for cue in cues.strip().split("\n\n")]
    assert len(texts) >= 4 and all(len(lines) == 1 and len(lines[0]) <= 8 for lines in texts)


def test_other_limits_make_only_cues_again(tones):
    write_audio(Path("a.wav"), say("oak elm ash fir"))
    for format, redone in ("srt", ["a"]), ("json", []):
        lw.transcribe_corpus("a.wav", "out", model="model", format=format)
        assert lw.transcribe_corpus("a.wav", "out", model="model", format=format, max_lines=1).done == redone


def test_each_channel_is_a_speaker(tones):
    call = np.stack([say("oak", 1.48), say(1.0, "elm", 0.48)], axis=1)
    words = lw.transcribe(call, "model", sample_rate=16000, split_channels=True).words
    assert [(word.word, word.speaker) for word in words] == [("oak", "1"), ("elm", "2")]
    write_audio(Path("a.wav"), say("oak"))
    [word] = json.loads(tones("a.wav", "--split-channels", "--format", "json").out)["words"]
    assert word["speaker"] == "1"
    assert tones("a.wav", "--split-channels", "--stream").status == 2
    assert tones("a.wav", "--split-channels", "--nbest", 2).status == 2


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")])
@pytest.mark.parametrize("place", [(transcriber, "load_model"), (ToneModel, "score")])
def test_running_out_of_memory_is_one_line(tones, monkeypatch, error, place):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(*place, fail)
    run = tones(write_audio(Path("a.wav"), say("oak")))
    [line] = run.err.splitlines()
    assert run.status == 1 and line.startswith("error: ") and "out of memory" in line


@pytest.mark.parametrize("arguments", [["transcribe", NASTY + "\n.wav"], ["align", "a", "b", NASTY], [NASTY]])
def test_messages_spell_control_characters_out(cli, arguments):
    err = cli(*arguments).err
    assert r"\x1b]0;title" in err and err.replace("\n", "").isprintable()
    assert arguments[0] != "transcribe" or err.count("\n") == 1


def test_only_a_terminal_gets_results_with_control_characters_spelled_out(capsysbinary, monkeypatch):
    show(NASTY.encode())
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(f"{NASTY}\t好\n".encode())
    assert capsysbinary.readouterr().out.decode() == NASTY + r"a\x1b]0;title\x07\x9b2J\r" + "\t好\n"


def test_the_bar_spells_control_characters_out(tones, monkeypatch):
    monkeypatch.setattr(batch, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    run = tones(write_audio(Path("a\x1b]0;.wav"), say("oak")))
    assert run.out == "oak\n" and r"a\x1b]0;" in run.err and "\x1b]" not in run.err


def imported(code):
    script = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(run.stderr.split())


@pytest.mark.slow
def test_help_loads_nothing_heavy():
    found = imported("from latticework.cli import main; sys.argv[1:] = ['--help']; main()")
    assert found.isdisjoint({"av", "numba", "numpy", "rich", "torch"})


@pytest.mark.slow
def test_a_short_clip_loads_nothing_that_it_does_not_need(tones):
    write_audio(Path("a.wav"), say("oak"))
    script = str(Path(__file__).parents[1] / "tone_model.py")
    arguments = ["transcribe", "a.wav", "--model", "model", "-o", "a.json"]
    found = imported(
        f"import runpy; sys.argv[1:] = {arguments}; runpy.run_path({script!r}, None, '__main__')"
    )
    heavy = {"numba", "torch", "rich", "dask", "importlib.metadata", "latticework.models.gmm_hmm"}
    assert "oak" in Path("a.json").read_text() and not found & heavy
