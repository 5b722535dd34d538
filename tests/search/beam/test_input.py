"""Emissions in every form that callers pass, and key frames."""

import numpy as np
import pytest
import torch
from search.search_helpers import LETTERS, frames, mumbled

import latticework as lw
from latticework.trellis.frames import checked_frames
from latticework.trellis.keyframes import key_frames

LOG_PROBS = mumbled(np.random.default_rng(0), "SHE LIT THE LAMP")
COLUMNS = len(LETTERS)


@pytest.fixture(params=["greedy", "beam"])
def decode(request):
    if request.param == "greedy":
        return lambda log_probs: lw.greedy_decode(log_probs, LETTERS)
    return lw.BeamDecoder(LETTERS, lw.NGramLM.train(["she lit the lamp"])).decode


def with_frame(value, columns=slice(None)):
    changed = LOG_PROBS.copy()
    changed[7, columns] = value
    return changed


SAME = {
    "float64": LOG_PROBS.astype(np.float64),
    "float16": LOG_PROBS.astype(np.float16),
    "big-endian": LOG_PROBS.astype(">f4"),
    "column-major": np.asfortranarray(LOG_PROBS),
    "strided": LOG_PROBS.repeat(2, axis=0)[::2],
    "read-only": np.broadcast_to(LOG_PROBS, LOG_PROBS.shape),
    "list": LOG_PROBS.tolist(),
    "tensor": torch.tensor(LOG_PROBS, requires_grad=True),
    "bfloat16": torch.tensor(LOG_PROBS).bfloat16(),
    "logits": LOG_PROBS + np.random.default_rng(1).uniform(-40, 40, (len(LOG_PROBS), 1)),
}
REFUSED = {
    "nan": (with_frame(np.nan, 5), "frame 7 .* NaN"),
    "negative nan": (with_frame(-np.nan, 0), "frame 7 .* NaN"),
    "infinity": (with_frame(np.inf, 5), "frame 7 .* \\+inf"),
    "impossible": (with_frame(-np.inf), "frame 7 .* every token"),
    "probabilities": (np.exp(LOG_PROBS), "probabilities; pass their natural log"),
    "costs": (-LOG_PROBS, "negate"),
    "transposed": (LOG_PROBS.T, "transpose"),
    "transposed square": (LOG_PROBS[:COLUMNS].T, "transpose"),
    "batch": (LOG_PROBS[None], "one at a time"),
    "one frame": (LOG_PROBS[0], "not \\[frames, tokens\\]"),
    "fewer columns than tokens": (LOG_PROBS[:, :-2], "27 columns, but the vocabulary has 29"),
    "more columns": (LOG_PROBS[:, [*range(COLUMNS), 0]], "30 columns"),
    "ragged": ([[0.0], [0.0, 1.0]], "not an array"),
    "text": ("talk.wav", "array of numbers"),
    "nothing": (None, "array of numbers"),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_same_result(decode, form):
    expected, found = decode(LOG_PROBS), decode(SAME[form])
    assert found.text == expected.text
    assert found.score == pytest.approx(expected.score, abs=0.02)
    assert [w.confidence for w in found.words] == pytest.approx(
        [w.confidence for w in expected.words], abs=0.01
    )


@pytest.mark.parametrize("form", REFUSED)
def test_what_is_not_emissions_is_refused(decode, form):
    log_probs, message = REFUSED[form]
    with pytest.raises(lw.LatticeworkError, match=message):
        decode(log_probs)


def test_the_callers_logits_are_left_alone(decode):
    logits = LOG_PROBS + 5
    decode(logits)
    assert np.array_equal(logits, LOG_PROBS + 5)


@pytest.mark.parametrize(
    "options",
    [{"beam": 0}, {"beam": "wide"}, {"beam": np.nan}, {"lm_weight": -1}, {"word_bonus": np.inf}, {"lm": 3}],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(lw.LatticeworkError, match=next(iter(options))):
        lw.BeamDecoder(LETTERS, **options)


def test_other_bad_arguments_are_named():
    with pytest.raises(lw.LatticeworkError, match="Vocabulary"):
        lw.BeamDecoder(LETTERS.tokens)
    with pytest.raises(lw.LatticeworkError, match="at least 1"):
        lw.BeamDecoder(LETTERS).nbest(LOG_PROBS, 0)


def test_key_frames_keep_one_frame_for_each_run_of_blanks_with_its_score():
    nearly = {"_": 0.9999, "A": 0.0001}
    checked = checked_frames(
        frames(LETTERS, "_", "A", nearly, nearly, nearly, "A", {"_": 0.9, "A": 0.1}), COLUMNS, 0
    )
    keys = key_frames(checked, 0, 0.001)
    assert keys.starts.tolist() == [0, 1, 2, 5, 6, 7]
    assert keys.is_run.tolist() == [True, False, True, False, False]
    assert keys.blank_scores == pytest.approx([0, -30, 3 * np.log(0.9999), -30, np.log(0.9)], abs=1e-6)
    assert key_frames(checked, 0, 0.0).starts.tolist() == list(range(8))
