"""Audio to words with times."""

import logging
from collections.abc import Iterable

from latticework.acoustic.load import load_model
from latticework.acoustic.model import AcousticModel, join_emissions
from latticework.graph.decoding import DecodingGraph
from latticework.io.audio import Audio, Recording, as_source
from latticework.io.files import StrPath
from latticework.lm.ngram import NGramLM
from latticework.pipeline import TRANSCRIPTION_MODEL
from latticework.pipeline.boundaries import timed_words
from latticework.pipeline.decoders import Decoder, prepare_search
from latticework.search.graph import GraphDecoder
from latticework.search.hotwords import Hotwords
from latticework.transcript import Emissions, Transcript


def transcribe(
    audio: Audio,
    model: StrPath | AcousticModel | None = None,
    lm: StrPath | NGramLM | None = None,
    hotwords: Hotwords | None = None,
    *,
    graph: StrPath | DecodingGraph | None = None,
    sample_rate: int | None = None,
    nbest: int = 1,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
) -> Transcript:
    """Transcribe an audio or video file of any length, or an array of samples at `sample_rate`.

    `model` is as for `load_model`. The search's arguments are those of `BeamDecoder` or, with a `graph` or an
    HMM model, of `GraphDecoder`. With `nbest` above 1, the result's `alternatives` hold that many texts at most.
    """
    source = as_source(audio, sample_rate)
    model = load_model(model or TRANSCRIPTION_MODEL)
    model, decoder = prepare_search(model, lm, hotwords, graph, beam, lm_weight, word_bonus)
    name = source.path.stem if isinstance(source, Recording) else "audio"
    return decode_chunks(name, model.emission_chunks(source), decoder, nbest)


def decode_chunks(name: str, chunks: Iterable[Emissions], decoder: Decoder, nbest: int = 1) -> Transcript:
    """Search the emissions as they arrive. Only the loudness of past chunks is kept."""
    stream, past = decoder.stream(), []
    for chunk in chunks:
        stream.advance(chunk.log_probs)
        past.append(chunk.without_scores())
    alternatives = tuple((each.text, each.score) for each in stream.nbest(nbest)) if nbest > 1 else ()
    best, whole = stream.finish(), join_emissions(past)
    if not best.is_complete and isinstance(decoder, GraphDecoder) and decoder.graph.breadth is None:
        logging.getLogger("latticework").warning("%s: the speech ends where the grammar does not", name)
    words = tuple(timed_words(best.words, whole))
    return Transcript(name, whole.duration, best.text, words, alternatives=alternatives)
