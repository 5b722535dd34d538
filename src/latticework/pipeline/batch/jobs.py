"""What a corpus run needs of a job: a fingerprint of its settings, and a copy for other machines."""

import os
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from latticework._runtime.digests import digest_file, digest_values
from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.models.protocol import AcousticModel
from latticework.models.registry import load_model, model_identity
from latticework.pipeline import ALIGNMENT_MODEL
from latticework.pipeline.alignment import for_alignment
from latticework.pipeline.transcription.transcriber import TranscriptionJob

_MODELS = ("model", "rescore")
_FILES = ("lm", "lm_text", "graph")


@dataclass(frozen=True, kw_only=True)
class AlignmentJob:
    """All that decides an alignment, besides the audio and its text. `encoding` is that of the texts."""

    model: StrPath | AcousticModel = ALIGNMENT_MODEL
    encoding: str = "utf-8"
    device: str | None = None

    def load(self) -> AcousticModel:
        return for_alignment(load_model(self.model, device=self.device))


Job: TypeAlias = TranscriptionJob | AlignmentJob


def fingerprint(job: Job, format: str) -> str:
    """Changes with whatever can change a result. Files count by content, and the device not at all.

    Hotwords must have been read into a list.
    """
    settings = {each.name: getattr(job, each.name) for each in fields(job) if each.name != "device"}
    settings |= {name: float(value) for name, value in settings.items() if isinstance(value, Real)}
    settings["hotwords"] = sorted(map(ascii, settings.get("hotwords") or ()))
    for name, path in _paths(job).items():
        settings[name] = model_identity(path) if name in _MODELS else digest_file(path)
    return digest_values(version("latticework"), type(job).__name__, format, settings)


def portable_job(job: Job) -> Job:
    """The same job for a worker, which has another working directory."""
    local: dict[str, Any] = {
        name: portable_path(Path(path))
        for name, path in _paths(job).items()
        if name in _FILES or Path(path).exists()
    }
    return replace(job, **local)


def portable_path(path: Path) -> Path:
    """The name by which another process finds the same file, as it would not by /dev/stdin."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise FileError(path, "it is a pipe or a device, which the workers of a cluster cannot read")
    return Path(os.path.realpath(path))


def _paths(job: Job) -> dict[str, StrPath]:
    given = {name: value for name in _MODELS + _FILES if (value := getattr(job, name, None)) is not None}
    for name, value in given.items():
        if not isinstance(value, str | os.PathLike):
            raise LatticeworkError(
                f"a corpus run takes {name} as a name or a path, not {type(value).__name__}"
            )
    return given
