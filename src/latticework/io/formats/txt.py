"""Plain text, and files whose suffix names no format."""

from itertools import pairwise
from pathlib import Path

from latticework._runtime.files import read_text
from latticework.errors import FileError
from latticework.io.formats import CueLimits
from latticework.io.formats.turns import in_turns, labels
from latticework.transcript import Transcript


def write(transcript: Transcript, limits: CueLimits) -> str:
    texts = [text for text, _ in transcript.alternatives] or _lines(in_turns(transcript))
    return "\n".join(texts) + "\n"


def _lines(transcript: Transcript) -> list[str]:
    """The text as it is, or a line for each turn of speakers whom it does not name."""
    if not (label := labels(transcript)):
        return [transcript.text.rstrip()]
    starts, names = zip(*transcript.voices(), strict=True)
    turns = (transcript.text[start:end].strip() for start, end in pairwise([*starts, None]))
    return [label[name] + turn for name, turn in zip(names, turns, strict=True)]


def read(path: Path, encoding: str) -> list[Transcript]:
    """A text has no times, unless it is our JSON or subtitles under another name."""
    from latticework.io.formats.json import parse_results
    from latticework.io.formats.subtitles import parse_subtitles, transcript_of

    content = read_text(path, encoding)
    if results := parse_results(content):
        return results
    if subtitles := parse_subtitles(content):
        return [transcript_of(path.stem, subtitles)]
    raise FileError(path, "it is a text with no times; `latticework align AUDIO TEXT_FILE` finds them")
