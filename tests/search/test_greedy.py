"""The greedy decoder's stream, and its independence of Numba."""

import subprocess
import sys

import numpy as np
import pytest
from search.search_helpers import random_log_probs

import latticework as lw
from latticework.search.greedy import GreedyDecoder

VOCABULARY = lw.Vocabulary(["<pad>", "▁a", "b", "▁", "好", ".", '▁"', "「", "<0xC3>", "<0xA9>"])


@pytest.mark.parametrize("seed", range(8))
def test_each_partial_result_is_that_of_the_frames_so_far(seed):
    rng, decoder = np.random.default_rng(seed), GreedyDecoder(VOCABULARY)
    log_probs = random_log_probs(rng, 200, len(VOCABULARY))
    stream, done = decoder.stream(), 0
    while done < len(log_probs):
        size = rng.integers(6)
        stream.advance(log_probs[done : done + size])
        done += size
        partial, whole = stream.partial(), decoder.decode(log_probs[:done])
        assert (partial.text, partial.words) == (whole.text, whole.words)
        assert partial.score == pytest.approx(whole.score)
    assert [each.words for each in (*stream.nbest(3), stream.finish())] == [whole.words] * 2
    with pytest.raises(lw.LatticeworkError, match="finished"):
        stream.advance(log_probs)


@pytest.mark.slow
def test_numba_is_not_imported():
    program = """
import sys, latticework as lw
assert lw.greedy_decode([[0, 9.0]], lw.Vocabulary(["", "a"])).text == "a"
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
