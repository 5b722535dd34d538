"""The player's clock, files that are cut short, and files that are joined."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from media import write_audio
from tracing import traced_memory

import latticework as lw
from latticework.io.audio import Recording, read_audio

RATE, PACKET = 16000, 1152  # MP2's frame
STEP = PACKET / RATE
TONE = (0.5 * np.sin(np.arange(RATE) / 5)).astype(np.float32)
NOISE = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)


def stamped(path, stamps, codec="pcm_s16le", pictures=0):
    """A packet at each of these seconds. The last ten hold a tone, and the others silence."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=RATE, layout="mono")
        packets = []
        if pictures:
            video = container.add_stream("mpeg2video", rate=5, width=32, height=32)
            for _ in range(5 * pictures):
                packets += video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8)))
            packets += video.encode(None)
        for index, stamp in enumerate(stamps):
            frame = av.AudioFrame.from_ndarray(
                TONE[None, :PACKET] * (index >= len(stamps) - 10), "flt", "mono"
            )
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), index * PACKET
            for packet in stream.encode(frame):
                packet.pts = packet.dts = round(stamp * RATE)
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def onset(audio):
    return (abs(read_audio(audio, RATE)) > 0.2).argmax() / RATE


def test_small_holes_add_up(tmp_path):
    stamps = [index * STEP for index in range(900) if index % 30 != 7]
    path = stamped(tmp_path / "lossy.mka", stamps)
    assert onset(path) == pytest.approx(stamps[-10], abs=0.1)
    assert onset(Recording(path, 50)) == pytest.approx(stamps[-10] - 50, abs=0.1)


def test_jitter_leaves_the_sound_whole(tmp_path):
    stamps = STEP * np.arange(100) + np.random.default_rng(0).uniform(0, 0.06, 100)
    assert len(read_audio(stamped(tmp_path / "a.mka", stamps), RATE)) == 100 * PACKET


def test_sound_that_runs_ahead_of_its_stamps_is_trimmed(tmp_path):
    stamps = 0.97 * STEP * np.arange(500)
    assert onset(stamped(tmp_path / "a.mka", stamps)) == pytest.approx(stamps[-10], abs=0.1)


def test_a_long_hole_is_kept_in_little_memory(tmp_path):
    path = stamped(tmp_path / "a.mka", np.r_[STEP * np.arange(20), 7000 + STEP * np.arange(10)])
    with traced_memory() as memory:
        length = sum(map(len, Recording(path).blocks(RATE)))
    assert (length, memory.peak < 5e6) == (7000 * RATE + 10 * PACKET, True)
    assert onset(Recording(path, 6990)) == pytest.approx(10, abs=0.002)
    assert np.array_equal(read_audio(Recording(path, 300, 302), RATE), np.zeros(2 * RATE))


@pytest.mark.parametrize(
    ("hole", "pictures", "kept"), [(5, 0, 5), (30, 0, 0), (30, 35, 30)], ids=["hole", "new clock", "muted"]
)
def test_a_broadcast_starts_a_new_clock_after_ten_seconds(tmp_path, hole, pictures, kept):
    stamps = STEP * np.arange(50) + hole * (np.arange(50) >= 20)
    path = stamped(tmp_path / "a.ts", stamps, "mp2", pictures)
    assert onset(path) == pytest.approx(40 * STEP + kept, abs=0.3)


@pytest.mark.parametrize(
    "parts",
    [
        [("a.ogg", "flac", 44100), ("b.ogg", "flac", 8000), ("c.ogg", "libopus", 48000)],
        [("a.opus", "libopus", 48000)] * 3,
        [("a.ts", "mp2", 32000)] * 3,
    ],
    ids=lambda parts: parts[0][0],
)
def test_joined_files_follow_each_other(tmp_path, parts):
    sounds = [np.zeros(4 * RATE), np.zeros(4 * RATE), np.r_[np.zeros(2 * RATE), TONE]]
    path = tmp_path / f"joined-{parts[0][0]}"
    with path.open("wb") as file:
        for (name, codec, rate), sound in zip(parts, sounds, strict=True):
            file.write(write_audio(tmp_path / name, sound, codec=codec, to_rate=rate).read_bytes())
    assert onset(path) == pytest.approx(10, abs=0.15)
    assert onset(Recording(path, 9, 11)) == pytest.approx(1, abs=0.15)


