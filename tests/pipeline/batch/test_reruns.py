import errno
import gc
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import av
import numpy as np
import pytest
import tone_model
from media import write_audio
from sizes import contents

from latticework._runtime import threads as _threads
from latticework.io.corpus import read_corpus
from latticework.io.outputs import RECEIPTS
from latticework.pipeline.batch import runner as runs
from latticework.pipeline.batch.corpora import align_corpus, transcribe_corpus
from latticework.pipeline.batch.jobs import TranscriptionJob
from latticework.pipeline.transcription.options import TranscriptionOptions

pytestmark = [pytest.mark.usefixtures("toy"), pytest.mark.slow]

FIRST, SECOND = ([f"s{speaker}-{number}" for number in range(3)] for speaker in range(2))


def redone(run=transcribe_corpus, **options):
    summary = run("corpus", "out", **{"model": "model"} | options)
    assert not summary.failed
    return sorted(summary.done)


def test_a_finished_run_is_skipped_without_the_model_wherever_it_has_moved(monkeypatch, cli):
    assert redone() == FIRST + SECOND
    for name in ("corpus", "model", "out"):
        shutil.copytree(name, Path("elsewhere", name), copy_function=shutil.copy)
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("LATTICEWORK_CACHE", "empty cache")
    monkeypatch.delattr(TranscriptionJob, "load")
    run = cli("transcribe", "corpus", "--model", "model", "-o", "out", "--format", "json")
    assert run.status == 0 and "6 of 6 recordings were up to date" in run.err
    assert contents(Path("out")) == contents(Path("../out"))
    assert json.loads(cli("score", "corpus", "out", "--json").out)["missing"] == 0


def test_a_result_that_was_deleted_or_emptied_is_made_again_just_as_it_was():
    redone()
    unbroken = contents(Path("out"))
    Path("out/s0-1.json").unlink()
    Path("out/s1-2.json").write_bytes(b"")
    assert redone() == ["s0-1", "s1-2"]
    assert contents(Path("out")) == unbroken


def test_other_audio_of_the_same_size_and_time_is_noticed_and_its_speakers_others_are_redone():
    redone()
    path = Path("corpus/s1/s1-0.wav")
    before, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    summary = transcribe_corpus("corpus", "out", model="model")
    assert (sorted(summary.done), list(summary.failed)) == (SECOND[1:], ["s1-0"])
    assert redone(overwrite=True) == ["s1-0"]
    Path("corpus/s0/s0-2.wav").unlink()
    assert redone() == FIRST[:2]


def test_another_stretch_of_the_same_file_is_redone():
    for duration, expected in (1.0, 1), (1.0, 0), (1.5, 1):
        entry = {"audio_filepath": "corpus/s0/s0-0.wav", "offset": 0, "duration": duration}
        Path("list.jsonl").write_text(json.dumps(entry))
        assert len(transcribe_corpus("list.jsonl", "out", model="model").done) == expected


def test_other_settings_are_redone(monkeypatch):
    Path("text.txt").write_text("oak bike\nbad idea\n")
    assert redone(lm_text="text.txt") == FIRST + SECOND
    Path("text.txt").rename("moved.txt")
    assert redone(lm_text="moved.txt", device="cpu") == []
    Path("moved.txt").write_text("oak bike\nbad deck\n")
    assert redone(lm_text="moved.txt") == FIRST + SECOND
    assert redone(beam=9) == FIRST + SECOND
    with Path("model/lexicon.txt").open("a") as lexicon:
        lexicon.write("ode\t1\to d e\n")
    assert redone(beam=9) == FIRST + SECOND
    monkeypatch.setattr("latticework.pipeline.batch.jobs.__version__", "99")
    assert redone(beam=9) == FIRST + SECOND
    assert redone(beam=9) == []


def test_only_align_minds_another_text_and_its_summary_covers_what_was_skipped(cli):
    assert redone(format="ctm") == redone(align_corpus) == FIRST + SECOND
    with Path("corpus/s0/s0-1.txt").open("a") as text:
        text.write("code code")
    assert (redone(format="ctm"), redone(align_corpus)) == ([], ["s0-1"])
    run = cli("align", "corpus", "--model", "model", "-o", "out")
    assert "6 of 6" in run.err and "s0-1  2 of 7 words unspoken" in run.err


def test_a_corrected_result_and_a_file_of_ones_own_are_kept():
    redone()
    Path("out/s0-0.json").write_text("corrected")
    Path("out/s0-1.txt").write_text("notes")
    assert list(transcribe_corpus("corpus", "out", model="model", beam=9).failed) == ["s0-0"]
    assert list(transcribe_corpus("corpus", "out", model="model", format="txt").failed) == ["s0-1"]
    assert [Path("out", name).read_text() for name in ("s0-0.json", "s0-1.txt")] == ["corrected", "notes"]
    assert redone(beam=9, overwrite=True) == ["s0-0"]


