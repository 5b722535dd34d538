"""The options that several commands share."""

import logging
from dataclasses import fields
from typing import Annotated, Literal

from latticework.cli.signatures import Option, field_option
from latticework.io.formats import FORMATS
from latticework.pipeline.transcription.options import TranscriptionOptions

log = logging.getLogger("latticework")

_OF_TRANSCRIBE = {each.name: field_option(each) for each in fields(TranscriptionOptions)}

ModelOption = Annotated[str, _OF_TRANSCRIBE["model"]]
EncodingOption = Annotated[str, _OF_TRANSCRIBE["encoding"]]
DeviceOption = Annotated[str | None, _OF_TRANSCRIBE["device"]]
FormatOption = Annotated[
    str | None, Option(type=Literal[*FORMATS], help="By default, the suffix of the file -o.")
]
OutputOption = Annotated[
    str | None, Option("--output", "-o", metavar="PATH", help="A file; for several recordings, a folder.")
]
OverwriteOption = Annotated[
    bool, Option(help="Replace your own files, and other recordings' results. Never inputs or recordings.")
]
SchedulerOption = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on the Dask cluster of this scheduler, as tcp://HOST:8786."),
]
