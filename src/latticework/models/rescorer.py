"""Attention models that judge the texts of a first pass, and finding one by name."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError, needs_extra
from latticework.models.protocol import AcousticModel
from latticework.models.registry import Precision, load_model, modification_time

if TYPE_CHECKING:
    from latticework.models.conformer_decoder import ConformerJudge


@runtime_checkable
class Judge(Protocol):
    """Takes clips of mono samples at `sample_rate` that last at most `longest_seconds`."""

    sample_rate: int
    longest_seconds: float

    def score_texts(self, clip: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """The log-probability of each text given the clip. The first pass's best text comes first."""


def load_judge(name: StrPath | Judge, *, device: str | None = None, precision: Precision = "auto") -> Judge:
    """Load Whisper by its Hugging Face id or folder, or a model that `train ctc` gave an attention decoder.

    A loaded one is returned. The options are those of `load_model`.
    """
    if isinstance(name, Judge):
        return name
    if not isinstance(name, str | os.PathLike):
        raise LatticeworkError(f"rescore must be a model's id or folder, not {type(name).__name__}")
    return _load(os.fspath(name), modification_time(name), device, precision)


def own_judge(model: AcousticModel) -> "ConformerJudge | None":
    """The model's own attention decoder, if it has one."""
    if getattr(model, "decoder", None) is None:
        return None
    from latticework.models.conformer_decoder import ConformerJudge

    return ConformerJudge(model, model.decoder)  # type: ignore[arg-type, attr-defined]


@functools.lru_cache(maxsize=1)
def _load(name: str, modified: int, device: str | None, precision: Precision) -> Judge:
    if not any(Path(name, file).exists() for file in ("conformer.safetensors", "hmm.bin")):
        with needs_extra("models"):
            from latticework.models.hf.whisper import WhisperJudge
        return WhisperJudge(name, device, exact=precision == "float32")
    if judge := own_judge(load_model(name, device=device, precision=precision)):
        return judge
    raise FileError(name, "it has no attention decoder; `train ctc --attention-weight 0.7` makes one")
