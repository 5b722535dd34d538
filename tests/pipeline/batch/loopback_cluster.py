"""A real Dask scheduler with worker processes. Every port is on loopback."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import Client

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    """It counts its tries and not the time, so that a machine that stalls does not fail a test."""
    for _ in range(20_000):
        if condition():
            return
        time.sleep(0.005)
    raise TimeoutError("it never came about")


class LoopbackCluster:
    """The processes run in a folder of their own, as they would on other machines."""

    def __init__(self, workers=2, **environment):
        self._folder, self._environment, self.processes = tempfile.TemporaryDirectory(), environment, []
        self._workers = workers

    def __enter__(self):
        try:
            written = Path(self._folder.name, "scheduler.json")
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", written)
            wait_until(lambda: written.exists() and written.read_text().endswith("}"))
            self.address = json.loads(written.read_text())["address"]
            self.client = Client(self.address, set_as_default=False, timeout=60)
            self.add_workers(self._workers)
        except BaseException:
            self._kill_all()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.client.close()
        finally:
            self._kill_all()

    def add_workers(self, count, *options):
        wanted = len(self.client.nthreads()) + count
        for _ in range(count):
            self._start("worker", self.address, "--nthreads", "1", "--memory-limit", "0", *options)
        self.wait_for_workers(wanted)

    def wait_for_workers(self, count):
        wait_until(lambda: len(self.client.nthreads()) >= count or time.sleep(0.05))

    def worker_ids(self):
        """Of the processes that do the work. Each has a nanny, which starts another if it dies."""
        return list(self.client.run(os.getpid).values())

    def family(self):
        living = [psutil.Process(each.pid) for each in self.processes if each.poll() is None]
        return living + [child for parent in living for child in parent.children(recursive=True)]

    def _start(self, *arguments):
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": self._folder.name} | self._environment
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(command, cwd=self._folder.name, env=environment, **quiet))
        return self.processes[-1]

    def _kill_all(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self.processes:
            process.wait()
        self._folder.cleanup()