def test_a_file_that_appears_during_the_run_is_kept(monkeypatch):
    load = TranscriptionJob.load
    monkeypatch.setattr(
        TranscriptionJob, "load", lambda job: Path("out/s0-0.json").write_text("mine") and load(job)
    )
    assert list(transcribe_corpus("corpus", "out", model="model").failed) == ["s0-0"]
    assert Path("out/s0-0.json").read_text() == "mine"


def test_receipts_have_a_version():
    redone()
    receipt = next(Path("out", RECEIPTS).iterdir())
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"version": 2}))
    [error] = transcribe_corpus("corpus", "out", model="model").failed.values()
    assert "newer version" in error.cause


def test_failures_are_listed_last_with_their_causes_and_are_tried_again(cli):
    Path("corpus/bad.wav").write_text("not audio")
    Path("corpus/gone.wav").symlink_to("nowhere.wav")
    run = cli("transcribe", "corpus", "--model", "model", "-o", "out", "--format", "json")
    bad, gone, count = run.err.splitlines()[-3:]
    assert (run.status, count) == (1, "2 of 8 recordings failed")
    assert "bad.wav: it is not audio" in bad and "gone.wav: No such file" in gone
    for name in ("bad", "nowhere"):
        shutil.copy("corpus/s0/s0-0.wav", f"corpus/{name}.wav")
    assert redone() == ["bad", "gone", "nowhere"]


def test_a_full_disk_ends_the_run_and_keeps_what_was_finished(monkeypatch, cli):
    real, results = Path.open, itertools.count()

    def open_unless_full(path, mode="r", *arguments, **options):
        if mode == "xb" and path.parent.name == "out" and next(results) >= 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_unless_full)
        run = cli("transcribe", "corpus", "--model", "model", "-o", "out", "--format", "json")
    assert (run.status, run.err.count("No space left on device"), next(results)) == (1, 1, 3)
    assert len(redone()) == 4


def test_a_closed_pipe_ends_the_run_with_one_line():
    command = [sys.executable, tone_model.__file__, "transcribe", "corpus"]
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (run.returncode, run.stderr.splitlines()[-1]) == (1, "error: standard output: Broken pipe")


@pytest.fixture
def own_pool(monkeypatch):
    """Of two threads, whatever this machine has."""
    monkeypatch.setattr(_threads, "_limit", 2)
    _threads._pool.cache_clear()
    yield _threads.pool()
    _threads._pool.cache_clear()


def test_leaving_a_run_stops_its_threads(own_pool):
    write_audio(Path("long.wav"), np.zeros(90 * 16000, np.float32))
    begun, left, seen = threading.Event(), threading.Event(), []

    def watch(utterance, seconds):
        if utterance.id == "long":
            seen.append(seconds)
            begun.set()
        assert (left if utterance.id == "long" else begun).wait(60)

    job, utterances = (
        TranscriptionJob(TranscriptionOptions(model="model"), "txt"),
        read_corpus("long.wav", "corpus/s0/s0-0.wav"),
    )
    run = runs.run_corpus(job, utterances, watch=watch)
    assert next(run).id == "s0-0"
    run.close()
    left.set()
    own_pool.shutdown()
    assert len(seen) == 1


def test_reading_audio_leaves_nothing_for_the_collector():
    gc.collect()
    gc.disable()
    try:
        redone()
        assert not any(type(each) is av.filter.Graph for each in gc.get_objects())
    finally:
        gc.enable()


def test_processes_give_the_files_that_threads_give(monkeypatch):
    transcribe_corpus("corpus", "threads", model="model")
    monkeypatch.setattr(runs, "core_count", lambda: 8)
    monkeypatch.setattr(runs, "_BYTES_PER_CORE", 0)
    monkeypatch.delattr("latticework.pipeline.batch.jobs.render")  # so that this process cannot do the work
    assert redone() == FIRST + SECOND
    assert contents(Path("out")) == contents(Path("threads"))


def test_a_networks_results_do_not_depend_on_the_cores(model_name, example):
    """Nor on what else is scored at the time."""
    for number in range(3):
        write_audio(Path(f"clips/{number}.wav"), example.samples[number * 16000 :][:24000])
    for cores in 1, 3:
        with _threads.limit_cores(cores):
            assert len(transcribe_corpus("clips", f"{cores}", model=model_name).done) == 3
    assert contents(Path("1")) == contents(Path("3"))
