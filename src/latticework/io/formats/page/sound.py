"""The page's audio and its waveform.

The audio is MP3, which every browser plays (unlike Opus or AAC), as frames of one size with no header.
Browsers find a time by its share of the file's bytes, so a header made seeks drift by 144 ms in three hours.
Without one they are exact at any length.
"""

import atexit
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import av
import numpy as np

from latticework._runtime.files import blame
from latticework._runtime.threads import read_ahead
from latticework.errors import FileError
from latticework.io.audio import Recording
from latticework.transcript import Sound

_SAMPLE_RATE = 16_000

PEAK_RATE = 100
"""Values of the waveform per second."""
FRAME_SECONDS = 576 / _SAMPLE_RATE
DELAY_SECONDS = 1105 / _SAMPLE_RATE
"""The silence that encoding and decoding put before the sound."""
PADDING_SECONDS = 0.2
"""The silence that we put after it: browsers need a few frames to recognise the format."""

_BIT_RATE = 24_000  # a frame is a whole count of bytes at these two rates
_OPTIONS = {
    "compression_level": "7",  # twice as fast as LAME's default
    "reservoir": "0",  # frames that borrow bits from earlier ones are silent after a seek
}
_HOP = _SAMPLE_RATE // PEAK_RATE


def replayable(recording: Recording) -> Recording:
    """A recording that can be read twice: a pipe is copied to a file that lasts as long as the process."""
    if not _is_pipe(recording.path):
        return recording
    with blame(recording.path), recording.path.open("rb") as pipe:
        folder = tempfile.mkdtemp(prefix="latticework-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        with (copy := Path(folder, recording.path.name)).open("wb") as file:
            shutil.copyfileobj(pipe, file)
    return replace(recording, path=copy)


def _is_pipe(path: Path) -> bool:
    return path.exists() and not path.is_file()


def encode_sound(sound: Sound, file: IO[bytes]) -> np.ndarray:
    """Write the sound as MP3, a block at a time. Returns its peaks: uint8, `PEAK_RATE` a second."""
    if isinstance(sound, Recording) and _is_pipe(sound.path):
        raise FileError(sound.path, "a pipe can be read only once; give the page its sound with audio=")
    peaks, loudest = [], 1.0
    with av.open(file, "w", format="mp3", options={"write_xing": "0", "id3v2_version": "0"}) as container:
        stream = container.add_stream("libmp3lame", _SAMPLE_RATE, _OPTIONS, layout="mono", bit_rate=_BIT_RATE)
        for block in read_ahead(_whole_hops(sound.blocks(_SAMPLE_RATE))):
            peaks.append(np.abs(block).reshape(-1, _HOP).max(axis=1))
            loudest = max(loudest, float(peaks[-1].max()))  # floats can lie beyond full scale
            frame = av.AudioFrame.from_ndarray(block[None] / loudest, "fltp", "mono")
            frame.sample_rate = _SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return _heights(np.concatenate(peaks))


def _whole_hops(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same samples in blocks of whole hops, and a moment of silence."""
    rest = np.empty(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        if whole := len(rest) - len(rest) % _HOP:
            yield rest[:whole]
            rest = rest[whole:]
    yield np.pad(rest, (0, round(PADDING_SECONDS * _SAMPLE_RATE) - len(rest)))


def _heights(peaks: np.ndarray) -> np.ndarray:
    """A quiet recording fills the picture too, and a slammed door does not flatten the speech."""
    full = max(float(np.quantile(peaks, 0.995)), 1e-3)
    return (255 * np.minimum(peaks / full, 1) ** 0.75).astype(np.uint8)
