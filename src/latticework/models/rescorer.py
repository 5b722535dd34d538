"""Attention models that rescore the texts of a first pass, and finding one by name."""

import functools
import os

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.models import Precision
from latticework.models.protocol import Rescorer
from latticework.models.registry import FAMILIES, family_of, load_model, modification_time


def load_judge(
    name: StrPath | Rescorer, *, device: str | None = None, precision: Precision = "auto"
) -> Rescorer:
    """Load Whisper by its Hugging Face id or folder, or a model that `train ctc` gave an attention decoder.

    A loaded one is returned. The options are those of `load_model`.
    """
    if isinstance(name, Rescorer):
        return name
    if not isinstance(name, str | os.PathLike):
        raise LatticeworkError(f"rescore must be a model's id or folder, not {type(name).__name__}")
    return _load(os.fspath(name), modification_time(name), device, precision)


@functools.lru_cache(maxsize=2)  # one that rescores, and the one that identifies languages
def _load(name: str, modified: int, device: str | None, precision: Precision) -> Rescorer:
    if family_of(name) is FAMILIES[-1]:
        # A fine-tuned Whisper on Hugging Face may have any name.
        from latticework.models.whisper.model import Whisper

        return Whisper(name, device, precision)
    model = load_model(name, device=device, precision=precision)
    if rescorer := model if isinstance(model, Rescorer) else model.attention_decoder:
        return rescorer
    raise FileError(name, "it has no attention decoder; `train ctc --attention-weight 0.7` makes one")
