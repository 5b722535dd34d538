"""Audio to words with times."""

import logging
from collections.abc import Iterable, Iterator

from latticework.acoustic.judge import Judge, load_judge
from latticework.acoustic.load import load_model
from latticework.acoustic.model import AcousticModel, join_emissions
from latticework.graph.decoding import DecodingGraph
from latticework.io.audio import Audio, Recording, as_source
from latticework.io.files import StrPath
from latticework.lm.ngram import NGramLM
from latticework.pipeline import TRANSCRIPTION_MODEL, Decoding
from latticework.pipeline.attention import SegmentSearch, prepare_attention
from latticework.pipeline.boundaries import timed_words
from latticework.pipeline.decoders import Decoder, has_grammar, prepare_search
from latticework.search.hotwords import Hotwords
from latticework.transcript import Emissions, Hypothesis, Transcript


def transcribe(
    audio: Audio,
    model: StrPath | AcousticModel | None = None,
    lm: StrPath | NGramLM | None = None,
    hotwords: Hotwords | None = None,
    *,
    graph: StrPath | DecodingGraph | None = None,
    rescore: StrPath | Judge | None = None,
    decoding: Decoding | None = None,
    sample_rate: int | None = None,
    nbest: int = 1,
    beam: float | None = None,
    lm_weight: float | None = None,
    word_bonus: float | None = None,
    rescore_weight: float | None = None,
) -> Transcript:
    """Transcribe an audio or video file of any length, or an array of samples at `sample_rate`.

    `model` is as for `load_model`. The search's arguments are those of `BeamDecoder` or, with a `graph` or an
    HMM model, of `GraphDecoder`. With `nbest` above 1, the result's `alternatives` hold up to that many.

    `rescore` is an attention model, as for `load_judge`, that chooses among the search's best texts.
    `decoding` says how a model that has an attention decoder of its own uses it.
    """
    source = as_source(audio, sample_rate)
    model = load_model(model or TRANSCRIPTION_MODEL)
    model, decoder = prepare_search(model, lm, hotwords, graph, beam, lm_weight, word_bonus)
    judge = None if rescore is None else load_judge(rescore)
    is_guided = lm is not None or graph is not None or bool(hotwords)
    attention = prepare_attention(model, decoder, is_guided, decoding, judge, rescore_weight, beam)
    name = source.path.stem if isinstance(source, Recording) else "audio"
    return decode_chunks(name, model.emission_chunks(source), decoder, nbest, attention)


def decode_chunks(
    name: str,
    chunks: Iterable[Emissions],
    decoder: Decoder,
    nbest: int = 1,
    attention: SegmentSearch | None = None,
) -> Transcript:
    """Search the emissions as they arrive. Only the loudness of past chunks is kept."""
    past = []

    def remembered() -> Iterator[Emissions]:
        for chunk in chunks:
            past.append(chunk.without_scores())
            yield chunk

    found = attention.nbest(remembered(), nbest) if attention else _search(remembered(), decoder, nbest)
    alternatives = tuple((each.text, each.score) for each in found) if nbest > 1 else ()
    best, whole = found[0], join_emissions(past)
    if not best.is_complete and has_grammar(decoder):
        logging.getLogger("latticework").warning("%s: the speech ends where the grammar does not", name)
    words = tuple(timed_words(best.words, whole))
    return Transcript(name, whole.duration, best.text, words, alternatives=alternatives)


def _search(chunks: Iterable[Emissions], decoder: Decoder, n: int) -> list[Hypothesis]:
    stream = decoder.stream()
    for chunk in chunks:
        stream.advance(chunk.log_probs)
    return stream.nbest(n) if n > 1 else [stream.finish()]
