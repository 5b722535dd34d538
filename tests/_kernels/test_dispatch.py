"""Kernels that skip Numba's typing, and the callers that must then keep to one signature."""

import pickle
from dataclasses import replace

import numba
import numpy as np
import pytest
from search.search_helpers import LETTERS, spoken

import latticework as lw
from latticework.lm import sentences
from latticework.search.beam import prefix_search
from latticework.search.beam import stream as beam_stream
from latticework.search.graph import stream as graph_stream
from latticework.search.graph import tokens, word_arcs

SHORTCUTS = [
    (beam_stream, "advance", prefix_search.advance),
    (beam_stream, "conclude", prefix_search.conclude),
    (graph_stream, "advance", tokens.advance),
    (graph_stream, "conclude", tokens.conclude),
    (graph_stream, "gather", word_arcs.gather),
    (sentences, "_score_quickly", sentences._score),
]


def layout(value):
    """A type, whether or not its arrays may be written."""
    return str(numba.typeof(value)).replace("readonly ", "").replace("unaligned array", "array")


@pytest.fixture
def layouts(monkeypatch):
    found = {kernel: set() for *_, kernel in SHORTCUTS}
    for module, name, kernel in SHORTCUTS:

        def record(*arguments, kernel=kernel, call=getattr(module, name)):  # noqa: B008
            found[kernel].add(layout(arguments))
            return call(*arguments)

        monkeypatch.setattr(module, name, record)
    return found


def test_every_kind_of_model_and_input_gives_a_kernel_the_same_types(layouts, tmp_path):
    trained = lw.NGramLM.train(["THE CAT", "THE MAT"])
    trained.save(tmp_path / "lm")
    _, cached = lw.NGramLM.load(tmp_path / "lm"), lw.NGramLM.load(tmp_path / "lm")
    graph = lw.compile_graph(LETTERS, trained)
    graph.save(tmp_path / "graph")
    strided = replace(graph, arcs=graph.arcs.repeat(2)[::2], loops=graph.loops.astype(float))
    decoders = [
        *(lw.BeamDecoder(LETTERS, lm, ["cat"], beam=4, word_bonus=1) for lm in (None, trained, cached)),
        lw.BeamDecoder(LETTERS, beam=40, lm_weight=0),
        *map(lw.GraphDecoder, (graph, tmp_path / "graph", strided, lw.compile_graph(LETTERS, ["the cat"]))),
    ]
    log_probs = spoken("THE CAT").clip(-20)
    for decoder in *decoders, *pickle.loads(pickle.dumps(decoders)):
        for each in log_probs, np.asfortranarray(log_probs, float), log_probs.repeat(2, 1)[:, ::2]:
            stream = decoder.stream()
            stream.advance(each)
            assert stream.partial().text == stream.nbest(2)[0].text == decoder.decode(each).text == "THE CAT"
            stream.take()
    assert trained.score("THE CAT") == pytest.approx(cached.score("THE\u3000CAT"))
    assert [len(each) for each in layouts.values()] == [1] * len(SHORTCUTS)
