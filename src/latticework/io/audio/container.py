"""Decoding a container with FFmpeg, and placing its sound on the clock that a player shows."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from latticework._runtime.files import StrPath
from latticework.errors import FileError
from latticework.io.audio.headers import mp3_frames, stated_size
from latticework.io.audio.mixing import Mixer
from latticework.io.audio.pcm import read_wav_header
from latticework.io.audio.samples import BLOCK

_READ = 1 << 13  # bytes
_STATES_DURATION = ("flac", "mov", "nistsphere", "ape", "tta", "wv")
_PADDING = 64  # bytes by which writers miscount: a pad byte, or a header that counts itself

# FFmpeg's own thresholds, in seconds: aresample's min_hard_comp, dts_delta_threshold and dts_error_threshold.
_JITTER, NEW_CLOCK, _WILD_STAMP = 0.1, 10.0, 30 * 3600.0


class Input:
    """A file or a pipe whose first bytes can be looked at. A read waits only until there is something."""

    def __init__(self, file: IO[bytes], limit: float = math.inf) -> None:
        """It begins where `file` stands, and ends after `limit` bytes."""
        self._file, self._limit, self._head, self._count = file, limit, bytearray(), 0
        self.can_seek = file.seekable() and limit == math.inf
        self._start = file.tell() if self.can_seek else 0

    def peek(self, size: int) -> bytes:
        while len(self._head) < size and (more := self._more(_READ)):
            self._head += more
        return bytes(self._head[:size])

    def read(self, size: int) -> bytes:
        if not self._head:
            return self._more(size)
        content = bytes(self._head[:size])
        del self._head[:size]
        return content

    def rewound(self) -> "Input | IO[bytes]":
        """The file itself where it can seek, since its index may be at its end."""
        if not self.can_seek:
            return self
        self._file.seek(self._start)
        return self._file

    def size(self) -> int:
        """All of its bytes. The rest of a pipe is read for this, and lost."""
        if self.can_seek:
            return self._file.seek(0, 2) - self._start
        while self._more(_READ):
            pass
        return self._count

    def _more(self, size: int) -> bytes:
        content = self._file.read(int(min(size, self._limit - self._count)))
        self._count += len(content)
        return content


class Track:
    """The audio track that a player would choose."""

    def __init__(self, container: InputContainer, name: StrPath) -> None:
        tracks = container.streams.audio
        if not tracks:
            raise FileError(name, "it has no audio track")
        self.stream = next(
            (each for each in tracks if each.disposition & each.disposition.default), tracks[0]
        )
        if self.stream.codec_context is None:
            raise FileError(name, "FFmpeg has no decoder for its audio track")
        self.container, self.name = container, name
        self.origin = (container.start_time or 0) / av.time_base  # the time stamp that a player shows as 0:00
        self.is_broadcast = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._pictures = 0.0  # seconds of video that have gone by

    def blocks(
        self, sample_rate: int | None, channel: int | None = None, seek_to: float = 0.0, is_live: bool = False
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Mono samples from `seek_to` seconds on, with their rate, which by default is that of the first.

        A block holds a few seconds or, if `is_live`, one packet.
        """
        if seek_to and self.stream.time_base:
            self.container.seek(int((self.origin + seek_to) / self.stream.time_base), stream=self.stream)
        mixer, position = None, 0
        # A resampler serves one kind of signal, and a broadcast or a joined file can change it midway.
        for (start, _, _, rate), run in itertools.groupby(self._runs(seek_to), lambda each: each[0]):
            sample_rate = sample_rate or rate
            mixer = mixer or Mixer(sample_rate)
            ahead = round((start - seek_to) * sample_rate) - position
            for done in range(0, ahead, BLOCK):  # a hole
                yield np.zeros(min(BLOCK, ahead - done), np.float32), sample_rate
            position, overlap = position + max(ahead, 0), max(-ahead, 0)
            for block in _resampled((frame for _, frame in run), sample_rate, None if is_live else BLOCK):
                samples = self._mono(block, channel, mixer)[overlap:]
                position, overlap = position + len(samples), max(overlap - len(block), 0)
                yield samples, sample_rate

    def _mono(self, block: np.ndarray, channel: int | None, mixer: Mixer) -> np.ndarray:
        if not np.isfinite(block).all():
            raise FileError(self.name, "the audio holds NaN or infinite samples")
        if channel is None:
            return mixer.mix(block)
        if channel < block.shape[1]:
            return np.ascontiguousarray(block[:, channel])
        return np.zeros(len(block), np.float32)  # a part of a broadcast may have fewer channels

    def _runs(self, seek_to: float) -> Iterator[tuple[tuple[float, str, str, int], av.AudioFrame]]:
        """Each frame, after the time at which its run starts and its kind of signal.

        The frames of a run follow on from each other. It ends when they have drifted from their time stamps,
        which is how small holes add up, as in FFmpeg's `aresample=async=1`.
        """
        origin, start, reached, last_kind = self.origin, 0.0, None, None
        for frame in self._frames():
            stamp = frame.time
            if reached is None:
                time = seek_to if stamp is None else stamp - origin
                start = reached = time if seek_to or _JITTER < time < _WILD_STAMP else 0.0
            elif stamp is not None and abs(drift := stamp - origin - reached) > _JITTER:
                if self._starts_clock(drift, stamp, reached - seek_to):
                    origin += drift
                else:
                    start = reached = reached + drift
            if (kind := (frame.format.name, frame.layout.name, frame.sample_rate)) != last_kind:
                start, last_kind = reached, kind
            yield (start, *kind), frame
            reached += frame.samples / frame.sample_rate

    def _starts_clock(self, drift: float, stamp: float, heard: float) -> bool:
        """Whether a jump in the time stamps is a new clock, and not a hole or an overlap."""
        if self.is_broadcast:
            return not 0 < drift < NEW_CLOCK + max(self._pictures - heard, 0)
        # FFmpeg drops all sound that is stamped in the past, which would lose the words of joined files.
        return not -NEW_CLOCK < drift < _WILD_STAMP or stamp < self.origin + _JITTER

    def _frames(self) -> Iterator[av.AudioFrame]:
        # While a broadcast's pictures go on, a jump in its sound is a hole, however long.
        streams = (self.stream, *self.container.streams.video[: self.is_broadcast])
        damaged, shown = 0, math.inf
        for packet in self.container.demux(streams):
            if len(streams) > 1 and packet.stream is not self.stream:
                if packet.dts is not None:
                    before, shown = shown, float(packet.dts * packet.time_base)
                    self._pictures += shown - before if 0 < shown - before < NEW_CLOCK else 0
                continue
            try:
                yield from self.stream.decode(packet)
            except av.FFmpegError:  # players skip these too; joined MP3 files have one at each joint
                damaged += 1
        if damaged:
            logging.getLogger("latticework").warning(
                "%s: skipped %d damaged audio packets", self.name, damaged
            )


