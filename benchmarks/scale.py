"""Corpus runs: two workers against one, kill -9, and a manifest of 100,000.

    python benchmarks/scale.py workers [MODEL [LM]]
    python benchmarks/scale.py kills DIGITS_MODEL
    python benchmarks/scale.py manifest DIGITS_MODEL [RESULTS]

DIGITS_MODEL is a folder from `latticework train hmm digits/train`. It is so quick that all else shows.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import DATA, MODELS, report

from latticework.io.corpus import read_corpus
from latticework.pipeline.batch.corpora import transcribe_corpus

sys.path.append(str(Path(__file__).parents[1] / "tests" / "pipeline" / "batch"))
from loopback_cluster import LoopbackCluster, contents, wait_until

DIGITS = DATA / "digits" / "test"
KILLS, UTTERANCES = 7, 100_000  # kills of each of three kinds


def write_manifest(path, rows):
    lines = (json.dumps({"audio_filepath": str(audio), "speaker": speaker}) + "\n" for audio, speaker in rows)
    path.write_text("".join(lines))
    return path


def start(corpus, output, model, *options):
    command = ["latticework", "transcribe", corpus, "-o", output, "--model", model, "--format", "json"]
    return subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL)


def count_results(folder):
    return sum(1 for _ in folder.glob("[!.]*"))


def wait_for_results(client, folder, count):
    wait_until(lambda: client.poll() is not None or count_results(folder) >= count)
    assert count_results(folder) >= count, "the run failed"


def workers(work, model=MODELS["wav2vec2"], lm=None):
    """Workers have loaded the model. The client and the scheduler share their cores."""
    items = read_corpus(DATA / "librispeech" / "clean")[:: 1 if Path(model, "hmm.bin").exists() else 2]
    corpus = write_manifest(work / "corpus.jsonl", [(item.audio.path, item.speaker) for item in items])
    warm_up = write_manifest(work / "first.jsonl", [(item.audio.path, item.id) for item in items[:6]])
    audio = sum(item.audio.expected_duration() for item in items)

    def speed(name, scheduler):
        transcribe_corpus(warm_up, work / f"first {name}", model=model, lm=lm, scheduler=scheduler)
        began = time.perf_counter()
        summary = transcribe_corpus(corpus, work / name, model=model, lm=lm, scheduler=scheduler)
        assert len(summary.done) == len(items)
        return audio / (time.perf_counter() - began)

    with LoopbackCluster(1) as cluster:
        one = speed("one", cluster.address)
        cluster.add_workers(1)
        two = speed("two", cluster.address)
    local = speed("local", None)
    same = contents(work / "one") == contents(work / "two") == contents(work / "local")
    figure = f"{one:.1f} and {two:.1f} times real time, {two / one:.2f}x; with no cluster {local:.1f}; "
    figure += "the same bytes" if same else "DIFFERENT results"
    report(f"two workers against one, {audio:.0f} s of audio", figure, "1.8x", same and two >= 1.8 * one)


def kills(work, model):
    """Each kill comes up to 5 ms after a random number of results, which may be none."""
    rows = [(item.audio.path, item.speaker) for item in read_corpus(DIGITS)[::2]]
    moments, total, corpus = random.Random(0), len(rows), write_manifest(work / "corpus.jsonl", rows)
    transcribe_corpus(corpus, work / "unbroken", model=model)
    unbroken = contents(work / "unbroken")
    with LoopbackCluster() as cluster:
        for victim in ("a worker", "the client of a cluster", "a run with no cluster"):
            scheduler, sound, cut_short = None if "no" in victim else cluster.address, 0, 0
            for trial in range(KILLS):
                output, moment = work / f"{victim} {trial}", moments.randrange(total)
                cluster.wait_for_workers(2)
                worker = moments.choice(cluster.worker_ids())
                client = start(corpus, output, model, *["--scheduler", scheduler] * bool(scheduler))
                wait_for_results(client, output, moment)
                time.sleep(moments.uniform(0, 0.005))
                os.kill(worker if victim == "a worker" else client.pid, signal.SIGKILL)
                cut_short += count_results(output) < total
                client.wait()
                whole = all(path.read_bytes() == unbroken[path.name] for path in output.glob("[!.]*"))
                summary = transcribe_corpus(corpus, output, model=model, scheduler=scheduler)
                sound += (
                    whole and contents(output) == unbroken and not (victim == "a worker" and summary.done)
                )
            figure = f"{sound} of {KILLS} end with the files of an unbroken run; {cut_short} were mid-run"
            report(f"kill -9 of {victim}", figure, "all", sound == KILLS)


def manifest(work, model, wanted=3000):
    """Whole processes, with six speakers, until `wanted` results are there."""
    items, rows = read_corpus(DIGITS), []
    for number in range(UTTERANCES):
        item, link = items[number % len(items)], work / "audio" / f"{number // 1000}" / f"{number}.opus"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(item.audio.path)
        rows.append((link.relative_to(work), item.speaker))
    corpus = write_manifest(work / "corpus.jsonl", rows)
    with LoopbackCluster() as cluster:
        for name, options in ("no cluster", []), ("two workers", ["--scheduler", cluster.address]):
            began, client = time.perf_counter(), start(corpus, work / name, model, *options)
            wait_for_results(client, work / name, 1)
            first = time.perf_counter() - began
            report(f"the first of {UTTERANCES:,} results, {name}", f"{first:.1f} s", "10 s", first <= 10)
            processes = [psutil.Process(each.pid) for each in (client, cluster.scheduler)]
            before, peak, done = cpu_seconds(processes), 0, 0
            while done < int(wanted) and client.poll() is None:
                peak, spent = max(peak, processes[0].memory_info().rss / 1e6), cpu_seconds(processes) - before
                done = count_results(work / name)
                time.sleep(0.5)
            client.kill()
            report(f"the client's memory over {done:,} results", f"{peak:.0f} MB", "500 MB", peak < 500)
            print(
                "     CPU for each: the client {:.2f} ms, the scheduler {:.2f} ms".format(
                    *1000 * spent / done
                )
            )


def cpu_seconds(processes):
    return np.array([sum(process.cpu_times()[:2]) for process in processes])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        globals()[sys.argv[1]](Path(folder), *sys.argv[2:])
