"""What a run on Dask leaves behind, and how it tells a task's fault from its own."""

import logging
import os
import warnings
from pathlib import Path

import distributed
import pytest
from threadpoolctl import threadpool_info

import latticework as lw
from latticework._runtime.threads import core_count
from latticework._runtime.workers import open_workers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    """Its worker lives in this process, which so stands for the user's own."""
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=7,
        processes=False,
        scheduler_kwargs={"dashboard": False},
        **on_loopback,
    ) as cluster:
        yield cluster.scheduler_address


def settings():
    return {
        "cores": core_count(),
        "threads": [each["num_threads"] for each in threadpool_info()],
        "environment": dict(os.environ),
        "handlers": list(logging.getLogger("latticework").handlers),
        "filters": list(warnings.filters),
    }


def test_a_run_puts_back_all_that_it_changes(address, recwarn):
    before = settings()
    with open_workers(address) as workers:
        assert list(workers.each(core_count, [()] * 9)) == [7] * 9
        assert list(workers.each(os.getenv, [("OPENBLAS_NUM_THREADS",)])) == ["1"]
        assert workers.total(len, [(bytes(11 << 20),)]) == 11 << 20
    assert settings() == before
    assert not [each for each in recwarn if "large graph" in str(each.message)]


def test_an_error_of_the_file_system_in_a_task_is_not_a_lost_scheduler(address, tmp_path):
    with open_workers(address) as workers:
        with pytest.raises(lw.LatticeworkError, match=r"on the worker at tcp://127.*No such file.*missing"):
            list(workers.map(Path.read_bytes, [tmp_path / "missing"]))
        assert list(workers.map(abs, [-1])) == [(-1, 1)]
