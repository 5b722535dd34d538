"""A language of tones, which a tiny network learns in seconds."""

import wave

import numpy as np
import pytest

from latticework.train.ctc import scratch

RATE = 8000
PITCHES = {"a": 400, "b": 900, "c": 1500, "你": 2200, "好": 3000}


def _speak(path, text, spoken=None):
    """Write a recording and its transcript. Each character is 0.1 s of its tone, or else of silence."""
    times, fade = np.arange(RATE // 10) / RATE, np.hanning(RATE // 10)
    tones = [fade * np.sin(2 * np.pi * PITCHES.get(each, 0) * times) for each in spoken or text.lower()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.concatenate(tones) * 9000).astype("<i2").tobytes())
    path.with_suffix(".txt").write_text(text, "utf-8")
    return path


@pytest.fixture(scope="session")
def speak():
    return _speak


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """50 short utterances, with capitals, punctuation and Chinese."""
    folder, rng = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    for number in range(50):
        words = rng.choice(["ab", "cab", "ba", "ac", "bc", "你好", "好"], rng.integers(1, 4))
        _speak(folder / f"{number}.wav", " ".join(words).capitalize() + "!", " ".join(words))
    return folder


@pytest.fixture(scope="module")
def tiny(one_thread):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "_SIZES", [(np.inf, 48, 1, 1)])
        yield
