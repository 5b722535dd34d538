"""The Triton kernels, as far as they can be checked without a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from ctc_oracle import problem

from latticework import LatticeworkError
from latticework.nn import ctc_loss, ctc_op

triton = pytest.importorskip("triton")

KERNELS = ["forward", "backward", "index_labels", "summarize_frames", "gradient"]


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize("failing", ["index_labels", "gradient"])
def test_if_triton_cannot_compile_the_other_path_is_taken_and_named_once(monkeypatch, caplog, failing):
    from latticework.nn.gpu import job as launcher

    class NoCompiler:
        def __getitem__(self, grid):
            raise RuntimeError("Failed to find C compiler.\nPlease specify via CC")

    for name in KERNELS:
        monkeypatch.setattr(launcher, name, Recorder(getattr(launcher, name)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    device, choose = torch.device("cpu"), ctc_op._cuda_job.__wrapped__
    assert choose(device) is launcher.TritonJob

    monkeypatch.setattr(launcher, failing, NoCompiler())
    assert [ctc_op._cuda_job(device) for _ in range(2)] == [ctc_op.HostJob] * 2
    ctc_op._cuda_job.cache_clear()
    assert caplog.messages == [
        "Triton cannot compile, so the CTC loss is computed on the CPU: Failed to find C compiler."
    ]


@pytest.mark.parametrize("step", ["loss", "gradient"])
def test_a_full_gpu_is_one_line_that_training_loops_still_catch(monkeypatch, step):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.\nSee the documentation")

    monkeypatch.setattr(ctc_op.HostJob, step, run_out)
    scores, targets = problem(6, 2, 5, 3)
    with pytest.raises(
        LatticeworkError, match=r"^CUDA out of memory\. .* 2 items of 6 frames.*batches$"
    ) as caught:
        ctc_loss(scores.requires_grad_(), targets, [6, 6], [3, 3]).backward()
    assert isinstance(caught.value, torch.OutOfMemoryError)
