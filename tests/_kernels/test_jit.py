import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import latticework
from latticework._kernels import jit

PACKAGE = Path(latticework.__file__).parent
KERNEL = """
from latticework._kernels.jit import kernel
from latticework.helper import {name}, change

@kernel
def run(pair):
    return change(pair.value)

print(run({name}(1)))
"""
HELPER = """
from collections import namedtuple
from latticework._kernels.jit import inline

{name} = namedtuple("{name}", "value")

@inline
def change(value):
    return value + {step}
"""


@pytest.mark.slow
def test_an_upgrade_never_runs_a_stale_kernel(tmp_path):
    package = tmp_path / "latticework"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copytree(PACKAGE / "_kernels", package / "_kernels", ignore=shutil.ignore_patterns("__pycache__"))

    def run(name, step):
        for file, source in [("main.py", KERNEL), ("helper.py", HELPER)]:
            (package / file).write_text(source.format(name=name, step=step))
        command = [sys.executable, "-B", "-c", "import latticework.main"]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
        )
        return done.stdout.strip(), "Compiling" in done.stderr

    assert run("Old", 1) == ("2", True)
    assert run("Old", 1) == ("2", False)
    assert run("Old", 2) == ("3", True)
    assert run("New", 2) == ("3", True)


@pytest.mark.parametrize(
    ("user", "edited", "is_seen"),
    [
        ("trellis/ctc/kernels.py", "trellis/ctc/item.py", True),
        ("trellis/ctc/kernels.py", "_kernels/lanes.py", True),  # by way of another file
        ("trellis/ctc/softmax.py", "_kernels/simd.py", True),  # imported from its package
        ("trellis/ctc/softmax.py", "trellis/ctc/kernels.py", False),
    ],
)
def test_a_kernel_of_the_real_package_sees_an_edit_to_what_it_imports(monkeypatch, user, edited, is_seen):
    """If jit.py lost the source root, it would find no imports, and say nothing."""
    digest, read = jit._source_digest.__wrapped__, Path.read_bytes
    before = digest(PACKAGE / user)
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"# edit" * (path == PACKAGE / edited))
    assert (digest(PACKAGE / user) != before) == is_seen


def triple(value):
    return 3 * value


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Call the kernel as a new process would, and tell whether it had to be compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def call(value=7):
        kernel = jit.kernel(triple)
        assert kernel(value) == 3 * value
        return not kernel.stats.cache_hits

    return call


def test_each_signature_is_compiled_once(compiles):
    assert [compiles(value) for value in (7, np.float32(0.5), 8, np.float32(1))] == [True, True, False, False]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:600] + bytes(400) + data[1000:], lambda _: b""],
    ids=["cut", "zeroed", "empty"],
)
def test_a_damaged_kernel_is_compiled_again(compiles, tmp_path, damage):
    compiles()
    [file] = tmp_path.rglob("*.nb?")
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_full_disk_leaves_no_stale_kernel_in_use(compiles, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    compiles()
    monkeypatch.setattr(jit, "_source_digest", lambda path: "after an upgrade")
    with monkeypatch.context() as full:
        full.setattr(Path, "unlink", refuse)
        assert compiles()
    assert [compiles(), compiles()] == [True, False]
