"""Granite, as a user gets it."""

import os
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import constants

import latticework as lw
from latticework.io.audio import Samples, read_audio
from latticework.models import GRANITE

pytestmark = pytest.mark.slow
OPENING = "The keeper climbed the stairs before dark"


def test_a_run_needs_no_torch_and_leaves_nothing_in_an_empty_home(example, tmp_path):
    lw.load_model(GRANITE.name)
    script = f"""
import sys, latticework as lw
text = lw.transcribe({str(example.audio)!r}).text
print(text, {{"torch", "numba", "onnx", "huggingface_hub"}} & set(sys.modules))
"""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    settings = inherited | {"HOME": str(tmp_path), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    run = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True, check=True
    )
    assert run.stdout.startswith(OPENING)
    assert run.stdout.endswith("She lit the lamp and waited for the storm. set()\n")
    assert not list(tmp_path.iterdir())


def test_a_call_at_8_khz(example):
    narrow = read_audio(Samples(example.samples[:52_000], 16000), 8000)
    assert lw.transcribe(narrow, sample_rate=8000).text.startswith(OPENING)


@pytest.mark.parametrize("samples", [0, 100, 500, 1600])
def test_a_tenth_of_a_second_or_less(example, samples):
    assert len(lw.transcribe(example.samples[9000 : 9000 + samples], sample_rate=16000).words) <= 1


def test_seams_keep_each_word_once(example):
    heard = lw.transcribe(np.tile(example.samples, 4), sample_rate=16000)
    assert lw.count_errors(" ".join([example.spoken] * 4), heard.text, normalize=True).wer == 0
    assert heard.text.count("storm.") == 4


def test_chords_and_knocks_give_no_words():
    time = np.arange(16000) / 16000
    chords = [
        sum(np.sin(2 * np.pi * root * ratio * time) for ratio in (1, 1.25, 1.5)) for root in (220, 262, 196)
    ]
    sounds = np.concatenate([*chords, np.random.default_rng(0).normal(size=16000)]) * np.tile(
        np.exp(-5 * time), 4
    )
    assert lw.transcribe(sounds / 4, sample_rate=16000).text == ""


def test_live_results_keep_their_stops(example):
    stream = lw.stream(sample_rate=16000, keep_up=False)
    finals = stream.advance(np.pad(example.samples[112_000:], (0, 24_000))) + stream.finish()
    assert [final.text for final in finals] == ["She lit the lamp and waited for the storm."]
