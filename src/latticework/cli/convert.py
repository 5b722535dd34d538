"""`latticework convert`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from latticework.cli.common import EncodingOption, FormatOption, OutputOption, OverwriteOption
from latticework.cli.signatures import Argument, Option, command
from latticework.cli.terminal import show
from latticework.io.formats import CueLimits, encode


@command
def convert(
    result: Annotated[Path, Argument(metavar="RESULT", help="Our JSON, subtitles, CTM or a TextGrid.")],
    *,
    format: FormatOption = None,
    output: OutputOption = None,
    audio: Annotated[Path | None, Option(metavar="FILE", help="The recording, for a page (html).")] = None,
    cues: CueLimits,
    overwrite: OverwriteOption = False,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Write a result in another format, with no model."""
    from latticework.io.formats.convert import convert

    text = convert(
        result, output, format, audio=audio, encoding=encoding, overwrite=overwrite, **asdict(cues)
    )
    show(encode(text))
