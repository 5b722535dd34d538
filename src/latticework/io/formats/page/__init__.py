"""One self-contained web page with a player, the waveform and the text.

`sound` encodes the audio, and `markup` writes the text. page.html, page.css and page.js are the rest.
"""

import base64
import hashlib
import html
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from latticework._runtime.files import blame
from latticework.errors import LatticeworkError
from latticework.io.formats.page.markup import paragraphs
from latticework.io.formats.page.sound import DELAY_SECONDS, FRAME_SECONDS, PEAK_RATE, encode_sound
from latticework.text import is_han
from latticework.transcript import Transcript

_PIECE_BYTES = 3 << 18  # of audio in one element: neither we nor the browser hold it all as one string


def write(transcript: Transcript, limits: object) -> Iterator[str]:
    """The page, in consecutive pieces."""
    if transcript.audio is None:
        raise LatticeworkError("a page needs the recording, and this transcript has none; give it as audio=")
    style, script = _source("page.css"), _source("page.js")
    before_sound, after_sound = _source("page.html").split("$sound\n")
    chinese_words = sum(is_han(word.word) for word in transcript.words)
    with blame(tempfile.gettempdir()), tempfile.TemporaryFile() as mp3:
        peaks = encode_sound(transcript.audio, mp3)
        yield Template(before_sound).substitute(
            title=html.escape(transcript.id),
            language="zh" if 2 * chinese_words > len(transcript.words) else "en",
            duration=f"{transcript.duration:.3f}",
            text="".join(paragraphs(transcript)),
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


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _hash(source: str) -> str:
    """What the page's security policy knows its own script and style by. It allows no others."""
    return _base64(hashlib.sha256(source.encode()).digest())
