import itertools
import logging
import os
import signal
import socket
from pathlib import Path

import chores
import psutil
import pytest
from loopback_cluster import LoopbackCluster
from sizes import contents

import latticework as lw
from latticework._runtime.workers import Lost, open_workers
from latticework._runtime.workers.processes import Processes
from latticework.io.corpus import read_corpus
from latticework.io.outputs import Outputs
from latticework.pipeline.batch.corpora import align_corpus, transcribe_corpus
from latticework.pipeline.batch.jobs import TranscriptionJob
from latticework.pipeline.batch.runner import run_corpus
from latticework.pipeline.transcription.options import TranscriptionOptions

pytestmark = pytest.mark.slow

SETTINGS = {
    "PYTHONPATH": str(Path(__file__).parent),
    "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__OMP_NUM_THREADS": "2",  # as with no nanny to set it to 1
    "DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MKL_NUM_THREADS": "2",
}


@pytest.fixture(scope="module")
def cluster():
    with LoopbackCluster(**SETTINGS) as running:
        yield running


@pytest.fixture
def address(cluster):
    cluster.wait_for_workers(2)
    return cluster.address


def test_every_port_is_on_loopback(cluster):
    ports = [each for process in cluster.family() for each in process.net_connections()]
    assert {each.laddr.ip for each in ports if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_cluster_gives_the_files_of_a_local_run_and_resumes_one(toy, cli, cluster, address):
    """All paths are relative, and the workers have another working directory."""
    Path("corpus/bad.wav").write_text("not audio")
    options = ["corpus", "--model", "model", "--lm", "model/lm.arpa", "--format", "json", "-o"]
    assert cli("transcribe", *options, "here").status == 1
    run = cli("transcribe", *options, "there", "--scheduler", address)
    assert run.status == 1 and "bad.wav: it is not audio" in run.err
    assert contents(Path("there")) == contents(Path("here"))

    loaded = cluster.client.run(chores.loaded_jobs)
    Path("here/s1-1.json").unlink()
    assert (
        "5 of 7 recordings were up to date" in cli("transcribe", *options, "here", "--scheduler", address).err
    )
    assert contents(Path("there")) == contents(Path("here"))
    assert cluster.client.run(chores.loaded_jobs) == loaded and all(
        len(each) == 1 for each in loaded.values()
    )

    for name, scheduler in ("aligned here", None), ("aligned there", address):
        assert len(align_corpus("corpus", name, model="model", scheduler=scheduler).done) == 6
    assert contents(Path("aligned there")) == contents(Path("aligned here"))


def test_a_cluster_cuts_the_same_clips(toy, address):
    for folder, scheduler in (("here", None), ("there", address)):
        assert lw.cut_corpus("corpus", folder, model="model", min_seconds=0.3, scheduler=scheduler).done
    clips = [
        {file.name: file.read_bytes() for file in Path(each).rglob("*.wav")} for each in ("here", "there")
    ]
    assert clips[0] == clips[1] != {}
    assert Path("there/manifest.jsonl").read_text() == Path("here/manifest.jsonl").read_text()


def test_standard_output_keeps_the_order_of_the_corpus(toy, cli, address):
    printed = cli("transcribe", "corpus", "--model", "model", "--scheduler", address).out
    assert [line.split()[0] for line in printed.splitlines()] == [item.id for item in read_corpus("corpus")]


def test_a_fault_of_the_job_ends_the_run_as_it_does_here(toy, cli, address):
    Path("hot.txt").write_text("oak\n")
    run = cli("transcribe", "corpus", "--model", "model", "--hotwords", "hot.txt", "--scheduler", address)
    assert run.status == 2 and "hotwords need a CTC model" in run.err
    os.mkfifo("pipe.wav")
    run = cli("transcribe", "pipe.wav", "--model", "model", "--scheduler", address)
    assert run.status == 1 and "pipe.wav: it is a pipe" in run.err


def test_training_gives_the_same_model(toy_root, tmp_path, cli, address):
    assert cli("train", "hmm", toy_root / "train", "-o", tmp_path, "--scheduler", address).status == 0
    assert contents(tmp_path) == contents(toy_root / "model")


def test_a_worker_of_one_thread_uses_one(address):
    with open_workers(address) as workers:
        [(_, found)] = workers.map(chores.threads_in_use, [0])
    assert found == (1, 1, {1})


def test_a_killed_workers_tasks_are_redone(toy_root, tmp_path, cluster, address):
    corpus, model = toy_root / "train" / "s0", toy_root / "model"
    outputs = Outputs(tmp_path / "out", ".json")
    outcomes = run_corpus(
        TranscriptionJob(TranscriptionOptions(model=model)), read_corpus(corpus), outputs, address
    )
    first = next(outcomes)
    os.kill(cluster.worker_ids()[0], signal.SIGKILL)
    assert [each.status for each in (first, *outcomes)] == ["done"] * 26
    transcribe_corpus(corpus, tmp_path / "unbroken", model=model)
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_data_that_a_killed_worker_held_is_made_again(cluster, address):
    with open_workers(address) as workers:
        shards = [(workers.keep(number, [number, 100]),) for number in range(8)]
        assert workers.total(sum, shards) == 828
        os.kill(cluster.worker_ids()[0], signal.SIGKILL)
        assert workers.total(sum, shards) == 828


def test_what_kills_workers_is_reported_and_takes_nothing_with_it(address):
    with open_workers(address) as workers:
        results = dict(workers.map(chores.die_on_poison, [*range(10), "poison", *range(10, 20)]))
    assert isinstance(results.pop("poison"), Lost)
    assert results == {number: number for number in range(20)}


def test_a_run_waits_for_workers_uses_late_ones_and_ends_with_its_scheduler(tmp_path, caplog):
    with LoopbackCluster(0, **SETTINGS) as cluster, open_workers(cluster.address) as workers:

        def items():
            assert "The scheduler has no workers" in caplog.text
            cluster.add_workers(1, "--no-nanny")
            yield from itertools.repeat(tmp_path)

        with caplog.at_level(logging.WARNING, "latticework"):
            results = (process for _, process in workers.map(chores.meet, items()))
            first = next(results)
        cluster.add_workers(1, "--no-nanny")
        assert any(process != first for process in itertools.islice(results, 100_000))
        cluster.scheduler.kill()
        with pytest.raises(lw.LatticeworkError, match=r"connection to the scheduler .* was lost"):
            list(results)


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_or_silent_scheduler_is_one_line(toy, cli, monkeypatch, listens):
    monkeypatch.setattr("latticework._runtime.workers.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        address = "tcp://{}:{}".format(*reserved.getsockname())
        run = cli("transcribe", "corpus", "--model", "model", "-o", "out", "--scheduler", address)
    assert run.status == 1
    assert run.err.splitlines()[-1].startswith(f"error: no Dask scheduler answers at {address}")


def test_a_child_process_that_dies_ends_the_run_with_the_cause():
    processes = Processes(1, 2)
    with pytest.raises(lw.LatticeworkError, match="a process of this run died"):
        list(processes.map(chores.die_on_poison, ["poison"]))
    processes.close()
