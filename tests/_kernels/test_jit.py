import os
import shutil
import subprocess
import sys
from pathlib import Path

import latticework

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


def test_an_upgrade_never_runs_a_stale_kernel(tmp_path):
    package = tmp_path / "latticework"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copytree(Path(latticework.__file__).with_name("_kernels"), package / "_kernels")

    def run(name, step):
        for file, source in [("main.py", KERNEL), ("helper.py", HELPER)]:
            if not (package / file).exists() or (package / file).read_text() != source.format(
                name=name, step=step
            ):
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
