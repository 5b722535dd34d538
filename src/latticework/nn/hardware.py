"""Choosing a device, and the arithmetic that it is good at."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from llvmlite.binding import get_host_cpu_features

from latticework.errors import LatticeworkError


def choose_device(name: str | None) -> torch.device:
    """By default CUDA when there is one, else the CPU."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise LatticeworkError(f"torch cannot use the device {name!r} here") from error


def fast_arithmetic(device: torch.device, exact: bool = False) -> torch.autocast:
    """bfloat16 products, where the hardware has instructions for them. Without those they are slow."""
    if device.type == "cuda":
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16, is_fast and not exact)
    return torch.autocast("cpu", torch.bfloat16, device.type == "cpu" and not exact and _cpu_has_bfloat16())


@functools.cache
def _cpu_has_bfloat16() -> bool:
    """Unlike the CPU's own flags, torch's level heeds a limit that the user has set."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and get_host_cpu_features().get(
        "avx512bf16", False
    )


@contextmanager
def device_memory(device: torch.device | None) -> Iterator[None]:
    """Explain a GPU that is full."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise LatticeworkError(f"the memory of {device} ran out; free some, or give --device cpu") from error
