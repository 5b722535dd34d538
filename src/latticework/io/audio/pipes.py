"""Audio that arrives through a pipe, passed on with no more delay than its format imposes."""

import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from latticework._runtime.files import blame
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio.container import Input, Promise, open_track
from latticework.io.audio.headers import has_frames
from latticework.io.audio.mixing import Mixer
from latticework.io.audio.pcm import Pcm, read_wav_header
from latticework.io.audio.samples import Samples, checked_rate

STANDARD_INPUT = Path("-")
NEEDS_RATE = (
    "it has no header; give WAV instead, or describe 16-bit samples with --sample-rate and --channels"
)

_READ = 1 << 13  # bytes
_CONTAINER = re.compile(
    rb"RIF[FX]|RF64|BW64|riff|OggS|fLaC|ID3|\x1aE\xdf\xa3|FORM|caff|\.snd|FLV\x01|nut/|NIST|#!AMR|wvpk|0&\xb2u"
    rb"|\0\0\x01\xba|....(?:ftyp|styp|moov)|G[@`]\x11|G[@`]\x00[\x10-\x1f]\x00\x00\xb0",
    re.DOTALL,
)
_QUICK_START = {"analyzeduration": "50000", "fpsprobesize": "0"}  # microseconds, and frames of video


def is_file(path: Path) -> bool:
    return path != STANDARD_INPUT and path.is_file()


def has_signature(source: Input) -> bool:
    """Containers are known by their first bytes, since raw samples can pass for MP3 with FFmpeg."""
    return _CONTAINER.match(source.peek(12)) is not None


def arriving_audio(path: Path, raw: Pcm | None = None) -> Iterator[Samples]:
    """Blocks of one rate, as soon as they are there. A fault is raised after all that came before it.

    `raw` describes samples that have no header. Without it they are refused.
    """
    if path != STANDARD_INPUT:
        with blame(path):
            path.stat()
        return _blocks(path, str(path), raw)
    if sys.stdin is None or sys.stdin.isatty():
        raise LatticeworkError("- reads a pipe, as in: ffmpeg -i INPUT -f wav - | latticework transcribe -")
    return _blocks(path, "standard input", raw)


def _blocks(path: Path, name: str, raw: Pcm | None) -> Iterator[Samples]:
    with blame(name), _opened(path) as file:
        source = Input(file)
        if not source.peek(1):
            raise FileError(name, "it ended before any audio came")
        # FFmpeg would wait for 64 KB of a WAV, which is two seconds of speech.
        if (wav := read_wav_header(source.peek)) and wav.pcm:
            promise = Promise(source)
            source.read(wav.size)
            yield from _pcm_blocks(source, name, wav.pcm, wav.length, promise)
        elif has_signature(source) or (raw is None and has_frames(source.peek)):
            yield from _container_blocks(source, name)
        elif raw is None:
            raise FileError(name, NEEDS_RATE)
        else:
            yield from _pcm_blocks(source, name, raw)


def _opened(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Unbuffered, since a buffer waits until it is full."""
    if path != STANDARD_INPUT:
        return path.open("rb", buffering=0)
    return nullcontext(sys.stdin.buffer.raw)  # type: ignore[union-attr]


def _pcm_blocks(
    source: Input, name: str, pcm: Pcm, length: int | None = None, promise: Promise | None = None
) -> Iterator[Samples]:
    pending, done = b"", 0
    try:
        mixer = Mixer(checked_rate(pcm.sample_rate))
        while done != length and (content := source.read(min(_READ, length - done) if length else _READ)):
            pending, done = pending + content, done + len(content)
            whole = len(pending) - len(pending) % pcm.frame_size
            yield Samples(mixer.mix(pcm.samples(pending[:whole])), pcm.sample_rate)
            pending = pending[whole:]
    except LatticeworkError as error:
        raise FileError(name, str(error)) from None
    seconds = done // pcm.frame_size / pcm.sample_rate
    if promise and done != length:
        promise.check_size(name, seconds)
    if pending:
        raise FileError(name, f"it ends in the middle of a sample, after {seconds:.1f} s")
    if not done:
        raise FileError(name, "it holds no audio")


def _container_blocks(source: Input, name: str) -> Iterator[Samples]:
    promise, seconds = Promise(source), 0.0
    is_piped_mp4 = source.peek(8)[4:] == b"ftyp" and not source.can_seek
    try:
        with open_track(source, name, **_QUICK_START) as track:
            for block, rate in track.blocks(None, is_live=True):
                seconds += len(block) / rate
                yield Samples(block, rate)
            if not seconds:
                raise FileError(name, "it holds no audio that can be read")
            promise.check(track, seconds)
    except FileError as error:
        if seconds or not is_piped_mp4:
            raise
        advice = "an MP4 or M4A with its index at the end cannot be piped, so give the file's name"
        raise FileError(name, f"{error.cause}; {advice}") from None
