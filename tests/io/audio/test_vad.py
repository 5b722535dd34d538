import numpy as np
import pytest

import latticework as lw
from latticework.io.audio.vad import sounding_frames

RNG = np.random.default_rng(0)
STEADY = {
    "zeros": np.zeros(48000),
    "offset": np.full(4000, 0.1),
    "dither": RNG.integers(-1, 2, 48000) / 32768,
    "hiss": RNG.normal(0, 0.05, 400_000),
    "hum": 0.1 * np.sin(2 * np.pi * 50 * np.arange(48000) / 16000) + RNG.normal(0, 1e-4, 48000),
}


@pytest.mark.parametrize("kind", STEADY)
def test_steady_sound_gives_no_words(model, kind):
    assert lw.transcribe(STEADY[kind], model, sample_rate=16000).text == ""


def test_speech_below_noise_still_reaches_the_network(example):
    speech = example.samples[16000:48000]
    noisy = speech + np.random.default_rng(0).normal(0, speech.std() * 10 ** (5 / 20), len(speech))
    assert sounding_frames(noisy, 16000, 320).all()


def test_digital_silence_only_shifts_the_words(model, example):
    padded = np.concatenate([np.zeros(8 * 16000), example.samples, np.zeros(5 * 16000)])
    plain, shifted = (lw.transcribe(audio, model, sample_rate=16000) for audio in (example.samples, padded))
    assert shifted.text == plain.text
    assert [word.start - 8 for word in shifted.words] == pytest.approx(
        [w.start for w in plain.words], abs=0.05
    )
