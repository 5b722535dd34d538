"""Speech survives the mix, however it lies across the channels."""

import wave
from pathlib import Path

import numpy as np
import pytest

import latticework as lw
from latticework.io.audio import Recording, Resampler, as_channels, as_source, read_audio

RATE = 16000
SPEECH = read_audio(Path(__file__).parents[3] / "examples" / "lighthouse.flac", RATE)
TIME = np.arange(len(SPEECH)) / RATE
LEVEL = SPEECH.std()
FIRST = TIME < 5


def noise(level=1.0, count=1):
    return np.random.default_rng(count).normal(0, level * LEVEL, (count, len(SPEECH)))


def clarity(mixed):
    """The speech's power over all else, in dB, in the worst second. Gain and sign do not count."""
    pairs = zip(*(each[RATE : 9 * RATE].reshape(-1, RATE) for each in (SPEECH, mixed)), strict=True)
    share = min(np.corrcoef(pair)[0, 1] ** 2 for pair in pairs)
    return 10 * np.log10(share / max(1 - share, 1e-9))


def write(path, channels):
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, RATE, 0, "NONE", ""))
        file.writeframes((np.transpose(channels) * 16000).astype("<i2").tobytes())
    return path


LAYOUTS = {
    "opposite phases": lambda: [SPEECH, -SPEECH],
    "opposite, with noise": lambda: noise(0.1, 2) + np.array([SPEECH, -0.9 * SPEECH]),
    "two pairs": lambda: [SPEECH, -SPEECH, -SPEECH, SPEECH],
    "opposite, after a silent one": lambda: [0 * SPEECH, SPEECH, -SPEECH],
    "one of sixteen": lambda: [*noise(1, 15), SPEECH],
    "beside loud hum": lambda: [SPEECH / 4, 4 * LEVEL * np.sin(2 * np.pi * 60 * TIME)],
    "beside a whistle": lambda: [LEVEL * np.sin(2 * np.pi * 1000 * TIME), SPEECH / 4],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_speech_survives_in_files_arrays_and_chunks(tmp_path, layout):
    channels = np.array(LAYOUTS[layout](), np.float32)
    mixed = as_source(channels, RATE).samples
    assert clarity(mixed) > 15
    assert mixed[RATE:].std() > LEVEL / 5
    assert clarity(read_audio(write(tmp_path / "a.wav", channels), RATE)) > 15
    resampler = Resampler(RATE, RATE)
    cuts = np.sort(np.random.default_rng(0).integers(len(SPEECH), size=60))
    chunks = np.split(channels.T, [0, 1, 2, *cuts])
    assert np.allclose(np.concatenate([*map(resampler.convert, chunks)]), mixed, atol=1e-6)


def test_a_phase_that_turns_midway():
    mixed = as_source([SPEECH, np.where(FIRST, SPEECH, -SPEECH)], RATE).samples
    assert np.allclose(mixed[6 * RATE :], SPEECH[6 * RATE :], atol=1e-5)


def test_a_faint_speaker_is_heard_after_a_clear_one():
    faint = SPEECH * ~FIRST / 5 + noise(0.05)[0]
    mixed = as_source([SPEECH * FIRST, faint], RATE).samples
    after = slice(round(5.8 * RATE), 9 * RATE)
    assert np.corrcoef(mixed[after], faint[after])[0, 1] > 0.95
    assert mixed[after].std() > 0.4 * faint[after].std()


def test_channels_that_are_alike_are_averaged():
    assert np.allclose(as_source([SPEECH] * 3, RATE).samples, SPEECH, atol=1e-6)
    assert clarity(as_source(SPEECH + noise(0.3, 4), RATE).samples) > clarity(SPEECH + noise(0.3)[0]) + 4


def test_each_channel_on_its_own(tmp_path):
    path = write(tmp_path / "a.wav", channels := np.array([SPEECH, SPEECH[::-1]]))
    for sources, gain in (as_channels(path), 32768 / 16000), (as_channels(channels.T, RATE), 1):
        assert np.allclose([read_audio(source, RATE) * gain for source in sources], channels, atol=1e-4)
    with pytest.raises(lw.FileError, match="no channel 2: it has 2"):
        read_audio(Recording(path, 3, 4, channel=2), RATE)
