"""SRT and WebVTT files."""

import html
import re

from pysubs2.formats import SubripFormat, WebVTTFormat

from latticework.errors import LatticeworkError
from latticework.io.formats.cues import new_cues, retimed_cues
from latticework.transcript import Cue, Subtitles, Transcript

_STAMP = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[,.]\d{1,3})?"
_TIMING = re.compile(rf"^[^\S\n]*({_STAMP})[^\S\n]*-+>[^\S\n]*({_STAMP})(?![\d:])", re.MULTILINE)
_ARROW_LINE = re.compile(r"^[^\S\n]*-?\d+:\d.*->", re.MULTILINE)
_WORD_TIME = re.compile(f"<{_STAMP}>")  # WebVTT can time single words, and those times would go stale
_NEXT_NUMBER = re.compile(r"^[^\S\n]*\d+\s*\Z", re.MULTILINE)
_MARKUP = {
    "srt": re.compile(r"</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{(?:\\|[a-z]:)[^{}]*\}", re.IGNORECASE),
    "vtt": re.compile(r"<[^<>]*>"),
}
_CLOSED_TAG = re.compile(r"<([A-Za-z]\w*)(?:\s[^<>]*)?>([^<]*)</\1>")
# An invisible word joiner keeps players from taking text for a tag, a code or a timing. SRT has no escapes,
# and FFmpeg knows none for a backslash in WebVTT.
_SYNTAX = {
    "srt": re.compile(r"<(?= */? *[A-Za-z])|\\(?=[A-Za-z])|\{(?=\\|[A-Za-z]:)|\d(?=:\d\d?:\d\d?[,.]\d)"),
    "vtt": re.compile(r"\\(?=[Nnh])"),
}
_WORD_JOINER = "\u2060"


def parse_subtitles(document: str) -> Subtitles | None:
    """The cues of an SRT or WebVTT document. None if it is plain text.

    pysubs2 is no help here: it reads WebVTT's notes and cue names as speech, and drops a cue's last line if
    that is a number.
    """
    document = document.removeprefix("\ufeff").replace("\r\n", "\n")
    arrows = [found.start() for found in _ARROW_LINE.finditer(document)]
    header = document[: arrows[0]] if arrows else document
    is_vtt = header.lstrip().startswith("WEBVTT")
    if not is_vtt and not (arrows and (_NEXT_NUMBER.search(header) or not header.strip())):
        return None
    for start in arrows:
        if not _TIMING.match(document, start):
            line = document.count("\n", 0, start) + 1
            raise LatticeworkError(
                f"line {line} of the subtitles needs times like 00:01:02,500 --> 00:01:04,000"
            )
    fields = _TIMING.split(document)[1:]
    # What follows the times on their line are settings.
    bodies = [body.partition("\n")[2] for body in fields[2::3]]
    if is_vtt:
        texts = [html.unescape(_MARKUP["vtt"].sub("", f"\n{body}".partition("\n\n")[0])) for body in bodies]
    else:
        bodies[:-1] = [_NEXT_NUMBER.sub("", body) for body in bodies[:-1]]
        texts = [_srt_text(body) for body in bodies]
    texts = [text.replace(_WORD_JOINER, "").strip() for text in texts]
    cues = map(Cue, map(_seconds, fields[0::3]), map(_seconds, fields[1::3]), texts)
    return Subtitles("vtt" if is_vtt else "srt", document, tuple(cues))


def _srt_text(body: str) -> str:
    """What a player shows. A tag that it does not know is markup if it is closed, and else text."""
    body = _CLOSED_TAG.sub(r"\2", _MARKUP["srt"].sub("", body))
    return body.replace("\\N", "\n").replace("\\h", " ")


def _seconds(stamp: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(stamp.replace(",", ".").split(":")[::-1]))


def render_subtitles(transcript: Transcript, format: str) -> str:
    """The transcript as "srt" or "vtt".

    A text that came from subtitles keeps its cues. In its own format, nothing but the times changes.
    """
    source = transcript.subtitles
    if source is None:
        return _write(new_cues(transcript), format)
    cues = retimed_cues(source.cues, transcript.words)
    if format != source.format:
        return _write(cues, format)
    timings = (_timing(cue, format) for cue in cues)
    return _TIMING.sub(lambda _: next(timings), _WORD_TIME.sub("", source.document)).rstrip() + "\n\n"


def _timing(cue: Cue, format: str) -> str:
    stamp = (SubripFormat if format == "srt" else WebVTTFormat).ms_to_timestamp
    return f"{stamp(round(cue.start * 1000))} --> {stamp(round(cue.end * 1000))}"


def _write(cues: list[Cue], format: str) -> str:
    """pysubs2's writer would take the text for its own markup, and drop a cue that holds `{\\p1}`."""
    blocks = (
        f"{number}\n{_timing(cue, format)}\n{_escape(cue.text, format)}\n\n"
        for number, cue in enumerate(cues, 1)
    )
    return "WEBVTT\n\n" * (format == "vtt") + "".join(blocks)


def _escape(text: str, format: str) -> str:
    text = "\n".join(line for line in text.split("\n") if line.strip())  # an empty line would end the cue
    text = _SYNTAX[format].sub(rf"\g<0>{_WORD_JOINER}", text)
    return html.escape(text, quote=False) if format == "vtt" else text