def test_a_second_matroska_file_is_no_overlap(tmp_path):
    path = stamped(tmp_path / "a.mka", STEP * np.arange(40))
    path.write_bytes(2 * path.read_bytes())
    assert len(read_audio(path, RATE)) == 80 * PACKET


STATED = {
    "a.wav": "pcm_s16le",
    "b.wav": "adpcm_ima_wav",
    "a.w64": "pcm_s16le",
    "a.aiff": "pcm_s16be",
    "a.au": "pcm_s16be",
    "a.caf": "pcm_s16be",
    "a.avi": "pcm_s16le",
    "a.mp3": "mp3",
    "a.flv": "aac",
    "a.asf": "mp3",
    "a.mka": "flac",
    "a.webm": "libopus",
}


@pytest.mark.parametrize("name", STATED)
def test_a_file_that_falls_short_of_its_header(tmp_path, name):
    path = write_audio(tmp_path / name, NOISE, codec=STATED[name])
    assert len(read_audio(path, RATE)) == pytest.approx(len(NOISE), rel=0.07)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(lw.FileError, match="cut short"):
        read_audio(path, RATE)
    assert len(read_audio(Recording(path, 0, 0.5), RATE)) == RATE / 2


@pytest.mark.parametrize("name", [name for name in STATED if name not in ("a.asf", "a.aiff", "a.w64")])
def test_a_streaming_writer_states_no_length(tmp_path, name):
    class Pipe:
        def __init__(self):
            self.name, self.write = name, content.write

    content = io.BytesIO()
    with av.open(Pipe(), "w") as container:
        stream = container.add_stream(STATED[name], rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(NOISE[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), 0
        container.mux(stream.encode(frame) + stream.encode(None))
    (tmp_path / name).write_bytes(content.getvalue())
    assert len(read_audio(tmp_path / name, RATE)) == pytest.approx(len(NOISE), rel=0.07)


def test_a_length_of_three_gigabytes_is_no_placeholder(tmp_path):
    content = write_audio(tmp_path / "a.wav", NOISE).read_bytes()
    at = content.index(b"data") + 4
    (tmp_path / "a.wav").write_bytes(content[:at] + struct.pack("<I", 3 * 10**9) + content[at + 4 :])
    with pytest.raises(lw.FileError, match="cut short"):
        read_audio(tmp_path / "a.wav", RATE)


def test_sound_may_end_before_the_picture(tmp_path):
    path = stamped(tmp_path / "a.mkv", STEP * np.arange(20), pictures=9)
    assert len(read_audio(path, RATE)) == 20 * PACKET


@pytest.mark.parametrize("name", ["a.raw", "a.PCM", "a.sw", "a.ul", "a.bin", "a.wav", "a"])
def test_a_file_of_raw_samples_needs_a_rate(tmp_path, name):
    (tmp_path / name).write_bytes((NOISE * 9000).astype("<i2").tobytes())
    with pytest.raises(lw.FileError, match="--sample-rate"):
        read_audio(tmp_path / name, RATE)


@pytest.mark.parametrize("name", ["a.mp3", "a.aac", "a.flac"])
def test_a_file_in_which_no_frame_decodes(tmp_path, name):
    (tmp_path / name).write_bytes((TONE * 9000).astype("<i2").tobytes())
    for source in Recording(tmp_path / name), Recording(tmp_path / name, channel=0):
        with pytest.raises(lw.FileError):
            read_audio(source, RATE)
