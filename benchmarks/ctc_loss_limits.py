"""The precision and the peak memory of the CTC loss, beside torch's. It needs Linux and 3 GB of memory."""

import multiprocessing
import re
import time
from pathlib import Path

from common import report
from ctc_loss import SHAPES, TINY, fused, problem, torch_loss, unfused

from latticework.nn import ctc_loss

TEN_THOUSAND_FRAMES = (10_000, 1, 32, 2000)
TWENTY_MINUTES = (60_000, 1, 32, 17_000)


def gradient(function, logits, *arguments):
    leaf = logits.detach().requires_grad_()
    function(leaf.log_softmax(2), *arguments, reduction="sum").backward()
    return leaf.grad


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def step_cost(function, shape):
    """How far one step raises the process's resident memory, in MB, and its seconds."""
    function(*problem(TINY)).backward()
    arguments = problem(shape)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    function(*arguments).backward()
    return megabytes("VmHWM") - before, time.perf_counter() - start


def in_new_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(step_cost, arguments)


if __name__ == "__main__":
    logits, *rest = problem(TEN_THOUSAND_FRAMES)
    truth = gradient(torch_loss, logits.double(), *rest)
    theirs, ours = ((gradient(f, logits, *rest) - truth).abs().max() for f in (torch_loss, ctc_loss))
    figure = f"torch {theirs:.1e}, ours {ours:.1e}"
    report(f"{TEN_THOUSAND_FRAMES} largest gradient error in float32", figure, "1e-4", ours <= 1e-4)

    for shape in SHAPES[2:]:
        theirs, ours = (in_new_process(function, shape)[0] for function in (unfused, fused))
        report(
            f"{shape} memory from logits",
            f"torch {theirs:.0f} MB, ours {ours:.0f} MB",
            "half",
            2 * ours <= theirs,
        )

    memory, seconds = in_new_process(ctc_loss, TWENTY_MINUTES)
    report(f"{TWENTY_MINUTES} memory", f"{memory:.0f} MB, in {seconds:.2f} s", "500 MB", memory < 500)
    logits, *rest = problem(TWENTY_MINUTES)
    error = (gradient(ctc_loss, logits, *rest) - gradient(ctc_loss, logits.double(), *rest)).abs().max()
    report(
        f"{TWENTY_MINUTES} largest gradient error against our float64", f"{error:.1e}", "1e-4", error <= 1e-4
    )
