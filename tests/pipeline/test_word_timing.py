from dataclasses import replace

import numpy as np
import pytest
from reading import assert_in_order, times

import latticework as lw
from latticework.pipeline.word_timing import timed_words
from latticework.transcript import FrameWord


def emissions(seconds, sounds, stride=320, noise=-70):
    loudness = np.full(round(seconds * 200), noise, np.float32)
    for start, end in sounds:
        loudness[round(start * 200) : round(end * 200)] = -25
    return lw.Emissions(np.empty((0, 32)), loudness, round(seconds * 16000), stride, 16000)


def words_at(spikes):
    return [FrameWord("word", start, end, 1.0) for start, end in spikes]


@pytest.mark.parametrize("noise", [-100, -70, -45])
@pytest.mark.parametrize(("stride", "spikes"), [(320, [(56, 68), (103, 120)]), (1280, [(14, 17), (26, 30)])])
def test_a_word_covers_its_sound_and_no_pause(stride, spikes, noise):
    sounds = [(1.0, 1.5), (2.0, 2.5)]
    found = times(timed_words(words_at(spikes), emissions(4, sounds, stride, noise)))
    assert found == pytest.approx(np.array(sounds), abs=0.06)


def test_words_that_run_together_share_a_boundary_between_their_spikes():
    first, second = timed_words(words_at([(53, 60), (65, 72)]), emissions(3, [(1.0, 1.5)]))
    assert 1.2 < first.end == second.start < 1.3


def test_the_level_of_a_recording_moves_nothing(example, model):
    words = lw.greedy_decode(example.emissions.log_probs, model.vocabulary).words
    louder = replace(example.emissions, loudness=example.emissions.loudness + 16)
    assert times(timed_words(words, louder)) == pytest.approx(
        times(timed_words(words, example.emissions)), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_spikes_give_times_in_order_and_within_the_recording(seed):
    rng = np.random.default_rng(seed)
    stride, frames = [320, 1280][seed % 2], rng.integers(1, 40)
    starts = np.flatnonzero(rng.random(frames) < rng.choice([0.3, 1]))
    ends = rng.integers(starts + 1, np.append(starts, frames)[1:] + 1)
    whole = emissions((frames - 0.7) * stride / 16000, [], stride)
    whole.loudness[:] = rng.uniform(-90, -10, len(whole.loudness))
    words = timed_words(words_at(zip(starts, ends, strict=True)), whole)
    assert len(words) == len(starts)
    assert_in_order(lw.Transcript("", whole.duration, "", tuple(words)))


def test_no_words():
    assert timed_words([], emissions(0, [])) == []
