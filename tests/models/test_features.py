import kaldi_native_fbank as kaldi
import numpy as np
import pytest

from latticework import LatticeworkError
from latticework.models.features import filterbank, mfcc, mfcc_of_blocks
from latticework.models.gmm_hmm.projection import (
    DIMS,
    WINDOW,
    FrontEnd,
    SpeakerTransform,
    delta_projection,
    project,
    windows,
)


def sound(count):
    random = np.random.default_rng(count)
    return (0.1 + 0.3 * np.sin(np.arange(count) / 7) + random.normal(0, 0.1, count)).astype(np.float32)


def from_kaldi(options, computer, samples, rate, dither=0):
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, dither
    options.frame_opts.snip_edges = options.use_energy = False
    stream = computer(options)
    stream.accept_waveform(rate, samples * 32768)
    stream.input_finished()
    return np.array([stream.get_frame(i) for i in range(stream.num_frames_ready)])


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("count", [100, 399, 801, 5000, 70_001])
def test_features_agree_with_kaldi(rate, count):
    samples = sound(count)
    expected = from_kaldi(kaldi.MfccOptions(), kaldi.OnlineMfcc, samples, rate)
    np.testing.assert_allclose(mfcc(samples, rate), expected, atol=5e-3)
    options = kaldi.FbankOptions()
    options.mel_opts.num_bins = 40
    expected = from_kaldi(options, kaldi.OnlineFbank, samples, rate)
    np.testing.assert_allclose(filterbank(samples, rate, 40), expected, atol=5e-3)


def test_digital_silence_has_the_mean_power_of_kaldis_dither():
    silence = np.zeros(160_000, np.float32)
    dithered = from_kaldi(kaldi.FbankOptions(), kaldi.OnlineFbank, silence, 16000, dither=1)
    np.testing.assert_allclose(filterbank(silence)[0], np.log(np.exp(dithered).mean(axis=0)), atol=0.4)


@pytest.mark.parametrize("size", [1, 159, 800, 1234])
def test_any_blocks_give_the_same_features(size):
    samples = sound(4321)
    blocks = [samples[start : start + size] for start in range(0, len(samples), size)]
    np.testing.assert_allclose(mfcc_of_blocks(blocks, 16000), mfcc(samples), atol=1e-3)


def test_too_little_audio_has_no_frames_and_too_many_bands_are_refused():
    assert mfcc(sound(0)).shape == mfcc(sound(79)).shape == (0, 13)
    with pytest.raises(LatticeworkError, match="500 mel bands"):
        filterbank(sound(999), 8000, 500)


@pytest.mark.parametrize("frames", [1, 3, 4, 21])
def test_one_matrix_does_what_the_maps_do_in_turn(frames):
    random = np.random.default_rng(frames)
    cepstra = random.normal(size=(frames, 13)).astype(np.float32)
    front_end = FrontEnd(random.normal(size=(DIMS, WINDOW)), np.zeros(13))
    speaker = SpeakerTransform(random.normal(size=13), random.normal(size=(DIMS, DIMS + 1)))
    plain = windows(cepstra - speaker.mean) @ front_end.projection.T
    expected = plain @ speaker.transform[:, :-1].T + speaker.transform[:, -1]
    np.testing.assert_allclose(project(cepstra, front_end.matrix(speaker)), expected, atol=1e-3)
    np.testing.assert_allclose(
        project(cepstra, front_end.matrix(speaker), 1, frames), expected[1:], atol=1e-3
    )


def test_deltas_are_the_slope_and_the_curvature():
    parabola = np.tile(np.arange(20.0)[:, None] ** 2, 13)
    np.testing.assert_allclose(
        (windows(parabola) @ delta_projection().T)[10, ::13], [100, 20, 2, 0], atol=1e-9
    )


def test_a_speakers_mean_ignores_added_silence():
    front_end, speech = FrontEnd(delta_projection(), np.zeros(13)), mfcc(sound(16000))
    padded = np.concatenate([speech, mfcc(np.zeros(48000, np.float32))])
    np.testing.assert_allclose(front_end.speaker([padded]).mean, front_end.speaker([speech]).mean)
