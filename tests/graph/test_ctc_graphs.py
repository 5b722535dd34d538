"""Graphs compiled for CTC vocabularies, and streams through them."""

import itertools
import math

import numpy as np
import pytest
from search.search_helpers import LETTERS, frames, mumbled, random_log_probs, spoken, write_arpa

import latticework as lw
from latticework import fst
from latticework.search.graph import stream as streams

SENTENCES = ["the cat sat on the mat", "the dog ate the hat", "a cat ate a rat", "that dog sat"]
PIECES = lw.Vocabulary(["▁", "▁a", "▁ab", "▁b", "a", "b", "ab", "ba", "<blank>"], blank=-1)


@pytest.fixture(scope="module")
def lm():
    return lw.NGramLM.train(SENTENCES)


@pytest.fixture(scope="module")
def decoder(lm):
    return lw.GraphDecoder(lw.compile_graph(LETTERS, lm))


def spans(hypothesis):
    return [(word.word, word.start, word.end) for word in hypothesis.words]


@pytest.mark.parametrize("vocabulary", [PIECES, lw.Vocabulary("_|ab")])
def test_a_closed_graph_scores_each_text_by_its_best_tokenisation_and_alignment(vocabulary, tmp_path):
    model = lw.NGramLM.load(write_arpa(tmp_path / "lm", {"</s>": -9, "a": -0.5, "ab": -0.9, "aba": -0.7}))
    graph = lw.compile_graph(vocabulary, model, closed=True)
    decoder = lw.GraphDecoder(graph, beam=math.inf, lm_weight=0.5, word_bonus=0.3)
    log_probs = random_log_probs(np.random.default_rng(0), 4, len(vocabulary))
    expected = {}
    for path in itertools.product(range(len(vocabulary)), repeat=4):
        text = vocabulary.text([token for token, _ in itertools.groupby(path)])
        if set(text.split()) <= {"a", "ab", "aba"}:
            score = log_probs[range(4), path].sum() + 0.5 * model.score(text) + 0.3 * len(text.split())
            expected[text] = max(score, expected.get(text, -np.inf))
    assert {each.text: each.score for each in decoder.nbest(log_probs, 999)} == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("likelier", ["red", "read"])
def test_the_model_picks_between_homophones_and_a_prefix_is_a_word_too(likelier, tmp_path):
    phones = lw.Vocabulary(["<blank>", "R", "EH", "D", "IY"])
    lexicon = {"red": "R EH D", "read": "R EH D", "ready": "R EH D IY"}
    model = write_arpa(tmp_path / "lm", {"red": -2, "read": -2, "ready": -2, likelier: -0.5})
    decoder = lw.GraphDecoder(lw.compile_graph(phones, model, lexicon))
    first, second = decoder.nbest(frames(phones, "R", "EH", "D"), 2)
    assert (first.text, {first.text, second.text}) == (likelier, {"red", "read"})
    found = decoder.decode(frames(phones, "_", "R", "EH", "D", "IY", "_", "R", "EH", "D", "D", "_"))
    assert spans(found) == [("ready", 1, 5), (likelier, 6, 10)]


@pytest.mark.parametrize("size", [2, 5000])
def test_a_repeated_token_counts_twice_only_across_a_blank(size):
    characters = [chr(0x4E00 + index) for index in range(size)]
    vocabulary, last = lw.Vocabulary(["<blank>", *characters]), characters[-1]
    decoder = lw.GraphDecoder(lw.compile_graph(vocabulary, lw.NGramLM.train(["".join(characters), last * 2])))
    assert spans(decoder.decode(frames(vocabulary, *"___", last, last, "_"))) == [(last, 3, 5)]
    for gap in 1, 40:
        found = decoder.decode(frames(vocabulary, *"___", last, *"_" * gap, last))
        assert (found.text, spans(found)) == (last * 2, [(last, 3, 4), (last, 4 + gap, 5 + gap)])


def test_word_frames_are_those_of_the_tokens(decoder):
    log_probs = spoken("  THE  CAT SAT ")
    assert spans(decoder.decode(log_probs)) == spans(lw.greedy_decode(log_probs, LETTERS))


def test_unknown_words_are_spelled_unless_the_graph_is_closed(lm, decoder):
    log_probs = spoken("ZEBRA SAT ON THE YAK")
    assert spans(decoder.decode(log_probs)) == spans(lw.greedy_decode(log_probs, LETTERS))
    closed = lw.GraphDecoder(lw.compile_graph(LETTERS, lm, closed=True)).decode(log_probs)
    assert closed.words and set(closed.text.lower().split()) <= set(lm.words)


