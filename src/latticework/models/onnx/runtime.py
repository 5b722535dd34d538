"""Running a graph on ONNX Runtime."""

import functools
import os
import re
import shutil
import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from latticework._runtime.threads import core_count, in_pool
from latticework.errors import LatticeworkError

# The runtime reports to its makers unless this is set before it starts (its Privacy.md). The call is for a
# process that had already imported it, and for Windows' event tracing.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()

GRAPH, WEIGHTS = "network.onnx", "network.weights"
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL_ONLY = 4  # an error arrives as an exception too


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def gpu_for(device: str | None) -> int | None:
    """The number of the GPU that is named, or of the default one, if this is onnxruntime-gpu's build."""
    named = re.fullmatch(r"cuda(?::(\d+))?", device or "cuda" * has_nvidia_driver())
    if not named or _CUDA not in onnxruntime.get_available_providers():
        return None
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()  # it does not otherwise look among pip's copies of CUDA and cuDNN
    return int(named[1] or 0)


def session(graph: Path, threads: int = 1, *, packed: bool = True, gpu: int | None = None) -> Any:
    """With `packed`, the weights are copied into the layout of the products now, and not in every run."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    options.enable_mem_pattern = False  # it would keep a plan, and a block of memory, for each length of clip
    options.add_session_config_entry("session.disable_prepacking", str(int(not packed)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers = [_CPU] if gpu is None else [(_CUDA, {"device_id": gpu}), _CPU]
    # Its fallback reports on standard output, amid the results, and leaves the work to one core.
    opened = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=0)
    if gpu is not None and _CUDA not in opened.get_providers():
        raise LatticeworkError(
            "onnxruntime-gpu cannot load CUDA or cuDNN; install them, or give --device cpu"
        )
    return opened


class Network:
    """Features [T, F] to log-probabilities [T', V]. Threads may share it.

    A thread of the pool runs a clip on its own core, which is faster than sharing each layer's work. Any
    other caller gets all cores. The runtime fixes that for each session, so there may be two.
    """

    def __init__(self, folder: Path, gpu: int | None = None, file: str = GRAPH) -> None:
        self._open = functools.partial(session, folder / file, gpu=gpu)
        self._lock, self._on_gpu, self._is_used = threading.Lock(), gpu is not None, False
        self._sessions: dict[int, Any] = {}

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.run(input=features)[0]

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """For a graph with other inputs and outputs."""
        return self._session().run(None, inputs)

    def _session(self) -> Any:
        threads = 1 if in_pool() or self._on_gpu else core_count()
        with self._lock:
            is_first, self._is_used = not self._is_used, True
            if is_first and not in_pool() and not self._on_gpu:
                # Packing takes longer than a short clip does, and there may be no other.
                return self._open(threads, packed=False)
            if threads not in self._sessions:
                self._sessions[threads] = self._open(threads)
            return self._sessions[threads]
