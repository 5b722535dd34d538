"""Uncompressed samples in a pipe: how they are laid out, and whether unlabelled ones are as we assume."""

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latticework.io.audio import mono_samples

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE  # WAV's format tags
_PLACEHOLDER = 0x7FFF0000  # a writer that cannot seek back states a length of 0, or at least this
_LONGEST_HEADER = 1 << 24

_FRAME, _BLOCK = 500, 16_000  # samples
_FEWEST_BLOCKS, _ENOUGH_BLOCKS = 2, 4
_SWING = 15.0  # the power of a block's loudest frame over its quietest, if it holds speech
_WILD = 1 / 3  # of full scale. No recording keeps such an offset, such steps, or twice this level
# Audio of 44.1 or 48 kHz that is taken for 16 kHz has next to nothing above 3 kHz.
_TREBLE = 10 ** (-15 / 10)


class Pcm(NamedTuple):
    """Interleaved little-endian samples of `width` bytes. The defaults are assumed where nothing is known."""

    sample_rate: int = 16_000
    channels: int = 1
    width: int = 2
    is_float: bool = False

    @property
    def frame_size(self) -> int:
        """The bytes of one sample of each channel."""
        return self.channels * self.width

    def samples(self, content: bytes) -> np.ndarray:
        """Mono float32, from whole frames."""
        if self.width == 3:
            values = np.pad(np.frombuffer(content, np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view("<i4")
        else:
            kind = "f" if self.is_float else "u" if self.width == 1 else "i"
            values = np.frombuffer(content, f"<{kind}{self.width}")
        return mono_samples(values.reshape(-1, self.channels), channel_axis=1)


class WavHeader(NamedTuple):
    """The samples begin at byte `size`, and take `length` bytes. None means all that follows."""

    pcm: Pcm
    size: int
    length: int | None


def read_wav_header(peek: Callable[[int], bytes]) -> WavHeader | None:
    """The header of an uncompressed WAV, or None. `peek(n)` gives the first n bytes, or all that there are.

    FFmpeg would wait for 64 KB, which is two seconds of speech, and would stop at the placeholder's length.
    """
    if peek(4) not in (b"RIFF", b"RF64") or peek(12)[8:] != b"WAVE":
        return None
    pcm, start = None, 20
    while start < _LONGEST_HEADER and len(head := peek(start)) == start:
        name, length = struct.unpack("<4sI", head[-8:])
        if name == b"data":
            return pcm and WavHeader(pcm, start, length if 0 < length < _PLACEHOLDER else None)
        if name == b"fmt ":
            pcm = _wav_layout(peek(start + min(length, 40))[start:].ljust(40, b"\0"))
        start += length + length % 2 + 8
    return None


def _wav_layout(chunk: bytes) -> Pcm | None:
    tag, channels, rate, frame_size, subformat = struct.unpack_from("<HHI4xH10xH", chunk)
    tag = subformat if tag == _EXTENSIBLE else tag
    for width in {_INTEGER: (1, 2, 3, 4), _FLOAT: (4, 8)}.get(tag, ()):
        if channels and frame_size == channels * width:
            return Pcm(rate, channels, width, tag == _FLOAT)
    return None


def is_wild(samples: np.ndarray) -> bool:
    """Whether these look like other bytes that were read as 16-bit samples."""
    if len(samples) < 2:
        return False
    return bool(max(abs(samples.mean()), abs(np.diff(samples)).mean(), abs(samples).mean() / 2) > _WILD)


class Plausibility:
    """Looks at the first seconds of sound for signs that they are not 16-bit mono at 16 kHz."""

    def __init__(self) -> None:
        self._pending = np.empty(0, np.float32)
        self._sound: list[np.ndarray] = []

    def objection(self, samples: np.ndarray, is_last: bool = False) -> str | None:
        """Take the next samples. Once there are enough to tell, say what is wrong, if anything is."""
        if len(self._sound) == _ENOUGH_BLOCKS:
            return None
        self._pending = np.concatenate([self._pending, samples])
        if len(self._pending) >= _BLOCK:
            block, self._pending = np.split(self._pending, [_BLOCK])
            powers = np.diff(block.reshape(-1, _FRAME)).var(axis=1)
            if is_wild(block) or powers.max() > _SWING * powers.min():
                self._sound.append(block)
        is_enough = len(self._sound) >= (_FEWEST_BLOCKS if is_last else _ENOUGH_BLOCKS)
        return _objection(self._sound) if is_enough else None


def _objection(blocks: list[np.ndarray]) -> str | None:
    if 2 * sum(map(is_wild, blocks)) >= len(blocks):
        return "does not look like 16-bit samples"
    sound = np.concatenate(blocks)
    # In stereo, a sample is much nearer to its twin in the other channel, or to its own channel's next.
    to_twin, to_other = np.square(np.diff(sound)[:-1]).reshape(-1, 2).mean(axis=0)
    if 4 * min(to_twin, np.square(sound[2:] - sound[:-2]).mean()) < to_other:
        return "seems to have two channels"
    spectra = abs(np.fft.rfft(np.diff(sound.reshape(-1, _FRAME)) * np.hanning(_FRAME - 1))) ** 2
    powers = spectra.sum(axis=1)
    loud = powers > np.median(powers)
    treble = spectra[loud, spectra.shape[1] * 3 // 8 :].sum(axis=1) / powers[loud]
    return "seems to have a rate far above 16 kHz" if loud.any() and treble.mean() < _TREBLE else None
