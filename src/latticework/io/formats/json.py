"""Our own JSON, which holds all of a transcript but its sound. page/script/saving.js writes it too."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from latticework._runtime.files import read_text
from latticework.errors import FileError, LatticeworkError
from latticework.io.formats import FORMATS, CueLimits
from latticework.transcript import LATEST_TIME, Cue, Gap, Phone, Status, Subtitles, Transcript, Word

_OPENING = re.compile(r'\s*\{\s*"\w+"\s*:')
_SPACE = re.compile(r"\s*")
_STATUSES = get_args(Status)
_VERSION = 1  # which a result with no "version" has


def write(transcript: Transcript, limits: CueLimits) -> str:
    return json.dumps(document_of(transcript), ensure_ascii=False) + "\n"


def live_line(result: Transcript, is_final: bool) -> str:
    """A stream's partial or final result."""
    document = document_of(result)
    line = {"final": is_final, "time": document["duration"]}
    line |= {key: document[key] for key in ("text", "words", "nbest") if key in document}
    return json.dumps(line, ensure_ascii=False) + "\n"


def document_of(transcript: Transcript) -> dict[str, Any]:
    """What few transcripts have is left out where there is none."""
    document: dict[str, Any] = {
        "id": transcript.id,
        "duration": _rounded(transcript.duration),
        "text": transcript.text,
        "words": [described_word(word) for word in transcript.words],
        "gaps": [_described_gap(gap) for gap in transcript.gaps],
    }
    if transcript.alternatives:
        document["nbest"] = [
            {"text": text, "score": _rounded(score)} for text, score in transcript.alternatives
        ]
    if source := transcript.subtitles:
        cues = [described_cue(cue) for cue in source.cues]
        document["subtitles"] = {"format": source.format, "document": source.document, "cues": cues}
    return document


def described_cue(cue: Cue) -> dict[str, object]:
    return (
        _span(cue) | {"text": cue.text, "place": cue.place} | _known(voices=cue.voices, repeated=cue.repeated)
    )


def described_word(word: Word) -> dict[str, object]:
    fields: dict[str, object] = {
        "word": word.word,
        "start": _rounded(word.start),
        "end": _rounded(word.end),
        "confidence": _rounded(word.confidence),
        "status": word.status,
    }
    if word.phones is not None:
        fields["phones"] = [{"phone": phone.phone, **_span(phone)} for phone in word.phones]
    return fields | _known(speaker=word.speaker, heard=word.heard, kind=word.kind, checked=word.checked)


def _described_gap(gap: Gap) -> dict[str, object]:
    times = [[_rounded(start), _rounded(end)] for start, end in gap.times]
    return _span(gap) | {"text": gap.text} | _known(times=times, checked=gap.checked)


def _known(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _span(item: Phone | Gap | Cue) -> dict[str, object]:
    return {"start": _rounded(item.start), "end": _rounded(item.end)}


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(float(number), 3)


def read(path: Path, encoding: str) -> list[Transcript]:
    if results := parse_results(read_text(path, encoding)):
        return results
    raise FileError(
        path,
        'it is not a result of latticework, with "text" and "words"; '
        "`latticework align` finds the times of a text",
    )


def parse_results(content: str) -> list[Transcript]:
    """One result, or one a line. Empty if the content is something else."""
    if not _OPENING.match(content):
        return []
    documents, at, decoder = [], 0, json.JSONDecoder()
    try:
        while (at := _SPACE.match(content, at).end()) < len(content):  # type: ignore[union-attr]
            document, at = decoder.raw_decode(content, at)
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise LatticeworkError(f"the JSON is damaged: {error}") from error
    if not all(isinstance(each, dict) and "text" in each for each in documents):
        return []
    if is_stream := all("final" in each for each in documents):
        documents = [each for each in documents if each["final"]]
    if not all("words" in each for each in documents):
        return []
    try:
        results = [_transcript(document) for document in documents]
    except KeyError as error:
        raise LatticeworkError(f"the result lacks {error} in one place") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise LatticeworkError(f"the result is damaged: {error}") from error
    return [_joined(results)] if is_stream and results else results


def _joined(finals: list[Transcript]) -> Transcript:
    """The utterances of a stream, as one recording."""
    from latticework.text import join_words

    words = tuple(word for final in finals for word in final.words)
    duration = max(final.duration for final in finals)
    return Transcript(finals[0].id, duration, join_words(final.text for final in finals), words)


def _transcript(document: dict[str, Any]) -> Transcript:
    if (version := document.get("version", _VERSION)) > _VERSION:
        raise LatticeworkError(
            f"the result has version {version}, and this release reads {_VERSION}; upgrade"
        )
    words = tuple(map(_word, document["words"]))
    duration = document.get(
        "duration", document.get("time") or max((word.end or 0 for word in words), default=0)
    )
    transcript = Transcript(
        str(document.get("id", "audio")),
        _times(0, duration)[1],
        _text(document["text"]),
        words,
        tuple(map(_gap, document.get("gaps", ()))),
        tuple((_text(each["text"]), float(each["score"])) for each in document.get("nbest", ())),
    )
    transcript.word_spans()  # raises if the text and the words differ
    if source := document.get("subtitles"):
        subtitles = Subtitles(source["format"], _text(source["document"]), tuple(map(_cue, source["cues"])))
        if subtitles.format not in FORMATS or subtitles.text != transcript.text:
            raise ValueError(
                'its "subtitles" do not fit its "text"; change both alike, or delete "subtitles"'
            )
        return replace(transcript, subtitles=subtitles)
    return transcript


def _word(fields: dict[str, Any]) -> Word:
    get = fields.get
    start, end = (None, None) if get("start") is None else _times(fields["start"], fields["end"])
    status = get("status", "unspoken" if start is None else "aligned")
    if status not in _STATUSES or not math.isfinite(confidence := float(get("confidence", 1))):
        raise ValueError(f"{fields['word']!r} has no valid status and confidence")
    if get("kind") not in (None, "label", "tag"):
        raise ValueError(f'the kind of {fields["word"]!r} is neither "label" nor "tag"')
    phones = get("phones")
    if phones is not None:
        phones = tuple(
            Phone(_text(phone["phone"]), *_times(phone["start"], phone["end"])) for phone in phones
        )
    speaker, heard = get("speaker"), get("heard")
    return Word(
        _text(fields["word"]),
        start,
        end,
        confidence,
        status,
        phones,
        None if speaker is None else str(speaker),
        _text(heard) if heard else None,
        get("kind"),
        bool(get("checked")),
    )


def _gap(fields: dict[str, Any]) -> Gap:
    times = tuple(_times(start, end) for start, end in fields.get("times", ()))
    return Gap(
        *_times(fields["start"], fields["end"]), _text(fields["text"]), times, bool(fields.get("checked"))
    )


def _cue(fields: dict[str, Any]) -> Cue:
    voices = tuple((int(offset), _text(name)) for offset, name in fields.get("voices", ()))
    place = None if fields.get("place") is None else int(fields["place"])
    start, end = (_times(0, fields[side])[1] for side in ("start", "end"))
    return Cue(start, end, _text(fields["text"]), voices, int(fields.get("repeated", 0)), place)


def _times(start: float, end: float) -> tuple[float, float]:
    start, end = float(start), float(end)
    if not 0 <= start <= end < LATEST_TIME:
        raise ValueError(f"nothing can last from {start:g} to {end:g} s")
    return start, end


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not a string")
    return value
