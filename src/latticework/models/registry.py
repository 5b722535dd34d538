"""Finding a model by name. A family of models is one module, and one row of `FAMILIES`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple, get_args

from latticework._runtime.digests import digest_file, digest_values
from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError, needs_extra
from latticework.models import (
    GRANITE,
    PARAKEET,
    SAFETENSORS,
    WAV2VEC2,
    WHISPER,
    WHISPER_TINY,
    Precision,
    Published,
)
from latticework.models.protocol import AcousticModel


class Family(NamedTuple):
    """What is known of a model before it is loaded.

    Attributes:
        claims: whether the model with this id or folder belongs to the family.
        loader: "module:name" of what makes the model from its name, a device and a precision.
        adapts_to_speakers: whether a speaker's recordings should be heard together.
        threads_per_process: about a tenth of a corpus run holds Python's lock, so a large machine gets
            several processes. A network is large, so it gets fewer copies.
        takes_language: whether the loader takes a language as well, which may pick its vocabulary.
    """

    claims: Callable[[str], bool]
    loader: str
    adapts_to_speakers: bool = False
    threads_per_process: int = 8
    takes_language: bool = False


def _holds(*files: str) -> Callable[[str], bool]:
    return lambda name: any(Path(name, file).exists() for file in files)


def _is(model: Published) -> Callable[[str], bool]:
    """Its id, or a folder with the same weights."""

    def claims(name: str) -> bool:
        weights = Path(name, SAFETENSORS)
        if not weights.is_file():
            return name == model.name
        return weights.stat().st_size == model.size and digest_file(weights, 64) == model.sha256

    return claims


def _has_type(model_type: str) -> Callable[[str], bool]:
    def claims(name: str) -> bool:
        config = Path(name, "config.json")
        return config.is_file() and f'"{model_type}"'.encode() in config.read_bytes()

    return claims


def _is_whisper(name: str) -> bool:
    return _has_type("whisper")(name) if Path(name).is_dir() else "whisper" in name.lower()


def _is_exported(name: str) -> bool:
    """A folder that has torch's weights as well is left to transformers."""
    has_weights = any(Path(name).glob("*.safetensors")) or any(Path(name).glob("pytorch_model*.bin"))
    return any(Path(name).glob("[!.]*.onnx")) and not has_weights


FAMILIES = (
    Family(_holds("hmm.bin"), "gmm_hmm.folder:load_hmm", adapts_to_speakers=True, threads_per_process=4),
    Family(_holds("conformer.safetensors"), "conformer:ConformerModel"),
    Family(_holds("checkpoint.bin", "checkpoint.safetensors"), "registry:refuse_unfinished"),
    Family(_is(GRANITE), "onnx.granite:Granite"),
    Family(_is(PARAKEET), "onnx.parakeet:Parakeet"),
    Family(_is(WAV2VEC2), "onnx.wav2vec2:Wav2Vec2"),
    Family(_is_whisper, "whisper.model:Whisper"),
    Family(_is_exported, "onnx.exported:ExportedModel"),
    # transformers' features for it need torchaudio.
    Family(_has_type("granite_speech5_ctc"), "onnx.granite:Granite"),
    Family(lambda name: True, "hf.ctc:PretrainedModel", takes_language=True),
)
"""The first that claims a name loads it."""


def load_model(
    name: StrPath | AcousticModel,
    *,
    device: str | None = None,
    precision: Precision = "auto",
    language: str | None = None,
) -> AcousticModel:
    """Load a CTC model by its Hugging Face id, or any model from its folder. A loaded one is returned.

    Args:
        device: "cpu", "cuda", "cuda:1" or "mps"; by default CUDA when there is one, else the CPU.
        precision: "auto" takes the fastest arithmetic of this hardware that keeps the error rate.
        language: a BCP 47 tag, for a model that has a vocabulary for each language. Others ignore it.
    """
    if isinstance(name, AcousticModel):
        return name
    if not isinstance(name, str | os.PathLike):
        advice = "; FunctionModel makes one of a function" * callable(name)
        raise LatticeworkError(
            f"a model is given by its id or its folder, not as {type(name).__name__}{advice}"
        )
    if precision not in get_args(Precision):
        raise LatticeworkError(f"precision is {precision!r}, not one of {', '.join(get_args(Precision))}")
    chosen = (language,) if language and family_of(name).takes_language else ()
    return _load(os.fspath(name), modification_time(name), device, precision, *chosen)


def family_of(name: StrPath) -> Family:
    return next(family for family in FAMILIES if family.claims(os.fspath(name)))


def model_identity(name: StrPath) -> str:
    """Changes when the model does, and is found without loading it: from a folder's files, or a commit."""
    if Path(name).is_dir():
        files = [file for file in sorted(Path(name).glob("[!.]*")) if file.is_file()]
        return digest_values([(file.name, digest_file(file)) for file in files])
    for model in (GRANITE, PARAKEET, WAV2VEC2, WHISPER, WHISPER_TINY):
        if name == model.name:
            return f"{name}@{model.revision}"
    from latticework.models.hub import commit

    return f"{name}@{commit(os.fspath(name))}"


def modification_time(name: StrPath) -> int:
    """Changes when a folder's files do, so that a model saved again is loaded again."""
    return max((file.stat().st_mtime_ns for file in Path(name).glob("*") if file.exists()), default=0)


def refuse_unfinished(name: str, device: str | None, precision: Precision) -> AcousticModel:
    raise FileError(name, "its training has not finished; run the same train command again to resume it")


# The last models stay loaded, so that a loop over files does not load them each time. `align` uses two.
@functools.lru_cache(maxsize=2)
def _load(
    name: str, modified: int, device: str | None, precision: Precision, *language: str
) -> AcousticModel:
    with needs_extra("models"):
        loader = resolve_name(f"latticework.models.{family_of(name).loader}")
    return loader(name, device, precision, *language)