class Promise:
    """The length that a header states. It must be made before the input is read."""

    def __init__(self, source: Input) -> None:
        self._source, self._size = source, stated_size(source.peek)
        self._mp3_frames = mp3_frames(source.peek)

    def check_size(self, name: StrPath, seconds: float) -> None:
        """Raise if the input, whose sound ended after these seconds, lacks some of its bytes."""
        if self._size and (size := self._source.size()) < self._size - _PADDING:
            cause = f"it is cut short after {seconds:.1f} s: {size:,} bytes of {self._size:,} are there"
            raise FileError(name, cause)

    def check(self, track: Track, seconds: float) -> None:
        """Raise if the input lacks some of its bytes, or of its seconds."""
        self.check_size(track.name, seconds)
        stream, kind = track.stream, track.container.format.name
        stated = 0.0
        if kind == "mp3" and (rate := stream.codec_context.sample_rate):
            stated = self._mp3_frames * (1152 if rate >= 32000 else 576) / rate
        elif kind.startswith(_STATES_DURATION) and stream.duration and stream.time_base:
            stated = float(stream.duration * stream.time_base)
        # A lossy codec's delay and padding may or may not be counted.
        if seconds < stated - (0.5 if stream.codec_context.codec.lossy or "mov" in kind else 0.05):
            raise FileError(track.name, f"it is cut short: {seconds:.1f} s of {stated:.1f} s are there")


@contextmanager
def open_track(source: Input, name: StrPath, **options: str) -> Iterator[Track]:
    """FFmpeg's errors, also those of later reads, become faults of `name`."""
    # With no protocol allowed, a playlist cannot make FFmpeg open other files or addresses.
    options["protocol_whitelist"] = "none"
    if wav := read_wav_header(source.peek):
        options["max_probe_packets"] = "1"  # looking for DTS in a WAV takes longer than reading a clip does
        options["ignore_length"] = "1" if wav.length is None else "0"
        if wav.pcm:
            options["max_size"] = str(BLOCK)  # bytes in a packet, each of which costs time in Python
    is_ogg, track = source.peek(4) == b"OggS", None
    try:
        with av.open(source.rewound(), "r", container_options=options) as container:
            yield (track := Track(container, name))
    except av.FFmpegError as error:
        if is_ogg and track and isinstance(error, av.error.PatchWelcomeError | av.error.ArgumentError):
            cause = "it joins Ogg streams of different rates or codecs, which can be read only from a file"
            raise FileError(name, cause) from error
        raise FileError(name, f"it is not audio that can be read ({error.strerror})") from error


def _resampled(frames: Iterable[av.AudioFrame], sample_rate: int, size: int | None) -> Iterator[np.ndarray]:
    """float32 [N, channels], in blocks of `size` samples or else one for each frame."""
    resampler = av.AudioResampler("flt", rate=sample_rate, frame_size=size, threads=1)
    for frame in itertools.chain(frames, [None]):
        for block in resampler.resample(frame):
            yield block.to_ndarray().reshape(-1, block.layout.nb_channels)
