"""Rescoring by segment, with emissions that spell a known text and a rescorer whose taste is known."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from tracing import traced_memory

import latticework as lw
from latticework.graph.compile import compile_graph
from latticework.pipeline.transcription.rescoring import prepare_attention
from latticework.pipeline.transcription.segments import cut_segments, join_segments
from latticework.search.graph import GraphDecoder

VOCABULARY = lw.Vocabulary("_|abcd")
MODEL = SimpleNamespace(vocabulary=VOCABULARY, attention_decoder=None, rescore_weight=None)
RATE, STRIDE = 1000, 20


def chunks_of(frames, size=333):
    """A frame for each character; "?" is an "a" that may be a "b". Each sample holds its frame's number."""
    frames = iter(frames)
    for start in itertools.count(0, size):
        if not (part := list(itertools.islice(frames, size))) and start:
            return
        odds = np.full((len(part), 6), 1e-9, np.float32)
        for row, frame in zip(odds, part, strict=True):
            row[[2, 3] if frame == "?" else VOCABULARY.tokens.index(frame)] = (
                [0.6, 0.4] if frame == "?" else 1
            )
        sound = np.arange(start, start + len(part), dtype=np.float32).repeat(STRIDE)
        yield lw.Emissions(np.log(odds), np.zeros(4 * len(part)), len(sound), STRIDE, RATE, sound=sound)


class LikesB:
    sample_rate = RATE

    def __init__(self, longest_seconds=2.0):
        self.longest_seconds, self.calls = longest_seconds, 0

    def score_texts(self, clip, texts):
        assert 0 < len(clip) <= self.longest_seconds * RATE
        self.calls += 1
        return np.array([text.count("b") - 50.0 for text in texts])


def rescored(frames, rescorer, n=1, decoder=None, weight=1):
    search = prepare_attention(MODEL, decoder or lw.BeamDecoder(VOCABULARY), False, None, rescorer, weight)
    return search.nbest(chunks_of(frames), n)


def rambling(words, seed=0):
    rng = np.random.default_rng(seed)
    return "".join(f"c_{rng.choice(['?', 'd'])}_c|" + "_" * rng.integers(1, 30) for _ in range(words))


@pytest.mark.parametrize("size", [1, 70, 5000])
def test_segments_tile_the_audio_and_cut_no_word(size):
    frames = rambling(40)
    segments = list(cut_segments(chunks_of(frames, size), 2.0, lw.BeamDecoder(VOCABULARY)))
    sound = np.concatenate([each.audio.samples for each in segments])
    np.testing.assert_array_equal(sound, np.arange(len(frames)).repeat(STRIDE))
    for each in segments:
        assert each.audio.samples[0] == each.start and len(each.audio.samples) == STRIDE * len(each.log_probs)
        assert len(each.log_probs) <= 100
        assert lw.greedy_decode(each.log_probs, VOCABULARY).text == each.in_context.text
    assert [len(word.word) for each in segments for word in each.in_context.words] == [3] * 40


def test_a_word_longer_than_a_segment_loses_no_letter():
    [found] = rescored("cd" * 200, LikesB())
    assert found.text.replace(" ", "") == "cd" * 200


def test_the_rescorer_chooses_words_and_the_first_pass_times_them():
    frames = rambling(60)
    plain = lw.BeamDecoder(VOCABULARY).decode(next(chunks_of(frames, len(frames))).log_probs)
    [found] = rescored(frames, LikesB())
    assert "a" in plain.text and found.text == plain.text.replace("a", "b")
    assert [(w.start, w.end) for w in found.words] == [(w.start, w.end) for w in plain.words]
    assert {round(w.confidence, 3) for w in found.words} == {0.4, 1}
    assert rescored(frames, LikesB(), weight=0)[0].text == plain.text


