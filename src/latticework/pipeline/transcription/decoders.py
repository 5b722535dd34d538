"""Choosing the search that suits a model and the user's options."""

import os
from typing import TYPE_CHECKING

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.models.protocol import AcousticModel, Decoder, Search

if TYPE_CHECKING:  # it needs Numba, which greedy decoding does not
    from latticework.graph.decoding import DecodingGraph


def prepare_search(model: AcousticModel, search: Search) -> tuple[AcousticModel, Decoder]:
    """The model whose emissions to search, and the decoder."""
    decoder = model.decoder_for(search)
    if scorer := model.frame_scorer:
        from latticework.pipeline.adaptation import AdaptingModel, decoding_pass

        return AdaptingModel(scorer, decoding_pass(scorer, decoder)), decoder
    return model, decoder


def has_grammar(decoder: Decoder) -> bool:
    """Whether it allows only some sequences of words, as an n-gram model does not."""
    graph = getattr(decoder, "graph", None)
    return graph is not None and graph.breadth is None


def fitting_graph(graph: "StrPath | DecodingGraph", model: AcousticModel) -> "DecodingGraph":
    """The graph, loaded if need be. It must have been compiled for this model."""
    from latticework.graph.decoding import DecodingGraph

    if isinstance(graph, DecodingGraph):
        graph.check_model(model)
        return graph
    if not isinstance(graph, str | os.PathLike):
        raise LatticeworkError(
            f"graph must come from compile_graph, or be a path, not {type(graph).__name__}"
        )
    loaded = DecodingGraph.load(graph)
    try:
        return fitting_graph(loaded, model)
    except LatticeworkError as error:
        raise FileError(graph, str(error)) from None
