"""Audio that arrives through a pipe, passed on with no more delay than its format imposes."""

import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np

from latticework._runtime.files import blame
from latticework.errors import FileError, LatticeworkError
from latticework.io.audio import Samples, checked_rate, decoded_blocks, open_container
from latticework.io.audio.pcm import Pcm, Plausibility, is_wild, read_wav_header

STANDARD_INPUT = Path("-")

_READ = 1 << 13  # bytes
_SIGNATURE = 12
_TELLING = 4096  # bytes, which hold a few frames of any compressed stream
_CONTAINER = re.compile(
    rb"RIF[FX]|RF64|riff|OggS|fLaC|ID3|\x1aE\xdf\xa3|FORM|caff|\.snd|FLV\x01|nut/|NIST|#!AMR|wvpk|0&\xb2u"
    rb"|....(?:ftyp|styp|moov)|G[@`]\x11|G[@`]\x00[\x10-\x1f]\x00\x00\xb0",
    re.DOTALL,
)
_FRAME_SYNC = re.compile(
    rb"\xff[\xe2\xe3\xf0-\xf3\xf9-\xfb\xfc\xfd]"
)  # MP3 or AAC, and now and then a sample
_QUICK_START = {"analyzeduration": "50000", "fpsprobesize": "0"}  # microseconds, and frames of video
_ADVICE = "pipe WAV instead, or describe 16-bit samples with --sample-rate and --channels"


class _Input:
    """A pipe whose first bytes can be looked at. A read waits only until there is something."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._head = file, bytearray()

    def peek(self, size: int) -> bytes:
        while len(self._head) < size and (more := self._file.read(_READ)):
            self._head += more
        return bytes(self._head[:size])

    def read(self, size: int) -> bytes:
        if not self._head:
            return self._file.read(size)
        content = bytes(self._head[:size])
        del self._head[:size]
        return content


class MisreadError(FileError):
    """The samples so far were not what they were taken for, so no words should be made of them."""


def is_file(path: Path) -> bool:
    return path != STANDARD_INPUT and path.is_file()


def arriving_audio(path: Path, raw: Pcm | None = None) -> Iterator[Samples]:
    """Blocks of one rate, as soon as they are there. A fault is raised after all that came before it.

    `raw` describes samples with no header. Without it they are taken as `Pcm()`, unless they look otherwise.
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
        start = file.tell() if file.seekable() else None
        source = _Input(file)
        if not source.peek(1):
            raise FileError(name, "it ended before any audio came")
        if header := read_wav_header(source.peek):
            source.read(header.size)
            yield from _pcm_blocks(source, name, header.pcm, header.length)
        elif _CONTAINER.match(source.peek(_SIGNATURE)) or (raw is None and _is_compressed(source)):
            if start is not None:
                file.seek(start)  # a file's index may be at its end
            yield from _container_blocks(source if start is None else file, name)
        elif raw is None:
            yield from _if_plausible(_pcm_blocks(source, name, Pcm()), name)
        else:
            yield from _pcm_blocks(source, name, raw)


def _opened(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Unbuffered, since a buffer waits until it is full."""
    if path != STANDARD_INPUT:
        return path.open("rb", buffering=0)
    return nullcontext(sys.stdin.buffer.raw)  # type: ignore[union-attr]


def _is_compressed(source: _Input) -> bool:
    """For streams with no signature: a radio's may even begin in the middle of a frame."""
    if _FRAME_SYNC.match(sync := source.peek(2)) and source.peek(_TELLING).count(sync) > 2:
        return True
    head = source.peek(_TELLING // 2)
    return is_wild(Pcm().samples(head[: len(head) // 2 * 2]))


def _pcm_blocks(source: _Input, name: str, pcm: Pcm, length: int | None = None) -> Iterator[Samples]:
    pending, done = b"", 0
    while done != length and (content := source.read(_READ if length is None else min(_READ, length - done))):
        pending, done = pending + content, done + len(content)
        whole = len(pending) - len(pending) % pcm.frame_size
        try:
            block = Samples(pcm.samples(pending[:whole]), checked_rate(pcm.sample_rate))
        except LatticeworkError as error:
            raise FileError(name, str(error)) from None
        pending = pending[whole:]
        yield block
    if pending:
        seconds = done // pcm.frame_size / pcm.sample_rate
        raise FileError(name, f"it ends in the middle of a sample, after {seconds:.1f} s")
    if not done:
        raise FileError(name, "it holds no audio")


def _if_plausible(blocks: Iterator[Samples], name: str) -> Iterator[Samples]:
    plausibility = Plausibility()

    def check(samples: np.ndarray, is_last: bool) -> None:
        if objection := plausibility.objection(samples, is_last):
            raise MisreadError(name, f"it has no header, and {objection}; {_ADVICE}")

    for block in blocks:
        check(block.samples, is_last=False)
        yield block
    check(np.empty(0, np.float32), is_last=True)


def _container_blocks(source: "_Input | IO[bytes]", name: str) -> Iterator[Samples]:
    advice = _ADVICE
    if isinstance(source, _Input) and source.peek(8)[4:] == b"ftyp":
        advice = "an MP4 or M4A with its index at the end cannot be piped, so give the file's name"
    is_empty = True
    try:
        with open_container(source, name, _QUICK_START) as container:
            for block in decoded_blocks(container, name):
                is_empty = False
                yield block
    except FileError as error:
        raise (FileError(name, f"{error.cause}; {advice}") if is_empty else error) from None
    if is_empty:
        raise FileError(name, f"it holds no audio that can be read; {advice}")
