"""The options that several commands share."""

import logging
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from latticework._runtime.files import open_bytes
from latticework.errors import FileError

log = logging.getLogger("latticework")

Format = StrEnum("Format", ["txt", "json", "srt", "vtt", "ctm", "textgrid", "html"])


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise typer.BadParameter(f"there is no text encoding named {name!r}") from None
    return name


ModelOption = Annotated[str, typer.Option(metavar="ID|DIR", help="A Hugging Face CTC model, or its folder.")]
FormatOption = Annotated[
    Format | None, typer.Option(case_sensitive=False, help="By default, the suffix of the file -o.")
]
OutputOption = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="PATH", help="A file; for several recordings, a folder."),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that latticework did not write. Never inputs.")
]
EncodingOption = Annotated[
    str, typer.Option(metavar="NAME", callback=_known_encoding, help="Of the text files that are read.")
]
DeviceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1, mps. By default, CUDA when present.")
]


SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on the Dask cluster of this scheduler, as tcp://HOST:8786."),
]


def check_output(
    output: str, inputs: list[str], overwrite: bool, kind: str, is_of_kind: Callable[[bytes], bool]
) -> None:
    """An earlier file of the same kind, by its first bytes, may be replaced. Any other is someone's work."""
    path = Path(output)
    if path.is_dir():
        raise FileError(path, "it is a folder; -o takes the name of a file")
    if not path.is_file() or not path.stat().st_size:
        return
    if any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise FileError(path, "it is an input, and would be overwritten")
    if not overwrite:
        with open_bytes(path) as file:
            if not is_of_kind(file.read(64)):
                raise FileError(path, f"it exists and is not {kind}; --overwrite replaces it")
