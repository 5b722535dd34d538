"""What people pipe in."""

import contextlib
import os
import struct
import threading
import wave
from pathlib import Path

import numpy as np
import pytest
from media import write_audio
from tone_model import pcm

import latticework as lw
from latticework.io.audio import as_source, read_audio, resampled
from latticework.io.audio.feed import Feed
from latticework.io.audio.pcm import Pcm
from latticework.io.audio.pipes import arriving_audio

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
SPEECH = Path(__file__).parents[3] / "examples" / "lighthouse.flac"


@pytest.fixture(scope="module")
def speech():
    return read_audio(SPEECH, 16000)


@pytest.fixture
def piped(tmp_path):
    """Gives the blocks of a pipe that holds the content. With `held`, it stays open until that is set."""

    def blocks(content, raw=None, held=None):
        os.mkfifo(path := tmp_path / f"pipe{len(list(tmp_path.iterdir()))}")

        def write():
            with contextlib.suppress(BrokenPipeError), path.open("wb") as pipe:
                pipe.write(content)
                pipe.flush()
                assert held is None or held.wait(60)

        threading.Thread(target=write, daemon=True).start()
        return arriving_audio(path, raw)

    return blocks


def joined(blocks):
    return np.concatenate(list(resampled(blocks, 16000)))


def wav(samples, length=None):
    data = pcm(samples).tobytes()
    size = struct.pack("<I", len(data) if length is None else length)
    layout = struct.pack("<IHHIIHH", 16, 1, 1, 16000, 32000, 2, 16)
    return b"RIFF" + size + b"WAVEJUNK\1\0\0\0x\0fmt " + layout + b"data" + size + data


FORMATS = {
    "u8.wav": {"codec": "pcm_u8", "to_rate": 8000},
    "24.wav": {"codec": "pcm_s24le", "to_rate": 48000, "layout": "5.1"},
    "32.wav": {"codec": "pcm_s32le", "to_rate": 44100, "layout": "stereo"},
    "float.wav": {"codec": "pcm_f32le"},
    "mulaw.wav": {"codec": "pcm_mulaw", "to_rate": 8000},
    "a.flac": {"codec": "flac"},
    "a.opus": {"codec": "libopus", "to_rate": 48000},
    "a.webm": {"codec": "libopus", "to_rate": 48000},
    "a.mp3": {"codec": "mp3", "to_rate": 44100, "layout": "stereo"},
    "a.aac": {"codec": "aac"},
    "a.ts": {"codec": "aac"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_pipe_gives_the_samples_of_the_file(piped, tmp_path, speech, name):
    path = write_audio(tmp_path / name, speech[:48000], **FORMATS[name])
    assert np.allclose(joined(piped(path.read_bytes()))[:47000], read_audio(path, 16000)[:47000], atol=1e-4)


@pytest.mark.parametrize("name", ["mp3.mp3", "mp2.mp2", "aac.aac", "ac3.ac3", "mp2.ts"])
def test_a_radio_that_is_joined_in_the_middle_of_a_frame(piped, tmp_path, speech, name):
    content = write_audio(tmp_path / name, speech, codec=name[:3], to_rate=32000).read_bytes()
    assert len(joined(piped(content[len(content) // 2 + 7 :]))) == pytest.approx(len(speech) / 2, rel=0.1)


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF, None])
def test_a_wav_ends_at_its_length_unless_that_is_a_placeholder(piped, speech, length):
    content = wav(speech, length) + b"LIST\4\0\0\0INFO" * (length is None)
    assert np.array_equal(pcm(joined(piped(content))), pcm(speech))


@pytest.mark.parametrize("header", [True, False])
def test_samples_come_without_waiting_for_more(piped, speech, header):
    held, opening = threading.Event(), speech[:1600]
    blocks = piped(wav(opening, 0xFFFFFFFF) if header else pcm(opening).tobytes(), Pcm(16000), held)
    assert len(next(blocks).samples) == len(opening)
    held.set()


@pytest.mark.parametrize(
    "start", [[], [-1, -1, 0], [-1025, 0]], ids=["plain", "quiet", "an MP3's first bytes"]
)
def test_headerless_samples_are_read_as_described(piped, speech, start):
    samples = np.append(start, pcm(speech)).astype("<i2")
    assert np.array_equal(pcm(joined(piped(samples.tobytes(), Pcm(16000)))), samples)
    fast = pcm(read_audio(SPEECH, 48000))
    described = joined(piped(np.stack([fast, -fast], axis=1).tobytes(), Pcm(48000, 2)))
    assert np.allclose(described[8000:], read_audio(as_source(fast, 48000), 16000)[8000:], atol=1e-5)


def test_headerless_samples_need_a_rate(piped, speech):
    rng = np.random.default_rng(0)
    cases = [
        *(pcm(speech[start:]) for start in range(0, len(speech) - 4000, 16000)),
        *(rng.normal(0, level, 9000).astype("<i2") for level in (0, 1, 3, 10, 30, 1000)),
        np.tile(np.array([-1025, 0], "<i2"), 9000),
        speech,
        pcm(speech).byteswap(),
        (speech * 128 + 128).astype(np.uint8),
        np.frombuffer(b"some words\n" * 9000, np.uint8),
    ]
    for samples in cases:
        with pytest.raises(lw.FileError, match=r"no header.*--sample-rate"):
            next(piped(samples.tobytes()))


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.mka", "flac"), ("a.mp3", "mp3")])
def test_a_stream_that_is_cut_short_says_so_after_its_sound(piped, tmp_path, speech, name, codec):
    content, pieces = write_audio(tmp_path / name, speech, codec=codec).read_bytes(), []
    with pytest.raises(lw.FileError, match="cut short"):
        pieces.extend(piped(content[: len(content) // 2]))
    assert len(joined(pieces)) > len(speech) / 3


def test_joined_ogg_streams_name_their_cause(piped, tmp_path, speech):
    parts = [write_audio(tmp_path / f"{c}.ogg", speech[:16000], codec=c) for c in ("libopus", "flac")]
    with pytest.raises(lw.FileError, match="joins Ogg streams"):
        list(piped(b"".join(part.read_bytes() for part in parts)))


def test_bad_streams_name_their_cause(piped, tmp_path, speech):
    late_index = write_audio(tmp_path / "a.m4a", np.tile(speech, 3), codec="aac").read_bytes()
    with wave.open(str(tmp_path / "slow.wav"), "wb") as file:
        file.setparams((1, 2, 7, 0, "NONE", ""))
        file.writeframes(bytes(100))
    causes = {
        b"": "before any audio",
        wav(speech[:0]): "no audio",
        wav(speech)[:30]: "not audio",
        b"OggS" + bytes(5000): "not audio",
        late_index: "index at the end",
        (tmp_path / "slow.wav").read_bytes(): "Hz",
    }
    for content, cause in causes.items():
        with pytest.raises(lw.FileError, match=cause):
            list(piped(content))


def test_half_a_sample_is_reported_after_the_whole_ones(piped, speech):
    pieces = []
    with pytest.raises(lw.FileError, match=r"middle of a sample, after 1\.0 s"):
        pieces.extend(Feed(piped(pcm(speech[:16000]).tobytes() + b"\1", Pcm(16000))))
    assert len(joined(pieces)) == 16000