def test_unknown_words_are_spelled_in_pieces_and_in_chinese():
    found = lw.GraphDecoder(lw.compile_graph(PIECES, lw.NGramLM.train(["a ab", "b a"])))
    assert found.decode(frames(PIECES, "▁ab", "ba", "b", "▁a", "▁", "ba")).text == "abbab a ba"
    mixed = lw.Vocabulary(["_", "|", *"我们好他她OK"])
    decoder = lw.GraphDecoder(
        lw.compile_graph(mixed, lw.NGramLM.train(["我们 好", "他 好"], units="verbatim"))
    )
    assert spans(decoder.decode(frames(mixed, *"我们她她_她OK好"))) == [
        ("我们", 0, 2), ("她", 2, 4), ("她", 5, 6), ("OK", 6, 8), ("好", 8, 9)
    ]  # fmt: skip


def test_the_rival_spellings_of_a_long_unknown_word_do_not_multiply(decoder):
    lattice = decoder.lattice(spoken(*[{"X": 0.4, "Y": 0.3, "Z": 0.3}] * 60))
    assert 1 < len(lattice.arcs) < 5000


def test_a_doubtful_letter_lowers_the_confidence_of_its_word(decoder):
    words = decoder.decode(spoken("THE C", {"A": 0.4, "O": 0.6}, "T")).words
    assert [(word.word, round(word.confidence, 3)) for word in words] == [("THE", 1), ("CAT", 0.4)]


def test_a_phrase_list_is_closed_and_takes_many_utterances(caplog):
    decoder = lw.GraphDecoder(lw.compile_graph(LETTERS, ["Lights on!", "lights off", "stop", "call 911"]))
    assert "'911'" in caplog.text
    assert decoder.decode(spoken("LIGHT OFF")).text == "LIGHTS OFF"
    assert decoder.decode(spoken("STOP LIGHTS ON STOP " * 200)).text == ("STOP LIGHTS ON STOP " * 200).strip()
    silence = decoder.decode(frames(LETTERS, *"_" * 50))
    assert (silence.text, silence.is_complete) == ("", True)


def test_a_result_says_when_no_final_state_is_reached():
    grammar = fst.Fst.linear(["go", "home"])
    decoder = lw.GraphDecoder(lw.compile_graph(LETTERS, grammar))
    assert (decoder.decode(spoken("GO HOME")).is_complete, decoder.decode(spoken("GO")).is_complete) == (
        True,
        False,
    )
    impossible = np.where(spoken("GO X HOME") < -1, -np.inf, 0)
    assert (decoder.decode(impossible).text, decoder.decode(impossible).is_complete) == ("GO HOME", False)


def test_no_frames_give_no_words(decoder):
    nothing = np.empty((0, len(LETTERS)))
    assert (decoder.decode(nothing).text, decoder.lattice(nothing).mbr().text) == ("", "")


@pytest.mark.parametrize("seed", range(3))
def test_any_chunking_gives_the_result_of_one_chunk(decoder, seed, monkeypatch):
    monkeypatch.setattr(streams, "_SWEEP_LINKS", 100)
    rng = np.random.default_rng(seed)
    log_probs = mumbled(rng, " ".join(rng.choice([*SENTENCES, "odd words"], 12)).upper())
    stream = decoder.stream()
    for chunk in np.split(log_probs, np.sort(rng.integers(0, len(log_probs), 300))):
        stream.advance(chunk)
        partial = stream.partial()
        assert partial.text == " ".join(word.word for word in partial.words)
    whole = decoder.stream()
    whole.advance(log_probs)
    assert stream.partial() == whole.partial()
    assert stream.nbest(5) == whole.nbest(5)
    assert stream.finish() == decoder.decode(log_probs)


def test_a_long_stream_keeps_its_traceback_short(decoder):
    chunk, stream = mumbled(np.random.default_rng(0), "THE CAT SAT ON THE MAT " * 20), decoder.stream()
    for _ in range(150):
        stream.advance(chunk)
    assert len(stream._tokens.workspace.links.items) == len(decoder.stream()._tokens.workspace.links.items)
    assert stream.finish().words[-1].end > 149 * len(chunk)


def test_equal_scores_everywhere_stay_within_max_active(lm):
    stream = lw.GraphDecoder(lw.compile_graph(LETTERS, lm), max_active=20).stream()
    stream.advance(np.zeros((50, len(LETTERS))))
    assert stream._tokens.workspace.active.size[0] < 60  # with those that epsilons made
    assert stream.finish().is_complete
