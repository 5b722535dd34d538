"""Finding a model by name."""

import functools
import os
from pathlib import Path
from typing import Literal

from latticework.acoustic.model import AcousticModel
from latticework.errors import needs_extra
from latticework.io.files import StrPath

Precision = Literal["auto", "float32"]


def load_model(
    name: StrPath | AcousticModel, *, device: str | None = None, precision: Precision = "auto"
) -> AcousticModel:
    """Load a CTC model from its Hugging Face id or from a folder. A loaded model is returned as it is.

    Args:
        device: a torch device; by default CUDA when there is one, else the CPU.
        precision: "auto" takes the fastest arithmetic of this hardware that keeps the error rate.
    """
    if isinstance(name, AcousticModel):
        return name
    return _load(os.fspath(name), _modified(name), device, precision)


def _modified(name: StrPath) -> int:
    """Changes when a folder's files do, so that a model saved again is loaded again."""
    return max((file.stat().st_mtime_ns for file in Path(name).glob("*") if file.exists()), default=0)


# The last model stays loaded, so that a loop over `transcribe(path)` does not load it each time.
@functools.lru_cache(maxsize=1)
def _load(name: str, modified: int, device: str | None, precision: Precision) -> AcousticModel:
    with needs_extra("models"):
        from latticework.acoustic.pretrained import PretrainedModel
    return PretrainedModel(name, device, precision)
