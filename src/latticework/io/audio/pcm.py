"""Uncompressed samples, and the WAV header that describes them."""

import struct
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from latticework.io.audio.samples import float_samples

Peek: TypeAlias = Callable[[int], bytes]
"""Gives the first n bytes, or all that there are."""

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE  # WAV's format tags
LONGEST_HEADER = 1 << 24


class Pcm(NamedTuple):
    """Interleaved little-endian samples of `width` bytes."""

    sample_rate: int
    channels: int = 1
    width: int = 2
    is_float: bool = False

    @property
    def frame_size(self) -> int:
        """The bytes of one sample of each channel."""
        return self.channels * self.width

    def samples(self, content: bytes) -> np.ndarray:
        """float32 [N, channels], from whole frames."""
        if self.width == 3:
            values = np.pad(np.frombuffer(content, np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view("<i4")
        else:
            kind = "f" if self.is_float else "u" if self.width == 1 else "i"
            values = np.frombuffer(content, f"<{kind}{self.width}")
        return float_samples(values.reshape(-1, self.channels))


class WavHeader(NamedTuple):
    """The samples begin at byte `size`, and take `length` bytes. None means all that follows.

    `pcm` is None where they are compressed.
    """

    pcm: Pcm | None
    size: int
    length: int | None


def read_wav_header(peek: Peek) -> WavHeader | None:
    if peek(4) not in (b"RIFF", b"RF64", b"BW64") or peek(12)[8:] != b"WAVE":
        return None
    pcm, wide_length, start = None, None, 20
    while start < LONGEST_HEADER and len(head := peek(start)) == start:
        name, length = struct.unpack("<4sI", head[-8:])
        if name == b"data":
            return WavHeader(pcm, start, true_length(length if wide_length is None else wide_length))
        if name == b"fmt ":
            pcm = _wav_layout(peek(start + min(length, 40))[start:].ljust(40, b"\0"))
        elif name == b"ds64":
            wide_length = int.from_bytes(peek(start + 16)[start + 8 :], "little")
        start += length + length % 2 + 8
    return None


def _wav_layout(chunk: bytes) -> Pcm | None:
    tag, channels, rate, frame_size, subformat = struct.unpack_from("<HHI4xH10xH", chunk)
    tag = subformat if tag == _EXTENSIBLE else tag
    for width in {_INTEGER: (1, 2, 3, 4), _FLOAT: (4, 8)}.get(tag, ()):
        if channels and frame_size == channels * width:
            return Pcm(rate, channels, width, tag == _FLOAT)
    return None


def true_length(length: int) -> int | None:
    """A writer that cannot seek back states 0, or a number at or just below the largest that may fit."""
    is_placeholder = any(-(1 << 12) < 2**bits - length < 2**bits // 120 for bits in (30, 31, 32))
    return length if 0 < length < 2**48 and not is_placeholder else None
