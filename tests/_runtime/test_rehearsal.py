import os
import subprocess
import sys

import pytest

KERNELS = """
from latticework._kernels.jit import kernel

@kernel
def double(value):
    return 2 * value

def rehearse():
    double(1)

def fail():
    raise SystemExit(1)
"""
JOB = """
import sys, kernels
from latticework._runtime import rehearsal, threads

with threads.limit_cores(int(sys.argv[2])):
    rehearsal.expect_kernels({"kernels": getattr(kernels, sys.argv[1])})
result = kernels.double(21)
print(result, "loaded" if kernels.double.stats.cache_hits else "compiled", len(rehearsal._started))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "cores", "first"),
    [("rehearse", 2, "42 loaded 1"), ("fail", 2, "42 compiled 1"), ("rehearse", 1, "42 compiled 0")],
)
def test_another_process_compiles_only_when_that_helps(tmp_path, function, cores, first):
    (tmp_path / "kernels.py").write_text(KERNELS)
    command = [sys.executable, "-c", JOB, function, str(cores)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip() for _ in "12"]
    assert runs == [first, "42 loaded 0"]
