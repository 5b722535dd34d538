"""N-gram models of word pieces, as icefall and NeMo make them."""

import itertools
import math

import numpy as np
import pytest
from search.search_helpers import frames, random_log_probs, scores_of

import latticework as lw

PIECES = lw.Vocabulary(["▁a", "▁ab", "▁b", "b", "<blank>"], blank=-1)
TEXT = ["▁a ▁ab", "▁ab b ▁b", "▁b ▁a b", "▁ab ▁ab"]


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_text_scores_the_sum_over_its_tokenisations(case):
    lm = lw.NGramLM.train(map(case, TEXT), units="verbatim")
    log_probs = random_log_probs(np.random.default_rng(0), 4, len(PIECES))
    expected = {}
    for path in itertools.product(range(len(PIECES)), repeat=4):
        tokens = [token for token, _ in itertools.groupby(path) if token != PIECES.blank]
        text, names = PIECES.text(tokens), [case(PIECES.tokens[token]) for token in tokens]
        score = log_probs[range(4), path].sum() + 0.7 * lm.score(names) + 0.3 * len(text.split())
        expected[text] = np.logaddexp(score, expected.get(text, -np.inf))
    decoder = lw.BeamDecoder(PIECES, lm, beam=math.inf, lm_weight=0.7, word_bonus=0.3)
    assert scores_of(decoder, log_probs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("blank", [0, 70])
def test_nemos_code_is_read_from_a_file(tmp_path, blank):
    tokens = [f"▁w{'x' * index}" for index in range(70)]
    vocabulary = lw.Vocabulary([*tokens[:blank], "<blank>", *tokens[blank:]], blank)
    sentences = [
        [chr(100 + index) for index in ids] for ids in [range(70), *5 * [(33, 60)]]
    ]  # two kinds of space
    lw.NGramLM.train(sentences, units="verbatim").save(tmp_path / "nemo.arpa")
    log_probs = frames(vocabulary, tokens[33], {tokens[2]: 0.6, tokens[60]: 0.4})
    found = lw.BeamDecoder(vocabulary, tmp_path / "nemo.arpa", lm_weight=0.5).decode(log_probs)
    assert found.text == f"{tokens[33][1:]} {tokens[60][1:]}"


def test_pieces_of_another_tokenizer_are_refused():
    with pytest.raises(lw.LatticeworkError, match="another tokenizer"):
        lw.BeamDecoder(PIECES, lw.NGramLM.train([*TEXT, "▁ba ▁bb"], units="verbatim"))


def test_graphs_and_rescoring_ask_for_words():
    pieces, words = lw.NGramLM.train(TEXT, units="verbatim"), lw.NGramLM.train(["a ab"])
    with pytest.raises(
        lw.LatticeworkError, match="a graph needs a model of words, and this one is of word pieces"
    ):
        lw.compile_graph(PIECES, pieces)
    lattice = lw.GraphDecoder(lw.compile_graph(PIECES, words)).lattice(frames(PIECES, "▁a"))
    with pytest.raises(lw.LatticeworkError, match="rescoring needs a model of words"):
        lattice.rescore(pieces, old=words)
