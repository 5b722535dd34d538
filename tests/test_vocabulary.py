import numpy as np
import pytest

import latticework as lw


@pytest.mark.parametrize(
    ("tokens", "blank"),
    [
        (["_", "a", "b"], 0),
        (["<s>", "<pad>", "|", "a"], 0),  # fairseq's blank is its <s>
        ([" ", "a", "b", ""], 3),
        (["'", "a", "|", "[UNK]", "[PAD]"], 4),
        (["▁the", "s", "<blk>"], 2),
        ({"a": 1, "<pad>": 2, "|": 0}, 2),
    ],
)
def test_the_blank_is_not_taken_from_among_the_letters_unasked(tokens, blank):
    assert lw.Vocabulary(tokens).blank == blank
    assert lw.Vocabulary(tokens, blank=0).blank == 0


def test_word_pieces_in_berts_style():
    vocabulary = lw.Vocabulary(["[PAD]", "light", "##house", "keep", "##er", "[UNK]", "好"])
    log_probs = np.log(np.eye(7)[[1, 2, 0, 3, 5, 4, 6]] + 1e-6)
    lm = lw.NGramLM.train(["lighthouse keeper 好"])
    for decoder in (lw.BeamDecoder(vocabulary, lm), lw.GraphDecoder(lw.compile_graph(vocabulary, lm))):
        assert decoder.decode(log_probs).text == "lighthouse keeper 好"


def test_hashes_among_other_pieces_are_text():
    assert lw.Vocabulary(["<blank>", "▁a", "##b", "c"]).text([1, 2, 3]) == "a##bc"


@pytest.mark.parametrize("tokens", [{"_": 0, "a": 2}, {"_": 0, "a": 0}, ["a"], [0, 1], None])
def test_what_is_no_vocabulary_is_refused(tokens):
    with pytest.raises(lw.LatticeworkError):
        lw.Vocabulary(tokens)


@pytest.mark.parametrize(("references", "hypotheses"), [("a b", ["a", "b", "c"]), (["a"], [None])])
def test_texts_that_do_not_pair_up_are_refused(references, hypotheses):
    with pytest.raises(lw.LatticeworkError, match="references"):
        lw.count_errors(references, hypotheses)
