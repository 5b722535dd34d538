import time

import numpy as np
import pytest
from tone_model import RATE, TOKENS, ToneModel, say

import latticework as lw
from latticework._runtime.threads import limit_cores

SOUND = say(0.5, "the lamp", 1.0, "is lit", 0.5)


def logits(samples):
    return ToneModel().score([samples])[0] + 3


def times(transcript):
    return [(word.start, word.end) for word in transcript.words]


def test_a_function_transcribes_aligns_and_streams():
    model = lw.FunctionModel(lambda samples: logits(samples)[None], TOKENS, RATE)
    expected = lw.transcribe(SOUND, ToneModel(), sample_rate=RATE)
    assert expected.text == "the lamp is lit"
    assert lw.transcribe(SOUND, model, sample_rate=RATE) == expected
    aligned = lw.align(SOUND, "The lamp is lit.", model, sample_rate=RATE)
    np.testing.assert_allclose(times(aligned), times(expected), atol=0.03)
    live = lw.stream(model, sample_rate=RATE)
    assert " ".join(each.text for each in live.advance(SOUND) + live.finish()) == expected.text


@pytest.mark.parametrize("form", ["list", "vocabulary", "file"])
def test_the_blank_may_be_given(form, tmp_path):
    tokens = [*TOKENS[1:], "_"]
    (path := tmp_path / "tokens.txt").write_text("\n".join(tokens), "utf-8")
    given = {"list": tokens, "vocabulary": lw.Vocabulary(tokens), "file": path}[form]
    model = lw.FunctionModel(lambda samples: np.roll(logits(samples), -1, axis=1), given, RATE, blank=29)
    assert lw.transcribe(SOUND, model, sample_rate=RATE).text == "the lamp is lit"
    scores = np.roll(logits(SOUND), -1, axis=1)
    assert lw.transcribe_scores(scores, given, model.stride / RATE, blank=29).text == "the lamp is lit"


def test_a_function_may_spoil_its_input_and_reuse_its_output():
    kept, calls = np.zeros((2000, len(TOKENS)), np.float32), []

    def function(samples):
        calls.append(len(samples))
        count, frames = len(calls), len(samples) // 320
        kept[:frames], samples[:] = logits(samples), 0
        time.sleep(0.01)
        assert len(calls) == count
        return kept[:frames]

    sound = np.tile(SOUND, 16)
    with limit_cores(3):
        heard = lw.transcribe(sound, lw.FunctionModel(function, TOKENS, RATE), sample_rate=RATE)
    assert heard.text == " ".join(["the lamp is lit"] * 16)
    assert np.array_equal(sound, np.tile(SOUND, 16))


@pytest.mark.parametrize(("rate", "stride"), [(8000, 80), (22050, 441), (22050, 220), (16000, 1280)])
def test_the_stride_is_found(rate, stride):
    model = lw.FunctionModel(
        lambda samples: np.zeros(((len(samples) - 400) // stride, 3)), ["_", "a", "b"], rate
    )
    assert model.stride == stride


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda samples: logits(samples).T, "transpose it"),
        (lambda samples: logits(samples)[:, 1:], "29 columns, but the vocabulary has 30"),
        (lambda samples: np.exp(logits(samples) - 3), "holds probabilities"),
        (lambda samples: logits(samples) * np.nan, "NaN"),
        (lambda samples: np.zeros((1500, 30)), "not evenly spaced"),
        (lambda samples: logits(samples)[:120], "gave 120 frames"),
        (lambda samples: None, "must be an array"),
    ],
)
def test_a_faulty_function_is_explained(function, cause):
    with pytest.raises(lw.LatticeworkError, match=cause):
        lw.transcribe(SOUND + 0.01 * SOUND[::-1], lw.FunctionModel(function, TOKENS, RATE), sample_rate=RATE)


def test_stored_scores_give_the_transcripts_of_their_model():
    scores, heard = logits(SOUND), lw.transcribe(SOUND, ToneModel(), sample_rate=RATE)
    assert lw.transcribe_scores(scores, TOKENS, 0.02, audio=SOUND, sample_rate=RATE) == heard
    np.testing.assert_allclose(times(lw.transcribe_scores(scores, TOKENS, 0.02)), times(heard), atol=0.12)
    aligned = lw.align_scores(scores, "The lamp, however, is lit.", TOKENS, 0.02)
    assert [word.word for word in aligned.words if word.status == "unspoken"] == ["however,"]
    assert lw.transcribe_scores(scores, TOKENS, 256 / 22050).duration == pytest.approx(
        len(scores) * 256 / 22050
    )


def test_stored_scores_are_left_as_they_were():
    tokens = ["<blk>", "▁a", ".", "▁b"]
    scores = np.log(np.eye(4, dtype=np.float32)[[1, 0, 0, 2, 0, 3]] * np.float32(0.96) + np.float32(0.01))
    before = scores.copy()
    assert lw.transcribe_scores(scores, tokens, 0.08).text == "a. b"
    assert np.array_equal(scores, before)


def test_stored_scores_must_fit_their_audio():
    with pytest.raises(lw.LatticeworkError, match="is frame_seconds right"):
        lw.transcribe_scores(logits(SOUND), TOKENS, 0.04, audio=SOUND, sample_rate=RATE)
    with pytest.raises(lw.LatticeworkError, match="frame_seconds is 20"):
        lw.transcribe_scores(logits(SOUND), TOKENS, 20)
