"""Running kernels on torch's own threads.

After each of its operations torch's OpenMP threads spin for some milliseconds. Threads of ours would have to
share the cores with them, just when the loss is called, which made it up to 1.8 times slower.
"""

import ctypes
import functools
import os
from pathlib import Path

import torch

_IMPORTING_PROCESS = os.getpid()
# Linux's PF_FORKNOEXEC, among the flags in a process's stat file.
_FORKED_FLAG = 0x40


def _is_forked(process: int) -> bool:
    """The fork may have come before this module was imported."""
    stat = Path("/proc/self/stat")
    flags = int(stat.read_bytes().rpartition(b")")[2].split()[6]) if stat.exists() else 0
    return process != _IMPORTING_PROCESS or bool(flags & _FORKED_FLAG)


@functools.cache
def _parallel_region(process: int) -> int:
    """The address of what C compilers call for `#pragma omp parallel`, in the library that torch links.

    It is 0 if there is none, and after a fork, where GNU OpenMP would wait for its parent's threads.
    """
    entry = None if _is_forked(process) else getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return ctypes.cast(entry or 0, ctypes.c_void_p).value or 0


def from_torch(threads: int) -> tuple[int, int]:
    """A `ThreadingLayer` within torch's count. OpenMP's team runs whole, or its spare threads would end."""
    size, entry = torch.get_num_threads(), _parallel_region(os.getpid())
    return entry, size if entry else min(threads, size)
