"""An audio or video file, read in blocks."""

import functools
import itertools
import math
import mmap
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from latticework._runtime.cache import Source
from latticework._runtime.files import blame
from latticework.errors import FileError
from latticework.io.audio.container import NEW_CLOCK, Input, Promise, Track, open_track
from latticework.io.audio.pipes import NEEDS_RATE, has_signature
from latticework.io.audio.samples import SAMPLE_RATES

_SEEK_MARGIN = 1.0  # seconds; lossy codecs need the packets before a point to decode it
# FFmpeg would read these at a rate of its own choice, or take them for an MP3.
_RAW_SUFFIX = re.compile(r"\.(raw|pcm|al|ul|[su][bw]|[suf](8|16|24|32|64)([lb]e)?)", re.IGNORECASE)
_FIRST_PAGE = b"OggS\0\2"  # of a logical stream (RFC 3533)


@dataclass(frozen=True)
class Recording:
    """An audio or video file, or its stretch from `start` to `end` seconds.

    `channel` counts from 0. With None, all channels are mixed.
    """

    path: Path
    start: float = 0.0
    end: float | None = None
    channel: int | None = None

    def expected_duration(self) -> float | None:
        """The length in seconds that the header states, if it does."""
        if self.end is not None:
            return self.end - self.start
        if not self.path.is_file():  # a pipe can be read only once
            return None
        with self._open() as (track, _):
            duration = track.container.duration
            is_chained = track.container.format.name == "ogg" and self._links()[1:]
            return duration / av.time_base - self.start if duration and not is_chained else None

    def stated_rate(self) -> int:
        """The sample rate, in Hz, at which the audio was recorded."""
        with self._open() as (track, _):
            codec = track.stream.codec_context
            # Opus always decodes at 48 kHz, and keeps the rate of its input in its header.
            original = int.from_bytes((codec.extradata or b"")[12:16], "little")
            return original if "opus" in codec.name and original in SAMPLE_RATES else codec.sample_rate

    def channel_count(self) -> int:
        """The channels of the file, whichever of them this is."""
        with self._open() as (track, _):
            return track.stream.codec_context.layout.nb_channels

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Mono float32 samples at this rate, a few seconds at a time."""
        first = round(self.start * sample_rate)
        last = math.inf if self.end is None else round(self.end * sample_rate)
        position, links = 0, self._links()
        for link in links:
            with self._open(*link) as (track, promise):
                count = track.stream.codec_context.layout.nb_channels
                if self.channel is not None and not position and not 0 <= self.channel < count:
                    raise FileError(
                        self.path, f"it has no channel {self.channel}: it has {count}, counted from 0"
                    )
                seek_to = self.start - _SEEK_MARGIN
                if seek_to > 0 and len(links) == 1 and self._can_seek(track):
                    position = round(seek_to * sample_rate)
                else:
                    seek_to = 0.0
                for block, _ in track.blocks(sample_rate, self.channel, seek_to):
                    yield block[max(first - position, 0) : int(min(last - position, len(block)))]
                    if (position := position + len(block)) >= last:
                        return
                if position > first or not seek_to:
                    promise.check(track, position / sample_rate)
        if position <= first:
            raise FileError(self.path, "it holds no audio" + f" after {self.start:g} s" * (self.start > 0))

    @contextmanager
    def _open(self, offset: int = 0, limit: float = math.inf) -> Iterator[tuple[Track, Promise]]:
        with blame(self.path), self.path.open("rb") as file, ExitStack() as stack:
            if offset:
                file.seek(offset)
            source = Input(file, limit)
            if not source.peek(1):
                raise FileError(self.path, "the file is empty")
            may_be_raw, promise = not has_signature(source), Promise(source)
            if may_be_raw and _RAW_SUFFIX.fullmatch(self.path.suffix):
                raise FileError(self.path, NEEDS_RATE)
            try:
                track = stack.enter_context(open_track(source, self.path))
            except FileError as error:
                advice = "; raw 16-bit samples need --sample-rate" * may_be_raw
                raise FileError(self.path, error.cause + advice) from error
            yield track, promise

    def _links(self) -> list[tuple[int, float]]:
        if not self.path.is_file():
            return [(0, math.inf)]
        with blame(self.path):
            return _ogg_links(Source.of(self.path))

    def _can_seek(self, track: Track) -> bool:
        if not self.path.is_file():
            return False
        is_mpeg = track.container.format.name.startswith("mpeg")
        return not is_mpeg or _has_one_clock(Source.of(self.path))


@functools.lru_cache(256)  # a corpus takes many stretches of one file
def _ogg_links(source: Source) -> list[tuple[int, float]]:
    """The offset and size of each Ogg file that was joined into this one. Any other file is one link.

    FFmpeg can neither seek in such a chain, nor go on where the rate or the codec changes.
    """
    with Path(source.path).open("rb") as file:
        if file.read(len(_FIRST_PAGE)) != _FIRST_PAGE:
            return [(0, math.inf)]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            starts, end, size = [], -1, len(content)
            for at in [page.start() for page in re.finditer(_FIRST_PAGE, content)]:
                if at != end and at + 27 < size:  # the first pages of a link's tracks stand together
                    starts.append(at)
                count = sum(content[at + 26 : at + 27])
                end = at + 27 + count + sum(content[at + 27 : at + 27 + count])
    links = [(start, end - start) for start, end in itertools.pairwise([*starts, size])]
    return list(links) if links[1:] else [(0, math.inf)]


@functools.lru_cache(256)
def _has_one_clock(source: Source) -> bool:
    """In a broadcast whose time stamps start anew, a stamp does not tell where to seek."""
    with Path(source.path).open("rb") as file, open_track(Input(file), source.path) as track:
        packets = track.container.demux(track.stream)
        stamps = (float(packet.dts * packet.time_base) for packet in packets if packet.dts is not None)
        return all(0 <= later - earlier < NEW_CLOCK for earlier, later in itertools.pairwise(stamps))
