"""Chunks, partial results, n-best lists, long inputs and threads."""

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from search.search_helpers import LETTERS, mumbled, random_log_probs, spoken

import latticework as lw

SENTENCES = ["THE KEEPER LIT THE LAMP", "SHE COULD SEE TWELVE SMALL BOATS", "THE BOATS WERE COMING HOME"]
TEXT = " ".join(SENTENCES)


@pytest.fixture(scope="module", params=["plain", "full"])
def decoder(request):
    if request.param == "plain":
        return lw.BeamDecoder(LETTERS)
    return lw.BeamDecoder(LETTERS, lw.NGramLM.train(SENTENCES), ["small boats", "keeper"])


def streamed(decoder, chunks):
    stream = decoder.stream()
    for chunk in chunks:
        stream.advance(chunk)
    return stream


def test_a_split_at_any_frame_changes_nothing(decoder):
    log_probs = mumbled(np.random.default_rng(0), TEXT)
    whole = decoder.decode(log_probs)
    for cut in range(len(log_probs) + 1):
        assert streamed(decoder, np.split(log_probs, [cut])).finish() == whole
    assert streamed(decoder, log_probs[:, None]).nbest(5) == decoder.nbest(log_probs, 5)


def test_audio_that_stops_on_the_last_word_keeps_it(decoder):
    assert decoder.decode(spoken("THE LAMP")[:-1]).text == "THE LAMP"


def test_partial_results_equal_those_of_a_fresh_stream_and_disturb_nothing(decoder):
    rng = np.random.default_rng(1)
    log_probs = mumbled(rng, " ".join([TEXT] * 40))
    stream, cuts = decoder.stream(), np.sort(rng.integers(len(log_probs), size=60))
    for start, end in itertools.pairwise([0, *cuts, len(log_probs)]):
        stream.advance(log_probs[start:end])
        assert stream.partial() == streamed(decoder, [log_probs[:end]]).partial()
    assert len(stream._settled._words) > 0.95 * len(stream.partial().words), (
        "only the last words are traced again"
    )
    assert stream.finish() == decoder.decode(log_probs)


def test_partial_results_space_mixed_text_as_the_final_one_does():
    vocabulary = lw.Vocabulary(["<pad>", "▁ok", "好", "的"])
    stream = lw.BeamDecoder(vocabulary).stream()
    for token in [2, 3, 1, 0, 1, 2, 3, 1, 2, 3]:
        stream.advance(np.where(np.arange(4) == token, 0.0, -30.0)[None])
        partial = stream.partial()
    assert partial.text == stream.finish().text == "好的 ok ok 好的 ok 好的"


def test_no_frames_give_no_words(decoder):
    assert decoder.stream().partial().words == ()
    assert decoder.stream().finish().text == decoder.decode(np.empty((0, len(LETTERS)))).text == ""


def test_a_refused_chunk_loses_nothing_and_a_finished_stream_takes_no_more(decoder):
    stream = streamed(decoder, [spoken("THE LA")])
    with pytest.raises(lw.LatticeworkError, match="NaN"):
        stream.advance(np.concatenate([spoken("ZZ"), np.full((1, len(LETTERS)), np.nan)]))
    stream.advance(spoken("MP"))
    assert stream.finish().text == stream.finish().text == stream.nbest(1)[0].text == "THE LAMP"
    with pytest.raises(lw.LatticeworkError, match="finished"):
        stream.advance(spoken("S"))


@pytest.mark.parametrize("seed", range(4))
def test_nbest_lists_are_distinct_sorted_and_led_by_the_best(decoder, seed):
    log_probs = mumbled(np.random.default_rng(seed), TEXT)
    best = decoder.nbest(log_probs, 20)
    assert best[0] == decoder.decode(log_probs)
    assert len({each.text for each in best}) == 20
    assert [each.score for each in best] == sorted((each.score for each in best), reverse=True)


