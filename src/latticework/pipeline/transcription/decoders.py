"""Choosing the search that suits a model and the user's options."""

import os

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.graph.decoding import DecodingGraph
from latticework.lm.ngram import NGramLM
from latticework.models.protocol import AcousticModel, Decoder, Search
from latticework.pipeline.adaptation import AdaptingModel, decoding_pass
from latticework.search.graph import GraphDecoder
from latticework.search.hotwords import Hotwords


def prepare_search(
    model: AcousticModel,
    lm: NGramLM | None = None,
    hotwords: Hotwords | None = None,
    graph: StrPath | DecodingGraph | None = None,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
) -> tuple[AcousticModel, Decoder]:
    """The model whose emissions to search, and the decoder. The arguments are those of `transcribe`."""
    if not isinstance(lm, NGramLM | None):
        raise LatticeworkError(f"lm must be an NGramLM or the path of an ARPA file, not {type(lm).__name__}")
    graph = None if graph is None else _fitting_graph(graph, model)
    decoder = model.decoder_for(Search(lm, hotwords, graph, beam, lm_weight, word_bonus))
    if scorer := model.frame_scorer:
        return AdaptingModel(scorer, decoding_pass(scorer, decoder)), decoder
    return model, decoder


def has_grammar(decoder: Decoder) -> bool:
    """Whether it allows only some sequences of words, as an n-gram model does not."""
    return isinstance(decoder, GraphDecoder) and decoder.graph.breadth is None


def _fitting_graph(graph: StrPath | DecodingGraph, model: AcousticModel) -> DecodingGraph:
    if isinstance(graph, DecodingGraph):
        graph.check_model(model)
        return graph
    if not isinstance(graph, str | os.PathLike):
        raise LatticeworkError(
            f"graph must come from compile_graph, or be a path, not {type(graph).__name__}"
        )
    loaded = DecodingGraph.load(graph)
    try:
        return _fitting_graph(loaded, model)
    except LatticeworkError as error:
        raise FileError(graph, str(error)) from None
