"""What the first bytes of a file or a pipe say of its kind and its length.

For a file that is cut short, FFmpeg gives some formats the duration of what is left, and it does not tell a
stated duration from its own estimate, or from a streaming writer's placeholder.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import av

from latticework.io.audio.pcm import LONGEST_HEADER, Peek, read_wav_header, true_length

_FRAME_COUNT = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f]|VBRI.{10})(.{4})", re.DOTALL)
_SYNCS = {
    "mp3": re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    "mp2": re.compile(rb"\xff[\xf4\xf5\xfc\xfd]"),
    "aac": re.compile(rb"\xff[\xf0\xf1\xf8\xf9]"),
    "eac3": re.compile(rb"\x0b\x77"),
}
_FEW_FRAMES = 4096, 16384  # bytes, at a low and at a high bit rate
_TS_PACKET = 188
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def stated_size(peek: Peek) -> int | None:
    """The bytes that a whole file has at least, if its header says so."""
    if wav := read_wav_header(peek):
        return wav.length and wav.size + wav.length
    start, length = 0, 0
    match peek(4):
        case b"RIFF":  # AVI
            start, length = 8, _number(peek, 4, "<I")
        case b"FORM" | b"RIFX":  # AIFF, and big-endian WAV
            start, length = 8, _number(peek, 4, ">I")
        case b"riff":  # Wave64
            length = _number(peek, 16, "<Q")
        case b".snd":
            start, length = _number(peek, 4, ">I"), _number(peek, 8, ">I")
        case b"caff":
            start, length = next(_caf_data(peek), (0, 0))
        case b"\x1aE\xdf\xa3":  # Matroska: a header, and then one segment that holds everything
            start, length = _ebml_element(peek, sum(_ebml_element(peek, 0)))
        case b"0&\xb2u" if (at := peek(1024).find(_ASF_FILE_PROPERTIES)) > 0:
            is_broadcast = _number(peek, at + 88, "<I") & 1
            length = 0 if is_broadcast else _number(peek, at + 40, "<Q")
        case b"FLV\1" if (at := peek(1024).find(b"\0\x08filesize\0")) > 0:
            length = _number(peek, at + 11, ">d")
    return start + int(length) if true_length(length) else None


def mp3_frames(peek: Peek) -> int:
    """The count of frames in an MP3's Xing, Info or VBRI header, or 0."""
    start = 0
    while start < LONGEST_HEADER and (tag := peek(start + 10)[start:]).startswith(b"ID3"):
        start += 10 + sum(byte % 128 << 7 * place for place, byte in enumerate(tag[:5:-1]))
    found = start < LONGEST_HEADER and _FRAME_COUNT.search(peek(start + 64), start)
    return int.from_bytes(found[1]) if found else 0


def has_frames(peek: Peek) -> bool:
    """Whether this is a stream with no signature, as a radio's is, which may begin in the middle of a frame.

    Raw samples look like a frame now and then, but not like several in a row that a decoder accepts.
    """
    return any(_is_framed(peek(size)) for size in _FEW_FRAMES)


def _is_framed(head: bytes) -> bool:
    if any(head[at::_TS_PACKET].startswith(b"G" * 16) for at in range(_TS_PACKET)):
        return True
    for codec, sync in _SYNCS.items():
        decoder, kinds = av.CodecContext.create(codec, "r"), Counter[object]()
        for packet in decoder.parse(head) + decoder.parse(None):
            if sync.match(content := bytes(packet)):
                with suppress(av.FFmpegError):
                    kinds[content[:2]] += packet.size * bool(decoder.decode(packet))
        if 2 * max(kinds.values(), default=0) > len(head):
            return True
    return False


def _number(peek: Peek, at: int, layout: str) -> int:
    size = struct.calcsize(layout)
    return struct.unpack(layout, peek(at + size)[at:].ljust(size, b"\0"))[0]


def _ebml_element(peek: Peek, at: int) -> tuple[int, int]:
    """Where the content of an element with an id of four bytes begins, and its length, or 0 (RFC 8794)."""
    if at > LONGEST_HEADER:
        return 0, 0
    width = 9 - _number(peek, at + 4, "B").bit_length()
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(peek(at + 4 + width)[at + 4 :]) & unknown
    return at + 4 + width, 0 if length == unknown else length


def _caf_data(peek: Peek) -> Iterator[tuple[int, int]]:
    start = 20
    while start < LONGEST_HEADER and len(head := peek(start)) == start:
        name, length = struct.unpack(">4sQ", head[-12:])
        if name == b"data":
            yield start, length
        start += length + 12
