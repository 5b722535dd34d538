"""Audio of any container, rate and channel count, read in blocks as mono samples."""

import gc
import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import ArrayLike

from latticework._runtime.files import StrPath, blame
from latticework.errors import FileError, LatticeworkError
from latticework.transcript import LOUDNESS_RATE

# Tags come in every encoding. PyAV 18, the last for Python 3.11, must be told not to mind; 19 cannot be told.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_BLOCK = 1 << 16
_SILENCE = 1e-10
_SAMPLE_RATES = range(1_000, 768_001)
_SEEK_MARGIN = 1.0  # seconds; lossy codecs need the packets before a point to decode it
_HOLE = (0.1, 600.0)  # seconds; a shorter jump in time stamps is jitter, and a longer one a new clock
_EXACT_LENGTH = ("flac", "mov")  # the other formats estimate their length, or may hold a placeholder


@dataclass(frozen=True)
class Recording:
    """An audio or video file, or its stretch from `start` to `end` seconds."""

    path: Path
    start: float = 0.0
    end: float | None = None

    def expected_duration(self) -> float | None:
        """The length in seconds that the header states, if it does."""
        if self.end is not None:
            return self.end - self.start
        if not self.path.is_file():  # a pipe can be read only once
            return None
        with _open(self.path) as container:
            return container.duration / av.time_base - self.start if container.duration else None

    def stated_rate(self) -> int:
        """The sample rate, in Hz, at which the audio was recorded."""
        with _open(self.path) as container:
            codec = _track(container).codec_context
            # Opus always decodes at 48 kHz, and keeps the rate of its input in its header.
            original = int.from_bytes((codec.extradata or b"")[12:16], "little")
            return original if "opus" in codec.name and original in _SAMPLE_RATES else codec.sample_rate

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Mono float32 samples at this rate, a few seconds at a time."""
        with _open(self.path) as container:
            seek_to = max(self.start - _SEEK_MARGIN, 0.0)
            first = round(self.start * sample_rate)
            last = np.inf if self.end is None else round(self.end * sample_rate)
            frames = _decode(container, self.path, seek_to)
            reached = 0
            for position, block in _placed_blocks(frames, _origin(container), sample_rate, seek_to > 0):
                _check_finite(block, self.path)
                reached = position + len(block)
                yield block[max(first - position, 0) : int(min(max(last - position, 0), len(block)))]
                if reached >= last:
                    return
            self._check_length(container, reached / sample_rate)

    def _check_length(self, container: InputContainer, seconds: float) -> None:
        if seconds <= self.start:
            raise FileError(self.path, "it holds no audio" + f" after {self.start:g} s" * (self.start > 0))
        stream = _track(container)
        if container.format.name.startswith(_EXACT_LENGTH) and stream.duration and stream.time_base:
            stated = float(stream.duration * stream.time_base)
            if seconds < stated - 0.5:
                raise FileError(self.path, f"it is cut short: {seconds:.1f} s of {stated:.1f} s are there")


class Resampler:
    """Changes the rate of mono float32 samples, block by block. Where they are cut makes no difference."""

    def __init__(self, given_rate: int, sample_rate: int) -> None:
        self._given_rate, self._filter = given_rate, av.AudioResampler(rate=sample_rate, threads=1)
        self._is_needed = given_rate != sample_rate

    def convert(self, samples: np.ndarray) -> np.ndarray:
        if not (self._is_needed and len(samples)):
            return samples
        return self._filtered(_as_frame(samples, self._given_rate))

    def flush(self) -> np.ndarray:
        """The last few samples, which waited for what might follow them."""
        return self._filtered(None)

    def _filtered(self, frame: av.AudioFrame | None) -> np.ndarray:
        blocks = [block.to_ndarray()[0] for block in self._filter.resample(frame)]
        return np.concatenate([np.empty(0, np.float32), *blocks])


@dataclass(frozen=True)
class Samples:
    """Mono float32 audio in memory."""

    samples: np.ndarray
    sample_rate: int

    def expected_duration(self) -> float:
        return len(self.samples) / self.sample_rate

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Mono float32 samples at this rate, a few seconds at a time."""
        starts = range(0, len(self.samples), _BLOCK)
        pieces = (Samples(self.samples[start : start + _BLOCK], self.sample_rate) for start in starts)
        return resampled(pieces, sample_rate)


