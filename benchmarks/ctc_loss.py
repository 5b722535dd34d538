"""The speed of the CTC loss beside torch's: forward and backward through autograd, on the same threads.

python benchmarks/ctc_loss.py [--device cuda] [--without-avx512]
"""

import argparse
import os
import statistics
import sys
import time

import torch
from common import report

from latticework.nn import ctc_loss

# (T, B, V, U)
SHAPES = [(150, 32, 28, 40), (800, 32, 32, 200), (400, 32, 1024, 80), (150, 32, 5000, 20)]
TINY = (20, 1, 28, 5)
WITHOUT_AVX512 = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "ATEN_CPU_CAPABILITY": "avx2",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL",
}
torch_loss = torch.nn.functional.ctc_loss


def problem(shape, device="cpu", ragged=False):
    """Random log-probabilities and the other arguments. Ragged items have 30 to 100% of T and of U."""
    frames, count, classes, labels = shape
    torch.manual_seed(0)
    share = torch.linspace(0.3, 1, count)[torch.randperm(count)] if ragged else torch.ones(count)
    scores = torch.randn(frames, count, classes, device=device).log_softmax(2).requires_grad_()
    targets = torch.randint(1, classes, (count, labels), device=device)
    return scores, targets, (share * frames).long(), (share * labels).long()


def step_times(functions, scores, *arguments, seconds=0.6):
    """The median time of a step with each function. They take turns, a few steps at a time."""
    wait = torch.cuda.synchronize if scores.is_cuda else lambda: None
    times = [[] for _ in functions]
    while min(map(len, times)) < 6 or sum(map(sum, times)) < seconds:
        for function, taken in zip(functions, times, strict=True):
            for repeat in range(4):
                scores.grad = None
                wait()
                start = time.perf_counter()
                function(scores, *arguments).backward()
                wait()
                taken += [time.perf_counter() - start] * (repeat > 0)
    return [statistics.median(taken) for taken in times]


def compare(what, peers, ours, arguments, target):
    torch.testing.assert_close(ours(*arguments), peers[0](*arguments), rtol=1e-4, atol=0)
    *theirs, mine = step_times([*peers, ours], *arguments)
    ratio = min(theirs) / mine
    figure = f"torch {min(theirs) * 1e3:.3f} ms, ours {mine * 1e3:.3f} ms, {ratio:.2f}×"
    report(what, figure, f"{target}×", ratio >= target)
    return ratio


def on_cpu():
    ratios = [
        compare(f"{shape}{' ragged' * ragged}", [torch_loss], ctc_loss, problem(shape, ragged=ragged), 5)
        for ragged in (False, True)
        for shape in SHAPES
    ]
    mean = statistics.geometric_mean(ratios)
    report("geometric mean", f"{mean:.1f}×", "10×", mean >= 10)
    compare(TINY, [torch_loss], ctc_loss, problem(TINY), 1)


def on_gpu():
    for frames, _, classes, labels in SHAPES:
        for count in (32, 256):
            arguments = problem((frames, count, classes, labels), "cuda")
            # torch takes cuDNN's kernel for concatenated int32 targets on the host, and otherwise its own.
            for_cudnn = [tensor.flatten().int().cpu() for tensor in arguments[1:]]
            peers = [torch_loss, lambda scores, *_, rest=for_cudnn: torch_loss(scores, *rest)]
            compare((frames, count, classes, labels), peers, ctc_loss, arguments, 2)
    torch.cuda.set_sync_debug_mode("error")
    ctc_loss(*arguments).backward()
    torch.cuda.set_sync_debug_mode("default")
    print("A step with the lengths on the host did not wait for the GPU.")


def unfused(logits, *arguments):
    return torch_loss(logits.log_softmax(2), *arguments)


def fused(logits, *arguments):
    return ctc_loss(logits, *arguments, from_logits=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--without-avx512", action="store_true", help="hold both sides to AVX2")
    options = parser.parse_args()
    if options.without_avx512 and not WITHOUT_AVX512.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | WITHOUT_AVX512)
    print(
        "torch",
        torch.__version__,
        torch.backends.cpu.get_cpu_capability(),
        torch.get_num_threads(),
        "threads",
    )
    on_gpu() if options.device == "cuda" else on_cpu()
    for shape in SHAPES[2:]:
        compare(f"{shape} from logits", [unfused], fused, problem(shape, options.device), 4)
