"""Transcripts as txt, json, srt, vtt, ctm, textgrid and html."""

import json
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from praatio import textgrid

from latticework._runtime.files import StrPath, atomic_write
from latticework.errors import LatticeworkError
from latticework.io.audio import Audio, as_source
from latticework.io.formats.page import page_pieces
from latticework.io.formats.subtitles import render_subtitles
from latticework.transcript import Gap, Phone, Transcript, Word


def render(
    transcript: Transcript, format: str, *, audio: Audio | None = None, sample_rate: int | None = None
) -> str:
    """The transcript in one of `FORMATS`.

    "html" holds the sound too: `audio`, a file or samples at `sample_rate`, or else the transcript's own.
    """
    return "".join(_pieces(transcript, format, audio, sample_rate))


def save(
    transcript: Transcript,
    path: StrPath,
    format: str | None = None,
    *,
    audio: Audio | None = None,
    sample_rate: int | None = None,
) -> None:
    """Write what `render` gives as UTF-8, by default in the format that the suffix names."""
    pieces = _pieces(transcript, format or Path(path).suffix[1:], audio, sample_rate)
    with atomic_write(path) as file:
        file.writelines(map(encode, pieces))


def checked_format(format: str) -> str:
    """The format's key in `FORMATS`."""
    if format.lower() not in FORMATS:
        raise LatticeworkError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    return format.lower()


def _pieces(
    transcript: Transcript, format: str, audio: Audio | None, sample_rate: int | None
) -> Iterable[str]:
    write = FORMATS[checked_format(format)]
    if audio is not None:
        transcript = replace(transcript, audio=as_source(audio, sample_rate))
    content = write(transcript)
    return [content] if isinstance(content, str) else content


def encode(content: str) -> bytes:
    """UTF-8. An id comes from a file's name, which need not be Unicode."""
    return content.encode(errors="replace")


def _txt(transcript: Transcript) -> str:
    texts = [text for text, _ in transcript.alternatives] or [transcript.text.rstrip()]
    return "\n".join(texts) + "\n"


def _json(transcript: Transcript) -> str:
    document = {
        "id": transcript.id,
        "duration": _rounded(transcript.duration),
        "text": transcript.text,
        "words": [_described(word) for word in transcript.words],
        "gaps": [_span(gap) | {"text": gap.text} for gap in transcript.gaps],
    }
    if transcript.alternatives:
        document["nbest"] = [
            {"text": text, "score": _rounded(score)} for text, score in transcript.alternatives
        ]
    return json.dumps(document, ensure_ascii=False) + "\n"


def _described(word: Word) -> dict[str, object]:
    fields = {
        "word": word.word,
        **_span(word),
        "confidence": _rounded(word.confidence),
        "status": word.status,
    }
    if word.phones is not None:
        fields["phones"] = [{"phone": phone.phone, **_span(phone)} for phone in word.phones]
    return fields


def _span(item: Word | Phone | Gap) -> dict[str, object]:
    return {"start": _rounded(item.start), "end": _rounded(item.end)}


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(float(number), 3)


def _timed(words: Iterable[Word]) -> list[tuple[float, float, Word]]:
    return [(word.start, word.end, word) for word in words if word.start is not None and word.end is not None]


def _ctm(transcript: Transcript) -> str:
    def field(text: str) -> str:
        return "_".join(text.split())

    return "".join(
        f"{field(transcript.id)} 1 {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"{field(word.word)} {word.confidence:.3f}\n"
        for start, end, word in _timed(transcript.words)
    )


def _textgrid(transcript: Transcript) -> str:
    end = max(transcript.duration, 0.001)  # Praat refuses a grid of no length
    tiers = {"words": [(start, stop, word.word) for start, stop, word in _timed(transcript.words)]}
    if any(word.phones is not None for word in transcript.words):
        phones = (phone for word in transcript.words for phone in word.phones or ())
        tiers["phones"] = [(phone.start, phone.end, phone.phone) for phone in phones]
    if transcript.gaps:
        tiers["gaps"] = [(gap.start, gap.end, gap.text) for gap in transcript.gaps]
    grid = textgrid.Textgrid(0, end)
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, [entry for entry in entries if entry[0] < entry[1]], 0, end))
    with tempfile.TemporaryDirectory() as folder:  # praatio writes to a named file only
        path = Path(folder, "grid")
        grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
        return path.read_text("utf-8")


FORMATS: dict[str, Callable[[Transcript], str | Iterable[str]]] = {
    "txt": _txt,
    "json": _json,
    "srt": partial(render_subtitles, format="srt"),
    "vtt": partial(render_subtitles, format="vtt"),
    "ctm": _ctm,
    "textgrid": _textgrid,
    "html": page_pieces,
}
