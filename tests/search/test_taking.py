"""Taking the settled words from a stream, which then stays small."""

import itertools
import pickle
from dataclasses import astuple

import numpy as np
import pytest
from search.graph.test_exact_graph_search import WEIGHTS, random_graph, topology_of
from search.search_helpers import LETTERS, mumbled, spoken
from search.test_styling import DOUBT, SENTENCES, VOCABULARY, decoder_of, said

import latticework as lw
from latticework.graph.decoding import DecodingGraph
from latticework.search.greedy import GreedyDecoder

KINDS = ["greedy", "beam", "graph"]


def letter_decoder(kind):
    lm = lw.NGramLM.train(SENTENCES[:4])
    if kind == "graph":
        return lw.GraphDecoder(lw.compile_graph(LETTERS, lm))
    return lw.BeamDecoder(LETTERS, lm) if kind == "beam" else GreedyDecoder(LETTERS)


def babble(rng, count):
    """Known sentences, and words that never come twice."""
    odd = ["".join(rng.choice(list("BDGKLORU"), 7)) for _ in range(count)]
    parts = zip(rng.choice(SENTENCES[:4], count), odd, strict=True)
    return mumbled(rng, " ".join(itertools.chain(*parts)).upper() + " ")


def take_all_along(decoder, log_probs, size):
    """Checks each result against a stream that keeps its words. Returns the share that was taken."""
    stream, keeper, taken = decoder.stream(), decoder.stream(), []
    for start in range(0, len(log_probs), size):
        for each in stream, keeper:
            each.advance(log_probs[start : start + size])
        taken += stream.take()
        partial = stream.partial()
        assert partial.text == lw.text.join_words(word.word for word in partial.words)
        assert spans([*taken, *partial.words]) == spans(keeper.partial().words)
    listed, rest, whole = stream.nbest(3), stream.finish(), decoder.decode(log_probs)
    assert spans([*taken, *rest.words]) == spans(whole.words) and listed[0].text == rest.text
    assert all(word.start >= taken[-1].end for each in listed for word in each.words)
    return [*taken, *rest.words], whole.words, len(taken) / len(whole.words)


def spans(words):
    return [astuple(word)[:3] for word in words]


@pytest.mark.parametrize("size", [7, 150])
@pytest.mark.parametrize("kind", KINDS)
def test_the_taken_words_and_the_rest_are_the_whole(kind, size):
    found, whole, share = take_all_along(letter_decoder(kind), babble(np.random.default_rng(size), 12), size)
    assert found == list(whole) and share > 0.8


@pytest.mark.parametrize("kind", [*KINDS, "hotwords"])
def test_marks_and_phrases_stay_with_their_words(kind):
    if kind in ("beam", "graph"):
        decoder = decoder_of(kind, SENTENCES)
    else:
        is_greedy = kind == "greedy"
        decoder = (
            GreedyDecoder(VOCABULARY) if is_greedy else lw.BeamDecoder(VOCABULARY, hotwords=["New York"])
        )
    parts = '▁The ▁" c a t " ▁sat . ▁We ▁met ▁the ▁well - known', DOUBT, "? ▁new ▁york , 山 。 山 、"
    found, whole, share = take_all_along(decoder, said(*parts * 12), 3)
    assert found == list(whole) and share > 0.7


def test_a_path_that_a_small_grammar_keeps_far_behind_holds_nothing_up():
    decoder = lw.GraphDecoder(lw.compile_graph(LETTERS, ["on", "off"]))
    found, whole, share = take_all_along(decoder, mumbled(np.random.default_rng(0), "ON OFF OFF " * 40), 50)
    assert found == list(whole) and share > 0.8


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["ctc", "hmm"])
def test_a_graph_may_write_its_labels_early_or_late(kind, seed):
    rng = np.random.default_rng(seed)
    topology = topology_of(kind, rng)
    decoder = lw.GraphDecoder(DecodingGraph.from_fst(random_graph(rng, topology), topology), **WEIGHTS)
    stream, scores, taken = decoder.stream(), rng.normal(0, 3, (800, 3)), []
    for chunk in np.split(scores, 20):
        stream.advance(chunk)
        taken += stream.take()
    found, whole = [*taken, *stream.finish().words], decoder.decode(scores).words
    # Where two words meet in one column, any frame is as good a boundary as another.
    assert [word.word for word in found] == [word.word for word in whole] and len(taken) > len(whole) / 2
    gaps = [abs(a.confidence - b.confidence) for a, b in zip(found, whole, strict=True) if a.end == b.end]
    assert np.quantile(gaps, 0.95) < 0.02


@pytest.mark.parametrize("kind", ["beam", "graph"])
def test_rivals_differ_only_in_the_words_that_are_left(kind):
    stream = letter_decoder(kind).stream()
    stream.advance(spoken("THE ", {"C": 0.6, "M": 0.4}, "AT", " SAT ON THE MAT" * 9, " THE "))
    stream.advance(spoken({"C": 0.6, "M": 0.4}, "AT"))
    assert stream.take()[1].word == "CAT"
    first, second = (each.text.split() for each in stream.nbest(2))
    assert first[:-1] == second[:-1] and {first[-1], second[-1]} == {"CAT", "MAT"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_whose_words_are_taken_does_not_grow(kind):
    stream, rng, sizes = letter_decoder(kind).stream(), np.random.default_rng(0), []
    for _ in range(80):
        stream.advance(babble(rng, 8))
        stream.partial()
        stream.take()
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes[-20:]) < 1.01 * max(sizes[:20]) + 5000
