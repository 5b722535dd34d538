"""The options that several commands share, and how a dataclass of options becomes a command's."""

import functools
import inspect
import logging
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from latticework.io.formats import FORMATS
from latticework.pipeline.transcription.options import TranscriptionOptions

log = logging.getLogger("latticework")

# In Python these may be loaded objects too.
_BY_ROLE = {
    "file": {"type": Path | None, "metavar": "FILE"},
    "model": {"type": str | None, "metavar": "ID|DIR"},
}


def _option(field: Field[Any]) -> tuple[Any, Any]:
    """The type and the `typer.Option` that a field's metadata asks for."""
    shown = {"type": field.type, **_BY_ROLE.get(field.metadata.get("role", ""), {}), **field.metadata}
    shown.pop("role", None)
    return shown.pop("type"), typer.Option(f"--{field.name.replace('_', '-')}", **shown)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each parameter whose type is a dataclass becomes an option for each of its fields."""
    parameters, classes = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        parameter = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if is_dataclass(parameter.annotation):
            classes[name] = parameter.annotation
            parameters += [
                parameter.replace(name=each.name, default=each.default, annotation=Annotated[_option(each)])
                for each in fields(parameter.annotation)
            ]
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, kind in classes.items():
            given[name] = kind(**{each.name: given.pop(each.name) for each in fields(kind)})  # type: ignore[operator]
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


_FIELDS = {each.name: each for each in fields(TranscriptionOptions)}

ModelOption = Annotated[str, _option(_FIELDS["model"])[1]]
EncodingOption = Annotated[str, _option(_FIELDS["encoding"])[1]]
DeviceOption = Annotated[str | None, _option(_FIELDS["device"])[1]]

Format = StrEnum("Format", list(FORMATS))  # type: ignore[misc]
FormatOption = Annotated[
    Format | None, typer.Option(case_sensitive=False, help="By default, the suffix of the file -o.")
]
OutputOption = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="PATH", help="A file; for several recordings, a folder."),
]
OverwriteOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace your own files and other recordings' results. Never inputs."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on the Dask cluster of this scheduler, as tcp://HOST:8786."),
]
