"""One self-contained web page, on which to hear a transcript and correct it.

`sound` encodes the audio, `slots` lines the words up with their cues, and `markup` writes the text.
page.html, page.css and the modules in script/ are the rest.
"""

import base64
import hashlib
import html
import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from string import Template

from latticework._runtime.files import blame
from latticework.errors import FileError, LatticeworkError
from latticework.io.formats import MAX_LINE_WIDTH, CueLimits, encode
from latticework.io.formats.cues import own_cues
from latticework.io.formats.json import described_cue, document_of
from latticework.io.formats.page.markup import paragraphs
from latticework.io.formats.page.slots import Slot, slots_and_cues
from latticework.io.formats.page.sound import (
    DELAY_SECONDS,
    FRAME_SECONDS,
    PADDING_SECONDS,
    PEAK_RATE,
    encode_sound,
)
from latticework.io.formats.subtitles.srt import SRT, VTT
from latticework.io.formats.turns import in_turns, labels
from latticework.text import is_han
from latticework.transcript import Cue, Transcript

_PIECE_BYTES = 3 << 18  # of audio in one element: neither we nor the browser hold it all as one string

# Each imports only from those before it. They are joined into one, so no two may declare the same name.
_MODULES = ("words", "history", "player", "reading", "places", "waveforms", "editing", "saving", "controls")
_IMPORT_OR_EXPORT = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def read(path: Path, encoding: str) -> list[Transcript]:
    raise FileError(path, "a page keeps its edits in the browser; open it, and save it as JSON")


def write(transcript: Transcript, limits: CueLimits) -> Iterator[str]:
    """The page, in consecutive pieces. The sound comes last."""
    if (sound := transcript.audio) is None:
        raise LatticeworkError("a page needs the recording, and this transcript has none; give it as audio=")
    if source := transcript.subtitles:
        source = replace(source, cues=tuple(own_cues(transcript, source, limits)))
        transcript = replace(transcript, text=source.text, subtitles=source)
    transcript = in_turns(transcript)
    slots, cues = slots_and_cues(transcript, limits)
    content = _content(transcript, slots, cues, limits)
    style = _source("page.css")
    script = _IMPORT_OR_EXPORT.sub("", "\n".join(_source(f"script/{name}.js") for name in _MODULES))
    before_sound, after_sound = _source("page.html").split("$sound\n")
    with blame(tempfile.gettempdir()), tempfile.TemporaryFile() as mp3:
        peaks = encode_sound(sound, mp3)
        yield Template(before_sound).substitute(
            title=html.escape(transcript.id),
            language=_language(transcript),
            duration=f"{max(transcript.duration, len(peaks) / PEAK_RATE - PADDING_SECONDS):.3f}",
            text="".join(paragraphs(slots)),
            content=content,
            content_hash=_hash(content),
            peaks=_base64(peaks.tobytes()),
            peak_rate=PEAK_RATE,
            frame=FRAME_SECONDS,
            delay=DELAY_SECONDS,
            style=style,
            style_hash=_hash(style),
            script=script,
            script_hash=_hash(script),
        )
        mp3.seek(0)
        while piece := mp3.read(_PIECE_BYTES):
            yield f'<script type="text/plain" class="sound">{_base64(piece)}</script>\n'
    yield after_sound


def _content(transcript: Transcript, slots: list[Slot], cues: list[Cue], limits: CueLimits) -> str:
    """What the script saves from, as JSON in which nothing can end its element."""
    result = document_of(replace(transcript, text="", words=()))
    if transcript.subtitles:
        result["subtitles"]["cues"] = []
    numbers = {id(cue): number for number, cue in enumerate(cues)}
    content = {
        "result": result,
        "opening": transcript.text[: len(transcript.text) - len(transcript.text.lstrip())],
        "slots": [slot.described(numbers) for slot in slots],
        "cues": [described_cue(cue) for cue in cues],
        "labels": labels(transcript) or None,
        "lineWidth": limits.max_line_width or MAX_LINE_WIDTH,
        "syntax": {"srt": SRT.syntax.pattern, "vtt": VTT.syntax.pattern},
    }
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _language(transcript: Transcript) -> str:
    """Browsers choose between the Chinese and the Japanese forms of a character by this."""
    if 10 * len(re.findall("[ぁ-ヺ]", transcript.text)) > len(transcript.words):
        return "ja"
    return "zh" if 2 * sum(is_han(word.word) for word in transcript.words) > len(transcript.words) else "en"


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _hash(source: str) -> str:
    """By these the security policy knows its own script and style, and the browser a page's edits."""
    return _base64(hashlib.sha256(encode(source)).digest())