Source: TypeAlias = Recording | Samples
Audio: TypeAlias = StrPath | Source | ArrayLike


def as_source(audio: Audio, sample_rate: int | None = None) -> Source:
    """Take a path, or samples with their rate: floats or PCM, [N], [N, channels] or [channels, N]."""
    if isinstance(audio, Recording | Samples):
        return audio
    if isinstance(audio, str | os.PathLike):
        return Recording(Path(audio))
    if sample_rate is None:
        raise LatticeworkError("an array of samples needs sample_rate=")
    rate = checked_rate(sample_rate)
    return Samples(mono_samples(np.asarray(audio)), rate)


def checked_rate(sample_rate: int) -> int:
    if sample_rate not in _SAMPLE_RATES:
        raise LatticeworkError(f"sample_rate is {sample_rate!r}, and must be whole Hz from 1,000 to 768,000")
    return int(sample_rate)


def mono_samples(given: np.ndarray, channel_axis: int | None = None) -> np.ndarray:
    """float32 [N] from floats or PCM. Of two axes, the channels are by default the shorter."""
    if given.dtype.kind not in "iuf" or given.ndim not in (1, 2):
        raise LatticeworkError(
            f"audio must be a path or samples in 1 or 2 axes, not {given.dtype} {given.shape}"
        )
    samples = given.astype(np.float32, copy=False)
    if given.dtype.kind != "f":
        # Python's own integers arrive as 64 bits wide, and nobody records those: they are 16-bit samples.
        full_scale = 2.0 ** (8 * given.itemsize - 1) if given.itemsize < 8 else 2.0**15
        samples = samples / full_scale - (given.dtype.kind == "u")
    if samples.ndim == 2:
        axis = np.argmin(samples.shape) if channel_axis is None else channel_axis
        samples = samples.mean(axis=axis) if samples.size else samples.ravel()
    if not np.isfinite(samples).all():
        raise LatticeworkError("the audio holds NaN or infinite samples")
    return np.ascontiguousarray(samples)


def resampled(pieces: Iterable[Samples], sample_rate: int) -> Iterator[np.ndarray]:
    """Consecutive pieces of one rate as blocks at this rate."""
    resampler = None
    for piece in pieces:
        resampler = resampler or Resampler(piece.sample_rate, sample_rate)
        yield resampler.convert(piece.samples)
    if resampler and len(last := resampler.flush()):
        yield last


def read_audio(audio: Audio, sample_rate: int) -> np.ndarray:
    """All of a file as mono float32 samples at this rate."""
    return np.concatenate([np.empty(0, np.float32), *as_source(audio).blocks(sample_rate)])


