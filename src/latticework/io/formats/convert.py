"""Turning a result into another format, with no model."""

import os
from collections import Counter
from dataclasses import asdict
from typing import Any

from latticework._runtime.files import StrPath
from latticework.errors import FileError, OptionsError
from latticework.io.formats import FORMATS, CueLimits, read_transcripts, render, save
from latticework.io.outputs import resolve_output, safe_name


def convert(
    result: StrPath,
    output: StrPath | None = None,
    format: str | None = None,
    *,
    audio: StrPath | None = None,
    encoding: str = "utf-8",
    overwrite: bool = False,
    **limits: Any,
) -> str:
    """Write a result in another format. Returns it if there is no `output`, and else "".

    Args:
        result: our JSON, subtitles, a CTM file or a TextGrid.
        output: a file, or a folder for a file of each recording.
        format: by default the one that the suffix of `output` names, and else "txt".
        audio: the recording, which a page holds.
        overwrite: replace a file that latticework did not write.
        limits: `max_line_width`, `max_lines` and `max_cue_seconds`, for cues.
    """
    limits = asdict(CueLimits(**limits))
    transcripts = read_transcripts(result, encoding)
    many = len(transcripts) > 1
    path = None if output is None else os.fspath(output)
    format, outputs = resolve_output(
        path, format, "txt", many=many, inputs=[result, audio], overwrite=overwrite
    )
    if FORMATS[format].needs_audio and (many or audio is None):
        raise OptionsError("a page holds the sound of one recording: give it with --audio")
    if outputs is None:
        return "".join(render(each, format, audio=audio, **limits) for each in transcripts)
    names = [safe_name(each.id) for each in transcripts]
    [(name, count)] = Counter(map(str.casefold, names)).most_common(1)  # many disks ignore case
    if count > 1:
        raise FileError(result, f"{count} of its results have the id {name!r}, in some case")
    for name in names:
        outputs.check(name)
    for name, transcript in zip(names, transcripts, strict=True):
        with outputs.replacing(name):
            save(transcript, outputs.target(name), format, audio=audio, **limits)
    return ""
