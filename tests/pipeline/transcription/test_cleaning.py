import numpy as np
import pytest

import latticework as lw
from latticework.pipeline.transcription.cleaning import doubt_lone_guesses, gather_marks

TOKENS = ["_", ".", ",", "▁go", "▁Go", "▁on", "▁3", "5", *(f"▁w{number}" for number in range(40))]
VOCABULARY = lw.Vocabulary(TOKENS)
PAUSE = {}


def scores_of(*frames):
    """Each frame is a token, or {token: probability}, of which the blank has the rest."""
    chances = np.full((len(frames), len(TOKENS)), 1e-9)
    for row, frame in zip(chances, frames, strict=True):
        for token, chance in ({frame: 1} if isinstance(frame, str) else frame).items():
            row[TOKENS.index(token)] = chance
        row[0] = max(1 - row.sum(), 1e-9)
    return np.log(chances).astype("f4")


def text(scores):
    np.testing.assert_allclose(np.exp(scores).sum(axis=1), 1, atol=1e-4)
    return lw.greedy_decode(scores, VOCABULARY).text


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (["▁go", {".": 0.4}, {".": 0.4}, "▁on"], "go. on"),
        (["▁go", PAUSE, {".": 0.33, ",": 0.3}, "▁on"], "go. on"),
        (["▁go", {".": 0.1}, {",": 0.1}, "▁on"], "go on"),
        (["▁go", ".", PAUSE, "."], "go."),
        (["▁3", PAUSE, ".", "5"], "3.5"),
        (["▁on", ".", *[{"▁go": 0.8, "▁Go": 0.2}] * 2], "on. Go"),
        (["▁on", ",", {"▁go": 0.8, "▁Go": 0.2}], "on, go"),
        (["▁on", ".", "▁go"], "on. go"),
    ],
)
def test_a_pause_gets_one_mark_if_its_frames_together_hold_one(frames, expected):
    scores = scores_of(*frames)
    gather_marks(scores, VOCABULARY)
    assert text(scores) == expected


def test_a_mark_moves_to_its_word():
    scores = scores_of("▁go", PAUSE, PAUSE, PAUSE, ".", "▁on")
    gather_marks(scores, VOCABULARY)
    assert text(scores[:2]) == "go."


def test_a_pause_across_chunks_gets_one_mark():
    chunks, mark = [scores_of("▁on", "."), scores_of(PAUSE), scores_of(".", {"▁go": 0.8, "▁Go": 0.2})], None
    for chunk in chunks:
        mark = gather_marks(chunk, VOCABULARY, mark=mark)
    assert (text(np.concatenate(chunks)), mark) == ("on. Go", None)


WILD = {f"▁w{number}": 0.2 if number == 0 else 0.02 for number in range(40)}


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([WILD, PAUSE, WILD], ""),
        ([WILD, PAUSE, "▁go"], "w0 go"),
        ([WILD, *[PAUSE] * 8, "▁go"], "go"),
        ([{"▁go": 0.35, "▁Go": 0.3, "▁on": 0.3}], "go"),
    ],
)
def test_wild_guesses_give_no_words_where_they_stand_alone(frames, expected):
    scores = scores_of(*frames)
    doubt_lone_guesses(scores, VOCABULARY, 4)
    assert text(scores) == expected
