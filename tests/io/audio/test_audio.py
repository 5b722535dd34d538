import os
import struct
import threading
import wave

import numpy as np
import pytest
from media import write_audio

import latticework as lw
from latticework.io.audio import Recording, as_source, loudness, read_audio

RATE = 16000


def tone_burst(rate=RATE, seconds=4.0, start=2.0, end=3.0):
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * 440 * time) * ((start <= time) & (time < end))).astype(np.float32)


def burst_times(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.3 * np.abs(samples).max())
    return loud[0] / RATE, loud[-1] / RATE


@pytest.fixture
def plain_wav(tmp_path):
    pcm = np.random.default_rng(0).integers(-9000, 9000, 100_001, dtype=np.int16)
    with wave.open(str(tmp_path / "plain.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    return (tmp_path / "plain.wav").read_bytes(), pcm / 32768


@pytest.mark.parametrize("placeholder", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_piped_wav_with_a_placeholder_length(tmp_path, plain_wav, placeholder):
    data, samples = plain_wav
    size = struct.pack("<I", placeholder)
    (tmp_path / "piped.wav").write_bytes(data[:4] + size + data[8:40] + size + data[44:])
    assert np.array_equal(read_audio(tmp_path / "piped.wav", RATE), samples)


def test_extra_chunks_and_tags_that_are_not_utf8(tmp_path, plain_wav):
    data, samples = plain_wav
    chunks = b"JUNK\3\0\0\0abc\0" + b"LIST\x10\0\0\0INFOINAM\4\0\0\0\xd6\xd0\xff\0"
    (tmp_path / "extra.wav").write_bytes(data[:36] + chunks + data[36:])
    assert np.array_equal(read_audio(tmp_path / "extra.wav", RATE), samples)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path, plain_wav):
    data, samples = plain_wav
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data], daemon=True).start()
    assert np.array_equal(read_audio(tmp_path / "pipe", RATE), samples)


CONTAINERS = {
    "a.flac": {"codec": "flac"},
    "a.wav": {"to_rate": 48000, "layout": "5.1"},
    "b.wav": {"to_rate": 11025, "layout": "7.1"},
    "a.mp3": {"codec": "mp3", "to_rate": 44100, "layout": "stereo"},
    "a.m4a": {"codec": "aac", "to_rate": 44100},
    "a.opus": {"codec": "libopus", "to_rate": 48000},
    "a.mp4": {"codec": "aac", "video": True},
    "http: 100% 中文.wav": {},
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_times_hold_in_every_container_and_in_a_stretch_of_it(tmp_path, name):
    path = write_audio(tmp_path / name, tone_burst(), **CONTAINERS[name])
    assert burst_times(read_audio(path, RATE)) == pytest.approx((2, 3), abs=0.005)
    stretch = read_audio(Recording(path, 1.75, 3.5), RATE)
    assert len(stretch) == 1.75 * RATE
    assert burst_times(stretch) == pytest.approx((0.25, 1.25), abs=0.01)


@pytest.mark.parametrize("channels", [3, 12, 32])
def test_any_count_of_channels(tmp_path, channels):
    pcm = np.zeros((4 * RATE, channels), np.int16)
    pcm[:, -1] = tone_burst() * 32767
    with wave.open(str(tmp_path / "array.wav"), "wb") as file:
        file.setparams((channels, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    assert burst_times(read_audio(tmp_path / "array.wav", RATE)) == pytest.approx((2, 3), abs=0.005)


def test_sound_that_starts_after_the_picture_keeps_the_players_clock(tmp_path):
    path = write_audio(tmp_path / "late.mkv", tone_burst(), video=True, delay=1.5)
    assert burst_times(read_audio(path, RATE)) == pytest.approx((3.5, 4.5), abs=0.005)


def test_joined_mp3_files_of_two_rates(tmp_path):
    parts = [write_audio(tmp_path / f"{r}.mp3", tone_burst(), codec="mp3", to_rate=r) for r in (44100, 22050)]
    (tmp_path / "joined.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert burst_times(read_audio(tmp_path / "joined.mp3", RATE)) == pytest.approx((2, 7), abs=0.2)


def test_bad_files_name_their_cause(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 4 * RATE)
    flac = write_audio(tmp_path / "whole.flac", noise, codec="flac").read_bytes()
    write_audio(tmp_path / "nan.wav", np.full(RATE, np.nan), codec="pcm_f32le")
    write_audio(tmp_path / "other.wav", noise)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("some words\n" * 100)
    (tmp_path / "half.flac").write_bytes(flac[: len(flac) // 2])
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    causes = {
        "empty.wav": "empty",
        "text.wav": "not audio",
        "half.flac": "cut short",
        "nan.wav": "NaN",
        "list.wav": "not audio",
        "absent.wav": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(lw.FileError, match=f"{name}: .*{cause}"):
            read_audio(tmp_path / name, RATE)


def test_arrays_of_any_layout_type_and_rate():
    signal = tone_burst()
    pcm = np.round(signal * 32768).astype(np.int16)
    forms = [signal.astype(np.float64), pcm, pcm.tolist(), np.stack([signal] * 2), np.stack([pcm] * 2, 1)]
    for form in forms:
        assert np.allclose(read_audio(as_source(form, RATE), RATE), signal, atol=1e-4)
    resampled = read_audio(as_source(tone_burst(44100), 44100), RATE)
    assert len(resampled) == len(signal)
    assert burst_times(resampled) == pytest.approx((2, 3), abs=0.002)


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.zeros(9), None, "sample_rate="),
        (np.zeros(9), 16, "Hz"),
        ([np.nan], RATE, "NaN"),
        (b"RIFF", RATE, "path"),
    ],
)
def test_bad_arrays(audio, rate, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        as_source(audio, rate)


@pytest.mark.parametrize(("name", "codec"), [("a.opus", "libopus"), ("a.flac", "flac")])
def test_the_rate_of_the_recording(tmp_path, name, codec):
    assert (
        Recording(write_audio(tmp_path / name, tone_burst(), codec=codec, to_rate=8000)).stated_rate() == 8000
    )


@pytest.mark.parametrize("rate", [11025, 16000, 22050, 44100])
def test_loudness_keeps_time_at_any_rate(rate):
    levels = loudness(tone_burst(rate, 30.0, 28.0, 29.0), rate)
    assert (len(levels), np.argmax(levels > -50)) == (30 * 200, 28 * 200)
    assert loudness(np.empty(0, np.float32), rate).shape == (0,)
