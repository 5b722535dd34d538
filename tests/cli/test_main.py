"""What all commands share: options from dataclasses, one-line errors, and a safe terminal."""

import inspect
import os
import subprocess
import sys
import threading
import wave
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from media import write_audio
from tone_model import ToneModel, pcm, say

import latticework as lw
from latticework._runtime.threads import limit_cores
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
    assert tones.loads == [{"device": "cpu", "precision": "float32", "language": None}] * 4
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


def write_call(path):
    call = np.stack([say("oak", 1.48), say(1.0, "elm", 0.48)], axis=1)
    path.parent.mkdir(exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, 16000, 0, "NONE", ""))
        file.writeframes(pcm(call).tobytes())
    return call


def test_each_channel_is_a_speaker(tones):
    call, said = write_call(Path("calls/a.wav")), [("oak", "1"), ("elm", "2")]
    write_audio(Path("calls/mono.wav"), say("oak"))
    lw.transcribe_corpus("calls", "out", model="model", split_channels=True)
    Path("a.json").write_text(tones("calls/a.wav", "--split-channels", "--format", "json").out)
    results = [lw.load(name) for name in ("a.json", "out/a.json", "out/mono.json")]
    results.append(lw.transcribe(call, "model", sample_rate=16000, split_channels=True))
    assert [[(w.word, w.speaker) for w in each.words] for each in results] == [said, said, said[:1], said]
    assert tones("calls/a.wav", "--split-channels", "--stream").status == 2
    assert tones("calls/a.wav", "--split-channels", "--nbest", 2).status == 2


def test_a_kaldi_segment_takes_its_own_channel(tones):
    write_call(Path("data/call.wav"))
    Path("data/wav.scp").write_text("call call.wav\n")
    Path("data/segments").write_text("a call 0 1.9 0\nb call 0 1.9 1\nc call 0 1.9 2\n")
    run = tones("data")
    assert (run.status, run.out) == (1, "a oak\nb elm\n") and "no channel 2" in run.err
    for channel, text in enumerate(["oak\n", "elm\n"]):
        Path("data/segments").write_text(f"a call 0 1.9 {channel}\n")
        assert tones("data", "-o", "out").status == 0 and Path("out/a.txt").read_text() == text


def test_a_corpus_runs_on_all_cores_with_one_model(tones, monkeypatch):
    together, score = threading.Barrier(3, timeout=60), ToneModel.score
    monkeypatch.setattr(ToneModel, "score", lambda *given: (together.wait(), score(*given))[1])
    with limit_cores(3):
        run = tones(*(write_audio(Path(f"{name}.wav"), say("oak")) for name in "abc"))
    assert (run.out, len(tones.loads)) == ("a oak\nb oak\nc oak\n", 1)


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
    run = tones(*(write_audio(Path(f"a\x1b]0;{n}.wav"), say("oak")) for n in (1, 2)), "-o", "out")
    assert run.status == 0 and r"a\x1b]0;" in run.err and "\x1b]" not in run.err


@pytest.mark.parametrize(
    "options",
    [
        ["--format", "doc"],
        ["--encoding", "klingon"],
        ["b.wav", "-o", "all.srt"],
        ["b.wav", "--format", "srt"],
        ["--lm", "a", "--lm-text", "b"],
        ["--nbest", 0],
    ],
)
def test_wrong_usage(tones, options):
    assert tones("a.wav", *options).status == 2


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


def test_printed_results_are_utf_8_whatever_the_code_page():
    script = "import latticework.__main__ as entry; entry.main = lambda: print('\\u4f60'); entry.run()"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == "你".encode()
