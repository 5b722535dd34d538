import numpy as np
import pytest

import latticework as lw
from latticework.io.audio import as_source
from latticework.models.protocol import AcousticModel


class Echo(AcousticModel):
    """Frames like wav2vec2's, each of which holds the sample at which it begins."""

    vocabulary, sample_rate = lw.Vocabulary(["_", "a"]), 16000

    def __init__(self, stride):
        self.stride, self.longest = stride, 0

    def score(self, clips):
        self.longest = max([self.longest, *map(len, clips)])
        return [np.stack([clip[: len(clip) - 399 : self.stride]] * 2, 1) for clip in clips]


@pytest.mark.parametrize(("seconds", "stride"), [(3600, 320), (26.002, 320), (300.5, 1280), (100, 480)])
def test_frames_stay_on_their_samples_however_long_the_audio(seconds, stride):
    samples = np.random.default_rng(0).random(round(seconds * 16000), np.float32)
    model = Echo(stride)
    emissions = model.emissions(samples, 16000)
    assert np.array_equal(emissions.log_probs[:, 0], samples[: len(samples) - 399 : stride])
    assert emissions.duration == pytest.approx(seconds)
    assert len(emissions.loudness) == np.ceil(len(samples) / 80)
    assert emissions.seconds(np.array([len(emissions.log_probs) + 5]))[0] == emissions.duration
    assert model.longest <= 26 * 16000


def test_cuts_fall_in_pauses():
    samples = np.random.default_rng(0).random(40 * 16000, np.float32)
    samples[15 * 16000 : round(15.4 * 16000)] = 0
    first = next(Echo(320).emission_chunks(as_source(samples, 16000)))
    assert 15.1 < first.duration < 15.3


@pytest.mark.parametrize("length", [0, 1, 399])
def test_a_clip_shorter_than_a_frame_has_none(length):
    assert Echo(320).emissions(np.ones(length), 16000).log_probs.shape == (0, 2)