def test_nbest_finds_rivals_to_clear_speech():
    best = lw.BeamDecoder(LETTERS).nbest(spoken("C", {"A": 1 - 1e-4, "U": 9e-5, "O": 1e-5}, "T"), 3)
    assert [each.text for each in best] == ["CAT", "CUT", "COT"]


def test_nbest_combines_doubts_that_lie_thousands_of_words_apart():
    filler = " AND SO ON" * 1000 + " "
    log_probs = spoken("C", {"A": 0.6, "U": 0.4}, "T", filler, "D", {"O": 0.7, "I": 0.3}, "G", filler)
    best = streamed(lw.BeamDecoder(LETTERS), np.array_split(log_probs, 7)).nbest(10)
    assert [(each.words[0].word, each.words[3001].word) for each in best] == [
        ("CAT", "DOG"),
        ("CUT", "DOG"),
        ("CAT", "DIG"),
        ("CUT", "DIG"),
    ]
    assert [math.exp(each.score) for each in best] == pytest.approx([0.42, 0.28, 0.18, 0.12], rel=1e-4)


def test_a_long_input_is_searched_as_well_at_its_end_as_at_its_start(decoder):
    once = np.concatenate(
        [mumbled(np.random.default_rng(2), TEXT + " "), spoken({"_": 1}).repeat(20, axis=0)]
    )
    stream, scores, beams = decoder.stream(), [], []
    for _ in range(300):
        stream.advance(once)
        scores.append(stream.partial().score)
        beams.append(len(stream._pasts()))
    words = stream.finish().text.split()
    assert words == words[: len(words) // 300] * 300
    assert scores[-1] - scores[-2] == pytest.approx(scores[3] - scores[2], abs=1e-4)
    assert max(beams[3:]) <= max(beams[:3])


def test_memory_grows_with_the_words_and_not_with_the_frames():
    stream = lw.BeamDecoder(LETTERS).stream()
    stream.advance(spoken("A"))
    hum = spoken({"_": 0.99, "E": 0.005, "T": 0.005}).repeat(5000, axis=0)[:5000]
    sizes = []
    for _ in range(30):
        stream.advance(hum)
        sizes.append(len(stream._history.nodes.spikes))
    assert sizes[-1] < 2 * sizes[2]


@pytest.mark.parametrize("beam", [1, 2, 16, 300])
def test_noise_and_ties_fill_the_beam_without_harm(beam):
    decoder = lw.BeamDecoder(LETTERS, lw.NGramLM.train(SENTENCES), ["boats"], beam=beam)
    for log_probs in (
        random_log_probs(np.random.default_rng(3), 300, len(LETTERS)),
        np.zeros((50, len(LETTERS))),
    ):
        best = decoder.decode(log_probs)
        assert math.isfinite(best.score)
        assert best == streamed(decoder, np.array_split(log_probs, 9)).finish()


def test_threads_share_a_decoder_that_none_can_change(decoder):
    inputs = [mumbled(np.random.default_rng(seed), TEXT * 3) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decoder.decode, inputs * 3)) == list(map(decoder.decode, inputs)) * 3
    with pytest.raises(AttributeError):
        decoder.beam = 3


def test_a_decoder_can_be_sent_to_another_process(decoder):
    log_probs = mumbled(np.random.default_rng(0), TEXT)
    assert pickle.loads(pickle.dumps(decoder)).decode(log_probs) == decoder.decode(log_probs)


@pytest.mark.parametrize("seed", range(10))
def test_the_words_of_every_alternative_follow_one_another(seed):
    vocabulary = lw.Vocabulary(["<pad>", "▁a", "▁b", "c"])
    log_probs = random_log_probs(np.random.default_rng(seed), 100, 4)
    for each in lw.BeamDecoder(vocabulary).nbest(log_probs, 200):
        assert all(word.start < word.end <= 100 for word in each.words)
        assert all(before.end <= after.start for before, after in itertools.pairwise(each.words))
