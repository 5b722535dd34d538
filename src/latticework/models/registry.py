"""Finding a model by name."""

import functools
import os
from pathlib import Path
from typing import Literal

from latticework._runtime.digests import digest_file, digest_values
from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError, needs_extra
from latticework.models.protocol import AcousticModel

Precision = Literal["auto", "float32"]


def load_model(
    name: StrPath | AcousticModel, *, device: str | None = None, precision: Precision = "auto"
) -> AcousticModel:
    """Load a CTC model by its Hugging Face id, or any model from its folder. A loaded one is returned.

    Args:
        device: a torch device; by default CUDA when there is one, else the CPU.
        precision: "auto" takes the fastest arithmetic of this hardware that keeps the error rate.
    """
    if isinstance(name, AcousticModel):
        return name
    if not isinstance(name, str | os.PathLike):
        raise LatticeworkError(f"a model is given by its id or its folder, not as {type(name).__name__}")
    return _load(os.fspath(name), modification_time(name), device, precision)


def is_hmm_folder(name: StrPath) -> bool:
    return Path(name, "hmm.bin").exists()


def model_identity(name: StrPath) -> str:
    """Changes when the model does, and is found without loading it: from a folder's files, or a commit."""
    if Path(name).is_dir():
        files = [file for file in sorted(Path(name).glob("[!.]*")) if file.is_file()]
        return digest_values([(file.name, digest_file(file)) for file in files])
    with needs_extra("models"):
        from latticework.models.hub import commit
    return f"{name}@{commit(os.fspath(name))}"


def modification_time(name: StrPath) -> int:
    """Changes when a folder's files do, so that a model saved again is loaded again."""
    return max((file.stat().st_mtime_ns for file in Path(name).glob("*") if file.exists()), default=0)


# The last model stays loaded, so that a loop over `transcribe(path)` does not load it each time.
@functools.lru_cache(maxsize=1)
def _load(name: str, modified: int, device: str | None, precision: Precision) -> AcousticModel:
    if is_hmm_folder(name):
        from latticework.models.gmm_hmm.folder import load_hmm

        return load_hmm(Path(name), device, exact=precision == "float32")
    if Path(name, "conformer.safetensors").exists():
        with needs_extra("models"):
            from latticework.models.conformer import ConformerModel
        return ConformerModel(Path(name), device, exact=precision == "float32")
    if Path(name, "checkpoint.bin").exists() or Path(name, "checkpoint.safetensors").exists():
        raise FileError(name, "its training has not finished; run the same train command again to resume it")
    with needs_extra("models"):
        from latticework.models.hf.ctc import PretrainedModel
    return PretrainedModel(name, device, precision)