def loudness(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """The power in dB below full scale, float32, `LOUDNESS_RATE` values a second. Silence is -100.

    The signal is differenced first, so that hum and a constant offset count little and consonants count.
    """
    hop = sample_rate // LOUDNESS_RATE
    change = np.zeros(len(samples) + -len(samples) % hop, np.float32)
    change[1 : len(samples)] = np.diff(samples)
    steps = change.reshape(-1, hop)
    return 10 * np.log10(np.einsum("ij,ij->i", steps, steps) / hop + np.float32(_SILENCE))


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    with blame(path), path.open("rb") as file:
        if not file.peek(1):
            raise FileError(path, "the file is empty")
        # Looking for DTS in a WAV takes longer than reading a clip does.
        options = {"max_probe_packets": "1"} if file.peek(12)[8:12] == b"WAVE" else {}
        with open_container(file, path, options) as container:
            yield container


@contextmanager
def open_container(file: Any, name: StrPath, options: dict[str, str]) -> Iterator[InputContainer]:
    """`file` needs only `read`. FFmpeg's errors, also those of later reads, become faults of `name`."""
    # With no protocol allowed, a playlist cannot make FFmpeg open other files or addresses.
    options = {**options, "protocol_whitelist": "none"}
    try:
        with av.open(file, "r", container_options=options, **_ANY_TAGS) as container:
            if not container.streams.audio:
                raise FileError(name, "it has no audio track")
            if _track(container).codec_context is None:
                raise FileError(name, "FFmpeg has no decoder for its audio track")
            yield container
    except av.FFmpegError as error:
        raise FileError(name, f"it is not audio that can be read ({error.strerror})") from error


def decoded_blocks(container: InputContainer, name: StrPath) -> Iterator[Samples]:
    """The samples of each packet as soon as it is read, all at the rate of the first."""
    frames = _decode(container, name, 0.0)
    for first in itertools.islice(frames, 1):
        rate = first.sample_rate
        for _, block in _placed_blocks(itertools.chain([first], frames), _origin(container), rate, size=None):
            _check_finite(block, name)
            yield Samples(block, rate)


def _check_finite(block: np.ndarray, name: StrPath) -> None:
    if not np.isfinite(block).all():
        raise FileError(name, "the audio holds NaN or infinite samples")


def _track(container: InputContainer) -> av.AudioStream:
    tracks = container.streams.audio
    return next((track for track in tracks if track.disposition & track.disposition.default), tracks[0])


def _origin(container: InputContainer) -> float:
    """The time stamp, in seconds, that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def _decode(container: InputContainer, path: StrPath, seek_to: float) -> Iterator[av.AudioFrame]:
    stream = _track(container)
    if seek_to and stream.time_base:
        container.seek(int((_origin(container) + seek_to) / stream.time_base), stream=stream)
    damaged = 0
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.FFmpegError:  # players skip these too; joined MP3 files have one at each joint
            damaged += 1
    if damaged:
        logging.getLogger("latticework").warning("%s: skipped %d damaged audio packets", path, damaged)


def _placed_blocks(
    frames: Iterable[av.AudioFrame],
    origin: float,
    sample_rate: int,
    sought: bool = False,
    size: int | None = _BLOCK,
) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of mono samples, each with the index of its first sample on the player's clock.

    A block waits until it has `size` samples. With None, each frame gives one at once.
    """
    position = None if sought else 0
    for _, run in itertools.groupby(_fill_holes(frames, None if sought else origin), _signal_kind):
        first = next(run)
        if position is None:
            position = round(((first.time or 0.0) - origin) * sample_rate)
        # FFmpeg's own mix to mono guesses a loudspeaker for each channel, and drops some of them.
        resampler = av.AudioResampler("flt", rate=sample_rate, frame_size=size, threads=1)
        mix = np.full(first.layout.nb_channels, 1 / first.layout.nb_channels, np.float32)
        try:
            for frame in itertools.chain([first], run, [None]):
                for block in resampler.resample(frame):
                    yield position, np.einsum("ij,j->i", block.to_ndarray().reshape(-1, len(mix)), mix)
                    position += block.samples
        finally:
            _free(resampler)


def _free(resampler: av.AudioResampler) -> None:
    """Its private graph and filters refer to each other. Till the collector came, each would hold 300 kB."""
    graphs = [part for part in gc.get_referents(resampler) if isinstance(part, av.filter.Graph)]
    for filters in gc.get_referents(*graphs):
        if isinstance(filters, list | dict):
            filters.clear()


def _signal_kind(frame: av.AudioFrame) -> tuple[str, str, int]:
    """A resampler serves one kind, and a broadcast or a joined file can change it midway."""
    return frame.format.name, frame.layout.name, frame.sample_rate


def _fill_holes(frames: Iterable[av.AudioFrame], expected: float | None) -> Iterator[av.AudioFrame]:
    """Put silence where the time stamps skip ahead, so that words keep in step with the picture."""
    for frame in frames:
        if (time := frame.time) is not None:
            if expected is not None and _HOLE[0] < time - expected < _HOLE[1]:
                silence = np.zeros(round((time - expected) * frame.sample_rate), np.float32)
                yield _as_frame(silence, frame.sample_rate)
            expected = time + frame.samples / frame.sample_rate
        yield frame


def _as_frame(samples: np.ndarray, sample_rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = sample_rate
    return frame