def test_by_default_the_rescorer_counts_for_less_where_the_first_pass_is_sure():
    assert rescored("c_?|", LikesB(), weight=None)[0].text == "cb"
    assert rescored("c_?|" + "d|" * 9, LikesB(), weight=None)[0].text == "ca" + " d" * 9


@pytest.mark.parametrize(("preference", "text"), [(1.9, "a."), (5.0, "b.")])
def test_a_network_that_punctuates_keeps_its_best_path_unless_the_rescorer_is_firm(preference, text):
    model = SimpleNamespace(**vars(MODEL) | {"vocabulary": lw.Vocabulary("_ab.")})
    odds = np.array([[0.15, 0.45, 0.4, 0], [0.55, 0, 0.45, 0], [0, 0, 0, 1]], np.float32) + 1e-9
    chunk = lw.Emissions(np.log(odds), np.zeros(12), 3 * STRIDE, STRIDE, RATE, sound=np.zeros(3 * STRIDE))
    decoder, rescorer = lw.BeamDecoder(model.vocabulary), LikesB()
    rescorer.score_texts = lambda clip, texts: np.array([preference * (each == "b.") for each in texts])
    assert decoder.decode(chunk.log_probs).text == "b."
    assert prepare_attention(model, decoder, False, None, rescorer).nbest([chunk], 1)[0].text == text


def test_the_rescorer_is_not_asked_where_there_is_no_doubt():
    rescorer = LikesB()
    assert rescored("c_d|" * 10 + "_" * 900 + "d_c", rescorer)[0].text == "cd " * 10 + "dc"
    assert [each.text for each in rescored("", rescorer, n=3)] == [""]
    assert rescorer.calls == 0


@pytest.mark.parametrize("verdicts", [[0, np.nan], [0]])
def test_a_broken_rescorer_is_named(verdicts):
    rescorer = LikesB()
    rescorer.score_texts = lambda clip, texts: np.array(verdicts)
    with pytest.raises(lw.LatticeworkError, match="one finite score"):
        rescored("?", rescorer)


def test_the_n_best_of_a_long_recording_begin_with_its_best():
    found = rescored(rambling(30), LikesB(), n=100)
    assert found[0] == rescored(rambling(30), LikesB())[0]
    assert len({each.text for each in found}) == 100
    loss = 1 + np.log(0.4 / 0.6)
    expected = [found[0].score - loss * each.text.count("a") for each in found]
    assert [each.score for each in found] == pytest.approx(expected, abs=1e-3)


def test_joined_lists_hold_the_best_combinations():
    rng = np.random.default_rng(0)
    lists = [
        [
            lw.Hypothesis(word, score, (lw.FrameWord(word, 0, 1, 1),))
            for word, score in zip("abcd", row, strict=True)
        ]
        for row in -np.sort(rng.random((4, 4)))
    ]
    expected = sorted(itertools.product(*lists), key=lambda choice: -sum(each.score for each in choice))[:9]
    found = join_segments(zip([0, 5, 9, 20], lists, strict=True), 9)
    assert [each.text for each in found] == [" ".join(each.text for each in choice) for choice in expected]
    assert [word.start for word in found[3].words] == [0, 5, 9, 20]


def test_a_grammar_holds_across_pauses_and_cuts():
    decoder = GraphDecoder(compile_graph(VOCABULARY, ["ca", "cb", "dc da dc", "ddb"]))
    long_phrase = ("_" * 60).join(["d_c|", "d_?|", "d_c|"])
    [found] = rescored("c_?|" + "_" * 500 + long_phrase + "_" * 300 + "c_?", LikesB(), decoder=decoder)
    assert (found.text, found.is_complete) == ("cb dc da dc cb", True)


def test_memory_does_not_grow_with_the_recording():
    def peak(minutes):
        with traced_memory() as memory:
            rescored(("c_?_c|" + "_" * 594) * 5 * minutes, LikesB(20))
        return memory.peak

    peak(1)
    assert peak(4) < 1.3 * peak(1)
