"""The options that several commands share."""

import logging
from enum import StrEnum
from typing import Annotated

import typer

log = logging.getLogger("latticework")

Format = StrEnum("Format", ["txt", "json", "srt", "vtt", "ctm", "textgrid"])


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
