"""Choosing a device, and the arithmetic that it is good at."""

import functools
from dataclasses import dataclass

import torch
from llvmlite.binding import get_host_cpu_features

from latticework.errors import LatticeworkError


def choose_device(name: str | None) -> torch.device:
    """By default CUDA when there is one, else the CPU."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise LatticeworkError(f"torch cannot use the device {name!r} here") from error


@dataclass(frozen=True)
class Hardware:
    """What may be used. Without the instructions, bfloat16 is slow and sums of 8-bit products saturate."""

    packing: bool = False
    bfloat16: bool = False
    int8: bool = False
    fused_attention: bool = True

    @classmethod
    @functools.cache
    def of(cls, device: torch.device, exact: bool) -> "Hardware":
        """With `exact`, all arithmetic stays float32."""
        if device.type == "cuda":
            return cls(bfloat16=not exact and torch.cuda.is_bf16_supported(including_emulation=False))
        # Unlike the CPU's own flags, torch's answer heeds a limit that the user has set.
        level = torch.backends.cpu.get_cpu_capability()
        if device.type != "cpu" or not level.startswith("AVX") or not torch.backends.mkldnn.is_available():
            return cls()
        if exact:
            return cls(packing=True)
        cpu = {name for name, present in get_host_cpu_features().items() if present}
        if level != "AVX512":
            return cls(packing=True, int8="avxvnni" in cpu)
        return cls(True, "avx512bf16" in cpu, "avx512vnni" in cpu, fused_attention="amx-bf16" in cpu)


def fast_arithmetic(device: torch.device, exact: bool = False) -> torch.autocast:
    """bfloat16 products, where the hardware has instructions for them."""
    kind = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(kind, torch.bfloat16, Hardware.of(device, exact).bfloat16)
