"""Running kernels on torch's own threads.

After each of its operations torch's OpenMP threads spin for some milliseconds. Threads of ours would have to
share the cores with them, just when the loss is called.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from latticework.trellis.ctc_cpu import pool_team

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_IMPORTING_PROCESS = os.getpid()
# Linux's PF_FORKNOEXEC, among the flags in a process's stat file.
_FORKED_FLAG = 0x40


def _is_forked(process: int) -> bool:
    """The fork may have come before this module was imported."""
    stat = Path("/proc/self/stat")
    flags = int(stat.read_bytes().rpartition(b")")[2].split()[6]) if stat.exists() else 0
    return process != _IMPORTING_PROCESS or bool(flags & _FORKED_FLAG)


@functools.cache
def _parallel_region(process: int) -> Any:
    """What C compilers call for `#pragma omp parallel`, in the library that torch links, or else None.

    It is None after a fork too, where GNU OpenMP would wait for its parent's threads.
    """
    run = None if _is_forked(process) else getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if run:
        run.argtypes, run.restype = [_CALLBACK, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return run


def openmp_team(work: Callable[[], None], threads: int) -> None:
    """Call `work` on about `threads` threads, within `torch.get_num_threads()`."""
    size, run = torch.get_num_threads(), _parallel_region(os.getpid())
    # The team runs whole, or its spare threads would end. A job for a few of them is better off in our pool.
    if not run or not 1 < size <= 2 * threads:
        pool_team(work, min(threads, size))
        return
    errors = []

    def member(_: None) -> None:
        try:
            work()
        except BaseException as error:  # ctypes would only print it
            errors.append(error)

    run(_CALLBACK(member), None, size, 0)
    if errors:
        raise errors[0]
