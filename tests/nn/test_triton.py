"""The Triton kernels, as far as they can be checked without a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ctc_oracle import problem

triton = pytest.importorskip("triton")

KERNELS = ["forward", "backward", "index_labels", "summarize_frames", "gradient"]


def test_every_case_passes_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).with_name("test_backends.py"))]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


class Recorder:
    """Stands in for a kernel, and keeps the types and constants of its last launch."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.record

    def record(self, *positional, num_warps=4, **named):
        values = dict(zip(self.kernel.arg_names, positional, strict=False)) | named
        fixed = [p.name for p in self.kernel.params if p.is_constexpr or values[p.name] is None]
        kinds = {
            name: "constexpr" if name in fixed else triton.runtime.jit.mangle_type(values[name])
            for name in self.kernel.arg_names
        }
        self.source = triton.compiler.ASTSource(self.kernel, kinds, {name: values[name] for name in fixed})
        self.options = {"num_warps": num_warps}

    def compile(self, capability):
        target = triton.backends.compiler.GPUTarget("cuda", capability, 32)
        return triton.compile(self.source, target, self.options)


@pytest.mark.parametrize(
    ("capability", "dtype", "classes", "labels", "extras"),
    [
        (80, torch.float32, 5, 600, False),
        (90, torch.bfloat16, 2000, 20, True),
        (80, torch.float64, 99, 50, True),
    ],
)
def test_the_kernels_compile_as_they_are_launched(monkeypatch, capability, dtype, classes, labels, extras):
    from latticework.nn.gpu import job as launcher

    recorders = {name: Recorder(getattr(launcher, name)) for name in KERNELS}
    for name, recorder in recorders.items():
        monkeypatch.setattr(launcher, name, recorder)
    scores, targets = problem(4, 2, classes, labels)
    scores = scores.to(dtype)
    job = launcher.TritonJob(scores, targets, [4, 4], [labels] * 2, (0, "mean", False, extras, 0.1, False))
    loss, state = job.loss(scores, torch.zeros(classes) if extras else None, True)
    job.gradient(loss, scores, state)

    for name, recorder in recorders.items():
        compiled = recorder.compile(capability)
        assert compiled.asm["cubin"], name
        # Floats summed by atomics would depend on the order of the threads.
        assert not re.search(r"\b(atom|red)\.\S*f(32|64)", compiled.asm["ptx"]), name
        # A 32-bit product in an address would overflow on large batches.
        assert not re.search(r"arith\.muli .*i32>? loc", compiled.asm["ttir"]), name
