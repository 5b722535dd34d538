"""`transcribe --stream` and `transcribe -`."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import tone_model
from media import write_audio
from tone_model import ToneModel, pcm, say

from latticework.pipeline.transcription import transcriber as transcription

SAMPLES = say(0.5, "the keeper", 2.0, "你好", 2.0, "lit the lamp")
RAW, TEXTS = pcm(SAMPLES).tobytes(), ["the keeper", "你好", "lit the lamp"]
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture
def transcribe(cli, monkeypatch, tmp_path):
    """Runs the command in this process, with these bytes as standard input."""
    monkeypatch.setattr(transcription, "load_model", lambda *_, **__: ToneModel())

    def run(content, *arguments, source="-"):
        (tmp_path / "piped").write_bytes(content)
        with (tmp_path / "piped").open() as piped:
            monkeypatch.setattr(sys, "stdin", piped)
            is_raw = content.startswith(RAW)
            return cli("transcribe", source, *arguments, *["--sample-rate", 16000] * is_raw)

    return run


@pytest.fixture
def start():
    """Runs the command in a process of its own, on a pipe that stays open."""
    started = []

    def run(stdout=subprocess.PIPE):
        command = [sys.executable, tone_model.__file__, "transcribe", "-", "--stream", "--sample-rate=16000"]
        pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, bufsize=0, env=os.environ | {"TERM": "xterm"}, **pipes))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


def finals(out):
    return [line["text"] for line in map(json.loads, out.splitlines()) if line["final"]]


def wait_for(process, text):
    assert any(json.loads(line)["text"] == text for line in process.stdout)


def test_json_lines_hold_partials_and_finals_on_the_streams_clock(transcribe):
    result = transcribe(RAW, "--stream")
    lines = [*map(json.loads, result.out.splitlines())]
    assert (result.status, finals(result.out)) == (0, TEXTS)
    assert not lines[0]["final"] and lines[-1]["time"] == pytest.approx(len(SAMPLES) / 16000)
    lamp = lines[-1]["words"][-1]
    assert (lamp["word"], lamp["confidence"]) == ("lamp", 1) and lamp["start"] == pytest.approx(
        7.14, abs=0.15
    )


def test_a_file_and_described_samples(transcribe, tmp_path):
    path = write_audio(tmp_path / "a.flac", SAMPLES, codec="flac", to_rate=44100)
    assert finals(transcribe(b"", "--stream", source=path).out) == TEXTS
    stereo = pcm(say("lamp", rate=48000)).repeat(2).tobytes()
    assert transcribe(stereo, "--sample-rate", 48000, "--channels", 2).out == "lamp\n"


@pytest.mark.parametrize("format", ["txt", "json", "srt"])
def test_standard_input_without_stream_is_as_a_file(transcribe, tmp_path, format):
    path = write_audio(tmp_path / "stdin.wav", SAMPLES)
    expected = transcribe(b"", "--format", format, source=path).out
    assert "keeper" in expected and transcribe(path.read_bytes(), "--format", format).out == expected


@pytest.mark.parametrize("format", ["srt", "vtt", "ass", "sbv", "lrc", "ctm", "textgrid"])
def test_what_is_printed_piece_by_piece_is_the_file(transcribe, tmp_path, format):
    path = tmp_path / f"out.{format}"
    assert transcribe(RAW, "--stream", "-o", path).out == ""
    assert "lamp" in path.read_text("utf-8")
    assert transcribe(RAW, "--stream", "--format", format).out == path.read_text("utf-8")


def test_other_outputs(transcribe, tmp_path):
    assert transcribe(RAW, "--stream", "--format", "txt").out.splitlines() == TEXTS
    for name in ("a.json", "a.jsonl", "a.html", "folder/"):
        assert transcribe(RAW, "--stream", "-o", f"{tmp_path}/{name}").status == 0
    assert json.loads((tmp_path / "a.json").read_bytes())["text"] == " ".join(TEXTS)
    assert finals((tmp_path / "a.jsonl").read_bytes()) == TEXTS
    assert "keeper" in (tmp_path / "a.html").read_text("utf-8")
    assert (tmp_path / "folder" / "stdin.txt").read_text("utf-8") == " ".join(TEXTS) + "\n"


def test_no_file_of_the_users_is_lost(transcribe, tmp_path):
    audio, notes = write_audio(tmp_path / "talk.wav", SAMPLES), tmp_path / "talk.txt"
    notes.write_text("mine")
    assert "--overwrite" in transcribe(b"", "--stream", "-o", notes, source=audio).err
    assert "never overwritten" in transcribe(b"", "--stream", "-o", audio, source=audio).err
    assert "before any audio" in transcribe(b"", "--stream", "-o", notes, "--overwrite").err
    assert notes.read_text() == "mine"
    assert transcribe(RAW, "--stream", audio).status == 2
    assert "is an input" in transcribe(RAW, "-o", tmp_path / "piped", "--overwrite").err
    assert [transcribe(RAW, "--stream", "-o", tmp_path / "live.txt").status for _ in range(2)] == [0, 1]


@pytest.mark.parametrize("options", [[], ["--stream"], ["--channels", 2]])
def test_raw_samples_need_their_rate(transcribe, options):
    result = transcribe(pcm(say("lamp")).tobytes(), *options)
    assert result.status and not result.out and "--sample-rate" in result.err


@pytest.mark.parametrize("options", [["--stream", "--format", "txt"], []])
def test_a_stream_that_ends_mid_sample_keeps_its_words(transcribe, options):
    result = transcribe(RAW + b"\0", *options)
    assert (result.status, result.out.split()) == (1, " ".join(TEXTS).split())
    assert "standard input: it ends in the middle of a sample" in result.err


@needs_posix
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_the_last_words(start, number):
    process = start()
    process.stdin.write(pcm(say("the keeper", 0.3)).tobytes() + b"\0")
    wait_for(process, "the keeper")
    process.send_signal(number)
    assert (finals(process.stdout.read()), process.wait(60)) == (["the keeper"], 0)
    assert b"Traceback" not in process.stderr.read()


@needs_posix
@pytest.mark.slow
def test_a_closed_output_ends_the_run_even_in_silence(start):
    process = start()
    process.stdin.write(pcm(say("lamp", 2.0)).tobytes())
    assert any(json.loads(line)["final"] for line in process.stdout)
    process.stdout.close()
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(bytes(8000))
    assert process.wait(60) == 1
    assert process.stderr.read().splitlines()[-1] == b"error: standard output: Broken pipe"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk(transcribe):
    result = transcribe(RAW, "--stream", "-o", "/dev/full")
    assert result.status == 1 and "No space left" in result.err


@needs_posix
@pytest.mark.slow
def test_a_terminal_shows_the_partial_result_dimmed_and_then_erases_it(start):
    screen, terminal = os.openpty()
    process, shown = start(stdout=terminal), b""
    process.stdin.write(pcm(say("the keeper", 0.3)).tobytes())
    while b"\x1b[2mthe keeper" not in shown:
        shown += os.read(screen, 1000)
    process.stdin.close()
    assert process.wait(60) == 0
    assert b"\x1b[2Kthe keeper\r\n" in os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)


@needs_posix
def test_an_output_that_cannot_be_polled_is_not_closed(transcribe, monkeypatch):
    monkeypatch.setattr(select, "poll", lambda: Mock(poll=lambda _: [(1, select.POLLNVAL)]))
    assert finals(transcribe(RAW, "--stream").out) == TEXTS


def test_a_file_that_windows_finds_in_use_is_written_later(transcribe, tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")], Path.replace
    refusals[0].winerror = 5

    def replace_unless_in_use(path, target):
        if refusals and target.name == "live.txt":
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_in_use)
    assert transcribe(RAW, "--stream", "-o", tmp_path / "live.txt").status == 0
    assert not refusals and all(text in (tmp_path / "live.txt").read_text("utf-8") for text in TEXTS)
