"""The table of formats, and reading and writing through it.

`--help` imports this, so each format's code is loaded only when it is used.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from latticework._runtime.files import StrPath, atomic_write
from latticework.errors import FileError, LatticeworkError, OptionsError

if TYPE_CHECKING:
    from latticework.io.audio import Audio
    from latticework.transcript import Subtitles, Transcript


class Format(NamedTuple):
    """A row of `FORMATS`.

    Attributes:
        suffixes: of its files, in any case. The first is the one that we write.
        home: the "module" or "module:object" in this package that has `write(transcript, limits)`, which
            gives a string or its pieces, and `read(path, encoding)`, which gives a list of transcripts.
        is_timed: whether words with times can be read from it.
        has_cues: whether `CueLimits` bear on it.
        needs_audio: whether it holds the sound.
        concatenates: whether the results of several recordings can share a file.
        grows: whether a stream can add to its end.
    """

    suffixes: tuple[str, ...]
    home: str
    is_timed: bool = True
    has_cues: bool = False
    needs_audio: bool = False
    concatenates: bool = False
    grows: bool = False

    @property
    def suffix(self) -> str:
        return self.suffixes[0]

    @property
    def codec(self) -> Any:
        path, _, name = self.home.partition(":")
        module = import_module(f"{__name__}.{path}")
        return getattr(module, name) if name else module


FORMATS = {
    "txt": Format((".txt",), "txt", is_timed=False, concatenates=True, grows=True),
    "json": Format((".json",), "json", concatenates=True),
    "srt": Format((".srt",), "subtitles.srt:SRT", has_cues=True, grows=True),
    "vtt": Format((".vtt",), "subtitles.srt:VTT", has_cues=True, grows=True),
    "ass": Format((".ass", ".ssa"), "subtitles.ass:ASS", has_cues=True, grows=True),
    "lrc": Format((".lrc",), "subtitles.lrc:LRC", has_cues=True),
    "sbv": Format((".sbv",), "subtitles.srt:SBV", has_cues=True, grows=True),
    "ctm": Format((".ctm",), "ctm", concatenates=True, grows=True),
    "textgrid": Format((".TextGrid",), "textgrid"),
    "html": Format((".html", ".htm"), "page", is_timed=False, has_cues=True, needs_audio=True),
}
_NAMES = {suffix.lower(): name for name, row in FORMATS.items() for suffix in row.suffixes}

# The defaults are those of Netflix's Timed Text Style Guide.
MAX_LINE_WIDTH = 42
MAX_LINES = 2
MAX_CUE_SECONDS = 7.0


def _limit(metavar: str, help: str) -> Any:
    return field(default=None, metadata={"metavar": metavar, "help": help})


@dataclass(frozen=True)
class CueLimits:
    """How large a subtitle may be. None is the default for new cues, and no limit for a user's own."""

    max_line_width: int | None = _limit("N", f"Columns of a subtitle's line: {MAX_LINE_WIDTH}.")
    max_lines: int | None = _limit("N", f"Lines of a subtitle: {MAX_LINES}.")
    max_cue_seconds: float | None = _limit("SECONDS", f"How long a subtitle may show: {MAX_CUE_SECONDS:g}.")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_count = name != "max_cue_seconds"
            if value is not None and (isinstance(value, str) or not value > 0 or (is_count and value % 1)):
                raise OptionsError(f"{name} must be a {'whole ' * is_count}number above 0, not {value!r}")


def format_of(path: StrPath) -> str | None:
    """The format that a file's suffix names."""
    return _NAMES.get(Path(path).suffix.lower())


def checked_format(format: str) -> str:
    """The format's key in `FORMATS`."""
    if format.lower() not in FORMATS:
        raise LatticeworkError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    return format.lower()


def render(
    transcript: "Transcript",
    format: str,
    *,
    audio: "Audio | None" = None,
    sample_rate: int | None = None,
    **limits: Any,
) -> str:
    """The transcript in one of `FORMATS`.

    Args:
        audio: for "html", a file or samples at `sample_rate`. By default, the transcript's own.
        limits: `max_line_width`, `max_lines` and `max_cue_seconds`, for cues.
    """
    return "".join(_pieces(transcript, format, audio, sample_rate, CueLimits(**limits)))


def save(
    transcript: "Transcript",
    path: StrPath,
    format: str | None = None,
    *,
    audio: "Audio | None" = None,
    sample_rate: int | None = None,
    **limits: Any,
) -> None:
    """Write what `render` gives as UTF-8, by default in the format that the suffix names."""
    format = format or format_of(path) or Path(path).suffix[1:]
    pieces = _pieces(transcript, format, audio, sample_rate, CueLimits(**limits))
    with atomic_write(path) as file:
        file.writelines(map(encode, pieces))


def _pieces(
    transcript: "Transcript", format: str, audio: "Audio | None", sample_rate: int | None, limits: CueLimits
) -> Iterable[str]:
    row = FORMATS[checked_format(format)]
    if audio is not None and row.needs_audio:
        from latticework.io.audio import as_source

        transcript = replace(transcript, audio=as_source(audio, sample_rate))
    content = row.codec.write(transcript, limits)
    return [content] if isinstance(content, str) else content


def encode(content: str) -> bytes:
    """UTF-8. An id comes from a file's name, which need not be Unicode."""
    return content.encode(errors="replace")


def read_transcripts(path: StrPath, encoding: str = "utf-8") -> "list[Transcript]":
    """The results in a file, one for each recording. Under an unknown suffix, the content decides."""
    name = format_of(str(path).removesuffix(".gz")) or "txt"
    try:
        return FORMATS[name].codec.read(Path(path), encoding)
    except FileError:
        raise
    except LatticeworkError as error:
        raise FileError(path, str(error)) from error


def load(path: StrPath, encoding: str = "utf-8") -> "Transcript":
    """Read the result for one recording: our JSON, subtitles, a CTM file or a TextGrid."""
    found = read_transcripts(path, encoding)
    if len(found) != 1:
        raise FileError(path, f"it holds the results of {len(found):,} recordings, not of one")
    return found[0]


def parse_text(content: str) -> "tuple[str, Subtitles | None, list[tuple[int, str | None]]]":
    """What there is to align in a plain text, subtitles or our JSON.

    Returns the text, the subtitles if it came from any, and the offsets in it from which each speaker speaks.
    """
    from latticework.io.formats.json import parse_results
    from latticework.io.formats.subtitles import parse_subtitles

    content = content.removeprefix("\ufeff")
    if results := parse_results(content):
        if len(results) > 1:
            raise LatticeworkError(f"the text holds the results of {len(results):,} recordings, not of one")
        return results[0].text, results[0].subtitles, results[0].voices()
    if subtitles := parse_subtitles(content):
        return subtitles.text, subtitles, subtitles.voices()
    return content, None, []
