"""Choosing the search that suits a model and the user's options."""

import logging
import os
from functools import partial

import numpy as np

from latticework._runtime.files import StrPath
from latticework.errors import FileError, LatticeworkError
from latticework.graph.cache import cached_graph
from latticework.graph.decoding import DecodingGraph
from latticework.lm.ngram import NGramLM
from latticework.models.gmm_hmm.model import HmmModel
from latticework.models.gmm_hmm.projection import Speaker
from latticework.models.protocol import AcousticModel
from latticework.pipeline.adaptation import AdaptingModel, Labeller
from latticework.search.beam import BeamDecoder
from latticework.search.graph import GraphDecoder
from latticework.search.hotwords import Hotwords

Decoder = BeamDecoder | GraphDecoder

# A transform hardly minds a few more errors, so the first pass can be narrow.
_FIRST_BEAM, _FIRST_ACTIVE = 10, 2000


class OptionsError(LatticeworkError):
    """The options cannot go together, or not with this model."""


def prepare_search(
    model: AcousticModel,
    lm: StrPath | NGramLM | None = None,
    hotwords: Hotwords | None = None,
    graph: StrPath | DecodingGraph | None = None,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
) -> tuple[AcousticModel, Decoder]:
    """The model whose emissions to search, and the decoder. The arguments are those of `transcribe`."""
    if hotwords and (graph is not None or isinstance(model, HmmModel)):
        raise OptionsError(
            "hotwords need a CTC model and no graph; put the phrases in the text of a language model instead"
        )
    if graph is not None:
        graph = _fitting_graph(graph, model)
    if not isinstance(model, HmmModel):
        if graph is None:
            return model, BeamDecoder(model.vocabulary, lm, hotwords, beam, lm_weight, word_bonus)
        return model, GraphDecoder(graph, beam=beam, lm_weight=lm_weight, word_bonus=word_bonus)

    graph = graph or cached_graph(model, _language_model(lm, model))
    # A hybrid shares its graph with the GMM system under it, but not its scale.
    final = GraphDecoder(
        graph, beam=beam, acoustic_scale=model.acoustic_scale, lm_weight=lm_weight, word_bonus=word_bonus
    )
    first = GraphDecoder(
        graph,
        beam=_FIRST_BEAM,
        max_active=_FIRST_ACTIVE,
        lattice_beam=0,
        acoustic_scale=model.unadapted.acoustic_scale,
    )
    return AdaptingModel(model, partial(_first_pass, model, first)), final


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


def _language_model(lm: StrPath | NGramLM | None, model: HmmModel) -> NGramLM:
    if lm is None:
        if model.default_lm is None:
            raise OptionsError(
                "an HMM model needs a language model or a graph: give --lm, --lm-text or --graph"
            )
        logging.getLogger("latticework").warning(
            "With no language model given, only the words and wording of the training transcripts are known."
        )
        lm = model.default_lm
    if not isinstance(lm, NGramLM | str | os.PathLike):
        raise LatticeworkError(f"lm must be an NGramLM or the path of an ARPA file, not {type(lm).__name__}")
    return lm if isinstance(lm, NGramLM) else NGramLM.load(lm)


def _first_pass(model: HmmModel, decoder: GraphDecoder, cepstra: np.ndarray, speaker: Speaker) -> Labeller:
    words = [word.word for word in decoder.decode(model.scores(cepstra, speaker)).words]

    def label(speaker: Speaker) -> np.ndarray:
        path = model.align(cepstra, speaker, words)
        return np.full(len(cepstra), -1) if path is None else path.columns

    return label
