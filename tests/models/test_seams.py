import numpy as np
import pytest

import latticework as lw
from latticework.models.protocol import AcousticModel
from latticework.models.seams import blank_frames, spliced
from latticework.models.windows import Windowing

VOCABULARY = lw.Vocabulary(["_", ".", *(f"▁w{number}" for number in range(50))])
STRIDE = 1280


def scores_of(path):
    scores = blank_frames(len(path), len(VOCABULARY), 0)
    scores[:, 0], scores[np.arange(len(path)), path] = -30, 0
    return scores


class Drifting(AcousticModel):
    """A frame's first sample is its token. As in a real network, tokens come late in a window's first
    seconds, and the window ends with a stop."""

    vocabulary, sample_rate, stride = VOCABULARY, 16000, STRIDE
    windowing = Windowing(4, 7, context=1.28, longest_window=9, in_speech=True)

    def __init__(self, lag):
        self.lag = lag

    def score(self, clips):
        [said] = (np.rint(100 * clip[::STRIDE]).astype(int) for clip in clips)
        path = np.zeros(len(said) + self.lag, int)
        for frame in np.flatnonzero(said):
            path[frame + max(self.lag - max(frame - 30, 0) // 3, 0)] = said[frame]
        return [scores_of([*path[: len(said) - 1], 1])]


@pytest.mark.parametrize("lag", [0, 2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_seams_neither_double_nor_lose_a_word_nor_add_a_stop(lag, seed):
    random = np.random.default_rng(seed)
    frames, path = np.cumsum(random.integers(3, 7, 300)), np.zeros(1900, int)
    path[frames] = random.integers(2, 8 if seed % 2 else len(VOCABULARY), len(frames))
    path = path[: frames[-1] + 8]
    emissions = Drifting(lag).emissions(path.repeat(STRIDE).astype("f4") / 100, 16000)
    assert len(emissions.log_probs) == len(path)
    assert lw.greedy_decode(emissions.log_probs, VOCABULARY).text == VOCABULARY.text([*path[frames], 1])


def test_a_sentence_keeps_its_stop_before_a_long_pause():
    path = np.zeros(150, int)
    path[[5, 10, 140]] = 2, 3, 4
    emissions = Drifting(0).emissions(path.repeat(STRIDE).astype("f4") / 100, 16000)
    assert lw.greedy_decode(emissions.log_probs, VOCABULARY).text == "w0 w1. w2."


@pytest.mark.parametrize(("old", "new"), [([0, 2, 0, 3], [0, 0, 0, 0, 4]), ([], [0, 4])])
def test_with_no_token_in_common_the_seam_is_where_it_was_asked_for(old, new):
    near = len(old) // 2
    joined = spliced(scores_of(np.array(old, int)), scores_of(new), near, 0)
    assert joined.argmax(axis=1).tolist() == old[:near] + new[near:]
