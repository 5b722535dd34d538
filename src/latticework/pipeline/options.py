"""Options as frozen dataclasses. The command, the Python call and a rerun's fingerprint follow the fields.

`--help` imports this module, so it imports nothing heavy.
"""
# ruff: noqa: RUF009 (`option` makes a field)

import os
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from latticework.errors import FileError, LatticeworkError, OptionsError
from latticework.models import Precision
from latticework.pipeline import ALIGNMENT_MODEL

if TYPE_CHECKING:
    from latticework._runtime.files import StrPath
    from latticework.io.lexicon import Lexicon
    from latticework.models.protocol import AcousticModel

Role = Literal["value", "file", "model", "machine"]
"""In a fingerprint, a file counts by its content, a model by its weights, and the machine not at all."""

NO_MODEL = "none"


def option(default: Any, help: str, role: Role = "value", **shown: Any) -> Any:
    """A field of `Options`. `shown` is for the command's `Option`."""
    return field(default=default, metadata={"help": help, "role": role, **shown})


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise OptionsError(f"there is no text encoding named {name!r}") from None
    return name


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every job has. With names and paths in place of loaded objects, it can be sent to a worker."""

    model: Any = option(None, "", "model")  # a subclass gives the default, which None also stands for
    encoding: str = option(
        "utf-8", "Of the text files that are read.", metavar="NAME", callback=_known_encoding
    )
    device: str | None = option(
        None, "cpu, cuda, cuda:1, mps. By default, CUDA when present.", "machine", metavar="NAME"
    )
    precision: Precision = option("auto", "auto takes the fastest arithmetic that keeps the error rate.")

    def __post_init__(self) -> None:
        if not self.model:
            object.__setattr__(self, "model", type(self).model)

    def paths(self, role: Role) -> dict[str, "StrPath"]:
        """The files or the models that are given by name, for each field."""
        given = {each.name: getattr(self, each.name) for each in self._fields(role)}
        named = {name: value for name, value in given.items() if isinstance(value, str | os.PathLike)}
        return {name: value for name, value in named.items() if (role, value) != ("model", NO_MODEL)}

    def protected(self, *inputs: "StrPath | None") -> dict[str, Any]:
        """For `Outputs`: these files, and those that the options name."""
        return {"inputs": [*inputs, *self.paths("file").values()], "models": self.paths("model").values()}

    def digests(self) -> dict[str, Any]:
        """Whatever can change a result. A default is left out, so a new option changes no fingerprint."""
        from latticework._runtime.digests import digest_file
        from latticework.models.registry import model_identity

        self._refuse_loaded()
        values = {
            each.name: float(value) if isinstance(value, Real) else value
            for each in self._fields("value", "model")
            if (value := getattr(self, each.name)) != each.default
        }
        files = {name: digest_file(path) for name, path in self.paths("file").items()}
        return values | files | {name: model_identity(path) for name, path in self.paths("model").items()}

    def portable(self) -> Self:
        """The same options for a worker, which has another working directory."""
        self._refuse_loaded()
        folders = {name: path for name, path in self.paths("model").items() if Path(path).exists()}
        local = self.paths("file") | folders
        moved: dict[str, Any] = {name: portable_path(Path(path)) for name, path in local.items()}
        return replace(self, **moved)

    def _fields(self, *roles: Role) -> list[Field[Any]]:
        return [each for each in fields(self) if each.metadata["role"] in roles]

    def _refuse_loaded(self) -> None:
        for each in self._fields("file", "model"):
            if not isinstance(value := getattr(self, each.name), str | os.PathLike | None):
                raise LatticeworkError(
                    f"a corpus run takes {each.name} as a name or a path, not {type(value).__name__}"
                )


def portable_path(path: Path) -> Path:
    """The name by which another process finds the same file, as it would not by /dev/stdin."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise FileError(path, "it is a pipe or a device, which the workers of a cluster cannot read")
    return Path(os.path.realpath(path))


@dataclass(frozen=True, kw_only=True)
class AlignmentOptions(Options):
    """All that decides an alignment, besides the audio and its text."""

    model: "StrPath | AcousticModel" = option(ALIGNMENT_MODEL, "A Hugging Face id, or a folder.", "model")
    second_model: "StrPath | AcousticModel | None" = option(
        None,
        "Hears again where the first model doubts the text. By default, that of `transcribe` unless "
        f"--model is given. '{NO_MODEL}' switches it off.",
        "model",
    )
    language: str | None = option(None, "Of the text, as in en, de or zh-TW.", metavar="TAG")
    trust_text: bool = option(False, "Time every word, and report none as unspoken.")
    lexicon: "StrPath | Lexicon | None" = option(
        None, "Adds or overrides pronunciations. It gives phones in a language that has no model.", "file"
    )
    edges: Literal["auto", "trained", "network"] = option(
        "auto",
        "What places the edges of words: the language's packaged HMM if there is one, an HMM that is trained "
        "on the recordings, or the network alone.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.edges not in ("auto", "trained", "network"):
            raise OptionsError(f"edges must be auto, trained or network, not {self.edges!r}")
